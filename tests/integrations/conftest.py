"""These tests need the real lerobot package. `.ci/integrations` installs it and runs them."""

import pytest

from footwork.formats.dataset import write_dataset
from tests.formats.arms import ARM, demonstrations


@pytest.fixture(scope="session")
def our_dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    cameras = {"scene": (48, 64), "wrist": (32, 32)}
    write_dataset(folder, demonstrations((7, 5, 9, 6), cameras), fps=10, arm=ARM)
    return folder
