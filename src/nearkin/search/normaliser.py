"""The float32 coordinates in which sieves work, and the bounds that make up for the rounding.

docs/search.md derives every constant here.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, helper, kernel
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import convert, load, magnitude, maximum, minimum, splat, store_some, sum_lanes
from nearkin.search.distances import F64_LANES, load_lanes
from nearkin.search.metrics import NormReduction
from nearkin.search.rows import CHUNK, DenseRows, frozen

ROUNDOFF = 2.0**-24  # of float32
TINY = 2.0**-60  # covers underflow in float32 squares
CLIP = 2.0**40  # coordinates stop here, so that squares cannot overflow
_SAMPLE = 63


class ErrorBounds(NamedTuple):
    scale: float  # our units for each unit of the norm
    squared: float
    growth: float  # covers all relative errors
    rounding: float  # a query's slack is rounding * its L1 norm + floor
    floor: float
    far: float  # beyond this, clipping or overflow may hide the true order
    two_sided: bool = True  # whether a row's upper bound is one of the metric's too


@helper
def slack_for(bounds: ErrorBounds, size: float) -> float:
    return bounds.rounding * size + bounds.floor if size < bounds.far else np.inf


def make_bounds(
    reduction: NormReduction, typical: float, centre_size: float, terms: int, roundoff: float = ROUNDOFF
) -> ErrorBounds:
    """For rows that lie about `typical` from a centre whose L1 norm is `centre_size`.

    A key is a sum of so many `terms`, each added with this `roundoff`.
    """
    scale = math.ldexp(1.0, -min(max(math.frexp(typical)[1], -1000), 1000))
    rounding = 4 * (ROUNDOFF + reduction.relative_error)
    # Squared distances vanish, and overflow, long before distances do; rows that tie that way must all be kept.
    least, most = (2.0**-500, 2.0**500) if reduction.squared else (0.0, 2.0**1000)
    return ErrorBounds(
        scale=scale,
        squared=reduction.squared,
        growth=reduction.distortion * math.exp(4 * (terms * roundoff + 16 * ROUNDOFF) + 4 * rounding),
        rounding=rounding,
        floor=terms * TINY + (4 * reduction.relative_error * centre_size + least) * scale,
        far=min(CLIP / 4, most * scale),
        two_sided=reduction.two_sided,
    )


@kernel
def _transform(values: Array, centre: Array, bounds: ErrorBounds, points: Array, slack: Array) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        size = splat(0.0, F64_LANES)
        for at in range(0, width, F64_LANES):
            moved = (load_lanes(values[row], at) - load(centre, at, F64_LANES)) * bounds.scale
            moved = maximum(minimum(moved, CLIP), -CLIP)
            store_some(points, row * width + at, width - at, convert(moved, np.float32))
            size += magnitude(moved)
        if len(slack):
            slack[row] = slack_for(bounds, sum_lanes(size))


def sample(count: int, size: int) -> Array:
    """Up to `size` distinct row numbers, spread evenly but in step with no period."""
    if count <= size:
        return np.arange(count)
    turns = np.arange(size)
    return turns * count // size + (turns * 2654435761 >> 7) % (count // size)


class Normaliser:
    """Centres and scales rows by medians, which no outlier can move."""

    def __init__(self, reduction: NormReduction, rows: DenseRows, centred: bool = True) -> None:
        self.reduction = reduction
        some = self._embed(rows.take(sample(rows.shape[0], _SAMPLE))).astype(np.float64).clip(-1e300, 1e300)
        centre = np.sort(some, axis=0)[len(some) // 2] * centred
        offsets = np.abs(some - centre).max(axis=1)
        offsets = np.sort(offsets[offsets > 0])
        size = float(np.abs(centre).sum())
        self.width = len(centre)
        self.bounds = make_bounds(reduction, offsets[len(offsets) // 2] if len(offsets) else size, size, self.width)
        self.periods = None if reduction.box is None else self._wrap(rows, reduction.box)
        self._centre = np.concatenate([centre, np.zeros(F64_LANES)])

    def _wrap(self, rows: DenseRows, box: Array) -> Array:
        """The periods in our units. A gap across an edge has the rounding of the farthest row, however small it is."""
        bounds, periodic = self.bounds, np.flatnonzero(box < np.inf)
        extent = sum(float(rows.values[:, column].max()) for column in periodic) * bounds.scale
        self.bounds = bounds._replace(floor=bounds.floor + bounds.rounding * extent if extent < bounds.far else np.inf)
        with np.errstate(over="ignore"):
            return (box * bounds.scale).astype(np.float32)

    def _embed(self, rows: DenseRows) -> Array:
        return frozen(self.reduction.embed(rows.dense())) if self.reduction.embed else rows.dense()

    def transform(self, rows: DenseRows, points: Array | None = None) -> Array:
        """The rows as float32 points."""
        points = np.empty((rows.shape[0], self.width), np.float32) if points is None else points
        _transform(self._embed(rows), self._centre, self.bounds, points, np.empty(0, np.float32))
        return points

    def transform_all(self, rows: DenseRows, points: Array, threads: int) -> None:
        """The same for any number of rows."""
        parallel_map(lambda span: self.transform(rows.take(span), points[span]), self.chunks(rows.shape[0]), threads)

    def plan(self, queries: DenseRows) -> tuple[Array, Array, Step]:
        """Room for the queries' points and for each one's slack, and the step that fills both."""
        count = len(queries.values)
        points, slack = np.empty((count, self.width), np.float32), np.empty(count, np.float32)
        rest = self._centre, self.bounds, points, slack
        if self.reduction.embed:
            return points, slack, lambda: _transform(self._embed(queries), *rest)
        return points, slack, partial(_transform, queries.values, *rest)

    def chunks(self, count: int) -> list[slice]:
        """Spans of whole panels that fit the cache."""
        return batches(count, 64 * (1 + CHUNK // (64 * max(self.width, 8))))
