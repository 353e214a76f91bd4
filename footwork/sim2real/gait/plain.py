"""Measuring the gait of one robot in plain MuJoCo."""

import mujoco
import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.robots import Robot
from footwork.sim2real.gait.meter import GaitMeter, Samples
from footwork.sim2real.gait.soles import Soles
from footwork.sim2real.plant import RobotModel, colliders, contact_forces

_LEVEL_FRACTION = 0.1
"""Of the base's height. For an unknown robot, the links that end this near to the lowest are the feet."""
_BLOCK_STEPS = 512


def find_soles(scene: RobotModel, info: PolicyInfo, robot: Robot | None) -> Soles | None:
    """The soles of a robot with a floating base. Feet are found by their joints, which every model names."""
    model, links = scene.model, np.unique(scene.model.dof_bodyid[scene.dof_ids])
    if robot:
        ours = robot.model
        last = [ours.body_jntadr[ours.body_weldid[ours.body(foot).id]] for foot in robot.feet]
        found = [mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, ours.joint(i).name) for i in last]
        feet = np.unique([model.jnt_bodyid[i] for i in found if i >= 0])
    else:
        data = mujoco.MjData(model)
        links = np.intersect1d(links, model.body_weldid[model.geom_bodyid[colliders(model)]])
        if not len(links):
            return None
        data.qpos[scene.qpos_ids] = info.default_joint_pos
        mujoco.mj_kinematics(model, data)
        lowest_w = data.xpos[links] + Soles(model, links.tolist()).lowest(data.xquat[links])
        depths = data.xpos[scene.base, 2] - lowest_w[:, 2]
        feet = links[depths > (1 - _LEVEL_FRACTION) * depths.max()]
        feet = np.setdiff1d(feet, model.body_weldid[model.body_parentid[feet]])  # not a shin that ends low
    return Soles(model, feet.tolist()) if len(feet) else None


class PlantMeter:
    """Measures a robot's gait in an `MjData`, over the physics steps after which `sample` is called."""

    def __init__(self, scene: RobotModel, info: PolicyInfo, soles: Soles | None, *, resting: bool) -> None:
        self._scene, self._soles, self._resting = scene, soles, np.array([resting])
        weight_n = scene.model.body_subtreemass[[scene.base]] * np.linalg.norm(scene.model.opt.gravity)
        self._meter = GaitMeter(info.velocity_limit, info.effort_limit, soles, weight_n)
        self._rows: list[tuple[np.ndarray, ...]] = []

    def sample(self, data: mujoco.MjData) -> None:
        """Take in the last step. The bodies' poses and velocities must be up to date."""
        scene, row = self._scene, [np.empty(0)] * len(Samples._fields)
        row[:2] = data.qvel[scene.dof_ids], data.actuator_force[scene.motor_ids]
        if self._soles:
            feet = self._soles.feet
            velocities = np.zeros((1 + len(feet), 6))
            for body, into in zip((scene.base, *feet), velocities):
                mujoco.mj_objectVelocity(scene.model, data, mujoco.mjtObj.mjOBJ_XBODY, body, into, False)
            row[2:6] = velocities[0, 3:], velocities[0, :3], data.xpos[feet], data.xquat[feet]
            row[6:8] = velocities[1:, 3:], velocities[1:, :3]
            row[8] = self._soles.parts @ contact_forces(scene.model, data)
        self._rows.append(tuple(row))
        if len(self._rows) == _BLOCK_STEPS:
            self._flush()

    def metrics(self) -> dict[str, float]:
        """The metrics that there was something to measure for."""
        self._flush()
        return {k: float(x[0]) for k, x in self._meter.metrics(np.arange(1)).items() if np.isfinite(x[0])}

    def _flush(self) -> None:
        if self._rows:
            samples = Samples(*(np.array(x)[:, None] for x in zip(*self._rows)))
            self._meter.add(samples, np.ones(1, bool), self._resting)
            self._rows.clear()
