"""Matching an old policy's observations and joints with a new task's, by name."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.policies.warm_start import Mapping
from footwork.sim2real.export.signature import Column, Signature, signature_of
from footwork.tasks.env import Env
from footwork.workflows.training.origin import Origin

_Element = tuple[int, float, float]
_MISSING: _Element = (-1, 1.0, 0.0)


@dataclass(frozen=True)
class Matching:
    """How the inputs and outputs of an `old` network correspond to those of a `new` one."""

    old: Signature
    new: Signature

    @cached_property
    def frame(self) -> Mapping:
        """The map from a new observation frame to an old one."""
        new, places = self.new.frame, {x[:2]: i for i, x in enumerate(self.new.frame)}
        sources = [places.get(x[:2], -1) for x in self.old.frame]
        for term in dict.fromkeys(x.term for x in new):
            before, after = ([i for i, x in enumerate(f) if x.term == term] for f in (self.old.frame, new))
            # Rewriting a term can change which of its elements are seen to belong to a joint.
            unnamed = any("/" in x.element for x in (*self.old.frame, *new) if x.term == term)
            if unnamed and len(before) == len(after) and any(sources[i] < 0 for i in before):
                sources[before[0] : before[-1] + 1] = after
        pairs = zip(self.old.frame, sources)
        return _mapping((i, *self._conversion(x, new[i])) if i >= 0 else _MISSING for x, i in pairs)

    def _conversion(self, old: Column, new: Column) -> tuple[float, float]:
        """The gain and offset that turn an observation into the old policy's units."""
        if not old.reads or old.reads != new.reads:
            return 1.0, 0.0
        if self.old.action_space == self.new.action_space == "offsets from a clock" and old.reads != "action":
            return old.gain / new.gain, 0.0  # the offsets are those of each one's own clip, and are no units
        gain, offset = 1 / new.gain, -new.offset / new.gain
        before, after = ({x.name: x for x in side.actions} for side in (self.old, self.new))
        if (
            old.reads == "action"
            and (a := before.get(name := old.element.partition(" (")[0]))
            and name in after
        ):
            b = after[name]
            gain, offset = gain * b.scale / a.scale, (offset * b.scale + b.origin - a.origin) / a.scale
        return old.gain * gain, old.gain * offset + old.offset

    def inputs(self, history: int) -> Mapping:
        """The map from `history` new frames to the old ones. The oldest stands in for any that are gone."""
        source, gain, offset = self.frame
        starts = [min(age, history - 1) * len(self.new.frame) for age in range(self.old.history)]
        sources = torch.cat([torch.where(source < 0, source, source + start) for start in starts])
        return Mapping(sources, gain.repeat(len(starts)), offset.repeat(len(starts)))

    @cached_property
    def outputs(self) -> Mapping:
        """The map from an old action to the new one that gives the same joint targets."""
        old = {x.name: (i, x) for i, x in enumerate(self.old.actions)}
        found = ((x, *old.get(x.name, (-1, x))) for x in self.new.actions)
        return _mapping((i, a.scale / b.scale, (a.origin - b.origin) / b.scale) for b, i, a in found)

    @property
    def is_identity(self) -> bool:
        """Whether the old weights serve as they are."""
        sizes = (len(self.new.frame), len(self.new.actions), len(self.old.actions))
        return self.old.history == self.new.history and all(
            x.source.tolist() == list(range(size)) and (x.gain == 1).all() and not x.offset.any()
            for x, size in zip((self.frame, self.outputs, self.outputs), sizes)
        )

    def summary(self) -> dict[str, list[str]]:
        """List the observation terms and the joints that were matched, added and dropped."""
        sources, old, new = self.frame.source.tolist(), self.old, self.new
        groups = {
            "matched": _terms([x for i, x in enumerate(new.frame) if i in sources], new),
            "added": _terms([x for i, x in enumerate(new.frame) if i not in sources], new),
            "dropped": _terms([x for x, i in zip(old.frame, sources) if i < 0], old),
        }
        before, after = ([x.name for x in side.actions] for side in (old, new))
        kept = sum(name in before for name in after)
        groups["matched"].append(f"{kept} {'actions' if new.action_space == 'other' else 'joints'}")
        groups["added"] += [f"the joint {name}" for name in after if name not in before]
        groups["dropped"] += [f"the joint {name}" for name in before if name not in after]
        if change := new.history - old.history:
            groups["added" if change > 0 else "dropped"].append(f"{abs(change)} of history's frames")
        return groups


def _terms(columns: list[Column], whole: Signature) -> list[str]:
    sizes = Counter(x.term for x in whole.frame)
    return [
        f"{count} unnamed observations"
        if term == "unnamed"
        else term + ("" if count == sizes[term] else f" ({count} of {sizes[term]})")
        for term, count in Counter(x.term for x in columns).items()
    ]


def _mapping(elements: Iterable[_Element]) -> Mapping:
    """Differences that are only rounding are taken out, so that an unchanged policy is copied exactly."""
    sources, gains, offsets = zip(*elements)
    gain = [1.0 if math.isclose(x, 1, abs_tol=2e-5) else x for x in gains]
    offset = [0.0 if abs(x) < 2e-5 else x for x in offsets]
    return Mapping(torch.tensor(sources), torch.tensor(gain), torch.tensor(offset))


def match(origin: Origin, env: Any, task: str) -> Matching | None:
    """Match the old network with the environment. None if only its file's behaviour can be imitated."""
    name, weights, is_robot = origin.name, origin.weights, isinstance(env, Env)
    if is_robot != bool(origin.facts):
        raise UserError(
            f"{name} was trained on {origin.task}, which shares no observations or joints with {task}; "
            "give --init another policy"
        )
    if not is_robot:
        file, now = origin.file, (env.spaces.actor, env.spaces.action)
        if isinstance(file, ExternalPolicyFile):
            sizes = file.observation_size, file.action_size
        else:
            assert weights
            sizes = len(weights.shift), len(weights.layers[-1][1])
        if sizes != now:
            raise UserError(
                f"{name} has {sizes[0]} observations and {sizes[1]} actions, but {task} has {now[0]} and "
                f"{now[1]}, and names none to match them by; give --init a policy of the same sizes"
            )
        return Matching(Signature.unnamed(*now), Signature.unnamed(*now)) if weights else None
    if set(origin.facts["joint_names"]).isdisjoint(env.task.robot.joint_names):
        raise UserError(
            f"{name} has none of {env.task.robot.name}'s joints; give --init a policy for that robot"
        )
    if bool(origin.facts["base"]) != bool(env.task.base_policy):
        which = (
            "is a residual, and this run has no"
            if origin.facts["base"]
            else "is no residual, but this run has a"
        )
        raise UserError(f"{name} {which} base policy; give --init a policy of the same kind")
    if origin.cameras:
        signature = signature_of(env)
        if not (matching := Matching(origin.signature(env, signature), signature)).is_identity:
            raise UserError(
                f"{name} sees images, and has other observations or actions than {task}; make it the --guide"
            )
        return matching
    if weights:
        signature = signature_of(env)
        matching = Matching(origin.signature(env, signature), signature)
        alike = matching.old.action_space == signature.action_space and (matching.outputs.source >= 0).any()
        if alike and (matching.frame.source >= 0).any():
            return matching
    if not origin.file:
        raise UserError(
            f"{name} has another action space than {task}, or none of its observation terms; "
            "give --init its policy file, whose behaviour can be cloned"
        )
    return None
