"""Sparse symmetric matrices over the degrees of freedom, with their pattern fixed while tracing."""

from collections import defaultdict

from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.tracer import Scalar

Symmetric = dict[tuple[int, int], Scalar]
"""Entries (i, j) with j <= i. Those that are missing are zero."""


def times(matrix: Symmetric, v: Vector) -> Vector:
    product: Vector = [0.0] * len(v)
    for (i, j), x in matrix.items():
        product[i] += x * v[j]
        if i != j:
            product[j] += x * v[i]
    return product


def plus_diagonal(matrix: Symmetric, diagonal: Vector) -> Symmetric:
    return matrix | {(i, i): matrix[i, i] + x for i, x in enumerate(diagonal)}


class Factors:
    """L'DL, from the leaves to the root. A tree has no fill-in that way; contacts between limbs add some."""

    def __init__(self, matrix: Symmetric) -> None:
        rows: dict[int, dict[int, Scalar]] = defaultdict(dict)
        for (i, j), x in matrix.items():
            rows[i][j] = x
        self._inverse_pivots: Vector = [0.0] * len(rows)
        self._lower: list[dict[int, Scalar]] = [{} for _ in rows]
        for k in reversed(range(len(rows))):
            row = rows[k]
            self._inverse_pivots[k] = 1 / row.pop(k)
            for i in sorted(row, reverse=True):
                ratio = self._lower[k][i] = row[i] * self._inverse_pivots[k]
                for j in row:
                    if j <= i:
                        rows[i][j] = rows[i].get(j, 0.0) - ratio * row[j]

    def solve(self, b: Vector) -> Vector:
        x = self._towards_root(b)
        for k, row in enumerate(self._lower):
            x[k] *= self._inverse_pivots[k]
            for i in sorted(row):
                x[k] -= row[i] * x[i]
        return x

    def inverse_form(self, b: Vector) -> Scalar:
        """b' inv(A) b, which takes only half a solve."""
        return sum(x * x * inverse for x, inverse in zip(self._towards_root(b), self._inverse_pivots))

    def _towards_root(self, b: Vector) -> Vector:
        x = list(b)
        for k in reversed(range(len(x))):
            for i, ratio in self._lower[k].items():
                x[i] -= ratio * x[k]
        return x
