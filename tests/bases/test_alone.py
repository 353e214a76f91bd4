"""A base file with no residual, in every command that takes a policy."""

import numpy as np
import pytest

import footwork
from footwork.formats.vla.base import BaseFile
from footwork.tasks import registry
from footwork.tasks.residual import ResidualSettings, with_base
from tests.bases.files import ROW_RAD, SAID, base_file


@pytest.mark.parametrize(("stored", "steps"), [({}, 4), ({"follow_steps": 3}, 3)], ids=["absent", "three"])
def test_a_chunk_is_followed_for_as_long_as_its_file_says(tmp_path, stored, steps):
    path, task = base_file(tmp_path / "base.onnx", **stored), registry.make("so101-pick")
    targets = footwork.record(tmp_path, seconds=0.8, env={"instruction": SAID}).joint_target
    np.testing.assert_allclose(targets[:, 0], ROW_RAD * (np.arange(8) % steps), atol=1e-6)
    for asked, used in ((None, steps), (2, 2)):
        residual = with_base(task, BaseFile(path), ResidualSettings(follow_steps=asked))
        assert residual.base_policy.info.follow_steps == used
