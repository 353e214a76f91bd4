import itertools

import mujoco
import numpy as np
import pytest
import torch
from footwork.tasks.manipulation.table import Arm

from footwork import UserError
from footwork.formats.settings import overrides
from footwork.tasks import registry
from footwork.tasks.controller import Sensors
from footwork.tasks.env import Env
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.settings import PickSettings


def pick_env(count, **changes):
    task = registry.make("so101-pick", overrides.apply(PickSettings(), changes))
    return Env(task, count, threads=1, auto_reset=False)


def by_the_expert(env):
    highest = 0.0
    for _ in range(env.task.episode_steps):
        env.drive(env.task.expert(env.world))
        highest = np.maximum(highest, cubes.OBJECTS.pos(env.world)[..., 2].numpy())
    return env.ended, highest


def test_the_expert_lifts_the_named_cube_alone_and_the_sparse_reward_pays_for_that():
    env = pick_env(8, reward="sparse")
    ended, highest = by_the_expert(env)
    assert ended.succeeded.all()
    assert np.array_equal(highest[:, :3] > 0.03, env.world.command.bool())
    assert ((ended.returns > 1) & (ended.returns < 4.5)).all()


def test_only_friction_holds_a_cube():
    env = pick_env(4, **{"randomization.friction": (0.002, 0.002)})
    ended, _ = by_the_expert(env)
    assert env.task.model.neq == 0
    assert not ended.succeeded.any()


def test_layouts_leave_room_for_the_gripper():
    places = cubes.OBJECTS.pos(pick_env(300).world)[..., :2]
    assert min(torch.pdist(layout).min() for layout in places) >= cubes.APART_M - 1e-6
    assert (places.std(0) > 0.03).all()


@pytest.mark.parametrize(
    ("on_target", "height", "solved"),
    [([1], 0.0125, True), ([0], 0.0125, False), ([0, 1], 0.0125, False), ([1], 0.03, False), ([], 0, False)],
)
def test_solved_is_the_named_cube_alone_lying_on_the_target(on_target, height, solved):
    env = pick_env(1, cube="green")
    qpos = torch.tensor(env.task.model.qpos0, dtype=torch.float32)[None]
    qpos[0, -2:] = torch.tensor([0.15, 0.12])
    for cube in on_target:
        qpos[0, 6 + 7 * cube : 9 + 7 * cube] = torch.tensor([0.15, 0.107 + 0.026 * cube, height])
    env.start_from(qpos, env.world.command.clone())
    assert env.task.success(env.world).item() is solved


def test_a_cubes_yaw_does_not_depend_on_the_face_that_it_lies_on():
    faces = [(1, 0, 0, 0), (1, 1, 0, 0), (1, 0, 1, 0), (0, 1, 0, 0), (1, 1, 1, 1), (1, 0, -1, 0)]
    env = pick_env(len(faces))
    qpos = env.sim.qpos.clone()
    for row, face in zip(qpos, faces):
        quat = np.zeros(4)
        mujoco.mju_mulQuat(quat, [np.cos(0.15), 0, 0, np.sin(0.15)], face / np.linalg.norm(face))
        row[9:13] = torch.tensor(quat)
    env.start_from(qpos, env.world.command.clone())
    np.testing.assert_allclose(cubes.OBJECTS.yaw(env.world)[:, 0] % (np.pi / 2), 0.3, atol=1e-5)


def test_unmarked_objects_tell_no_colour_and_lost_ones_are_ignored():
    env = pick_env(32, **{"randomization.object_dropout": 0.3})
    term, readings = cubes.OBJECTS.observation(Arm(env.task.robot)).term, env.sensors.inputs()
    expected, lost = term(env.sensors, None), readings["object_seen"] == 0
    assert 0.15 < lost.float().mean() < 0.45
    pos = readings["object_pos"].view(-1, 4, 3).masked_fill(lost[..., None], torch.nan)
    for order in map(list, itertools.permutations(range(3))):
        shuffled = {
            "object_pos": pos[:, [*order, 3]].flatten(1),
            "object_yaw": readings["object_yaw"][:, order],
            "object_seen": readings["object_seen"][:, [*order, 3]],
            "command": readings["command"].roll(1, 1),
        }
        assert torch.equal(term(Sensors.from_inputs(readings | shuffled), None), expected)


@pytest.mark.parametrize("instruction", [None, "fetch the {colour} one {now}", "The BLUE block, please."])
def test_the_instruction_names_the_cube_that_counts(instruction):
    env = pick_env(30, instruction=instruction)
    told = env.task.instructions.now(env.world, torch.arange(30))
    named = [list(cubes.COLOURS)[i] for i in env.world.command.argmax(1)]
    assert all(colour in text.lower() for colour, text in zip(named, told))
    assert len(set(named)) == (1 if "BLUE" in (instruction or "") else 3)
    assert instruction or set(told) <= set(env.task.instructions.stock)


@pytest.mark.parametrize("text", ["move the crimson cube", "the red one, not the green"])
def test_an_instruction_that_cannot_be_judged_needs_its_cube_named(text):
    with pytest.raises(UserError, match=r"add --env\.cube"):
        pick_env(1, instruction=text)
    assert pick_env(1, instruction=text, cube="red").world.command.tolist() == [[1, 0, 0]]
