"""The graph of an imported policy: another stack's observations and actions, around its network."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
import onnx

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo, open_graph
from footwork.sim2real.foreign.builder import Builder, Value
from footwork.sim2real.foreign.layout import Group, Layout, Term
from footwork.sim2real.foreign.network import Network

TOLERANCE = 1e-4
_FEET_REST_BELOW, _CLOCK_RESTS_BELOW = 0.01, 0.1  # the sizes of a command, in Holosoma and unitree_rl_mjlab


def build(layout: Layout, network: Network, info: PolicyInfo) -> onnx.ModelProto:
    """Join a network and its layout into the graph of a policy file with this metadata."""
    for in_turn in (False, True):
        if _runs_a_batch(network, in_turn):
            return _Graph(layout, info).around(network, in_turn)
    raise UserError(
        f"{network.name} gives outputs that are not finite, or that do not repeat; "
        "export the deterministic actor of a sound checkpoint"
    )


def _runs_a_batch(network: Network, in_turn: bool) -> bool:
    """Whether, placed this way, it gives each robot of a batch what the original gives that robot alone."""
    graph, random, count = Builder("trial"), np.random.default_rng(0), 7
    inputs = {name: graph.input(f"in/{name}", math.prod(x)) for name, x in network.shapes.items()}
    outputs = {f"out/{name}": x for name, x in network.place(graph, inputs, in_turn).items()}
    feed = {name: random.uniform(-0.5, 0.5, (count, x.size)).astype(np.float32) for name, x in inputs.items()}
    alone = [np.concatenate(network({name: x[i] for name, x in feed.items()})) for i in range(count)]
    try:
        session = open_graph(graph.model(outputs, network.opset).SerializeToString())[1]
        together = np.hstack(session.run(None, {x.name: feed[x.name[3:]] for x in session.get_inputs()}))
    except Exception:  # ONNX Runtime's errors share no other base
        return False
    same = together.shape == np.shape(alone) and np.allclose(together, alone, TOLERANCE, TOLERANCE)
    return bool(same and np.isfinite(together).all())


class _Graph:
    """Builds one policy's graph. Whatever needs a memory takes the next columns of `state`."""

    def __init__(self, layout: Layout, info: PolicyInfo) -> None:
        self._layout, self._info, self._graph = layout, info, Builder("policy")
        self._order = [info.joint_names.index(name) for name in layout.joint_names]
        self._next: list[Value] = []
        self._begun, remember = self._memory(1)
        remember(self._begun * 0.0 + 1.0)
        self._last_action, self._remember_action = self._memory(len(self._order))

    def around(self, network: Network, in_turn: bool) -> onnx.ModelProto:
        """Build the whole model."""
        layout, graph = self._layout, self._graph
        groups = dict(layout.groups)
        if len(groups) == 1 and not groups.keys() <= network.shapes.keys():
            groups = dict(zip(network.shapes, groups.values()))
        inputs = {name: self._observation(group) for name, group in groups.items() if name in network.shapes}
        memories, keepers = network.memories(list(inputs)), {}
        for name, observation in inputs.items():
            if observation.size != (size := math.prod(network.shapes[name])):
                raise UserError(
                    f"{network.name} takes {size} observations as {name}, and the configuration's terms make "
                    f"{observation.size}; give the configuration that it was exported with"
                )
        for name, output in memories.items():
            inputs[name], keepers[output] = self._memory(math.prod(network.shapes[name]))
        outputs = network.place(graph, inputs, in_turn)
        for output, remember in keepers.items():
            remember(outputs[output])
        action = next(iter(outputs.values()))
        if action.size != len(self._order):
            raise UserError(
                f"{network.name} gives {action.size} actions, and the configuration has {len(self._order)} "
                "joints; give the configuration that it was exported with"
            )
        target, state = self._targets(action), graph.join(self._next)
        graph.input("state", state.size)
        return graph.model({"joint_target": target, "next_state": state}, network.opset)

    def _memory(self, size: int) -> tuple[Value, Callable[[Value], None]]:
        """Columns of `state`, and a function that takes their next value. Until then, they keep theirs."""
        start, index = sum(x.size for x in self._next), len(self._next)
        self._next.append(Value(self._graph, "state", start + size)[start:])
        return self._next[index], lambda value: self._next.__setitem__(index, value)

    def _targets(self, action: Value) -> Value:
        layout, info = self._layout, self._info
        if layout.action_limit is not None:
            action = action.clip(-layout.action_limit, layout.action_limit)
        self._remember_action(action)
        target = action * layout.action_scale + layout.action_offset
        if layout.target_clip:
            target = target.clip(*np.transpose(layout.target_clip))
        held = [i for i in range(len(info.joint_names)) if i not in self._order]
        if held:
            target = self._graph.join([target, self._begun * 0.0 + np.take(info.default_joint_pos, held)])
        in_order = target[np.argsort(self._order + held).tolist()]
        return in_order.clip(*np.transpose(info.target_limits or info.joint_limits))

    def _observation(self, group: Group) -> Value:
        histories = [self._history(term, group.starts_at_zero) for term in group.terms]
        return self._graph.join(
            [x for row in (zip(*histories) if group.by_frame else histories) for x in row]
        )

    def _history(self, term: Term, starts_at_zero: bool) -> list[Value]:
        """A term's frames, the oldest first."""
        frame = self._frame(term, at_reset=False)
        if term.history == 1:
            return [frame]
        size, earlier = frame.size, term.history - 1
        past, remember = self._memory(size * earlier)
        if not starts_at_zero:
            past = self._begun.where(past, self._graph.join([self._frame(term, at_reset=True)] * earlier))
        frames = [*(past[i * size : (i + 1) * size] for i in range(earlier)), frame]
        remember(self._graph.join(frames[1:]))
        return frames

    def _frame(self, term: Term, at_reset: bool) -> Value:
        value = self._quantity(term, at_reset)
        if term.columns is not None:
            if max(term.columns) >= value.size:
                raise UserError(
                    f"the term {term.name} has joint {max(term.columns)} of {value.size}; correct it"
                )
            value = value[list(term.columns)]
        if isinstance(term.scale, Sequence) and len(term.scale) != value.size:
            raise UserError(
                f"the term {term.name} has {value.size} elements, and its scale {len(term.scale)}; correct it"
            )
        if term.clip is None:
            return value * term.scale
        return (
            (value * term.scale).clip(*term.clip) if term.scale_first else value.clip(*term.clip) * term.scale
        )

    def _quantity(self, term: Term, at_reset: bool) -> Value:
        graph, joints = self._graph, len(self._info.joint_names)
        match term.quantity:
            case "gyro":
                return graph.input("imu_gyro", 3)
            case "gravity":
                w, x, y, z = (graph.input("imu_quat", 4)[i] for i in range(4))
                return graph.join([w * y - x * z, (y * z + w * x) * -1.0, x * x + y * y - 0.5]) * 2.0
            case "command":
                return self._command
            case "joint_pos" | "joint_vel":
                return graph.input(term.quantity, joints)[self._order]
            case "joint_offset":
                return graph.input("joint_pos", joints)[self._order] - self._layout.default_joint_pos
            case "last_action":
                return self._last_action
            case "foot_phases":
                return self._foot_phases
        angle = self._clock[0 if at_reset else 1]
        wave = graph.join([angle.apply("Sin"), angle.apply("Cos")])
        if term.quantity == "moving_phase":
            return (self._command * self._command).sum().below(_CLOCK_RESTS_BELOW**2).where(0.0, wave)
        return wave

    @cached_property
    def _command(self) -> Value:
        command = self._graph.input("command", 3)
        return (
            command.clip(*np.transpose(self._layout.command_ranges))
            if self._layout.clips_commands
            else command
        )

    @cached_property
    def _stride(self) -> Fraction:
        """The gait cycles in one step. A clock counts whole ticks of it, so it cannot drift."""
        return Fraction(self._layout.control_dt / self._layout.gait_period_s).limit_denominator(1 << 22) % 1

    def _advanced(self, ticks: Value) -> Value:
        return (ticks + self._stride.numerator).apply("Mod", self._stride.denominator, fmod=1)

    @cached_property
    def _clock(self) -> tuple[Value, Value]:
        """The gait clock's angle before this step, and in it."""
        ticks, remember = self._memory(1)
        before = self._begun.where(ticks, self._layout.clock_steps_at_reset * self._stride.numerator)
        remember(now := self._advanced(before))
        tick_rad = 2 * math.pi / self._stride.denominator
        return before * tick_rad, now * tick_rad

    @cached_property
    def _foot_phases(self) -> Value:
        """Both feet are at pi while the robot stands, and start again from 0 and pi when it moves off."""
        (ticks, remember), (stood, remember_standing) = self._memory(1), self._memory(1)
        squares = self._command * self._command
        stands = squares[:2].sum().below(_FEET_REST_BELOW**2) * squares[2].below(_FEET_REST_BELOW**2)
        remember(ticks := stood.where(0.0, self._advanced(ticks)))
        remember_standing(stands)
        angles = stands.where(math.pi, ticks * (2 * math.pi / self._stride.denominator) + [0.0, math.pi])
        return self._graph.join([angles.apply("Sin"), angles.apply("Cos")])
