"""The compiled step gives what the eager one does, and what it cannot compile runs eagerly."""

import itertools
import random
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.tasks import compiled, randomization, registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion.commands import VelocityCommands
from footwork.tasks.task import Privileged, Reward
from tests.tasks.toys import DT, actions, crawl, flat, rollout, scene, standing

COUNT = 37  # with a block of lanes that is not full
EXAMPLES = Path(__file__).parents[2] / "examples"


def pair(task, **options):
    return [
        Env(task, COUNT, backend="lanes", threads=1, training=True, compiled=x, **options)
        for x in (True, False)
    ]


def state(env):
    return {**env.sim.snapshot(), **env.world.buffers, "terms": env.reward_terms.T, **env.sensors.inputs()}


def agree(fast, slow, steps=12, tolerance=2e-4):
    """From the same state at each step, since rounding would grow. It returns how many episodes ended."""
    ended = 0
    for action in actions(fast, steps):
        slow.load_state_dict(fast.state_dict())
        torch.testing.assert_close(
            flat(fast.step(action)), flat(slow.step(action)), atol=tolerance, rtol=tolerance
        )
        torch.testing.assert_close(
            state(fast), state(slow), atol=10 * tolerance, rtol=tolerance, equal_nan=True
        )
        assert (fast.ended and fast.ended.ids.tolist()) == (slow.ended and slow.ended.ids.tolist())
        ended += len(fast.ended.ids) if fast.ended else 0
    assert fast.report() == pytest.approx(slow.report(), rel=1e-3, abs=1e-4)
    return ended


def lively(**changes):
    """With resets, pushes and new commands in most steps."""
    randomizers = {
        "mass": randomization.Scale(Parameter.BODY_MASS, (0.8, 1.2)),
        "delay": randomization.SensorDelay((0.0, 0.03)),
        "noise": randomization.SensorError("imu_quat", 0.01, 0.01),
        "pushes": randomization.Pushes(0.5, 0.5, 5 * DT, randomization.Ramp(0, 10 * COUNT)),
    }
    usual = {"episode_s": 6 * DT, "history": 2, "commands": VelocityCommands(mean_interval_s=4 * DT)}
    return crawl(**{"randomizers": randomizers, **usual, **changes})


@pytest.mark.parametrize(
    "name",
    [*registry.TASKS, *(f"{EXAMPLES / x}.py:make" for x in ("thrifty_walk", "three_legs"))],
    ids=lambda x: Path(x).name,
)
def test_built_in_tasks_and_examples_agree(name):
    fast, slow = pair(registry.make(registry.named(name)))
    assert not fast.compiled_step.eager
    fast.world.steps = 10**9  # past every ramp
    fast.world.buffers["step_limit"].copy_(torch.arange(COUNT) % 9 + 1)
    assert agree(fast, slow) >= COUNT


UNARY = [
    *(torch.abs, torch.sin, torch.cos, torch.tanh, torch.sigmoid, torch.relu, torch.square, torch.atan),
    lambda x: x.clamp(-3, 3).exp(),
    lambda x: (x.abs() + 1e-3).log(),
    lambda x: (x.abs() + 0.1) ** 1.5,
    lambda x: (x.square() + 1e-20).rsqrt().clamp(max=5),
    lambda x: x.clamp(-0.9, 0.9).acos() + x.clamp(-0.9, 0.9).asin(),
    lambda x: x - x.mean(1, keepdim=True) + x.std(1, keepdim=True),
    lambda x: x.sort(1).values + x.gather(1, x.argsort(1, descending=True)),
    lambda x: x.cumsum(1).flip(1).roll(1, 1),
    lambda x: x.softmax(1) * x.amax(1, keepdim=True) + x.min(1, keepdim=True).values,
    lambda x: x / (x.norm(dim=1, keepdim=True) + x.norm(p=1, dim=1, keepdim=True) + 1),
    lambda x: x @ torch.tensor([[1.0, 2, 0], [0, -1, 0.5], [0.3, 0, 0]]),
    lambda x: x[:, [2, 0, 0]] + x.gather(1, x.argmax(1, keepdim=True)),
    lambda x: torch.tensor([[1.0, 2, 3], [4, 5, 6]])[(x[:, 0] > x[:, 1]).long()],
    lambda x: x.clone().mul_(2).index_fill_(1, torch.tensor([1]), 0.5),
    lambda x: torch.nn.functional.softplus(x).masked_fill(x < -0.3, 2),
]
BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.maximum, torch.minimum, torch.hypot, torch.linalg.cross),
    lambda a, b: a / (b.abs() + 1),
    lambda a, b: a.lerp(b, 0.7),
    lambda a, b: torch.where((a > 0.1) & ~(b < 0) | (a < b), a, b),
    lambda a, b: torch.atan2(a, b.abs() + 0.1),
    lambda a, b: torch.einsum("ni,nj->nij", a, b).sum(2),
    lambda a, b: torch.stack([a, b], 2).flatten(1)[:, 1:4],
]
LEAVES = [
    lambda w: w.joint_pos,
    lambda w: 0.1 * w.joint_vel,
    lambda w: w.gravity_b,
    lambda w: w.memory.action,
]


def random_term(draw, depth=3):
    if not depth:
        return draw.choice(LEAVES)
    function, count = (draw.choice(UNARY), 1) if draw.random() < 0.6 else (draw.choice(BINARY), 2)
    operands = [random_term(draw, depth - 1) for _ in range(count)]
    return lambda world: function(*(x(world) for x in operands))


def test_a_pair_that_mujoco_collides_stays_in_the_compiled_step():
    spec, kinds = scene(), mujoco.mjtGeom
    spec.geom("ground").conaffinity = 0
    spec.worldbody.add_geom(
        type=kinds.mjGEOM_ELLIPSOID, size=[9, 9, 1], pos=[0, 0, -1], contype=0, conaffinity=1
    )
    fast, slow = pair(lively(model=spec.compile()))
    assert fast.sim.handed_over and agree(fast, slow) and not fast.compiled_step.eager
    assert (fast.sim.contact_force_w[..., 2].sum(1) > 1).float().mean() > 0.5


def test_random_terms_agree():
    draw = random.Random(0)
    terms = [random_term(draw) for _ in range(30)] + [lambda w, f=f: f(w.joint_pos) for f in UNARY]
    terms += [lambda w, f=f: f(w.joint_pos, w.gravity_b) for f in BINARY]
    fast, slow = pair(crawl(critic={str(i): Privileged(x) for i, x in enumerate(terms)}))
    assert not fast.compiled_step.eager
    agree(fast, slow, 5)


def test_integer_and_boolean_arithmetic_agrees():
    def term(world):
        whole, flag = world.episode_steps.long()[:, None] - torch.arange(5), world.episode_steps[:, None] > 2
        odd = whole % 2 == 1
        parts = [whole * 7 // 3, whole.fmod(3), whole % -3, whole / 4, (whole / 2).round(), (whole / 2).int()]
        parts += [odd ^ flag, odd + flag, odd * flag, odd.cumsum(1), whole.bool(), whole.sign(), whole**2]
        parts += [odd.sum(1, True), odd.any(1, True), odd.long().argmax(1, True), whole.clamp(-1, 1)]
        return torch.cat([x.float() for x in parts], 1)

    fast, slow = pair(lively(critic={"whole": Privileged(term)}))
    assert not fast.compiled_step.eager and agree(fast, slow, 6)


def remembering():
    kept = {}

    def term(world):
        kept["last"], last = world.base_height.clone(), kept.get("last", world.base_height)
        return 1e-9 * last

    return term


def by_indices(world):
    return torch.ones(world.num_envs) * (len((world.base_height > 9).nonzero()) > 0)


UNCOMPILABLE = {
    "mean": (lambda w: w.base_height - w.base_height.mean(), "reads across environments"),
    "neighbour": (lambda w: w.base_height.roll(1), "reads across environments"),
    "first": (lambda w: w.base_height[0].expand(w.num_envs), "reads across environments"),
    "half": (lambda w: w.base_height * (torch.arange(w.num_envs) < w.num_envs // 2), "differently"),
    "branch": (lambda w: w.base_height if w.joint_pos[:, 0].max() > 0 else -w.base_height, "across"),
    "item": (lambda w: w.base_height * float(w.base_height[3]), "branches on a value"),
    "numpy": (lambda w: torch.from_numpy(np.sin(w.base_height.numpy())), "leaves torch"),
    "list": (lambda w: torch.tensor(list(w.base_height)), "leaves torch"),
    "steps": (lambda w: w.base_height * min(1.0, w.steps / 200), "reads world.steps"),
    "generator": (lambda w: torch.rand(w.num_envs, generator=w.generator), "draws random numbers"),
    "median": (lambda w: w.joint_pos.median(1).values, "uses the operation median"),
    "indices": (by_indices, "chooses environments"),
    "memory": (remembering(), "differently"),
}


def test_what_cannot_be_compiled_runs_eagerly_and_is_named(caplog):
    rewards = {name: Reward(1.0, term) for name, (term, _) in UNCOMPILABLE.items()}
    fast, slow = pair(lively(rewards={"height": Reward(1.0, lambda w: w.base_height), **rewards}))
    lines = [x.getMessage() for x in caplog.records]
    assert len(lines) == len(fast.compiled_step.eager) == len(UNCOMPILABLE)
    for (name, (_, reason)), line in zip(sorted(UNCOMPILABLE.items()), sorted(lines)):
        assert line.startswith(f"the reward {name!r} runs eagerly") and reason in line
    assert agree(fast, slow)


class Tally(randomization.Randomizer):
    def step(self, world):
        if len(world.at_random_times(20 * DT)):
            world.buffer("tally").add_(1)


def test_an_effect_that_depends_on_other_environments_runs_eagerly():
    def pooled(world, ids):
        return world.buffer("pool").add_(len(ids)).mean()

    fast, slow = pair(lively(randomizers={"tally": Tally()}, curricula={"pooled": pooled}))
    assert set(fast.compiled_step.eager) == {"the randomizer 'tally'", "the curriculum 'pooled'"}
    assert agree(fast, slow)


def test_a_curriculum_in_python_still_reaches_the_resets():
    seen = {"episodes": 0}

    def count(world, ids):
        seen["episodes"] += len(ids)
        return torch.zeros(len(ids))

    def start(world, ids):
        qpos, qvel = standing(world, ids)
        qpos[:, 0] = 50.0 * (seen["episodes"] > 600)
        return qpos, qvel

    env, _ = pair(lively(start=start, curricula={"count": count}))
    assert set(env.compiled_step.eager) == {"start", "the curriculum 'count'"}
    assert not env.sim.qpos[:, 0].any()
    rollout(env, 110)
    assert (env.sim.qpos[:, 0] > 40).all()


def test_python_that_changes_later_is_noticed_at_the_next_step(caplog):
    scale = [1.0]
    env, _ = pair(lively(rewards={"height": Reward(1.0, lambda w: scale[0] * w.base_height.sign())}))
    rollout(env, 18)
    assert not env.compiled_step.eager and not caplog.records
    scale[0] = 5.0
    rollout(env, 1)
    assert "the reward 'height' runs eagerly" in caplog.text and (env.reward_terms == 5).all()


def test_a_change_outside_python_is_noticed_by_comparison(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(compiled, "CHECK_EVERY", 20)
    (file := tmp_path / "scale").write_text("1")
    height = Reward(1.0, lambda w: float(file.read_text()) * w.base_height.sign())
    env, _ = pair(lively(rewards={"height": height}))
    rollout(env, 18)
    assert env.compiled_step and not caplog.records
    file.write_text("5")
    rollout(env, 20)
    assert env.compiled_step is None and "runs eagerly from here on" in caplog.text
    assert (env.reward_terms == 5).all()


class Timetable(VelocityCommands):
    """Draws new commands at every 40th call, so two recordings in a row look the same."""

    _calls: int = 0

    def step(self, world):
        self._calls += 1
        if self._calls % 40 == 0:
            world.command.fill_(7)


class Lottery(randomization.Randomizer):
    def step(self, world):
        if np.random.random() < 1e-9:
            world.sim.push(torch.ones(world.sim.model.nv))


def hashed(world):
    return (world.episode_steps.long() * 4_000_037 % 7 == 0).float()


def test_hidden_state_and_chance_and_large_integers_run_eagerly():
    calls = itertools.count()
    rewards = {
        "late": Reward(1.0, lambda w: w.base_height.sign() * (next(calls) > 30)),
        "hashed": Reward(1.0, hashed),
    }
    task = lively(rewards=rewards, commands=Timetable(), randomizers={"lottery": Lottery()})
    env = Env(task, COUNT, backend="lanes", threads=1, compiled=True)
    eager = {"the reward 'late'", "the reward 'hashed'", "the commands' step", "the randomizer 'lottery'"}
    assert set(env.compiled_step.eager) >= eager
    seen = [env.step(x) and bool((env.world.command == 7).any()) for x in actions(env, 45)]
    assert any(seen) and (env.reward_terms[0] == 1).all()


def test_a_write_to_a_cached_value_is_seen_by_later_terms(caplog):
    rewards = {"doubling": Reward(1.0, lambda w: w.gravity_b.mul_(2)[:, 2])}
    fast, slow = pair(lively(rewards=rewards | {"after": Reward(1.0, lambda w: w.gravity_b.sum(1))}))
    assert not fast.compiled_step.eager and agree(fast, slow, 6)
    fast, _ = pair(lively(rewards=rewards | {"after": Reward(1.0, lambda w: w.gravity_b.median(1).values)}))
    assert fast.compiled_step is None and "'doubling' changes a value that the world caches" in caplog.text


def test_a_reset_that_counts_its_environments_is_not_compiled(caplog):
    def start(world, ids):
        world.buffer("together")[ids] = len(ids)
        return standing(world, ids)

    env, _ = pair(lively(start=start))
    assert env.compiled_step is None and "len(ids)" in caplog.text


def test_a_shared_table_is_looked_up_as_it_is_now():
    def count(world, ids):
        return world.table("ends", 2).add_(world.tensor([0, len(ids)]))[1]

    rewards = {
        "own": Reward(1.0, lambda w: w.table("ends", 2)[(w.episode_steps > 2).long()]),
        "whole": Reward(1.0, lambda w: w.table("ends", 2).sum() * w.base_height),
        "fixed": Reward(1.0, lambda w: w.table("ends", 2)[1].item() * w.base_height),
    }
    fast, slow = pair(lively(rewards=rewards, curricula={"count": count}))
    assert set(fast.compiled_step.eager) == {
        "the curriculum 'count'",
        "the reward 'whole'",
        "the reward 'fixed'",
    }
    assert agree(fast, slow) == fast.world.tables["ends"][1] > 0


def test_faults_are_contained_and_counted():
    bad = Reward(1.0, lambda w: (0.8 - w.memory.action[:, 0]).sqrt())
    fast, slow = pair(lively(rewards={"bad": bad}))
    agree(fast, slow)
    step = fast.step(torch.full((COUNT, 3), torch.nan))
    assert step.terminated.all() and flat(step).isfinite().all()
    assert fast.statistics.faults["action"] == COUNT and fast.statistics.faults["reward/bad"] > 10


def test_a_parameter_out_of_range_is_refused_whenever_it_is_drawn():
    class Late(randomization.Randomizer):
        def reset(self, draw):
            draw[Parameter.BODY_MASS].sub_(draw.world.scheduled(lambda: 100.0 * (draw.world.ticks > 2)))

    env, _ = pair(lively(randomizers={"late": Late()}))
    with pytest.raises(UserError, match="body_mass must be at least 0"):
        rollout(env, 10)


def test_threads_change_nothing_and_resuming_is_exact():
    def make(threads):
        return Env(lively(), 100, backend="lanes", threads=threads, training=True, compiled=True)

    one, two, resumed = make(1), make(2), make(1)
    assert torch.equal(rollout(one, 9), rollout(two, 9))
    resumed.load_state_dict(one.state_dict())
    assert torch.equal(torch.cat(resumed.observations, 1), torch.cat(one.observations, 1))
    assert torch.equal(rollout(one, 12, seed=1), rollout(resumed, 12, seed=1))
    assert one.report() == resumed.report()


def test_what_a_step_gave_stays_as_it_was():
    env, _ = pair(lively())
    kept = [flat_parts := env.step(actions(env, 1)[0]), env.sensors, env.joint_target, env.reward_terms]
    before = [flat(flat_parts), kept[1].joint_pos.clone(), kept[2].clone(), kept[3].clone()]
    rollout(env, 3, seed=1)
    assert all(map(torch.equal, before, [flat(kept[0]), kept[1].joint_pos, *kept[2:]]))


def test_another_weight_compiles_nothing(monkeypatch):
    pair(lively(rewards={"height": Reward(1.0, lambda w: w.base_height)}))
    monkeypatch.setattr("footwork.physics.lanes.compiler._compile", None)
    fast, slow = pair(lively(rewards={"height": Reward(-2.5, lambda w: w.base_height)}))
    assert fast.compiled_step and agree(fast, slow)
