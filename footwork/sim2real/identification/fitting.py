"""The search: differential evolution to find the valley, then Gauss-Newton steps to its floor.

The base's height and velocity at the start of each window are unknown too. They are fitted along, as
"nudges" to what the feet suggest; without that, a payload comes out too light.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, stats

from footwork.sim2real.identification.replay import Errors, Replay
from footwork.sim2real.identification.windows import Windows

POPULATION = 128
WORSE_FIT = 0.1
"""A value is plausible while the squared error is within this fraction of the least, the others refitted."""
LEAD_IN_SHARE = 0.25
_SEARCH_WINDOWS = 12
_WINDOWS_AT_ONCE = 32
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 3, 12
_UNIT = 0.15
"""Of steps and finite differences, as a fraction of `Unknown.useful`. Wide, as contacts make errors rough."""
_LONGEST_STEP = 12.0
_NUDGE_UNITS = np.array([0.001, 0.03, 0.03, 0.03])
_NORMAL_PER_MEDIAN = 1.4826
_FINEST = {"joint_pos": 5e-4, "joint_vel": 0.01, "joint_torque": 0.02, "imu_gyro": 0.005}
"""No sensor is trusted to better than this, so that one that never changes does not outweigh the rest."""


@dataclass(frozen=True)
class Fit:
    """The fitted parameters, in the order of `Replay.unknowns`."""

    values: np.ndarray
    half_widths: np.ndarray
    """Of the plausible values."""


def search(replay: Replay, windows: Windows, candidates: int, seed: int) -> np.ndarray:
    """Search all of the bounds by differential evolution, with about this many candidates."""
    few, (low, high) = windows.spread(_SEARCH_WINDOWS), _bounds(replay)

    def cost(population: np.ndarray) -> np.ndarray:
        # In logarithms, the sensors' units do not matter.
        errors = replay(population.T, few)
        return np.sum([np.log(np.abs(x).mean((1, 2, 3)) + 1e-9) for x in errors.values()], axis=0)

    first = stats.qmc.scale(stats.qmc.Sobol(len(low), seed=seed).random(POPULATION), low, high)
    result = optimize.differential_evolution(
        cost,
        optimize.Bounds(low, high),
        init=first,
        x0=[unknown.nominal for unknown in replay.unknowns.values()],
        maxiter=max(candidates // POPULATION - 1, 0),
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=np.random.default_rng(seed),
    )
    return np.clip(result.x, low, high)


def refine(replay: Replay, windows: Windows, values: np.ndarray) -> Fit:
    """Refine parameters by Gauss-Newton steps, and estimate how sharply the log determines each."""
    (low, high), count, units = _bounds(replay), len(values), _units(replay)
    probes, nudges = np.eye(count), np.zeros((len(windows), len(_NUDGE_UNITS)))
    for iteration in range(_MOST_ITERATIONS):
        gram, responses = _without_nudges(_grams(replay, windows, values, probes, nudges, windows.steps))
        curvature = gram[:count, :count] + 1e-9 * (gram[-1, -1] + 1) * np.eye(count)
        # As least squares again, which keeps to the bounds: |root step + root^-T gradient|.
        root = np.linalg.cholesky(curvature).T
        room = np.clip([(low - values) / units, (high - values) / units], -_LONGEST_STEP, _LONGEST_STEP)
        step = optimize.lsq_linear(root, -np.linalg.solve(root.T, gram[:count, -1]), tuple(room)).x
        values = np.clip(values + step * units, low, high)
        nudges += _nudge_step(responses @ np.append(step, 1.0))
        spread = WORSE_FIT * gram[-1, -1] * np.linalg.inv(curvature)
        half_widths = np.sqrt(np.diag(spread))
        if iteration >= _FEWEST_ITERATIONS and (np.abs(step) < 0.05 * half_widths).all():
            break
        # Next, probe along the valley. Probes across it carry errors that would pass for a slope along it,
        # as between an arm's strength and all of its masses.
        variances, directions = np.linalg.eigh(spread)
        probes = (directions * np.sqrt(variances.clip(0.5**2, _LONGEST_STEP**2))).T
    return Fit(values, half_widths * units)


def prediction_errors(replay: Replay, windows: Windows, values: np.ndarray) -> dict[str, float]:
    """The RMS prediction error of each sensor. A window's lead-in sets the base's start, unscored."""
    nudges, lead_in = np.zeros((len(windows), len(_NUDGE_UNITS))), round(LEAD_IN_SHARE * windows.steps)
    for _ in range(3 if replay.robot.feet else 0):
        grams = _grams(replay, windows, values, np.zeros((0, len(values))), nudges, lead_in)
        nudges += _nudge_step(_without_nudges(grams)[1][..., -1])
    scored, errors = windows.seen[:, 1 + lead_in :], replay(values[None], windows, nudges[None])
    return {name: float(np.sqrt(np.mean(x[0, :, lead_in:][scored] ** 2))) for name, x in errors.items()}


def _bounds(replay: Replay) -> np.ndarray:
    return np.array([(unknown.low, unknown.high) for unknown in replay.unknowns.values()]).T


def _units(replay: Replay) -> np.ndarray:
    return _UNIT * np.array([unknown.useful for unknown in replay.unknowns.values()])


def _grams(
    replay: Replay, windows: Windows, values: np.ndarray, probes: np.ndarray, nudges: np.ndarray, steps: int
) -> np.ndarray:
    """For each window, A'A. A has the weighted errors' slopes by values and by nudges, then the errors.

    Slopes come from differences along each row of `probes`. With no rows, there are none by the values.
    """
    count, units = len(values), _units(replay)
    moves = linalg.block_diag(probes * units, np.diag(_NUDGE_UNITS))
    size, moves = len(moves), np.vstack([moves, -moves])
    candidates = np.clip(values + moves[:, :count], *_bounds(replay))
    present = replay(values[None], windows, nudges[None])
    weights, grams = _weights(present, windows.seen[:, 1:]), np.zeros((len(windows), size + 1, size + 1))
    for first in range(0, len(windows), _WINDOWS_AT_ONCE):
        rows = slice(first, first + _WINDOWS_AT_ONCE)
        for name, x in replay(candidates, windows[rows], nudges[rows] + moves[:, None, count:]).items():
            columns = np.concatenate([x[:size] - x[size:], present[name][:, rows]]) * weights[name][rows]
            columns = columns[:, :, :steps].reshape(size + 1, x.shape[1], -1).swapaxes(0, 1).astype(float)
            grams[rows] += columns @ columns.mT
    spans = ((candidates[:size] - candidates[size:]) / units)[: len(probes), : len(probes)]
    to_slopes = linalg.block_diag(np.linalg.pinv(spans), np.eye(len(_NUDGE_UNITS)) / 2, 1.0)
    return np.asarray(to_slopes @ grams @ to_slopes.T)


def _weights(errors: Errors, seen: np.ndarray) -> dict[str, np.ndarray]:
    """A reading counts by its sensor's typical error. Outliers, as from a stumble, count less (Cauchy)."""
    weights = {}
    for name, (x,) in errors.items():
        scales = np.maximum(_NORMAL_PER_MEDIAN * np.median(np.abs(x[seen]), axis=0), _FINEST[name])
        weights[name] = (1 / np.sqrt(scales**2 + (x / 2) ** 2)).astype(np.float32)
    return weights


def _without_nudges(grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum's Schur complement, and how each window's best nudge answers to the other columns."""
    size = len(_NUDGE_UNITS)
    own = np.arange(grams.shape[1] - 1 - size, grams.shape[1] - 1)
    rest = np.delete(np.arange(grams.shape[1]), own)
    coupling = grams[:, own][:, :, rest]
    responses = -np.linalg.solve(grams[:, own][:, :, own] + np.eye(size), coupling)
    return (grams[:, rest][:, :, rest] + coupling.mT @ responses).sum(0), responses


def _nudge_step(units: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(units, -_LONGEST_STEP / 2, _LONGEST_STEP / 2) * _NUDGE_UNITS)
