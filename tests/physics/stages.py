"""Each stage of the lane engine, held to the mjData field of the same meaning."""

from functools import cached_property

import mujoco
import numpy as np

from footwork import physics
from footwork.physics.lanes.constraints.body_rows import anchors
from tests.physics import probe
from tests.physics.models import loaded, run, stepped, worst

ROW = mujoco.mjtConstraint


class Case:
    def __init__(self, model, states):
        self.model, self.states, self.theirs = model, states, list(loaded(model, states))

    @cached_property
    def ours(self):
        return probe.probe(self.model, self.states)

    @cached_property
    def sim(self):
        return physics.create("lanes", self.model, len(self.theirs), 1)

    def field(self, name):
        return np.array([getattr(data, name) for data in self.theirs])


def relative(ours, theirs):
    """Each environment's largest error, over its largest value if that is above 1."""
    return worst(ours, theirs) / np.maximum(worst(0, theirs), 1)


def poses(case):
    case.sim.set_state(case.states.qpos, case.states.qvel)
    np.testing.assert_allclose(case.sim.body_pos_w, case.field("xpos"), atol=3e-6)
    np.testing.assert_allclose(case.sim.body_quat_w, case.field("xquat"), atol=3e-6)


def velocities(case):
    case.sim.set_state(case.states.qpos, case.states.qvel)
    theirs = np.zeros((len(case.theirs), case.model.nbody, 6))
    for data, rows in zip(case.theirs, theirs):
        for body, row in enumerate(rows):
            mujoco.mj_objectVelocity(case.model, data, mujoco.mjtObj.mjOBJ_XBODY, body, row, 0)
    assert relative(case.sim.body_ang_vel_w, theirs[..., :3]).max() < 1e-5
    assert relative(case.sim.body_lin_vel_w, theirs[..., 3:]).max() < 1e-5


def mass_matrix(case):
    theirs = np.zeros((len(case.theirs), case.model.nv, case.model.nv))
    for data, matrix in zip(case.theirs, theirs):
        for unit, row in zip(np.eye(case.model.nv), matrix):
            mujoco.mj_mulM(case.model, data, row, unit)
    sizes = np.sqrt(np.einsum("nii,njj->nij", theirs, theirs))
    lower = (slice(None), *np.tril_indices(case.model.nv))
    assert np.abs((case.ours["M"] - theirs[lower]) / sizes[lower]).max() < 1e-4


def smooth_forces(case):
    fluid = case.field("qfrc_fluid")
    theirs = {"links": fluid - case.field("qfrc_bias"), "qfrc_passive": case.field("qfrc_passive") - fluid}
    for name, values in (theirs | {"qfrc_actuator": case.field("qfrc_actuator")}).items():
        assert relative(case.ours[name], values).max() < 2e-5, name
    np.testing.assert_allclose(case.ours["motor_torque"], case.field("actuator_force"), rtol=1e-5, atol=2e-5)


def inverse_weights(case):
    bodies, dofs = case.ours["body_inverse_weight"][0], case.ours["coordinate_inverse_weight"][0]
    np.testing.assert_allclose(bodies, case.model.body_invweight0[:, 0], rtol=1e-4, atol=1e-8)
    np.testing.assert_allclose(dofs, [*case.model.dof_invweight0, *case.model.tendon_invweight0], rtol=1e-4)


def _matched_contacts(case):
    """Each of MuJoCo's contacts, with ours, and -1 if the two geoms are the other way round."""
    assert sum(data.ncon for data in case.theirs) >= len(case.theirs) / 2
    for data, rows in zip(case.theirs, case.ours["contacts"]):
        rows = probe.touching(rows)
        theirs = [contact for contact in data.contact if contact.dist < contact.includemargin]
        assert len(rows) == len(theirs)
        for contact in theirs:
            same = rows[(np.sort(rows[:, probe.GEOMS]) == np.sort(contact.geom)).all(1)]
            row = same[np.linalg.norm(same[:, probe.POS] - contact.pos, axis=1).argmin()]
            yield data, contact, row, 1 if row[0] == contact.geom[0] else -1


def contact_geometry(case):
    for _, contact, row, sign in _matched_contacts(case):
        assert abs(row[probe.DISTANCE] + contact.includemargin - contact.dist) < 1e-6
        assert np.abs(row[probe.POS] - contact.pos).max() < 1e-5
        frame = row[probe.FRAME].reshape(3, 3) * [[sign], [1], [sign]]
        assert np.abs(frame.ravel() - contact.frame).max() < 1e-4


def contact_rows(case):
    for data, contact, row, sign in _matched_contacts(case):
        if contact.efc_address < 0:
            continue
        weights, aref, first = row[probe.WEIGHTS], -row[probe.ERRORS], contact.efc_address
        if case.model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
            theirs = data.efc_aref[first:][: contact.dim] * [1, *contact.friction][: contact.dim]
            np.testing.assert_allclose(
                aref[: contact.dim] * [1, sign, 1, 1, sign, 1][: contact.dim], theirs, 1e-4, 1e-2
            )
            np.testing.assert_allclose(weights[0], data.efc_D[first], 2e-3)
        else:
            edges = first + (np.arange(2 * contact.dim - 2) if contact.dim > 1 else np.zeros(2, int))
            np.testing.assert_allclose(np.sort(aref[: len(edges)]), np.sort(data.efc_aref[edges]), 1e-4, 1e-2)
            halved = data.efc_D[edges[::2]] / (2 if contact.dim == 1 else 1)
            np.testing.assert_allclose(weights, np.pad(halved, (0, 5 - len(halved))), 2e-3)


def joint_rows(case):
    listed = [
        ROW.mjCNSTR_LIMIT_JOINT,
        ROW.mjCNSTR_LIMIT_TENDON,
        ROW.mjCNSTR_FRICTION_TENDON,
        ROW.mjCNSTR_EQUALITY,
    ]
    for data, rows, friction in zip(case.theirs, case.ours["rows"], case.ours["friction"]):
        theirs, rubbing = (
            np.stack([-data.efc_aref, data.efc_D], 1),
            data.efc_type == int(ROW.mjCNSTR_FRICTION_DOF),
        )
        np.testing.assert_allclose(friction[data.efc_id[rubbing], :2], theirs[rubbing], 1e-4, 1e-6)
        scalar = np.isin(data.efc_type, list(map(int, listed))) & ~_closes_a_loop(case.model, data)
        ours, theirs = rows[rows[:, 1] > 0], theirs[scalar]
        ours, theirs = ours[ours[:, 0].argsort()], theirs[theirs[:, 0].argsort()]
        np.testing.assert_allclose(ours[:, 0], theirs[:, 0], 1e-4, 1e-2)
        np.testing.assert_allclose(ours[:, 1], theirs[:, 1], 2e-3)


def _closes_a_loop(model, data):
    equal = data.efc_type == int(ROW.mjCNSTR_EQUALITY)
    between_bodies = np.isin(model.eq_type, [int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)])
    return equal & np.isin(data.efc_id, np.flatnonzero(between_bodies))


def body_rows(case):
    kinds = case.model.eq_type.tolist()
    sizes = [{0: 3, 1: 6}[kinds[i]] for i in anchors(case.model)]  # of a connect and of a weld
    used = [max(sizes) * i + k for i, size in enumerate(sizes) for k in range(size)]
    for data, rows in zip(case.theirs, case.ours["loops"]):
        theirs = np.stack([-data.efc_aref, data.efc_D], 1)[_closes_a_loop(case.model, data)]
        ours = rows[used]
        np.testing.assert_allclose(ours[:, 0], theirs[:, 0], 1e-4, 1e-3)
        np.testing.assert_allclose(ours[:, 1], theirs[:, 1], 2e-3)


def solution(case):
    theirs = {name: case.field(name) for name in ("qacc", "qfrc_constraint")}
    theirs["contact_force_w"] = np.array([_contact_forces(case.model, data) for data in case.theirs])
    for name, values in theirs.items():
        errors = relative(case.ours[name], values)
        assert np.median(errors) < 1e-4 and errors.max() < 1e-2, name


def _contact_forces(model, data):
    """Not from cfrc_ext, which also has the forces of equalities and tendons."""
    totals, force = np.zeros((model.nbody, 3)), np.zeros(6)
    for i, contact in enumerate(data.contact):
        mujoco.mj_contactForce(model, data, i, force)
        totals[model.geom_bodyid[contact.geom]] += np.outer([-1, 1], force[:3] @ contact.frame.reshape(3, 3))
    totals[0] = 0
    return totals


def whole_step(case):
    assert np.mean(case.field("ncon") > 0) >= 0.5
    sim, (qpos, qvel) = run(case.sim, case.states, 4), stepped(case.model, case.states, 4)
    assert not sim.diverged.any()
    assert np.median(worst(sim.qpos, qpos)) < 3e-6
    assert np.median(worst(sim.qvel, qvel)) < 1e-4
    assert np.quantile(worst(sim.qvel, qvel), 0.9) < 1e-3


STAGES = [
    poses,
    velocities,
    mass_matrix,
    smooth_forces,
    inverse_weights,
    contact_geometry,
    contact_rows,
    joint_rows,
    body_rows,
    solution,
    whole_step,
]
