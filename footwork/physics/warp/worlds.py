"""A MuJoCo Warp model and its data, with a value of each parameter for every world."""

import warnings
from collections.abc import Callable
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from footwork.errors import UserError
from footwork.physics.lanes.constraints.softness import MAX_HARDNESS
from footwork.physics.simulator import UnsupportedModel, no_garbage_collection
from footwork.physics.warp import kernels

PER_WORLD = (
    *("body_mass", "body_ipos", "body_inertia", "geom_friction", "geom_size"),
    *("dof_armature", "dof_damping", "dof_frictionloss"),
    *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
    # Derived from those. One that was shared would give every world the value of the first.
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0", "actuator_acc0"),
    *("geom_rbound", "geom_aabb"),
)
MAX_CONTACTS = 96
"""Room for each world. One that needs more is flagged as diverged."""
OUT_OF_ROOM = sum(
    getattr(mjw.OverflowType, name) for name in ("NEFC", "NJMAX_NNZ", "BROADPHASE", "NARROWPHASE", "CCD")
)


def choose_device() -> torch.device:
    """Return torch's current CUDA device, or the CPU on a machine that has none."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)  # it would print on standard output
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if not wp.is_cuda_available():
        raise UserError(
            "torch sees a CUDA device, but Warp does not; update the NVIDIA driver, install a warp-lang "
            "built for this driver's CUDA, or use the lanes backend"
        )
    return torch.device("cuda", torch.cuda.current_device())


def put_model(backend: str, model: mujoco.MjModel, count: int) -> Any:
    """Convert a model for MuJoCo Warp, with a copy of each parameter for every world."""
    try:
        with warnings.catch_warnings():
            # Of any geom without friction, though a contact takes the larger of two.
            warnings.filterwarnings("ignore", ".*MJ_MINMU")
            put = mjw.put_model(model, batch_sizes=dict.fromkeys(PER_WORLD, count))
    except (NotImplementedError, ValueError) as error:
        raise UnsupportedModel(backend, [" ".join(str(error).split()).rstrip(".")]) from error
    if hasattr(put, "stat"):  # older releases scale the solver's tolerance by it
        put.stat.meaninertia = wp.full(count, float(model.stat.meaninertia))
    return put


def room(model: mujoco.MjModel, put: Any) -> dict[str, int]:
    """Return the numbers of contacts and constraint rows that a world can need."""
    kinds = mujoco.mjtGeom
    pairs = np.sort(model.geom_type[put.nxn_geom_pair_filtered.numpy().reshape(-1, 2)], axis=1)
    spheres, capsules = pairs == int(kinds.mjGEOM_SPHERE), pairs == int(kinds.mjGEOM_CAPSULE)
    most = np.select([spheres, capsules], [1, 2], 8).min(1)
    most[pairs[:, 0] == int(kinds.mjGEOM_HFIELD)] = 4
    contacts = int(np.clip(most.sum(), 1, MAX_CONTACTS))
    rows_each = max(2 * (max([1, *model.geom_condim, *model.pair_dim]) - 1), 1)
    others = model.nv + 2 * model.njnt + 6 * model.neq + 3 * model.ntendon
    return {"nconmax": contacts, "njmax": int(rows_each * contacts + others)}


def _mend_contacts(model: Any, data: Any) -> None:
    """Where float32 fails. Without the cap, which is that of lanes, it blows up on ice."""
    contact = data.contact
    each = [data.nacon, contact.worldid, contact.geom, contact.efc_address]
    inputs = [*each, model.geom_bodyid, model.body_invweight0, MAX_HARDNESS]
    wp.launch(kernels.cap_stiffness, data.naconmax, inputs, [data.efc.D])
    if model.nhfield:
        inputs = [*each, contact.dist, model.geom_type, model.geom_rbound, int(mujoco.mjtGeom.mjGEOM_HFIELD)]
        wp.launch(kernels.disarm_false_contacts, data.naconmax, inputs, [data.efc.D])


class Worlds:
    """A MuJoCo Warp model and its data, with the CUDA graphs that were captured on them."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data, self.device = model, data, data.qpos.device
        model.opt.warn_overflow = type(model.opt.warn_overflow)(0)  # see `out_of_room`
        model.callback.control = _mend_contacts  # which runs between making the constraints and solving
        self._contact_ids = wp.array(np.arange(data.naconmax), dtype=int, device=self.device)
        self._wrenches_w = wp.zeros(data.naconmax, dtype=wp.spatial_vector, device=self.device)
        self._graphs: dict[str, Any] = {}

    def run(self, name: str, launches: Callable[[], None]) -> None:
        """Run kernel launches. The first call also captures them as a graph, which later calls replay."""
        with wp.ScopedDevice(self.device):
            if name in self._graphs:
                wp.capture_launch(self._graphs[name])
                return
            launches()  # loads the kernels, which cannot be done while recording
            # The solver's loop is a conditional graph node, which drivers before CUDA 12.4 lack.
            device = self.device
            if device.is_cpu or (wp.is_mempool_enabled(device) and wp.is_conditional_graph_supported()):
                # An unrelated array that the collector freed now would be freed inside the graph.
                with no_garbage_collection(), wp.ScopedCapture() as capture:
                    launches()
                self._graphs[name] = capture.graph

    def update_constants(self) -> None:
        """Update every world's derived constants, as mj_setConst does."""
        self.run("constants", lambda: mjw.set_const(self.model, self.data, restore=False))

    def sum_contact_forces(self, geom_body: Any, force_w: Any) -> None:
        """Sum the last step's contact forces into the rows of `force_w` that `geom_body` names."""
        contact = self.data.contact
        mjw.contact_force(self.model, self.data, self._contact_ids, True, self._wrenches_w)
        force_w.zero_()
        inputs = [self.data.nacon, contact.worldid, contact.geom, geom_body, self._wrenches_w]
        wp.launch(kernels.sum_contact_forces, self.data.naconmax, inputs, [force_w])

    def out_of_room(self) -> Tensor:
        """Return which worlds overflowed their contact or constraint buffers since the last call."""
        flags = wp.to_torch(self.data.overflow)
        lost: Tensor = (flags & OUT_OF_ROOM) != 0
        flags.zero_()
        return lost
