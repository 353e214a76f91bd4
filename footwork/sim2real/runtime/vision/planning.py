"""A base policy beside the loop: it plans in a thread, and each tick reads the plan at its own time."""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.formats.vla.base import Base, BaseFailure, Plan, View, ask, targets_at
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision.background import Answer, Background

log = logging.getLogger(__name__)

Look = Callable[[], Mapping[str, np.ndarray]]
"""What the base's cameras see now, by name: (height, width, 3) in 8-bit RGB, at the sizes that it wants."""


class BasePolicySource(InputSource):
    """The source of `base_action`, and of `base_features` if asked, from a base's action chunks."""

    def __init__(
        self, base: Base, look: Look, instruction: str, info: PolicyInfo, features: bool = False
    ) -> None:
        self.names = ("base_action", "base_features") if features else ("base_action",)
        self._base, self._look, self._instruction, self._info = base, look, instruction, info
        self._follow_s = info.control_dt * (info.base.follow_steps if info.base else 1)
        self._slack_s = info.control_dt / 2  # ticks come about on time
        self._work: Background[Plan] = Background()
        self._plan: Answer[Plan] | None = None
        self._first_row_s = 0.0
        self._ready_s: float | None = None

    def open(self) -> None:
        """Call the base once, which may load weights, and shows what is wrong while nothing moves."""
        self._ask(np.array(self._info.default_joint_pos))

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
        if not self._work.busy and self._is_due(tick):
            joint_pos = np.array(tick.readings["joint_pos"])
            self._work.start(lambda: self._ask(joint_pos), tick)
        return self._inputs(tick)

    def close(self) -> None:
        self._work.finish()

    def _ask(self, joint_pos: np.ndarray) -> Plan:
        images = {name: image[None] for name, image in self._look().items()}
        plan = ask(self._base, View(images, joint_pos[None].astype(np.float32), [self._instruction]))
        if "base_features" in self.names and plan.features is None:
            raise BaseFailure(
                f"{self._base.name} gives no features; give the base that the policy was trained on"
            )
        return plan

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
        inputs = {"base_action": targets_at(plan.action_chunk, self._base.step_s, np.array([age_s]))[0, 0]}
        if "base_features" in self.names and plan.features is not None:
            inputs["base_features"] = plan.features[0]
        return inputs
