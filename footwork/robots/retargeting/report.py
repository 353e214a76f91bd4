"""The result of retargeting, with each guess that led to it in words."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from footwork.formats.motion import Motion
from footwork.formats.motion.findings import Review
from footwork.robots.retargeting.bones import Bones, Tree
from footwork.robots.retargeting.human import AXES, Human, leg_length, upright
from footwork.robots.retargeting.humanoid import Humanoid
from footwork.robots.retargeting.own_rig import OwnRig
from footwork.robots.retargeting.parts import ARM, LEG, LIMBS, SIDES
from footwork.robots.retargeting.support import SHORTEST_S, Support
from footwork.robots.review.joints import runs

ADULT_LEG_M = 0.85
UNITS_M = {"metres": 1.0, "decimetres": 0.1, "inches": 0.0254, "centimetres": 0.01, "millimetres": 0.001}


@dataclass(frozen=True)
class Guess:
    """Something that was found out about the skeleton or the robot, and the flag that overrides it."""

    subject: str
    text: str
    flag: str | None = None


@dataclass(frozen=True)
class Retargeted:
    """A robot's clip that was made from human motion. `str` gives the report."""

    motion: Motion
    guesses: tuple[Guess, ...]
    limb_error_deg: dict[str, float]
    """The mean angle between each of the robot's bones and the human's."""
    review: Review

    def to_dict(self) -> dict[str, Any]:
        """Return the report as JSON values."""
        guesses = [asdict(guess) for guess in self.guesses]
        return self.review.to_dict() | {"guesses": guesses, "limb_error_deg": self.limb_error_deg}

    def described(self) -> str:
        """Return the report's lines about the guesses and the fit."""
        errors = self.limb_error_deg
        worst = max(errors, key=errors.__getitem__)
        fit = f"limbs point within a mean of {np.mean(list(errors.values())):.1f} degrees of the human's"
        rows = (
            *self.guesses,
            Guess("fit", f"{fit}; the {worst.replace('_', ' ')} within {errors[worst]:.1f}"),
        )
        lines = [f"  {x.subject:<13}{x.text}{f'  [{x.flag}]' if x.flag else ''}" for x in rows]
        printable = ("".join(c if c.isprintable() else "?" for c in line) for line in lines)
        return "\n".join(printable)

    def __str__(self) -> str:
        return f"Found, with the flag that corrects each:\n{self.described()}\n{self.review}"


def about_skeleton(
    tree: Tree, bones: Bones, human: Human, up: str, frames: np.ndarray, start_guessed: bool
) -> Iterator[Guess]:
    """Describe the skeleton's joints, axes and frames."""
    names, fps = tree.skeleton.joint_names, tree.skeleton.fps
    for side, kind in LIMBS:
        found = (f"{place} {names[joint]}" for place, joint in zip(kind.joints, bones.limbs[side, kind]))
        yield Guess(f"{side} {kind.name}", ", ".join(found), "--bones")
    head = "no head" if bones.head is None else f"head {names[bones.head]}"
    yield Guess("trunk", f"pelvis {names[bones.pelvis]}, chest {names[bones.chest]}, {head}", "--bones")
    yield Guess("up", up, "--up")
    forward = max(
        AXES, key=lambda axis: upright(AXES[axis], up) @ human.rot_w["pelvis"][0, :, 0] * (axis[-1] != up[-1])
    )
    yield Guess("forward", f"{forward} at the start, {bones.sides_by}", "--forward")
    text = f"{frames[0]} to {frames[-1]} of {tree.skeleton.frames}, at {fps:g} a second"
    if frames[0] and start_guessed:
        text += "; the pose leaps before these, as from an added T-pose"
    yield Guess("frames", text, "--start, --end, --fps")


def about_robot(humanoid: Humanoid) -> Iterator[Guess]:
    """Describe the robot's limbs."""
    model = humanoid.robot.model
    for kind in (LEG, ARM):
        chains = [humanoid.limbs[side, kind] for side in SIDES if (side, kind) in humanoid.limbs]
        found = " and ".join(model.joint(chain.joints[chain.middle]).name for chain in chains)
        text = (
            f"{len(chains[0].joints)} joints each, with {found} as the {kind.joints[1]}s"
            if chains
            else "none"
        )
        yield Guess(f"robot's {kind.name}s", text, "--robot-joints")


def about_fit(
    tree: Tree,
    bones: Bones,
    humanoid: Humanoid,
    own: OwnRig | None,
    scale: float,
    support: Support,
    fps: float,
) -> Iterator[Guess]:
    """Describe the unit, the scale and the floor."""
    leg = leg_length(tree, bones)
    if own:
        text = f"the bones have {humanoid.robot.name}'s own lengths, so its steps are kept as they are"
        yield Guess("scale", f"{scale:.4g} m for each unit; {text}", "--scale")
        return
    name = min(UNITS_M, key=lambda name: abs(math.log(leg * UNITS_M[name] / ADULT_LEG_M)))
    is_known = 0.8 < leg * UNITS_M[name] / ADULT_LEG_M < 1.25
    unit_m = UNITS_M[name] if is_known else ADULT_LEG_M / leg
    yield Guess(
        "unit", f"{name if is_known else f'about {100 * unit_m:.3g} cm'}, since a leg is {leg:.4g} long"
    )
    ratios = {
        part: length / (unit_m * tree.apart(*bones.limbs[side, kind][i : i + 2]))
        for (side, kind), chain in humanoid.limbs.items()
        for i, (part, length) in enumerate(zip(kind.parts, chain.lengths))
    }
    limbs = ", ".join(f"{part.replace('_', ' ')} {ratio:.2f}" for part, ratio in ratios.items())
    yield Guess("scale", f"{scale:.4g} m of travel for each unit; robot to human: {limbs}", "--scale")
    flights = np.count_nonzero(np.diff(runs(support.flying)) >= SHORTEST_S * fps)
    stances = sum(len(runs(flags)) for flags in support.planted.T)
    low, high = support.ground_w[:, 2].min(), support.ground_w[:, 2].max()
    yield Guess("floor", f"from {low:.3g} to {high:.3g}; stances: {stances}, flights: {flights}", "--floor")


def about_path(shift: np.ndarray, ground_w: np.ndarray) -> Guess:
    """Describe how the hips leave the human's path. Lengths are the robot's."""
    text = f"the hips move by up to {100 * np.linalg.norm(shift, axis=1).max():.0f} cm, to stay over the feet"
    if (travel_m := np.linalg.norm(np.diff(ground_w[:, :2], axis=0), axis=1).sum()) > 0.05:
        text += f"; the feet slide as on a treadmill, so {travel_m:.1f} m of travel is added"
    return Guess("path", text, "--keep-path")
