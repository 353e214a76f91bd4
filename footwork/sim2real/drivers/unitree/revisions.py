"""The G1's revisions, by `mode_machine`, from the table in unitree_ros's `robots/g1_description`."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo

_SIDES = ("left", "right")
_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_SHOULDER = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw")
_ARM = (*_SHOULDER, "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_WAIST_TILT = ("waist_roll_joint", "waist_pitch_joint")
G1_LEGS_AND_WAIST = (
    *(f"{side}_{part}_joint" for side in _SIDES for part in _LEG),
    *("waist_yaw_joint", *_WAIST_TILT),
)
G1_JOINTS = (*G1_LEGS_AND_WAIST, *(f"{side}_{part}_joint" for side in _SIDES for part in _ARM))
"""In the order of the motor slots, which every revision keeps."""

FULL, LOCKED_WAIST, SHORT, ARMS_ONLY = "29dof", "29dof-locked-waist", "23dof", "arms-only"
_ABSENT = {
    FULL: (),
    LOCKED_WAIST: _WAIST_TILT,
    SHORT: (*_WAIST_TILT, *(f"{side}_{part}_joint" for side in _SIDES for part in _ARM[-2:])),
    ARMS_ONLY: G1_LEGS_AND_WAIST,
}
_WORDS = {FULL: "29 joints", LOCKED_WAIST: "a locked waist", SHORT: "23 joints", ARMS_ONLY: "only arms"}
G1_ROBOTS = {FULL: "g1", LOCKED_WAIST: "g1-locked-waist", SHORT: "g1-23dof"}
"""The built-in robot of each layout."""
_STRONG_HIP_NM = 139.0  # geared 22.5 to 1, where 14.3 to 1 gives 88


class Revision(NamedTuple):
    """One kind of G1."""

    layout: str
    """Which joints it has: `FULL`, `LOCKED_WAIST`, `SHORT` or `ARMS_ONLY`."""
    hip_pitch_ratio: float | None = 14.3
    """None if it is not known."""
    deprecated: bool = False
    """It is from before revision 1.0, with a heavier torso and a hip roll geared 14.5 to 1, not 22.5."""
    wrist_motor: int = 4010

    @property
    def absent(self) -> tuple[str, ...]:
        """The joints that it lacks, or has locked."""
        return _ABSENT[self.layout]

    def joints_with(self, listed: Collection[str] = ()) -> tuple[str, ...]:
        """Its joints, and those absent ones that a policy has `listed` too. Their motors stay off."""
        return tuple(name for name in G1_JOINTS if name in listed or name not in self.absent)


REVISIONS = {
    1: Revision(SHORT, deprecated=True),
    2: Revision(FULL, deprecated=True),
    3: Revision(LOCKED_WAIST, deprecated=True),
    4: Revision(SHORT),
    5: Revision(FULL),
    6: Revision(LOCKED_WAIST),
    9: Revision(ARMS_ONLY, None),
    10: Revision(SHORT, 22.5),
    11: Revision(FULL, 22.5),
    12: Revision(LOCKED_WAIST, 22.5),
    13: Revision(FULL, wrist_motor=5010),
    14: Revision(LOCKED_WAIST, wrist_motor=5010),
    15: Revision(FULL, 22.5, wrist_motor=5010),
    16: Revision(LOCKED_WAIST, 22.5, wrist_motor=5010),
}
UNKNOWN = Revision(FULL, None)
"""A simulator, which sends 0, or a G1 whose owner vouches for its 29 joints."""


def layout_of(variant: str) -> str | None:
    """The joint layout that a robot's or a policy's variant names, if it names one."""
    if variant.startswith(FULL):
        return LOCKED_WAIST if "lock" in variant else FULL
    return next((layout for layout in (SHORT, ARMS_ONLY) if variant.startswith(layout)), None)


def is_deprecated(variant: str) -> bool:
    """Whether a variant is from before revision 1.0. Its name then says nothing but its layout."""
    return variant in (FULL, LOCKED_WAIST, SHORT)


def check_layout(info: PolicyInfo, number: int, revision: Revision) -> None:
    """Raise `UserError` unless the policy was trained with the joints that this G1 can move."""
    if layout_of(info.variant) == revision.layout:
        return
    driven = [name for name in revision.absent if name in info.joint_names]
    cause = f" and drives {driven[0]}" if driven else ""
    remedy = f" with --robot {G1_ROBOTS[revision.layout]}" if revision.layout in G1_ROBOTS else " for it"
    raise UserError(
        f"the policy is for the variant {info.variant!r}{cause}, and this G1 has {_WORDS[revision.layout]} "
        f"(mode_machine {number}); train one{remedy}"
    )


def differences(info: PolicyInfo, number: int, revision: Revision) -> Iterator[str]:
    """Warn of each way in which this G1 differs from the one that the policy was trained on."""
    this, advice = f"this G1 (mode_machine {number})", "rehearse on its own model, and keep the rope on"
    if number not in REVISIONS:
        yield f"the revision and the gearing of {this} are not known; {advice}"
    if revision.hip_pitch_ratio is None:
        return
    if is_deprecated(info.variant) != revision.deprecated:
        old, new = "the deprecated revision", "revision 1.0"
        trained, found = (new, old) if revision.deprecated else (old, new)
        yield f"the policy was trained for {trained}, and {this} is {found}, with another torso; {advice}"
    hip_nm = dict(zip(info.joint_names, info.effort_limit)).get(G1_JOINTS[0], 0.0)
    ratio = 22.5 if hip_nm >= _STRONG_HIP_NM else 14.3
    drew_gearings = any("gearing" in name for name in info.training.randomization)
    if ratio != revision.hip_pitch_ratio and not drew_gearings:
        yield (
            f"the policy was trained for a hip pitch gearing of {ratio}, and {this} has "
            f"{revision.hip_pitch_ratio}; {advice}"
        )
