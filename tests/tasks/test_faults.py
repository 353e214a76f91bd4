import math

import pytest
import torch

from footwork.tasks import observations
from footwork.tasks import randomization as dr
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Reward
from tests.tasks.toys import BACKENDS, actions, crawl, flat, make_env, rollout

OTHERS = [0, 2, 3]


def fragile(backend="mujoco", **options):
    """An environment whose reward and sensor read whatever the test puts in `poison`."""
    poison, task = {"reward": torch.zeros(4), "sensor": torch.zeros(4, 1)}, crawl()
    task = crawl(
        history=3,
        min_reward=0.0,
        sensors={"probe": Sensor(lambda _: poison["sensor"], "")},
        actor={**task.actor, "probe": observations.reading("probe")},
        rewards={**task.rewards, "fragile": Reward(1.0, lambda _: poison["reward"])},
        metrics={"fragile": lambda _: poison["reward"]},
        randomizers={
            "noise": dr.SensorError("joint_vel", noise=0.1, bias=0.1),
            "motors": dr.ActionDelay((0.0, 0.025)),
            "sensors": dr.SensorDelay((0.0, 0.03)),
        },
    )
    return make_env(task, 4, backend, **options), poison


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("where", "value", "name"),
    [
        ("state", math.nan, "physics"),
        ("state", 1e9, "physics"),
        ("action", math.nan, "action"),
        ("reward", math.nan, "reward/fragile"),
        ("reward", -math.inf, "reward/fragile"),
        ("sensor", math.nan, "observations"),
    ],
)
def test_a_bad_number_ends_that_episode_alone_and_is_counted(backend, where, value, name, caplog):
    (env, poison), (healthy, _) = fragile(backend), fragile(backend)
    rollout(env, 3), rollout(healthy, 3)
    action = actions(env, 1)[0]
    expected = flat(healthy.step(action))
    if where == "state":
        env.sim.push(torch.full((env.task.model.nv,), value), [1])
    else:
        (poison | {"action": action})[where][1] = value
    step = env.step(action)

    assert step.terminated.tolist() == [False, True, False, False] and not step.truncated.any()
    assert flat(step).isfinite().all() and torch.equal(flat(step)[OTHERS], expected[OTHERS])
    assert env.world.episode_steps.tolist() == [4, 0, 4, 4]
    assert env.statistics.faults == {name: 1} and name in caplog.text
    report = env.statistics.report()
    assert report[f"faults/{name}"] == 1 and all(map(math.isfinite, report.values()))

    poison["reward"][1] = poison["sensor"][1] = 0.0
    assert rollout(env, 5).isfinite().all()
    assert env.world.episode_steps[OTHERS].tolist() == [9, 9, 9] and env.world.episode_steps[1] >= 4


@pytest.mark.parametrize("auto_reset", [True, False])
def test_a_sensor_that_stays_broken_never_reaches_the_learner(auto_reset, caplog):
    env, poison = fragile(auto_reset=auto_reset)
    poison["sensor"][1] = math.nan
    assert rollout(env, 4).isfinite().all()
    assert all(values.isfinite().all() for values in env.reset(torch.tensor([0])))
    assert env.statistics.faults == {"observations": 4} and len(caplog.records) == 1
