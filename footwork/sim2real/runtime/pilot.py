"""The policy's share of a control step: gather its inputs, and run the file."""

import math
import timeit
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import MAX_INPUT_SIZE
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.runtime.commands import CommandFilter, DriverCommands
from footwork.sim2real.runtime.driver import Description
from footwork.sim2real.runtime.excitation import Excitation
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Tick
from footwork.sim2real.runtime.link import Job, Reply, Request, floats
from footwork.sim2real.runtime.matching import limits
from footwork.sim2real.runtime.playlist import Playlist

_STANDARD = ("joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command")


class Pilot:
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
        self._blanks = {name: np.zeros((1, *shape), np.float32) for name, shape in policy.inputs.items()}
        policy.reset()
        self.call_s = min(timeit.repeat(self.warm_up, number=1, repeat=5))
        """How long the graph takes at best."""

    def warm_up(self) -> None:
        """Run the graph for nothing. It is then in the processor's caches, and the next call is quicker."""
        state = self._policy.state
        self._policy(self._blanks, check_values=False)
        self._policy.state = state

    def answer(self, request: Request) -> Reply:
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
        command = self._filter(None if request.mode == "settle" else asked)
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
        # The sender has checked its own readings.
        target = self._policy({k: np.asarray(x)[None] for k, x in inputs.items()}, check_values=False)[0]
        if self._job.excite and request.mode == "run":
            target = self._excitation.added_to(target, episode_s)
        logged = {name: np.asarray(inputs[name], np.float32).tobytes() for name in self._logged}
        return Reply(target.tobytes(), logged, playing=self._playlist.step(inputs["command"].tolist()))
