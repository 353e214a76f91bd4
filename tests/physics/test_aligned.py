"""Exactly upright and exactly parallel: where colliders have special cases, and random poses never land."""

import mujoco
import numpy as np
import pytest

from tests.physics import stages
from tests.physics.models import States

XML = """
<mujoco>
  <default><geom contype="1" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <body pos="0 0 0.099"><freejoint/><geom type="cylinder" size="0.05 0.1"/></body>
    <body pos="1 0 0.049"><freejoint/><geom type="cylinder" size="0.05 0.1" zaxis="1 0 0"/></body>
    <body pos="2 0 0.099"><freejoint/><geom type="box" size="0.05 0.07 0.1"/></body>
    <body pos="3 0 0.149">
      <freejoint/><geom name="a" type="capsule" size="0.05 0.1"/>
      <body pos="0.089 0 0.06">
        <joint type="slide" axis="1 0 0"/><geom name="b" type="capsule" size="0.04 0.1"/>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="a" geom2="b"/></contact>
</mujoco>
"""


@pytest.fixture(scope="module")
def case():
    model = mujoco.MjModel.from_xml_string(XML)
    qvel = np.random.default_rng(0).normal(0, 0.1, (16, model.nv))
    case = stages.Case(model, States.of(np.tile(model.qpos0, (16, 1)), qvel, np.zeros((16, 0))))
    assert case.theirs[0].ncon == 3 + 2 + 4 + 1 + 2
    return case


# Not the frames: under an upright capsule, ours is MuJoCo's turned a quarter, which is the same pyramid.
@pytest.mark.parametrize("stage", [stages.contact_rows, stages.solution, stages.whole_step])
def test_aligned(case, stage):
    stage(case)
