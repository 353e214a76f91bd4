"""Another file's robot in a task's scene, against MuJoCo's own reading of that file."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.mujoco_robot import on_model
from footwork.tasks import registry
from footwork.tasks.env import Env
from tests.check.test_check import MAKERS, reversed_legs

WALK, PICK = registry.make("go2-walk"), registry.make("so101-pick")


def saved(spec, tmp_path):
    (path := tmp_path / "robot.xml").write_text(spec.to_xml())
    return path


def dynamics(model, names, seed=3):
    """The joints' inertia and bias forces, and their places relative to each other, in a random state."""
    data, random = mujoco.MjData(model), np.random.default_rng(seed)
    for name in names:
        data.joint(name).qpos, data.joint(name).qvel = random.uniform(-1, 1, 2)
    mujoco.mj_forward(model, data)
    dofs, rows = [model.joint(name).dofadr[0] for name in names], np.zeros((model.nv, model.nv))
    for row, unit in zip(rows, np.eye(model.nv)):
        mujoco.mj_mulM(model, data, row, unit)
    anchors = np.array([data.joint(name).xanchor for name in names])
    apart = np.linalg.norm(anchors[:, None] - anchors, axis=2)
    return np.concatenate([rows[dofs][:, dofs].ravel(), apart.ravel(), data.qfrc_passive[dofs]])


def test_the_physics_are_the_files_and_the_names_and_order_are_the_tasks(tmp_path):
    spec = mujoco.MjSpec.from_string(reversed_legs())
    spec.option.timestep = 0.003
    spec.body("base_link").name, spec.body("RL_calf").name = "trunk", "shank"
    spec.body("FR_calf").pos[2] -= 0.03
    spec.joint("FL_hip_joint").armature = 0.07
    spec.body("FL_thigh").add_body(pos=[0.1, 0.02, 0], euler=[0.3, 0, 1]).add_geom(
        size=[0.03, 0, 0], mass=1.5
    )
    spec.worldbody.add_geom(size=[0.4, 0, 0])
    theirs, task = spec.compile(), on_model(WALK, saved(spec, tmp_path))
    names = WALK.robot.joint_names
    assert dynamics(task.model, names) == pytest.approx(dynamics(theirs, names), abs=1e-5)
    assert dynamics(task.model, names) != pytest.approx(dynamics(WALK.model, names), abs=1e-3)
    for part, count in (("body", "nbody"), ("joint", "njnt")):
        ours, now = (
            [getattr(m, part)(i).name for i in range(getattr(m, count))] for m in (WALK.model, task.model)
        )
        assert ours == now
    assert task.model.body_geomnum[0] == 1 and task.model.geom(0).name == "ground"
    assert (task.control_dt, task.decimation) == (WALK.control_dt, 8)
    assert task.model.actuator_gainprm == pytest.approx(WALK.model.actuator_gainprm)


def test_soles_on_the_shank_are_felt_by_the_feet(tmp_path):
    spec = WALK.robot.spec()
    for name in WALK.robot.feet:
        foot = spec.body(name)
        foot.parent.add_geom(size=[0.022, 0, 0], pos=foot.pos + spec.geom(name).pos, mass=0)
        spec.delete(foot)
    env = Env(replace(on_model(WALK, saved(spec, tmp_path)), randomizers={}), 1)
    for _ in range(25):
        env.drive(env.world.tensor(WALK.robot.default_joint_pos)[None])
    assert env.world.foot_contact.all() and env.world.touching.sum() == 4


def test_an_arm_is_mounted_as_in_training_and_gets_the_site_that_it_lacks(tmp_path):
    spec = PICK.robot.spec()
    spec.delete(spec.site("grasp"))
    spec.body("base").pos, spec.body("base").quat = [1, 2, 3], [0.5, 0.5, -0.5, 0.5]
    spec.body("gripper").name = "hand"
    places = []
    for model in (PICK.model, on_model(PICK, saved(spec, tmp_path)).model):
        data = mujoco.MjData(model)
        data.qpos[:6] = 0.3, -0.2, 0.5, 0.9, -0.4, 0.1
        mujoco.mj_kinematics(model, data)
        places.append(np.vstack([data.site("grasp").xpos, data.xpos]))
    assert places[1] == pytest.approx(places[0], abs=1e-5)


def test_a_randomizer_with_nothing_to_vary_is_left_out(tmp_path):
    spec = WALK.robot.spec()
    for joint in spec.joints:
        joint.armature = 0
    assert WALK.randomizers.keys() - on_model(WALK, saved(spec, tmp_path)).randomizers.keys() == {"armature"}


def test_a_compiled_scene_is_copied_if_it_has_no_objects():
    model = on_model(replace(WALK, scene=WALK.model), WALK.robot.mjcf).model
    assert model.geom("ground").friction == pytest.approx(WALK.model.geom("ground").friction)
    with pytest.raises(UserError, match="compiled scene with objects"):
        on_model(replace(PICK, scene=PICK.model), PICK.robot.mjcf)


def test_another_mechanism_is_refused(tmp_path):
    spec = WALK.robot.spec()
    spec.joint("FL_calf_joint").type = mujoco.mjtJoint.mjJNT_SLIDE
    with pytest.raises(UserError, match="FL_calf_joint is of another kind"):
        on_model(WALK, saved(spec, tmp_path))


@pytest.mark.skipif(not MAKERS.is_dir(), reason="the makers' models are absent")
@pytest.mark.parametrize(
    ("task", "file"),
    [
        ("go2-rough", "go2/go2.urdf"),
        ("g1-walk", "g1/scene.xml"),
        ("so101-pick", "so101/so101_new_calib.urdf"),
        ("leap-spin", "leap/scene.xml"),
    ],
)
def test_the_makers_models_keep_their_dynamics(task, file):
    ours = registry.make(task)
    spec = mujoco.MjSpec.from_file(str(MAKERS / file))
    if file.endswith(".urdf"):  # in which a link without <inertial> weighs nothing
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    names, theirs = ours.robot.joint_names, spec.compile()
    assert dynamics(on_model(ours, MAKERS / file).model, names) == pytest.approx(
        dynamics(theirs, names), abs=1e-5
    )
