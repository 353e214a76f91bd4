"""The randomizers of a walking task, from its settings."""

from dataclasses import dataclass

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import randomization as dr
from footwork.tasks.locomotion.settings import Randomization


@dataclass(frozen=True)
class SpinFriction(dr.Randomizer):
    """Dry friction against turning, as when rubber feet twist on the ground. Point contacts have none."""

    torque_nm: float

    def reset(self, draw: dr.Draw) -> None:
        draw[Parameter.JOINT_FRICTION][:, draw.world.base_dof + 5] += draw.uniform((0, self.torque_nm))


def walking_randomizers(robot: Robot, ranges: Randomization) -> dict[str, dr.Randomizer]:
    if not ranges.enabled:
        return {}
    mass_kg, (least, most) = float(robot.model.body_mass.sum()), ranges.payload
    if robot.model.body(robot.base).mass[0] * ranges.link_mass[0] + least * mass_kg <= 0:
        raise UserError(
            "randomization.payload and link_mass could leave the base no mass; raise their lower bounds"
        )
    spin_nm = ranges.spin_friction_m * 9.81 * mass_kg
    return {
        **({"spin_friction": SpinFriction(spin_nm)} if spin_nm else {}),
        "friction": dr.Scale(Parameter.FRICTION, ranges.friction, shared=True),
        "link_mass": dr.Scale(Parameter.BODY_MASS, ranges.link_mass),
        "inertia": dr.Scale(Parameter.BODY_INERTIA, ranges.inertia),
        "payload": dr.Shift(Parameter.BODY_MASS, (least * mass_kg, most * mass_kg), robot.base),
        "base_com": dr.Shift(Parameter.BODY_COM, (-ranges.base_com_m, ranges.base_com_m), robot.base),
        "kp": dr.Scale(Parameter.KP, ranges.kp),
        "kd": dr.Scale(Parameter.KD, ranges.kd),
        "strength": dr.Scale(Parameter.STRENGTH, ranges.strength, shared=True),
        "armature": dr.Scale(Parameter.ARMATURE, ranges.armature),
        "damping": dr.Scale(Parameter.DAMPING, ranges.damping),
        "joint_friction": dr.Scale(Parameter.JOINT_FRICTION, ranges.joint_friction),
        "steady_force": dr.SteadyForce(robot.base, ranges.steady_force * 9.81 * mass_kg),
        "action_delay": dr.ActionDelay(ranges.action_delay_s),
        "sensor_delay": dr.SensorDelay(ranges.sensor_delay_s),
        "encoder_offset": dr.EncoderOffset(ranges.encoder_offset_rad),
        "joint_pos": dr.SensorError("joint_pos", ranges.joint_pos_noise),
        "joint_vel": dr.SensorError("joint_vel", ranges.joint_vel_noise),
        "tilt": dr.SensorError("imu_quat", ranges.tilt_noise, ranges.tilt_bias),
        "gyro": dr.SensorError("imu_gyro", ranges.gyro_noise, ranges.gyro_bias),
        "pushes": dr.Pushes(
            ranges.push_speed, ranges.push_spin, ranges.push_interval_s, dr.Ramp(*ranges.push_ramp_steps)
        ),
    }
