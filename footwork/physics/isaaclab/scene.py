"""N copies of a model in Isaac Lab's simulation context, of which a process can have only one."""

import contextlib
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import newton
import numpy as np
import torch
import warp as wp
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, SimulationContext, UsdFileCfg
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonBuilderCfg, NewtonCfg, NewtonManager

from footwork.errors import UserError
from footwork.physics.isaaclab import support, usd
from footwork.physics.simulator import UnsupportedModel
from footwork.physics.warp import worlds

KINDS = ("body", "jnt", "dof", "geom")


class Scene:
    """An Isaac Lab scene. Its user can write all of its state again, so simulators can take turns with it."""

    _open: ClassVar["Scene | None"] = None

    @classmethod
    def of(cls, key: bytes, model: mujoco.MjModel, put: Any, count: int, device: torch.device) -> "Scene":
        """Return the open scene if it has this key, else build a new one in its place."""
        if cls._open and cls._open.key == key and cls._open.context is SimulationContext.instance():
            return cls._open
        cls.close()
        if SimulationContext.instance() is not None:
            raise UserError("Isaac Lab runs one simulation at a time; close the environment that is open")
        try:
            with contextlib.redirect_stdout(sys.stderr):
                cls._open = cls(key, model, put, count, device)
        except BaseException:
            SimulationContext.clear_instance()
            raise
        return cls._open

    @classmethod
    def close(cls) -> None:
        """Close the open scene, and release the simulation context."""
        if cls._open and cls._open.context is SimulationContext.instance():
            SimulationContext.clear_instance()
        cls._open = None

    def __init__(self, key: bytes, model: mujoco.MjModel, put: Any, count: int, device: torch.device) -> None:
        self.key, colliding = key, support.colliding_pairs(put)
        self.user: object = None
        """Whose parameters the solver has."""
        self.context = SimulationContext(_simulation(model, worlds.room(model, put), device))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "robot.usda"
            listed = {frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())}
            usd.write_robot(model, colliding - listed, path)
            # Newton's worlds do not meet, so all can stand at the origin, where float32 is finest.
            cfg = InteractiveSceneCfg(num_envs=count, env_spacing=0.0)
            cfg.robot = _articulation(model, path)
            self.scene = InteractiveScene(cfg)
            builder_cfg = NewtonBuilderCfg(physics_cfg=self.context.cfg.physics)
            builder = self.context.get_or_create_backend(builder_cfg)
            _add_ground_and_pairs(builder, model, colliding - listed)
            self.context.reset()
        self.robot, solver = self.scene["robot"], NewtonManager._solver
        self.worlds = worlds.Worlds(solver.mjw_model, solver.mjw_data)
        self.context.step(render=False)  # Isaac Lab hands its own parameters to the solver in the first

        ids = _solver_ids(model, solver)
        changed = support.differences(model, solver.mj_model, solver.mjw_model, ids)
        expected = {frozenset(ids["geom"][list(pair)].tolist()) for pair in colliding}
        if expected != support.colliding_pairs(solver.mjw_model):
            changed.append("which geoms may collide, which Isaac Lab changed")
        if changed:
            raise UnsupportedModel("isaaclab", changed)
        self.ids = {kind: torch.as_tensor(ids[kind], device=device) for kind in KINDS}
        """The solver's index for each of the model's bodies, joints, dofs and geoms; -1 if it has none."""
        geom_body = np.zeros(solver.mj_model.ngeom, np.int32)
        geom_body[ids["geom"][ids["geom"] >= 0]] = model.geom_bodyid[ids["geom"] >= 0]
        self.geom_body = wp.array(geom_body, dtype=int, device=str(device))
        """The model's body for each of the solver's geoms."""
        self.joints = [_number(name) for name in self.robot.joint_names]
        """The model's ids, in the articulation's order."""
        self.links = [_number(name) for name in self.robot.body_names]


def _simulation(model: mujoco.MjModel, room: dict[str, int], device: torch.device) -> Any:
    opt = model.opt
    solver = MJWarpSolverCfg(
        **room,
        integrator=support.INTEGRATORS[int(opt.integrator)],
        solver="cg" if opt.solver == mujoco.mjtSolver.mjSOL_CG else "newton",
        cone="elliptic" if opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else "pyramidal",
        **{key: getattr(opt, key) for key in ("iterations", "ls_iterations", "impratio", "ccd_iterations")},
        tolerance=max(opt.tolerance, 1e-6),  # as MuJoCo Warp does, for float32
    )
    physics = NewtonCfg(solver_cfg=solver)
    physics.default_shape_cfg.gap = 0.0
    gravity = tuple(opt.gravity.tolist())
    return SimulationCfg(device=str(device), dt=float(opt.timestep), gravity=gravity, physics=physics)


def _articulation(model: mujoco.MjModel, path: Path) -> Any:
    """Its joints take torques, and start within their limits, as Isaac Lab demands."""
    start = {
        f"joint_{joint}": float(model.jnt_range[joint].mean())
        for joint in np.flatnonzero(model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE))
    }
    drive = ImplicitActuatorCfg(joint_names_expr=[".*"], stiffness=0.0, damping=0.0, joint_effort_limit=1e9)
    return ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/Robot",
        spawn=UsdFileCfg(usd_path=str(path)),
        init_state=ArticulationCfg.InitialStateCfg(joint_pos=start),
        actuators={"all": drive},
    )


def _add_ground_and_pairs(builder: Any, model: mujoco.MjModel, colliding: set[frozenset[int]]) -> None:
    """USD has neither height fields nor listed pairs, so these go to Newton's model builder."""
    shapes: dict[int, dict[int, int]] = {}  # by world, then by geom
    for shape, (label, world) in enumerate(zip(builder.shape_label, builder.shape_world)):
        if re.search(r"geom_\d+$", label):
            shapes.setdefault(world, {})[_number(label)] = shape
    fixed = (geom for geom in support.colliders(model) if not model.geom_bodyid[geom])
    grounds = {geom: _add_ground(builder, model, geom) for geom in fixed}
    for world, own in shapes.items():
        for ground, shape in grounds.items():
            for geom in (geom for geom in own if frozenset((geom, ground)) not in colliding):
                builder.add_shape_collision_filter_pair(own[geom], shape)
        for pair in range(model.npair):
            values = {key: (own | grounds)[getattr(model, f"pair_{key}")[pair]] for key in ("geom1", "geom2")}
            values |= {"world": world, "condim": int(model.pair_dim[pair])}
            for name in ("solref", "solreffriction", "solimp", "friction"):
                values[name] = getattr(model, f"pair_{name}")[pair].tolist()
            builder.add_custom_values(**{f"mujoco:pair_{name}": value for name, value in values.items()})


def _add_ground(builder: Any, model: mujoco.MjModel, geom: int) -> int:
    names = ("geom_solmix", "geom_solimp", "geom_priority")
    attributes = {f"mujoco:{name}": getattr(model, name)[geom].tolist() for name in names}
    attributes["mujoco:condim"] = int(model.geom_condim[geom])
    cfg, (period_s, ratio) = builder.default_shape_cfg.copy(), model.geom_solref[geom].tolist()
    cfg.ke, cfg.kd = 1 / (period_s * ratio) ** 2, 2 / period_s
    common = {"cfg": cfg, "label": f"geom_{geom}", "custom_attributes": attributes}
    xform = wp.transform(model.geom_pos[geom].tolist(), wp.quat_identity())
    if model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE):
        return int(builder.add_shape_plane(xform=xform, width=0.0, length=0.0, **common))
    field = model.hfield(model.geom_dataid[geom])
    half_x, half_y, top, _ = field.size.tolist()
    heights = newton.Heightfield(field.data * top, *field.data.shape, half_x, half_y)
    return int(builder.add_shape_heightfield(xform=xform, heightfield=heights, **common))


def _solver_ids(model: mujoco.MjModel, solver: Any) -> dict[str, np.ndarray]:
    ids = {"body": np.zeros(model.nbody, int), "geom": np.full(model.ngeom, -1)}
    for kind, labels, sources in (
        ("body", solver.model.body_label, solver.mjc_body_to_newton),
        ("geom", solver.model.shape_label, solver.mjc_geom_to_newton_shape),
    ):
        for index, source in enumerate(sources.numpy()[0].tolist()):
            if source >= 0:
                ids[kind][_number(labels[source])] = index
    bodies = ids["body"][model.dof_bodyid]
    ids["jnt"] = solver.mj_model.body_jntadr[ids["body"][model.jnt_bodyid]].astype(int)
    within_body = np.arange(model.nv) - model.body_dofadr[model.dof_bodyid]
    ids["dof"] = solver.mj_model.body_dofadr[bodies] + within_body
    return ids


def _number(name: str) -> int:
    return int(name.rpartition("_")[2])
