"""The policy's part of a control step: gather its inputs, run the file, and add any excitation."""

import math
import timeit
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import MAX_INPUT_SIZE
from footwork.formats.policy_file import PolicyFile, PolicyInfo
from footwork.sim2real.runtime.commands import CommandFilter, DriverCommands
from footwork.sim2real.runtime.driver import Description
from footwork.sim2real.runtime.guards import limits
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Tick
from footwork.sim2real.runtime.link import Job, Reply, Request, floats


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
        self._low, self._high = limits.T

    def added_to(self, target: np.ndarray, time_s: float) -> np.ndarray:
        """Add the sines to targets. It takes none past a limit, and hides none that the policy put there."""
        wave = (self._amplitudes * np.sin(2 * np.pi * self._hz * time_s + self._phases)).sum(1)
        excited = target + min(1.0, time_s / _FADE_S) * wave
        inside = (self._low <= target) & (target <= self._high)
        return np.where(inside, excited.clip(self._low, self._high), target).astype(np.float32)


_STANDARD = ("joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command")


class PolicyRunner:
    """Runs the policy file for the control loop, with its commands and other inputs."""

    def __init__(
        self,
        policy: PolicyFile,
        job: Job,
        robot: Description,
        commands: CommandSource | None = None,
        sources: Sequence[InputSource] = (),
    ) -> None:
        """With no source of `commands`, they are the driver's."""
        self._policy, self._job, self._sources = policy, job, sources
        self._others = [name for name in policy.inputs if name not in _STANDARD]
        given = {name for source in sources for name in source.names}
        if missing := [name for name in self._others if name not in given]:
            raise UserError(
                f"the policy needs {missing[0]!r}, which the driver does not read; "
                "give a source for it, or use a policy that needs none"
            )
        self._from_driver = DriverCommands()
        self._commands, self._filter = commands or self._from_driver, CommandFilter(policy.info)
        self._playlist = Playlist(policy.info)
        self._excitation = Excitation(policy.info, job.excite, limits(policy.info, robot))
        small = [name for name in self._others if math.prod(policy.inputs[name]) <= MAX_INPUT_SIZE]
        self._logged = [*small, *(["command"] if "command" in policy.inputs else [])]
        self._began_s: float | None = None
        self.command: list[float] | None = None
        """The last command, as clamped."""
        self._blanks = {name: np.zeros((1, *shape), np.float32) for name, shape in policy.inputs.items()}
        policy.reset()
        self.call_s = min(timeit.repeat(self.warm_up, number=1, repeat=5))
        """How long the graph takes at best."""

    def warm_up(self) -> None:
        """Run the graph on zeros, so that it is in the processor's caches for the next real call."""
        state = self._policy.state
        self._policy(self._blanks, check_values=False)
        self._policy.state = state

    def answer(self, request: Request) -> Reply:
        """Run one control step. An exception becomes the reply's `error`."""
        try:
            return self._step(request)
        except Exception as error:
            return Reply(
                error=str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            )

    def _step(self, request: Request) -> Reply:
        info, flat = self._policy.info, floats(request.readings)
        joints = len(info.joint_names)
        readings = {"joint_pos": flat[:joints], "joint_vel": flat[joints : 2 * joints]}
        if len(flat) > 2 * joints:
            readings |= {"imu_quat": flat[-7:-3], "imu_gyro": flat[-3:]}
        began_s = request.time_s if self._began_s is None else self._began_s
        episode_s = request.time_s - began_s
        tick = Tick(
            request.time_s, request.mode, episode_s if request.drive else None, readings, self._job.lockstep
        )
        if request.command is not None:
            self._from_driver.take(request.command, request.sticks, info)
        asked = self._commands.read(tick) if info.commands else None
        self.command = command = self._filter(None if request.mode == "settle" else asked)
        inputs = dict(readings)
        for source in self._sources:
            inputs |= source.read(tick) or {}
        if not request.drive:
            return Reply()
        if command is None:
            return Reply(lacking="a command")
        inputs["command"] = np.array(command, np.float32)
        for name in self._others:
            if name not in inputs or not np.isfinite(inputs[name]).all():
                return Reply(lacking=name)
        self._began_s = began_s
        # The control loop has checked its own readings.
        target = self._policy({k: np.asarray(x)[None] for k, x in inputs.items()}, check_values=False)[0]
        if self._job.excite and request.mode == "run":
            target = self._excitation.added_to(target, episode_s)
        logged = {name: np.asarray(inputs[name], np.float32).tobytes() for name in self._logged}
        return Reply(target.tobytes(), logged, playing=self._playlist.step(inputs["command"].tolist()))
