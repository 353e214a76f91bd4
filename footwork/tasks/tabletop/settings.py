"""The settings that tasks on a table share, and the domain randomization that they ask for."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from footwork.formats.settings import Amounts, Delays, Factors, Formerly, Settings
from footwork.physics import Parameter
from footwork.tasks import randomization as dr
from footwork.tasks.actuation import Control
from footwork.tasks.tabletop.arm import Arm
from footwork.tasks.vision.looks.settings import VisualSettings


class ArmRandomization(dr.MotorRandomization):
    """Domain randomization of an arm. Ranges are uniform, and drawn for each episode."""

    link_mass: Factors = (0.85, 1.15)
    """Factor on each body's mass."""
    payload_kg: Amounts = (0.0, 0.04)
    """Mass added to the gripper, such as a camera's."""
    kp: Factors = (0.7, 2.0)
    """One factor on the servos' stiffness. Wide, since its physical value is not published."""
    kd: Factors = (0.8, 1.4)
    strength: Factors = (0.9, 1.3)
    armature: Factors = (0.7, 1.3)
    damping: Factors = (0.5, 3.0)
    joint_friction: Factors = (0.5, 1.5)
    action_delay_s: Delays = (0.0, 0.04)
    encoder_offset_rad: NonNegativeFloat = 0.01
    joint_pos_noise: NonNegativeFloat = 0.001


class TabletopRandomization(VisualSettings, ArmRandomization):
    """Domain randomization of the arm, the items, the tracker and the cameras."""

    object_mass: Factors = (0.5, 2.0)
    """Factor on each item's mass."""
    friction: Factors = (0.6, 1.4)
    """Factor on the friction coefficient of 0.8, for the fingers, the items and the table."""
    grasp_slip_m_s: Annotated[Factors, Formerly((0.0, 0.0))] = (0.0, 0.0)
    """The speed at which a carried item creeps down out of the fingers. Try up to 0.04."""
    object_pos_noise: NonNegativeFloat = 0.003
    """Half-width of the tracker's position noise, in metres."""
    object_pos_bias: NonNegativeFloat = 0.002
    """Half-width of the tracker's position bias, in metres."""
    object_yaw_noise: NonNegativeFloat = 0.1
    """Half-width of the tracker's yaw noise, in radians."""
    object_dropout: float = Field(default=0.1, ge=0, le=1)
    """The fraction of the time for which the tracker has lost an object."""
    object_delay_s: Annotated[Delays, Formerly((0.0, 0.0))] = (0.0, 0.0)
    """The tracker's latency, of up to one control step. A camera's is 0.03 to 0.1 s."""


ActionKind = Literal["end_effector", "pose", "joint"]


class TabletopSettings(Settings):
    """The settings of a task on a table."""

    randomization: TabletopRandomization = TabletopRandomization()
    """Domain randomization."""
    control: Control = Control()
    actions: ActionKind = "end_effector"
    """What the policy moves: the position and yaw of a hand that points down, its pose, or each joint."""
    reward: Literal["shaped", "sparse"] = "shaped"
    """The sparse reward is given only while the task is solved."""
    episode_s: float = Field(default=7.0, gt=0, le=86_400)
    """The length of an episode, in seconds."""


def arm_randomizers(arm: Arm, r: ArmRandomization) -> dict[str, dr.Randomizer]:
    """The domain randomization of an arm's links, servos and encoders."""
    return {
        "link_mass": dr.Scale(Parameter.BODY_MASS, r.link_mass),
        "payload": dr.Shift(Parameter.BODY_MASS, r.payload_kg, arm.link),
        **dr.motor_randomizers(r, shared_kp=True),
    }
