"""Checking a hand's policy: its task's object, in our model of the hand or in someone else's."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.sim2real.check import scene
from footwork.sim2real.check.conditions import GAIN, NOISE, Axis, Conditions, Outcome
from footwork.sim2real.check.trained import contact_friction
from footwork.tasks import randomization as terms
from footwork.tasks.hand import held
from footwork.tasks.hand.randomizers import ObjectVariation
from footwork.tasks.task import Task
from footwork.workflows.checking_in_task import episodes_outcome

EPISODES_PER_TRIAL = 5


class InHand:
    """The task on the mujoco backend, at a finer time step. Only the object varies as it did in training."""

    task = "leap-spin"
    error_name = "episodes with a drop or too slow a turn, %"
    error_limit = 20.0
    levels = 3

    def __init__(
        self, policy: PolicyFile, task: Task, trials: int, seed: int, path: Path | str | None
    ) -> None:
        self._policy, self._episodes, self._seed = policy, trials * EPISODES_PER_TRIAL, seed
        model = _model(policy, task, Path(path or task.robot.mjcf))
        substeps = round(task.control_dt / model.opt.timestep)
        self._task = replace(task, model=model, decimation=substeps, rewards={"turn": task.rewards["turn"]})
        self._friction = contact_friction(model)
        self.axes: Mapping[str, Axis] = {
            "friction": Axis("at the fingertips", self._friction, (0.05, 3 * self._friction), 0.01),
            "joint_friction": Axis("x model's", 1.0, (0.0, 9.0), 0.25),
            "payload": Axis("kg", 0.0, (0.0, 0.8), 0.01),
            "delay": Axis("ms", 0.0, (0.0, 400.0), 5.0),
            "gain": GAIN,
            "noise": NOISE,
            "push": Axis("N", 0.0, (0.0, 1.6), 0.02),
        }

    def __call__(self, conditions: Conditions) -> Outcome:
        pinned = replace(self._task, randomizers=self._randomizers(conditions))
        return episodes_outcome(self._policy, pinned, self._episodes, self._seed, self.error_limit)

    def _randomizers(self, conditions: Conditions) -> dict[str, terms.Randomizer]:
        friction, level = (conditions.friction or self._friction) / self._friction, conditions.noise
        trained = self._task.randomizers.items()
        return {
            **{name: x for name, x in trained if isinstance(x, ObjectVariation)},
            **{
                name: replace(x, noise=level * x.noise, bias=level * x.bias)
                for name, x in trained
                if isinstance(x, terms.SensorError)
            },
            "friction": terms.Scale(Parameter.FRICTION, (friction,) * 2),
            **(
                {"joint_friction": terms.Scale(Parameter.JOINT_FRICTION, (conditions.joint_friction,) * 2)}
                if self._task.model.dof_frictionloss.any()
                else {}
            ),
            "payload": terms.Shift(Parameter.BODY_MASS, (conditions.payload,) * 2, held.OBJECT),
            "delay": terms.ActionDelay((conditions.delay / 1000,) * 2),
            "kp": terms.Scale(Parameter.KP, (conditions.gain,) * 2),
            "push": terms.SteadyForce(held.OBJECT, conditions.push),
        }


def _model(policy: PolicyFile, task: Task, path: Path) -> mujoco.MjModel:
    kind = task.model.geom(held.OBJECT).type[0]
    shape = next(name for name, (its_kind, _) in held.SHAPES.items() if int(its_kind) == kind)

    def furnish(spec: mujoco.MjSpec) -> None:
        _mount(spec, task.robot, path)
        held.furnish(spec, task.robot, shape)

    model = scene.load(path, policy.info, legged=False, furnish=furnish).model
    if model.nu != len(task.robot.joints):
        raise UserError(f"{path} has motors that the policy does not drive; give a model of the hand alone")
    # Models that are tuned for GPUs stop the solver so early that a squeezed ball shoots out of the hand.
    model.opt.iterations, model.opt.ls_iterations = (
        max(model.opt.iterations, 50),
        max(model.opt.ls_iterations, 50),
    )
    return model


def _mount(spec: mujoco.MjSpec, robot: Robot, path: Path) -> None:
    """Hold the palm as in training, and clear away the floor and any object of the model's own."""
    if spec.body(robot.base) is None:
        raise UserError(f"{path} has no body {robot.base!r}; give the hand's palm that name")
    root = spec.body(robot.base)
    while root.parent.name != spec.worldbody.name:
        root = root.parent
    for other in (*spec.worldbody.geoms, *(body for body in spec.worldbody.bodies if body != root)):
        spec.delete(other)
    for joint in root.joints:
        spec.delete(joint)
    model = spec.compile()
    move = _pose(robot.model, robot.base) @ np.linalg.inv(_pose(model, robot.base))
    pose, quat = move @ _pose(model, root.id), np.zeros(4)
    mujoco.mju_mat2Quat(quat, pose[:3, :3].ravel())
    root.pos, root.quat, root.alt.type = pose[:3, 3], quat, mujoco.mjtOrientation.mjORIENTATION_QUAT


def _pose(model: mujoco.MjModel, body: str | int) -> np.ndarray:
    data, pose = mujoco.MjData(model), np.eye(4)
    mujoco.mj_kinematics(model, data)
    pose[:3, :3], pose[:3, 3] = data.body(body).xmat.reshape(3, 3), data.body(body).xpos
    return pose
