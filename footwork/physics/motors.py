"""What real motors add to a model's actuators. Every backend applies it at every physics step."""

from dataclasses import dataclass

import mujoco

from footwork.errors import UserError

MAX_DELAY_STEPS = 200


@dataclass(frozen=True)
class Motors:
    """The motor model: torque-speed curve, delay, backlash and encoder resolution. By default, none.

    The PD law and the stall torque are the actuators' own.
    """

    no_load_speed: tuple[float, ...] | None = None
    """Per actuator: the speed at which no torque is left to speed up further. Braking is not affected."""
    knee: float = 0.5
    """The fraction of that speed up to which full torque is available. Beyond it, torque falls linearly."""
    max_delay_s: float = 0.0
    """The largest `motor_delay` that will be set. Delays are rounded to whole physics steps."""
    backlash: float = 0.0
    """Gear backlash: a position loop gives no torque while its error is within half of this."""
    tick: float = 0.0
    """Controls are rounded to a multiple of this."""

    def delay_steps(self, model: mujoco.MjModel) -> int:
        """Return the longest delay, in physics steps."""
        return round(self.max_delay_s / model.opt.timestep)

    def check(self, model: mujoco.MjModel) -> None:
        """Refuse settings that are out of range, or that the model's actuators cannot have."""
        if not 0 <= self.knee < 1:
            raise UserError(f"a motor's knee must be in [0, 1), not {self.knee}")
        if not 0 <= self.max_delay_s <= MAX_DELAY_STEPS * model.opt.timestep:
            limit = f"0 to {MAX_DELAY_STEPS} physics steps"
            raise UserError(f"a motor delay must be {limit}: {self.max_delay_s} s")
        if not (self.backlash >= 0 and self.tick >= 0):
            raise UserError(f"backlash and tick must be at least 0, not {self.backlash} and {self.tick}")
        if self.backlash and (model.actuator_biastype != mujoco.mjtBias.mjBIAS_AFFINE).any():
            raise UserError("backlash needs position actuators")
        if self != Motors() and not drives_joints(model):
            raise UserError("the motor model needs each actuator to drive one hinge or slide joint")
        if self.no_load_speed is None:
            return
        if len(self.no_load_speed) != model.nu or not all(speed > 0 for speed in self.no_load_speed):
            raise UserError(f"no_load_speed needs a positive speed for each of the {model.nu} actuators")
        if not model.actuator_forcelimited.all():
            raise UserError("a torque limit that falls with speed needs a forcerange on every actuator")


def drives_joints(model: mujoco.MjModel) -> bool:
    """Return whether each actuator drives one hinge or slide joint."""
    scalar = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
    return len(model.actuator_trntype) == model.nu and all(
        kind == int(mujoco.mjtTrn.mjTRN_JOINT) and int(model.jnt_type[joint]) in scalar
        for kind, joint in zip(model.actuator_trntype.tolist(), model.actuator_trnid[:, 0])
    )
