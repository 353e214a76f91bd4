"""What the motors are told in each mode, and what leads from one mode to the next. It reads no clock.

passive -> ramp -> ready -> run -> settle -> rest -> damp, hold or limp; and to the last from any mode.
A policy that starts from anywhere skips `ramp`, and one that does not balance skips `settle`.
A robot that needs support comes to `settle` from any mode in which it is stiff, and waits for a second stop.
With a recovery policy, too much tilt does not latch: it leads to fallen -> recover -> run.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from footwork.formats.deploy_log import Event
from footwork.formats.policy_set import in_joint_order
from footwork.sim2real.runtime.driver import Description, Fault, MotorCommand, Response, Signal, Switch
from footwork.sim2real.runtime.link import UNATTENDED_STOP, Job, Order
from footwork.sim2real.runtime.switching import SETTLE_S, Switching
from footwork.sim2real.runtime.transitions import PEAK_SPEED, Blend, Commands, Ramp

READY_S = 0.5
"""The start pose is held for at least this long."""
REPEAT_S = 1.2
"""A stop that follows another within this is no second stop: a held key or a topic repeats itself.
The same goes for a switch and a recovery."""
FALLEN_S = 1.0
"""A robot that has fallen is left to come to rest for at least this long."""
STANDING_S, STANDING_TILT, STANDING_POSE = 0.5, 0.3, 0.6
"""It stands again once it has been this level, and each joint this near its start pose, in rad, so long."""
DOWN = ("fallen", "recover")
"""The modes in which no tilt is a fault."""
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


class Modes:
    """The mode state machine, in the first policy's joint order.

    Set `time_s` and `joint_pos` before each call and, with a recovery policy, `tilt`.
    """

    def __init__(self, job: Job, robot: Description, joint_pos: np.ndarray, tell: Callable[[Event], None]):
        self._job, self._robot, self._tell = job, robot, tell
        self.time_s = self._since_s = 0.0
        self.joint_pos = joint_pos
        """The last valid reading."""
        self.tilt = 0.0
        self.mode = "passive"
        self.faults: dict[Fault, str] = {}
        """In the order in which they tripped."""
        self.latched: Response | None = None
        self.powered = False
        self.recoveries = 0
        self.switching = Switching(job)
        self._infos = [in_joint_order(member.info, job.info.joint_names) for member in job.policies]
        self._use(0)
        self._found = self._here
        self._run_asked = job.auto
        self._supported = self._holds_pose = self._recovery_asked = False
        self._stop_asked_s = self._unsteady_s = -np.inf
        self._asked_s: dict[Order, float] = {}
        self._time_up_s = np.inf
        self._blend: Blend | None = None
        self._ramp = Ramp([self._here], robot)
        self._command = self._passive(Response.DAMP) if robot.control_mode == "pd" else None

    @property
    def incoming(self) -> int | None:
        """The policy that is to start with the next step, if one is."""
        elapsed_s = self.time_s - self._since_s
        if self.mode == "ready" and self._run_asked and elapsed_s >= READY_S:
            return self.switching.active
        if self.mode == "fallen" and self._recovery_asked and elapsed_s >= FALLEN_S:
            return len(self._infos) - 1
        due = self.switching.due(self.time_s) if self.mode == "run" else None
        return None if due is None or self._ramps_to(due) else due

    @property
    def drives(self) -> bool:
        """Whether a policy's targets are wanted."""
        running = self.mode in ("run", "recover", "settle") and not self._holds_pose
        return running or self.incoming is not None

    @property
    def over(self) -> bool:
        """Whether a stop has latched, and its last command has been repeated for long enough."""
        return bool(self.latched) and self.time_s - self._since_s >= LINGER_S[self._robot.control_mode]

    def signal(self, signal: Order) -> None:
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
        elif signal in (Signal.NEXT, Signal.RECOVER) or isinstance(signal, Switch):
            recent = {order: at_s for order, at_s in self._asked_s.items() if self.time_s - at_s < REPEAT_S}
            self._asked_s = recent | {signal: self.time_s}
            if signal not in recent and (reason := self._request(signal)):
                self._tell(Event(self.time_s, "note", reason))

    def trip(self, fault: Fault, detail: str) -> None:
        """Record a fault, and start the robot's response to it."""
        if fault in self.faults:
            return
        self.faults[fault] = detail
        self._tell(Event(self.time_s, "fault", str(fault), detail))
        recoverable = self._job.recovers and self.mode in ("passive", "ramp", "ready", "run")
        if fault is Fault.TILT and recoverable and not self.latched:
            self._fall()
        elif (response := self._robot.response(fault)) is Response.STOP:
            self._stop(fault)
        else:
            self._latch(response)

    def follow(
        self, target: np.ndarray, playing: bool = False, command: Sequence[float] = (), starts: bool = False
    ) -> None:
        """Take a policy's target, while `drives`, and its command. `starts` says that it is `incoming`."""
        if (starts or self.mode == "ready") and (policy := self.incoming) is not None:
            self._start(policy, target)
        elif self.mode == "settle" and playing:  # settling begins when the clip has ended
            self._since_s = self.time_s
        self.switching.step(self.time_s, command, playing)
        self._command = self._commands.following(target)

    def call_off(self, reason: str) -> None:
        """Give up the switch or the recovery that is due, and go on as before."""
        self.switching.wanted, self._recovery_asked = None, False
        self._tell(Event(self.time_s, "note", reason))

    def start_at_once(self) -> None:
        """Skip the ramp, for a simulated robot that is put into its start pose."""
        self.mode, self._since_s, self._run_asked = "ready", -np.inf, True

    def command(self) -> MotorCommand | None:
        """The motor command to send now, if any. While nothing changes, it is the same object."""
        job, elapsed_s = self._job, self.time_s - self._since_s
        if self.mode == "passive" and job.auto:
            self.signal(Signal.STAND)
        elif self.mode in ("run", *DOWN) and self.time_s >= self._time_up_s:
            self._stop(None)
        elif self.mode == "recover":
            self._watch_recovery(elapsed_s)
        elif (
            self.mode == "run"
            and (due := self.switching.due(self.time_s)) is not None
            and self._ramps_to(due)
        ):
            self._take_over(due, self._here)
            self._start_ramp("ramp", [np.array(self._info.default_joint_pos)])
        elif self.mode == "settle" and elapsed_s >= SETTLE_S:
            # Nobody is there to catch an emulated robot, and a dry run holds nothing up.
            unattended = job.dry_run or (job.auto and self._robot.allows_lockstep)
            if self._supported or unattended or not self._robot.needs_support:
                self._rest()
        if self.mode in ("ramp", "rest"):
            elapsed_s = self.time_s - self._since_s
            self._command = self._commands.holding(self._ramp.at(elapsed_s))
            self.powered = True
            if elapsed_s >= self._ramp.duration_s and self.mode == "ramp":
                self._enter("ready")
            elif elapsed_s >= self._ramp.duration_s:
                self._latch(self._robot.at_rest)
        return self._blended()

    @property
    def _here(self) -> np.ndarray:
        return self._commands.pose_of(self.joint_pos)

    def _blended(self) -> MotorCommand | None:
        if self._blend and self._command and self.time_s < self._blend.ends_s:
            return self._blend.at(self.time_s, self._command)
        return self._command

    def _request(self, order: Order) -> str | None:
        """Take a request for a switch or a recovery, or give the reason why not. None is kept for later."""
        if order is Signal.RECOVER:
            if not self._job.recovers:
                return "there is no recovery policy; give one with --recover"
            self._recovery_asked = self.mode == "fallen"
            return None if self.mode in DOWN else "the recovery policy starts only after a fall"
        if not self._job.others:
            return "there is no other policy to switch to"
        if self.mode != "run":
            return "policies are switched only while one runs"
        return self.switching.ask(order if isinstance(order, Switch) else Signal.NEXT)

    def _ramps_to(self, policy: int) -> bool:
        """A robot that does not balance, such as an arm, can be brought to the incoming policy's pose."""
        return not self._balances and self._infos[policy].starts_from != "anywhere"

    def _use(self, policy: int) -> None:
        self._info = info = self._infos[policy]
        self._commands = Commands(info, self._robot)
        self._balances = info.balances or self._robot.needs_support

    def _start(self, policy: int, target: np.ndarray) -> None:
        if self.mode == "ready":
            self.switching.begin(policy, self.time_s)
        else:
            if self.mode == "fallen":  # it may have rolled since it was damped
                self._command, self._unsteady_s = self._passive(Response.DAMP), self.time_s
            self._take_over(policy, target)
        if self._job.others:
            self._tell(Event(self.time_s, "policy", self._job.policies[policy].name))
        self._time_up_s = min(self._time_up_s, self.time_s + (self._job.seconds or np.inf))
        self.powered = True
        self._enter("recover" if self.mode == "fallen" else "run")

    def _take_over(self, policy: int, target: np.ndarray) -> None:
        before, blend_s = self._blended(), self._job.blend_s
        # A joint whose start poses lie far apart, as a humanoid's elbows may, moves no faster than on a ramp.
        apart = np.abs(np.subtract(self._infos[policy].default_joint_pos, self._info.default_joint_pos))
        targets_s = np.maximum(blend_s, PEAK_SPEED * apart / self._robot.ramp_speed)
        self._use(policy)
        first = self._commands.following(target)
        self._blend = Blend(before, first, self.time_s, blend_s, targets_s) if before and blend_s else None
        self.switching.begin(policy, self.time_s)

    def _fall(self) -> None:
        self._command, self._recovery_asked = self._passive(self._robot.response(Fault.TILT)), False
        self._enter("fallen")

    def _watch_recovery(self, elapsed_s: float) -> None:
        off_pose = np.abs(self._here - self._info.default_joint_pos).max()
        if self.tilt > min(STANDING_TILT, self._job.info.tilt_limit or np.inf) or off_pose > STANDING_POSE:
            self._unsteady_s = self.time_s
        if self.time_s - self._unsteady_s >= STANDING_S:
            self.recoveries += 1
            del self.faults[Fault.TILT]  # which arms its guard again
            self.switching.hand_back(self.time_s)
            self._enter("run")
        elif elapsed_s >= self._job.recover_s:
            self._tell(Event(self.time_s, "note", f"it did not stand within {self._job.recover_s:g} s"))
            self._fall()

    def _confirm(self) -> None:
        if self.time_s - self._since_s >= SETTLE_S and self.time_s - self._stop_asked_s >= REPEAT_S:
            self._supported = True
        elif self._robot.needs_support and self._stop_asked_s < self.time_s - REPEAT_S / 10:
            self._tell(Event(self.time_s, "note", "too soon for the second stop: wait 2 s, and ask again"))

    def _stop(self, fault: Fault | None) -> None:
        if self.latched or self.mode == "rest":
            return
        policy_balances = self.mode in ("run", "settle") and self._balances and fault in _POLICY_STILL_WORKS
        if self.mode in DOWN:  # no ramp suits a robot that may be on its back
            self._latch(self._robot.response(Fault.TILT))
        elif not self.powered:
            self._latch(self._robot.at_rest)
        elif not (policy_balances or self._robot.needs_support):
            self._rest()
        else:
            if not policy_balances:
                self._holds_pose, self._blend = True, None
                if self.mode not in ("ramp", "ready"):  # a policy's last target is no pose to stand in
                    self._command = self._commands.holding(self._here)
            if self.mode != "settle":
                self._enter("settle")

    def _stand(self) -> None:
        self._found, start = self._here, np.array(self._job.info.default_joint_pos)
        if self._job.info.starts_from != "anywhere":
            self._start_ramp("ramp", [*(self._pose(pose, start) for pose in self._robot.rise_poses), start])
            return
        if self._robot.control_mode == "servo":  # a servo's first goal must be its present position
            self._command, self.powered = self._commands.following(self._here), True
        self._enter("ready")

    def _rest(self) -> None:
        info, robot = self._info, self._robot
        poses = [self._pose(pose, self._here) for pose in robot.rest_poses]
        # If nothing could tell the policy to stand, a foot may be in the air. The start pose puts it down.
        was_told_to_stand = info.clips or any(x.on_timeout is not None for x in info.commands)
        stood_at_start = info.starts_from != "anywhere" and not robot.needs_support
        if self.mode == "settle" and stood_at_start and not was_told_to_stand:
            poses.insert(0, np.array(info.default_joint_pos))
        self._start_ramp("rest", [*poses, *([self._found] if robot.rests_as_found else [])])

    def _start_ramp(self, mode: str, poses: list[np.ndarray]) -> None:
        self._ramp = Ramp([self._here, *poses], self._robot)
        self._enter(mode)

    def _latch(self, response: Response) -> None:
        if self.latched and response <= self.latched:
            return
        if self.mode in DOWN:
            response = max(response, Response.DAMP)
        self.latched = response
        if not self.powered and (self._command is None or response is Response.HOLD):
            self._enter("passive")  # motors that this run never stiffened are left as they are
            return
        holding = self._commands.holding(self._here)
        self._command = holding if response is Response.HOLD else self._passive(response)
        self._enter(response.name.lower())

    def _passive(self, response: Response) -> MotorCommand:
        return self._commands.passive(self._here, response)

    def _pose(self, pose: Mapping[str, float], others: np.ndarray) -> np.ndarray:
        return np.array([pose.get(name, other) for name, other in zip(self._job.info.joint_names, others)])

    def _enter(self, mode: str) -> None:
        if mode not in ("ramp", "ready", "run", "recover", "settle"):
            self._blend, self.switching.wanted = None, None
        if mode != self.mode:
            self._tell(Event(self.time_s, "mode", mode))
        self.mode, self._since_s = mode, self.time_s
