import pytest

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.tasks import registry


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
