"""The visual conditions of a check: each is one kind of visual domain randomization, alone and pinned."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyInfo
from footwork.formats.settings import overrides
from footwork.formats.vla.base import cameras_of
from footwork.tasks.residual import ActionChunking, base_cameras
from footwork.tasks.scenario import Axis, Range
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import Appearance, Visuals
from footwork.tasks.vision.looks.settings import VisualSettings

_OFF = VisualSettings().only()


@dataclass(frozen=True)
class _Condition:
    axis: Axis
    fields: tuple[str, ...]
    """The fields of `VisualSettings` that it sets."""
    scale: float = 1.0
    """From the axis's unit to theirs."""

    def values(self, level: float) -> dict[str, Any]:
        value = level * self.scale
        return {x: (value, value) if isinstance(getattr(_OFF, x), tuple) else value for x in self.fields}

    def trained(self, settings: VisualSettings) -> Range | None:
        least = min(getattr(settings, name) for name in self.fields)
        if least == getattr(_OFF, self.fields[0]):
            return None
        if self.axis is _SWITCH:
            return _SWITCH.span
        low, high = least if isinstance(least, tuple) else (0.0, least)
        return round(low / self.scale, 6), round(high / self.scale, 6)


def _up_to(unit: str, most: float, resolution: float) -> Axis:
    return Axis(unit, 0.0, (0.0, most), resolution, is_visual=True)


# The setting of such a kind is a fraction of the episodes, which says nothing of how hard each one is.
_SWITCH = _up_to("off or on", 1.0, 1.0)
_SWITCHES = (
    "table_colour",
    "table_texture",
    "background",
    "robot_colour",
    "robot_shape",
    "lighting",
    "shadows",
)
_CONDITIONS = {
    "camera_shift": _Condition(_up_to("mm", 36.0, 1.0), ("camera_m",), 0.001),
    "camera_turn": _Condition(_up_to("deg", 12.0, 0.25), ("camera_rad",), math.pi / 180),
    "fixed_camera_shift": _Condition(_up_to("mm", 120.0, 1.0), ("fixed_camera_m",), 0.001),
    "fixed_camera_turn": _Condition(_up_to("deg", 18.0, 0.25), ("fixed_camera_rad",), math.pi / 180),
    "field_of_view": _Condition(_up_to("%", 36.0, 1.0), ("fixed_camera_fov", "link_camera_fov"), 0.01),
    "exposure": _Condition(Axis("x nominal", 1.0, (0.1, 2.5), 0.05, is_visual=True), ("exposure",)),
    "colour_cast": _Condition(_up_to("%", 90.0, 1.0), ("colour_cast",), 0.01),
    "item_colour": _Condition(_up_to("%", 90.0, 1.0), ("item_colour",), 0.01),
    "blur": _Condition(_up_to("pixels", 4.5, 0.125), ("blur_px",)),
    "pixel_noise": _Condition(_up_to("% of white", 30.0, 0.5), ("pixel_noise",), 0.01),
    "distractors": _Condition(_up_to("", 12.0, 1.0), ("distractors",)),
    **{name: _Condition(_SWITCH, (name,)) for name in (*_SWITCHES, "tone")},
}


def visual_axes(policy: GraphFile, task: Task) -> dict[str, Axis]:
    """The search for a policy that sees images, itself or through its base. Any other has none."""
    seen = [task.cameras[x] for x in (*cameras_of(policy), *base_cameras(task)) if x in task.cameras]
    is_fixed = [task.model.body(x.body).weldid[0] == 0 for x in seen]
    return {
        name: x.axis
        for name, x in _CONDITIONS.items()
        if (any(is_fixed) if name.startswith("fixed_") else seen)
    }


def pinned_visuals(task: Task, levels: Mapping[str, float], kept: tuple[type, ...]) -> Visuals:
    """The task's visual randomizer with these conditions. Its other kinds are off, unless it is `kept`."""
    own = next((x for x in task.randomizers.values() if isinstance(x, Visuals)), Visuals(_OFF))
    values = {key: x for name, level in levels.items() for key, x in _CONDITIONS[name].values(level).items()}
    return replace(own, settings=overrides.apply(own.settings if isinstance(own, kept) else _OFF, values))


def trained_visual_ranges(policy: GraphFile, task: Task) -> dict[str, Range]:
    """The ranges of the visual domain randomization, by condition, of the file that takes the images."""
    base = task.base_policy.base if isinstance(task.base_policy, ActionChunking) else None
    viewer = policy if cameras_of(policy) else base
    if not isinstance(viewer, GraphFile) or (settings := _trained_settings(viewer.info)) is None:
        return {}
    # Brighter light and a longer exposure give the same image, so one condition stands for both.
    both = tuple(map(math.prod, zip(settings.brightness, settings.exposure)))
    settings = settings.model_copy(update={"exposure": both})
    return {name: bounds for name, x in _CONDITIONS.items() if (bounds := x.trained(settings))}


def _trained_settings(info: PolicyInfo) -> VisualSettings | None:
    """Other programs' oddities are skipped."""
    for entry in info.training.randomization.values():
        if isinstance(entry, dict) and entry.get("kind") in (Visuals.__name__, Appearance.__name__):
            stored = entry.get("settings", entry)
            with suppress(UserError, AttributeError):
                return _OFF.only(
                    **{key: x for key, x in stored.items() if key in VisualSettings.model_fields}
                )
    return None
