"""The result of an identification, and its table."""

from dataclasses import dataclass
from pathlib import Path

from footwork.sim2real.identification.estimates import Estimate, Range

_UNITS = {"joint_pos": "rad", "joint_vel": "rad/s", "joint_torque": "N m", "imu_gyro": "rad/s"}


@dataclass(frozen=True)
class Identification:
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
        return [name for name, estimate in self.estimates.items() if estimate.status == "undetermined"]


def table(result: Identification) -> str:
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
