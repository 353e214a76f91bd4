"""The printed ArUco markers: their numbers, their sizes, and where they go. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

from footwork.errors import optional

with optional("hardware"):
    import cv2

DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
CELLS = 6
"""Along a side, with the dark border."""


class Marker(NamedTuple):
    """Seen from above, with x to the right, it is the right way up."""

    number: int
    side_m: float
    centre: tuple[float, float] = (0.0, 0.0)

    @property
    def corners(self) -> np.ndarray:
        """(4, 2), in the order in which they are detected."""
        return np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * self.side_m / 2 + self.centre

    @property
    def dark_cells(self) -> np.ndarray:
        """(N, 2): the middle of each."""
        rows, columns = np.nonzero(DICTIONARY.generateImageMarker(self.number, CELLS) == 0)
        offsets = np.column_stack([columns, CELLS - 1 - rows]) - (CELLS - 1) / 2
        return np.asarray(offsets * self.side_m / CELLS + self.centre)


class Sticker(NamedTuple):
    """A marker in two shades of an object's colour, by which a base policy still knows the object."""

    marker: Marker
    rgb: tuple[float, float, float]
    width_m: float
    height_m: float
    """Of the marker above the table, while the object lies on it."""

    @property
    def dark_rgb(self) -> tuple[float, ...]:
        return tuple(0.4 * x for x in self.rgb)


CUBE_M = 0.025
_ON_A_CUBE_M = CUBE_M * CELLS / (CELLS + 2)  # a light cell is left all round
STICKERS = {
    "red_cube": Sticker(Marker(0, _ON_A_CUBE_M), (0.85, 0.1, 0.1), CUBE_M, CUBE_M),
    "green_cube": Sticker(Marker(1, _ON_A_CUBE_M), (0.1, 0.7, 0.15), CUBE_M, CUBE_M),
    "blue_cube": Sticker(Marker(2, _ON_A_CUBE_M), (0.1, 0.2, 0.9), CUBE_M, CUBE_M),
    "target": Sticker(Marker(3, 0.024), (0.95, 0.8, 0.1), 0.06, 0.0),
}

SHEET_X_M = (0.0643, 0.2543)
"""The sheet lies before the arm, with its near edge against the two toes of the base."""
SHEET_HALF_WIDTH_M = 0.128
SHEET = tuple(
    Marker(10 + 5 * row + column, 0.034, (0.097 + 0.0645 * row, 0.051 * (column - 2)))
    for row in range(3)
    for column in range(5)
)
CROSSES = {"A": (0.19375, -0.102), "B": (0.19375, 0.102), "C": (0.12925, 0.0)}
"""On the sheet, for the fingertips to be put on."""
