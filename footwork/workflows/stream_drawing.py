"""The background process of a live stream: it takes frames from the robot's loop, and draws them in Rerun."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from footwork.formats.deploy_log import DeployLog
from footwork.formats.recording import Ground, Recording, Scene
from footwork.replay import Streamer, geometry, live, open_stream, scene_of
from footwork.workflows.background import Peer
from footwork.workflows.log_playback import base_velocities, body_poses, logged_robot
from footwork.workflows.streaming import Destination, Frame, RealRobot, joined

GAP_S = 0.25  # frames that are further apart than this had others between them, which were lost
_POLL_S = 0.2


def draw(peer: Peer, destination: Destination, robot: Recording | RealRobot, hint: str) -> None:
    """Open the viewer, answer with the lines to show, and draw until the robot's loop or the window ends."""
    steps = _Sensed(robot) if isinstance(robot, RealRobot) else _Simulated(robot)
    stream = open_stream(steps.title)
    window, lines = live.connect(stream, *destination)
    drawing = _Drawing(Streamer(stream, live.banner()), steps, hint)
    if isinstance(robot, Recording):
        drawing.draw([Frame(0.0, robot)])
    peer.send(lines)
    while window is None or window.poll() is None:
        last = peer.gone.is_set()
        # Drawing costs by the call, so it takes all that has come: on a slow computer, the chunks grow.
        if first := peer.receive(_POLL_S):
            drawing.draw([first, *iter(peer.receive, None)])
        if last:
            break
    if destination.save:
        drawing.streamer.flush()
        stream.disconnect()
    if window and window.returncode:
        peer.send(live.crash_of(window))


class _Simulated:
    """Joins a simulation's chunks, which come without their scene."""

    def __init__(self, first: Recording) -> None:
        self.title, self.control_dt, self._scene = first.title, first.control_dt, first.scene

    def recording(self, chunks: list[Recording]) -> Recording:
        return replace(joined(chunks), scene=self._scene)


class _Sensed:
    """Poses a real robot by its readings. Its path is inferred from its feet, as in the replay of a log."""

    def __init__(self, source: RealRobot) -> None:
        self._info = info = source.info
        self.title, self.control_dt = f"{info.task}: deploy", info.control_dt
        log = DeployLog(info, {"policy_path": source.policy_path}, {}, {}, {}, (), complete=False)
        self._robot = robot = logged_robot(log, Path(source.policy_path or "policy.onnx"), None)
        self._scene = Scene((), Ground())
        if robot:
            self._scene = replace(scene_of(robot.model), ground=Ground())
        self._last: dict[str, np.ndarray] | None = None
        self._last_pos_w: np.ndarray | None = None

    def recording(self, readings: list[dict[str, np.ndarray]]) -> Recording:
        info, robot = self._info, self._robot
        readings = [self._last or readings[0], *readings]  # the step before gives the first one's velocity
        rows = {name: np.stack([row[name] for row in readings]) for name in readings[0]}
        pos_w, quat_w = np.zeros((len(readings), 1, 3)), np.tile([1.0, 0, 0, 0], (len(readings), 1, 1))
        velocities = {}
        if robot:
            pos_w, quat_w = body_poses(robot, info.joint_names, rows["joint_pos"], rows.get("imu_quat"))
            base = robot.model.body(robot.base).id
            if self._last_pos_w is not None:
                pos_w[:, 1:, :2] += (self._last_pos_w - pos_w[0, base])[:2]
            velocities = (
                base_velocities(pos_w[:, base], quat_w[:, base], info.control_dt) if robot.feet else {}
            )
            self._last_pos_w = pos_w[-1, base]
        self._last, unknown = readings[-1], np.full(len(readings), np.nan)
        bodies = tuple(robot.model.body(i).name for i in range(robot.model.nbody)) if robot else ("world",)
        return Recording(
            title=self.title,
            control_dt=info.control_dt,
            scene=self._scene,
            body_names=bodies,
            joint_names=info.joint_names,
            foot_names=(),
            base_name=robot.base if robot else "world",
            body_pos_w=pos_w,
            body_quat_w=quat_w,
            contact_force_w=np.zeros_like(pos_w),
            joint_pos=rows["joint_pos"],
            joint_vel=rows["joint_vel"],
            joint_target=rows["joint_target"],
            joint_torque=rows["joint_torque"],
            velocity_limit=info.velocity_limit,
            effort_limit=info.effort_limit,
            episode_start=np.zeros(len(readings), bool),
            commands={x.name: values for x, values in zip(info.commands, rows["command"].T)},
            command_axes={x.name: x.axis for x in info.commands if x.axis},
            actuals={x.name: velocities.get(x.axis or "", unknown) for x in info.commands},
        ).cut(1)


class _Drawing:
    """Sends frames to a `Streamer`, with the status and the pushes beside them."""

    def __init__(self, streamer: Streamer, steps: _Simulated | _Sensed, hint: str) -> None:
        self.streamer, self._steps, self._hint = streamer, steps, hint
        self._status: str | None = None
        self._pushed_s: float | None = None
        self._size_m = 0.0

    def draw(self, frames: list[Frame]) -> None:
        streamer, moving = self.streamer, [frame for frame in frames if frame.steps is not None]
        gaps = np.flatnonzero(np.diff([frame.time_s for frame in moving]) > GAP_S) + 1
        for start, stop in zip([0, *gaps], [*gaps, len(moving)]) if moving else ():
            if moving[start].time_s > streamer.time_s + GAP_S:
                streamer.flush()
                streamer.time_s = moving[start].time_s
            chunk = self._steps.recording([frame.steps for frame in moving[start:stop]])
            self._size_m = self._size_m or geometry.robot_size_m(chunk)
            streamer.send(chunk)
        if frames[-1].steps is None:  # a pause
            streamer.flush()
        for frame in frames:
            self._annotate(frame, min(frame.time_s, max(0.0, streamer.time_s - self._steps.control_dt)))

    def _annotate(self, frame: Frame, time_s: float) -> None:
        stream = self.streamer.stream
        if frame.status != self._status:
            self._status = frame.status
            live.draw_status(stream, time_s, frame.status, self._hint)
        if frame.push_w is not None:
            self._pushed_s = time_s
            live.draw_push(stream, time_s, frame.push_w, self._size_m)
        elif self._pushed_s is not None and time_s > self._pushed_s + live.PUSH_SHOWN_S:
            self._pushed_s = None
            live.draw_push(stream, time_s, None, self._size_m)
