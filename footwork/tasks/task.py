"""A task: a robot in a scene, and named terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import mujoco
import numpy as np
from torch import Tensor

from footwork import renaming
from footwork.formats.motion.clip import Clip
from footwork.formats.policy_file import Axis, BaseInfo, Start
from footwork.physics import Motors
from footwork.robots import Robot
from footwork.tasks.controller import Actions, ActionSpace, Clock, Controller, Filter, Observation, Sensors
from footwork.tasks.interface import Mirror, Symmetry
from footwork.tasks.objects import Objects
from footwork.tasks.randomization import Ramp, Randomizer
from footwork.tasks.recipe import Recipes
from footwork.tasks.sensing import Sensor
from footwork.tasks.vision.renderer import Mount
from footwork.tasks.world import World

Term = Callable[[World], Tensor]
Scene = Callable[[mujoco.MjSpec], None]
"""Adds everything but the robot, such as the ground and objects, to a model of the robot."""


@dataclass(frozen=True)
class Privileged:
    """A privileged observation term, (N, size), which only the critic of an asymmetric actor-critic sees."""

    term: Term
    mirror: Mirror | None = None


@dataclass(frozen=True)
class Reward:
    """A reward term, (N,), and its weight for each second."""

    weight: float
    term: Term
    ramp: Ramp | None = None
    """A factor on the weight that grows during training."""


class Commands(Protocol):
    """A command generator, which fills `world.command`.

    It may also have `on_timeout`, each command's value when its source goes quiet on the robot, and `axes`,
    the stick that steers each. Both are mappings by the commands' names.
    """

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """Each command's name and range."""

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw new commands for the given environments."""

    def step(self, world: World) -> None:
        """Move the commands on by one control step."""

    def achieved(self, world: World) -> Tensor:
        """The actual values of what is commanded."""


def redraw(commands: Commands, world: World, mask: Tensor) -> None:
    """Draw new commands where a mask is true, as the `step` of a command generator may."""
    ids, chosen = world.select_or_all(mask)
    if len(ids):
        before = world.command[ids]
        commands.reset(world, ids)
        world.command[ids] = world.command[ids].where(chosen, before)


@dataclass(frozen=True)
class Instructions:
    """The language instructions of a task, for a VLA."""

    now: Callable[[World, Tensor], list[str]]
    """What the given environments are asked to do, in words."""
    stock: tuple[str, ...]
    """All that it gives with the task's default settings."""
    paraphrase: Callable[[np.ndarray, np.random.Generator], str] | None = None
    """From a command to one of many other ways to ask for it, which `imitate` also trains on."""


class BasePolicy(Protocol):
    """A base policy, which runs beside the policy on the same readings and gives it further inputs."""

    @property
    def info(self) -> BaseInfo:
        """What the policy file says of the base policy."""

    @property
    def descriptions(self) -> Mapping[str, str]:
        """The units and meaning of each input that it gives."""

    def __call__(self, world: World, sensors: Sensors) -> Mapping[str, Tensor]:
        """Its inputs to the policy. Called again in the same step, it gives the same."""


@dataclass(frozen=True)
class Task:
    """A robot in a scene, named terms, and all that training, `check` and the runtime need to know of it.

    Terms keep no state but in `World.buffer`, so one task can serve many environments.
    """

    name: str
    robot: Robot
    scene: Scene | mujoco.MjModel
    """What surrounds the robot. A compiled model of both is taken too, but takes no other robot."""
    start: Callable[[World, Tensor], tuple[Tensor, Tensor]]
    """The reset: the initial qpos and qvel of the given environments."""
    actor: Mapping[str, Observation]
    rewards: Mapping[str, Reward]
    critic: Mapping[str, Privileged] = field(default_factory=dict)
    """What the critic sees beside the actor's newest frame."""
    terminations: Mapping[str, Term] = field(default_factory=dict)
    """Failures, as (N,) booleans. Nothing is bootstrapped after them."""
    truncations: Mapping[str, Term] = field(default_factory=dict)
    """True cuts the episode short through no fault of the policy, as `episode_s` does."""
    commands: Commands | None = None
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    """Inputs of the policy file beyond the standard ones."""
    randomizers: Mapping[str, Randomizer] = field(default_factory=dict)
    curricula: Mapping[str, Callable[[World, Tensor], Tensor]] = field(default_factory=dict)
    """In training, each sees the environments whose episodes just ended, and returns a level to log."""
    metrics: Mapping[str, Term] = field(default_factory=dict)
    """Quantities to average over each episode, for logs and evaluation."""
    actions: Actions | ActionSpace = field(default_factory=Actions)
    decimation: int = 4
    """Physics steps in one control step."""
    episode_s: float = 20.0
    history: int = 1
    gait_hz: float = 0.0
    tilt_limit: float | None = None
    min_reward: float | None = None
    """A floor on the summed terms, so that ending an episode early is never the best choice."""
    success: Term | None = None
    """Judged at an episode's last step. Without it, an episode succeeds if it does not fail."""
    cameras: Mapping[str, Mount] = field(default_factory=dict)
    instructions: Instructions | None = None
    expert: Term | None = None
    """Joint targets that solve the task, for demonstrations."""
    base_policy: BasePolicy | None = None
    backend: str = "cpu"
    """The simulator that is used unless another is asked for: by default lanes, or mujoco where it must."""
    clock: Clock | None = None
    clips: tuple[Clip, ...] = ()
    """The motion clips that `clock` plays, for the policy file."""
    ghost: Term | None = None
    """The qpos that the robot should have, for replays."""
    recipes: Recipes = field(default_factory=Recipes)
    """How each learner trains it. A task derived with `dataclasses.replace` inherits them."""
    scenario: str | Callable[..., Any] | None = None
    """What `check` runs: a built-in scenario's name, or a factory. By default, the task's own episodes."""
    balances: bool | None = None
    """Whether the robot falls when the policy stops. By default, true if its base floats."""
    starts_from: Start = "default_pose"
    """With `anywhere`, the runtime starts the policy as the robot lies, and takes no tilt for a fault."""
    end_effector: str | None = None
    """The name of the site that does the work, on an arm."""
    objects: Objects | None = None
    """The things that the robot handles."""
    gait_tempo: Callable[[Tensor], Tensor] | None = None
    """From the command to a factor on `gait_hz`, (B, 1), for a step rate that follows the speed."""
    filter: Filter | None = None
    """A state that the actor's terms may read, which is updated from the sensors and exported with them."""
    _compiled: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False, compare=False)
    supervisor: Term | None = None
    """An expert that corrects a policy from any state, with none of the slips that `expert` may show."""

    def __post_init__(self) -> None:
        for name in ("actor", "rewards", "critic", "terminations", "truncations", "randomizers", "metrics"):
            object.__setattr__(self, name, renaming.Terms(getattr(self, name)))

    @property
    def model(self) -> mujoco.MjModel:
        """The robot in its scene, compiled once for a task and those derived from it."""
        if isinstance(self.scene, mujoco.MjModel):
            return self.scene
        if (key := (id(self.robot), id(self.scene))) not in self._compiled:
            self.scene(spec := self.robot.spec())
            self._compiled[key] = spec.compile(), self.robot, self.scene  # kept, so their ids stay their own
        return self._compiled[key][0]

    @property
    def control_dt(self) -> float:
        """Seconds in one control step."""
        return round(self.decimation * float(self.model.opt.timestep), 9)

    @property
    def episode_steps(self) -> int:
        """Control steps in a whole episode."""
        return max(1, round(self.episode_s / self.control_dt))

    @property
    def command_ranges(self) -> Mapping[str, tuple[float, float]]:
        """Each command's name and range."""
        return self.commands.ranges if self.commands else {}

    @property
    def command_timeouts(self) -> Mapping[str, float] | None:
        """Each command's value when its source goes quiet, or None if the commands do not declare any."""
        return getattr(self.commands, "on_timeout", None)

    @property
    def command_axes(self) -> Mapping[str, Axis]:
        """The stick that steers each command."""
        return getattr(self.commands, "axes", {})

    @cached_property
    def controller(self) -> Controller:
        """The task's part of the deployed function."""
        return Controller(
            self.robot,
            self.actor,
            self.actions,
            history=self.history,
            gait_hz=self.gait_hz,
            control_dt=self.control_dt,
            clock=self.clock,
            gait_tempo=self.gait_tempo,
            filter=self.filter,
        )

    @property
    def motors(self) -> Motors:
        """The motor model for the simulator."""
        speeds = self.robot.velocity_limit[self.robot.actuator_ids.argsort()]
        delay_s = sum((randomizer.max_motor_delay_s for randomizer in self.randomizers.values()), 0.0)
        motors, servo = Motors(no_load_speed=tuple(speeds.tolist()), max_delay_s=delay_s), self.robot.servo
        return replace(motors, backlash=servo.backlash_rad, tick=servo.tick_rad) if servo else motors

    @property
    def symmetry(self) -> Symmetry | None:
        """The left-right symmetry, if the action space and every observation term have a mirror."""
        action = self.controller.space.mirror
        frame = [term.mirror for term in self.actor.values() if term.mirror]
        privileged = [term.mirror for term in self.critic.values() if term.mirror]
        if action is None or len(frame) < len(self.actor) or len(privileged) < len(self.critic):
            return None
        return Symmetry(Mirror.join(frame * self.history), Mirror.join(frame + privileged), action)
