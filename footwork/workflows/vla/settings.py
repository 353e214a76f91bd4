"""The settings of the commands that make a base file: `imitate`, and `finetune` by flow or DAgger."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from footwork.formats.dataset.units import Units
from footwork.formats.policy_file import FOLLOW_STEPS
from footwork.formats.settings import Settings
from footwork.formats.vla.text_encoder import DEFAULT_ENCODER
from footwork.policies.bases.opening import SHIPPED_TASK
from footwork.policies.vla.dagger import DaggerSettings
from footwork.policies.vla.flow_ppo import FlowSettings
from footwork.policies.vla.imitation import ImitationSettings


def _pairs(cameras: tuple[str, ...]) -> tuple[str, ...]:
    if not all(all(pair.partition("=")) for pair in cameras):
        raise ValueError("write each camera as OURS=THEIRS, such as scene=front")
    return cameras


CameraNames = Annotated[tuple[str, ...], AfterValidator(_pairs)]


class ImitateSettings(ImitationSettings):
    """The settings of `footwork imitate`."""

    task: str = SHIPPED_TASK
    """It names the robot, and `footwork eval` runs the base on it: a name, or FILE.py:FUNCTION. By default,
    the named task that `footwork demos` recorded the first dataset on."""
    more_tasks: tuple[str, ...] = ()
    """Any FILE.py:FUNCTION that another of the datasets was recorded on."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""
    episodes: PositiveInt | None = None
    """Use only this many of each dataset's first episodes."""
    cameras: CameraNames = ()
    """Other names for datasets' cameras, as OURS=THEIRS, such as scene=front. The base has the first's."""
    render: bool = True
    """Render simulated datasets anew, with labels of where things are, in place of their recorded images."""
    paraphrases: NonNegativeInt = 2000
    """The number of other instructions to train on for each simulated dataset, if its task offers them."""
    follow_steps: PositiveInt = FOLLOW_STEPS
    """The control steps for which a chunk is followed, before the base looks again."""
    units: Units | None = None
    """The units of the datasets' joints, unless they are certainly degrees. range is -100 to 100, which was
    LeRobot's default up to version 0.4.3."""
    calibration: Path | None = None
    """LeRobot's calibration file of the real arm that was recorded, which scales the gripper and range."""
    text_encoder: str = DEFAULT_ENCODER
    """A Hugging Face model or a folder, with tokenizer.json and onnx/model.onnx. It stays frozen."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """The random seed."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads; by default, one for each core."""
    device: str = "cpu"
    """Where it trains: cpu, cuda or cuda:N."""


class TuningSettings(Settings):
    """The settings of `footwork finetune --method flow` and `--method dagger`."""

    method: Literal["flow", "dagger"] = "dagger"
    """flow is PPO on the task's reward. dagger imitates a teacher in the base's own states."""
    task: str = ""
    more_tasks: tuple[str, ...] = ()
    """Further tasks that the same base learns at the same time. The --env flags change all of them."""
    base: str = ""
    """A base file from `footwork imitate`, its folder, or shipped. Its encoders stay frozen."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""
    teacher: tuple[str, ...] = ()
    """For dagger, one for each task: expert, a policy, a residual or a base of any kind. By default it is
    the expert or, with --demos, none."""
    demos: tuple[Path, ...] = ()
    """For dagger: datasets to learn from. Of one with the column `intervention`, it takes the takeovers."""
    cameras: CameraNames = ()
    """The base's names for those datasets' cameras, as OURS=THEIRS, such as scene=front."""
    units: Units | None = None
    """The joints' units in those from a real arm, unless they are certainly degrees."""
    calibration: Path | None = None
    """LeRobot's calibration file of that arm."""
    steps: PositiveInt | None = None
    """Control steps in which the base drives. By default, 2,000,000 for flow and 200,000 for dagger, for
    each task."""
    envs: int = Field(default=128, ge=1, le=65_536)
    """Environments for each task. An iteration plays one episode in each."""
    follow_steps: PositiveInt | None = None
    """The control steps for which a chunk is followed. By default, what the base's file says."""
    backend: str | None = None
    """The simulator, if not the task's own."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """The random seed."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads; by default, one for each core."""
    flow: FlowSettings = FlowSettings()
    """The hyperparameters of flow."""
    dagger: DaggerSettings = DaggerSettings()
    """The hyperparameters of dagger."""
