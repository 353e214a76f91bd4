"""`imitate` with the first release's VLA, for its unfinished runs and for the flags that only it has."""

import itertools
import logging
import shlex
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from footwork import robots
from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint, DamagedCheckpoint
from footwork.formats.dataset.layout import recorded_task
from footwork.formats.dataset.units import Units
from footwork.formats.files import write_bytes
from footwork.formats.policy_file import Language, PolicyInfo, Training
from footwork.formats.settings import overrides
from footwork.formats.vla.text_encoder import DEFAULT_ENCODER, TextEncoder
from footwork.physics import available_cores
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases.opening import SHIPPED_TASK
from footwork.policies.distributed import find_device
from footwork.policies.vla.triton_import import import_triton_safely
from footwork.retired.imitation import Frames, Imitation, ImitationSettings
from footwork.retired.vla import export_base
from footwork.sim2real.export import describe
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.loading import arm_of
from footwork.workflows.training.checkpoints import as_arrays, as_tensors
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.monitoring import Logs, Progress, stop_requests
from footwork.workflows.training.provenance import flags_for
from footwork.workflows.training.settings import is_imported
from footwork.workflows.vla import resuming
from footwork.workflows.vla.imitate import Imitated, task_of

log = logging.getLogger(__name__)

LOG_UPDATES, CHECKPOINT_UPDATES = 50, 200
FREE_ON_RESUME = resuming.FREE_ON_RESUME
COMPARED_VIEWS = 64
MAX_STORED_INSTRUCTIONS = 200
CHECKPOINT_NAME = f"imitation{checkpoint.SUFFIX}"


class ImitateSettings(ImitationSettings):
    """The settings of `footwork imitate`."""

    task: str = SHIPPED_TASK
    """It names the robot, and `footwork eval` runs the base on it: a name, or FILE.py:FUNCTION. A dataset
    from `footwork demos` on a named task takes that task."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""
    episodes: PositiveInt | None = None
    """Use only this many of the dataset's first episodes."""
    units: Units | None = None
    """The units of the dataset's joints, unless they are certainly degrees. range is -100 to 100, which was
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


def imitate(
    dataset: Path | str,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    progress: bool = True,
    **changes: Any,
) -> Imitated:
    """Train the first release's VLA on one dataset. `changes` are fields of this `ImitateSettings`."""
    from footwork.formats.dataset import Dataset

    began, given = time.monotonic(), changes.get("task")
    if given is not None:
        changes["task"] = given.name if isinstance(given, Task) else registry.named(given)
    elif not resume:
        changes["task"] = task_of(Path(dataset))
    if changes.get("robot") is not None:
        changes["robot"] = robots.located(changes["robot"])
    settings = _resumed(out, changes) if resume else overrides.apply(ImitateSettings(), changes)
    task = given if isinstance(given, Task) else registry.make(settings.task, robot=settings.robot)
    device = find_device(settings.device)
    folder = None if out is None else RunFolder(Path(out))
    if folder and not resume:
        folder.check_free()
    data = Dataset(Path(dataset), arm_of(task.robot), settings.units, settings.calibration)
    encode = TextEncoder(settings.text_encoder, download="text_encoder" in changes)
    side = settings.network.image_size
    episodes = itertools.islice(data.episodes((side, side)), settings.episodes)
    frames = Frames(episodes, settings.network.chunk)
    embeddings = torch.from_numpy(encode(frames.instructions))

    folder = folder or RunFolder.fresh(f"{task.name}-base")
    import_triton_safely()  # torch's optimizers import it
    learning = Imitation(frames, embeddings, settings, seed=settings.seed, device=device)
    saved = ImitationCheckpoint(folder, learning)
    with folder.held(), torch_threads(settings.threads or available_cores()):
        if resume:
            saved.restore()
        else:
            folder.check_free()
        folder.begin(settings.model_dump(mode="json"))
        steps = len(frames.joint_pos)
        log.info("imitating %d episodes of %d steps in all, in %s", frames.episodes, steps, folder.path)
        losses = _learn(learning, saved, Logs(folder.logs, len(learning.losses)), progress)
        if not np.isfinite(losses[-1]):
            raise UserError("the training diverged, so nothing was exported; lower --learning-rate")

        command = ["footwork", "imitate", Path(dataset).name, *flags_for(settings, ImitateSettings())]
        command += [] if {"--tries", "--opening-updates"} & set(command) else ["--tries", str(settings.tries)]
        training = Training(
            command=shlex.join(command),
            seed=settings.seed,
            steps=len(losses),
            learner="imitate",
            task_settings=None if isinstance(given, Task) else {},
            imported_robot=is_imported(settings.robot) or None,
        )
        stock = task.instructions.stock if task.instructions else ()
        texts = list(dict.fromkeys([*stock, *frames.instructions]))[:MAX_STORED_INSTRUCTIONS]
        stored = dict(zip(texts, encode(texts).astype(float).round(7).tolist()))
        own = {
            "control_dt": 1 / data.fps,
            "commands": (),
            "language": Language(encoder=settings.text_encoder, embeddings=stored),
        }
        if recorded_task(Path(dataset)) != task.name:  # its cameras may have been anywhere
            own["cameras"] = {}
        write_bytes(folder.base, _base_file(learning, describe(task, training, []).model_copy(update=own)))
        if len(losses) == settings.all_updates:
            saved.path.unlink(missing_ok=True)
        else:
            again = ["footwork", "imitate", str(dataset), "--out", str(folder.path), "--resume"]
            again += ["--task", registry.as_given(settings.task)] if ":" in settings.task else []
            log.info("stopped at update %d; to go on: %s", len(losses), shlex.join(again))
    seconds, loss = time.monotonic() - began, float(np.mean(losses[-LOG_UPDATES:]))
    return Imitated(folder.path, folder.base, frames.episodes, len(losses), seconds, loss)


def _base_file(learning: Imitation, info: PolicyInfo) -> bytes:
    frames, net = learning.frames, learning.net.cpu().requires_grad_(False).eval()
    rows = torch.linspace(0, len(frames.joint_pos) - 1, COMPARED_VIEWS).long()
    images = {camera: x[rows] for camera, x in frames.images.items()}
    embeddings = learning.embeddings[frames.instruction_ids[rows]]
    return export_base(net, info, frames.joint_pos[rows], embeddings, images)


def _resumed(out: Path | str | None, changes: dict[str, Any]) -> ImitateSettings:
    return resuming.unchanged(overrides.apply(ImitateSettings(), saved_settings(out)), changes)


def _learn(learning: Imitation, saved: "ImitationCheckpoint", logs: Logs, progress: bool) -> list[float]:
    losses, total = learning.losses, learning.settings.all_updates
    with stop_requests() as stop, Progress(len(losses), total, shown=progress) as bar:
        for _ in learning.train():
            done, stopping = len(losses), stop.is_set()
            if done % LOG_UPDATES == 0:
                logs.write(done, {"imitation/loss": float(np.mean(losses[-LOG_UPDATES:]))})
            if stopping or done == total or done % CHECKPOINT_UPDATES == 0:
                saved.save()
            bar.update(done, None)
            if stopping:
                break
    return losses


def saved_settings(out: Path | str | None) -> dict[str, Any]:
    """The settings of the unfinished run in `out`."""
    values = resuming.unfinished(out, CHECKPOINT_NAME, "opening_updates", "imitation")
    if out is not None and Path(out, CHECKPOINT_NAME).exists():
        with _naming_the_remedy():
            return Checkpoint(Path(out, CHECKPOINT_NAME)).settings
    return values


class ImitationCheckpoint:
    """The one checkpoint of an unfinished run. It is not under checkpoints/, as it exports no policy."""

    def __init__(self, folder: RunFolder, learning: Imitation) -> None:
        self.path, self._learning, frames = folder.path / CHECKPOINT_NAME, learning, learning.frames
        data: list[Tensor] = [
            frames.joint_pos,
            frames.chunks,
            frames.instruction_ids,
            *frames.images.values(),
        ]
        self._data = {
            "instructions": frames.instructions,
            "crc32": [zlib.crc32(x.contiguous().numpy().data) for x in data],
        }

    def save(self) -> None:
        """Write the checkpoint."""
        state = {"imitation": as_arrays(self._learning.state_dict()), "data": self._data}
        checkpoint.save(self.path, self._learning.settings.model_dump(mode="json"), state)

    def restore(self) -> None:
        """Load the checkpoint. A run that died before its first one starts again."""
        if not self.path.exists():
            return
        with _naming_the_remedy():
            state = Checkpoint(self.path).read()
        if state["data"] != self._data:
            raise UserError(f"{self.path} was trained on other demonstrations; give the same dataset")
        self._learning.load_state_dict(as_tensors(state["imitation"]))


@contextmanager
def _naming_the_remedy() -> Iterator[None]:
    try:
        yield
    except DamagedCheckpoint as error:
        raise DamagedCheckpoint(
            error.path, "delete it and any base.onnx, and --resume starts again"
        ) from error
