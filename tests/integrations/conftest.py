"""These tests need the real LeRobot, MuJoCo Warp or Isaac Lab, which `.ci/integrations` installs."""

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
