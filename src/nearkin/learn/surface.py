"""A smooth surface through a query's neighbours (kriging), along which each of them is adjusted to the query.

With f the surface and v the votes, the answer is the sum of v[i] * (y[i] + f(query) - f(neighbour i)). As f is linear
in the y, so is the answer, and this module finds each neighbour's coefficient in it.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import spans, spread
from nearkin.compiled.vectors import (
    Vector,
    convert,
    item,
    lane_numbers,
    load,
    magnitude,
    splat,
    store,
    sum_lanes,
    where,
)

NEIGHBOURS = 48
ROOM = 96  # with more voters than this, all tied, the plain vote stands
_LANES = 16


class Patches(NamedTuple):
    """Each query's neighbours, as CSR. `mass` is 0 for those that take no part, and the `votes` sum to 1."""

    offsets: Array
    voters: Array
    distances: Array  # Manhattan, or squared Euclidean
    mass: Array
    votes: Array


class _Bench(NamedTuple):
    hits: Array
    points: Array  # (columns, ROOM)
    likeness: Array  # (ROOM, ROOM), as is the next
    factor: Array
    sides: Array  # (2, ROOM)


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
def _dot(a: Array, i: int, b: Array, j: int, count: int) -> float:
    total = splat(0.0, 8)
    for at in range(0, count, 8):
        total += where(lane_numbers(8) < count - at, load(a, i + at, 8) * load(b, j + at, 8), 0.0)
    return float(sum_lanes(total))


@helper
def _factor(matrix: Array, sides: Array, count: int) -> None:
    """Cholesky in place, by columns so that the dot products are independent, and the forward solve of both sides."""
    for j in range(count):
        inverse = 1 / math.sqrt(max(matrix[j, j] - _dot(matrix, j * ROOM, matrix, j * ROOM, j), 1e-12))
        for i in range(j + 1, count):
            matrix[i, j] = (matrix[i, j] - _dot(matrix, i * ROOM, matrix, j * ROOM, j)) * inverse
        for side in range(2):
            sides[side, j] = (sides[side, j] - _dot(sides, side * ROOM, matrix, j * ROOM, j)) * inverse
        matrix[j, j] = inverse


@kernel
def _solve(
    points: Array, squares: bool, patches: Patches, nuggets: Array, bench: _Bench, span: tuple[int, int], out: Array
) -> None:
    width, sides = points.shape[1], bench.sides
    for query in range(span[0], span[1]):
        start, end, count = patches.offsets[query], patches.offsets[query + 1], 0
        for hit in range(start, end):
            bench.hits[min(count, ROOM)] = hit
            count += patches.mass[hit] > 0
        unit = typical(patches.distances[start:end], patches.mass[start:end], squares)
        if not is_solvable(count, unit):
            continue
        for i in range(count):
            for column in range(width):
                bench.points[column, i] = item(points, patches.voters[bench.hits[i]] * width + column)
        for i in range(count):
            for at in range(0, i + 1, _LANES):
                reach = splat(np.float32(0), _LANES)
                for column in range(width):
                    gap = load(bench.points, column * ROOM + at, _LANES) - item(bench.points, column * ROOM + i)
                    reach += gap * gap if squares else magnitude(gap)
                store(bench.likeness, i * ROOM + at, likeness(convert(reach, np.float64) * (1 / unit)))
        for which in range(len(nuggets)):
            for i in range(count):
                hit = bench.hits[i]
                for at in range(0, i + 1, _LANES):
                    store(bench.factor, i * ROOM + at, load(bench.likeness, i * ROOM + at, _LANES))
                noise = nuggets[which] / patches.mass[hit]
                bench.factor[i, i] += noise
                sides[0, i], sides[1, i] = likeness(patches.distances[hit] / unit) + noise * patches.votes[hit], 1.0
            _factor(bench.factor, sides, count)
            # The surface has a free level, which makes the coefficients sum to 1.
            level = (1 - _dot(sides, 0, sides, ROOM, count)) / _dot(sides, ROOM, sides, ROOM, count)
            for i in range(count):
                sides[0, i] += level * sides[1, i]
            for i in range(count - 1, -1, -1):
                out[which, bench.hits[i]] = value = sides[0, i] * bench.factor[i, i]
                for at in range(0, i, 8):
                    store(sides, at, load(sides, at, 8) - load(bench.factor, i * ROOM + at, 8) * value)


def coefficients(points: Array, squares: bool, patches: Patches, nuggets: Array, threads: int) -> Array:
    """For each nugget (the noise in one row, against the surface's variation), the coefficient of each hit."""
    out = np.tile(patches.votes, (len(nuggets), 1))

    def solve(span: slice) -> None:
        square = np.zeros((2, ROOM, ROOM))
        bench = _Bench(
            np.zeros(ROOM + 1, np.int64), np.zeros((points.shape[1], ROOM), np.float32), *square, np.zeros((2, ROOM))
        )  # type: ignore[call-arg]
        _solve(points, squares, patches, nuggets, bench, (span.start, span.stop), out)

    spread(solve, spans(len(patches.offsets) - 1, 128), threads)
    return out
