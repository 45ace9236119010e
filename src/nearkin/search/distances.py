"""The float64 function that defines each metric.

Column c is summed in lane c % LANES and the lanes are then summed in a fixed order, with no fused operations, so a
distance has the same bits on every CPU and by every method. Lanes beyond the last column read as zero in both rows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, method
from nearkin.compiled.vectors import (
    Vector,
    convert,
    count_true,
    greatest,
    lane_numbers,
    load_some,
    magnitude,
    maximum,
    splat,
    sum_lanes,
    where,
)

LANES = 8

# A sum of squares outside this range may have lost terms, and is redone after scaling by a power of two.
_SAFE_LOW, _SAFE_HIGH, _RESCALE = 2.0**-900, 2.0**1000, 2.0**600


@helper
def columns(row: Array, at: int) -> Vector:
    return convert(load_some(row, at, len(row) - at, LANES), np.float64)


@helper
def _rescale(squares: float) -> float:
    return _RESCALE if squares < _SAFE_LOW else 1 / _RESCALE if squares > _SAFE_HIGH else 1.0


class Euclidean(NamedTuple):
    squared: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        scale = 1.0
        while True:
            lanes = splat(0.0, LANES)
            for at in range(0, len(a), LANES):
                gap = (columns(a, at) - columns(b, at)) * scale
                lanes += gap * gap
            squares: float = sum_lanes(lanes)
            if scale != 1.0:
                return math.sqrt(squares) / scale
            if self.squared or _SAFE_LOW <= squares <= _SAFE_HIGH:
                return squares if self.squared else math.sqrt(squares)
            scale = _rescale(squares)


class Manhattan(NamedTuple):
    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            lanes += magnitude(columns(a, at) - columns(b, at))
        return float(sum_lanes(lanes))


class Minkowski(NamedTuple):
    """Any p > 0, up to Chebyshev's infinity, with each column's gap times its `stretch` if that is not empty."""

    p: float
    stretch: Array

    @method
    def gaps(self, a: Array, b: Array, at: int) -> Vector:
        gap = magnitude(columns(a, at) - columns(b, at))
        return gap * columns(self.stretch, at) if len(self.stretch) else gap

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            lanes = maximum(lanes, self.gaps(a, b, at))
        widest: float = greatest(lanes)
        if self.p == np.inf or widest == 0.0 or widest == np.inf:
            return widest
        # Powers of the gaps themselves keep exact ties exact, so they are scaled only if they could overflow.
        unit = 1.0 if abs(math.log2(widest)) * self.p < 800 else widest
        lanes = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            lanes += _power(self.gaps(a, b, at) / unit, self.p)
        powers: float = sum_lanes(lanes)
        return unit * (math.sqrt(powers) if self.p == 2 else math.pow(powers, 1 / self.p))


@helper
def _power(base: Vector, p: float) -> Vector:
    if p > 16 or p != int(p):
        return base**p
    power = base
    for _ in range(1, int(p)):
        power = power * base
    return power


class Bearing(NamedTuple):
    """A row's direction is ((row - shift) * scale) / sqrt(squares), or none if `squares` is zero."""

    shift: float
    scale: float
    squares: float

    @method
    def centred(self, row: Array, at: int) -> Vector:
        return where(lane_numbers(LANES) < len(row) - at, (columns(row, at) - self.shift) * self.scale, 0.0)


class Cosine(NamedTuple):
    """1 - cos, of rows less their means if `centre`. A row with no direction is at 1 from any row that has one."""

    centre: bool = False

    @method
    def bearing(self, row: Array) -> Bearing:
        shift = 0.0
        if self.centre:  # measured from the first value, so that a constant row becomes exactly zero
            lanes, first = splat(0.0, LANES), Bearing(np.float64(row[0]), 1.0, 0.0)
            for at in range(0, len(row), LANES):
                lanes += first.centred(row, at)
            shift = first.shift + sum_lanes(lanes) / len(row)
        bearing = Bearing(shift, 1.0, 0.0)
        while True:
            lanes = splat(0.0, LANES)
            for at in range(0, len(row), LANES):
                part = bearing.centred(row, at)
                lanes += part * part
            squares = sum_lanes(lanes)
            if bearing.scale != 1.0 or _SAFE_LOW <= squares <= _SAFE_HIGH:
                return Bearing(shift, bearing.scale, squares)
            bearing = Bearing(shift, _rescale(squares), 0.0)

    @method
    def distance(self, a: Array, b: Array) -> float:
        first, second = self.bearing(a), self.bearing(b)
        if first.squares == 0.0 or second.squares == 0.0:
            return 0.0 if first.squares == second.squares else 1.0
        shrink_a, shrink_b = 1 / math.sqrt(first.squares), 1 / math.sqrt(second.squares)
        products = chords = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            x, y = first.centred(a, at), second.centred(b, at)
            gap = x * shrink_a - y * shrink_b
            products, chords = products + x * y, chords + gap * gap
        # Half the squared chord does not cancel for near rows; the product puts orthogonal rows at exactly 1.
        near: float = sum_lanes(chords) / 2
        return near if near < 0.25 else min(1 - float(sum_lanes(products)) * (shrink_a * shrink_b), 2.0)


class Mahalanobis(NamedTuple):
    """The length of `axes @ (a - b)`. If `signs` make its square negative, the rows cannot be compared."""

    axes: Array
    signs: Array

    @method
    def distance(self, a: Array, b: Array) -> float:
        scale = 1.0
        while True:
            squares = 0.0
            for axis in range(len(self.axes)):
                lanes = splat(0.0, LANES)
                for at in range(0, len(a), LANES):
                    lanes += (columns(a, at) - columns(b, at)) * columns(self.axes[axis], at)
                gap = sum_lanes(lanes) * scale
                squares += gap * gap * self.signs[axis]
            if scale != 1.0 or _SAFE_LOW <= squares <= _SAFE_HIGH:
                return math.sqrt(squares) / scale if squares >= 0 else np.inf
            scale = _rescale(squares)


class Haversine(NamedTuple):
    """The angle between two (latitude, longitude) pairs in radians."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        north_a, north_b = np.float64(a[0]), np.float64(b[0])
        north, east = math.sin((north_a - north_b) / 2), math.sin((np.float64(a[1]) - np.float64(b[1])) / 2)
        half_chord = math.sqrt(north * north + abs(math.cos(north_a) * math.cos(north_b)) * (east * east))
        return 2 * math.asin(min(half_chord, 1.0))


class Hamming(NamedTuple):
    width: int

    @method
    def distance(self, a: Array, b: Array) -> float:
        different = 0
        for at in range(0, len(a), LANES):
            different += count_true(columns(a, at) != columns(b, at))
        return different / self.width


class Canberra(NamedTuple):
    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            x, y = columns(a, at), columns(b, at)
            lanes += where(x != y, magnitude(x - y) / (magnitude(x) + magnitude(y)), 0.0)
        return float(sum_lanes(lanes))


class BrayCurtis(NamedTuple):
    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        gaps = sums = splat(0.0, LANES)
        for at in range(0, len(a), LANES):
            x, y = columns(a, at), columns(b, at)
            gaps, sums = gaps + magnitude(x - y), sums + magnitude(x + y)
        gap: float = sum_lanes(gaps)
        return gap / float(sum_lanes(sums)) if gap else 0.0


class Boolean(NamedTuple):
    """A ratio of two weighted sums of `terms`, for rows read as nonzero or zero."""

    width: int
    above: tuple[int, ...]
    below: tuple[int, ...]

    @method
    def distance(self, a: Array, b: Array) -> float:
        both = in_a = in_b = 0
        for at in range(0, len(a), LANES):
            x, y = columns(a, at) != 0.0, columns(b, at) != 0.0
            both, in_a, in_b = both + count_true(x & y), in_a + count_true(x), in_b + count_true(y)
        one, neither = in_a + in_b - 2 * both, self.width - in_a - in_b + both
        terms = both, one, neither, both * neither, (in_a - both) * (in_b - both)
        above = below = 0
        for term in range(len(terms)):
            above, below = above + self.above[term] * terms[term], below + self.below[term] * terms[term]
        return above / below if above else 0.0


class NanEuclidean(NamedTuple):
    """Euclidean over the columns that both rows have, scaled up to all columns. Infinite if they share none."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        scale = 1.0
        while True:
            lanes, shared = splat(0.0, LANES), len(a) // -LANES * LANES + len(a)  # less the lanes beyond the end
            for at in range(0, len(a), LANES):
                gap = (columns(a, at) - columns(b, at)) * scale
                lanes += where(gap == gap, gap * gap, 0.0)
                shared += count_true(gap == gap)
            squares: float = sum_lanes(lanes)
            if scale != 1.0 or _SAFE_LOW <= squares <= _SAFE_HIGH:
                return math.sqrt(squares * (len(a) / shared)) / scale if shared else np.inf
            scale = _rescale(squares)


class Given(NamedTuple):
    """Distances that were worked out elsewhere: a stored row holds its own number, and a query its distances."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        return float(b[int(a[0])])
