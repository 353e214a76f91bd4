"""mjData's fields about the centre of mass, for a model that is one kinematic tree."""

import mujoco

from footwork.physics.lanes.bodies.dynamics import spatial_inertia
from footwork.physics.lanes.bodies.kinematics import Pose
from footwork.physics.lanes.bodies.tree import Parameters, link_of
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import ZERO, Frame, Vector
from footwork.physics.lanes.tracing.control import Cells, each
from footwork.physics.lanes.tracing.memory import Table, rolled


class Centroidal:
    """The centre of mass of a pose, and spatial quantities about it. Tables have a row for each body."""

    def __init__(self, model: mujoco.MjModel, parameters: Parameters, pose: Pose) -> None:
        assert model.ntree == 1 and model.body_weldid[1:].all()
        self._model, self._parameters, self._pose = model, parameters, pose
        total = Cells([0.0] * 4)
        for body in each(model.nbody, 1):
            com = pose.frame(body).point(parameters.body_com[body])
            total.add(la.scale([*com, 1.0], parameters.body_mass[body]))
        *moment, mass = total.get()
        self._com = la.scale(moment, 1 / mass)

    def com_w(self) -> Vector:
        """Return the centre of mass in the world."""
        return la.add(self._pose.origins_w[0], self._com)

    def cinert(self) -> Table:
        """Return the spatial inertias."""
        model, parameters, pose, table = self._model, self._parameters, self._pose, self._table(10)
        for body, principal_quat in rolled(list(enumerate(model.body_iquat))[1:]):
            com = la.sub(pose.frame(body).point(parameters.body_com[body]), self._com)
            principal = Frame(com, la.rotation_matrix(la.quat_product(pose.quat(body), principal_quat)))
            table[body] = spatial_inertia(
                principal, parameters.body_mass[body], parameters.body_inertia[body]
            )
        return table

    def cvel(self) -> Table:
        """Return the spatial velocities."""
        table = self._table(6)
        for body, link in rolled([(b, link_of(self._model, b)) for b in range(1, self._model.nbody)]):
            table[body] = la.motion_about(self._pose.velocities[link], self._com)
        return table

    def cfrc_ext(self, wrenches: Table) -> Table:
        """Return the external wrenches, given them about the tree's origin."""
        table = self._table(6)
        for body in each(self._model.nbody, 1):
            table[body] = la.sub(wrenches[body], la.cross(self._com, wrenches[body][3:]) + ZERO)
        return table

    def _table(self, columns: int) -> Table:
        table = Table(self._model.nbody, columns)
        table.clear_row(0)
        return table
