"""A training run's settings, and the task that they describe."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, create_model, model_validator

from footwork import robots
from footwork.errors import UserError
from footwork.formats.settings import Formerly, Settings, overrides
from footwork.formats.vla.base import Base
from footwork.policies.algorithms.base import Trainer
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.networks import named
from footwork.policies.registry import learner_for
from footwork.tasks import registry
from footwork.tasks.pixels import on_pixels
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.residual import ResidualSettings
from footwork.tasks.settings import FileName, TaskSettings
from footwork.tasks.task import Task
from footwork.workflows.loading import base_for, make_task, on_base
from footwork.workflows.training import deprecated_g1


def _exponent(value: Any) -> Any:
    spelt = isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?[eE]\+?\d+", value)
    return float(value) if spelt else value


def absolute(source: str) -> str:
    """Resolve a path that exists, so that a run can resume from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if source and os.path.exists(path) else source  # noqa: PTH110 (it never raises)


def _robot(source: Any) -> Any:
    return robots.located(source) if isinstance(source, Path | str) else source


def _function(source: Any) -> Any:
    return named(source) if callable(source) else source


Count = Annotated[int, Field(gt=0), BeforeValidator(_exponent)]
_Guide = Annotated[FileName, Field(min_length=1), BeforeValidator(_function), AfterValidator(absolute)]


class Variant(NamedTuple):
    """Whether a run learns from pixels, and whether it has a guide. Each brings settings of its own."""

    pixels: bool = False
    guided: bool = False

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Variant":
        """Read it from settings that have not been validated."""
        return Variant(values.get("pixels") not in (None, False), values.get("guide") is not None)


class WarmStartSettings(Settings):
    """How a run goes on from the policy that --init names."""

    critic_warmup_steps: Annotated[NonNegativeInt, BeforeValidator(_exponent)] | None = None
    """Steps for which the actor is held while the critic learns. By default, what the discount calls for."""
    actor_lr_fraction: float = Field(default=1.0, gt=0, le=1)
    """A factor on the actor's updates. Lower it if the policy gets worse before it gets better."""
    std: float | None = Field(default=None, gt=0, le=1)
    """PPO's first standard deviation of actions. By default a checkpoint's, or else half of initial_std."""
    schedule_steps: Annotated[NonNegativeInt, BeforeValidator(_exponent)] | None = None
    """The step count that the task's ramps go on from; 0 restarts them. By default, where they had got to."""


class TrainSettings(Settings):
    """Everything that a training run depends on."""

    task: str
    """The task: a name from `footwork list`, FILE.py:FUNCTION, gym:ID or isaaclab:ID."""
    algo: str
    """The learner; `footwork list` names them."""
    backend: str = "lanes"
    """The physics backend; `footwork list` names them. The task sets the default."""
    robot: Annotated[FileName, BeforeValidator(_robot)] | None = None
    """A robot in place of the task's own: a built-in one, an imported one's folder, or a Menagerie name."""
    init: Annotated[FileName, Field(min_length=1), AfterValidator(absolute)] | None = None
    """Start from this policy: a run's folder, a checkpoint, a policy file, a task's name for its shipped
    policy, or hf://OWNER/NAME."""
    demos: Annotated[Annotated[FileName, AfterValidator(absolute)] | None, Formerly(None)] = None
    """A dataset from `footwork demos`, to seed the replay buffer of sac or td3 with."""
    pixels: Annotated[tuple[str, ...] | None, Formerly(None)] = None
    """Learn from the images of these cameras, or of all if none is named, and with no object tracker."""
    guide: Annotated[_Guide | None, Formerly(None)] = None
    """A policy whose actions the actor also imitates: a task's name for its shipped policy, or anything that
    `footwork finetune --base` takes."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """The random seed of the environments and the learner."""
    steps: Count
    """Environment steps, summed over the environments. Such as 4000000 or 4e6."""
    envs: Count
    """The number of parallel environments."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads for the physics and the learner; by default, one for each core."""
    device: str = "cpu"
    """The device of the learner, and of a GPU backend: cpu, cuda or cuda:N."""
    compiled: bool = True
    """Let lanes compile the task's whole step. By default, unless the run is too short to gain by it."""
    checkpoint_steps: Annotated[Count, SCHEDULE] = 1_000_000
    """Steps between checkpoints. By default it scales with --steps."""
    checkpoint_minutes: float = Field(default=5.0, gt=0)
    """Also save a checkpoint when this long has passed since the last."""
    keep_checkpoints: Count = 3
    """How many of the newest checkpoints are kept."""
    log_steps: Annotated[Count, SCHEDULE] = 20_000
    """Steps between points in the TensorBoard logs. By default it scales with --steps."""
    wandb: str | None = None
    """Also log to this Weights & Biases project."""
    warm_start: WarmStartSettings = WarmStartSettings()
    """How the run goes on from --init."""
    learner: Settings
    """The learner's hyperparameters."""
    env: Settings | None
    """The task's own settings. A task that is given as an object has none."""
    _on_deprecated_g1: bool = False
    """Whether the run's task object trained on that model, which its settings cannot say."""

    @model_validator(mode="before")
    @classmethod
    def _cameras_as_names(cls, given: Any) -> Any:
        """Python and settings files may say True for all cameras, or give one name."""
        if not (isinstance(given, Mapping) and isinstance(pixels := given.get("pixels"), bool | str)):
            return given
        return {**given, "pixels": (pixels,) if isinstance(pixels, str) else () if pixels else None}

    @property
    def variant(self) -> Variant:
        """Whether the run learns from pixels, and whether it has a guide."""
        return Variant(self.pixels is not None, self.guide is not None)

    @property
    def learner_class(self) -> type[Trainer]:
        """The class of the run's learner."""
        return learner_for(self.algo, **self.variant._asdict())

    @property
    def is_external(self) -> bool:
        """Whether the run trains on a Gymnasium or Isaac Lab environment."""
        return self.env is not None and registry.is_external(self.task)


class GuidedSettings(TrainSettings):
    """The settings of a run that has a guide."""

    base_settings: BaseSettings = BaseSettings()
    """How to open a guide that footwork did not train."""


class FinetuneSettings(TrainSettings):
    """The settings of a run that trains a residual on a frozen base policy."""

    pixels: Annotated[None, Formerly(None)] = Field(default=None, repr=False)
    """Only `footwork train` takes it."""
    guide: Annotated[None, Formerly(None)] = Field(default=None, repr=False)
    """Only `footwork train` takes it."""
    base: Annotated[FileName, AfterValidator(absolute)] = ""
    """A base file, a policy file or their folder, a plain ONNX file, FILE.py:FUNCTION, a LeRobot policy's
    folder or hub name, ws://HOST:PORT, or shipped."""
    residual: ResidualSettings = ResidualSettings()
    """The residual's observations and bounds."""
    base_settings: BaseSettings = BaseSettings()
    """How to open a base that footwork did not train."""


def short_flags(env: Settings | None) -> tuple[str, ...]:
    """Return the task's settings that may be given without the prefix `env.`."""
    return env.short_flags if isinstance(env, TaskSettings) else ()


def is_imported(robot: Any) -> bool:
    """Whether a `robot` setting names one that is not built in."""
    return isinstance(robot, str) and robot not in robots.ROBOTS


def differences(settings: Settings, base: Settings) -> dict[str, tuple[Any, Any]]:
    """Return the settings that differ, by dotted keys: the value in `base`, and that in `settings`."""
    new, old = (overrides.flatten(s.model_dump(mode="json")) for s in (settings, base))
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def cannot_change(key: str, old: Any, new: Any) -> UserError:
    """Return the error for a setting that a resumed run must keep."""
    return UserError(
        f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
        "change only --steps, --threads or --device, or start a new run"
    )


def build_task(settings: TrainSettings, given: Task | None = None, base: Base | None = None) -> Task:
    """Build the run's task. One that was trained as an object has to be `given` again."""
    task = given or plain_task(settings)
    if given and settings._on_deprecated_g1:
        task = deprecated_g1.put_into(task)
    if settings.pixels is not None:
        return on_pixels(task, settings.pixels)
    if given or not isinstance(settings, FinetuneSettings):
        return task
    base = base or base_for(task.robot, settings.base, settings.base_settings, task.control_dt)
    return on_base(task, base, settings.residual, settings.base_settings)


def plain_task(settings: TrainSettings) -> Task:
    """Build the run's task without any base policy."""
    if settings.env is None:
        raise UserError(f"the task {settings.task!r} was made in Python; pass that object as `task`")
    return make_task(settings.task, settings.env, settings.robot, settings.seed)


@cache
def specialized(kind: type[TrainSettings], learner: type, env: type) -> type[TrainSettings]:
    """Make the settings class for one learner and one task, so that their fields are checked and saved."""
    fields: dict[str, Any] = {
        name: (cls, Field(description=TrainSettings.model_fields[name].description))
        for name, cls in (("learner", learner), ("env", env))
    }
    if env is Settings:  # a task with no settings gives no key to make this from
        fields["env"] = (Settings, Settings())
    return create_model("TrainSettings", __base__=kind, **fields)
