"""The observations, rewards and terminations of Gymnasium's MuJoCo benchmarks, as lane kernels."""

import inspect
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from llvmlite import ir

from footwork.errors import UserError
from footwork.physics.fields import Shapes
from footwork.physics.lanes.backend import checked_program
from footwork.physics.lanes.bodies.centroidal import Centroidal
from footwork.physics.lanes.bodies.tree import Parameters
from footwork.physics.lanes.step import State
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Index, each
from footwork.physics.lanes.tracing.memory import Block, Table
from footwork.physics.lanes.tracing.tracer import Scalar, Truth, clip, where
from footwork.physics.motors import Motors
from footwork.physics.simulator import MAX_SPEED


class Traits(NamedTuple):
    """How a benchmark differs from the others, besides in its model and its options."""

    tracked: str
    """What is rewarded for moving along x: the first `joint`, the `torso`, or the centre of mass, `com`."""
    normal_start: bool = False
    """Whether the noise on the first velocities is normal. Otherwise it is uniform."""
    max_observed_speed: float = math.inf


TRAITS = {
    "Ant-v5": Traits("torso", normal_start=True),
    "HalfCheetah-v5": Traits("joint", normal_start=True),
    "Hopper-v5": Traits("joint", max_observed_speed=10.0),
    "Walker2d-v5": Traits("joint", max_observed_speed=10.0),
    "Humanoid-v5": Traits("com"),
}
_FIELDS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
OPTIONS = {
    *("frame_skip", "max_episode_steps", "reset_noise_scale", "terminate_when_unhealthy"),
    *("forward_reward_weight", "ctrl_cost_weight", "contact_cost_weight", "healthy_reward"),
    *(f"healthy_{x}_range" for x in ("z", "angle", "state")),
    *("contact_force_range", "contact_cost_range", "exclude_current_positions_from_observation"),
    *(f"include_{x}_in_observation" for x in _FIELDS),
}
"""The arguments of `gymnasium.make` that a twin honours."""
_ANYTHING = (-math.inf, math.inf)


class Twin:
    """The kernels of one benchmark. Its model and its options are those of a real environment."""

    def __init__(self, name: str, real: gymnasium.Env) -> None:
        assert real.spec and real.observation_space.shape
        self.traits, self.model = TRAITS[name], real.unwrapped.model  # type: ignore[attr-defined]
        defaults = {k: x.default for k, x in inspect.signature(type(real.unwrapped)).parameters.items()}
        given = defaults | real.spec.kwargs | {"max_episode_steps": real.spec.max_episode_steps}
        self.options: dict[str, Any] = {name: x for name, x in given.items() if name in OPTIONS}
        self.program = checked_program(self.model, Motors())
        scalars = dict.fromkeys(("x_w", "reward", "terminated", "faulty", "is_new"), ())
        self.shapes: Shapes = self.program.shapes | scalars | {"observation": real.observation_space.shape}
        self._height_at = 1 if self.traits.tracked == "joint" else 2

    def starts(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw the `qpos` and `qvel` of new episodes."""
        noise, shape = self.options["reset_noise_scale"], (count, self.model.nv)
        qvel = rng.standard_normal(shape) if self.traits.normal_start else rng.uniform(-1, 1, shape)
        return self.model.qpos0 + noise * rng.uniform(-1, 1, (count, self.model.nq)), noise * qvel

    def start(self, block: Block, count: Index, shared: ir.Value) -> None:
        """Trace the kernel that gives the first observation, for lanes with `is_new`. No force acts yet."""
        state = State(self.model, block)
        state.update_pose()
        centroidal, wrenches = (
            Centroidal(self.model, Parameters(block), state.pose),
            Table(self.model.nbody, 6),
        )
        wrenches.clear()
        self._observe(state, centroidal, wrenches, [0.0] * self.model.nu)
        block["x_w"] = [where(block["is_new"][0] > 0, self._x_w(state, centroidal), block["x_w"][0])]

    def step(self, block: Block, frame_skip: Index, shared: ir.Value) -> None:
        """Trace the kernel of one control step."""
        model, options, state = self.model, self.options, State(self.model, block)
        stepper = self.program.stepper(state, shared)
        for _ in each(frame_skip):
            state.update_pose()
            stepper.step()
        block.put_back("qpos", state.qpos)
        block.put_back("qvel", state.qvel)

        # Gymnasium reads mjData straight after mj_step, so the pose is left as the integrator last had it.
        centroidal = Centroidal(model, stepper.parameters, state.pose)
        cfrc_ext = centroidal.cfrc_ext(stepper.contact_wrenches())
        for i in each(cfrc_ext.flat.rows):
            cfrc_ext.flat[i] = clip(cfrc_ext.flat[i], *options.get("contact_force_range", _ANYTHING))
        self._observe(state, centroidal, cfrc_ext, [stepper.actuators.torque[i] for i in range(model.nu)])

        x_w, is_healthy = self._x_w(state, centroidal), self._is_healthy(block["qpos"], block["qvel"])
        speed = (x_w - block["x_w"][0]) / (options["frame_skip"] * model.opt.timestep)
        contact_cost = options.get("contact_cost_weight", 0.0) * la.dot(*[_flat(cfrc_ext)] * 2)
        reward = (
            options["forward_reward_weight"] * speed
            + where(is_healthy, options.get("healthy_reward", 0.0), 0.0)
            - options["ctrl_cost_weight"] * la.dot(block["ctrl"], block["ctrl"])
            - clip(contact_cost, *options.get("contact_cost_range", _ANYTHING))
        )
        is_sound = _within(block["qvel"], (-MAX_SPEED, MAX_SPEED))
        is_sound &= _within([reward + sum(block["observation"])], _ANYTHING)
        block["x_w"], block["reward"], block["faulty"] = [x_w], [reward], [where(is_sound, 0.0, 1.0)]
        block["terminated"] = [where(is_healthy, 0.0, float(options.get("terminate_when_unhealthy", False)))]

    def _observe(self, state: State, centroidal: Centroidal, cfrc_ext: Table, torque: Vector) -> None:
        model, block, most = self.model, state.block, self.traits.max_observed_speed
        qfrc_actuator = [0.0] * model.nv
        for dof, gear, x in zip(model.jnt_dofadr[model.actuator_trnid[:, 0]], model.actuator_gear, torque):
            qfrc_actuator[dof] += float(gear[0]) * x
        fields = {
            "cinert": lambda: _flat(centroidal.cinert()),
            "cvel": lambda: _flat(centroidal.cvel()),
            "qfrc_actuator": lambda: qfrc_actuator[6:],
            "cfrc_ext": lambda: _flat(cfrc_ext),
        }
        block["observation"] = [
            *block["qpos"][self._height_at * self.options["exclude_current_positions_from_observation"] :],
            *(clip(x, -most, most) for x in block["qvel"]),
            *(x for k in _FIELDS if self.options.get(f"include_{k}_in_observation") for x in fields[k]()),
        ]

    def _x_w(self, state: State, centroidal: Centroidal) -> Scalar:
        if self.traits.tracked == "com":
            return centroidal.com_w()[0]
        return state.pose.origins_w[0][0] if self.traits.tracked == "torso" else state.qpos[0]

    def _is_healthy(self, qpos: Vector, qvel: Vector) -> Truth:
        is_healthy = True
        for name, values in {
            "z": [qpos[self._height_at]],
            "angle": [qpos[2]],
            "state": qpos[2:] + qvel,
        }.items():
            if bounds := self.options.get(f"healthy_{name}_range"):
                is_healthy &= _within(values, bounds)
        return is_healthy


def check_option(task: str, name: str, value: Any) -> None:
    """Refuse an option that a twin cannot honour, or a value that Gymnasium would fail on only in a step."""
    if name not in OPTIONS:
        raise UserError(
            f"the compiled twin of {task} cannot honour {name} in env.options; "
            "leave that out, or leave out --backend"
        )
    if name.endswith("_range"):
        wanted = "two numbers"
        fits = isinstance(value, list) and [type(x) in (int, float) for x in value] == [True, True]
    elif name.endswith(("_observation", "_unhealthy")):
        wanted, fits = "true or false", isinstance(value, bool)
    elif name in ("frame_skip", "max_episode_steps"):
        wanted, fits = "a whole number above 0", type(value) is int and value > 0
    else:
        wanted, fits = "a number", type(value) in (int, float)
    if not fits:
        raise UserError(f"{name} in env.options must be {wanted}, not {value!r}")


def _flat(table: Table) -> Vector:
    """Without the world body's row."""
    return [x for body in range(1, table.rows) for x in table[body]]


def _within(values: Iterable[Scalar], bounds: Sequence[float]) -> Truth:
    inside = True
    for x in values:
        inside &= (x > bounds[0]) & (x < bounds[1])
    return inside
