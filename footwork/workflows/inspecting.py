"""Checking an SO-101, and any task's cameras, against the simulation before a policy drives the arm."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from pydantic import ValidationError

from footwork import robots
from footwork.errors import UserError, optional
from footwork.formats.files import check_free, write_new
from footwork.formats.vla.base import cameras_of
from footwork.sim2real.drivers.feetech.calibration import JOINT_LIMITS, JOINTS
from footwork.sim2real.drivers.feetech.driver import ArmSettings, FeetechDriver
from footwork.sim2real.emulator.so101.server import camera_task
from footwork.sim2real.runtime.control_loop import FIRST_STATE_S, first_state
from footwork.sim2real.runtime.following import BaseFollower
from footwork.sim2real.runtime.vision import cameras, markers
from footwork.sim2real.runtime.vision import rig as rig_file
from footwork.sim2real.runtime.vision.rig import Pinhole, mapped
from footwork.tasks.residual import require
from footwork.tasks.task import Task
from footwork.tasks.vision.renderer import Mount, Renderer
from footwork.workflows.rehearsing import Choice

with optional("feetech"):
    import cv2

FIXED_CAMERA = "scene"
"""The one that `check_camera` compares with, unless it is given another."""
_PICTURE_SIDE = 256
_AT_BASE = "against the arm's base"
_AHEAD = f"with its cut edge {1000 * markers.SHEET_X_M[0]:.0f} mm ahead of the base's origin"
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
    task: str | None = None,
    policy: str | None = None,
    robot: str | None = None,
) -> list[Finding]:
    """Check an arm, its cameras or both. The rig file `out` is written only if every check passes.

    The cameras are those of `task`, or of a `policy`'s task; by default, of the SO-101's built-in one.
    """
    if arm is None and rig is None:
        raise UserError("there is nothing to inspect; give --port and --calibration, or --rig, or all three")
    if (out and not rig) or (picture and not (rig and arm)):
        raise UserError("--out needs --rig, and --picture needs both --rig and --port; add them")
    if picture and picture.suffix.lower() != ".png":
        raise UserError(f"the picture is a PNG; make {picture} end in .png")
    for path in filter(None, (out, picture)):
        check_free(path)
    if (task or policy or robot) and not rig:
        raise UserError("--task, --policy and --robot say which cameras to check; add --rig")
    findings: list[Finding] = []
    with ExitStack() as opened:
        rigged = rig_file.read(rig) if rig else None
        scene, sizes = _cameras_for(rigged, task, policy, robot) if rigged else (camera_task(), {})
        fixed = [name for name in sizes if scene.cameras[name].body == "world"]
        is_so101 = scene.robot.name == _robot().name
        if arm and not is_so101:
            raise UserError(
                f"only an SO-101's joints can be checked, not the {scene.robot.name}'s; give only --rig"
            )
        if not (arm or fixed):
            raise UserError(
                "only a fixed camera can be measured, and there is none; see --picture for the others"
            )
        eyes = {
            name: opened.enter_context(closing(cameras.open_camera(name, rigged.camera(name))))
            for name in sizes
            if rigged
        }
        read = _open_arm(arm, opened) if arm else None
        if fixed:  # first, since they may be refused, and the rest is work for the user
            ask(f"Lay the sheet {_AT_BASE if is_so101 else _AHEAD}, turn the arm aside")
        for name in fixed:
            assert rigged
            measured, about_it = check_camera(
                eyes[name].picture(), rigged.camera(name), scene.cameras[name], sizes[name]
            )
            rigged = rigged.model_copy(update={"cameras": rigged.cameras | {name: measured}})
            findings += [x._replace(name=f"{name}: {x.name}") if fixed[1:] else x for x in about_it]
        if read:
            findings += check_arm(read, ask)
        if rigged and read and picture:
            ask("Hold the open gripper over the sheet, pointing down")
            seen = {name: eye.picture() for name, eye in eyes.items()}
            write_new(picture, _side_by_side(seen, sizes, scene, rigged, read()))
    if rigged and out and all(finding.passed for finding in findings):
        check_free(out)
        rig_file.write(out, rigged)
    return findings


def _cameras_for(
    rig: rig_file.Rig, task: str | None, policy: str | None, robot: str | None
) -> tuple[Task, dict[str, tuple[int, int]]]:
    """The task, and the height and width of each camera to check.

    Those are the ones that the policy sees by, or else the task's fixed ones and any other that the rig has.
    """
    if not (task or policy or robot):
        scene, seen = camera_task(), {}
    else:
        choice = Choice(task, policy, robot and robots.located(robot))
        scene, file = choice.make(), choice.file
        seen = cameras_of(file.base if isinstance(file, BaseFollower) else file) if file else {}
    require(scene, "`footwork inspect` to check", "cameras")
    if missing := [name for name in seen if name not in scene.cameras]:
        raise UserError(
            f"{policy} needs the camera {missing[0]!r}, which {scene.name} lacks; name its own task"
        )
    usual = [name for name, x in scene.cameras.items() if x.body == "world" or name in rig.cameras]
    return scene, seen or dict.fromkeys(usual, (1, 1))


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


def check_camera(
    image: np.ndarray, rigged: rig_file.RigCamera, mount: Mount | None = None, size: tuple[int, int] = (1, 1)
) -> tuple[rig_file.RigCamera, list[Finding]]:
    """Calibrate a camera from an image of the sheet, and compare it with the `mount` of training.

    `size` has the height and width of the trained images, of which only the ratio counts.
    """
    mount = mount or camera_task().cameras[FIXED_CAMERA]
    try:
        trained = Pinhole(**{key: x for key, x in asdict(mount).items() if key != "body"})
    except ValidationError as error:
        raise UserError(
            f"the task's camera at {mount.pos} cannot see a sheet on the table; raise it"
        ) from error
    height, width, _ = image.shape
    pose, error_px = markers.locate_camera(markers.detect(image), height, width)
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
            "view left out",
            100 * (1 - cameras.coverage(image, measured, size)),
            5,
            "%",
            "aim it at the sheet",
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


def _side_by_side(
    seen: dict[str, np.ndarray],
    shapes: dict[str, tuple[int, int]],
    task: Task,
    rig: rig_file.Rig,
    joint_pos: np.ndarray,
) -> bytes:
    sizes = {
        name: (_PICTURE_SIDE * height // width, _PICTURE_SIDE) for name, (height, width) in shapes.items()
    }
    data = _posed(model := task.model, joint_pos)
    # The real table is bare, so the objects go under it.
    data.xpos[(model.body_weldid > 0) & (model.body_rootid != model.body(task.robot.base).rootid), 2] = -1
    with closing(Renderer(model, task.cameras, sizes)) as render:
        drawn = render(data.xpos[None], data.xquat[None])
    rows = [
        np.hstack([cameras.as_trained(x, rig.camera(name), *sizes[name]), drawn[name][0]])
        for name, x in seen.items()
    ]
    return bytes(cv2.imencode(".png", cv2.cvtColor(np.vstack(rows), cv2.COLOR_RGB2BGR))[1].tobytes())
