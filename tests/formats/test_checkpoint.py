from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint

STATE = {
    "actor": {"weight": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(7.0)},
    "actor/weight": np.array([True, False]),
    "empty": {"history": np.zeros((4, 0), np.float32), "nothing": {}},
    "steps": 12345,
    "sums": [["return", 0.1, 3], None],
}


@pytest.fixture
def path(tmp_path):
    checkpoint.save(tmp_path / "saved.safetensors", {"seed": 77777}, STATE)
    return tmp_path / "saved.safetensors"


def test_state_and_settings_come_back(path):
    saved = Checkpoint(path)
    assert saved.settings == {"seed": 77777}
    np.testing.assert_equal(saved.read(), STATE)
    assert saved.read("actor", "count").shape == ()
    assert saved.read("actor/weight").dtype == bool
    assert list(path.parent.iterdir()) == [path]


DAMAGE = {
    "empty": lambda data: b"",
    "half": lambda data: data[: len(data) // 2],
    "one byte short": lambda data: data[:-1],
    "a bit of an array": lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:],
    "a digit of the state": lambda data: data.replace(b"12345", b"12346"),
    "a digit of the settings": lambda data: data.replace(b"77777", b"77778"),
    "foreign": lambda data: safetensors.numpy.save({"weight": np.zeros(3)}),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_noticed(path, kind):
    path.write_bytes(DAMAGE[kind](path.read_bytes()))
    with pytest.raises(UserError, match=r"saved.safetensors is cut short, damaged or not a footwork"):
        Checkpoint(path).read()


def test_a_newer_format_is_refused(path):
    path.write_bytes(path.read_bytes().replace(b'format\\": 1', b'format\\": 2'))
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        Checkpoint(path)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(arrays, file, metadata):
        Path(file).write_bytes(b"half")
        raise safetensors.SafetensorError("No space left on device")

    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(UserError, match="free space"):
        checkpoint.save(path, {}, {"steps": 1})
    assert Checkpoint(path).read("steps") == 12345
    assert list(path.parent.iterdir()) == [path]
