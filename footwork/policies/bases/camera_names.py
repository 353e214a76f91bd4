"""Which of our cameras feeds each image of a policy that was trained with other names."""

import re
from collections.abc import Mapping, Sequence

from footwork.errors import UserError
from footwork.policies.bases.settings import NO_CAMERA

_PREFIX = re.compile(r"^observation\.(images?\.)?")
_ON_THE_ARM = re.compile(r"wrist|hand|gripper|claw|(?<![a-z])arm", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"(cam|camera|image|img)[_-]?\d+", re.IGNORECASE)


def match_cameras(
    images: Mapping[str, Sequence[str]], chosen: Mapping[str, str], owner: str
) -> dict[str, str]:
    """Our camera for each of `images`, which gives every name that the image goes by.

    `chosen` is the user's word: our camera, by any of those names.
    """
    names = {key: [_PREFIX.sub("", name) for name in aliases] for key, aliases in images.items()}
    listed = ", ".join(aliases[0] for aliases in names.values()) or "none"
    camera_for: dict[str, str] = {}
    for theirs, ours in chosen.items():
        key = next((key for key, aliases in names.items() if _PREFIX.sub("", theirs) in aliases), None)
        if key is None:
            raise UserError(f"{owner} has no image {theirs!r}; its images are: {listed}")
        camera_for[key] = ours
    guesses = {key: _guess(aliases[0]) for key, aliases in names.items() if key not in camera_for}
    claims = [*camera_for.values(), *guesses.values()]
    for key, camera in guesses.items():
        if camera is None or claims.count(camera) > 1:
            name = names[key][0]
            raise UserError(
                f"{owner} takes the images {listed}, and it is not clear which camera {name!r} is; "
                f"set the cameras, as scene={name} or wrist={name}, or {NO_CAMERA}={name} to leave it out"
            )
        camera_for[key] = camera
    return {key: camera_for[key] for key in images if camera_for[key] != NO_CAMERA}


def _guess(name: str) -> str | None:
    if _SAYS_NOTHING.fullmatch(name):
        return None
    return "wrist" if _ON_THE_ARM.search(name) else "scene"
