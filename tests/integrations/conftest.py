"""These tests need the real LeRobot, MuJoCo Warp or Isaac Lab, which `.ci/integrations` installs."""

import os

import pytest


@pytest.fixture(scope="session")
def our_dataset(tmp_path_factory):
    # Not at the top, since the other suites' environments lack the vla extra.
    from footwork.formats.dataset import write_dataset
    from tests.formats.arms import ARM, demonstrations

    folder = tmp_path_factory.mktemp("dataset")
    cameras = {"scene": (48, 64), "wrist": (32, 32)}
    write_dataset(folder, demonstrations((7, 5, 9, 6), cameras), fps=10, arm=ARM)
    return folder


@pytest.fixture(autouse=True)
def ordinary_priority():
    """Run as root, LeRobot's AV1 encoder leaves its caller at real-time priority, which stalls torch."""
    yield
    if hasattr(os, "sched_setscheduler"):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
