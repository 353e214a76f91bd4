import pytest

from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.tasks import registry
from footwork.tasks.locomotion import recipes
from footwork.workflows.training.resolving import defaults


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("randomization.payload", (-0.4, 0), "no mass"),
        ("randomization.friction", (1, 0.5), "lower bound"),
        ("randomization.push_ramp_steps", (100, 5), "lower bound"),
        ("randomization.sensor_delay_s", (0, 1e6), "sensor_delay_s"),
        ("episode_s", 1e300, "episode_s"),
        ("lin_vel_std", 1e-300, "lin_vel_std"),
    ],
)
def test_settings_that_could_not_work_are_refused_before_training(key, value, named):
    with pytest.raises(UserError, match=named):
        registry.make("go2-walk", overrides.apply(registry.entry("go2-walk").settings, {key: value}))


@pytest.mark.parametrize("algo", ["ppo", "sac", "td3", "distill"])
def test_the_go2s_walk_is_one_task_whose_ramps_end_well_within_each_learners_run(algo):
    usual = defaults("go2-walk", algo)
    assert usual.env == registry.entry("go2-walk").settings
    assert max(usual.env.randomization.push_ramp_steps[1], usual.env.jerk_ramp_steps) <= 0.6 * usual.steps


@pytest.mark.parametrize(("robot", "expected"), [("go2", recipes.QUADRUPED), ("g1", recipes.G1_LEGS)])
def test_a_walk_takes_its_recipes_by_the_robots_legs_and_declares_how_to_stop(robot, expected):
    task = registry.make("walk", robot=robot)
    assert task.recipes is expected and task.balances
    assert task.command_timeouts == {"vx": 0, "vy": 0, "yaw_rate": 0}


def test_released_names_of_settings_and_terms_reach_todays():
    old = {"rewards.speed": 1.25, "rewards.effort": -0.7, "gait.swing_share": 0.3, "commands.standing": 0.5}
    settings = overrides.apply(registry.entry("go2-walk").settings, old)
    assert (settings.gait.swing_fraction, settings.commands.standing_fraction) == (0.3, 0.5)
    terms = registry.make("go2-walk", settings).rewards
    assert terms["speed"].weight == terms["track_lin_vel_xy"].weight == 1.25
    assert terms["torques"].weight == -0.7
