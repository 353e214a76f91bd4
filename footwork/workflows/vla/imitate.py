"""Behaviour cloning: from datasets to a base file."""

import itertools
import logging
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats import checkpoint
from footwork.formats.dataset.layout import SOURCE_SETTINGS, recorded_settings, recorded_task
from footwork.formats.files import write_bytes
from footwork.formats.policy_file import Language, PolicyInfo, Training
from footwork.formats.settings import Settings, file, overrides
from footwork.formats.state_demos import holds_state_demos
from footwork.formats.vla.text_encoder import TextEncoder, principal_projection, projected
from footwork.physics import available_cores
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases.opening import SHIPPED_TASK
from footwork.policies.distributed import find_device
from footwork.policies.vla.imitation import Imitation
from footwork.policies.vla.triton_import import import_triton_safely
from footwork.sim2real.export import describe
from footwork.sim2real.export.vla import export_base
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.loading import arm_of
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.provenance import flags_for
from footwork.workflows.training.settings import is_imported
from footwork.workflows.vla import resuming
from footwork.workflows.vla.labelling import things_of
from footwork.workflows.vla.settings import ImitateSettings
from footwork.workflows.vla.sources import Recorded, Simulated, adapted

if TYPE_CHECKING:
    from footwork.formats.dataset import Dataset

log = logging.getLogger(__name__)

COMPARED_VIEWS = 32
MAX_STORED_INSTRUCTIONS = 100
CHECKPOINT_NAME = f"imitation{checkpoint.SUFFIX}"
FIRST_RELEASE_ONLY = ("tries", "opening_updates")
"""Settings that only the first release's VLA has. A run with one of them trains that."""


@dataclass(frozen=True)
class Imitated:
    """The result of `imitate`."""

    folder: Path
    base: Path
    episodes: int
    updates: int
    seconds: float
    loss: float


def imitate(
    dataset: Path | str | Sequence[Path | str],
    *,
    out: Path | str | None = None,
    resume: bool = False,
    progress: bool = True,
    **changes: Any,
) -> Imitated:
    """Train the built-in VLA on LeRobot datasets, by behaviour cloning, and export it as a base file.

    `changes` are fields of `ImitateSettings`, of which `task` may also be a task object. Ctrl-C ends the
    training early and exports what there is. `resume` goes on with such a run, or with one that was killed.
    Demonstrations on a Gymnasium environment give an MLP instead, and take the fields of `CloningSettings`.
    """
    paths = [Path(dataset)] if isinstance(dataset, str | os.PathLike) else [Path(x) for x in dataset]
    is_from_state, is_older = (
        any(map(holds_state_demos, paths)),
        _is_first_release(out if resume else None, changes),
    )
    if not paths or (len(paths) > 1 and (is_from_state or is_older)):
        raise UserError("give one dataset, or several of a robot's without --tries and --opening-updates")
    if is_from_state:
        from footwork.workflows.vla.gym_demos import clone  # Gymnasium is slow to import

        if resume:
            raise UserError("cloning from state keeps no checkpoint; leave out --resume")
        return clone(paths[0], None if out is None else Path(out), changes)
    if is_older:
        from footwork.retired import imitating

        log.warning("with the stage of --tries and --opening-updates, this trains the older, smaller VLA")
        return imitating.imitate(paths[0], out=out, resume=resume, progress=progress, **changes)

    began, given = time.monotonic(), changes.get("task")
    settings = _settings(paths[0], out, resume, changes)
    folder = None if out is None else RunFolder(Path(out))
    if folder and not resume:
        folder.check_free()
    tasks = [_task_for(path, settings, given, is_first=not i) for i, path in enumerate(paths)]
    datasets, device = _opened(paths, tasks[0][0], settings), find_device(settings.device)
    encoder = TextEncoder(settings.text_encoder, download="text_encoder" in changes)
    if (
        resume
        and "network.image_encoder" not in overrides.flatten(changes)
        and settings.network.image_encoder
    ):
        raise UserError(
            f"the run names an image encoder; add --network.image-encoder {settings.network.image_encoder}"
        )
    import_triton_safely()
    folder = folder or RunFolder.fresh(f"{tasks[0][0].name}-base")
    with folder.held(), torch_threads(settings.threads or available_cores()), ExitStack() as stack:
        if not resume:
            folder.check_free()
        numbers: dict[str, int] = {}
        cameras, sources = _sources(datasets, [x for x, _ in tasks], settings, numbers, folder.path, stack)
        language, sentences = _language(encoder, list(numbers), sources, [x for x, _ in tasks], settings)
        learning = Imitation(sources, len(cameras), sentences, settings, seed=settings.seed, device=device)
        folder.begin(settings.model_dump(mode="json"))
        episodes, steps = sum(len(x.episodes) for x in sources), sum(len(x.joint_pos) for x in sources)
        log.info("imitating %d episodes of %d steps in all, in %s", episodes, steps, folder.path)
        saved = folder.path / CHECKPOINT_NAME
        metrics = resuming.learn(learning, folder, saved, [x.checksum for x in sources], progress=progress)

        own = {
            "control_dt": 1 / min(x.fps for x in datasets),
            "language": language,
            "follow_steps": settings.follow_steps,
        }
        if recorded_task(paths[0]) != tasks[0][0].name:  # its cameras may have been anywhere
            own["cameras"] = {}
        info = _described(paths, *tasks[0], settings, learning.done).model_copy(update=own)
        write_bytes(folder.base, _base_file(learning, cameras, info))
        if learning.done == learning.total:
            saved.unlink(missing_ok=True)
        else:
            log.info("stopped at update %d; to go on: %s", learning.done, _again(paths, folder, settings))
    return Imitated(
        folder.path, folder.base, episodes, learning.done, time.monotonic() - began, metrics["loss"]
    )


def task_of(dataset: Path) -> str:
    """The task that a dataset was recorded on. One that is code runs only if the user names it."""
    name = recorded_task(dataset) or SHIPPED_TASK
    if name in registry.names():
        return name
    log.warning(
        "%s was recorded on %r; give that as --task, or the base is for %s", dataset, name, SHIPPED_TASK
    )
    return SHIPPED_TASK


def _is_first_release(resumed: Path | str | None, changes: Mapping[str, Any]) -> bool:
    folder = RunFolder(Path(resumed)) if resumed else None
    return any(
        key in (file.read(folder.settings) if folder and folder.begun else changes)
        for key in FIRST_RELEASE_ONLY
    )


def _settings(first: Path, out: Path | str | None, resume: bool, changes: dict[str, Any]) -> ImitateSettings:
    if (given := changes.get("task")) is not None:
        changes["task"] = given.name if isinstance(given, Task) else registry.named(given)
    elif not resume:
        changes["task"] = task_of(first)
    if "more_tasks" in changes:
        changes["more_tasks"] = [registry.named(x) for x in changes["more_tasks"]]
    if changes.get("robot") is not None:
        changes["robot"] = robots.located(changes["robot"])
    if not resume:
        return overrides.apply(ImitateSettings(), changes)
    saved = resuming.unfinished(out, CHECKPOINT_NAME, "paraphrases", "imitation")
    return resuming.unchanged(overrides.apply(ImitateSettings(), saved), changes)


def _task_for(
    path: Path, settings: ImitateSettings, given: Any, is_first: bool
) -> tuple[Task, Settings | None]:
    """The task that goes with a dataset, with the settings that it was recorded under."""
    name = recorded_task(path)
    if is_first or name not in registry.names():
        if not is_first and name not in (None, settings.task):
            log.warning("%s was recorded on %r; give that as --more-tasks to render it anew", path, name)
        name = settings.task
    if isinstance(given, Task) and name == given.name:
        return given, None
    changes = recorded_settings(path) if recorded_task(path) == name else {}
    usual = registry.default_settings(name, settings.robot)
    try:
        chosen = overrides.apply(usual, changes)
    except UserError as error:
        raise UserError(f"{path / SOURCE_SETTINGS}: {error}") from error
    return registry.make(name, chosen, robot=settings.robot), chosen


def _opened(paths: Sequence[Path], task: Task, settings: ImitateSettings) -> list["Dataset"]:
    from footwork.formats.dataset import Dataset

    # In a mixture, the units and the calibration are those of the real recordings.
    is_mixed = len({recorded_task(x) is None for x in paths}) > 1
    real = (settings.units, settings.calibration)
    return [Dataset(x, arm_of(task.robot), *() if is_mixed and recorded_task(x) else real) for x in paths]


def _cameras(datasets: Sequence["Dataset"], pairs: Sequence[str]) -> list[str]:
    """The base's cameras: the first dataset's, under the names that `pairs` of OURS=THEIRS give them."""
    ours = {theirs: name for name, _, theirs in (pair.partition("=") for pair in pairs)}
    if not (cameras := [ours.get(name, name) for name in datasets[0].cameras]):
        raise UserError(f"{datasets[0].folder} has no camera, which a VLA needs")
    recorded = {name for data in datasets for name in data.cameras}
    if strays := [name for name in ours if name not in recorded]:
        raise unknown("dataset camera", strays[0], recorded)
    if twice := [name for name in cameras if cameras.count(name) > 1]:
        raise UserError(f"--cameras gives two cameras the name {twice[0]!r}; rename the other one too")
    return cameras


def _sources(
    datasets: Sequence["Dataset"],
    tasks: Sequence[Task],
    settings: ImitateSettings,
    sentences: dict[str, int],
    scratch: Path,
    stack: ExitStack,
) -> tuple[list[str], list[Recorded | Simulated]]:
    """The base's cameras, and a source for each dataset."""
    network, cameras = settings.network, _cameras(datasets, settings.cameras)
    is_simulated = [
        settings.render
        and recorded_task(data.folder) == task.name
        and Simulated.fits(next(data.episodes(images=False)), task, cameras)
        for data, task in zip(datasets, tasks)
    ]
    things = list(
        dict.fromkeys(x for task in itertools.compress(tasks, is_simulated) for x in things_of(task))
    )
    if len(things) > network.keypoints:
        raise UserError(
            f"the tasks have {len(things)} things to find; give --network.keypoints {len(things)}"
        )
    sources: list[Recorded | Simulated] = []
    sizes, fps = (
        dict.fromkeys(cameras, (network.image_size, network.image_size)),
        min(x.fps for x in datasets),
    )
    for data, task, simulated in zip(datasets, tasks, is_simulated):
        episodes = itertools.islice(
            adapted(data, {} if simulated else sizes, settings.cameras, fps), settings.episodes
        )
        if simulated:
            number = [x.name for x in tasks].index(task.name)
            sources.append(
                source := Simulated(list(episodes), task, number, cameras, network, sentences, things)
            )
            source.paraphrase(settings.paraphrases, sentences, settings.seed)
        else:
            sources.append(
                stack.enter_context(closing(Recorded(episodes, cameras, network, sentences, scratch)))
            )
    return cameras, sources


def _language(
    encoder: TextEncoder,
    texts: list[str],
    sources: Sequence[Recorded | Simulated],
    tasks: Sequence[Task],
    settings: ImitateSettings,
) -> tuple[Language, torch.Tensor]:
    """What the file says of instructions, and the token vectors of `texts`."""
    stored = [text for task in tasks for text in (task.instructions.stock if task.instructions else ())]
    stored += [episode.instruction for source in sources for episode in source.episodes]
    stored = list(dict.fromkeys(stored))[:MAX_STORED_INSTRUCTIONS]
    tokens = {text: encoder.tokens(text) for text in dict.fromkeys(texts + stored)}
    projection = principal_projection(list(tokens.values()))
    length = max(settings.network.text_tokens, *map(len, tokens.values()))
    rows = {text: projected(text, x, projection, length) for text, x in tokens.items()}
    embeddings = {text: rows[text].astype(float).round(2).tolist() for text in stored}
    language = Language(encoder=settings.text_encoder, embeddings=embeddings, projection=projection.tolist())
    return language, torch.from_numpy(np.stack([rows[text] for text in texts]))


def _described(
    paths: Sequence[Path], task: Task, chosen: Settings | None, settings: ImitateSettings, updates: int
) -> PolicyInfo:
    command = ["footwork", "imitate", *(x.name for x in paths), *flags_for(settings, ImitateSettings())]
    training = Training(
        command=shlex.join(command),
        seed=settings.seed,
        steps=updates,
        learner="imitate",
        task_settings=None if chosen is None else shareable(chosen),
        imported_robot=is_imported(settings.robot) or None,
    )
    return describe(task, training, [])


def _base_file(learning: Imitation, cameras: Sequence[str], info: PolicyInfo) -> bytes:
    net, drawn = learning.net.cpu().requires_grad_(False).eval(), learning.sources[0].draw(0, shuffled=False)
    images = dict(zip(cameras, drawn.images[:COMPARED_VIEWS].unbind(1)))
    tokens = learning.sentences.cpu()[drawn.sentence[:COMPARED_VIEWS]]
    return export_base(net, info, drawn.joint_pos[:COMPARED_VIEWS], tokens, images)


def _again(paths: Sequence[Path], folder: RunFolder, settings: ImitateSettings) -> str:
    """The command that resumes a run. Code and downloads have to be named again."""
    words = ["footwork", "imitate", *map(str, paths), "--out", str(folder.path), "--resume"]
    words += ["--task", registry.as_given(settings.task)] if ":" in settings.task else []
    words += ["--more-tasks", *map(registry.as_given, settings.more_tasks)] if settings.more_tasks else []
    encoder = settings.network.image_encoder
    return shlex.join(words + (["--network.image-encoder", encoder] if encoder else []))
