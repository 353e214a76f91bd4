"""Human motion as SMPL, SMPL-H or SMPL-X parameters in NPZ files, on a skeleton of generic proportions.

The three share their first 22 joints, whose rotations need only the table of parents, and no body model.
"""

from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion.arrays import Arrays
from footwork.formats.motion.clip import DEFAULT_FPS, LARGEST_VALUE, BadFrame
from footwork.formats.motion.skeleton import Skeleton

BODY_JOINTS = 22
_WHOLE = ("poses", "pose_aa", "full_pose", "pose")
_BODY = ("pose_body", "body_pose")
_ROOT = ("root_orient", "global_orient")
_TRANSLATION = ("trans", "transl")
_RATE = ("mocap_frame_rate", "mocap_framerate", "frame_rate", "fps")

# An average adult in a T-pose, to the centimetre: x is left, y up and z forward. The right mirrors the left.
_BONES = (
    ("pelvis", "", 0, 0, 0),
    ("*hip", "pelvis", 7, -9, 0),
    ("spine1", "pelvis", 0, 11, -3),
    ("*knee", "*hip", 3, -38, 0),
    ("spine2", "spine1", 0, 14, 0),
    ("*ankle", "*knee", -1, -40, -4),
    ("spine3", "spine2", 0, 5, 2),
    ("*foot", "*ankle", 3, -6, 12),
    ("neck", "spine3", 0, 21, -3),
    ("*collar", "spine3", 8, 12, -3),
    ("head", "neck", 0, 8, 4),
    ("*shoulder", "*collar", 10, 3, -1),
    ("*elbow", "*shoulder", 26, -1, -3),
    ("*wrist", "*elbow", 25, 1, 0),
    ("*hand", "*wrist", 9, -1, -1),
    ("head end", "head", 0, 15, 0),
)


def holds_smpl(arrays: Arrays) -> bool:
    """Tell whether an NPZ file has a human's pose parameters, and no robot's joints."""
    is_robots = any(key in arrays.keys for key in ("joint_pos", "qpos", "dof_pos"))
    return not is_robots and _key(arrays, (*_BODY, *_WHOLE)) is not None


def read_smpl(arrays: Arrays, name: str, fps: float | None) -> Skeleton:
    """Read the body's pose. The shape, the fingers and the face are ignored."""
    from scipy.spatial.transform import Rotation  # slow to import, and a robot's computer lacks it

    body, root, whole, moved = (_key(arrays, names) for names in (_BODY, _ROOT, _WHOLE, _TRANSLATION))
    if body and root:
        parts = {root: _rotations(arrays, root, 1), body: _rotations(arrays, body, BODY_JOINTS - 1)}
    elif whole:
        parts = {whole: _rotations(arrays, whole, BODY_JOINTS)}
    else:
        wanted = "poses, or root_orient and pose_body, or global_orient and body_pose"
        raise UserError(f"it has {arrays.listed()}, but SMPL's parameters are {wanted}")
    if moved is None:
        raise UserError("it has no trans or transl, which is where the body is; save that too")
    translation = _finite(arrays, moved)
    frames = len(translation)
    if translation.size != 3 * frames:
        raise UserError(f"{moved} has shape {translation.shape}, but must have (frames, 3)")
    for key, rotations in parts.items():
        if len(rotations) != frames:
            raise UserError(f"{key} has {len(rotations)} frames, but {moved} has {frames}")
    names, parents, offsets = _tree()
    rotvec = np.concatenate([*parts.values(), np.zeros((frames, len(names) - BODY_JOINTS, 3))], axis=1)
    quat = Rotation.from_rotvec(rotvec.reshape(-1, 3)).as_quat().reshape(frames, -1, 4)
    if fps is None:
        fps = arrays.fps(_key(arrays, _RATE) or "fps")
    rate = DEFAULT_FPS if fps is None else fps
    return Skeleton(name, rate, names, parents, offsets, quat, {0: translation.reshape(-1, 3)}, fps is None)


def _key(arrays: Arrays, names: Sequence[str]) -> str | None:
    """GVHMR has its parameters twice, and those in the world's frame are under smpl_params_global."""
    spellings = (
        start + name for start in ("smpl_params_global.", "smpl_params_global/", "") for name in names
    )
    return next((key for key in spellings if key in arrays.keys), None)


def _finite(arrays: Arrays, key: str) -> np.ndarray:
    values = arrays.read(key, "fiu", "numbers").astype(float)
    if values.ndim < 2 or len(values) < 2 or not values.size:
        raise UserError(f"{key} has shape {values.shape}, but must have a row for each of 2 or more frames")
    if (bad := ~(np.abs(values) <= LARGEST_VALUE).reshape(len(values), -1).all(1)).any():
        raise BadFrame(int(bad.argmax()), f"{key} is not finite; mend the frame or cut it out")
    return values


def _rotations(arrays: Arrays, key: str, joints: int) -> np.ndarray:
    """The first `joints` rotations of each frame, as (frames, joints, 3) rotation vectors."""
    from scipy.spatial.transform import Rotation

    values = _finite(arrays, key)
    are_matrices = values.ndim > 2 and values.shape[-2:] == (3, 3)
    count, rest = divmod(values[0].size, 9 if are_matrices else 3)
    if rest or count not in ({1} if joints == 1 else {joints + more for more in (0, 2, 30, 33)}):
        raise UserError(f"{key} has shape {values.shape}, but must have (frames, {3 * joints}) or SMPL-X's")
    if are_matrices:
        matrices = values.reshape(len(values), count, 3, 3)[:, :joints]
        if (bad := (np.abs(np.linalg.det(matrices) - 1) > 0.1).any(1)).any():
            raise BadFrame(int(bad.argmax()), f"{key} has a matrix that is no rotation; mend the frame")
        return np.asarray(Rotation.from_matrix(matrices.reshape(-1, 3, 3)).as_rotvec()).reshape(-1, joints, 3)
    rotvec = values.reshape(len(values), count, 3)[:, :joints]
    if joints > 1 and np.median(np.abs(rotvec[:, 1:]).max((1, 2))) > 2 * np.pi:
        raise UserError(f"{key} reaches {np.abs(rotvec).max():.0f}, so it looks like degrees; save radians")
    return rotvec


def _tree() -> tuple[tuple[str, ...], tuple[int, ...], np.ndarray]:
    bones = [
        (name.replace("*", side), parent.replace("*", side), (sign * x, y, z))
        for name, parent, x, y, z in _BONES
        for side, sign in ((("left_", 1), ("right_", -1)) if "*" in name else (("", 1),))
    ]
    names, parents, offsets_cm = zip(*bones)
    return names, tuple(names.index(x) if x else -1 for x in parents), np.array(offsets_cm) / 100
