"""The lane engine against MuJoCo on models that no random tree is like."""

import mujoco
import numpy as np
import pytest

from footwork import physics
from tests.physics.models import States, run, stepped, worst

MODELS = {
    "a pair within one link": """
        <worldbody>
          <geom type="plane" size="0 0 1"/>
          <body pos="0 0 0.095">
            <freejoint/><geom name="a" size="0.1"/><body pos="0.1 0 0"><geom name="b" size="0.1"/></body>
          </body>
        </worldbody>
        <contact><pair geom1="a" geom2="b"/></contact>""",
    "a belt over the slides of a simple body": """
        <option integrator="implicitfast"/>
        <worldbody>
          <body>
            <joint name="x" type="slide" axis="1 0 0"/><joint name="y" type="slide" axis="0 1 0"/>
            <geom size="0.1"/>
          </body>
        </worldbody>
        <tendon>
          <fixed name="belt" damping="300"><joint joint="x" coef="1"/><joint joint="y" coef="-1"/></fixed>
        </tendon>
        <actuator><position tendon="belt" kp="10" kv="100"/></actuator>""",
    "two trees under fixed bodies": """
        <default><joint armature="0.01"/><geom size="0.1" pos="0.05 0.02 0"/></default>
        <worldbody>
          <body pos="1 2 0.3" euler="10 20 30">
            <geom pos="0.27 0 -0.2"/>
            <body pos="0 0 -0.1" euler="0 40 0">
              <body pos="0.1 0 0">
                <joint axis="0 1 0" pos="0.1 0 0"/><joint type="slide"/><joint type="ball"/><geom/>
              </body>
              <body pos="0.1 0.19 0">
                <joint type="slide" ref="0.2"/><joint type="ball"/><joint type="slide" axis="1 0 0"/><geom/>
              </body>
            </body>
          </body>
        </worldbody>""",
}


@pytest.mark.parametrize("name", MODELS)
def test_moves_as_in_mujoco(name):
    model = mujoco.MjModel.from_xml_string(f"<mujoco>{MODELS[name]}</mujoco>")
    rng, qpos = np.random.default_rng(0), np.tile(model.qpos0, (16, 1))
    for row in qpos:
        mujoco.mj_integratePos(model, row, rng.normal(size=model.nv), 0.02)
    states = States.of(qpos, rng.normal(0, 0.5, (16, model.nv)), rng.normal(size=(16, model.nu)))
    sim = run(physics.create("lanes", model, 16), states, 4)
    assert worst(sim.qvel, stepped(model, states, 4)[1]).max() < 1e-4
