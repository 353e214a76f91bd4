"""What the motors are told in each mode, and what leads from one mode to the next. It reads no clock.

passive -> ramp -> ready -> run -> settle -> rest -> damp, hold or limp; and to the last from any mode.
A policy that starts from anywhere skips `ramp`, and one that does not balance skips `settle`.
A robot that needs support comes to `settle` from any mode in which it is stiff, and waits for a second stop.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from footwork.formats.deploy_log import Event
from footwork.sim2real.runtime.driver import Description, Fault, MotorCommand, Response, Signal
from footwork.sim2real.runtime.link import UNATTENDED_STOP, Job

READY_S = 0.5
"""The start pose is held for at least this long."""
SETTLE_S = 1.5
REPEAT_S = 1.2
"""A stop that follows another within this is no second stop: a held key or a topic repeats itself."""
LINGER_S = {"pd": 2.0, "servo": 0.3}
"""How long the last command is repeated. A legged robot has sunk to the floor by then."""
_POLICY_STILL_WORKS = (
    None,
    Fault.LOW_BATTERY,
    Fault.OVERHEAT,
    Fault.REMOTE_LOST,
    Fault.MOTOR_WARNING,
    Fault.MOTOR_FAULT,
)
_PEAK_SPEED = 1.5  # of a smoothstep, over its mean


class Ramp:
    """A smooth joint trajectory through poses, which comes to rest at each."""

    def __init__(self, poses: Sequence[np.ndarray], robot: Description) -> None:
        self._poses = np.array(poses)
        distances = np.abs(np.diff(self._poses, axis=0)).max(1, initial=0)
        spans_s = np.maximum(robot.ramp_s, _PEAK_SPEED * distances / robot.ramp_speed)
        self._ends_s = np.concatenate([[0.0], np.cumsum(spans_s)])
        self.duration_s = float(self._ends_s[-1])

    def at(self, time_s: float) -> np.ndarray:
        """The joint targets at a time since the ramp began."""
        if time_s >= self.duration_s:
            return np.asarray(self._poses[-1])
        i = int(np.searchsorted(self._ends_s, time_s, "right")) - 1
        share = (time_s - self._ends_s[i]) / (self._ends_s[i + 1] - self._ends_s[i])
        return np.asarray(self._poses[i] + share**2 * (3 - 2 * share) * (self._poses[i + 1] - self._poses[i]))


class Modes:
    """The mode state machine, in the policy's joint order. Set `time_s` and `joint_pos` before each call."""

    def __init__(self, job: Job, robot: Description, joint_pos: np.ndarray, tell: Callable[[Event], None]):
        self._job, self._robot, self._tell = job, robot, tell
        self.time_s = self._since_s = 0.0
        self.joint_pos = self._found = joint_pos
        """The last valid reading."""
        self.mode = "passive"
        self.faults: dict[Fault, str] = {}
        """In the order in which they tripped."""
        self.latched: Response | None = None
        self.powered = False
        joints = len(joint_pos)
        self._gains = self._ramp_gains = np.array(job.info.kp), np.array(job.info.kd)
        if robot.ramp_gains:
            self._ramp_gains = np.full(joints, robot.ramp_gains[0]), np.full(joints, robot.ramp_gains[1])
        self._zeros, self._damping = np.zeros(joints), np.full(joints, robot.damping_kd)
        self._balances = job.info.balances or robot.needs_support
        self._run_asked = job.auto
        self._supported = self._holds_pose = False
        self._stop_asked_s = -np.inf
        self._ramp = Ramp([joint_pos], robot)
        self._command = self._passive(Response.DAMP) if robot.control_mode == "pd" else None

    @property
    def drives(self) -> bool:
        """Whether the policy's targets are wanted."""
        starts = self.mode == "ready" and self._run_asked and self.time_s - self._since_s >= READY_S
        return starts or (self.mode in ("run", "settle") and not self._holds_pose)

    @property
    def over(self) -> bool:
        """Whether a stop has latched, and its last command has been repeated for long enough."""
        return bool(self.latched) and self.time_s - self._since_s >= LINGER_S[self._robot.control_mode]

    def signal(self, signal: str) -> None:
        """Act on an operator's signal, if it fits the present mode."""
        if signal is Signal.EMERGENCY:
            self.trip(Fault.EMERGENCY_STOP, "the operator asked for it")
        elif signal is Signal.STOP:
            if self.mode == "settle":
                self._confirm()
            self._stop_asked_s = self.time_s
            self._stop(None)
        elif signal == UNATTENDED_STOP:
            self._stop(None)
        elif signal is Signal.STAND and self.mode == "passive":
            self._stand()
        elif signal is Signal.RUN and self.mode == "ready":
            self._run_asked = True

    def trip(self, fault: Fault, detail: str) -> None:
        """Record a fault, and start the robot's response to it."""
        if fault in self.faults:
            return
        self.faults[fault] = detail
        self._tell(Event(self.time_s, "fault", str(fault), detail))
        if (response := self._robot.response(fault)) is Response.STOP:
            self._stop(fault)
        else:
            self._latch(response)

    def follow(self, target: np.ndarray, playing: bool = False) -> None:
        """Take the policy's target, while `drives`."""
        if self.mode == "ready":
            self._enter("run")
            self.powered = True
        elif self.mode == "settle" and playing:  # settling begins when the clip has ended
            self._since_s = self.time_s
        self._command = MotorCommand(target, *self._gains)

    def command(self) -> MotorCommand | None:
        """The motor command to send now, if any. While nothing changes, it is the same object."""
        job, elapsed_s = self._job, self.time_s - self._since_s
        if self.mode == "passive" and job.auto:
            self.signal(Signal.STAND)
        elif self.mode == "run" and job.seconds is not None and elapsed_s >= job.seconds:
            self._stop(None)
        elif self.mode == "settle" and elapsed_s >= SETTLE_S:
            # Nobody is there to catch an emulated robot, and a dry run holds nothing up.
            unattended = job.dry_run or (job.auto and self._robot.allows_lockstep)
            if self._supported or unattended or not self._robot.needs_support:
                self._rest()
        if self.mode in ("ramp", "rest"):
            elapsed_s = self.time_s - self._since_s
            self._command = MotorCommand(self._ramp.at(elapsed_s), *self._ramp_gains)
            self.powered = True
            if elapsed_s >= self._ramp.duration_s and self.mode == "ramp":
                self._enter("ready")
            elif elapsed_s >= self._ramp.duration_s:
                self._latch(self._robot.at_rest)
        return self._command

    def _confirm(self) -> None:
        if self.time_s - self._since_s >= SETTLE_S and self.time_s - self._stop_asked_s >= REPEAT_S:
            self._supported = True
        elif self._robot.needs_support and self._stop_asked_s < self.time_s - REPEAT_S / 10:
            self._tell(Event(self.time_s, "note", "too soon for the second stop: wait 2 s, and ask again"))

    def _stop(self, fault: Fault | None) -> None:
        if self.latched or self.mode == "rest":
            return
        policy_balances = self.mode in ("run", "settle") and self._balances and fault in _POLICY_STILL_WORKS
        if not self.powered:
            self._latch(self._robot.at_rest)
        elif not (policy_balances or self._robot.needs_support):
            self._rest()
        else:
            if not policy_balances:
                self._holds_pose = True
                if self.mode not in ("ramp", "ready"):  # a policy's last target is no pose to stand in
                    self._command = MotorCommand(self.joint_pos, *self._ramp_gains)
            if self.mode != "settle":
                self._enter("settle")

    def _stand(self) -> None:
        self._found, start = self.joint_pos, np.array(self._job.info.default_joint_pos)
        if self._job.info.starts_from != "anywhere":
            self._start_ramp("ramp", [*(self._pose(pose, start) for pose in self._robot.rise_poses), start])
            return
        if self._robot.control_mode == "servo":  # a servo's first goal must be its present position
            self._command, self.powered = MotorCommand(self.joint_pos, *self._gains), True
        self._enter("ready")

    def _rest(self) -> None:
        info, robot = self._job.info, self._robot
        poses = [self._pose(pose, self.joint_pos) for pose in robot.rest_poses]
        # If nothing could tell the policy to stand, a foot may be in the air. The start pose puts it down.
        was_told_to_stand = info.clips or any(x.on_timeout is not None for x in info.commands)
        stood_at_start = info.starts_from != "anywhere" and not robot.needs_support
        if self.mode == "settle" and stood_at_start and not was_told_to_stand:
            poses.insert(0, np.array(info.default_joint_pos))
        self._start_ramp("rest", [*poses, *([self._found] if robot.rests_as_found else [])])

    def _start_ramp(self, mode: str, poses: list[np.ndarray]) -> None:
        self._ramp = Ramp([self.joint_pos, *poses], self._robot)
        self._enter(mode)

    def _latch(self, response: Response) -> None:
        if self.latched and response <= self.latched:
            return
        self.latched = response
        if not self.powered and (self._command is None or response is Response.HOLD):
            self._enter("passive")  # motors that this run never stiffened are left as they are
            return
        holding = MotorCommand(self.joint_pos, *self._ramp_gains)
        self._command = holding if response is Response.HOLD else self._passive(response)
        self._enter(response.name.lower())

    def _passive(self, response: Response) -> MotorCommand:
        damped = response is Response.DAMP
        return MotorCommand(self.joint_pos, self._zeros, self._damping if damped else self._zeros, damped)

    def _pose(self, pose: Mapping[str, float], others: np.ndarray) -> np.ndarray:
        return np.array([pose.get(name, other) for name, other in zip(self._job.info.joint_names, others)])

    def _enter(self, mode: str) -> None:
        if mode != self.mode:
            self._tell(Event(self.time_s, "mode", mode))
        self.mode, self._since_s = mode, self.time_s
