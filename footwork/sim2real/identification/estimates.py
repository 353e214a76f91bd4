"""What a fit says about each unknown, and the ranges to train with."""

from dataclasses import dataclass
from typing import Any, Literal

from footwork.robots import Robot
from footwork.sim2real.identification.fitting import Fit
from footwork.sim2real.identification.replay import Replay
from footwork.sim2real.identification.unknowns import unknowns_of
from footwork.sim2real.identification.windows import STEP_S

Range = tuple[float, float]
Status = Literal["determined", "undetermined", "beyond the search", "given"]
USABLE = ("determined", "given")


@dataclass(frozen=True)
class Estimate:
    unit: str
    value: float
    plausible: Range
    """Values that explain the log nearly as well."""
    status: Status


def estimates(replay: Replay, fit: Fit, latency_ms: float) -> dict[str, Estimate]:
    """The replay's delay starts when a target is sent. Training's covers the `latency_ms` before, too."""
    fitted = dict(zip(replay.unknowns, zip(fit.values.tolist(), fit.half_widths.tolist())))
    found = {}
    for name, unknown in unknowns_of(replay.robot).items():
        value, half = fitted[name] if name in fitted else (replay.known[name], 0.0)
        status: Status = "determined" if half <= unknown.useful else "undetermined"
        ends = (unknown.high, unknown.low) if unknown.low else (unknown.high,)  # 0 is no limit of ours
        if name not in fitted:
            status = "given"
        elif status == "determined" and min(abs(value - end) for end in ends) < 0.01 * unknown.useful:
            status = "beyond the search"
        shift = latency_ms if name == "delay" else 0.0
        if name == "delay" and name in fitted:
            half += 1000 * STEP_S / 2  # the replay's own time step blurs it by this much
        low, high = max(value - half, unknown.low), min(value + half, unknown.high)
        found[name] = Estimate(unknown.unit, value + shift, (low + shift, high + shift), status)
    return found


class TaskRanges:
    """A task's default randomization, in the units of the unknowns."""

    def __init__(self, robot: Robot, randomization: dict[str, Any]) -> None:
        self._given, self._unknowns = randomization, unknowns_of(robot)
        mass_kg = float(robot.model.body_mass.sum())
        # Each setting, and how many of the unknown's units one of its own is.
        self._settings = {
            "delay": ("action_delay_s", 1000.0),
            **{name: (name, 1.0) for name in ("strength", "damping", "joint_friction", "armature")},
            **({"kp": ("kp", 1.0)} if robot.servo else {}),
            "payload": ("payload", mass_kg) if robot.feet else ("payload_kg", 1.0),
        }
        # A log shows only the sum of the two delays, so the sensors' keeps its default.
        self._offsets = {"delay": 1000 * sum(randomization.get("sensor_delay_s", ())) / 2}
        self.defaults: dict[str, Range] = {}
        for name, (key, scale) in self._settings.items():
            low, high = (scale * x + self._offsets.get(name, 0.0) for x in randomization[key])
            self.defaults[name] = (low, high)

    def around(self, found: dict[str, Estimate]) -> dict[str, Range]:
        """As wide as the defaults, since a robot changes from day to day, and centred on the estimates."""
        ranges = {}
        for name, (low, high) in self.defaults.items():
            if (estimate := found[name]).status in USABLE:
                half = max((high - low) / 2, *(abs(x - estimate.value) for x in estimate.plausible))
                least = self._unknowns[name].low + self._offsets.get(name, 0.0)
                ranges[name] = (max(estimate.value - half, least), max(estimate.value + half, least))
        return ranges

    def settings(self, found: dict[str, Estimate]) -> dict[str, Any]:
        """For `env.randomization`."""
        values: dict[str, Any] = {}
        for name, bounds in self.around(found).items():
            key, scale = self._settings[name]
            values[key] = [round((x - self._offsets.get(name, 0.0)) / scale, 4) for x in bounds]
        offsets = [found[name] for name in ("base_com_x", "base_com_y") if name in found]
        reach_m = max((abs(end) for x in offsets if x.status in USABLE for end in x.plausible), default=0.0)
        if reach_m > self._given.get("base_com_m", 0.0):
            values["base_com_m"] = round(reach_m, 4)
        # This range starts at 0, so it is stretched until the estimate is in its middle.
        spin = found.get("spin_friction")
        if spin and spin.status in USABLE and spin.plausible[0] > 0:
            values["spin_friction_m"] = round(max(2 * spin.value, self._given["spin_friction_m"]), 4)
        return values
