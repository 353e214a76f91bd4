import shutil

import pytest

from footwork.cli import main

SHORT_WALK = (
    "train go2-walk --algo ppo --backend mujoco --threads 1 --envs 4 --steps 160 --checkpoint-steps 80 "
    "--log-steps 16 --learner.horizon 4 --learner.schedule adaptive --learner.network.hidden-sizes 8 8 "
    "--env.episode-s 0.2 --env.history 2 --env.randomization.push-ramp-steps 0 160 "
    "--env.randomization.push-interval-s 0.1 --env.randomization.payload -0.01 0.1"
)


@pytest.fixture(scope="session")
def finished_walk(tmp_path_factory):
    """Ten iterations, with a checkpoint after the fifth. Tests only read it."""
    folder = tmp_path_factory.mktemp("walk")
    assert main([*SHORT_WALK.split(), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def run(finished_walk, tmp_path, monkeypatch):
    """A copy, as `run` in the working directory."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(finished_walk, tmp_path / "run")
