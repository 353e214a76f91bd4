"""A human as a stick figure beside the robot, in Rerun and in videos alike."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.formats.recording import Recording, Shape
from footwork.replay import colours, geometry

ASIDE = 0.8  # of the robot's size
THICKNESS = 0.014


def with_human(recording: Recording, bones_w: np.ndarray, fps: float) -> Recording:
    """Add a body for each bone of `Motion.human_bones_w`, to the left of where the robot starts."""
    place = np.minimum(np.arange(recording.steps) * recording.control_dt * fps, len(bones_w) - 1)
    before = np.minimum(place.astype(int), len(bones_w) - 2)
    ends_w = bones_w[before] + (place - before)[:, None, None, None] * (bones_w[before + 1] - bones_w[before])
    size_m, heading = geometry.robot_size_m(recording), geometry.heading(recording)[0]
    pos_w = ends_w.mean(2) + ASIDE * size_m * np.array([-np.sin(heading), np.cos(heading), 0])
    along_w = np.diff(ends_w, axis=2)[:, :, 0]
    lengths = np.linalg.norm(along_w, axis=2)
    angles = [np.arctan2(along_w[..., 1], along_w[..., 0]), np.arccos(along_w[..., 2] / (lengths + 1e-9))]
    quat_xyzw = Rotation.from_euler("ZY", np.stack(angles, axis=-1).reshape(-1, 2)).as_quat()
    quat_w = np.roll(quat_xyzw, 1, axis=1).reshape(*lengths.shape, 4)
    first, rgba = len(recording.body_names), (*np.divide(colours.COMMANDED, 255), 1.0)
    shapes = (
        Shape("capsule", first + i, (THICKNESS * size_m, length / 2 + 1e-4, 0), (0, 0, 0), (1, 0, 0, 0), rgba)
        for i, length in enumerate(np.median(lengths, axis=0))
    )
    return replace(
        recording,
        scene=replace(recording.scene, shapes=(*recording.scene.shapes, *shapes)),
        body_names=(*recording.body_names, *(f"human_{i}" for i in range(lengths.shape[1]))),
        body_pos_w=np.hstack([recording.body_pos_w, pos_w]),
        body_quat_w=np.hstack([recording.body_quat_w, quat_w]),
        contact_force_w=np.hstack([recording.contact_force_w, np.zeros_like(pos_w)]),
    )
