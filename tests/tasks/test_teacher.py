"""The teacher draws where a learner makes progress, and keeps the step compiled and resumable."""

import math
from dataclasses import replace

import pytest
import torch

from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.physics import backends
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.teacher import Teacher
from tests.tasks import elsewhere
from tests.tasks.test_compiled import agree, pair
from tests.tasks.test_device import Waits
from tests.tasks.test_reproducibility import through_a_file
from tests.tasks.toys import DT, crawl, make_env, rollout

LOAD = Teacher("load", [(0, 2), (-1, 1)], [3, 2], window=3, update_every=2)


def teach(teacher, learner, rounds, count=200):
    """Each round's draws, for a learner that gives the scores of a round's draws. No physics runs."""
    world, ids, draws = make_env(crawl(), count, training=True).world, torch.arange(count), []
    for i in range(rounds):
        draws.append(teacher.draw(world, ids))
        teacher.observe(world, ids, draws[-1], learner(i, draws[-1]))
        world.periodic[f"teacher/{teacher.name}"][1](world)
    return torch.stack(draws), world


def fraction(mask):
    return mask.float().mean().item()


def test_draws_follow_the_frontier_of_a_learner():
    frontier = torch.linspace(0, 10, 100)
    teacher = Teacher("toy", [(0, 10), (-1, 1)], [20, 1])
    draws, _ = teach(teacher, lambda i, x: torch.sigmoid(8 * (frontier[i] - x[:, 0])), 100)
    near = (draws[..., 0] - frontier[:, None]).abs() < 1  # a fifth of uniform draws
    assert all(fraction(x) > 0.5 for x in near[20:80].split(20))
    out_of_reach = draws[20:40, :, 0] > 6
    assert fraction(out_of_reach) == pytest.approx(0.2 * 0.4, abs=0.02)  # only the uniform draws
    assert fraction(draws[..., 1] > 0.5) == pytest.approx(0.25, abs=0.02)


def test_a_learner_that_gains_only_at_its_frontier_gets_further_than_by_uniform_draws():
    def reached(uniform_fraction):
        skill = torch.tensor(0.5)

        def learner(_, drawn):
            gap = skill - drawn[:, 0]
            skill.add_(0.2 * fraction(gap.abs() < 0.5))
            return torch.sigmoid(8 * gap)

        teach(Teacher("toy", [(0, 20)], [40], uniform_fraction), learner, 100)
        return skill.item() - 0.5

    assert reached(1.0) == pytest.approx(100 * 0.2 / 20, rel=0.15)
    assert reached(0.2) > 4 * reached(1.0)


def test_forgetting_in_one_bin_of_a_grid_draws_there():
    def is_inside(x):
        return (x[..., 0] > 2) & (x[..., 1] > -1) & (x[..., 1] < 0)

    teacher = Teacher("toy", [(0, 3), (-2, 2)], [3, 4])
    draws, world = teach(teacher, lambda i, x: 1 - 0.02 * i * is_inside(x), 20)
    assert fraction(is_inside(draws[5:])) == pytest.approx(0.8 + 0.2 / 12, abs=0.03)
    assert teacher.progress(world).nonzero().tolist() == [[2, 1]]
    expected = [1.0] * 9 + [1 - 0.02 * 19] + [1.0] * 2
    assert teacher.competence(world).flatten().tolist() == pytest.approx(expected, abs=1e-3)
    world.training = False
    evaluated = torch.cat([teacher.draw(world, torch.arange(200)) for _ in range(10)])
    assert fraction(is_inside(evaluated)) == pytest.approx(1 / 12, abs=0.03)


def test_steady_scores_keep_the_draws_uniform_and_faulty_ones_are_left_out():
    def learner(_, drawn):
        return (0.3 + (drawn[:, 0] > 1)).masked_fill(torch.arange(200) % 7 == 0, math.nan)

    draws, world = teach(teacher := Teacher("toy", [(0, 4)], [4]), learner, 20)
    assert teacher.competence(world).tolist() == pytest.approx([0.3, 1.3, 1.3, 1.3])
    assert (draws.histc(4, 0, 4) / draws.numel()).tolist() == pytest.approx([0.25] * 4, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ranges": (0, 1)}, "list of"),
        ({"bins": [2]}, "one each"),
        ({"ranges": [(1, 0), (0, 1)]}, "lower end first"),
        ({"bins": [40, 40]}, "at most 1024"),
        ({"bins": [2.5, 1]}, "whole bin counts"),
        ({"uniform_fraction": 2}, "uniform_fraction"),
        ({"update_every": 0}, "update_every"),
    ],
)
def test_a_wrong_teacher_is_refused(changes, cause):
    with pytest.raises(UserError, match=f"the teacher 'load' .*{cause}"):
        replace(LOAD, **changes)


def test_a_score_of_the_wrong_shape_is_refused():
    task = crawl(episode_s=DT, curricula={"load": LOAD.curriculum(lambda world: world.joint_pos)})
    with pytest.raises(UserError, match=r"shape \(N,\)"):
        rollout(make_env(task, training=True), 1)


def taught():
    """A user's own teacher beside the command curriculum, with falls, time-outs and new commands."""

    def start(world, ids):
        qpos = world.tensor(world.robot.default_qpos).repeat(len(ids), 1)
        qvel = world.uniform(-0.3, 0.3, len(ids), world.sim.model.nv)
        qvel[:, :2] += LOAD.draw(world, ids)
        return qpos, qvel

    commands = VelocityCommands(curriculum=True, mean_interval_s=40 * DT, curriculum_bins=(2, 1, 2))
    return crawl(
        start=start,
        episode_s=70 * DT,
        commands=commands,
        terminations={"twitched": lambda world: world.memory.action[:, 0] > 0.97},
        curricula={"load": LOAD.curriculum(lambda world: world.base_height), **commands.curricula},
    )


def test_the_whole_step_is_compiled_and_agrees_with_the_eager_one():
    fast, slow = pair(task := taught())
    assert not fast.compiled_step.eager
    rollout(fast, 120)
    assert LOAD.progress(fast.world).any() and task.commands.teacher.progress(fast.world).any()
    assert agree(fast, slow, 16)
    for teacher in (LOAD, task.commands.teacher):
        torch.testing.assert_close(teacher.competence(fast.world), teacher.competence(slow.world))


@pytest.mark.parametrize("compiled", [True, False])
def test_a_checkpoint_goes_on_bit_for_bit_with_any_threads(compiled, tmp_path):
    env, resumed = (
        Env(taught(), 37, backend="lanes", threads=x, seed=x, training=True, compiled=compiled)
        for x in (1, 2)
    )
    rollout(env, 79)  # with scores that wait for the next update
    assert env.world.buffers["teacher/commands/results"].any()
    resumed.load_state_dict(through_a_file(env.state_dict(), tmp_path))
    assert torch.equal(rollout(env, 30, seed=1), rollout(resumed, 30, seed=1))
    assert all(x.any() and torch.equal(x, resumed.world.tables[k]) for k, x in env.world.tables.items())
    assert env.report() == resumed.report()


@pytest.mark.parametrize("falls", [False, True])
def test_a_command_is_scored_by_its_settled_error_and_a_fall_by_zero(falls):
    class Lagging(VelocityCommands):
        def achieved(self, world):
            """Far off for a second, and then off by an eighth of the range, but only going forward."""
            error = 9.0 * (world.episode_steps <= 50) + 0.5 * (world.command[:, 0] > 0)
            return world.command - error[:, None] * world.tensor([1, 0, 0])

    ends = {"vx": (-2, 2), "mean_interval_s": 1e9, "standing_fraction": 0}
    commands = Lagging(curriculum=True, curriculum_bins=(4, 1, 1), **ends)
    end = {"terminations" if falls else "truncations": {"end": lambda world: world.episode_steps == 56}}
    env = make_env(crawl(commands=commands, curricula=commands.curricula, **end), 32, training=True)
    env.reset()
    rollout(env, 56)
    found = commands.teacher.competence(env.world).flatten()[[0, 1, 3]].tolist()
    assert found == pytest.approx([0, 0, 0] if falls else [1, 1, math.exp(-1)], abs=1e-4)
    assert env.world.tables["teacher/commands/means"].any()


def test_evaluation_draws_the_same_commands_with_or_without_the_curriculum():
    plain, with_teacher = (make_env(crawl(commands=VelocityCommands(curriculum=x))) for x in (False, True))
    assert torch.equal(plain.world.command, with_teacher.world.command)
    assert not with_teacher.world.periodic


def on_terrain():
    terrain = {"curriculum": "progress", "kinds": ["flat", "rough", "steps"], "levels": 2, "tile_m": 3}
    changes = {"terrain": terrain, "commands": {"curriculum": True}}
    return registry.make("go2-rough", overrides.apply(registry.default_settings("go2-rough"), changes))


def test_episodes_start_on_the_tile_whose_outcomes_change():
    env = make_env(task := on_terrain(), 120, training=True)
    world, ids = env.world, torch.arange(120)
    centers_w = world.buffer("tile_center_w", 3)
    assert len(centers_w.unique(dim=0)) == 6 and set(task.curricula) == {"terrain_level", "command_speed"}
    target = world.tensor([3.0, 1.5])  # the last column and the last row
    for has_learned in (False, True):
        qpos = env.sim.qpos.clone()
        qpos[:, 0] += 1  # over halfway out
        qpos[:, 2] += torch.where((centers_w[:, :2] == target).all(1) & (not has_learned), -1.0, 0.2)
        env.sim.set_state(qpos, 0 * env.sim.qvel)
        world.refresh(), world.command.zero_()
        task.curricula["terrain_level"](world, ids)
        world.periodic["teacher/terrain"][1](world)
        env.reset()
    assert fraction((centers_w[:, :2] == target).all(1)) == pytest.approx(0.8 + 0.2 / 6, abs=0.1)


@pytest.mark.slow
def test_a_walk_with_both_curricula_is_compiled_whole_and_agrees():
    fast, slow = pair(on_terrain())
    assert not fast.compiled_step.eager
    rollout(fast, 400)
    assert all(x.any() for name, x in fast.world.tables.items() if name.endswith("means"))
    fast.world.buffers["step_limit"].copy_(torch.arange(fast.num_envs) % 9 + 1)
    assert agree(fast, slow)


def test_teachers_never_wait_for_the_device(monkeypatch):
    monkeypatch.setitem(backends._CPU_SIMULATORS, "mujoco", elsewhere.Simulator)
    monkeypatch.setattr(torch, "Generator", elsewhere.Generator)
    with elsewhere.Elsewhere(), Waits() as waits:
        env = make_env(taught(), 8, training=True)
        action = env.world.uniform(-0.5, 0.5, 8, env.spaces.action)
        for _ in range(2):  # the first update uploads its constants
            env.world.buffers["step_limit"][:2], env.world.ticks = 1, 7
            waits.calls.clear()
            env.step(action)
            calls = list(waits.calls)
    assert len(calls) <= 2 and env.world.tables["teacher/load/means"].any(), calls
