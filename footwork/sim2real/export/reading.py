"""Reading an actor back from a policy file's graph, and the signature of a file that records none."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from footwork.formats.policy_file import PolicyInfo, open_graph
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.layers import NetworkSettings
from footwork.policies.warm_start import Weights
from footwork.sim2real.export.messages import parse_model
from footwork.sim2real.export.signature import Column, Output, Signature, at_rest, places, terms_of
from footwork.tasks.controller import Memory
from footwork.tasks.env import Env

_ACTIVATIONS = {"Relu": "relu", "Elu": "elu", "Tanh": "tanh", "Sigmoid": "silu"}
_SAMPLES = 64


class Graph:
    """A policy file's graph, whose nodes are named after the modules that export traced."""

    def __init__(self, contents: bytes) -> None:
        self._model = parse_model(contents)
        self._nodes = list(self._model.graph.node)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._own = [x for x in self._nodes if x.name.startswith("/actor/") and x.op_type != "Constant"]

    @cached_property
    def weights(self) -> Weights | None:
        """The actor's weights, or None unless it is footwork's own and they give the file's actions."""
        try:
            weights = self._read_weights()
            observation, action = self._run({})
            actor: Actor = weights.actor()
            ours = actor(observation, torch.zeros(_SAMPLES, actor.memory_size))[0]
        except Exception:  # any other graph, which can fail in any of these steps
            return None
        return weights if ours.shape == action.shape and torch.allclose(ours, action, atol=1e-4) else None

    def _read_weights(self) -> Weights:
        named = {node.name: node for node in self._own}
        products = [node for node in self._own if node.op_type == "Gemm"]
        layers = [(self._constant(x.input[1]), self._constant(x.input[2])) for x in products]
        gru, layers = (layers[:2], layers[2:]) if "/gru/" in products[0].name else ([], layers)
        network = NetworkSettings(
            kind="gru" if gru else "mlp",
            hidden_sizes=tuple(len(bias) for _, bias in layers[:-1]),
            activation=self._activation(products[len(gru)].output[0]),
            gru_size=gru[1][0].shape[1] if gru else NetworkSettings().gru_size,
        )
        gain = self._constant(named["/actor/Mul"].input[1]) if "/actor/Mul" in named else 1.0
        shift, scale = (self._constant(named[f"/actor/normalizer/{x}"].input[1]) for x in ("Sub", "Mul"))
        size = self._run({})[1].shape[1]  # SAC's output layer also gives standard deviations
        head = gain * layers[-1][0][:size], gain * layers[-1][1][:size]
        return Weights(network, shift, scale, gru, [*layers[:-1], head], squash="/actor/Tanh" in named)

    def _activation(self, name: str) -> Any:
        """The activation function that takes this tensor. torch.export scales an ELU's input, by 1."""
        node = self._user(name)
        return self._activation(node.output[0]) if node.op_type == "Mul" else _ACTIVATIONS[node.op_type]

    def _constant(self, name: str) -> Tensor:
        if node := self._makers.get(name):
            if node.op_type in ("Identity", "Cast"):
                return self._constant(node.input[0])
            tensor = {"Constant": node}[node.op_type].attribute[0].t
        else:
            tensor = {x.name: x for x in self._model.graph.initializer}[name]
        dtype = {1: "<f4", 7: "<i8", 11: "<f8"}[tensor.data_type]
        return torch.tensor(np.frombuffer(tensor.raw_data, dtype).reshape(tuple(tensor.dims)))

    def _user(self, name: str) -> Any:
        return next(node for node in self._nodes if name in node.input)

    @cached_property
    def _session(self) -> Any:
        """The graph with two more outputs: the actor's observation and its action."""
        model = parse_model(self._model.SerializeToString())
        observation = next(x for x in self._own if x.name == "/actor/normalizer/Sub").input[0]
        for name, tensor in (("actor_observation", observation), ("actor_action", self._own[-1].output[0])):
            model.graph.node.add(op_type="Identity", input=[tensor], output=[name])
            model.graph.output.add(name=name).type.tensor_type.elem_type = 1
        return open_graph(model.SerializeToString())[1]

    def _run(self, given: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The observation and the action. An input that is not given in the right shape is made up."""
        feed, random = {}, np.random.default_rng(0)
        for node in self._session.get_inputs():
            shape, dtype = (_SAMPLES, *node.shape[1:]), np.uint8 if "uint8" in node.type else np.float32
            made_up = random.uniform(0, 0.5, shape) * (node.name != "state")
            fits = node.name in given and given[node.name].shape == shape
            feed[node.name] = (given[node.name].numpy() if fits else made_up).astype(dtype)
        observation, action = self._session.run(["actor_observation", "actor_action"], feed)
        return torch.from_numpy(observation), torch.from_numpy(action)

    @cached_property
    def memory_columns(self) -> dict[str, slice]:
        """Where each part of the controller's `Memory` is in `state`. Empty for another kind of graph."""
        try:
            sizes = self._state_sizes()
        except (KeyError, IndexError, StopIteration):
            return {}
        spans = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes))]
        return dict(zip(Memory._fields, spans)) if len(spans) == len(Memory._fields) + 1 else {}

    def _state_sizes(self) -> list[int]:
        node = next(x for x in self._nodes if x.op_type == "Split" and x.input[0] == "state")
        return self._constant(node.input[1]).tolist()

    def signature(self, info: PolicyInfo, env: Env, now: Signature) -> Signature:
        """Name the file's observations after those of a task that give the same values on random readings."""
        sizes = self._state_sizes()
        space, outputs = self._outputs(info, sizes[2])
        values, random = _random_readings(env), torch.Generator().manual_seed(1)

        def by_name(key: str, names: Any, wanted: Any) -> Tensor:
            known = dict(zip(names, values[key].T))
            columns = [known.get(name, torch.rand(_SAMPLES, generator=random)) for name in wanted]
            return torch.stack(columns, 1) if columns else values[key]

        joints = env.task.robot.joint_names, info.joint_names
        theirs = values | {key: by_name(key, *joints) for key in ("joint_pos", "joint_vel", "target")}
        theirs["action"] = by_name("action", [x.name for x in now.actions], [x.name for x in outputs])
        theirs["command"] = by_name("command", env.task.command_ranges, [x.name for x in info.commands])
        parts = [theirs[name] for name in Memory._fields] + [torch.zeros(_SAMPLES, 0)]
        state = [x if x.shape[1] == n else torch.zeros(_SAMPLES, n) for x, n in zip(parts, sizes)]
        observation = self._run(theirs | {"state": torch.cat(state, 1)})[0]
        old = observation[:, : observation.shape[1] - sizes[4]]
        new = torch.cat(list(terms_of(env.task, values).values()), 1)
        frame = _named_after(old.double(), new.double(), now.frame, trust_places=bool(env.task.clock))
        history = observation.shape[1] // len(frame)
        return Signature(frame=frame, history=history, actions=outputs, action_space=space)

    def _outputs(self, info: PolicyInfo, size: int) -> tuple[Any, tuple[Output, ...]]:
        """The action space, from the product that turns clipped actions into joint angles."""
        try:
            product = self._user(self._user(self._own[-1].output[0]).output[0])
            to_joints = self._constant({"MatMul": product}[product.op_type].input[1])
            origin = self._makers[self._user(product.output[0]).input[0]].op_type
        except (KeyError, StopIteration):
            to_joints = torch.zeros(0, 0)
        if to_joints.shape != (size, len(info.joint_names)) or to_joints.count_nonzero() != size:
            return "other", tuple(map(Output, places(size)))
        space = {"Constant": "joint offsets", "Where": "joint deltas"}.get(origin, "offsets from a clock")
        origins = [x * (space == "joint offsets") for x in info.default_joint_pos]
        places_ = to_joints.nonzero().tolist()
        return space, tuple(
            Output(info.joint_names[j], float(to_joints[i, j]), origins[j]) for i, j in places_
        )


def _random_readings(env: Env) -> dict[str, Tensor]:
    values, random = at_rest(env, _SAMPLES), torch.Generator().manual_seed(0)
    fixed = ("begun", "phase", "command") if env.task.clock else ("begun",)  # a clock indexes tables by them
    for name, x in values.items():
        if name not in fixed and x.is_floating_point():
            x += torch.empty_like(x).uniform_(0 if name == "phase" else -0.5, 0.5, generator=random)
    values["imu_quat"] /= values["imu_quat"].norm(dim=1, keepdim=True)
    return values


def _named_after(
    old: Tensor, new: Tensor, names: tuple[Column, ...], trust_places: bool
) -> tuple[Column, ...]:
    """Give each column of `old` the name of the column of `new` that is the same quantity."""
    found: dict[int, tuple[int, Column]] = {}
    centred, affine = new - new.mean(0), torch.tensor([bool(x.reads) for x in names])
    for i, column in enumerate(old.T):
        gain = ((column - column.mean()) @ centred / centred.square().sum(0)).where(affine, 1.0)
        offset = (column.mean() - gain * new.mean(0)).where(affine, 0.0)
        same = (gain * new + offset - column[:, None]).abs().amax(0) < 1e-3 * column.std()
        free = set(same.nonzero()[:, 0].tolist()) - {j for j, _ in found.values()}
        if free and column.std() > 1e-6:
            x = names[j := min(free)]
            a, b = float(gain[j]), float(offset[j])
            found[i] = j, x._replace(gain=a * x.gain, offset=a * x.offset + b)
    # Constants, and a clock's tables for another motion, are known only by lying between known columns.
    taken = {j for j, _ in found.values()}
    for known, group in groupby(range(old.shape[1]), set(found).__contains__):
        gap = list(group)
        first = found[gap[0] - 1][0] + 1 if gap[0] and not known else 0
        end = found[gap[-1] + 1][0] if gap[-1] + 1 in found else len(names)
        if not known and end - first == len(gap) and taken.isdisjoint(range(first, end)):
            pairs = zip(gap, range(first, end))
            found |= {i: (j, names[j]) for i, j in pairs if trust_places or old[:, i].allclose(new[:, j])}
    return tuple(found[i][1] if i in found else Column("unnamed", str(i)) for i in range(old.shape[1]))
