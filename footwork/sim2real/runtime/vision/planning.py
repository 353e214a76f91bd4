"""A base policy on a robot. A quick one runs in the tick; any other plans in a thread, beside the loop."""

import logging
import math
import timeit
from collections.abc import Mapping

import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.formats.vla.base import Base, BaseFailure, Plan, View, ask, followed, needs_of, targets_at
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision.background import Answer, Background
from footwork.sim2real.runtime.vision.images import Look, image_sampler

log = logging.getLogger(__name__)

QUICK_BASE, QUICK_CAMERAS = 0.2, 0.5
"""To run in the tick, a base file and its cameras must answer within these fractions of a control step."""


class _Asking:
    """Asks a base policy about one robot, and keeps what it needs from one time to the next."""

    def __init__(self, base: Base, instruction: str, features: bool) -> None:
        self._base, self._instruction, self.needs = base, instruction, needs_of(base)
        self.names = ("base_action", "base_features") if features else ("base_action",)
        self.restart()

    def restart(self) -> None:
        self._state = np.zeros((1, self.needs.state_size), np.float32)
        self.target: np.ndarray | None = None

    def can_ask(self, tick: Tick) -> bool:
        return all(name in tick.readings for name in self.needs.readings)

    def view(self, readings: Mapping[str, np.ndarray]) -> View:
        rows = {
            name: np.array(readings[name], np.float32)[None] for name in ("joint_pos", *self.needs.readings)
        }
        state = self._state if self.needs.state_size else None
        last = None if self.target is None else self.target[None]
        return View({}, rows["joint_pos"], [self._instruction]).with_more(rows, state, last)

    def plan(self, view: View, images: Mapping[str, np.ndarray]) -> Plan:
        seen = view._replace(images={name: image[None] for name, image in images.items()})
        plan = ask(self._base, seen.with_more(view.readings, view.state, view.joint_target))
        if "base_features" in self.names and plan.features is None:
            raise BaseFailure(
                f"{self._base.name} gives no features; give the base that the policy was trained on"
            )
        return plan

    def inputs(self, plan: Plan, target: np.ndarray) -> dict[str, np.ndarray]:
        self.target = target
        return dict(zip(self.names, (target, *(() if plan.features is None else plan.features))))


class QuickBaseSource(InputSource):
    """The source of `base_action` from a base that answers at once, in the same steps as in training."""

    names: tuple[str, ...] = ("base_action",)

    def __init__(
        self, base: Base, instruction: str, info: PolicyInfo, look: Look | None = None, features: bool = False
    ) -> None:
        self._base, self._asking, self._info = base, _Asking(base, instruction, features), info
        self.names, self._images = self._asking.names, look and image_sampler(look, info.control_dt)
        self._plan = Plan(np.zeros((1, 0, len(info.joint_names))))
        self._rows: list[np.ndarray] = []
        self._policy = 0

    def open(self) -> None:
        if self._images:
            self._images.now()

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        # It is asked while the robot waits too, so that a fault shows before anything moves.
        if not tick.episode_s or tick.policy != self._policy:
            self._asking.restart()
            self._rows, self._policy = [], tick.policy
        if not self._asking.can_ask(tick) or (
            tick.episode_s is None and tick.mode not in ("passive", "ready")
        ):
            return None
        # Real cameras are kept going between chunks, so that their images are there in time.
        images = self._images.fresh(tick) if self._images and not (tick.lockstep and self._rows) else {}
        if not self._rows:
            if images is None:
                return None
            self._plan, info = self._asking.plan(self._asking.view(tick.readings), images), self._info
            steps = info.base.follow_steps if info.base else 1
            self._rows = list(followed(self._plan.action_chunk, self._base.step_s, info.control_dt, steps)[0])
        return self._asking.inputs(self._plan, self._rows.pop(0))

    def close(self) -> None:
        if self._images:
            self._images.finish()


class BasePolicySource(InputSource):
    """The source of `base_action`, and of `base_features` if asked, from a base's action chunks."""

    def __init__(
        self, base: Base, look: Look, instruction: str, info: PolicyInfo, features: bool = False
    ) -> None:
        self._base, self._look, self._info = base, look, info
        self._asking = _Asking(base, instruction, features)
        self.names = self._asking.names
        self._follow_s = info.control_dt * (info.base.follow_steps if info.base else 1)
        self._slack_s = info.control_dt / 2  # ticks come about on time
        self._work: Background[Plan] = Background()
        self._plan: Answer[Plan] | None = None
        self._first_row_s = 0.0
        self._ready_s: float | None = None
        self._policy = 0

    def open(self) -> None:
        """Call the base once, which may load weights, and shows what is wrong while nothing moves."""
        if not self._asking.needs.readings:
            self._ask(self._asking.view({"joint_pos": np.array(self._info.default_joint_pos)}))

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        running = bool(tick.episode_s)
        if tick.episode_s is None and tick.mode != "ready":
            self._plan = self._ready_s = None
            return None
        if self._ready_s is None:
            self._ready_s = tick.time_s
        if (answer := self._work.take(tick)) and answer.asked_s >= self._ready_s:
            self._adopt(answer, running)
        if not running:  # the arm has stood still, so the plan starts now
            self._first_row_s = tick.time_s
        if not self._work.busy and self._is_due(tick) and self._asking.can_ask(tick):
            if not running or tick.policy != self._policy:
                self._asking.restart()
                self._policy = tick.policy
            view = self._asking.view(tick.readings)
            self._work.start(lambda: self._ask(view), tick)
        return self._inputs(tick)

    def close(self) -> None:
        self._work.finish()

    def _ask(self, view: View) -> Plan:
        return self._asking.plan(view, self._look())

    def _lasts_s(self, plan: Plan) -> float:
        return float(plan.action_chunk.shape[1] * self._base.step_s)

    def _adopt(self, answer: Answer[Plan], running: bool) -> None:
        took_s, lasts_s = answer.taken_s - answer.asked_s, self._lasts_s(answer.value)
        # A plan must last through its own making, and that of the next.
        if not running and 2 * took_s - self._info.control_dt > lasts_s + self._slack_s:
            raise BaseFailure(
                f"{self._base.name} takes {took_s:.1f} s over a plan that lasts {lasts_s:.1f} s; "
                "use a faster computer, or smaller images"
            )
        self._plan, self._first_row_s = answer, max(answer.asked_s, self._first_row_s)

    def _is_due(self, tick: Tick) -> bool:
        if self._plan is None:
            return True
        plan, asked_s, taken_s = self._plan
        spare_s = self._lasts_s(plan) - (taken_s - asked_s)
        since_s = tick.time_s - (self._first_row_s if tick.episode_s else asked_s)
        return since_s + self._slack_s >= min(self._follow_s, spare_s)

    def _inputs(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        if self._plan is None:
            return None
        plan, age_s = self._plan.value, tick.time_s - self._first_row_s
        if not tick.episode_s:
            if tick.time_s - self._plan.asked_s > 2 * self._lasts_s(plan) + self._follow_s:
                return None  # the scene may have changed since
        elif age_s > self._lasts_s(plan) + self._slack_s:
            log.warning(
                "the plan has run out before the next came; check %s and its cameras", self._base.name
            )
            return None
        target = targets_at(plan.action_chunk, self._base.step_s, np.array([age_s]))[0, 0]
        return self._asking.inputs(plan, target)


class TimedBaseSource(InputSource):
    """A base file's source. It runs in the tick if it and its cameras are quick, and else in a thread."""

    def __init__(self, base: Base, look: Look, instruction: str, info: PolicyInfo, features: bool) -> None:
        self._base, self._look, self._info = base, look, info
        self._asking = _Asking(base, instruction, features)
        self._quick = QuickBaseSource(base, instruction, info, look, features)
        self._threaded = BasePolicySource(base, look, instruction, info, features)
        self.names = self._quick.names
        self._chosen: InputSource | None = None
        self._base_s = self._look_s = math.inf

    def open(self) -> None:
        self._threaded.open()
        self._quick.open()
        view, images = self._asking.view({"joint_pos": np.array(self._info.default_joint_pos)}), self._look()
        self._base_s, self._look_s = (
            min(timeit.repeat(work, number=1, repeat=3))
            for work in (lambda: self._asking.plan(view, images), self._look)
        )

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        if self._chosen is None:
            dt, look_s = self._info.control_dt, 0.0 if tick.lockstep else self._look_s
            is_quick = self._base_s <= QUICK_BASE * dt and look_s <= QUICK_CAMERAS * dt
            self._chosen = self._quick if is_quick else self._threaded
            how = (
                "runs within the step, as in training"
                if is_quick
                else "plans in a thread, and its chunks come late"
            )
            log.info(
                "the base takes %.0f ms and its cameras %.0f, so it %s",
                1e3 * self._base_s,
                1e3 * self._look_s,
                how,
            )
        return self._chosen.read(tick)

    def close(self) -> None:
        self._quick.close()
        self._threaded.close()
