"""What the exercises of legged robots share."""

import math

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.check.conditions import GAIN, NOISE, Axis
from footwork.sim2real.check.plant import Plant
from footwork.sim2real.check.scene import Scene

FALLEN_TILT_RAD = 1.0
"""For a file without a `tilt_limit`."""
_LOWERING_M = 0.002


class Stand:
    """The default pose, lowered onto the ground."""

    def __init__(self, scene: Scene, info: PolicyInfo) -> None:
        self._scene, self._tilt_limit = scene, info.tilt_limit or FALLEN_TILT_RAD
        self.root = int(scene.model.jnt_qposadr[scene.model.body_jntadr[scene.base]])
        """Where the base's pose begins in qpos."""
        self.qpos, self.ground_m, friction = self._lowered(info)
        self.axes = {
            "friction": Axis("", friction, (0.05, 2.0), 0.01),
            "payload": Axis("kg", 0.0, (0.0, float(scene.model.body_subtreemass[scene.base])), 0.1),
            "delay": Axis("ms", 0.0, (0.0, 120.0), 1000 * scene.model.opt.timestep),
            "gain": GAIN,
            "noise": NOISE,
            "push": Axis("m/s", 0.0, (0.0, 4.0), 0.05),
        }

    def start(self, plant: Plant, random: np.random.Generator) -> float:
        """At a random heading, which it returns."""
        qpos, yaw = self.qpos.copy(), random.uniform(-math.pi, math.pi)
        qpos[self.root + 3 : self.root + 7] = math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)
        qpos[self._scene.qpos_ids] += random.uniform(-0.02, 0.02, len(self._scene.qpos_ids))
        plant.start(qpos, random)
        return yaw

    def kick(self, plant: Plant, speed: float, bearing: float) -> None:
        first = plant.model.body_dofadr[self._scene.base]
        plant.data.qvel[first : first + 2] += speed * math.cos(bearing), speed * math.sin(bearing)

    def has_fallen(self, plant: Plant, least_height_m: float) -> bool:
        axes, height_m = plant.data.xmat[self._scene.base], plant.data.xpos[self._scene.base, 2]
        return bool(axes[8] < math.cos(self._tilt_limit) or height_m - self.ground_m < least_height_m)

    def _lowered(self, info: PolicyInfo) -> tuple[np.ndarray, float, float]:
        """With the ground's height there, and its friction."""
        scene, data = self._scene, mujoco.MjData(self._scene.model)
        data.qpos[scene.qpos_ids] = info.default_joint_pos
        data.qpos[self.root + 3 : self.root + 7] = 1, 0, 0, 0
        for height_m in data.qpos[self.root + 2] + np.arange(2.0, -3.0, -_LOWERING_M):
            data.qpos[self.root + 2] = height_m
            mujoco.mj_kinematics(scene.model, data)
            mujoco.mj_collision(scene.model, data)
            if (touching := scene.obstructed(data)).any():
                data.qpos[self.root + 2] += _LOWERING_M
                ground_m, friction = data.contact.pos[touching, 2].min(), data.contact.friction[touching, 0]
                return data.qpos.copy(), float(ground_m), float(friction.min())
        raise UserError(
            f"the robot in {scene.path} finds no ground to stand on; "
            "give its feet colliders, and put a floor under it or leave out every fixed collider"
        )
