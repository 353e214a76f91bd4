"""The solid things of the 3D view: the robot, its shadow and the ground."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import rerun as rr

from footwork.formats.recording import Ground, Mesh, Recording, Shape
from footwork.replay import colours
from footwork.replay.canvas import Canvas, entity, poses
from footwork.replay.geometry import base_path_w, rotation_matrix, xyzw
from footwork.replay.ground import TO_SUN, ground_mesh, onto_ground

WORLD = "/world"
SHADOW_LIFT_M = 0.001  # enough to win the depth test against the floor


def draw_world(canvas: Canvas, recording: Recording) -> None:
    """Draw the bodies, the ghost of a reference motion, the ground and the shadow."""
    canvas.fixed("/", rr.ViewCoordinates.RIGHT_HAND_Z_UP)
    _draw_bodies(canvas, recording, f"{WORLD}/bodies", recording.scene.shapes)
    _draw_ghost(canvas, recording)
    if (ground := recording.scene.ground) is None:
        return
    if not canvas.live:  # a live stream's path is not known, so its ground is drawn as the robot goes
        draw_ground(canvas, ground, base_path_w(recording), canvas.robot_size_m(recording))
    _draw_shadow(canvas, recording, ground)


def draw_ground(canvas: Canvas, ground: Ground, path_w: np.ndarray, robot_size_m: float) -> None:
    """Draw the ground near a path, in place of any that was drawn before."""
    mesh = ground_mesh(ground, path_w, robot_size_m)
    if not len(mesh.corners_w):
        return
    drawn: dict = {
        "vertex_positions": mesh.corners_w.reshape(-1, 3),
        "vertex_colors": mesh.rgb.reshape(-1, 3),
    }
    if canvas.live:
        columns = rr.Mesh3D.columns(**drawn).partition([3 * len(mesh.rgb)])
        canvas.moving(f"{WORLD}/ground", columns, np.array([0]))
    else:
        canvas.fixed(f"{WORLD}/ground", rr.Mesh3D(**drawn))


def _draw_ghost(canvas: Canvas, recording: Recording) -> None:
    if recording.ghost_pos_w is None or recording.ghost_quat_w is None:
        return
    rgba = (*np.divide(colours.COMMANDED, 255), colours.GHOST_ALPHA)
    shapes = [shape for shape in recording.scene.shapes if recording.body_names[shape.body] != "world"]
    ghost = replace(recording, body_pos_w=recording.ghost_pos_w, body_quat_w=recording.ghost_quat_w)
    _draw_bodies(canvas, ghost, f"{WORLD}/ghost", shapes, rgba)


def _draw_shadow(canvas: Canvas, recording: Recording, ground: Ground) -> None:
    """Draw a shadow, without which a lifted foot looks like a far one. Rerun casts none."""
    path = f"{WORLD}/shadow"
    if ground.heights is None:
        rgba = (*np.divide(colours.SHADOW, 255), 1.0)
        canvas.fixed(path, _flattening(ground))
        # A mat would be hidden by its own shadow.
        solid = [s for s in recording.scene.shapes if min(filter(None, s.size), default=0) > SHADOW_LIFT_M]
        _draw_bodies(canvas, recording, path, solid, rgba, lit=False)
    elif recording.feet:  # a flat shadow would cut through a terrain, so there it is a spot under each foot
        spots_w = onto_ground(ground, recording.body_pos_w[:, recording.feet].reshape(-1, 3))
        radius_m = 0.035 * canvas.robot_size_m(recording)
        half_sizes = np.tile([radius_m, radius_m, 0.002], (len(spots_w), 1))
        canvas.fixed(path, rr.Ellipsoids3D.from_fields(colors=colours.SHADOW, fill_mode="solid"))
        spots = rr.Ellipsoids3D.columns(centers=spots_w, half_sizes=half_sizes)
        canvas.moving(path, spots.partition([len(recording.feet)] * recording.steps))


def _draw_bodies(
    canvas: Canvas,
    recording: Recording,
    parent: str,
    shapes: Sequence[Shape],
    rgba: tuple[float, ...] | None = None,
    lit: bool = True,
) -> None:
    for body in sorted({shape.body for shape in shapes}):
        path = entity(parent, body, recording.body_names[body])
        pos_w, quat_w = recording.body_pos_w[:, body], recording.body_quat_w[:, body]
        canvas.moving(path, poses(pos_w, quat_w))
        if not canvas.first_chunk:
            continue
        own = [replace(shape, rgba=rgba or shape.rgba) for shape in shapes if shape.body == body]
        for kind in sorted({shape.kind for shape in own} - {"mesh"}):
            canvas.fixed(f"{path}/{kind}", _solids(kind, [shape for shape in own if shape.kind == kind]))
        for i, shape in enumerate(own):
            if shape.mesh is not None:
                canvas.fixed(f"{path}/mesh_{i}", _mesh(shape, recording.scene.meshes[shape.mesh], lit))


def _mesh(shape: Shape, mesh: Mesh, lit: bool) -> rr.Mesh3D:
    """Rerun shades only a mesh that has normals. Each face has its own, which keeps edges sharp."""
    vertices = mesh.vertices @ rotation_matrix(shape.quat).T + shape.pos
    if not lit:
        return rr.Mesh3D(vertex_positions=vertices, triangle_indices=mesh.faces, albedo_factor=shape.rgba)
    a, b, c = (corners := vertices[mesh.faces]).transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
    return rr.Mesh3D(
        vertex_positions=corners.reshape(-1, 3), vertex_normals=normals.repeat(3, 0), albedo_factor=shape.rgba
    )


def _solids(kind: str, shapes: list[Shape]) -> rr.AsComponents:
    size, pos = np.array([shape.size for shape in shapes]), np.array([shape.pos for shape in shapes])
    quat = np.array([shape.quat for shape in shapes])
    rgba = (255 * np.clip([shape.rgba for shape in shapes], 0, 1)).round().astype(np.uint8)
    look: dict = {"quaternions": xyzw(quat), "colors": rgba, "fill_mode": rr.components.FillMode.Solid}
    match kind:
        case "box":
            return rr.Boxes3D(half_sizes=size, centers=pos, **look)
        case "sphere":
            return rr.Ellipsoids3D(half_sizes=size[:, [0, 0, 0]], centers=pos, **look)
        case "ellipsoid":
            return rr.Ellipsoids3D(half_sizes=size, centers=pos, **look)
        case "cylinder":
            return rr.Cylinders3D(radii=size[:, 0], lengths=2 * size[:, 1], centers=pos, **look)
        case _:  # Rerun places a capsule by one end, not by its middle
            end = pos - size[:, [1]] * rotation_matrix(quat)[..., 2]
            return rr.Capsules3D(radii=size[:, 0], lengths=2 * size[:, 1], translations=end, **look)


def _flattening(plane: Ground) -> rr.Transform3D:
    """The map that presses everything onto the plane along the sun's rays. It must stay invertible."""
    axes_w = rotation_matrix(plane.quat_w)
    up_w, ray_w = axes_w[:, 2], axes_w @ TO_SUN / TO_SUN[2]
    matrix = np.eye(3) - 0.999 * np.outer(ray_w, up_w)
    return rr.Transform3D(
        mat3x3=matrix, translation=(np.eye(3) - matrix) @ plane.pos_w + SHADOW_LIFT_M * up_w
    )
