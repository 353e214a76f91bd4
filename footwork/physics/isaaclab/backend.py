"""The Isaac Lab backend: each physics step is a step of its simulation context, on an articulation.

The state, the parameters and the motors are kept as in the `warp` backend. Every step writes the state to
the articulation and reads it back, so nothing that the next step depends on is left in Isaac Lab.
"""

import hashlib

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from isaaclab_newton.physics import NewtonManager
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import fields
from footwork.physics.fields import Parameter
from footwork.physics.isaaclab import support
from footwork.physics.isaaclab.scene import Scene
from footwork.physics.motors import Motors
from footwork.physics.warp.backend import WarpSimulator


class IsaacLabSimulator(WarpSimulator):
    """The simulator that steps an articulation in Isaac Lab, on its Newton physics."""

    name = "isaaclab"
    _constants_due = True

    def __init__(self, model: mujoco.MjModel, num_envs: int, threads: int, motors: Motors) -> None:
        super().__init__(model, num_envs, threads, motors)
        contents = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, contents)
        self._key = hashlib.sha256(contents.tobytes() + f"{num_envs} {self.device}".encode()).digest()
        self._token = object()
        self._floating = bool(model.jnt_type[0] == int(mujoco.mjtJoint.mjJNT_FREE))
        joints = model.actuator_trnid[:, 0]
        self._driven = torch.as_tensor(model.jnt_dofadr[joints], dtype=torch.long, device=self.device)
        self._gears = self._tensor(model.actuator_gear[:, 0])
        self._implicit = model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self._force_limited = self._tensor(model.actuator_forcelimited) > 0
        self._scene()  # so that a model is refused now, and not at its first step

    def _unsupported(self, model: mujoco.MjModel) -> list[str]:
        return super()._unsupported(model) + support.unsupported(model)

    def _scene(self) -> Scene:
        return Scene.of(self._key, self.model, self.worlds.model, self.num_envs, self.device)

    def _check_parameter(self, parameter: Parameter, values: Tensor) -> None:
        super()._check_parameter(parameter, values)
        if parameter == Parameter.GEOM_SIZE and (values.to(self.device) != self.nominal(parameter)).any():
            raise UserError(f"{parameter} cannot vary on isaaclab; use another backend")

    def _update_constants(self, ids: Tensor) -> None:
        self._constants_due |= bool(len(ids))

    def _step_physics(self, substeps: int) -> None:
        scene = self._scene()
        self._write_parameters(scene)
        warm_start = wp.to_torch(scene.worlds.data.qacc_warmstart)
        for _ in range(substeps):
            self.worlds.run("motors", self._drive_motors)
            self._write_state(scene)
            self._write_forces(scene)
            NewtonManager.forward()  # it clears the warm start after a state was written
            warm_start[:, scene.ids["dof"]] = self._arrays["qacc_warmstart"]
            scene.context.step(render=False)
            scene.scene.update(self.model.opt.timestep)
            self._arrays["qacc_warmstart"][:] = warm_start[:, scene.ids["dof"]]
            self._read_state(scene)
        with wp.ScopedDevice(self.worlds.device):
            scene.worlds.sum_contact_forces(scene.geom_body, self._shared["contact_force_w"])

    def _out_of_room(self) -> Tensor:
        return self._scene().worlds.out_of_room()

    def _drive_motors(self) -> None:
        """Isaac Lab's drives have no limit that differs with direction, so its joints are given torques."""
        put, data = self.worlds.model, self.worlds.data
        self._prepare_step()
        for stage in (mjw.kinematics, mjw.com_pos, mjw.transmission, mjw.fwd_velocity, mjw.fwd_actuation):
            stage(put, data)

    def _write_parameters(self, scene: Scene) -> None:
        """To the solver itself: Isaac Lab's setters leave out a free joint's dofs and the ground."""
        solver, ids = scene.worlds.model, scene.ids
        geoms = (ids["geom"] >= 0).nonzero()[:, 0]
        friction = wp.to_torch(self.worlds.model.geom_friction)
        self._view(solver.geom_friction)[:, ids["geom"][geoms]] = friction[:, geoms] if len(geoms) else 0.0
        wp.to_torch(solver.dof_frictionloss)[:, ids["dof"]] = self.parameter(Parameter.JOINT_FRICTION)
        if self._constants_due or scene.user is not self._token:
            for name in (*fields.INERTIAL, "body_iquat"):
                values, theirs = (wp.to_torch(getattr(x, name)) for x in (self.worlds.model, solver))
                if name == Parameter.ARMATURE:
                    theirs[:, ids["dof"]] = values
                else:
                    theirs[:, ids["body"][1:]] = values[:, 1:]
            # The articulation's velocities are those of the centre of mass.
            com_b = wp.to_torch(NewtonManager.get_model().body_com).view(self.num_envs, -1, 3)
            com_b[:] = self.parameter(Parameter.BODY_COM)[:, scene.links]
            scene.worlds.update_constants()
            scene.user, self._constants_due = self._token, False

    def _write_state(self, scene: Scene) -> None:
        robot, model = scene.robot, self.model
        if self._floating:
            quat_xyzw = torch.nn.functional.normalize(self.qpos[:, 3:7].roll(-1, 1))
            robot.write_root_link_pose_to_sim_index(root_pose=torch.cat([self.qpos[:, :3], quat_xyzw], 1))
            twist_w = torch.cat([self.qvel[:, :3], _rotate(quat_xyzw, self.qvel[:, 3:6])], 1)
            robot.write_root_link_velocity_to_sim_index(root_velocity=twist_w)
        robot.write_joint_state_to_sim_index(
            position=self.qpos[:, model.jnt_qposadr[scene.joints].tolist()].contiguous(),
            velocity=self.qvel[:, model.jnt_dofadr[scene.joints].tolist()].contiguous(),
        )

    def _write_forces(self, scene: Scene) -> None:
        put, damping = self.worlds.model, self.parameter(Parameter.DAMPING).clone()
        effort = wp.to_torch(self.worlds.data.qfrc_actuator)
        if self._implicit and self.model.nu:
            # MuJoCo integrates a motor's damping implicitly unless it is at its limit. So that the solver
            # does too, that damping moves from the torque to the joint.
            low, high = wp.to_torch(put.actuator_forcerange).unbind(2)
            at_limit = self._force_limited & ((self.motor_torque <= low) | (self.motor_torque >= high))
            moved = (-wp.to_torch(put.actuator_biasprm)[..., 2] * self._gears**2).masked_fill(at_limit, 0.0)
            damping[:, self._driven] += moved
            effort[:, self._driven] += moved * self.qvel[:, self._driven]
        wp.to_torch(scene.worlds.model.dof_damping)[:, scene.ids["dof"]] = damping
        dofs = self.model.jnt_dofadr[scene.joints].tolist()
        scene.robot.actuators.target_command.set_effort_index(value=effort[:, dofs].contiguous())
        scene.scene.write_data_to_sim()
        wrench_w = wp.to_torch(NewtonManager.get_state_0().body_f).view(self.num_envs, -1, 6)
        wrench_w[:] = self.parameter(Parameter.EXTERNAL_WRENCH)[:, scene.links]

    def _read_state(self, scene: Scene) -> None:
        data, model = scene.robot.data, self.model
        if self._floating:
            pose_w, twist_w = data.root_link_pose_w.torch, data.root_link_vel_w.torch
            self.qpos[:, :3], self.qpos[:, 3:7] = pose_w[:, :3], pose_w[:, 3:].roll(1, 1)
            inverse_xyzw = torch.cat([-pose_w[:, 3:6], pose_w[:, 6:]], 1)
            self.qvel[:, :3], self.qvel[:, 3:6] = twist_w[:, :3], _rotate(inverse_xyzw, twist_w[:, 3:])
        self.qpos[:, model.jnt_qposadr[scene.joints].tolist()] = data.joint_pos.torch
        self.qvel[:, model.jnt_dofadr[scene.joints].tolist()] = data.joint_vel.torch


def _rotate(quat_xyzw: Tensor, vector: Tensor) -> Tensor:
    twice = 2 * torch.linalg.cross(quat_xyzw[:, :3], vector)
    return vector + quat_xyzw[:, 3:] * twice + torch.linalg.cross(quat_xyzw[:, :3], twice)
