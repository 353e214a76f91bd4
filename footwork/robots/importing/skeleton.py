"""Forward kinematics of a mechanism, with its mimic joints and closed loops."""

from collections.abc import Mapping

import mujoco
import numpy as np

from footwork.robots import linkages
from footwork.robots.importing.mechanism import Link, Mechanism, transformed
from footwork.robots.importing.writing import bare_mjcf

Poses = dict[str, np.ndarray]


class Skeleton:
    """A mechanism as it is now, compiled by MuJoCo without its shapes."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._model = model = mujoco.MjModel.from_xml_string(bare_mjcf(mechanism))
        self._data, self._names = mujoco.MjData(model), [link.name for link in mechanism.links]
        self._motors = [joint for joint in mechanism.joints if joint.driven]
        self._qpos_ids = model.jnt_qposadr[[joint.driven for joint in mechanism.joints]]

    def poses(self, joint_pos: Mapping[str, float]) -> Poses:
        """Return each link's pose in the base's frame. Motors that are not named are at their reference."""
        data, poses = self._data, np.zeros((len(self._names), 4, 4))
        positions = np.array([joint_pos.get(joint.name, joint.reference) for joint in self._motors])
        linkages.move(self._model, data, self._qpos_ids, positions)
        mujoco.mj_kinematics(self._model, data)
        poses[:, :3, :3], poses[:, :3, 3], poses[:, 3, 3] = data.xmat[1:].reshape(-1, 3, 3), data.xpos[1:], 1
        return dict(zip(self._names, poses))

    @property
    def gap_m(self) -> float:
        """How far the loops were from closing in the last pose."""
        return float(np.linalg.norm(self._data.efc_pos[: self._data.ne]))


def centre_of_mass(links: list[Link], poses: Poses) -> np.ndarray:
    """Return the centre of mass of these links."""
    centres = [transformed(poses[link.name], link.com) for link in links]
    return np.asarray(np.average(centres, axis=0, weights=[link.mass for link in links]))
