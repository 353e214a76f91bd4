"""Opening a file of ours runs no code from it. Tasks that a file names are in workflows/test_own_tasks.py."""

import json
import pickle
import shutil
from pathlib import Path

import onnx
import pytest
import torch

from footwork.cli import main
from footwork.formats import checkpoint
from tests.frozen.test_files import FILES


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.fixture(autouse=True)
def never_sprung(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("open('ran', 'w').close()")
    pickle.loads(pickle.dumps(Trap()))
    Path("ran").unlink()  # it does spring
    yield
    assert not Path("ran").exists()


@pytest.mark.parametrize("save", [torch.save, pickle.dump])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.onnx", "eval a.onnx"),
        ("a.safetensors", "export a.safetensors"),
        ("a.npz", "replay a.npz --save a.rrd"),
        ("a.rollout", "replay a.rollout --save a.rrd"),
        ("a.mcap", "replay a.mcap --save a.rrd"),
        ("data/meta/info.json", "imitate data"),
    ],
)
def test_a_pickle_under_one_of_our_names_is_refused(save, name, line, capsys):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("wb") as file:
        save(Trap(), file)
    assert main(line.split()) == 2 and name in capsys.readouterr().err


@pytest.mark.parametrize("task", ["trap:make", "trap.py:make", "gym:trap:Aim-v0", "isaaclab:trap.py:make"])
def test_a_module_that_a_file_names_is_not_imported(task, capsys):
    saved = checkpoint.Checkpoint(FILES / "checkpoint.safetensors")
    checkpoint.save(Path("a.safetensors"), saved.settings | {"task": task}, saved.read())
    model = onnx.load(shutil.copy(FILES / "policy.onnx", "a.onnx"))
    (entry,) = model.metadata_props
    entry.value = json.dumps(json.loads(entry.value) | {"task": task})
    onnx.save(model, "a.onnx")
    Path("a.json").write_text(json.dumps({"task": task}))
    for line in ("export a.safetensors --out b.onnx", "eval a.onnx", "train --settings a.json"):
        assert main(line.split()) == 2 and "is code" in capsys.readouterr().err
