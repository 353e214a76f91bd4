"""One image's scene in its camera's frame, and each shape's bounds as the camera and the light see it."""

from collections.abc import Callable, Iterator
from itertools import combinations, product

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Frame, Vector
from footwork.physics.lanes.tracing.control import Index, Int, each, in_lanes
from footwork.physics.lanes.tracing.tracer import (
    UNBOUNDED,
    Scalar,
    Truth,
    clip,
    current,
    floor,
    maximum,
    minimum,
    sincos,
    sqrt,
    where,
)
from footwork.tasks.vision.casting.records import (
    Groups,
    Record,
    Records,
    each_lane,
    equal,
    lane_numbers,
    whole,
)
from footwork.tasks.vision.scenery import NEAR_M, Kind, record

POSE = record(pos=3, quat=4)
PLACED = record(
    layer=(),  # 0 if opaque, 1 if translucent, and -1 if absent
    first_px=2,  # the column and the row
    last_px=2,
    shadow_low=2,  # in the key light's frame
    shadow_high=3,
    origin=3,  # the camera, in the shape's unit cube
    to_unit=(3, 3),
    to_light=3,
    length=(),  # in radii, of half of a capsule
    uv_per_m=(),
)


def _frame(pose: Record) -> Frame:
    return Frame(pose.pos, la.rotation_matrix(la.unit_quat(pose.quat)))


def _child(parent: Frame, part: Record) -> Frame:
    return Frame(parent.point(part.pos), la.matmul(parent.mat, part.axes))


class View:
    """A camera's view of one scene. Vectors are in its frame, in which it looks along -z."""

    def __init__(
        self,
        camera: Record,
        light: Record,
        poses: Records,
        shapes: Records,
        count: Int,
        size: tuple[Int, Int],
        scratch: Index,
    ) -> None:
        """`count` is the number of shapes, and `size` the image's width and height."""
        self.light, self.shapes, self.placed = light, shapes, Groups(scratch, PLACED)
        self.frame = frame = _child(_frame(poses[whole(camera.body)]), camera)
        self.size = size
        self._size = [in_lanes(x) for x in size]
        sin, cos = sincos(camera.fovy_rad * 0.5)
        self.pitch = 2 * sin / (cos * self._size[1])
        """The side of a pixel at a depth of 1."""
        self.to_light, self.to_fill = (
            la.unit(frame.local_direction(la.scale(x, -1.0)), la.AXES[2])[0]
            for x in (light.direction, light.fill_direction)
        )
        across = la.unit(la.cross(la.AXES[1], self.to_light), la.AXES[0], 1e-3)[0]
        self.light_axes = [across, la.cross(self.to_light, across), self.to_light]
        *slope, level = light.falloff
        self.falloff = [*frame.local_direction(slope), level + la.dot(slope, frame.pos)]
        width = current.get().width
        self._groups = (count + (width - 1)) // width
        for group in each(self._groups):
            numbers = in_lanes(group * width) + lane_numbers()
            shape = shapes.gathered(minimum(numbers, in_lanes(count - 1)))
            self._place(
                group, shape, _child(_frame(poses.gathered(shape.body)), shape), numbers < in_lanes(count)
            )

    def ray(self, column: Scalar, row: Scalar) -> Vector:
        """The direction through a pixel's centre, scaled so that a ray's t is its depth."""
        x, y = (at - (side - 1) * 0.5 for at, side in zip((column, row), self._size))
        return [x * self.pitch, -y * self.pitch, -1.0]

    def each_shape(self, is_wanted: Callable[[Record], Truth]) -> Iterator[tuple[Int, Record, Record]]:
        """Loop over the shapes whose placed record passes a test: the number, the shape and that record."""
        for group in each(self._groups):
            for lane in each_lane(is_wanted(self.placed.group(group))):
                number = group * current.get().width + lane
                yield number, self.shapes[number], self.placed.member(group, lane)

    def _place(self, group: Index, shape: Record, in_world: Frame, exists: Truth) -> None:
        kind, half, is_opaque = shape.kind, shape.half_m, shape.alpha >= 1
        centre = self.frame.local_point(in_world.pos)
        axes = [self.frame.local_direction(x) for x in la.transpose(in_world.mat)]
        to_unit, edges = (
            [la.scale(x, f(h)) for x, h in zip(axes, half)] for f in (lambda h: 1 / h, lambda h: h)
        )
        exists &= kind > 0
        first, last = self._bounds_px(centre, edges, kind >= float(Kind.PLANE))
        middle = la.apply(self.light_axes, centre)
        reach = [sum(abs(la.dot(axis, edge)) for edge in edges) for axis in self.light_axes]
        casts = exists & is_opaque & (shape.casts_shadow > 0)
        stretches = [la.dot(row[:3], row[:3]) for row in shape.mapping[:2]]
        self.placed.write(
            group,
            layer=where(exists, where(is_opaque, 0.0, 1.0), -1.0),
            first_px=first,
            last_px=last,
            shadow_low=la.sub(middle, reach)[:2],
            shadow_high=la.choose(casts, la.add(middle, reach), [-UNBOUNDED] * 3),
            origin=la.choose(
                equal(kind, float(Kind.SKY)), la.ZERO, la.scale(la.apply(to_unit, centre), -1.0)
            ),
            to_unit=to_unit,
            to_light=la.apply(to_unit, self.to_light),
            length=maximum(half[2] / half[0], 1.0),
            uv_per_m=sqrt(maximum(*stretches)),
        )

    def _bounds_px(self, centre: Vector, edges: list[Vector], is_everywhere: Truth) -> tuple[Vector, Vector]:
        """The first and last pixels that a box can cover, after the near plane has cut it."""
        corners = {
            signs: la.add(centre, la.apply(la.transpose(edges), signs))
            for signs in product((-1.0, 1.0), repeat=3)
        }
        is_ahead = {signs: x[2] < -NEAR_M for signs, x in corners.items()}
        points = [(is_ahead[signs], la.scale(x[:2], -1 / x[2])) for signs, x in corners.items()]
        for i, k in combinations(corners, 2):
            if la.dot(i, k) == 1:  # an edge joins them
                a, along = corners[i], la.sub(corners[k], corners[i])
                cut = la.add(a[:2], la.scale(along[:2], (-NEAR_M - a[2]) / along[2]))
                points.append(
                    (is_ahead[i] & ~is_ahead[k] | is_ahead[k] & ~is_ahead[i], la.scale(cut, 1 / NEAR_M))
                )
        first, last = [], []
        for axis, (side, sign) in enumerate(zip(self._size, (1.0, -1.0))):
            low = where(is_everywhere, -UNBOUNDED, UNBOUNDED)
            high = -low
            for counts, point in points:
                at = point[axis] * sign
                low, high = where(counts & (at < low), at, low), where(counts & (at > high), at, high)
            low, high = (clip(x / self.pitch + (side - 1) * 0.5, -1.0, side) for x in (low, high))
            first.append(floor(low + 0.99))
            last.append(floor(high + 0.01))
        return first, last
