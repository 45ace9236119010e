"""The float32 coordinates in which sieves work, and the margins that make up for the rounding.

docs/search.md derives every constant here.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, helper, kernel
from nearkin.compiled.threads import spans, spread
from nearkin.compiled.vectors import convert, load, magnitude, maximum, minimum, splat, store_some, sum_lanes
from nearkin.search.distances import LANES, columns
from nearkin.search.metrics import Geometry
from nearkin.search.rows import CHUNK, DenseRows, frozen

ROUNDOFF = 2.0**-24  # of float32
TINY = 2.0**-60  # covers underflow in float32 squares
CLIP = 2.0**40  # coordinates stop here, so that squares cannot overflow
_SAMPLE = 63


class Margins(NamedTuple):
    scale: float  # frame units for each unit of the geometry
    squared: float
    growth: float  # covers all relative errors
    rounding: float  # a query's slack is rounding * its L1 norm + floor
    floor: float
    far: float  # beyond this, clipping or overflow may hide the true order


@helper
def slack_for(margins: Margins, size: float) -> float:
    return margins.rounding * size + margins.floor if size < margins.far else np.inf


def make_margins(geometry: Geometry, typical: float, centre_size: float, terms: int) -> Margins:
    """For rows that lie about `typical` from a centre whose L1 norm is `centre_size`, in sums of `terms` terms."""
    scale = math.ldexp(1.0, -min(max(math.frexp(typical)[1], -1000), 1000))
    rounding = 4 * (ROUNDOFF + geometry.blur)
    # Squared distances vanish, and overflow, long before distances do; rows that tie that way must all be kept.
    least, most = (2.0**-500, 2.0**500) if geometry.squared else (0.0, 2.0**1000)
    return Margins(
        scale=scale,
        squared=geometry.squared,
        growth=geometry.distortion * math.exp(4 * (terms + 16) * ROUNDOFF + 4 * rounding),
        rounding=rounding,
        floor=terms * TINY + (4 * geometry.blur * centre_size + least) * scale,
        far=min(CLIP / 4, most * scale),
    )


@kernel
def _place(values: Array, centre: Array, margins: Margins, points: Array, slack: Array) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        size = splat(0.0, LANES)
        for at in range(0, width, LANES):
            moved = (columns(values[row], at) - load(centre, at, LANES)) * margins.scale
            moved = maximum(minimum(moved, CLIP), -CLIP)
            store_some(points, row * width + at, width - at, convert(moved, np.float32))
            size += magnitude(moved)
        if len(slack):
            slack[row] = slack_for(margins, sum_lanes(size))


def sample(count: int, size: int) -> Array:
    """Up to `size` distinct row numbers, spread evenly but in step with no period."""
    if count <= size:
        return np.arange(count)
    turns = np.arange(size)
    return turns * count // size + (turns * 2654435761 >> 7) % (count // size)


class Frame:
    """Centres and scales rows by medians, which no outlier can move."""

    def __init__(self, geometry: Geometry, rows: DenseRows) -> None:
        self.geometry = geometry
        some = self._embed(rows.take(sample(rows.shape[0], _SAMPLE))).astype(np.float64).clip(-1e300, 1e300)
        centre = np.sort(some, axis=0)[len(some) // 2]
        offsets = np.abs(some - centre).max(axis=1)
        offsets = np.sort(offsets[offsets > 0])
        size = float(np.abs(centre).sum())
        self.width = len(centre)
        self.margins = make_margins(geometry, offsets[len(offsets) // 2] if len(offsets) else size, size, self.width)
        self._centre = np.concatenate([centre, np.zeros(LANES)])

    def _embed(self, rows: DenseRows) -> Array:
        return frozen(self.geometry.embed(rows.values)) if self.geometry.embed else rows.values

    def place(self, rows: DenseRows, points: Array | None = None) -> Array:
        """The rows as float32 points."""
        points = np.empty((rows.shape[0], self.width), np.float32) if points is None else points
        _place(self._embed(rows), self._centre, self.margins, points, np.empty(0, np.float32))
        return points

    def place_all(self, rows: DenseRows, points: Array, threads: int) -> None:
        """The same for any number of rows."""
        spread(lambda span: self.place(rows.take(span), points[span]), self.chunks(rows.shape[0]), threads)

    def plan(self, queries: DenseRows) -> tuple[Array, Array, Step]:
        """Room for the queries' points and for each one's slack, and the step that fills both."""
        count = len(queries.values)
        points, slack = np.empty((count, self.width), np.float32), np.empty(count, np.float32)
        rest = self._centre, self.margins, points, slack
        if self.geometry.embed:
            return points, slack, lambda: _place(self._embed(queries), *rest)
        return points, slack, partial(_place, queries.values, *rest)

    def chunks(self, count: int) -> list[slice]:
        """Spans of whole panels that fit the cache."""
        return spans(count, 64 * (1 + CHUNK // (64 * max(self.width, 8))))
