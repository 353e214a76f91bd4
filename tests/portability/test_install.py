"""install.py with the real pip, on a toy project, and with toy builds of torch on indexes at 127.0.0.1."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pip
import pytest

ROOT = Path(__file__).parents[2]
SITE = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "toy"
version = "1"
dependencies = ["torch>=2.11"]
"""
BACKEND = """
import shutil

def build_editable(folder, *_, **__):
    shutil.copy("toy-1-py3-none-any.whl", folder)
    return "toy-1-py3-none-any.whl"

build_wheel = build_editable
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does PyPI's torch have CUDA")
slow = pytest.mark.slow


def wheel(folder, name, version, *needs):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: dev"]
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{info}/METADATA", "\n".join([*fields, *(f"Requires-Dist: {x}" for x in needs)]))
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "")
    return path


class Machine:
    """A clone, and two indexes: `pypi`, whose newest torch needs CUDA, and `cpu`, whose newest is older."""

    def __init__(self, folder, url):
        self.folder, self.clone = folder, folder / "my clone"
        wheel(self.clone, "toy", "1", "torch>=2.11", "linter; extra == 'dev'")
        (self.clone / "pyproject.toml").write_text(PROJECT)
        (self.clone / "backend.py").write_text(BACKEND)
        for name in ("install.py", "Makefile"):
            shutil.copy(ROOT / name, self.clone)
        venv.create(self.clone / ".venv", symlinks=True)
        (self.clone / SITE / "pip").symlink_to(pip.__path__[0])  # which saves seconds

        for name in ("cuda", "sympy", "linter"):
            wheel(folder / "pypi" / name, name, "1")
        for version in ("2.12.0", "2.20.0"):
            wheel(folder / "pypi/torch", "torch", version, "cuda", "sympy")
        for version in ("2.9.0+cpu", "2.12.0+cpu", "2.13.0+cpu"):
            wheel(folder / "cpu/torch", "torch", version, "sympy")
        self.set_nvidia_smi("echo No devices found.; exit 6")
        self.variables = {
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_INDEX_URL": f"{url}/pypi",
            "TORCH_INDEX": f"{url}/cpu",
        }

    def set_nvidia_smi(self, script):
        (self.folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "nvidia-smi").chmod(0o755)

    def install(self, *command, status=0, **variables):
        """What it printed."""
        command, env = command or (sys.executable, "install.py"), self.variables | variables
        done = subprocess.run(command, cwd=self.clone, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    @property
    def packages(self):
        names = {x.stem for x in (self.clone / SITE).glob("*.dist-info")}
        return {x for x in names if not x.startswith(("pip-", "setuptools-"))}


def with_cpu(version):
    return {"toy-1", "sympy-1", f"torch-{version}+cpu"}


def with_cuda(version="2.20.0"):
    return {"toy-1", "sympy-1", "cuda-1", f"torch-{version}"}


@pytest.fixture
def machine(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield Machine(tmp_path, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def test_the_newest_cpu_build_wins_over_a_newer_one_with_cuda(machine):
    said = machine.install()
    assert machine.packages == with_cpu("2.13.0")
    assert "no NVIDIA GPU" in said and "with torch 2.13.0+cpu" in said


@slow
@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "silent"])
def test_it_falls_back_when_the_index_is_out_of_reach(machine, listens):
    with socket.socket() as index:
        index.bind(("127.0.0.1", 0))
        if listens:
            index.listen()
        said = machine.install(TORCH_INDEX=f"http://127.0.0.1:{index.getsockname()[1]}")
    assert machine.packages == with_cuda() and "no CPU build" in said


@slow
@pytest.mark.parametrize("flaw", ["damaged", "too old"])
def test_it_falls_back_when_the_cpu_builds_are_of_no_use(machine, flaw):
    for path in machine.folder.glob("cpu/torch/torch-2.1*"):
        path.write_text("cut short") if flaw == "damaged" else path.unlink()
    said = machine.install()
    assert machine.packages == with_cuda() and "no CPU build" in said
    assert ("failed: ERROR" in said) == (flaw == "damaged") and "2.9.0" not in said


@slow
def test_pips_own_sources_go_first(machine):
    wheel(machine.folder / "wheels", "torch", "2.11.0+cpu", "sympy")
    machine.install(PIP_FIND_LINKS=str(machine.folder / "wheels"), PIP_QUIET="1")
    assert machine.packages == with_cpu("2.11.0")


@slow
def test_pips_constraints_hold(machine):
    (machine.folder / "constraints.txt").write_text("torch<2.13")
    machine.install(PIP_CONSTRAINT=str(machine.folder / "constraints.txt"))
    assert machine.packages == with_cpu("2.12.0")


@slow
def test_a_gpu_gets_cuda_and_what_is_installed_is_kept(machine):
    machine.set_nvidia_smi("echo 'GPU 0: NVIDIA RTX (UUID: GPU-0)'")
    assert "Found an NVIDIA GPU" in machine.install()
    machine.set_nvidia_smi("exit 9")
    assert "Keeping torch 2.20.0" in machine.install()
    assert machine.packages == with_cuda()


@slow
def test_make_creates_the_environment_and_passes_torch_on(machine):
    shutil.rmtree(machine.clone / ".venv")
    said = machine.install(
        "make", ".venv/installed-dev", f"PYTHON={sys.executable}", "TORCH=torch<2.13 --pre"
    )
    assert machine.packages == with_cuda("2.12.0") | {"linter-1"} and said.count("Creating .venv") == 1


@slow
def test_a_failure_shows_pips_reason_and_leaves_no_stamp(machine):
    said = machine.install("make", ".venv/installed", f"PYTHON={sys.executable}", status=2, TORCH="torch==7")
    assert "No matching distribution found for torch==7" in said
    assert not machine.packages and not (machine.clone / ".venv/installed").exists()
