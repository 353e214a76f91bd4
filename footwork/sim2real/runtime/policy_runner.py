"""The policy's part of a control step: gather its inputs, run the file, and add any excitation."""

import math
import timeit
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import MAX_INPUT_SIZE
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile, PolicyInfo
from footwork.formats.policy_set import in_joint_order
from footwork.sim2real.runtime.commands import Steering
from footwork.sim2real.runtime.driver import Description
from footwork.sim2real.runtime.guards import limits
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Tick
from footwork.sim2real.runtime.link import Job, Reply, Request, floats
from footwork.sim2real.runtime.modes import DOWN


class Playlist:
    """Tracks whether a motion clip is playing, by the rule of the policy file's own clock."""

    def __init__(self, info: PolicyInfo) -> None:
        self._clips, self._asked, self._steps_left = info.clips, 0, 0

    def step(self, command: Sequence[float]) -> bool:
        """Advance by one policy step, and tell whether a clip is under way."""
        if not self._steps_left and self._clips:
            before, self._asked = self._asked, round(command[0]) if len(self._clips) > 1 else 1
            if self._asked not in (0, before):
                self._steps_left = self._clips[self._asked - 1].steps
        playing, self._steps_left = self._steps_left > 0, max(self._steps_left - 1, 0)
        return playing


MAX_AMPLITUDE = 0.3
BANDS_HZ = {"pd": (0.5, 6.0), "servo": (0.2, 2.0)}
WHEEL_EXCITATION = 10.0
"""A wheel's speed target is excited by this many rad/s for each rad of the amplitude."""
_TONES = 5
_FADE_S = 1.0


class Excitation:
    """The excitation for system identification: a sum of sines for each joint, within `amplitude` rad."""

    def __init__(self, info: PolicyInfo, amplitude: float, limits: np.ndarray) -> None:
        random, shape = np.random.default_rng(0), (len(info.joint_names), _TONES)
        low_hz, high_hz = BANDS_HZ[info.control_mode]
        self._hz = low_hz * (high_hz / low_hz) ** ((np.arange(_TONES) + random.random(shape)) / _TONES)
        self._phases = random.uniform(0, 2 * np.pi, shape)
        weights = self._hz**-0.5  # less of the fast tones, which cost the most torque
        self._amplitudes = amplitude * weights / weights.sum(1, keepdims=True)
        self._amplitudes[info.is_velocity] *= WHEEL_EXCITATION
        self._low, self._high = limits.T

    def added_to(self, target: np.ndarray, time_s: float) -> np.ndarray:
        """Add the sines to targets. It takes none past a limit, and hides none that the policy put there."""
        wave = (self._amplitudes * np.sin(2 * np.pi * self._hz * time_s + self._phases)).sum(1)
        excited = target + min(1.0, time_s / _FADE_S) * wave
        inside = (self._low <= target) & (target <= self._high)
        return np.where(inside, excited.clip(self._low, self._high), target).astype(np.float32)


class _Loaded:
    """One policy file, which takes readings and gives targets in the run's joint order."""

    def __init__(self, file: PolicyFile, joint_names: Sequence[str], excitation: Excitation) -> None:
        self.file, self.excitation, self.playlist = file, excitation, Playlist(file.info)
        self.others = [name for name in file.inputs if name not in STANDARD_INPUTS]
        small = [name for name in self.others if math.prod(file.inputs[name]) <= MAX_INPUT_SIZE]
        self.logged = [*small, *(["command"] if file.info.commands else [])]
        order = np.array([joint_names.index(name) for name in file.info.joint_names])
        self._orders = None if (np.diff(order) == 1).all() else (order, order.argsort())
        self._blanks = {name: np.zeros((1, *shape), np.float32) for name, shape in file.inputs.items()}
        self.reset()

    def reset(self) -> None:
        self.file.reset()
        self.playlist = Playlist(self.file.info)

    def warm_up(self) -> None:
        state = self.file.state
        self.file(self._blanks, check_values=False)
        self.file.state = state

    def target(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        if self._orders:
            inputs = inputs | {name: inputs[name][self._orders[0]] for name in ("joint_pos", "joint_vel")}
        # The control loop has checked its own readings.
        target = self.file({k: np.asarray(x)[None] for k, x in inputs.items()}, check_values=False)[0]
        return np.asarray(target[self._orders[1]] if self._orders else target)


class PolicyRunner:
    """Runs the policy files for the control loop, one at a time, with their commands and other inputs."""

    def __init__(
        self,
        policy: PolicyFile,
        job: Job,
        robot: Description,
        commands: CommandSource | None = None,
        sources: Sequence[InputSource] = (),
        others: Sequence[PolicyFile] = (),
    ) -> None:
        """With no source of `commands`, they are the driver's. `others` are the files of the job's others."""
        self._job, self._sources = job, sources
        self._loaded: list[_Loaded] = []
        given, names = {name for source in sources for name in source.names}, policy.info.joint_names
        for file, member in zip((policy, *others), job.policies, strict=True):
            info = in_joint_order(file.info, names)
            self._loaded.append(_Loaded(file, names, Excitation(info, job.excite, limits(info, robot))))
            if missing := [name for name in self._loaded[-1].others if name not in given]:
                raise UserError(
                    f"{member.name if others else 'the policy'} needs {missing[0]!r}, which the driver does "
                    "not read; give a source for it, or use a policy that needs none"
                )
        self.steering = Steering([x.file.info for x in self._loaded], commands)
        self._began_s: float | None = None
        self.policy = 0
        """The index of the policy that the last step was for."""
        self.command: list[float] | None = None
        """Its last command, as clamped."""
        self.call_s = max(min(timeit.repeat(x.warm_up, number=1, repeat=5)) for x in self._loaded)
        """How long the slowest graph takes at best."""

    def warm_up(self) -> None:
        """Run the graph on zeros, so that it is in the processor's caches for the next real call."""
        self._loaded[self.policy].warm_up()

    def answer(self, request: Request) -> Reply:
        """Run one control step. An exception becomes the reply's `error`."""
        try:
            return self._step(request)
        except Exception as error:
            return Reply(
                error=str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            )

    def _step(self, request: Request) -> Reply:
        self.policy, loaded, flat = request.policy, self._loaded[request.policy], floats(request.readings)
        joints = len(self._job.info.joint_names)
        readings = {"joint_pos": flat[:joints], "joint_vel": flat[joints : 2 * joints]}
        if len(flat) > 2 * joints:
            readings |= {"imu_quat": flat[-7:-3], "imu_gyro": flat[-3:]}
        began_s = request.time_s if self._began_s is None else self._began_s
        episode_s = request.time_s - began_s
        driven_s = episode_s if request.drive else None
        tick = Tick(request.time_s, request.mode, driven_s, readings, self._job.lockstep, request.policy)
        idle = request.idle or request.mode in ("settle", *DOWN)
        self.command = command = self.steering.command(tick, request.command, request.sticks, idle)
        inputs = dict(readings)
        if command is not None:
            inputs["command"] = np.array(command, np.float32)
        for source in self._sources:
            inputs |= source.read(tick._replace(readings=dict(inputs))) or {}
        if not request.drive:
            return Reply()
        if command is None:
            return Reply(lacking="a command")
        for name in loaded.others:
            if name not in inputs or not np.isfinite(inputs[name]).all():
                return Reply(lacking=name)
        self._began_s = began_s
        if request.starts:
            loaded.reset()
        target = loaded.target(inputs)
        if self._job.excite and request.mode == "run":
            target = loaded.excitation.added_to(target, episode_s)
        logged = {name: np.asarray(inputs[name], np.float32).tobytes() for name in loaded.logged}
        return Reply(target.tobytes(), logged, playing=loaded.playlist.step(command))
