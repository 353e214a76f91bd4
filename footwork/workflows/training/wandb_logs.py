"""Logging a run to Weights & Biases, which is imported only when a project is named."""

import logging
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from footwork.errors import UserError, one_line, optional
from footwork.formats.files import write_bytes

log = logging.getLogger(__name__)

ID_NAME = "wandb-id.txt"


def check_project(project: str | None) -> None:
    """Refuse a project's name that Weights & Biases would, or a missing package. It contacts nobody."""
    if project is None:
        return
    if not re.fullmatch(r"[^/\\#?%:]{1,128}", project):
        raise UserError(
            f"--wandb cannot be {project!r}; give a project's name, without any of / \\ # ? % :, "
            "and set WANDB_ENTITY for a team"
        )
    with optional("wandb"):
        import wandb  # noqa: F401


@contextmanager
def wandb_run(
    project: str, logs: Path, config: Mapping[str, Any]
) -> Iterator[Callable[[int, Mapping[str, float]], None]]:
    """Start the W&B run of a folder of logs, or resume it. Yield a function that logs at a step count."""
    check_project(project)
    import wandb

    folder = logs.absolute().parent
    try:
        run = wandb.init(
            project=project,
            id=_run_id(logs),
            resume="allow",
            name=folder.name,
            group=folder.parent.name if (folder.parent / "sweep.json").is_file() else None,
            dir=logs,
            reinit="create_new",  # the user's program may have a run of its own
            settings=wandb.Settings(console="off", quiet=True),  # the progress bar needs the streams
        )
    except wandb.Error as error:
        raise UserError(
            f"Weights & Biases did not start ({one_line(error)}); "
            "run `wandb login`, or set WANDB_MODE=offline"
        ) from error
    failed = False

    def write(steps: int, metrics: Mapping[str, float]) -> None:
        nonlocal failed
        try:
            if not failed:
                run.log({**metrics, "steps": steps})
        except Exception as error:  # its service can die, which must not end the training
            failed = True
            log.warning("Weights & Biases stopped (%s); the TensorBoard logs go on", error)

    status = 1
    try:
        run.config.update(dict(config), allow_val_change=True)
        # W&B's own step cannot go back, as a run does that resumes from its last checkpoint.
        run.define_metric("*", step_metric="steps")
        yield write
        status = 0
    finally:
        try:
            run.finish(exit_code=status)
        except Exception as error:
            log.warning("Weights & Biases did not finish (%s); `wandb sync` uploads what it has", error)


def _run_id(logs: Path) -> str:
    path = logs / ID_NAME
    if not path.is_file():
        write_bytes(path, uuid.uuid4().hex[:12].encode())
    return path.read_text("utf-8").strip()
