"""Loads a LeRobot policy, and stops where LeRobot would carry on without weights or statistics."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.processor import NormalizerProcessorStep, UnnormalizerProcessorStep
from lerobot.utils.constants import HF_LEROBOT_HOME

from footwork.errors import UserError, one_line
from footwork.formats.dataset.layout import Info, read_info
from footwork.formats.vla.base import BaseFailure

_PROCESSORS = ("policy_preprocessor.json", "policy_postprocessor.json")
_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
_NO_WEIGHTS = "Could not load state dict"
"""What the pi0 family prints before it returns a model with random weights."""


@contextmanager
def explained(what: str, remedy: str) -> Iterator[None]:
    """Turn any error into one line, since LeRobot's many policies share no type of exception."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise BaseFailure(f"{what} ({type(error).__name__}: {one_line(error)}); {remedy}") from error


def load_config(folder: Path, device: str, name: str) -> Any:
    """Load a policy's configuration, for a device."""
    with explained(f"the device {device!r} cannot be used", "choose another, such as cpu"):
        torch.zeros(1, device=device).cpu()
    with explained(f"cannot read the config.json of {name}", "give a policy that LeRobot saved"):
        config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device}"])
    if config.use_peft:
        raise BaseFailure(f"{name} is a PEFT adapter; merge it into its base model, and save that")
    if hasattr(config, "pretrained_backbone_weights"):
        config.pretrained_backbone_weights = None  # a download that the policy's own weights would replace
    return config


def load_processors(folder: Path, config: Any, name: str) -> tuple[Any, Any]:
    """Load a policy's preprocessor and postprocessor."""
    if missing := [file for file in _PROCESSORS if not (folder / file).is_file()]:
        raise BaseFailure(
            f"{name} has no {missing[0]}, and so no normalization statistics; save its processors beside it, "
            "or convert an old policy with LeRobot's migrate_policy_normalization"
        )
    with explained(
        f"cannot load the processors and normalization statistics of {name}", "copy the whole folder again"
    ):
        overrides = {"device_processor": {"device": config.device}}
        return tuple(make_pre_post_processors(config, str(folder), preprocessor_overrides=overrides))


def load_policy(folder: Path, config: Any, name: str) -> Any:
    """Load a policy with all of its weights, frozen."""
    printed = io.StringIO()
    with (
        explained(f"cannot load the weights of {name}", "check its files, and that lerobot is up to date"),
        redirect_stdout(printed),  # standard output may be reserved for JSON
    ):
        policy = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
        if _NO_WEIGHTS in printed.getvalue():
            raise OSError(_NO_WEIGHTS + printed.getvalue().partition(_NO_WEIGHTS)[2].partition("\n")[0])
    return policy.eval().requires_grad_(False)


def normalizers(pipeline: Any) -> list[Any]:
    """The steps of a processor that normalize, or undo it."""
    return [x for x in pipeline.steps if isinstance(x, NormalizerProcessorStep | UnnormalizerProcessorStep)]


def require_statistics(pipeline: Any, config: Any, keys: Sequence[str], name: str) -> None:
    """Refuse a key without statistics, which LeRobot would skip: motors would get normalized actions."""
    steps = normalizers(pipeline)
    if not steps and any(step.state_dict() for step in pipeline.steps):
        return  # a policy that normalizes in a step of its own
    for key in keys:
        kind = (config.input_features | config.output_features)[key].type
        needed = _STATISTICS.get(config.normalization_mapping.get(kind, "IDENTITY"))
        if needed and not any(_normalizes(step, key, kind) for step in steps):
            held = sorted({stored for step in steps for stored in step.stats})
            raise BaseFailure(
                f"{name} lacks the normalization statistics ({', '.join(needed)}) of {key!r}, and has "
                f"entries for: {', '.join(held) or 'nothing'}; fine-tune it on a dataset of this robot, "
                "or save its processors again with that dataset's statistics"
            )


def _normalizes(step: Any, key: str, kind: Any) -> bool:
    stored, needed = step.state_dict(), _STATISTICS.get(step.norm_map.get(kind, "IDENTITY"))
    if needed is None or key not in step.features:
        return False
    return all(f"{key}.{name}" in stored and stored[f"{key}.{name}"].isfinite().all() for name in needed)


def training_dataset(folder: Path) -> Info | None:
    """The description of the policy's dataset, if that is on this computer. The policy has no rate itself."""
    try:
        dataset = json.loads((folder / "train_config.json").read_bytes())["dataset"]
        return read_info(Path(dataset.get("root") or HF_LEROBOT_HOME / dataset["repo_id"]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
