"""The one checkpoint of an unfinished `imitate`. It is not under checkpoints/, as it exports no policy."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from footwork.errors import UserError
from footwork.formats import checkpoint, settings_file
from footwork.formats.checkpoint import Checkpoint, DamagedCheckpoint
from footwork.policies.imitation import Imitation
from footwork.workflows.run_folder import RunFolder
from footwork.workflows.states import as_arrays, as_tensors

NAME = f"imitation{checkpoint.SUFFIX}"


def saved_settings(out: Path | str | None) -> dict[str, Any]:
    if out is None:
        raise UserError("--resume needs --out, the folder of the run")
    folder = RunFolder(Path(out))
    if not folder.begun or "opening_updates" not in (values := settings_file.read(folder.settings)):
        raise UserError(f"{out} holds no imitation to resume; check --out, or leave out --resume")
    if (folder.path / NAME).exists():
        with _naming_the_remedy():
            return Checkpoint(folder.path / NAME).settings
    if folder.base.exists():
        raise UserError(f"the run in {out} has finished, as {folder.base}; start another in a new --out")
    return values


class ImitationCheckpoint:
    def __init__(self, folder: RunFolder, learning: Imitation) -> None:
        self.path, self._learning, frames = folder.path / NAME, learning, learning.frames
        data: list[Tensor] = [frames.joint_pos, frames.chunks, frames.instruction_ids, *frames.images.values()]
        self._data = {
            "instructions": frames.instructions,
            "crc32": [zlib.crc32(x.contiguous().numpy().data) for x in data],
        }

    def save(self) -> None:
        state = {"imitation": as_arrays(self._learning.state_dict()), "data": self._data}
        checkpoint.save(self.path, self._learning.settings.model_dump(mode="json"), state)

    def restore(self) -> None:
        """A run that died before its first checkpoint starts again."""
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
