"""Sim-to-sim scenarios: what `footwork check` asks of a policy, and what it hands a scenario to do so."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile, PolicyInfo
from footwork.robots import Robot, linkages

OWN = "own"
"""A policy file's name for a scenario that its task brings along."""
FALLEN_TILT_RAD = 1.0
"""For a file without a `tilt_limit`."""
_LOWERING_M = 0.002

Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """The faults that a trial runs under. The defaults leave the model as it is."""

    friction: float | None = None
    """The coefficient of sliding friction of every contact."""
    joint_friction: float = 1.0
    """A factor on the dry friction in the policy's joints."""
    payload: float = 0.0
    """In kg, at the centre of mass of the base, or of an arm's end effector."""
    delay: float = 0.0
    """In ms, from a reading to the motors' answer."""
    gain: float = 1.0
    """A factor on kp and kd."""
    noise: float = 0.0
    """A factor on the sensor noise of training."""
    push: float = 0.0
    """Kicks to a floating base in m/s, or a steady force on an end effector in N."""
    visual: tuple[tuple[str, float], ...] = ()
    """The name and level of each visual condition. Only a task's own episodes have cameras."""


@dataclass(frozen=True)
class Axis:
    """The search along one field of `Conditions`."""

    unit: str
    nominal: float
    span: Range
    """How far the search goes."""
    resolution: float
    """Every value that is tried is a multiple of this."""
    is_visual: bool = False
    """It goes into `Conditions.visual`, in place of a field of its name."""


GAIN = Axis("x kp and kd", 1.0, (0.25, 2.5), 0.01)
NOISE = Axis("x training's", 0.0, (0.0, 16.0), 0.25)


def floating_axes(friction: float, mass_kg: float, step_s: float) -> dict[str, Axis]:
    """The usual search for a robot with a floating base."""
    return {
        "friction": Axis("", friction, (0.05, 2.0), 0.01),
        "payload": Axis("kg", 0.0, (0.0, mass_kg), 0.1),
        "delay": Axis("ms", 0.0, (0.0, 120.0), 1000 * step_s),
        "gain": GAIN,
        "noise": NOISE,
        "push": Axis("m/s", 0.0, (0.0, 4.0), 0.05),
    }


def fixed_axes(mass_kg: float) -> dict[str, Axis]:
    """The usual search for a robot with a fixed base. Payloads and pushes go up to about its own weight."""
    most_kg = float(f"{mass_kg:.1g}")
    return {
        "joint_friction": Axis("x model's", 1.0, (0.0, 21.0), 0.25),
        "payload": Axis("kg", 0.0, (0.0, most_kg), most_kg / 120),
        "delay": Axis("ms", 0.0, (0.0, 400.0), 5.0),
        "gain": GAIN,
        "noise": NOISE,
        "push": Axis("N", 0.0, (0.0, 10 * most_kg), most_kg / 12),
    }


@dataclass(frozen=True)
class Tracking:
    """The velocity tracking error under one command, in the worst trial."""

    command: tuple[float, ...]
    speed_error_m_s: float
    turn_error_rad_s: float


@dataclass(frozen=True)
class Reached:
    """The result of holding one command of the trained range."""

    command: tuple[float, ...]
    actual: tuple[float, ...] | None
    """The mean of what was commanded, or None if the trial broke off."""
    failure: str | None


@dataclass(frozen=True)
class Shoved:
    """The fractions of the shoves of one size that a robot recovered from. None was not trained, or tried."""

    speed_m_s: float
    standing: float | None
    walking: float | None
    count: int
    """The number of shoves behind each fraction."""


@dataclass(frozen=True)
class Performance:
    """The motion tracking results of one clip. The errors are over the runs that finished."""

    clip: str
    runs: int
    finished: int
    good: int
    """Those that also kept within every limit."""
    body_error_cm: float | None = None
    end_error_m: float | None = None
    end_error_deg: float | None = None
    worst_body_error_cm: float | None = None
    worst_end_error_m: float | None = None
    worst_end_error_deg: float | None = None


@dataclass(frozen=True)
class Outcome:
    """The result of a scenario's trials under one set of conditions."""

    failure: str | None
    """Why the policy does not pass, or None if it does."""
    error: float | None
    """In the unit of the scenario's `error_name`; None if a trial did not get to its end."""
    tracking: tuple[Tracking, ...] = ()
    performances: tuple[Performance, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    """Means over the trials, for the report."""
    gait: dict[str, float] = field(default_factory=dict)
    """The gait metrics. `check` measures them in the nominal case, unless the scenario gives its own."""
    gait_command: tuple[float, ...] | None = None
    """The command that the scenario measured its own under."""
    command_range: tuple[Reached, ...] = ()
    shoves: tuple[Shoved, ...] = ()


class TrialFailed(Exception):
    """Ends a trial that cannot go on. The message says why, such as "fell"."""


class Scenario(Protocol):
    """The trials that a policy must pass. A subclass inherits the defaults."""

    error_name: str
    """What `Outcome.error` measures, with its unit."""
    error_limit: float
    axes: Mapping[str, Axis]
    """The fields of `Conditions` to search along."""
    levels: int = 3
    """The default number of search steps along each axis."""
    bisections: int = 2
    """How often the step to the first failure is then halved."""
    nominal: Conditions = Conditions()
    takes_commands: bool = False
    """Whether it follows `Setup.commands`."""

    def __call__(self, conditions: Conditions) -> Outcome:
        """Run the same trials on every call. Several threads may call it at once."""

    def examine(self, nominal: Outcome) -> Outcome:
        """Add to the nominal case's outcome what is too slow to try under every condition. It may fail it."""
        return nominal


@dataclass(frozen=True)
class EpisodeRules:
    """A scenario that is the task's own episodes, which pass by its `success` and terminations."""

    error_name: str = "episodes that failed, %"
    error_limit: float = 30.0
    per_trial: int = 10
    carrier: str | None = None
    """The body that bears the payload and a steady push; by default a floating base, or the end effector."""
    kept: tuple[type, ...] = ()
    """Classes of the task's randomizers that go on drawing as in training."""
    axes: Mapping[str, Axis] = field(default_factory=dict)
    """In place of the usual ones of the same names."""
    fine_steps: bool = False
    """Shorten the time step on the task's own robot too, as on any other model."""


class Plant(Protocol):
    """One robot in plain MuJoCo, with the policy at its controls."""

    model: mujoco.MjModel
    data: mujoco.MjData

    def start(self, qpos: np.ndarray, random: np.random.Generator) -> None:
        """Begin a trial at rest in this state."""

    def tick(self, **inputs: np.ndarray) -> None:
        """Run one control step, with these inputs beside the sensor readings. May raise `TrialFailed`."""

    def velocity(self, body: int, *, local: bool) -> np.ndarray:
        """A body's angular and then linear velocity."""

    def branch(self) -> "Plant":
        """A copy that goes on from the present state, and leaves this one as it is."""

    def measuring(self, *, resting: bool = False) -> AbstractContextManager[dict[str, float]]:
        """A block whose gait metrics fill the dictionary at its end. With `resting`, those at rest do too."""


@dataclass(frozen=True, match_args=False)
class PlainModel(Protocol):
    """A model file with the policy's motors. Index arrays are in the order of the policy's joints."""

    path: Path
    model: mujoco.MjModel
    qpos_ids: np.ndarray
    dof_ids: np.ndarray
    motor_ids: np.ndarray
    base: int

    def obstructed(self, data: mujoco.MjData) -> np.ndarray:
        """Mask of the contacts that are between the robot and something fixed."""

    def plant(
        self,
        policy: PolicyFile,
        conditions: Conditions,
        carrier: int,
        *,
        noise: Mapping[str, float] | None = None,
        torque_fades: bool = True,
    ) -> Plant:
        """Make a plant under these conditions. The body `carrier` bears the payload.

        `noise` has each sensor's half-width, in place of the conditions'. Unless `torque_fades`, the motors
        keep their full torque at any speed.
        """


@dataclass(frozen=True)
class Setup:
    """What `check` hands to the factory of a scenario."""

    policy: PolicyFile
    trials: int
    seed: int
    load_model: Callable[..., PlainModel]
    """`load_model(floating=..., add_scene=None)` loads `--model`, or else our own model of the robot."""
    robot: Robot | None = None
    end_effector: str | None = None
    commands: Sequence[float] = ()
    """The numbers given as `--command`."""
    each_s: float | None = None
    shoves: Sequence[float] = ()
    """The sizes of the shoves to try, in m/s."""


ScenarioFactory = Callable[[Setup], Scenario | EpisodeRules | None]
"""Makes a scenario, or returns None if it does not fit the policy."""


def scenario_name(scenario: str | ScenarioFactory | None) -> str | None:
    """The name under which a policy file records a task's scenario. A file never names code."""
    return OWN if callable(scenario) else scenario


class Stand:
    """Starts, pushes and falls of a legged robot, whose default pose is lowered onto the ground."""

    def __init__(self, scene: PlainModel, info: PolicyInfo) -> None:
        self._scene, self._tilt_limit = scene, info.tilt_limit or FALLEN_TILT_RAD
        self.root = int(scene.model.jnt_qposadr[scene.model.body_jntadr[scene.base]])
        """Where the base's pose begins in qpos."""
        self.qpos, self.ground_m, friction = self._lowered(info)
        mass_kg = float(scene.model.body_subtreemass[scene.base])
        self.axes = floating_axes(friction, mass_kg, scene.model.opt.timestep)

    def start(self, plant: Plant, random: np.random.Generator) -> float:
        """Start a trial at a random heading, and return that heading."""
        qpos, yaw = self.qpos.copy(), random.uniform(-math.pi, math.pi)
        qpos[self.root + 3 : self.root + 7] = math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)
        qpos[self._scene.qpos_ids] += random.uniform(-0.02, 0.02, len(self._scene.qpos_ids))
        plant.start(qpos, random)
        return yaw

    def kick(self, plant: Plant, speed: float, bearing: float) -> None:
        """Add a horizontal velocity in m/s to the base, in the direction `bearing`."""
        first = plant.model.body_dofadr[self._scene.base]
        plant.data.qvel[first : first + 2] += speed * math.cos(bearing), speed * math.sin(bearing)

    def has_fallen(self, plant: Plant, least_height_m: float) -> bool:
        """Whether the base is past the tilt limit, or lower than this above the ground."""
        axes, height_m = plant.data.xmat[self._scene.base], plant.data.xpos[self._scene.base, 2]
        return bool(axes[8] < math.cos(self._tilt_limit) or height_m - self.ground_m < least_height_m)

    def _lowered(self, info: PolicyInfo) -> tuple[np.ndarray, float, float]:
        """The standing qpos, the ground's height there, and its friction."""
        scene, data = self._scene, mujoco.MjData(self._scene.model)
        linkages.move(scene.model, data, scene.qpos_ids, np.array(info.default_joint_pos))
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
