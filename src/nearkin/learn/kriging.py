"""Ordinary kriging: a smooth surface through a query's neighbours, along which each of them is adjusted to the query.

With f the surface and v the votes, the answer is the sum of v[i] * (y[i] + f(query) - f(neighbour i)). As f is linear
in the y, so is the answer, and this module finds each neighbour's coefficient in it.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import Vector, convert, item, load, magnitude, splat, store
from nearkin.learn.embeddings import Embedding

NEIGHBOURS = 48
ROOM = 96  # with more voters than this, all tied, the plain vote stands
_MOST_COMPACTED = 500  # points
_F32_LANES = 16
_STRIDE = ROOM + 24  # leaves room for two right-hand sides, and for a vector that runs over the end


class LocalSystems(NamedTuple):
    """Each query's neighbours, as CSR. `weight` is 0 for those that take no part, and the `votes` sum to 1."""

    offsets: Array
    voters: Array
    distances: Array  # Manhattan, or squared Euclidean
    weight: Array
    votes: Array


class _Workspace(NamedTuple):
    """Rows are _STRIDE long. Of a square matrix, only the part on and above the diagonal counts."""

    hits: Array
    points: Array  # a row for each column
    covariance: Array
    factor: Array
    solution: Array

    @staticmethod
    def make(width: int) -> _Workspace:
        covariance, factor = np.zeros((2, _STRIDE, _STRIDE))
        points = np.zeros((width, _STRIDE), np.float32)
        return _Workspace(np.zeros(ROOM + 1, np.int64), points, covariance, factor, np.zeros(_STRIDE))


@helper
def covariance(scaled: Vector) -> Vector:
    """(1 + scaled / 16) ** -8: close to exp(-scaled / 2), as surely positive definite, and plain arithmetic."""
    base = scaled * 0.0625 + 1
    base = base * base
    base = base * base
    return (base * 0 + 1) / (base * base)


@helper
def typical(distances: Array, weight: Array, squared: bool) -> float:
    """The distance that is scaled to 1."""
    total = count = 0.0
    for hit in range(len(distances)):
        total += weight[hit] * (math.sqrt(distances[hit]) if squared else distances[hit])
        count += weight[hit]
    return (total / count) ** 2 if squared else total / count


@helper
def is_solvable(voters: int, unit: float) -> bool:
    return voters <= ROOM and 1e-30 < unit < 1e30


@helper
def _add(scaled: Vector, diff: Vector, squared: bool) -> Vector:
    return scaled + (diff * diff if squared else magnitude(diff))


@helper
def _compare(workspace: _Workspace, count: int, squared: bool, unit: float) -> None:
    """The covariance of each pair of points, for four rows at a time so that the sums do not wait on one another."""
    points, out = workspace.points, workspace.covariance
    for i in range(0, count, 4):
        for at in range(i & -_F32_LANES, count, _F32_LANES):
            a = b = c = d = splat(np.float32(0), _F32_LANES)
            for row in range(0, points.size, _STRIDE):
                others = load(points, row + at, _F32_LANES)
                a = _add(a, others - item(points, row + i), squared)
                b = _add(b, others - item(points, row + i + 1), squared)
                c = _add(c, others - item(points, row + i + 2), squared)
                d = _add(d, others - item(points, row + i + 3), squared)
            for step, scaled in enumerate((a, b, c, d)):
                store(out, (i + step) * _STRIDE + at, covariance(convert(scaled, np.float64) * (1 / unit)))


@helper
def _factor(matrix: Array, factor: Array, count: int) -> None:
    """Cholesky's upper factor, with its diagonal inverted. Two columns past the square come out solved forward."""
    for j in range(count):
        inverse = 0.0
        for at in range(j, count + 2, _F32_LANES):
            rest = load(matrix, j * _STRIDE + at, _F32_LANES)
            for row in range(0, j * _STRIDE, _STRIDE):
                rest -= load(factor, row + at, _F32_LANES) * item(factor, row + j)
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
    points: Array,
    squared: bool,
    systems: LocalSystems,
    nuggets: Array,
    workspace: _Workspace,
    span: tuple[int, int],
    out: Array,
) -> None:
    width, hits, matrix = points.shape[1], workspace.hits, workspace.covariance
    for query in range(span[0], span[1]):
        start, end, count = systems.offsets[query], systems.offsets[query + 1], 0
        for hit in range(start, end):
            hits[min(count, ROOM)] = hit
            count += systems.weight[hit] > 0
        unit = typical(systems.distances[start:end], systems.weight[start:end], squared)
        if not is_solvable(count, unit):
            continue
        for i in range(count):
            first = systems.voters[hits[i]] * width
            for column in range(width):
                workspace.points[column, i] = item(points, first + column)
        _compare(workspace, count, squared, unit)
        for which in range(len(nuggets)):
            for i in range(count):
                noise = nuggets[which] / systems.weight[hits[i]]
                matrix[i, i], matrix[i, count + 1] = 1 + noise, 1.0
                matrix[i, count] = covariance(systems.distances[hits[i]] / unit) + noise * systems.votes[hits[i]]
            _factor(matrix, workspace.factor, count)
            _solve_back(workspace.factor, count, workspace.solution)
            for i in range(count):
                out[which, hits[i]] = workspace.solution[i]


def compacted(points: Array) -> Array:
    """Few points of many coordinates as their principal coordinates, which keep their Euclidean distances."""
    if len(points) > min(points.shape[1] / 4, _MOST_COMPACTED):
        return points
    with one_blas_thread():
        centred = points - points.mean(axis=0, dtype=np.float64)
        variances, axes = np.linalg.eigh(centred @ centred.T)
    return np.ascontiguousarray(axes * np.sqrt(variances.clip(0)), np.float32)


def coefficients(points: Array, squared: bool, systems: LocalSystems, nuggets: Array, threads: int | None) -> Array:
    """For each nugget (the noise in one row, against the surface's variation), the coefficient of each hit."""
    out = np.tile(systems.votes, (len(nuggets), 1))

    def solve(span: slice) -> None:
        _solve(points, squared, systems, nuggets, _Workspace.make(points.shape[1]), (span.start, span.stop), out)

    parallel_map(solve, batches(len(systems.offsets) - 1, 128), threads)
    return out


def changes(embedding: Embedding, system: LocalSystems, nugget: float, X: Array, query: Array, y: Array) -> Array:
    """f(query) - f(voter) by feature, for each hit of one query. X and y are those of the hits.

    f is a sum of covariances, each a function of one distance, and a distance is a sum over coordinates. So the change
    in a covariance is its secant's slope times that sum, exactly. This needs f, which `coefficients` never forms.
    """
    used, by_feature = np.flatnonzero(system.weight), np.zeros(X.shape)
    unit = typical(system.distances, system.weight, embedding.squared)
    if not is_solvable(len(used), unit):
        return by_feature
    points, here = embedding.transform(X[used]).astype(float), embedding.transform(query).astype(float)
    between = np.array([(np.abs(points - point) ** (1 + embedding.squared)).sum(axis=1) for point in points]) / unit
    matrix = np.ones((len(used) + 1,) * 2)
    matrix[:-1, :-1], matrix[-1, -1] = covariance(between) + np.diag(nugget / system.weight[used]), 0
    dual = np.linalg.solve(matrix, np.append(y[used] - y[used].mean(), 0))[:-1]
    run = system.distances[used] / unit - between
    run = np.where(np.abs(run) > 1e-6, run, 1e-6)
    secants = dual * (covariance(between + run) - covariance(between)) / run / unit
    if embedding.squared:
        moves = embedding.coordinates(query).astype(float) - embedding.coordinates(X[used])
        parts = moves * embedding.backproject(
            secants.sum(axis=1, keepdims=True) * (here + points) - 2 * secants @ points
        )
    else:
        to_query = np.abs(here - points)
        parts = np.array(
            [row @ (to_query - np.abs(point - points)) for row, point in zip(secants, points, strict=True)]
        )
    by_feature[used] = embedding.by_feature(parts, X.shape[1])
    return by_feature
