"""From a dataset to a base file."""

import itertools
import logging
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.atomic import write_bytes
from footwork.formats.lerobot_units import Units
from footwork.formats.policy_file import Language, Training
from footwork.formats.text_encoder import DEFAULT_ENCODER, TextEncoder
from footwork.physics import available_cores
from footwork.policies.frames import Frames
from footwork.policies.imitation import Imitation, ImitationSettings
from footwork.policies.threads import torch_threads
from footwork.policies.triton_import import import_triton_safely
from footwork.sim2real.base_export import export_base
from footwork.sim2real.export import describe
from footwork.tasks import registry
from footwork.workflows import machine
from footwork.workflows.command_line import flags_for
from footwork.workflows.imitation_checkpoint import ImitationCheckpoint, saved_settings
from footwork.workflows.logs import Logs
from footwork.workflows.progress import Progress
from footwork.workflows.residuals import arm_of
from footwork.workflows.run_folder import RunFolder
from footwork.workflows.settings import differences

log = logging.getLogger(__name__)

LOG_UPDATES, CHECKPOINT_UPDATES = 50, 200
FREE_ON_RESUME = ("threads", "device")
COMPARED_VIEWS = 64
MOST_STORED_WORDINGS = 200


class ImitateSettings(ImitationSettings):
    task: str = "so101-pick"
    """It names the robot, and is what `footwork eval` runs the base on."""
    episodes: PositiveInt | None = None
    """Use only the first so many."""
    units: Units = "degrees"
    """Those of the dataset's joints. LeRobot's own are degrees, or range for -100 to 100."""
    text_encoder: str = DEFAULT_ENCODER
    """A Hugging Face model or a folder, with tokenizer.json and onnx/model.onnx. It stays frozen."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    threads: int | None = Field(default=None, ge=1, le=1024)
    """By default, one for each core."""
    device: str = "cpu"
    """cpu, cuda or cuda:N."""


@dataclass(frozen=True)
class Imitated:
    folder: Path
    base: Path
    episodes: int
    updates: int
    seconds: float
    loss: float


def imitate(
    dataset: Path | str,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    progress: bool = True,
    **changes: Any,
) -> Imitated:
    """Train the built-in VLA on a LeRobot dataset. `changes` are fields of `ImitateSettings`.

    Ctrl-C ends the training early, and what has been learnt by then is exported. `resume` goes on with
    such a run, or with one that was killed.
    """
    from footwork.formats.dataset import Dataset

    began, settings = (
        time.monotonic(),
        _resumed(out, changes) if resume else overrides.apply(ImitateSettings(), changes),
    )
    task, device = registry.make(settings.task), machine.find_device(settings.device)
    folder = None if out is None else RunFolder(Path(out))
    if folder and not resume:
        folder.check_free()
    data = Dataset(Path(dataset), arm_of(task.robot), settings.units)
    encode, side = TextEncoder(settings.text_encoder), settings.network.image_size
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
        log.info(
            "imitating %d episodes of %d steps in all, in %s", frames.episodes, len(frames.instruction_ids), folder.path
        )
        losses = _learn(learning, saved, Logs(folder.logs, len(learning.losses)), progress)
        net = learning.net.cpu().requires_grad_(False).eval()
        if not np.isfinite(losses[-1]):
            raise UserError("the training diverged, so nothing was exported; lower --learning-rate")

        stock = task.instructions.stock if task.instructions else ()
        wordings = list(dict.fromkeys([*stock, *frames.instructions]))[:MOST_STORED_WORDINGS]
        stored = dict(zip(wordings, encode(wordings).astype(float).round(7).tolist()))
        command = ["footwork", "imitate", Path(dataset).name, *flags_for(settings, ImitateSettings())]
        training = Training(
            command=shlex.join(command),
            seed=settings.seed,
            steps=len(losses),
            learner="imitate",
            task_settings={},
        )
        language = Language(encoder=settings.text_encoder, embeddings=stored)
        info = describe(task, training, []).model_copy(
            update={"control_dt": 1 / data.fps, "commands": (), "language": language}
        )
        rows = torch.linspace(0, len(frames.instruction_ids) - 1, COMPARED_VIEWS).long()
        images = {camera: x[rows] for camera, x in frames.images.items()}
        contents = export_base(net, info, frames.joint_pos[rows], embeddings[frames.instruction_ids[rows]], images)
        write_bytes(folder.base, contents)
        if len(losses) == settings.all_updates:
            saved.path.unlink(missing_ok=True)
        else:
            again = ["footwork", "imitate", str(dataset), "--out", str(folder.path), "--resume"]
            log.info("stopped at update %d; to go on: %s", len(losses), shlex.join(again))
    seconds, loss = time.monotonic() - began, float(np.mean(losses[-LOG_UPDATES:]))
    return Imitated(folder.path, folder.base, frames.episodes, len(losses), seconds, loss)


def _resumed(out: Path | str | None, changes: dict[str, Any]) -> ImitateSettings:
    saved = overrides.apply(ImitateSettings(), saved_settings(out))
    settings = overrides.apply(saved, changes)
    for key, (old, new) in differences(settings, saved).items():
        if key not in FREE_ON_RESUME:
            raise UserError(
                f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
                "change only --threads or --device, or start a new run"
            )
    return settings


def _learn(learning: Imitation, saved: ImitationCheckpoint, logs: Logs, progress: bool) -> list[float]:
    losses, total = learning.losses, learning.settings.all_updates
    with machine.stop_requests() as stop, Progress(len(losses), total, shown=progress) as bar:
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
