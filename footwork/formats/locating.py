"""Finding the files that a user means."""

import hashlib
import logging
from pathlib import Path

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.external_policy import ExternalInfo
from footwork.formats.hub import BASE_NAME, POLICY_NAME, download_policy, is_hub
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import file as settings_file

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).parents[1] / "assets" / "policies"
SETTINGS_NAME = "settings.json"


def find_policy(source: Path | str) -> Path:
    """Find the policy file for a path, a run's folder, a task with a shipped policy, or hf://OWNER/NAME."""
    if is_hub(source):
        return download_policy(source)
    path = Path(source)
    if path.is_file():
        if path.suffix == checkpoint.SUFFIX:
            raise UserError(f"{path} is a checkpoint; `footwork export` makes a policy file of it")
        return path
    if (path / POLICY_NAME).is_file():
        return path / POLICY_NAME
    if any(path.glob(f"checkpoints/*{checkpoint.SUFFIX}")):
        raise UserError(f"{path} has no policy.onnx yet; `footwork export` makes it from the last checkpoint")
    if (path / BASE_NAME).is_file():
        _check_finished(path)
        return path / BASE_NAME
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.onnx"))}
    if str(source) in shipped:
        return shipped[str(source)]
    fault = f"{path} holds no policy.onnx" if path.is_dir() else f"there is no {path}"
    raise UserError(
        f"{fault}; give hf://OWNER/NAME, a policy file, a run's folder, or a task: {', '.join(shipped)}"
    )


def _check_finished(folder: Path) -> None:
    """Keep the base policy of a run that was stopped or killed from passing for the run's result."""
    if not (folder / SETTINGS_NAME).is_file():
        return
    if "algo" in settings_file.read(folder / SETTINGS_NAME):  # a residual's run starts with a copy of it
        raise UserError(
            f"{folder} has no policy.onnx yet, only the base that it started from; "
            f"finish it with --resume, or give {folder / BASE_NAME}"
        )
    if any(folder.glob(f"*{checkpoint.SUFFIX}")):
        log.warning("%s is from a run that was stopped early; --resume finishes it", folder / BASE_NAME)


def find_base(policy: Path, info: PolicyInfo | ExternalInfo) -> Path:
    """Find the base policy that a residual was trained on, by its hash, so either file may be renamed."""
    if info.base is None:
        raise UserError(f"{policy} is not a residual, so it has no base; leave out --base")
    if info.base.sha256:
        for path in (*sorted(policy.parent.glob("*.onnx")), *sorted(SHIPPED.rglob("*.onnx"))):
            if path.is_file() and sha256(path) == info.base.sha256:
                return path
    raise UserError(f"{policy} corrects the base {info.base.name!r}, which is not beside it; give --base")


def sha256(path: Path) -> str:
    """Hash a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
