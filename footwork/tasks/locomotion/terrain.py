"""Generated ground: a grid of square tiles, a column for each kind and a row for each level of difficulty."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat

from footwork.formats.settings import Formerly, Settings
from footwork.tasks.legged import flat_ground

Kind = Literal["stairs_up", "stairs_down", "slope_up", "slope_down", "steps", "rough", "flat"]
CELL_M = 0.05
"""A height field has no vertical faces: a stair's riser is a ramp one cell wide."""
PLATFORM_M, RIM_M, BORDER_M = 0.6, 0.3, 2.0
"""Level ground: from a tile's centre, inside its edge, and around the whole grid."""
TREAD_M = (0.25, 0.4)


class TerrainSettings(Settings):
    """The kinds of terrain, and their sizes at the hardest level."""

    kinds: Annotated[tuple[Kind, ...], Field(min_length=1, max_length=16)] = (
        *("stairs_up", "stairs_up", "stairs_up", "stairs_down", "stairs_down"),
        *("slope_up", "slope_up", "slope_down", "steps", "rough", "flat"),
    )
    """One column of tiles for each. Up and down are as seen from a tile's centre, where episodes start."""
    levels: int = Field(default=8, ge=1, le=20)
    """Rows of tiles. The last has the heights below, and the others even fractions of them."""
    tile_m: float = Field(default=6.0, ge=3, le=12)
    """The side of a tile."""
    stair_m: NonNegativeFloat = 0.13
    """The rise of one stair."""
    slope_deg: float = Field(default=25.0, ge=0, le=60)
    """The steepest slope."""
    step_m: NonNegativeFloat = 0.12
    """The largest difference in height between blocks."""
    rough_m: NonNegativeFloat = 0.07
    """The largest difference in height between bumps."""
    scan: bool = False
    """Give the actor a height scan, which the real robot must then supply."""
    curriculum: Annotated[Literal["levels", "progress"], Formerly("levels")] = "levels"
    """With levels, each environment earns its level on one kind of tile. With progress, a teacher chooses
    each episode's tile, most often where the rate of success changes most."""


@dataclass(frozen=True)
class Terrain:
    """A height field of tiles."""

    heights_w: np.ndarray
    """(rows along y, columns along x), centred on the world's origin."""
    centers_w: np.ndarray
    """(levels, kinds, 3): the ground in the middle of each tile."""
    half_tile_m: float

    def add_to(self, spec: mujoco.MjSpec) -> None:
        """A scene whose ground is this height field."""
        (rows, columns), low = self.heights_w.shape, self.heights_w.min()
        span = max(np.ptp(self.heights_w), 1e-3)
        size = [(columns - 1) * CELL_M / 2, (rows - 1) * CELL_M / 2, span, 1.0]
        fractions = ((self.heights_w - low) / span).ravel()
        spec.add_hfield(name="terrain", nrow=rows, ncol=columns, size=size, userdata=fractions)
        flat_ground(spec)
        ground = spec.geom("ground")
        ground.type, ground.hfieldname, ground.pos = mujoco.mjtGeom.mjGEOM_HFIELD, "terrain", [0, 0, low]


def generate(settings: TerrainSettings, seed: int) -> Terrain:
    """Generate the terrain that a seed gives."""
    rng = np.random.default_rng(seed)
    half, border = round(settings.tile_m / 2 / CELL_M), round(BORDER_M / CELL_M)
    shape = np.array([settings.levels, len(settings.kinds)])
    heights, centers = np.zeros(2 * half * shape + 2 * border + 1), np.zeros((*shape, 3))
    for level, column in np.ndindex(*shape):
        tile = _tile(settings.kinds[column], settings, (level + 1) / settings.levels, half, rng)
        row, first = 2 * half * np.array([level, column]) + border
        heights[row : row + len(tile), first : first + len(tile)] = tile
        y, x = (np.array([row, first]) + half - np.array(heights.shape) // 2) * CELL_M
        centers[level, column] = x, y, tile[half, half]
    return Terrain(heights, centers, half * CELL_M)


def _tile(
    kind: Kind, settings: TerrainSettings, difficulty: float, half: int, rng: np.random.Generator
) -> np.ndarray:
    """Zero along its edge, so that tiles join."""
    along = np.abs(np.arange(-half, half + 1))
    ring = np.maximum.outer(along, along)  # cells from the centre, in squares
    platform, outer = round(PLATFORM_M / CELL_M), half - round(RIM_M / CELL_M)
    inward = outer - ring.clip(platform, outer)
    sign = -1 if kind.endswith("_up") else 1

    def blocks(cells: int, height_m: float) -> np.ndarray:
        index = (np.arange(len(ring)) + rng.integers(cells)) // cells
        drawn = rng.uniform(-0.5, 0.5, (index[-1] + 1,) * 2)[np.ix_(index, index)]
        return difficulty * height_m * drawn * ((ring > platform) & (ring < outer))

    match kind:
        case "stairs_up" | "stairs_down":
            tread = int(rng.integers(round(TREAD_M[0] / CELL_M), round(TREAD_M[1] / CELL_M) + 1))
            return sign * difficulty * settings.stair_m * np.ceil(inward / tread)
        case "slope_up" | "slope_down":
            return sign * math.tan(math.radians(difficulty * settings.slope_deg)) * CELL_M * inward
        case "steps":
            return blocks(int(rng.integers(6, 12)), settings.step_m)
        case "rough":
            return blocks(2, settings.rough_m)
    return np.zeros(ring.shape)
