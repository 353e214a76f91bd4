import pytest

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.tasks import registry
from footwork.workflows.settings import defaults


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("randomization.payload", (-0.4, 0), "no mass"),
        ("randomization.friction", (1, 0.5), "lower bound"),
        ("randomization.push_ramp_steps", (100, 5), "lower bound"),
        ("randomization.sensor_delay_s", (0, 1e6), "sensor_delay_s"),
        ("episode_s", 1e300, "episode_s"),
        ("speed_width", 1e-300, "speed_width"),
    ],
)
def test_settings_that_could_not_work_are_refused_before_training(key, value, named):
    with pytest.raises(UserError, match=named):
        registry.make("go2-walk", overrides.apply(registry.entry("go2-walk").settings, {key: value}))


def test_the_go2s_ramps_end_well_within_its_run_and_an_imported_robot_keeps_the_tasks_own():
    usual = defaults("go2-walk")
    assert max(usual.env.randomization.push_ramp_steps[1], usual.env.jerk_ramp_steps) <= usual.steps / 2
    full = registry.entry("go2-walk").settings.randomization
    assert usual.env.randomization.model_copy(update={"push_ramp_steps": full.push_ramp_steps}) == full
    other = defaults("walk", robot="go2")
    assert other.env.randomization.push_ramp_steps == full.push_ramp_steps and other.steps > usual.steps
