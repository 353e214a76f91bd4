import numpy as np
import pytest

from footwork import robots
from footwork.formats.settings import overrides
from footwork.sim2real.identification.estimates import Estimate, TaskRanges
from footwork.sim2real.identification.replay import unknowns_of
from footwork.tasks import registry


def ranges_of(task):
    entry = registry.entry(task)
    robot = robots.load(entry.robot)
    return TaskRanges(robot, entry.settings.model_dump()["randomization"]), unknowns_of(robot)


@pytest.mark.parametrize("task", ["go2-walk", "g1-walk", "so101-reach", "so101-pick"])
def test_any_estimates_give_settings_that_the_task_takes(task):
    (ranges, unknowns), random = ranges_of(task), np.random.default_rng(0)
    for share in (0.0, 1.0, random.random(len(unknowns))):
        low, high = np.array([(x.low, x.high) for x in unknowns.values()]).T
        values = zip(unknowns, (low + share * (high - low)).tolist())
        found = {name: Estimate("", x, (x, x), "determined") for name, x in values}
        changes = {"randomization": ranges.settings(found)}
        drawn = registry.make(task, overrides.apply(registry.entry(task).settings, changes)).randomizers
        assert drawn["action_delay"].seconds[1] >= found["delay"].value / 1000


def test_ranges_that_start_at_zero_are_only_ever_widened():
    ranges, unknowns = ranges_of("go2-walk")
    found = dict.fromkeys(unknowns, Estimate("", 1.0, (0.0, 9.0), "undetermined"))
    assert ranges.settings(found) == {}
    found["spin_friction"] = Estimate("m", 0.04, (0.03, 0.05), "determined")
    found["base_com_y"] = Estimate("m", -0.06, (-0.07, -0.05), "determined")
    assert ranges.settings(found) == {"spin_friction_m": 0.08, "base_com_m": 0.07}
    found["spin_friction"] = found["base_com_y"] = Estimate("m", 0.002, (0.001, 0.003), "determined")
    assert ranges.settings(found) == {"spin_friction_m": 0.02}
