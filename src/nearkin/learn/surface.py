"""A smooth surface through a query's neighbours (kriging), along which each of them is adjusted to the query.

With f the surface and v the votes, the answer is the sum of v[i] * (y[i] + f(query) - f(neighbour i)). As f is linear
in the y, so is the answer, and this module finds each neighbour's coefficient in it.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import spans, spread
from nearkin.compiled.vectors import Vector, convert, item, load, magnitude, splat, store

NEIGHBOURS = 48
ROOM = 96  # with more voters than this, all tied, the plain vote stands
_LANES = 16
_STRIDE = ROOM + 24  # leaves room for two right-hand sides, and for a vector that runs over the end


class Patches(NamedTuple):
    """Each query's neighbours, as CSR. `mass` is 0 for those that take no part, and the `votes` sum to 1."""

    offsets: Array
    voters: Array
    distances: Array  # Manhattan, or squared Euclidean
    mass: Array
    votes: Array


class _Bench(NamedTuple):
    """Rows are _STRIDE long. Of a square matrix, only the part on and above the diagonal counts."""

    hits: Array
    points: Array  # a row for each column
    likeness: Array
    factor: Array
    solution: Array

    @staticmethod
    def make(width: int) -> "_Bench":
        likeness, factor = np.zeros((2, _STRIDE, _STRIDE))
        points = np.zeros((width, _STRIDE), np.float32)
        return _Bench(np.zeros(ROOM + 1, np.int64), points, likeness, factor, np.zeros(_STRIDE))


@helper
def likeness(reach: Vector) -> Vector:
    """(1 + reach / 16) ** -8: close to exp(-reach / 2), as surely positive definite, and plain arithmetic."""
    base = reach * 0.0625 + 1
    base = base * base
    base = base * base
    return (base * 0 + 1) / (base * base)


@helper
def typical(distances: Array, mass: Array, squares: bool) -> float:
    """The distance that counts as a reach of 1."""
    total = weight = 0.0
    for hit in range(len(distances)):
        total += mass[hit] * (math.sqrt(distances[hit]) if squares else distances[hit])
        weight += mass[hit]
    return (total / weight) ** 2 if squares else total / weight


@helper
def is_solvable(voters: int, unit: float) -> bool:
    return voters <= ROOM and 1e-30 < unit < 1e30


@helper
def _add(reach: Vector, gap: Vector, squares: bool) -> Vector:
    return reach + (gap * gap if squares else magnitude(gap))


@helper
def _compare(bench: _Bench, count: int, squares: bool, unit: float) -> None:
    """The likeness of each pair of points, for four rows at a time so that the sums do not wait on one another."""
    points, out = bench.points, bench.likeness
    for i in range(0, count, 4):
        for at in range(i & -_LANES, count, _LANES):
            a = b = c = d = splat(np.float32(0), _LANES)
            for row in range(0, points.size, _STRIDE):
                others = load(points, row + at, _LANES)
                a = _add(a, others - item(points, row + i), squares)
                b = _add(b, others - item(points, row + i + 1), squares)
                c = _add(c, others - item(points, row + i + 2), squares)
                d = _add(d, others - item(points, row + i + 3), squares)
            for step, reach in enumerate((a, b, c, d)):
                store(out, (i + step) * _STRIDE + at, likeness(convert(reach, np.float64) * (1 / unit)))


@helper
def _factor(matrix: Array, factor: Array, count: int) -> None:
    """Cholesky's upper factor, with its diagonal inverted. Two columns past the square come out solved forward."""
    for j in range(count):
        inverse = 0.0
        for at in range(j, count + 2, _LANES):
            rest = load(matrix, j * _STRIDE + at, _LANES)
            for row in range(0, j * _STRIDE, _STRIDE):
                rest -= load(factor, row + at, _LANES) * item(factor, row + j)
            if at == j:
                store(factor, j * _STRIDE + j, rest)
                inverse = 1 / math.sqrt(max(item(factor, j * _STRIDE + j), 1e-12))
            store(factor, j * _STRIDE + at, rest * inverse)
        factor[j, j] = inverse


@helper
def _solve_back(factor: Array, count: int, solution: Array) -> None:
    """The first side's solution, plus as much of the second's as makes it sum to 1: the surface has a free level."""
    across = along = 0.0
    for i in range(count):
        across += factor[i, count] * factor[i, count + 1]
        along += factor[i, count + 1] * factor[i, count + 1]
    for i in range(count):
        solution[i] = factor[i, count] + (1 - across) / along * factor[i, count + 1]
    for i in range(count - 1, -1, -1):
        solution[i] = value = solution[i] * factor[i, i]
        for above in range(np.uint64(i)):
            solution[above] -= factor[above, np.uint64(i)] * value


@kernel
def _solve(
    points: Array, squares: bool, patches: Patches, nuggets: Array, bench: _Bench, span: tuple[int, int], out: Array
) -> None:
    width, hits, matrix = points.shape[1], bench.hits, bench.likeness
    for query in range(span[0], span[1]):
        start, end, count = patches.offsets[query], patches.offsets[query + 1], 0
        for hit in range(start, end):
            hits[min(count, ROOM)] = hit
            count += patches.mass[hit] > 0
        unit = typical(patches.distances[start:end], patches.mass[start:end], squares)
        if not is_solvable(count, unit):
            continue
        for i in range(count):
            first = patches.voters[hits[i]] * width
            for column in range(width):
                bench.points[column, i] = item(points, first + column)
        _compare(bench, count, squares, unit)
        for which in range(len(nuggets)):
            for i in range(count):
                noise = nuggets[which] / patches.mass[hits[i]]
                matrix[i, i], matrix[i, count + 1] = 1 + noise, 1.0
                matrix[i, count] = likeness(patches.distances[hits[i]] / unit) + noise * patches.votes[hits[i]]
            _factor(matrix, bench.factor, count)
            _solve_back(bench.factor, count, bench.solution)
            for i in range(count):
                out[which, hits[i]] = bench.solution[i]


def coefficients(points: Array, squares: bool, patches: Patches, nuggets: Array, threads: int | None) -> Array:
    """For each nugget (the noise in one row, against the surface's variation), the coefficient of each hit."""
    out = np.tile(patches.votes, (len(nuggets), 1))

    def solve(span: slice) -> None:
        _solve(points, squares, patches, nuggets, _Bench.make(points.shape[1]), (span.start, span.stop), out)

    spread(solve, spans(len(patches.offsets) - 1, 128), threads)
    return out
