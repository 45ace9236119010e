"""The float64 function that defines each metric.

Column c is summed in lane c % LANES and the lanes are then summed in a fixed order, with no fused operations, so a
distance has the same bits on every CPU and by every method. Lanes beyond the last column read as zero in both rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, method
from nearkin.compiled.vectors import (
    Vector,
    convert,
    count_ones,
    count_true,
    greatest,
    lane_numbers,
    load_some,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    splat,
    sum_lanes,
    where,
)

F64_LANES = 8
_BIT_BYTES = 32  # in one vector

# A sum of squares outside this range may have lost terms, and is redone after scaling by a power of two.
_SAFE_LOW, _SAFE_HIGH, _RESCALE = 2.0**-900, 2.0**1000, 2.0**600


@helper
def load_lanes(row: Array, at: int) -> Vector:
    return convert(load_some(row, at, len(row) - at, F64_LANES), np.float64)


@helper
def _weighted(terms: Vector, weights: Array | None, at: int) -> Vector:
    if weights is None:  # settled when compiling, so it costs nothing
        return terms
    return terms * load_lanes(weights, at)


@helper
def _shorter_way(diffs: Vector, box: Array | None, at: int) -> Vector:
    if box is None:
        return diffs
    return minimum(magnitude(diffs), load_lanes(box, at) - magnitude(diffs))


@helper
def _count(mask: Vector, weights: Array | None, at: int) -> Any:
    """The true lanes, each counted by its column's weight."""
    if weights is None:
        return count_true(mask)
    return sum_lanes(where(mask, load_lanes(weights, at), 0.0))


@helper
def _rescale(squares: float) -> float:
    """The scale at which to redo a sum, or 1 if it is safe. NaN comes of an overflow."""
    return _RESCALE if squares < _SAFE_LOW else 1.0 if squares <= _SAFE_HIGH else 1 / _RESCALE


@helper
def _root_of_squares(formula: Any, a: Array, b: Array) -> float:
    """Infinite if the rows cannot be compared."""
    scale = 1.0
    for _ in range(2):
        squares: float = formula.sum_squares(a, b, scale)
        if scale != 1.0:
            break
        scale = _rescale(squares)
        if scale == 1.0:
            return math.sqrt(squares)
    return math.sqrt(squares) / scale if squares >= 0 else np.inf


class Euclidean(NamedTuple):
    squared: bool = False
    stretch: Array | None = None  # multiplies each column's difference
    box: Array | None = None  # each column's period, or infinity

    @method
    def sum_squares(self, a: Array, b: Array, scale: float) -> float:
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            diff = (
                _weighted(_shorter_way(load_lanes(a, at) - load_lanes(b, at), self.box, at), self.stretch, at) * scale
            )
            lanes += diff * diff
        return float(sum_lanes(lanes))

    @method
    def distance(self, a: Array, b: Array) -> float:
        return self.sum_squares(a, b, 1.0) if self.squared else _root_of_squares(self, a, b)


class Manhattan(NamedTuple):
    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            lanes += magnitude(load_lanes(a, at) - load_lanes(b, at))
        return float(sum_lanes(lanes))


class InnerProduct(NamedTuple):
    """Negated, so that the best row is the nearest."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            lanes += load_lanes(a, at) * load_lanes(b, at)
        return 0.0 - float(sum_lanes(lanes))


class Minkowski(NamedTuple):
    """Any p > 0, up to Chebyshev's infinity, with each column's difference times its `stretch`."""

    p: float
    stretch: Array | None
    box: Array | None = None  # each column's period, or infinity

    @method
    def diffs(self, a: Array, b: Array, at: int) -> Vector:
        return _weighted(_shorter_way(magnitude(load_lanes(a, at) - load_lanes(b, at)), self.box, at), self.stretch, at)

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            lanes = maximum(lanes, self.diffs(a, b, at))
        widest: float = greatest(lanes)
        if self.p == np.inf or widest == 0.0 or widest == np.inf:
            return widest
        # Powers of the differences themselves keep exact ties exact, so they are scaled only if they could overflow.
        unit = 1.0 if abs(math.log2(widest)) * self.p < 800 else widest
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            lanes += _power(self.diffs(a, b, at) / unit, self.p)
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


class RowNorm(NamedTuple):
    """A row's direction is ((row - shift) * stretch * scale) / sqrt(squares), or none if `squares` is zero."""

    shift: float
    stretch: Array | None
    scale: float
    squares: float

    @method
    def centred(self, row: Array, at: int) -> Vector:
        moved = _weighted(load_lanes(row, at) - self.shift, self.stretch, at)
        return where(lane_numbers(F64_LANES) < len(row) - at, moved * self.scale, 0.0)


class Cosine(NamedTuple):
    """1 - cos, of rows less their means if `centre`. A row with no direction is at 1 from any row that has one."""

    centre: bool = False
    stretch: Array | None = None  # the roots of the columns' weights, whose mean is 1

    @method
    def row_norm(self, row: Array) -> RowNorm:
        shift, scale = 0.0, 1.0
        if self.centre:  # measured from the first value, so that a constant row becomes exactly zero
            lanes, first = splat(0.0, F64_LANES), RowNorm(np.float64(row[0]), self.stretch, 1.0, 0.0)
            for at in range(0, len(row), F64_LANES):
                lanes += _weighted(first.centred(row, at), self.stretch, at)
            shift = first.shift + sum_lanes(lanes) / len(row)
        for _ in range(2):
            lanes, row_norm = splat(0.0, F64_LANES), RowNorm(shift, self.stretch, scale, 0.0)
            for at in range(0, len(row), F64_LANES):
                part = row_norm.centred(row, at)
                lanes += part * part
            squares = sum_lanes(lanes)
            if scale != 1.0 or _rescale(squares) == 1.0:
                break
            scale = _rescale(squares)
        return RowNorm(shift, self.stretch, scale, squares)

    @method
    def distance(self, a: Array, b: Array) -> float:
        first, second = self.row_norm(a), self.row_norm(b)
        if first.squares == 0.0 or second.squares == 0.0:
            return 0.0 if first.squares == second.squares else 1.0
        shrink_a, shrink_b = 1 / math.sqrt(first.squares), 1 / math.sqrt(second.squares)
        products = chords = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            x, y = first.centred(a, at), second.centred(b, at)
            diff = x * shrink_a - y * shrink_b
            products, chords = products + x * y, chords + diff * diff
        # Half the squared chord does not cancel for near rows; the product puts orthogonal rows at exactly 1.
        near: float = sum_lanes(chords) / 2
        return near if near < 0.25 else min(1 - float(sum_lanes(products)) * (shrink_a * shrink_b), 2.0)


class Mahalanobis(NamedTuple):
    """The length of `axes @ (a - b)`. If `signs` make its square negative, the rows cannot be compared."""

    axes: Array
    signs: Array

    @method
    def sum_squares(self, a: Array, b: Array, scale: float) -> float:
        """Shrinking comes before the products, and growing after them, so that neither makes one overflow."""
        squares, shrink, grow = 0.0, min(scale, 1.0), max(scale, 1.0)
        for axis in range(len(self.axes)):
            lanes = splat(0.0, F64_LANES)
            for at in range(0, len(a), F64_LANES):
                lanes += (load_lanes(a, at) - load_lanes(b, at)) * shrink * load_lanes(self.axes[axis], at)
            diff = sum_lanes(lanes) * grow
            squares += diff * diff * self.signs[axis]
        return squares

    @method
    def distance(self, a: Array, b: Array) -> float:
        return _root_of_squares(self, a, b)


class Haversine(NamedTuple):
    """The angle between two (latitude, longitude) pairs in radians."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        north_a, north_b = np.float64(a[0]), np.float64(b[0])
        north, east = math.sin((north_a - north_b) / 2), math.sin((np.float64(a[1]) - np.float64(b[1])) / 2)
        half_chord = math.sqrt(north * north + abs(math.cos(north_a) * math.cos(north_b)) * (east * east))
        return 2 * math.asin(min(half_chord, 1.0))


@helper
def _of_counts(formula: Any, both: float, in_a: float, in_b: float) -> float:
    return float(sum_lanes(formula.of_counts(splat(float(both), 1), splat(float(in_a), 1), splat(float(in_b), 1))))


class Hamming(NamedTuple):
    width: float  # the sum of the weights
    weights: Array | None

    @method
    def distance(self, a: Array, b: Array) -> float:
        different = 0
        for at in range(0, len(a), F64_LANES):
            different += _count(load_lanes(a, at) != load_lanes(b, at), self.weights, at)
        return different / self.width

    @method
    def of_counts(self, both: Vector, in_a: Vector, in_b: Vector) -> Vector:
        return (in_a + in_b - both * 2) / self.width


class Canberra(NamedTuple):
    weights: Array | None

    @method
    def distance(self, a: Array, b: Array) -> float:
        lanes = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            x, y = load_lanes(a, at), load_lanes(b, at)
            lanes += _weighted(where(x != y, magnitude(x - y) / (magnitude(x) + magnitude(y)), 0.0), self.weights, at)
        return float(sum_lanes(lanes))


class BrayCurtis(NamedTuple):
    weights: Array | None

    @method
    def distance(self, a: Array, b: Array) -> float:
        gaps = sums = splat(0.0, F64_LANES)
        for at in range(0, len(a), F64_LANES):
            x, y = load_lanes(a, at), load_lanes(b, at)
            gaps += _weighted(magnitude(x - y), self.weights, at)
            sums += _weighted(magnitude(x + y), self.weights, at)
        diff: float = sum_lanes(gaps)
        return diff / float(sum_lanes(sums)) if diff else 0.0


class Boolean(NamedTuple):
    """A ratio of two weighted sums of `terms`, for rows read as nonzero or zero."""

    width: float  # the sum of the weights
    weights: Array | None
    above: tuple[int, ...]
    below: tuple[int, ...]

    @method
    def distance(self, a: Array, b: Array) -> float:
        both = in_a = in_b = 0
        for at in range(0, len(a), F64_LANES):
            x, y = load_lanes(a, at) != 0.0, load_lanes(b, at) != 0.0
            both += _count(x & y, self.weights, at)
            in_a, in_b = in_a + _count(x, self.weights, at), in_b + _count(y, self.weights, at)
        return _of_counts(self, both, in_a, in_b)

    @method
    def of_counts(self, both: Vector, in_a: Vector, in_b: Vector) -> Vector:
        one, neither = in_a + in_b - both * 2, maximum((in_a * -1 + self.width) - in_b + both, 0.0)
        terms = both, one, neither, both * neither, (in_a - both) * (in_b - both)
        above = below = both * 0
        for term in range(len(terms)):
            above, below = above + terms[term] * self.above[term], below + terms[term] * self.below[term]
        return where(above == 0, above, above / below)


class Packed(NamedTuple):
    """Hamming's or a boolean metric, on rows of bits."""

    unpacked: Hamming | Boolean

    @method
    def distance(self, a: Array, b: Array) -> float:
        both = in_a = in_b = splat(0, 4)
        for at in range(0, len(a), _BIT_BYTES):
            x = reinterpret(load_some(a, at, len(a) - at, _BIT_BYTES), np.int64)
            y = reinterpret(load_some(b, at, len(b) - at, _BIT_BYTES), np.int64)
            both, in_a, in_b = both + count_ones(x & y), in_a + count_ones(x), in_b + count_ones(y)
        return _of_counts(self.unpacked, sum_lanes(both), sum_lanes(in_a), sum_lanes(in_b))


class NanEuclidean(NamedTuple):
    """Euclidean over the columns that both rows have, scaled up to all columns. Infinite if they share none."""

    missing: float  # a value that stands for a missing one, as NaN does

    @method
    def sum_squares(self, a: Array, b: Array, scale: float) -> float:
        lanes, shared = splat(0.0, F64_LANES), 0
        for at in range(0, len(a), F64_LANES):
            x, y = load_lanes(a, at), load_lanes(b, at)
            diff = where((x == self.missing) | (y == self.missing), splat(np.nan, F64_LANES), (x - y) * scale)
            known = (diff == diff) & (lane_numbers(F64_LANES) < len(a) - at)
            lanes += where(known, diff * diff, 0.0)
            shared += count_true(known)
        return float(sum_lanes(lanes)) * (len(a) / shared) if shared else np.inf

    @method
    def distance(self, a: Array, b: Array) -> float:
        return _root_of_squares(self, a, b)


class PrecomputedLookup(NamedTuple):
    """Distances that were worked out elsewhere: a stored row holds its own number, and a query its distances."""

    unused: bool = False

    @method
    def distance(self, a: Array, b: Array) -> float:
        return float(b[int(a[0])])
