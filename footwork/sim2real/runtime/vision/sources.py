"""The flags of `footwork deploy` for a policy that sees, and the inputs that they make."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from footwork.errors import UserError
from footwork.formats import settings
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.formats.vla.base import IMAGE_PREFIX, Base, BaseFile, cameras_of, needs_of
from footwork.policies.bases import base_of
from footwork.sim2real.runtime.following import BaseFollower, as_policy
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision import rig as rig_file
from footwork.sim2real.runtime.vision.images import CameraImages, Look
from footwork.sim2real.runtime.vision.objects import Locate, ObjectPoses, ask_tracker
from footwork.sim2real.runtime.vision.planning import BasePolicySource, QuickBaseSource, TimedBaseSource

if TYPE_CHECKING:
    from footwork.sim2real.runtime.vision.cameras import Camera

log = logging.getLogger(__name__)


class Settings(settings.Settings):
    """The flags for a policy that needs cameras."""

    rig: Path | None = None
    """For a policy that sees: the file that names its cameras, as `footwork inspect` writes it."""
    instruction: str | None = Field(None, min_length=1, max_length=1000)
    """What a base policy is told, alone or under a residual, in the words of its training."""
    base: str | None = None
    """A residual's base, if its file is not beside it: anything that `footwork finetune` takes as --base."""


def create(settings: Settings, policy: PolicyFile) -> Sequence[InputSource]:
    """Make the input sources that the policy needs of a rig, if any."""
    if "base_action" not in policy.inputs and (settings.instruction or settings.base):
        raise UserError(f"{policy.name} has no base; leave out --instruction and --base")
    needs_rig = cameras_of(policy) or set(ObjectPoses.names) & set(policy.inputs)
    if not (needs_rig or "base_action" in policy.inputs):
        return []
    if settings.rig is None and needs_rig:
        raise _without_rig(policy)
    return [Vision(policy, settings.rig, settings.instruction, settings.base)]


def _without_rig(policy: PolicyFile) -> UserError:
    what = "cameras or a tracker" if set(ObjectPoses.names) & set(policy.inputs) else "cameras"
    return UserError(f"{policy.name} needs {what}; give --rig, the file that `footwork inspect` writes")


class Vision(InputSource):
    """All that a policy needs of a rig: its base's actions, the poses of objects, and images."""

    def __init__(
        self,
        policy: GraphFile,
        rig: rig_file.Rig | Path | str | None,
        instruction: str | None = None,
        base: Base | Path | str | None = None,
        locate: Locate | None = None,
    ) -> None:
        """`policy` may be a base file. `locate` is a tracker of your own, in place of the rig's."""
        policy = as_policy(policy)
        if isinstance(policy, BaseFollower) and isinstance(policy.base, BaseFile):
            if base is not None:
                raise UserError(f"{policy.name} is a base policy itself; leave out --base")
            base = policy.base
        self._policy, self._instruction, self._base, self._locate = policy, instruction, base, locate
        self._has_rig = rig is not None
        self._rig = rig_file.read(Path(rig)) if isinstance(rig, Path | str) else rig or rig_file.Rig()
        images = (IMAGE_PREFIX + name for name in cameras_of(policy))
        ours = ("base_action", "base_features", *ObjectPoses.names, *images)
        self.names = tuple(name for name in ours if name in policy.inputs)
        self._cameras: dict[str, Camera] = {}
        self._parts: list[InputSource] = []
        self._opened = ExitStack()

    def open(self) -> None:
        if "base_action" in self.names:
            self._parts.append(self._base_source())
        if set(ObjectPoses.names) & set(self.names):
            bodies, targets = self._objects()
            locate = self._locate or self._rigs_tracker(bodies, targets)
            period_s = self._policy.info.control_dt
            # First, since the base may read them.
            self._parts.insert(0, ObjectPoses(locate, bodies=bodies, targets=targets, period_s=period_s))
        if sizes := cameras_of(self._policy):
            look = self._looking(self._policy, sizes)
            self._parts.insert(0, CameraImages(look, list(sizes), self._policy.info.control_dt))
        for part in self._parts:
            self._opened.callback(part.close)
            part.open()

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        inputs: dict[str, np.ndarray] = {}
        for part in self._parts:
            inputs |= part.read(tick._replace(readings={**tick.readings, **inputs})) or {}
        return inputs

    def close(self) -> None:
        self._opened.close()

    def _base_source(self) -> InputSource:
        policy, instruction = self._policy, (self._instruction or "").strip()
        base = self._opened.enter_context(closing(base_of(policy, self._base)))
        needs, features = needs_of(base), "base_features" in self.names
        if needs.instruction and not instruction:
            raise UserError(
                "the base needs --instruction; say what it is to do, in the words of its training"
            )
        if missing := [x for x in needs.readings if x not in ("joint_vel", *policy.inputs)]:
            raise UserError(
                f"{base.name} needs {missing[0]!r}, which is not read for {policy.name}; use another"
            )
        look = self._looking(base, base.cameras)
        if needs.is_quick and not features:
            return QuickBaseSource(base, instruction, policy.info)
        kind = TimedBaseSource if isinstance(base, BaseFile) and not needs.readings else BasePolicySource
        return kind(base, look, instruction, policy.info, features)

    def _looking(self, viewer: Base | PolicyFile, sizes: Mapping[str, tuple[int, int]]) -> Look:
        """Open the cameras of a policy or its base. The rig must not redraw them for another task."""
        if sizes and not self._has_rig:
            raise _without_rig(self._policy)
        own = viewer.info.cameras if isinstance(viewer, GraphFile) else {}
        for name in sizes:
            trained = self._rig.camera(name).trained
            if trained and name in own and not trained.is_like(own[name]):
                raise UserError(
                    f"the rig was inspected for another {name} camera than {viewer.name} was trained with; "
                    "run `footwork inspect` again, with --policy"
                )
            self._open_camera(name)
        return partial(self._look, sizes)

    def _open_camera(self, name: str) -> "Camera":
        from footwork.sim2real.runtime.vision.cameras import open_camera

        if name not in self._cameras:
            self._cameras[name] = self._opened.enter_context(
                closing(open_camera(name, self._rig.camera(name)))
            )
        return self._cameras[name]

    def _look(self, sizes: Mapping[str, tuple[int, int]]) -> dict[str, np.ndarray]:
        from footwork.sim2real.runtime.vision.cameras import as_trained

        # All are taken before any is worked on, so that they are of one moment.
        images = {name: self._cameras[name].picture() for name in sizes}
        return {name: as_trained(images[name], self._rig.camera(name), *size) for name, size in sizes.items()}

    def _objects(self) -> tuple[Sequence[str], Sequence[str]]:
        """The bodies and the targets: those that the policy file names, or else the rig's."""
        tracked, inputs = self._rig.tracked, self._policy.inputs
        targets = [name for name, x in tracked.items() if not x.height_m]
        names = list(getattr(self._policy.info, "objects", None) or sorted(tracked, key=targets.__contains__))
        (bodies,) = inputs.get("object_yaw", (len(set(names) - set(targets)),))
        sizes = {"object_pos": (3 * len(names),), "object_seen": (len(names),)}
        if bodies > len(names) or any(inputs.get(key, size) != size for key, size in sizes.items()):
            raise UserError(
                f"{self._policy.name} does not take the {len(names)} objects {', '.join(names)}; "
                "list its task's objects, in order, under `tracked` in the rig file"
            )
        return names[:bodies], names[bodies:]

    def _rigs_tracker(self, bodies: Sequence[str], targets: Sequence[str]) -> Locate:
        if self._rig.objects != rig_file.MARKERS:
            return partial(ask_tracker, self._rig.objects)
        from footwork.sim2real.runtime.vision.markers import locate_objects, stickers_of

        names, printed = (*bodies, *targets), stickers_of(self._rig)
        remedy = "`footwork markers --policy POLICY --rig FILE` fits markers to the policy's own"
        if missing := [name for name in names if name not in printed]:
            raise UserError(f"the rig has no marker for the object {missing[0]!r}; {remedy}")
        if "tracked" not in self._rig.model_fields_set and set(names) != set(printed):
            sizes = ", ".join(f"{name} {1000 * printed[name].width_m:g} mm wide" for name in names)
            log.warning("the rig lists no objects, so the default ones are assumed (%s); %s", sizes, remedy)
        stickers = {name: printed[name]._replace(stays_down=name in targets) for name in names}
        for name, rigged in self._rig.cameras.items():
            if pose := rigged.pose:
                camera = self._open_camera(name)
                return lambda: locate_objects(camera.picture(), pose, stickers)
        raise UserError("markers need a camera whose pose is known; measure it with `footwork inspect`")
