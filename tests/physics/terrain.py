"""Height fields to test on. They differ only in their heights, so they share compiled code."""

import mujoco
import numpy as np

ROWS, COLUMNS, CELL_M, TOP_M = 100, 120, 0.05, 2.0
CENTRE = np.array([1.0, 2.0, -0.5])
KINDS = ("flat", "slope", "stairs", "rough")


def heights(kind):
    row, column = np.mgrid[:ROWS, :COLUMNS]
    return (
        0.1
        + {
            "flat": np.zeros(row.shape),
            "slope": (0.25 * column + 0.08 * row) * CELL_M,
            "stairs": np.abs(column - 60) // 6 * 0.12,
            "rough": np.random.default_rng(0).uniform(0, 0.05, row.shape),
        }[kind]
    )


def on_terrain(spec, kind):
    size = [(COLUMNS - 1) * CELL_M / 2, (ROWS - 1) * CELL_M / 2, TOP_M, 1]
    spec.add_hfield(name="h", nrow=ROWS, ncol=COLUMNS, size=size, userdata=np.zeros(ROWS * COLUMNS))
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="h", pos=CENTRE, contype=0, conaffinity=1
    )
    model = spec.compile()
    model.hfield_data[:] = heights(kind).ravel() / TOP_M
    return model


def somewhere(rng, *shape):
    return (CENTRE[:2] + rng.uniform(-1.8, 1.8, (*shape, 2))).astype(np.float32)


def ray_heights(model, xy):
    data, field = mujoco.MjData(model), np.flatnonzero(model.geom_dataid >= 0)[0]
    mujoco.mj_kinematics(model, data)
    down = [mujoco.mj_rayHfield(model, data, field, [*point, 9], [0, 0, -1]) for point in xy.reshape(-1, 2)]
    return 9 - np.reshape(down, xy.shape[:-1])


def nearest_point(kind, point):
    """By trying ever finer grids of points on each triangle around."""
    corner = CENTRE[:2] - np.array([COLUMNS - 1, ROWS - 1]) * CELL_M / 2
    column, row = (((point[:2] - corner) // CELL_M).astype(int) + np.mgrid[-2:3, -2:3].reshape(2, -1).T).T
    z = heights(kind) + CENTRE[2]

    def vertex(east, north):
        x, y = corner[:, None] + CELL_M * np.array([column + east, row + north])
        return np.stack([x, y, z[row + north, column + east]], 1)

    a, c = (np.tile(vertex(k, k), (2, 1))[:, None] for k in (0, 1))
    b = np.concatenate([vertex(1, 0), vertex(0, 1)])[:, None]
    best, grid = np.full((len(a), 1, 2), 0.5), np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T
    for reach in 0.5 * 0.6 ** np.arange(24):
        tried = (best + reach * grid).clip(0, 1)
        points = b + tried[..., :1] * (a - b + tried[..., 1:] * (c - a))
        distances = np.linalg.norm(points - point, axis=-1)
        best = tried[np.arange(len(a)), distances.argmin(1)][:, None]
    return points.reshape(-1, 3)[distances.argmin()]
