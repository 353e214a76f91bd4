"""What the 3D view shows that a camera would not: velocities, forces, tracks and the height scan."""

import numpy as np
import rerun as rr

from footwork.formats.recording import AXIS_TITLES, Recording
from footwork.replay import colours, geometry
from footwork.replay.canvas import Canvas, entity
from footwork.replay.ground import onto_ground
from footwork.replay.world import WORLD

SPEED_ARROW_S, TURN_ARC_S = 0.5, 1.0  # each spans the motion of this long
FORCE_ARROW = 0.3  # the length of a foot's usual force, in robot sizes
TOUCH_N = 1.0
TRAIL_S, TRAIL_POINTS = 5.0, 50
FOOTPRINTS = 10  # for each foot


def draw_overlays(canvas: Canvas, recording: Recording, recent: Recording | None = None) -> None:
    """Draw whichever of the velocities, contact forces, tracks and height scan a recording has.

    In a live stream, `recent` is `recording` with the steps before it, which the tracks reach back to.
    """
    size_m, recent = canvas.robot_size_m(recording), recent or recording
    if recording.velocity_commands:
        _draw_velocities(canvas, recording, size_m)
    if recording.feet:
        _draw_forces(canvas, recording, size_m, foot_force_n(recent))
        _draw_footprints(canvas, recent, size_m)
        _draw_trail(canvas, recent, size_m)
    if recording.scan_points_w is not None and recording.scan_points_w.size:
        canvas.fixed(f"{WORLD}/scan", rr.Points3D.from_fields(colors=colours.SCAN, radii=0.008 * size_m))
        points = rr.Points3D.columns(positions=recording.scan_points_w.reshape(-1, 3))
        canvas.moving(f"{WORLD}/scan", points.partition([recording.scan_points_w.shape[1]] * recording.steps))


def foot_force_n(recording: Recording) -> np.ndarray:
    """Return the size of each foot's contact force, (steps, feet)."""
    return np.linalg.norm(recording.contact_force_w[:, recording.feet], axis=-1)


def _draw_velocities(canvas: Canvas, recording: Recording, size_m: float) -> None:
    """Draw an arrow above the robot for its linear velocity, and an arc on the ground for its yaw rate."""
    heading = geometry.heading(recording)
    above_m = canvas.robot_bounds(recording)[1][2] + 0.12 * size_m
    series = {"actual": recording.actuals, "commanded": recording.commands}
    names, still = recording.velocity_commands, np.zeros(recording.steps)
    for level, (name, values) in enumerate(series.items()):
        colour = (colours.ACTUAL, colours.COMMANDED)[level]
        forward, left, turn = (values[names[axis]] if axis in names else still for axis in AXIS_TITLES)
        origin_w = geometry.base_path_w(recording) + np.array([0, 0, above_m + 0.03 * size_m * level])
        arrow_w = _horizontal(SPEED_ARROW_S * (forward + 1j * left) * np.exp(1j * heading))
        path = f"{WORLD}/velocity/{name}"
        canvas.fixed(path, rr.Arrows3D.from_fields(colors=colour, radii=0.012 * size_m))
        canvas.moving(path, rr.Arrows3D.columns(origins=origin_w, vectors=arrow_w))

        angles = heading[:, None] + TURN_ARC_S * turn[:, None] * np.linspace(0, 1, 12)
        arc_w = origin_w[:, None] + _horizontal((0.55 + 0.035 * level) * size_m * np.exp(1j * angles))
        arc_w = onto_ground(recording.scene.ground, arc_w) + np.array([0, 0, 0.007 * size_m])
        path = f"{WORLD}/turn/{name}"
        canvas.fixed(path, rr.LineStrips3D.from_fields(colors=colour, radii=0.007 * size_m))
        canvas.moving(path, rr.LineStrips3D.columns(strips=arc_w))


def _draw_forces(canvas: Canvas, recording: Recording, size_m: float, recent_n: np.ndarray) -> None:
    force_n = foot_force_n(recording)
    usual_n = np.median(recent_n[recent_n > TOUCH_N]) if (recent_n > TOUCH_N).any() else TOUCH_N
    for i, foot in enumerate(recording.feet):
        # An impact can be tens of times the usual force; its arrow would fill the view.
        m_per_n = FORCE_ARROW * size_m / np.maximum(usual_n, force_n[:, [i]] / 2.5)
        path = entity(f"{WORLD}/forces", i, recording.foot_names[i])
        canvas.fixed(path, rr.Arrows3D.from_fields(colors=colours.series(i), radii=0.011 * size_m))
        down = force_n[:, i] > TOUCH_N
        origins_w, arrows_w = recording.body_pos_w[:, foot], m_per_n * recording.contact_force_w[:, foot]
        arrows = rr.Arrows3D.columns(origins=origins_w[down], vectors=arrows_w[down])
        canvas.moving(path, arrows.partition(down.astype(int)))


def _draw_footprints(canvas: Canvas, recording: Recording, size_m: float) -> None:
    down = foot_force_n(recording) > TOUCH_N
    lands = down & (~np.roll(down, 1, axis=0) | recording.episode_start[:, None])
    first_step, sent = geometry.episode_first_step(recording), recording.steps - len(canvas.time_s)
    for i, foot in enumerate(recording.feet):
        landings = np.flatnonzero(lands[:, i])
        changes = np.union1d(landings, first_step)
        changes = changes[changes >= sent]
        if not len(changes):
            continue
        shown = [landings[(landings >= first_step[t]) & (landings <= t)][-FOOTPRINTS:] for t in changes]
        prints_w = onto_ground(recording.scene.ground, recording.body_pos_w[np.concatenate(shown), foot])
        counts = [len(steps) for steps in shown]
        half_sizes = np.tile([0.02 * size_m, 0.02 * size_m, 0.004], (len(prints_w), 1))
        path = entity(f"{WORLD}/footprints", i, recording.foot_names[i])
        canvas.fixed(path, rr.Ellipsoids3D.from_fields(colors=colours.series(i), fill_mode="solid"))
        discs = rr.Ellipsoids3D.columns(centers=prints_w, half_sizes=half_sizes)
        canvas.moving(path, discs.partition(counts), changes - sent)


def _draw_trail(canvas: Canvas, recording: Recording, size_m: float) -> None:
    radius_m = 0.003 * size_m
    path_w = onto_ground(recording.scene.ground, geometry.smooth_path_w(recording))
    path_w[:, 2] += radius_m
    ago = np.linspace(0, TRAIL_S / recording.control_dt, TRAIL_POINTS).astype(int)
    new = np.arange(recording.steps)[-len(canvas.time_s) :, None]
    steps = np.maximum(new - ago, geometry.episode_first_step(recording)[new])
    canvas.fixed(f"{WORLD}/trail", rr.LineStrips3D.from_fields(colors=colours.TRAIL, radii=radius_m))
    canvas.moving(f"{WORLD}/trail", rr.LineStrips3D.columns(strips=path_w[steps]))


def _horizontal(planar: np.ndarray) -> np.ndarray:
    """Complex x + iy as vectors."""
    return np.stack([planar.real, planar.imag, np.zeros(planar.shape)], axis=-1)
