"""Several policies in one run: which may share it, when one takes over from another, and the blend."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.policy_set import (
    MAX_POLICIES,
    Member,
    in_joint_order,
    listed,
    merged_commands,
    place_of,
)
from footwork.sim2real.runtime.driver import Description, Fault, Response, Signal, Switch
from footwork.sim2real.runtime.guards import Guards, check_match
from footwork.sim2real.runtime.link import Job

SETTLE_S = 1.5
"""How long a robot takes to come to a stand once its commands have their time-out values."""
MAX_BLEND_S = 2.0
MAX_RECOVER_S = 60.0


@contextmanager
def blaming(member: Member, job: Job) -> Iterator[None]:
    """Begin a `UserError` with the name of the policy that it is about, if the run has several."""
    try:
        yield
    except UserError as error:
        if not job.others:
            raise
        raise UserError(f"{member.name}: {error}") from error


def check_policies(job: Job, robot: Description) -> None:
    """Raise `UserError` unless each of a run's policies fits the robot, and all can take turns on it."""
    for member in job.policies:
        with blaming(member, job):
            check_match(member.info, robot, member.inputs)
    if not 0 <= job.blend_s <= MAX_BLEND_S:
        raise UserError(f"--blend must be 0 to {MAX_BLEND_S:g} s, not {job.blend_s}")
    if not 0 < job.recover_s <= MAX_RECOVER_S:
        raise UserError(
            f"--recover-seconds must be above 0 and at most {MAX_RECOVER_S:g}, not {job.recover_s}"
        )
    if len(job.choices) > MAX_POLICIES:
        raise UserError(f"there are {len(job.choices)} policies; give at most {MAX_POLICIES}")
    if not job.others:
        return
    merged_commands([member.info for member in job.policies])
    shapes: dict[str, tuple[int, ...]] = {}
    for member in job.policies:
        with blaming(member, job):
            _check_gains(member.info, job.info, robot)
            for name, shape in member.inputs.items():
                if name != "command" and shapes.setdefault(name, shape) != shape:
                    raise UserError(f"its {name} has another shape than an earlier policy's; run it alone")
    for member in job.choices:
        if member.info.starts_from == "anywhere" and (member.info.balances or robot.needs_support):
            raise UserError(
                f"{member.name} starts from anywhere, so no tilt would stop it; "
                "give it as --recover, or run it alone"
            )
    if job.recovers:
        _check_recovery(job, robot)


def _check_gains(info: PolicyInfo, first: PolicyInfo, robot: Description) -> None:
    ours, theirs = (dict(zip(x.joint_names, zip(x.kp, x.kd))) for x in (info, first))
    if not robot.takes_gains and robot.control_mode == "pd" and ours != theirs:
        raise UserError("its gains are not the first policy's, and this robot takes none; run it alone")


def _check_recovery(job: Job, robot: Description) -> None:
    recovery = job.policies[-1]
    if recovery.info.starts_from != "anywhere" or "imu_quat" not in recovery.inputs:
        raise UserError(
            f"{recovery.name} was not trained to start from a fall; give --recover a get-up policy"
        )
    if job.info.tilt_limit is None:
        raise UserError(f"{job.policies[0].name} has no tilt_limit to tell a fall by; leave out --recover")
    if robot.response(Fault.TILT) not in (Response.DAMP, Response.LIMP):
        raise UserError("this driver does not let a fallen robot go slack; leave out --recover")


def guards_of(job: Job, robot: Description) -> list[Guards]:
    """Each policy's guards. The recovery policy has the first one's tilt limit, for once the robot stands."""
    infos = [in_joint_order(member.info, job.info.joint_names) for member in job.policies]
    if job.recovers:
        infos[-1] = infos[-1].model_copy(
            update={"starts_from": "default_pose", "tilt_limit": job.info.tilt_limit}
        )
    return [Guards(info, robot) for info in infos]


class Switching:
    """Which policy runs, and when the one that is wanted may take over. Policies go by their index."""

    def __init__(self, job: Job) -> None:
        self._choices, self._infos = job.choices, [member.info for member in job.policies]
        self.active = 0
        self.wanted: int | None = None
        self._walker = next(filter(self._walks, range(len(job.choices))), None)
        self._ends_s = self._idle_until_s = -math.inf
        self._playing = False
        self._misfit_s = [-math.inf] * len(self._infos)  # when each last could not have taken the command

    def ask(self, order: Signal | Switch) -> str | None:
        """Take the operator's choice in place of any earlier one, or give the reason why not."""
        names = [member.name.lower() for member in self._choices]
        numbers = [str(i + 1) for i in range(len(names))]
        if not isinstance(order, Switch):
            index = min(self.active + 1, len(names)) % len(names)
        elif (word := str(order.policy).lower()) in (*numbers, *names):
            index = (*numbers, *names).index(word) % len(names)
        else:
            return f"there is no such policy to switch to; they are {listed(self._choices)}"
        self.wanted = None if index == self.active else index
        return None

    def hand_back(self, time_s: float) -> None:
        """After a recovery, want the policy that walked last, if there is one, and have it stand at first."""
        self.wanted, self._idle_until_s = self._walker, time_s + SETTLE_S

    def due(self, time_s: float) -> int | None:
        """The policy that is wanted, once any clip has ended and the commands have suited it for a while."""
        if self.wanted is None or self._playing or time_s < self._ends_s:
            return None
        return self.wanted if time_s - self._misfit_s[self.wanted] >= SETTLE_S else None

    def idles(self, time_s: float) -> bool:
        """Whether the commands are to have their time-out values."""
        return time_s < self._idle_until_s or (self.wanted is not None and self.due(time_s) is None)

    def begin(self, policy: int, time_s: float) -> None:
        """Note that a policy has taken over. One that ends will hand back to the one that walked last."""
        info, self.active, self.wanted = self._infos[policy], policy, None
        self._misfit_s, self._ends_s = [-math.inf] * len(self._infos), -math.inf
        if self._walks(policy):
            self._walker = policy
        elif info.duration and not info.commands and policy < len(self._choices):
            self._ends_s = time_s + info.duration

    def step(self, time_s: float, command: Sequence[float], playing: bool) -> None:
        """Note a step of the running policy, with the command that it was given."""
        self._playing = playing
        if self.wanted is None and time_s >= self._ends_s > -math.inf:
            self.wanted = self._walker
        for policy, other in enumerate(self._infos):
            if policy != self.active and not _suits(command, self._infos[self.active], other):
                self._misfit_s[policy] = time_s

    def _walks(self, policy: int) -> bool:
        return policy < len(self._choices) and any(x.axis for x in self._infos[policy].commands)


def _suits(command: Sequence[float], running: PolicyInfo, other: PolicyInfo) -> bool:
    """Whether another policy was trained for all that the running one is being told to do."""
    for own, value in zip(running.commands, command):
        if own.on_timeout is not None:
            idle, at = min(max(own.on_timeout, own.range[0]), own.range[1]), place_of(own, other.commands)
            low, high = (idle, idle) if at is None else other.commands[at].range
            if not (low - 1e-6 <= value <= high + 1e-6 or abs(value - idle) < 1e-6):
                return False
    return True
