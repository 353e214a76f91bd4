"""What is fitted, and how a candidate's values become the simulator's parameters."""

from dataclasses import dataclass

import numpy as np

from footwork.physics import Parameter, Simulator
from footwork.robots import Robot

_BASE_YAW = 5


@dataclass(frozen=True)
class Unknown:
    unit: str
    nominal: float
    """The value in the robot's own model."""
    low: float
    high: float
    """The ends of the search."""
    useful: float
    """An estimate that may be off by more than this says nothing that training's ranges do not."""


def unknowns_of(robot: Robot) -> dict[str, Unknown]:
    legged, mass_kg = bool(robot.feet), float(robot.model.body_mass.sum())
    lightest_kg = -0.5 * float(robot.model.body_mass[carrier(robot)])
    found = {
        "delay": Unknown("ms", 0.0, 0.0, *((100.0, 6.0) if legged else (250.0, 15.0))),
        "strength": Unknown("x", 1.0, 0.4, 1.8, 0.12),
        "damping": Unknown("x", 1.0, 0.0, 20.0, 0.85),
        "joint_friction": Unknown("x", 1.0, 0.0, 12.0, 1.0),
        "armature": Unknown("x", 1.0, 0.2, 4.0, 0.45),
        "payload": Unknown("kg", 0.0, lightest_kg, 0.75 * mass_kg, 0.08 * mass_kg),
    }
    if legged:  # a payload off the centre, or a slippery floor, would otherwise be blamed on the motors
        found["base_com_x"] = found["base_com_y"] = Unknown("m", 0.0, -0.15, 0.15, 0.03)
        found["ground_friction"] = Unknown("", 0.8, 0.15, 2.0, 0.3)
        found["spin_friction"] = Unknown("m", 0.0, 0.0, 0.1, 0.015)
    if robot.servo:  # its gain is a setting whose physical value is not published
        found["kp"] = Unknown("x", 1.0, 0.25, 5.0, 0.4)
        found["backlash"] = Unknown("rad", robot.servo.backlash_rad, 0.0, 0.06, 0.008)
    return found


def carrier(robot: Robot) -> int:
    """The body that bears a payload: the base, or the link that an arm's last joint is mounted on."""
    model = robot.model
    if robot.feet:
        return int(model.body(robot.base).id)
    return int(model.body_parentid[model.jnt_bodyid[robot.joint_ids[-1]]])


def set_parameters(sim: Simulator, robot: Robot, values: dict[str, np.ndarray]) -> None:
    """From one value of each unknown for each environment. Delay and backlash act on the targets instead."""

    def nominal(parameter: Parameter) -> np.ndarray:
        return np.repeat(sim.nominal(parameter).numpy()[None], sim.num_envs, axis=0)

    dofs, body = sim.model.jnt_dofadr[robot.joint_ids], carrier(robot)
    for name, parameter, parts in (
        ("strength", Parameter.STRENGTH, robot.actuator_ids),
        ("damping", Parameter.DAMPING, dofs),
        ("joint_friction", Parameter.JOINT_FRICTION, dofs),
        ("armature", Parameter.ARMATURE, dofs),
    ):
        scaled = nominal(parameter)
        scaled[:, parts] *= values[name][:, None]
        if robot.feet and parameter == Parameter.JOINT_FRICTION:
            # As in training, twisting feet brake the base's yaw, by this lever on the model's weight.
            scaled[:, _BASE_YAW] = values["spin_friction"] * 9.81 * robot.model.body_mass.sum()
        sim.set_parameter(parameter, scaled)
    if robot.servo:
        sim.set_parameter(Parameter.KP, nominal(Parameter.KP) * values["kp"][:, None])
    mass = nominal(Parameter.BODY_MASS)
    mass[:, body] += values["payload"]
    sim.set_parameter(Parameter.BODY_MASS, mass)
    if robot.feet:
        com = nominal(Parameter.BODY_COM)
        com[:, body, :2] += np.stack([values["base_com_x"], values["base_com_y"]], axis=1)
        sim.set_parameter(Parameter.BODY_COM, com)
        sim.set_parameter(
            Parameter.FRICTION, np.repeat(values["ground_friction"][:, None], sim.model.ngeom, 1)
        )
