"""The emulator in a task's scene: choosing the task and its policy, and serving what `deploy` needs."""

import logging
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from footwork import robots
from footwork.errors import UserError
from footwork.formats.locating import BASE_NAME, POLICY_NAME, SHIPPED, find_base
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile
from footwork.formats.settings import Settings, overrides
from footwork.formats.vla.base import IMAGE_PREFIX, cameras_of
from footwork.sim2real.emulator import studio
from footwork.sim2real.emulator.plant import PlantSettings
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.emulator.task_plant import TaskPlant
from footwork.sim2real.runtime.following import BaseFollower, as_policy
from footwork.sim2real.runtime.vision import rig
from footwork.sim2real.runtime.vision.objects import ObjectPoses
from footwork.sim2real.simulated import check_fit
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.loading import make_task, robot_of, task_settings

log = logging.getLogger(__name__)

OVERTIME_S = 0.5
"""`deploy` runs for this much longer than an episode, so that its stop comes after the verdict."""
_SERVED = (*STANDARD_INPUTS, *ObjectPoses.names, "base_action", "base_features")


class Choice:
    """A task to rehearse, as the user named it or as a policy file does."""

    def __init__(self, task: str | None, policy: str | None, robot: str | None) -> None:
        """`robot` is what `robots.load` takes. With a `policy`, the task has the settings of its training."""
        self._policy, self.file = policy, as_policy(policy) if policy else None
        if task:
            self._name = registry.named(task)
        elif self.file:
            self._name = self.file.info.task
        else:
            raise UserError("name a task with --task, or a policy with --policy")
        if self.file and not robot:
            robot = robot_of(self.file)
        entry, self._robot = registry.entry(self._name), robot
        self._given_robot = robot if entry.takes_robot else None
        self.settings: Settings
        """The task's, before any changes."""
        if self.file:
            is_its_own = self._name == self.file.info.task and ":" not in self._name
            self.settings = task_settings(self.file, None if is_its_own else task, self._given_robot)
        else:
            self.settings = registry.default_settings(self._name, self._given_robot)

    def make(self, changes: Mapping[str, Any] = {}, seed: int = 0) -> Task:
        """Build the task, with these changes to its settings."""
        task = make_task(self._name, overrides.apply(self.settings, changes), self._given_robot, seed)
        if self._robot and set(task.robot.joints) != set(robots.load(self._robot).joints):
            raise UserError(
                f"{task.name} is for the {task.robot.name}, not {self._robot}; name that robot, "
                "or give the task's function a parameter `robot`"
            )
        check_fit(self.file, task)
        return task

    def policy_for(self, task: Task) -> tuple[str, PolicyFile | None]:
        """The one that was named, or else a shipped one or the newest run's for this task, or "POLICY"."""
        if self._policy:
            return self._policy, self.file
        patterns = [f"{place}*/{name}" for place in ("", "runs/") for name in (POLICY_NAME, BASE_NAME)]
        runs = [x for pattern in patterns for x in Path().glob(pattern)]
        found = {task.name: SHIPPED / f"{task.name}.onnx"}
        if self._robot and self._robot not in robots.ROBOTS:  # the run that holds the robot's folder
            run = Path(self._robot).parent
            found[str(run)] = run
        found |= {str(x.parent): x.parent for x in sorted(runs, key=os.path.getmtime, reverse=True)}
        for word, path in found.items():
            with suppress(UserError):
                if (file := as_policy(path)).info.task == task.name and check_fit(file, task):
                    return word, file
        return "POLICY", None


def with_markers(given: rig.Rig, task: str | None, policy: str | None, robot: str | None) -> rig.Rig:
    """The rig with a marker for each object of a task, or of a policy's. Those that it lists stay."""
    from footwork.sim2real.emulator.stickers import tracked_objects  # which needs OpenCV

    chosen = Choice(task, policy, robot and robots.located(robot)).make()
    if not chosen.objects:
        raise UserError(f"{chosen.name} declares no objects, so it needs no markers; leave out the task")
    listed = given.tracked if "tracked" in given.model_fields_set else {}
    return given.model_copy(update={"tracked": tracked_objects(chosen.model, chosen.objects.names, listed)})


class Rehearsal:
    """A task's plant, and the rig and the `deploy` command that go with it."""

    def __init__(
        self,
        task: Task,
        policy: tuple[str, PolicyFile | None] = ("POLICY", None),
        physical: PlantSettings | None = None,
        *,
        command: Sequence[float] | None = None,
        by_markers: bool = False,
    ) -> None:
        """`by_markers` puts a marker on each object, for `deploy` to find, in place of a perfect tracker."""
        self.task, (self._policy, self._file) = task, policy
        self._tracked, decorate = None, None
        if command is not None and not task.commands:
            raise UserError(f"{task.name} has no commands; leave out --command")
        if by_markers:
            if not (task.objects and any(x.body == "world" for x in task.cameras.values())):
                raise UserError(f"markers need objects and a fixed camera; {task.name} lacks one of them")
            from footwork.sim2real.emulator import stickers  # which needs OpenCV
            from footwork.sim2real.runtime.vision.markers import stickers_of

            self._tracked = stickers.tracked_objects(task.model, task.objects.names)
            decorate = partial(stickers.stick, stickers=stickers_of(rig.Rig(tracked=self._tracked)))
        self.plant = TaskPlant(task, physical, command, decorate)
        served = (*_SERVED, *(IMAGE_PREFIX + name for name in task.cameras))
        if strays := [x for x in (self._file.inputs if self._file else ()) if x not in served]:
            log.warning("%s needs %s, which `deploy` takes only from Python", self._policy, strays[0])

    def serve(self, robot: ProtocolServer, settings: studio.CameraSettings) -> ProtocolServer:
        """Add the scene's cameras and tracker to the robot's server, which the result closes."""
        task, file = self.task, self._file
        needs_images = bool(self._tracked or (file and (file.info.base or cameras_of(file))))
        with ExitStack() as opened:
            opened.callback(robot.close)
            server = _TaskServer(robot, self.plant)
            if task.objects or task.cameras:
                sizes = settings.sizes(task.cameras) if needs_images or not file else {}
                try:
                    cameras = studio.CameraServer(
                        self.plant, sizes, task, settings.camera_delay_ms, settings.looks_seed
                    )
                except UserError as error:
                    if needs_images:
                        raise
                    log.warning("no camera is served: %s", error)
                    cameras = studio.CameraServer(self.plant, {}, task, settings.camera_delay_ms)
                opened.callback(cameras.close)
                path = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="footwork-")), "rig.json")
                rig.write(path, cameras.rig(settings.stream, self._tracked))
                server.add(cameras, path)
            server.opened = opened.pop_all()
        return server

    def deploy_line(self, server: ProtocolServer, lockstep: bool) -> str:
        """The `footwork deploy` command that runs one episode of the task on this emulator."""
        plant, info = self.plant, self._file and self._file.info
        words = [word for key, x in server.deploy_flags.items() for word in (overrides.flag(key), str(x))]
        words += [*server.deploy_switches, *["--lockstep"] * lockstep]
        if plant.task_command and (not info or info.commands):
            words += ["--command", *(f"{x:.4f}".rstrip("0").rstrip(".") for x in plant.task_command)]
        if self._file and _lacks_base(self._file):
            words += ["--base", "BASE"]  # only the user names code or a server
        if info and info.base and plant.instruction:
            words += ["--instruction", plant.instruction]
        words += ["--seconds", f"{self.task.episode_s + OVERTIME_S:g}"]
        return shlex.join(["footwork", "deploy", self._policy, *words])

    def in_words(self, report: Mapping[str, Any]) -> str:
        """Put the task's verdict, from the emulator's report, into one line."""
        if report["success"] is None:
            return f"{self.task.name}: no policy ran from the task's start pose, so nothing was judged"
        cause = f" ({', '.join(report['terminations'])})" if report["terminations"] else ""
        line = f"{self.task.name}: {'success' if report['success'] else 'no success'}{cause}"
        line += f" after {report['episode_seconds']:g} s"
        first_s = report["first_success_seconds"]
        return line if first_s is None else f"{line}; it was first solved at {first_s:g} s"


def _lacks_base(file: PolicyFile) -> bool:
    """Whether it is a residual whose base `deploy` will not find by itself."""
    if not file.info.base or isinstance(file, BaseFollower):
        return False
    try:
        find_base(Path(file.name), file.info)
    except UserError:
        return True
    return False


class _TaskServer(ProtocolServer):
    """A robot's server, with a rig beside it and the task's verdict in its report."""

    def __init__(self, robot: ProtocolServer, plant: TaskPlant) -> None:
        self._robot, self._plant, self.opened = robot, plant, ExitStack()
        self._cameras: studio.CameraServer | None = None
        self.period_s, self.faults, self.buttons = robot.period_s, robot.faults, robot.buttons
        self.deploy_flags, self.deploy_switches = robot.deploy_flags, robot.deploy_switches

    def add(self, cameras: studio.CameraServer, rig_file: Path) -> None:
        self._cameras, self.faults = cameras, self.faults + studio.FAULTS
        self.deploy_flags = {**self.deploy_flags, "rig": str(rig_file)}

    def serve(self, timeout_s: float) -> bool:
        return self._robot.serve(timeout_s)

    def publish(self) -> None:
        if self._cameras:
            self._cameras.update()
        self._robot.publish()

    def press(self, button: str) -> None:
        self._robot.press(button)

    def report(self) -> Mapping[str, Any]:
        plant, report = self._plant, dict(self._robot.report())
        if plant.task.objects:
            report["objects"] = studio.poses(plant.task, plant.model, plant.data.xpos, plant.data.xquat)
        return report | plant.verdict()

    def close(self) -> None:
        self.opened.close()
