"""The SO-101's protocol server: its serial port, and the files that `footwork deploy` needs."""

import os
import select
import tempfile
import tty
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

import mujoco

from footwork.errors import UserError, optional
from footwork.sim2real.drivers.feetech import calibration
from footwork.sim2real.drivers.feetech.bus import Packet, Parser
from footwork.sim2real.drivers.feetech.driver import PERIOD_S
from footwork.sim2real.emulator import studio
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.emulator.so101 import arm
from footwork.sim2real.runtime.vision import rig
from footwork.tasks import registry
from footwork.tasks.task import Task


class Terminal:
    """A pseudo-terminal, which a client opens as it would the arm's serial port."""

    def __init__(self) -> None:
        # We keep the client's end open too, or the terminal would hang up between clients.
        self._ours, self._clients = os.openpty()
        tty.setraw(self._clients)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._clients)
        self._parser = Parser()
        self._waiting: deque[Packet] = deque()

    def requests(self, timeout_s: float) -> Iterator[Packet]:
        """Yield the requests that have come. Those that are not taken are kept for the next call."""
        if not self._waiting and select.select([self._ours], [], [], max(timeout_s, 0))[0]:
            self._waiting += self._parser.feed(os.read(self._ours, 4096))
        while self._waiting:
            yield self._waiting.popleft()

    def send(self, data: bytes) -> None:
        """Send bytes to the client, if there is one."""
        with suppress(BlockingIOError):  # nobody is listening
            os.write(self._ours, data)

    def close(self) -> None:
        """Close both ends."""
        os.close(self._ours)
        os.close(self._clients)


class Settings(arm.ServoSettings, studio.CameraSettings):
    """The flags of `emulate --protocol feetech`."""

    scene: Literal["table", "cubes", "markers", "sheet"] = "table"
    """cubes has objects to pick, with cameras and a perfect tracker; markers has printed ArUco markers
    in place of the tracker; sheet has the cameras and the printed sheet, for `footwork inspect`.
    --task plays any other scene."""


@cache
def camera_task() -> Task:
    """Make the SO-101's built-in task that declares cameras, which a real rig must match."""
    tasks = (registry.make(name) for name, entry in registry.TASKS.items() if entry.robot == "so101")
    return next(task for task in tasks if task.cameras)


def furnish(settings: Settings, spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Add the chosen scene's table and objects to the robot's model."""
    if settings.scene != "table":
        with optional("feetech"):
            from footwork.sim2real.emulator.so101 import cubes
        cubes.add_scene(spec, settings.scene)
    return spec


def create(settings: Settings, plant: Plant) -> ProtocolServer:
    """Start the server on a new pseudo-terminal."""
    if plant.robot.name != "so101":
        raise UserError(f"the {plant.robot.name} has no Feetech servos; leave out --protocol")
    return So101Server(settings, plant)


class So101Server(ProtocolServer):
    """An SO-101's servo bus, with any cameras and object tracker."""

    period_s = PERIOD_S

    def __init__(self, settings: Settings, plant: Plant) -> None:
        self._plant, self._has_cubes = plant, settings.scene in ("cubes", "markers")
        self._studio: studio.CameraServer | None = None
        self.faults = arm.FAULTS
        with ExitStack() as opened:
            folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="footwork-")))
            self.arm = arm.ServoArm(plant, settings)
            self._terminal = opened.enter_context(closing(Terminal()))
            calibration.write(folder / "so101.json", self.arm.calibration)
            flags = {
                "driver": "feetech",
                "port": self._terminal.port,
                "calibration": str(folder / "so101.json"),
            }
            if settings.scene != "table":
                rig.write(folder / "rig.json", self._open_studio(settings, opened))
                flags["rig"] = str(folder / "rig.json")
            self.deploy_flags, self._opened = flags, opened.pop_all()

    def publish(self) -> None:
        self.arm.measure()
        if self._studio:
            self._studio.update()

    def serve(self, timeout_s: float) -> bool:
        self.arm.chain.commanded = False
        for request in self._terminal.requests(timeout_s):
            self._terminal.send(self.arm.answer(request))
            if self.arm.chain.commanded:  # those behind it belong to the next cycle
                return True
        return False

    def report(self) -> Mapping[str, Any]:
        if not self._has_cubes:
            return {}
        from footwork.sim2real.emulator.so101 import cubes

        data = self._plant.data
        return {
            "objects": cubes.poses(data.model, data.xpos, data.xquat),
            "on_target": cubes.on_target(self._plant),
        }

    def close(self) -> None:
        self._opened.close()

    def _open_studio(self, settings: Settings, opened: ExitStack) -> rig.Rig:
        from footwork.sim2real.emulator.so101 import cubes

        if self._has_cubes:
            cubes.scatter(self._plant)
        self.faults += studio.FAULTS
        task = cubes.scene_task()
        cameras = studio.CameraServer(
            self._plant, settings.sizes(task.cameras), task, settings.camera_delay_ms, settings.looks_seed
        )
        self._studio = opened.enter_context(closing(cameras))
        markers = None if settings.scene == "cubes" else rig.Rig().tracked
        return cameras.rig(settings.stream, markers, measured=self._has_cubes)
