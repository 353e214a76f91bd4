"""The lane engine as a Simulator."""

import copy
import hashlib
import logging
from functools import cached_property

import mujoco
import numpy as np
from torch import Tensor

from footwork.physics import fields
from footwork.physics.ground import HeightField
from footwork.physics.lanes import support
from footwork.physics.lanes.collision import colliders
from footwork.physics.lanes.compiler import Body, Kernel, vector_width
from footwork.physics.lanes.step import POINTS, Program
from footwork.physics.lanes.tracing.memory import Storage
from footwork.physics.motors import Motors
from footwork.physics.simulator import Simulator, UnsupportedModel

log = logging.getLogger(__name__)


class LaneSimulator(Simulator):
    """The simulator that runs a model as SIMD code on the CPU, with one environment in each lane."""

    name = "lanes"

    def __init__(
        self, model: mujoco.MjModel, num_envs: int, threads: int, motors: Motors, simplify: bool = False
    ) -> None:
        model, changes = support.simplified(model) if simplify else (model, [])
        self._program = program = checked_program(model, motors)
        self.substitutions = changes + support.substitutions(model, program.pairs)
        for substitution in self.substitutions:
            log.warning("lanes uses %s", substitution)
        self.handed_over = [pair.geoms for pair in program.handed_over]
        """The pairs of geoms whose contacts MuJoCo's own collider finds, while they overlap."""
        self.width, self.threads = vector_width(), threads
        self._identity = f"{_fingerprint(model)} {motors} {mujoco.__version__}"
        self._step_kernel = self._compile(program.advance, program.shapes)
        self._constants_kernel = self._compile(program.constants, program.shapes)
        self._terrain = program.shared_floats(threads)
        self._storage = Storage(program.shapes, num_envs)
        self._blocks = np.arange(-(-num_envs // self.width))
        arrays = {name: self._storage.arrays[name] for name in fields.shapes(model, motors)}
        super().__init__(model, motors, arrays)
        # Spare lanes simulate the nominal model, since zeros would have them iterate on nonsense.
        self._storage.matrix[:, num_envs:] = self._storage.matrix[:, :1]

    def arrays(self) -> dict[str, Tensor]:
        """All that a compiled step may read or write, by name."""
        flags = {"diverged": self.diverged, "stale": self._stale, "out_of_range": self.out_of_range}
        return {**{str(name): x for name, x in self._arrays.items()}, **flags}

    def after_compiled_step(self) -> None:
        """Take note of what a compiled step changed, and refuse any parameter that it drew out of range."""
        self._any_stale = True
        self._refuse_out_of_range()

    def ground_height(self, xy_w: Tensor) -> Tensor:
        if not isinstance(self._ground, HeightField):
            return super().ground_height(xy_w)
        count, each = xy_w.shape[:2]
        points = Storage(POINTS, count * each)
        points.arrays["xy_w"].view(each, count, 2).copy_(xy_w.transpose(0, 1))
        blocks = np.arange(-(-count * each // self.width))
        self._height_kernel.run(points, blocks, shared=self._terrain.ctypes.data)
        return points.arrays["height"].view(each, count).T

    def _check_parameter(self, parameter: fields.Parameter, values: Tensor) -> None:
        if parameter == fields.Parameter.GEOM_SIZE:
            sampled = [pair.geoms[1] for pair in self._program.pairs if pair.kinds[0] == "hfield"]
            if (varied := values[:, sampled] != self.nominal(parameter)[sampled]).any():
                geom = sampled[int(varied.nonzero()[0, 1])]
                name = self.model.geom(geom).name or geom
                raise UnsupportedModel(
                    "lanes", [f"a varied size of geom {name!r}, which meets a height field"]
                )

    def _advance(self, substeps: int) -> None:
        self._step_kernel.run(self._storage, self._blocks, substeps, self._terrain.ctypes.data, self.threads)

    def _update_kinematics(self, ids: Tensor) -> None:
        self._step_kernel.run(self._storage, self._blocks_of(ids))

    def _update_constants(self, ids: Tensor) -> None:
        self._constants_kernel.run(self._storage, self._blocks_of(ids))

    def _blocks_of(self, ids: Tensor) -> np.ndarray:
        return np.unique(ids.numpy() // self.width)

    @cached_property
    def _height_kernel(self) -> Kernel:
        return self._compile(self._program.heights, POINTS)

    def _compile(self, body: Body, shapes: fields.Shapes) -> Kernel:
        return Kernel(body, shapes, self.width, f"{body.__name__} {self._identity}")


def checked_program(model: mujoco.MjModel, motors: Motors) -> Program:
    """Return the model's kernels, or raise `UnsupportedModel` with the features that are in the way."""
    if features := support.too_large(model):
        raise UnsupportedModel("lanes", features + support.unsupported_features(model, []))
    program = Program(model, motors)
    if features := support.unsupported_features(model, program.pairs):
        helps = not support.unsupported_features(support.simplified(model)[0], program.pairs)
        raise UnsupportedModel("lanes", features, ", or lanes-simplified to do without that" * helps)
    contacts = sum(colliders.most_contacts(model, pair, program.field) for pair in program.pairs)
    if contacts > support.MAX_CONTACTS:
        raise UnsupportedModel("lanes", [f"more than {support.MAX_CONTACTS} possible contacts"])
    return program


def _fingerprint(model: mujoco.MjModel) -> str:
    """Of everything but a height field's heights, which compiled code reads as it runs."""
    model = copy.copy(model)
    model.hfield_data[:] = 0
    saved = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return hashlib.sha256(saved.data).hexdigest()
