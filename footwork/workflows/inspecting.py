"""Checking an SO-101 and its cameras against the simulation, before a policy drives it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from footwork import robots
from footwork.errors import UserError, optional
from footwork.formats.files import check_free, write_new
from footwork.sim2real.drivers.feetech.calibration import JOINT_LIMITS, JOINTS
from footwork.sim2real.drivers.feetech.driver import ArmSettings, FeetechDriver
from footwork.sim2real.emulator.so101.server import camera_task
from footwork.sim2real.runtime.control_loop import FIRST_STATE_S, first_state
from footwork.sim2real.runtime.vision import cameras, markers
from footwork.sim2real.runtime.vision import rig as rig_file
from footwork.sim2real.runtime.vision.rig import Pinhole, mapped
from footwork.tasks.vision.renderer import Renderer

with optional("feetech"):
    import cv2

FIXED_CAMERA = "scene"
_PICTURE_SIDE = 256
_robot = cache(partial(robots.load, "so101"))
Ask = Callable[[str], None]
"""Returns once a person has done what it says."""


class Finding(NamedTuple):
    """One measurement, its limit, and what to do if it fails."""

    name: str
    value: float
    limit: float
    unit: str
    remedy: str

    @property
    def passed(self) -> bool:
        """Whether the value is within the limit."""
        return bool(abs(self.value) <= self.limit)


def inspect(
    arm: ArmSettings | None,
    rig: Path | None,
    ask: Ask,
    *,
    out: Path | None = None,
    picture: Path | None = None,
) -> list[Finding]:
    """Check an arm, its cameras or both. The rig file `out` is written only if every check passes."""
    if arm is None and rig is None:
        raise UserError("there is nothing to inspect; give --port and --calibration, or --rig, or all three")
    if (out and not rig) or (picture and not (rig and arm)):
        raise UserError("--out needs --rig, and --picture needs both --rig and --port; add them")
    if picture and picture.suffix.lower() != ".png":
        raise UserError(f"the picture is a PNG; make {picture} end in .png")
    for path in filter(None, (out, picture)):
        check_free(path)
    findings: list[Finding] = []
    with ExitStack() as opened:
        rigged = rig_file.read(rig) if rig else None
        names = [
            name
            for name in camera_task().cameras
            if rigged and (name in rigged.cameras or name == FIXED_CAMERA)
        ]
        eyes = {
            name: opened.enter_context(closing(cameras.open_camera(name, rigged.camera(name))))
            for name in names
            if rigged
        }
        read = _open_arm(arm, opened) if arm else None
        if rigged:  # first, since it may be refused, and the rest is work for the user
            ask("Lay the sheet against the arm's base, turn the arm aside")
            measured, about_it = check_camera(eyes[FIXED_CAMERA].picture(), rigged.camera(FIXED_CAMERA))
            rigged = rigged.model_copy(update={"cameras": rigged.cameras | {FIXED_CAMERA: measured}})
            findings += about_it
        if read:
            findings += check_arm(read, ask)
        if rigged and read and picture:
            ask("Hold the open gripper over the sheet, pointing down")
            seen = {name: eye.picture() for name, eye in eyes.items()}
            write_new(picture, _side_by_side(seen, rigged, read()))
    if rigged and out and all(finding.passed for finding in findings):
        check_free(out)
        rig_file.write(out, rigged)
    return findings


def check_arm(read: Callable[[], np.ndarray], ask: Ask) -> Iterator[Finding]:
    """Check the gripper's ends, the joints' zeros and the fingertip, in poses that the user sets by hand."""
    closed_rad, open_rad = JOINT_LIMITS["gripper"]
    ask("Move the gripper until it is fully closed")
    off_deg = math.degrees(read()[-1] - closed_rad)
    remedy = "set its drive_mode the other way" if abs(off_deg) > 80 else "run lerobot-calibrate again"
    yield Finding("gripper closed", off_deg, 3, "deg", remedy)
    ask("Move the gripper until it is fully open")
    # A real one opens further than the model's, which does no harm.
    yield Finding("gripper open", min(math.degrees(read()[-1] - open_rad), 0), 3, "deg", remedy)
    ask("Hold the upper arm upright, and the forearm and gripper level and straight ahead, moving jaw on top")
    for joint, angle in zip(JOINTS[:-1], read()):
        remedy = "calibrate again from this pose, or give this reading in --zero-deg"
        yield Finding(f"{joint} zero", math.degrees(angle), 5, "deg", remedy)
    for name, cross in markers.CROSSES.items():
        ask(f"With the sheet against the arm's base, put the tip of the closed gripper on cross {name}")
        miss_mm = 1000 * float(np.linalg.norm(fingertip(read()) - (*cross, 0)))
        yield Finding(
            f"fingertip on {name}", miss_mm, 10, "mm", "check the sheet's size and place, then the zeros"
        )


def check_camera(image: np.ndarray, rigged: rig_file.RigCamera) -> tuple[rig_file.RigCamera, list[Finding]]:
    """Calibrate the camera from an image of the sheet, and compare it with the camera in training."""
    height, width, _ = image.shape
    pose, error_px = markers.locate_camera(markers.detect(image), height, width)
    mount = camera_task().cameras[FIXED_CAMERA]
    trained = Pinhole(**{key: x for key, x in asdict(mount).items() if key != "body"})
    measured = rigged.model_copy(update={"size": (width, height), "pose": pose, "trained": trained})
    millimetre = markers.Marker(0, 0.001, (sum(markers.SHEET_X_M) / 2, 0.0)).corners
    sides_px = np.linalg.norm(np.diff(mapped(pose.from_plane(height, width), millimetre), axis=0), axis=1)
    pixel_mm = float(1 / sides_px.min())
    x, y, z = shift_mm = 1000 * np.subtract(trained.pos, pose.pos)
    move = f"move it {x:+.0f} mm away from the arm, {y:+.0f} mm to the arm's left and {z:+.0f} mm up"
    return measured, [
        Finding(
            "sheet's fit", error_px * pixel_mm, 1, "mm", "flatten the sheet, or use a lens that bends less"
        ),
        Finding("camera's place", float(np.linalg.norm(shift_mm)), 30, "mm", move),
        Finding(
            "view left out", 100 * (1 - cameras.coverage(image, measured)), 5, "%", "aim it at the sheet"
        ),
        Finding("pixel on the table", pixel_mm, 1, "mm", "set a larger size in the rig file"),
    ]


def fingertip(joint_pos: np.ndarray) -> np.ndarray:
    """The end of the fixed finger, on the side where the jaw meets it, in the base's frame."""
    data = _posed(_robot().model, joint_pos)
    finger, size = data.geom("fixed_finger"), data.model.geom("fixed_finger").size
    return np.asarray(finger.xpos + finger.xmat.reshape(3, 3) @ (size * [1, 0, -1]))


def _open_arm(arm: ArmSettings, opened: ExitStack) -> Callable[[], np.ndarray]:
    driver = opened.enter_context(closing(FeetechDriver(arm)))
    driver.open()
    if driver.found_powered:
        raise UserError("the arm's torque is on; hold the arm, and switch its power off and on again")
    return lambda: first_state(driver, FIRST_STATE_S).joint_pos


def _posed(model: mujoco.MjModel, joint_pos: np.ndarray) -> mujoco.MjData:
    data = mujoco.MjData(model)
    for joint, angle in zip(JOINTS, joint_pos):
        data.joint(joint).qpos = angle
    mujoco.mj_kinematics(model, data)
    return data


def _side_by_side(seen: dict[str, np.ndarray], rig: rig_file.Rig, joint_pos: np.ndarray) -> bytes:
    size, model = (_PICTURE_SIDE, _PICTURE_SIDE), camera_task().model
    data = _posed(model, joint_pos)
    for joint in np.flatnonzero(~np.isin(np.arange(model.njnt), [model.joint(x).id for x in JOINTS])):
        data.xpos[model.jnt_bodyid[joint], 2] = -1  # the real table is bare, so the objects go under it
    with closing(Renderer(model, camera_task().cameras, dict.fromkeys(seen, size))) as render:
        drawn = render(data.xpos[None], data.xquat[None])
    rows = [
        np.hstack([cameras.as_trained(x, rig.camera(name), *size), drawn[name][0]])
        for name, x in seen.items()
    ]
    return bytes(cv2.imencode(".png", cv2.cvtColor(np.vstack(rows), cv2.COLOR_RGB2BGR))[1].tobytes())
