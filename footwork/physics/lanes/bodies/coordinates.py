"""Joints and tendons as scalar coordinates, and the passive and actuator forces on them.

The tendons come after the joints in the columns of positions, velocities and forces.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics import fields
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import BALL, Parameters, chain, enabled, link_of, moves, tree_of
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import AXES, ZERO, Vector
from footwork.physics.lanes.tracing.control import Cell, Index, each
from footwork.physics.lanes.tracing.memory import Block, Column, Listing, Table, rolled
from footwork.physics.lanes.tracing.tracer import UNBOUNDED, Scalar, clip, where
from footwork.physics.motors import Motors

# Before 4.0, MuJoCo kept damping an actuator that its joint's force limit had saturated.
JOINT_LIMIT_ENDS_DAMPING = int(mujoco.__version__.split(".")[0]) >= 4


class Coordinate(NamedTuple):
    """A scalar joint or a tendon: its addresses, and its span in `terms`."""

    at: int
    """Its address among the positions."""
    index: int  # type: ignore[assignment]
    """Its address among the velocities and forces."""
    first_term: int
    stop_term: int


class Term(NamedTuple):
    """One entry of a coordinate's Jacobian: a degree of freedom and its coefficient."""

    dof: int
    share: float


def of_joint(model: mujoco.MjModel, joint: int) -> Coordinate:
    """Return a joint's coordinate."""
    dof = int(model.jnt_dofadr[joint])
    return Coordinate(int(model.jnt_qposadr[joint]), dof, dof, dof + 1)


def of_tendon(model: mujoco.MjModel, tendon: int) -> Coordinate:
    """Return a tendon's coordinate."""
    first = model.nv + sum(len(_own_terms(model, i)) for i in range(tendon))
    return Coordinate(model.nq + tendon, model.nv + tendon, first, first + len(_own_terms(model, tendon)))


def terms(model: mujoco.MjModel) -> list[Term]:
    """Return the Jacobian entries of all coordinates: the degrees of freedom first, then the tendons.

    A spatial tendon's coefficients are zero here, since they depend on the pose. `Jacobian` has them.
    """
    tendons = [term for i in range(model.ntendon) for term in _own_terms(model, i)]
    return [Term(dof, 1.0) for dof in range(model.nv)] + tendons


def is_spatial(model: mujoco.MjModel, tendon: int) -> bool:
    """Return whether a tendon runs through sites, and is not a fixed sum of joints."""
    return bool(model.wrap_type[model.tendon_adr[tendon]] != mujoco.mjtWrap.mjWRAP_JOINT)


def _wraps(model: mujoco.MjModel, tendon: int) -> range:
    return range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])


def _own_terms(model: mujoco.MjModel, tendon: int) -> list[Term]:
    if is_spatial(model, tendon):
        dofs = {dof for *ends, _ in _segments(model, tendon) for dof in _stretching(model, *ends)}
        return [Term(dof, 0.0) for dof in sorted(dofs)]
    wraps = _wraps(model, tendon)
    return [Term(int(model.jnt_dofadr[model.wrap_objid[i]]), float(model.wrap_prm[i])) for i in wraps]


def _tendon_terms(model: mujoco.MjModel) -> list[tuple[Coordinate, Coordinate, float]]:
    return [
        (of_tendon(model, tendon), of_joint(model, model.wrap_objid[i]), float(model.wrap_prm[i]))
        for tendon in range(model.ntendon)
        if not is_spatial(model, tendon)
        for i in _wraps(model, tendon)
    ]


class _Site(NamedTuple):
    body: int
    link: int
    tree: int
    pos: Vector

    @staticmethod
    def of(model: mujoco.MjModel, site: int) -> "_Site":
        body = int(model.site_bodyid[site])
        return _Site(body, link_of(model, body), tree_of(model, body), model.site_pos[site].tolist())


def _segments(model: mujoco.MjModel, tendon: int) -> list[tuple[_Site, _Site, float]]:
    """The straight pieces of a spatial tendon, each with the fraction of its length that pulleys leave."""
    found, fraction = list[tuple[_Site, _Site, float]](), 1.0
    last: _Site | None = None
    for i in _wraps(model, tendon):
        if model.wrap_type[i] == mujoco.mjtWrap.mjWRAP_PULLEY:
            last, fraction = None, 1 / float(model.wrap_prm[i])
        else:
            site = _Site.of(model, model.wrap_objid[i])
            found += [(last, site, fraction)] if last else []
            last = site
    return found


def _stretching(model: mujoco.MjModel, start: _Site, end: _Site) -> list[int]:
    return sorted(set(chain(model, start.link)) ^ set(chain(model, end.link)))


class Jacobian:
    """The entries of `terms` in traced code, with each lane's own coefficients for spatial tendons."""

    def __init__(self, model: mujoco.MjModel, pose: Pose) -> None:
        listed, spatial = terms(model), [i for i in range(model.ntendon) if is_spatial(model, i)]
        self._pose, self._terms, self._shares = pose, Listing(listed), Column(len(listed) if spatial else 0)
        self._tendons = [of_tendon(model, i) for i in spatial]
        self._segments: list[tuple[Coordinate, _Site, _Site, float, int, int]] = []
        self._members: list[tuple[int, int, float]] = []  # a term, its dof, and 1 if that moves the end
        for i, tendon in zip(spatial, self._tendons):
            dofs = [term.dof for term in listed]
            for start, end, fraction in _segments(model, i):
                first = len(self._members)
                for dof in _stretching(model, start, end):
                    term = dofs.index(dof, tendon.first_term)
                    self._members.append((term, dof, float(dof in chain(model, end.link))))
                self._segments.append((tendon, start, end, fraction, first, len(self._members)))
        for i in each(self._shares.rows):
            self._shares[i] = self._terms[i].share

    def __getitem__(self, i: Index) -> Term:
        return self._terms[i]._replace(share=self._shares[i]) if self._tendons else self._terms[i]

    def measure(self, position: Column, speed: Column) -> None:
        """Compute the spatial tendons' coefficients, and add to their lengths and velocities."""
        for tendon in rolled(self._tendons):
            for i in each(tendon.stop_term, tendon.first_term):
                self._shares[i] = 0.0
        pose = self._pose
        for tendon, start, end, fraction, first, stop in rolled(self._segments):
            a, b = (pose.frame(site.body).point(site.pos) for site in (start, end))
            along, length = la.unit(la.add(la.sub(b, a), pose.shift(end.tree, start.tree)), AXES[0])
            along = la.scale(along, fraction)
            speeds = (la.point_velocity(pose.velocities[x.link], at) for x, at in ((end, b), (start, a)))
            position[tendon.at] += fraction * length
            speed[tendon.index] += la.dot(along, la.sub(*speeds))
            for i in each(stop, first):
                term, dof, at_end = Listing(self._members or [(0, 0, 0.0)])[i]
                rate = la.dot(along, la.point_velocity(pose.axes[dof], la.choose(at_end > 0, b, a)))
                self._shares[term] += where(at_end > 0, rate, -rate)

    def pull(self, force: Column) -> None:
        """Add the spatial tendons' forces to their joints'."""
        for tendon in rolled(self._tendons):
            for i in each(tendon.stop_term, tendon.first_term):
                force[self[i].dof] += self[i].share * force[tendon.index]


def measure_tendons(
    model: mujoco.MjModel, position: Column, speed: Column, jacobian: Jacobian | None = None
) -> None:
    """Compute the tendons' lengths and velocities from the joints', as mj_tendon does."""
    for tendon in rolled([of_tendon(model, i) for i in range(model.ntendon)]):
        position[tendon.at] = speed[tendon.index] = 0.0
    for tendon, joint, share in rolled(_tendon_terms(model)):
        position[tendon.at] += share * position[joint.at]
        speed[tendon.index] += share * speed[joint.index]
    if jacobian:
        jacobian.measure(position, speed)


def pull_tendons(model: mujoco.MjModel, force: Column, jacobian: Jacobian | None = None) -> None:
    """Move the tendons' forces to their joints, through the transposed Jacobian."""
    for tendon, joint, share in rolled(_tendon_terms(model)):
        force[joint.index] += share * force[tendon.index]
    if jacobian:
        jacobian.pull(force)
    for index in each(force.rows, model.nv):
        force[index] = 0.0


def add_passive_forces(
    model: mujoco.MjModel,
    parameters: Parameters,
    position: Column,
    speed: Column,
    force: Column,
    jacobian: Jacobian | None = None,
) -> None:
    """Add the forces of joint and tendon springs and dampers, as mj_passive does."""
    for dof in each(model.nv):
        force[dof] -= parameters.damping[dof] * speed[dof]
    springs, ball_springs = [], []
    for joint in np.flatnonzero(model.jnt_stiffness).tolist():
        own, stiffness = of_joint(model, joint), model.jnt_stiffness[joint]
        if model.jnt_type[joint] == BALL:
            ball_springs.append((own, stiffness, model.qpos_spring[own.at :][:4] * [1, -1, -1, -1]))
        else:
            springs.append((own, stiffness, 0.0, model.qpos_spring[[own.at, own.at]]))
    for i in np.flatnonzero(model.tendon_stiffness + model.tendon_damping).tolist():
        stiffness, damping = model.tendon_stiffness[i], model.tendon_damping[i]
        springs.append((of_tendon(model, i), stiffness, damping, model.tendon_lengthspring[i]))
    for own, stiffness, damping, slack in rolled(springs):
        stretch = position[own.at] - clip(position[own.at], *slack)
        force[own.index] -= stiffness * stretch + damping * speed[own.index]
    pull_tendons(model, force, jacobian)
    for own, stiffness, undo_rest in rolled(ball_springs):
        axis, angle = la.axis_angle(la.quat_product(undo_rest, [position[own.at + i] for i in range(4)]))
        for i in range(3):
            force[own.index + i] -= stiffness * angle * axis[i]


class _Actuator(NamedTuple):
    id: int
    drives: Coordinate
    gear: float
    biased: float
    """0 for a plain motor, else 1."""
    tracks_speed: float
    """1 for a velocity actuator, whose gain is its KD."""
    holding: float
    """The control at which its spring is slack, over its length: 1 for a position actuator."""
    bias: Vector
    """What KP and KD leave of the bias: a constant, and a factor on the length."""
    gain_slopes: Vector
    """How the gain grows with the length and with the speed."""
    ctrl_range: Vector
    force_range: Vector
    per_no_load_speed: float


class Actuators:
    """Actuators with an affine gain and bias, with the delay, backlash and torque-speed curve of `Motors`."""

    def __init__(
        self,
        model: mujoco.MjModel,
        motors: Motors,
        parameters: Parameters,
        block: Block,
        pose: Pose | None = None,
        jacobian: Jacobian | None = None,
    ) -> None:
        self._pose, self._jacobian = pose, jacobian
        self._model, self._motors, self._parameters = model, motors, parameters
        self._ctrl = block.column("ctrl")
        self.past_ctrl = block.column("past_ctrl")
        self.torque = Column(model.nu)
        self.damping = Column(model.nv + model.ntendon)
        """How fast each coordinate's force falls with its speed, for implicit integration."""
        self.sampled: tuple[Column, Column] | None = None
        """The state at the step's start, which sets backlash and the torque's limits for all RK4 stages."""

    def drive(
        self, position: Column, speed: Column, force: Column, compensation: Column | None = None
    ) -> None:
        """Write the actuators' forces to `force`, and advance the delay line by one physics step.

        Joints with `actuatorgravcomp` take their part out of the gravity `compensation`; the rest is passive.
        """
        model = self._model
        force.clear()
        self.damping.clear()
        for actuator in rolled([self._describe(i) for i in range(model.nu)]):
            gear, own, strength = actuator.gear, actuator.drives, self._parameters.strength[actuator.id]
            torque, kd = self._torque(actuator, gear * position[own.at], gear * speed[own.index])
            self.torque[actuator.id] = torque = strength * torque
            force[own.index] += gear * torque
            self.damping[own.index] += gear * gear * strength * kd
        pull_tendons(model, force, self._jacobian)
        self._push_sites(force)
        if compensation:
            for dof in rolled(np.flatnonzero(model.jnt_actgravcomp[model.dof_jntid]).tolist()):
                force[dof] += compensation[dof]
                compensation[dof] = 0.0
        limited = np.flatnonzero(model.jnt_actfrclimited)
        for dof, (low, high) in rolled(list(zip(model.jnt_dofadr[limited], model.jnt_actfrcrange[limited]))):
            if JOINT_LIMIT_ENDS_DAMPING:
                self.damping[dof] = where((force[dof] > low) & (force[dof] < high), self.damping[dof], 0.0)
            force[dof] = clip(force[dof], low, high)

    def _push_sites(self, force: Column) -> None:
        """A motor on a site, such as a propeller, gives a wrench in the site's axes."""
        model, pose, rows = self._model, self._pose, []
        for i in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE).tolist():
            site = model.actuator_trnid[i, 0]
            mat, gear = la.rotation_matrix(model.site_quat[site].tolist()), model.actuator_gear[i].tolist()
            if moves(model, model.site_bodyid[site]):
                rows.append((i, _Site.of(model, site), la.apply(mat, gear[:3]), la.apply(mat, gear[3:])))
        if not rows:
            return
        assert pose
        wrenches = Table(model.nv, 6)
        wrenches.clear()
        for actuator, at, thrust, torque in rolled(rows):
            frame = pose.frame(at.body)
            wrench = la.force_at(frame.point(at.pos), la.apply(frame.mat, thrust))
            wrench = la.add(wrench, la.apply(frame.mat, torque) + ZERO)
            wrenches.add(at.link, la.scale(wrench, self.torque[actuator]))
        pose.tree.add_forces(wrenches, force)

    def _torque(self, actuator: _Actuator, position: Scalar, speed: Scalar) -> tuple[Scalar, Scalar]:
        """Return the torque, and its damping: how fast it falls with speed."""
        motors, control = self._motors, self._delayed(actuator.id)
        first_position, first_speed = position, speed
        if self.sampled:
            first_position = actuator.gear * self.sampled[0][actuator.drives.at]
            first_speed = actuator.gear * self.sampled[1][actuator.drives.index]
        if motors.backlash:
            play = where(abs(actuator.holding) > 0, motors.backlash / 2, 0.0)
            control = control - clip(control - actuator.holding * first_position, -play, play)
        control = clip(control, *actuator.ctrl_range)
        kd = actuator.biased * self._parameters.kd[actuator.id]
        gain = where(actuator.tracks_speed > 0, kd, self._parameters.kp[actuator.id])
        kd -= actuator.gain_slopes[1] * control
        torque = gain * (control - actuator.holding * position) - kd * speed
        torque += actuator.bias[0] + (actuator.bias[1] + actuator.gain_slopes[0] * control) * position
        low, high = actuator.force_range
        if motors.no_load_speed is not None:
            share = first_speed * actuator.per_no_load_speed
            low *= clip((1 + share) / (1 - motors.knee), 0.0, 1.0)
            high *= clip((1 - share) / (1 - motors.knee), 0.0, 1.0)
        return clip(torque, low, high), where((torque > low) & (torque < high), kd, 0.0)

    def _delayed(self, actuator: Index) -> Scalar:
        h, nu = self._model.opt.timestep, self._model.nu
        chosen, newer, age_s = Cell(self._ctrl[actuator]), Cell(self._ctrl[actuator]), Cell(h / 2)
        for age in each(self._motors.delay_steps(self._model)):
            older = self.past_ctrl[age * nu + actuator]
            self.past_ctrl[age * nu + actuator] = newer.get()
            newer.set(older)
            chosen.set(where(self._parameters.delay_s >= age_s.get(), older, chosen.get()))
            age_s.add(h)
        return chosen.get()

    def _describe(self, i: int) -> _Actuator:
        model, speeds, anything = self._model, self._motors.no_load_speed, [-UNBOUNDED, UNBOUNDED]
        coordinate = of_tendon if model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON else of_joint
        on_site = model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_SITE
        clamped = model.actuator_ctrllimited[i] and enabled(model, "CLAMPCTRL")
        biased = float(model.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_AFFINE)
        sloped = model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_AFFINE
        holding, (offset, spring) = -fields.spring_per_gain(model)[i], model.actuator_biasprm[i, :2]
        return _Actuator(
            i,
            Coordinate(0, 0, 0, 0) if on_site else coordinate(model, model.actuator_trnid[i, 0]),
            0.0 if on_site else model.actuator_gear[i, 0],
            biased,
            float(fields.tracks_speed(model)[i]),
            biased * holding,
            [biased * offset, biased * (spring + holding * model.actuator_gainprm[i, 0])],
            (model.actuator_gainprm[i, 1:3] * sloped).tolist(),
            model.actuator_ctrlrange[i].tolist() if clamped else anything,
            model.actuator_forcerange[i].tolist() if model.actuator_forcelimited[i] else anything,
            1 / speeds[i] if speeds else 0.0,
        )
