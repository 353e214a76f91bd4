"""Vector widths, and the cache of compiled code."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from footwork import physics
from footwork.errors import UserError
from footwork.physics.lanes import compiler
from footwork.physics.lanes.tracing.memory import Column, Storage
from footwork.physics.lanes.tracing.tracer import sincos
from tests.physics.models import hopper, hopper_states, run, stepped, worst

FALLING = """
<mujoco>
  <option gravity="0 0 -{}" timestep="0.5"/>
  <worldbody><body><joint type="slide"/><geom size="1"/></body></worldbody>
</mujoco>
"""


def fall(gravity=8, motors=None):
    sim = physics.create("lanes", mujoco.MjModel.from_xml_string(FALLING.format(gravity)), 1, 1, motors)
    sim.step([])
    assert sim.qvel.item() == pytest.approx(-gravity / 2)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FOOTWORK_CACHE", str(tmp_path))
    return tmp_path / "lanes"


@pytest.fixture
def compiled(monkeypatch):
    """Grows by one for each kernel that is compiled."""
    sources, original = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda source: sources.append(source) or original(source))
    return sources


@pytest.mark.parametrize("width", [4, 8, 16])
def test_every_width(width, monkeypatch):
    monkeypatch.setenv("FOOTWORK_LANES", str(width))
    states = hopper_states(83)
    sim = run(physics.create("lanes", hopper(), 83, 2), states, 4)
    assert sim.width == width
    assert worst(sim.qvel, stepped(hopper(), states, 4)[1]).max() < 1e-4


def test_another_width_is_refused(monkeypatch):
    monkeypatch.setenv("FOOTWORK_LANES", "5")
    with pytest.raises(UserError, match="FOOTWORK_LANES must be 4, 8 or 16"):
        physics.create("lanes", hopper(), 1)


def test_sine_and_cosine_of_any_angle():
    def body(block, *_):
        block["sincos"] = sincos(*block["angle"])

    shapes = {"angle": (), "sincos": (2,)}
    storage, angles = Storage(shapes, 4096), torch.cat([torch.linspace(-x, x, 2048) for x in (10, 5000)])
    storage.arrays["angle"][:] = angles
    compiler.Kernel(body, shapes, 8, "sincos").run(storage, np.arange(512))
    exact = torch.stack([angles.double().sin(), angles.double().cos()], 1)
    np.testing.assert_allclose(storage.arrays["sincos"], exact, atol=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_tables_may_be_larger_than_the_stack_of_a_thread(threads):
    def body(block, count, _):
        table = Column(600_000)  # 19 MB
        table.clear()
        table[count] = 1.0
        block["x"] = [table[count * 2 - 7]]

    storage, kernel = Storage({"x": ()}, 128), compiler.Kernel(body, {"x": ()}, 8, "a large table")
    with ThreadPoolExecutor(1) as caller:
        caller.submit(kernel.run, storage, np.arange(16), 7, threads=threads).result()
    assert (storage.arrays["x"] == 1).all() and threading.stack_size() == 0


def test_another_process_reuses_the_cache(folder):
    def files():
        return {path: path.stat().st_ino for path in folder.iterdir()}

    fall()
    before = files()
    script = "from tests.physics.test_compiler import compiler, fall; compiler._compile = None; fall()"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
    assert len(before) == 2 and files() == before


def test_is_keyed_by_model_motors_width_and_version(folder, compiled, monkeypatch):
    fall()
    fall()
    assert len(compiled) == 2
    fall(gravity=2)
    assert len(compiled) == 4
    fall(motors=physics.Motors(knee=0.1))
    assert len(compiled) == 6
    monkeypatch.setenv("FOOTWORK_LANES", "4" if compiler.vector_width() != 4 else "8")
    fall()
    assert len(compiled) == 8
    monkeypatch.setattr(compiler, "ENGINE_VERSION", b"the next")
    fall()
    assert len(compiled) == 10


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
        lambda own, other: other,
    ],
    ids=["emptied", "truncated", "one bit flipped", "swapped"],
)
def test_a_damaged_file_is_rebuilt(folder, compiled, damage):
    fall()
    first, second = folder.iterdir()
    first.write_bytes(damage(first.read_bytes(), second.read_bytes()))
    fall()
    fall()
    assert len(compiled) == 3


def test_a_read_only_cache_is_used_and_left_alone(folder, compiled):
    fall()
    folder.chmod(0o500)
    try:
        if os.access(folder, os.W_OK):
            pytest.skip("permissions do not bind this user")
        fall()
        fall(gravity=2)
        assert len(compiled) == 4 and len(list(folder.iterdir())) == 2
    finally:
        folder.chmod(0o700)


def test_a_cache_that_cannot_be_made_only_costs_time(folder, compiled):
    folder.write_text("in the way")
    fall()
    fall()
    assert len(compiled) == 4 and folder.read_text() == "in the way"


def test_the_oldest_files_go(folder, monkeypatch):
    monkeypatch.setattr(compiler, "MAX_FILES", 2)
    compiler.fetch("a", lambda: b"a")
    os.utime(next(folder.iterdir()), (0, 0))
    for key in "bc":
        compiler.fetch(key, key.encode)
    assert sorted(path.read_bytes()[32:] for path in folder.iterdir()) == [b"b", b"c"]
