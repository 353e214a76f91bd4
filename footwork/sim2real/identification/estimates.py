"""The result of system identification: estimates, domain randomization ranges, and their table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from footwork.robots import Robot
from footwork.sim2real.identification.fitting import Fit
from footwork.sim2real.identification.replay import Replay, unknowns_of
from footwork.sim2real.identification.windows import STEP_S

Range = tuple[float, float]
Status = Literal["determined", "undetermined", "beyond the search", "given"]
USABLE = ("determined", "given")
_FACTORS = ("strength", "damping", "joint_friction", "armature")


@dataclass(frozen=True)
class Estimate:
    """The identified value of one parameter."""

    unit: str
    value: float
    plausible: Range
    """Values that explain the log nearly as well."""
    status: Status


def estimates(replay: Replay, fit: Fit, latency_ms: float) -> dict[str, Estimate]:
    """Turn a fit into estimates. The delay gains `latency_ms`, the time before a target is sent."""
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
            **{name: (name, 1.0) for name in _FACTORS},
            **({"kp": ("kp", 1.0)} if robot.servo else {}),
            "payload": ("payload", mass_kg) if robot.feet else ("payload_kg", 1.0),
        }
        # A log shows only the sum of the two delays, so the sensors' keeps its default.
        self._offsets = {"delay": 1000 * sum(randomization.get("sensor_delay_s", ())) / 2}
        self.defaults: dict[str, Range] = {}
        for name, (key, scale) in self._settings.items():
            low, high = (scale * x + self._offsets.get(name, 0.0) for x in randomization[key])
            self.defaults[name] = (low, high)

    @staticmethod
    def covers(randomization: dict[str, Any]) -> bool:
        """Whether a task's randomization has a range for each parameter that is fitted."""
        has_payload = "payload" in randomization or "payload_kg" in randomization
        return has_payload and {"action_delay_s", *_FACTORS} <= randomization.keys()

    def around(self, found: dict[str, Estimate]) -> dict[str, Range]:
        """Centre ranges on the estimates, as wide as the defaults, since a robot changes from day to day."""
        ranges = {}
        for name, (low, high) in self.defaults.items():
            if (estimate := found[name]).status in USABLE:
                half = max((high - low) / 2, *(abs(x - estimate.value) for x in estimate.plausible))
                least = self._unknowns[name].low + self._offsets.get(name, 0.0)
                ranges[name] = (max(estimate.value - half, least), max(estimate.value + half, least))
        return ranges

    def settings(self, found: dict[str, Estimate]) -> dict[str, Any]:
        """The domain randomization to train with, as the values of `env.randomization`."""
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


_UNITS = {"joint_pos": "rad", "joint_vel": "rad/s", "joint_torque": "N m", "imu_gyro": "rad/s"}


@dataclass(frozen=True)
class Identification:
    """The result of system identification."""

    task: str
    seconds: float
    """How much of the log was fitted."""
    estimates: dict[str, Estimate]
    train_ranges: dict[str, Range]
    """What the settings file has, in the estimates' units."""
    validated_on: str
    error_before: dict[str, float]
    """Root mean squares by sensor, with the model in the middle of the task's default ranges."""
    error_after: dict[str, float]
    refusal: str | None
    """Why there is no settings file."""
    settings: Path | None

    @property
    def undetermined(self) -> list[str]:
        """The parameters that the log does not determine."""
        return [name for name, estimate in self.estimates.items() if estimate.status == "undetermined"]


def table(result: Identification) -> str:
    """Format the result as the report of `footwork identify`."""
    lines = [f"{result.task}: fitted to {result.seconds:.0f} s of the log", ""]
    lines.append(f"  {'':20}{'estimate':>9}  {'plausible':20}to train with")
    for name, x in result.estimates.items():
        label, value = f"{name}, {x.unit}" if x.unit else name, _number(x.value)
        plausible, remark = _span(x.plausible), _span(result.train_ranges.get(name))
        if x.status == "undetermined":
            value, remark = "?", "not determined"
        elif x.status != "determined":
            plausible = x.status
        lines.append(f"  {label:20}{value:>9}  {plausible:20}{remark}".rstrip())
    lines += ["", f"Prediction error on {result.validated_on}, root mean square:"]
    for name, before in result.error_before.items():
        after = result.error_after[name]
        change = f"{after / before:5.0%} of it" if before else ""
        lines.append(f"  {f'{name}, {_UNITS[name]}':20}{before:9.4f} before  {after:7.4f} after {change}")
    lines.append("")
    if result.undetermined:
        lines.append(f"The log does not determine {', '.join(result.undetermined)}; the defaults stay.")
        lines.append("More motion (`footwork deploy --excite`) may, or a weighed load (--known payload=KG).")
    if result.settings:
        lines.append(f"Next: footwork train {result.task} --settings {result.settings}")
    else:
        lines.append(f"No settings were written: {result.refusal}.")
    return "\n".join(lines)


def _number(value: float) -> str:
    return f"{round(value, 3) + 0.0:.3g}"


def _span(bounds: Range | None) -> str:
    return " to ".join(map(_number, bounds)) if bounds else "-"
