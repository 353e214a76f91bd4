"""One tile of an image, a vector wide: what each pixel sees, whether that is in shadow, and its colour."""

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import (
    Cell,
    Cells,
    Index,
    Int,
    each,
    everywhere,
    in_lanes,
    loop,
    when,
    when_any,
)
from footwork.physics.lanes.tracing.memory import Column, Table
from footwork.physics.lanes.tracing.tracer import (
    UNBOUNDED,
    Scalar,
    Truth,
    clip,
    current,
    maximum,
    minimum,
    power,
    sqrt,
    where,
)
from footwork.tasks.vision.casting import textures
from footwork.tasks.vision.casting.meshes import Meshes
from footwork.tasks.vision.casting.primitives import ENTRIES, NORMALS, SURFACES
from footwork.tasks.vision.casting.records import (
    Record,
    equal,
    first_lane,
    is_one_of,
    lane_numbers,
    smallest,
    whole,
)
from footwork.tasks.vision.casting.view import View
from footwork.tasks.vision.scenery import FAR_M, NEAR_M, Kind, Wrap

ROWS = 8
_NEARER = 1 - 2e-6
"""Of two faces in one plane the first stays, where rounding would mix them."""
_SHADOW_BIAS_M = 1e-4
_MESH_SHADOW_BIAS_M = 1e-3
"""A smooth mesh would shade itself along its facets."""
_FALLOFF = (0.35, 1.6)


class Tile:
    """Up to `ROWS` rows of pixels. Translucent shapes are a second layer, of which the nearest shows."""

    def __init__(
        self, view: View, meshes: Meshes, pictures: textures.Textures, left: Int, top: Int, rows: Int
    ) -> None:
        self._view, self._meshes, self._textures = view, meshes, pictures
        self._left, self._top, self._rows = in_lanes(left), in_lanes(top), rows
        self.depth, self.label, self.rgb = Column(ROWS), Column(ROWS), Table(ROWS, 3)
        self._shape, self._lit, self._y = Column(ROWS), Column(ROWS), Column(ROWS)
        self._on_mesh = Table(ROWS, 3)
        """The triangle that each pixel sees, and the place in it."""
        self._x = view.ray(self._left + lane_numbers(), 0.0)[0]
        for row in each(rows):
            self.depth[row], self.label[row], self.rgb[row] = 1.001 * FAR_M, -1.0, la.ZERO
            self._y[row], self._on_mesh[row] = view.ray(0.0, self._top + in_lanes(row))[1], la.ZERO

    def draw(self, layer: Scalar) -> None:
        """Draw the shapes of one layer over what is there."""
        for row in each(self._rows):
            self._shape[row], self._lit[row] = -1.0, 1.0
        self._find_nearest(layer)
        with when_any(self._view.light.shadow > 0):
            self._find_shadows()
        for row in each(self._rows):
            self._shade_row(row)

    def _ray(self, row: Index) -> Vector:
        return [self._x, self._y[row], -1.0]

    def _point(self, row: Index, placed: Record) -> Vector:
        """What a row sees, in a shape's unit cube."""
        return la.add(placed.origin, la.scale(la.apply(placed.to_unit, self._ray(row)), self.depth[row]))

    def _find_nearest(self, layer: Scalar) -> None:
        left, top, rows = self._left, self._top, in_lanes(self._rows)

        def overlaps(placed: Record) -> Truth:
            (x0, y0), (x1, y1) = placed.first_px, placed.last_px
            across = (x0 < left + current.get().width) & (x1 >= left)
            return across & (y0 < top + rows) & (y1 >= top) & equal(placed.layer, layer)

        for number, shape, placed in self._view.each_shape(overlaps):
            span = (
                whole(minimum(placed.last_px[1] + 1 - top, rows)),
                whole(maximum(placed.first_px[1] - top, 0.0)),
            )
            kind, name = whole(shape.kind), in_lanes(number)
            for primitive, entry in ENTRIES.items():
                with when(is_one_of(kind, primitive)):
                    for row in each(*span):
                        t = entry(placed.origin, la.apply(placed.to_unit, self._ray(row)), placed)
                        self._keep(row, name, t, (t > NEAR_M) & (t < self.depth[row] * _NEARER))
            with when(is_one_of(kind, Kind.MESH)):
                for row in each(*span):
                    ray = placed.origin, la.apply(placed.to_unit, self._ray(row))
                    hits = [limit := self.depth[row] * _NEARER, *self._on_mesh[row]]
                    t, *self._on_mesh[row] = self._meshes.cast(
                        shape, *ray, NEAR_M, hits, True, is_shadow=False
                    )
                    self._keep(row, name, t, t < limit)

    def _keep(self, row: Index, name: Scalar, t: Scalar, is_nearer: Truth) -> None:
        self.depth[row] = minimum(self.depth[row], where(is_nearer, t, UNBOUNDED))
        self._shape[row] = _moved(is_nearer, self._shape[row], name)

    def _find_shadows(self) -> None:
        """Only shapes that overlap the tile's points, as the light sees them, get rays."""
        lows = Cells([UNBOUNDED] * 5)
        for row in each(self._rows):
            u, v, w = la.scale(la.apply(self._view.light_axes, self._ray(row)), t := self.depth[row])
            lows.set(where((t < FAR_M) & (x < low), x, low) for x, low in zip((u, v, w, -u, -v), lows.get()))
        u0, v0, w0, minus_u1, minus_v1 = map(smallest, lows.get())

        def overlaps(placed: Record) -> Truth:
            low, high = placed.shadow_low, placed.shadow_high
            return (
                (high[0] >= u0)
                & (high[1] >= v0)
                & (high[2] > w0)
                & (low[0] <= -minus_u1)
                & (low[1] <= -minus_v1)
            )

        for number, shape, placed in self._view.each_shape(overlaps):
            kind, name = whole(shape.kind), in_lanes(number)
            for primitive in NORMALS:
                with when(is_one_of(kind, primitive)):
                    for row in each(self._rows):
                        t = ENTRIES[primitive](self._point(row, placed), placed.to_light, placed)
                        is_hidden = (t > _SHADOW_BIAS_M) & ~equal(self._shape[row], name)  # it is convex
                        self._lit[row] *= where(is_hidden, 0.0, 1.0)
            with when(is_one_of(kind, Kind.MESH)):
                for row in each(self._rows):
                    ray, lit = (self._point(row, placed), placed.to_light), self._lit[row]
                    hits = [FAR_M, *la.ZERO]
                    t = self._meshes.cast(shape, *ray, _MESH_SHADOW_BIAS_M, hits, lit > 0, is_shadow=True)[0]
                    self._lit[row] = where(t < FAR_M, 0.0, lit)

    def _shade_row(self, row: Index) -> None:
        """Shade once for each shape that the row sees, so that its material is the same in all lanes."""
        waiting = Cell(self._shape[row])
        with loop(2**31) as (_, go_on_while):
            names = waiting.get()
            go_on_while(names >= 0)
            number = whole(names, first_lane(names >= 0))
            shape, is_its = self._view.shapes[number], equal(names, in_lanes(number))
            waiting.set(where(is_its, -1.0, names))
            colour, behind = self._colour(row, shape, self._view.placed[number]), self.rgb[row]
            self.rgb[row] = [_moved(is_its, x, y, shape.alpha) for x, y in zip(behind, colour)]
            self.label[row] = _moved(is_its, self.label[row], shape.label)

    def _colour(self, row: Index, shape: Record, placed: Record) -> Vector:
        view, light, kind = self._view, self._view.light, whole(shape.kind)
        point, ray, depth = self._point(row, placed), self._ray(row), self.depth[row]
        unit_normal, uv = Cells(la.AXES[2]), Cells(la.ZERO)
        for primitive, normal_of in NORMALS.items():
            with when(is_one_of(kind, primitive)):
                unit_normal.set(normal_of(point, placed))
        with when(is_one_of(kind, Kind.MESH)):
            triangle, u, v = self._on_mesh[row]
            surface, weights = self._meshes.surfaces.gathered(triangle), [1 - u - v, u, v]
            unit_normal.set(la.apply(la.transpose(surface.normals), weights))
            with when(is_one_of(whole(shape.wrap), Wrap.MESH_UV)):
                uv.set([*la.apply(la.transpose(surface.uv), weights), surface.uv_per_m])
        normal = _direction(la.apply(la.transpose(placed.to_unit), unit_normal.get()))
        is_sky, albedo = everywhere(is_one_of(kind, Kind.SKY)), Cells(shape.rgb)
        with when(whole(shape.wrap)):
            slant = where(is_sky, 1.0, sqrt(abs(la.dot(normal, ray))))
            texel = self._texel(shape, placed, point, uv, depth * view.pitch / slant)
            albedo.set(dark + (x - dark) * y for dark, x, y in zip(shape.dark_rgb, shape.rgb, texel))
        lit = 1 - light.shadow * (1 - self._lit[row])
        key, fill = (maximum(la.dot(normal, x), 0.0) for x in (view.to_light, view.to_fill))
        gloss = Cell(0.0)
        with when_any(light.specular * shape.specular > 0):
            cos = la.dot(normal, _direction(la.sub(view.to_light, _direction(ray))))
            highlight = power(maximum(1 - (1 - cos) * (16 * shape.shininess), 0.0), 8)  # near cos ** (128 s)
            gloss.set(where(key > 0, highlight * lit * light.specular * shape.specular, 0.0))
        falloff = clip(la.dot(view.falloff[:3], ray) * depth + view.falloff[3], *_FALLOFF)
        colour = []
        for own, ambient, of_key, of_fill in zip(
            albedo.get(), light.ambient_rgb, light.key_rgb, light.fill_rgb
        ):
            diffuse = (ambient + of_key * (key * lit) + of_fill * fill) * falloff + shape.emission
            colour.append(where(is_sky, own, own * diffuse + of_key * gloss.get()))
        return colour

    def _texel(self, shape: Record, placed: Record, point: Vector, uv: Cells, pixel_m: Scalar) -> Vector:
        """`uv` has a mesh's own coordinates, and how fast they change for each metre."""
        wrap, face = whole(shape.wrap), Cell(0.0)
        with when(is_one_of(wrap, Wrap.PLANAR, Wrap.CUBE)):
            mapped = la.apply(shape.mapping, [*(x * half for x, half in zip(point, shape.half_m)), 1.0])
            uv.set([*mapped[:2], placed.uv_per_m])
            with when(is_one_of(wrap, Wrap.CUBE)):
                place, which, distance = textures.on_cube(mapped)
                uv.set([*place, placed.uv_per_m * 0.5 / distance])
                face.set(which)
        with when(is_one_of(wrap, Wrap.SURFACE)):
            uv_per_m = placed.uv_per_m * 1.5 / sum(shape.half_m)
            for primitive, place_on in SURFACES.items():
                with when(is_one_of(whole(shape.kind), primitive)):
                    u, v = place_on(point, placed)
                    uv.set([u * shape.mapping[0][0], v * shape.mapping[1][1], uv_per_m])
        *place, uv_per_m = uv.get()
        repeats = ~equal(shape.wrap, float(Wrap.CUBE))
        return self._textures.sample(shape.texture, place, face.get(), uv_per_m * pixel_m, repeats)


def _moved(mask: Truth, old: Scalar, new: Scalar, fraction: Scalar = 1.0) -> Scalar:
    """As a sum, since LLVM would turn `where` into a masked store, which is slow on AMD's CPUs."""
    return old + where(mask, (new - old) * fraction, 0.0)


def _direction(vector: Vector) -> Vector:
    return la.scale(vector, 1 / sqrt(maximum(la.dot(vector, vector), 1e-30)))
