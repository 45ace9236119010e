"""A piecewise-linear basis. Each coordinate is a run of ramps, and giving each ramp a height makes a monotone scale.

A number's ramps join its quantiles. A category's level, and a number's being missing, are coordinates of one ramp.
"""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.vectors import item, load, splat, store
from nearkin.learn.examples import Examples, moments
from nearkin.learn.scaled import common_levels
from nearkin.search.hits import owners_of

LANES = 16
_NUMBER, _GAP, _LEVEL = range(3)
_RAMPS = 8
MOST_LEVELS = 30
_SPAN = 3.4  # of a standardised column, roughly


class Places(NamedTuple):
    """For each row and coordinate: the ramp that it is on, and how far up."""

    ramp: Array
    rise: Array


class Basis(NamedTuple):
    columns: Array  # of each coordinate, as are the next two
    kinds: Array
    fill: Array  # a number's median, or a level
    starts: Array  # each coordinate's first ramp, and then the end
    lows: Array  # of each ramp, as are the rest; for a level, how far up a gap or an unseen value is
    highs: Array
    linear: Array  # the heights that standardise a number
    even: Array  # those halfway to its ranks, where learning starts

    def owners(self) -> Array:
        """The coordinate of each ramp."""
        return owners_of(self.starts)

    def locate(self, values: Array) -> Places:
        shape = len(values), len(self.columns)
        places = Places(np.empty(shape, np.int32), np.empty(shape, np.float32))
        _locate(self, np.ascontiguousarray(values), places)
        return places

    def lift(self, places: Places, heights: Array) -> Array:
        """Float32 points, padded with zeros to whole vectors."""
        below = np.cumsum(heights) - heights
        points = np.zeros((len(places.ramp), padded(len(self.columns))), np.float32)
        _lift(
            places, (below - below[self.starts[self.owners()]]).astype(np.float32), heights.astype(np.float32), points
        )
        return points

    def slopes(self, places: Places, gradient: Array) -> Array:
        """From a gradient on the points of `lift` to the one on its heights."""
        on, up = np.zeros((2, len(self.lows)))
        _gather(places, gradient, on, up)
        reached = np.cumsum(on)
        slopes: Array = up + reached[self.starts[1:][self.owners()] - 1] - reached
        return slopes

    def design(self, places: Places) -> Array:
        """How far up each ramp each row is."""
        owners = self.owners()
        rises: Array = (places.ramp[:, owners] - np.arange(len(owners), dtype=np.int32)).astype(np.float32)
        return np.ascontiguousarray((rises + places.rise[:, owners]).clip(0, 1))

    def select(self, keep: Array) -> "Basis":
        """The coordinates of a mask."""
        ramps, starts = keep[self.owners()], np.concatenate(([0], np.cumsum(np.diff(self.starts)[keep])))
        return Basis(self.columns[keep], self.kinds[keep], self.fill[keep], starts, *(part[ramps] for part in self[4:]))


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


@kernel
def _locate(basis: Basis, values: Array, places: Places) -> None:
    for row in range(len(values)):
        for at in range(len(basis.columns)):
            value, ramp = values[row, basis.columns[at]], basis.starts[at]
            if basis.kinds[at] == _NUMBER:
                value = value if value == value else basis.fill[at]
                for later in range(ramp + 1, basis.starts[at + 1]):
                    ramp += value >= item(basis.lows, later)
                low, high = item(basis.lows, ramp) / 2, item(basis.highs, ramp) / 2  # halved against overflow
                rise = min(max((value / 2 - low) / (high - low), 0.0), 1.0) if high > low else 0.0
            elif basis.kinds[at] == _GAP:
                rise = 1.0 if value != value else 0.0
            else:
                rise = 1.0 if value == basis.fill[at] else item(basis.lows, ramp) if value < 0 else 0.0
            places.ramp[row, at], places.rise[row, at] = ramp, rise


@kernel
def _lift(places: Places, below: Array, heights: Array, points: Array) -> None:
    for row in range(len(points)):
        for at in range(places.ramp.shape[1]):
            ramp = places.ramp[row, at]
            points[row, at] = item(below, ramp) + item(heights, ramp) * places.rise[row, at]


@kernel
def _gather(places: Places, gradient: Array, on: Array, up: Array) -> None:
    for row in range(len(gradient)):
        for at in range(places.ramp.shape[1]):
            ramp = np.uint32(places.ramp[row, at])
            on[ramp] += gradient[row, at]
            up[ramp] += gradient[row, at] * places.rise[row, at]


@kernel
def _multiply(points: Array, matrix: Array, products: Array) -> None:
    width = matrix.shape[1]
    for row in range(len(points)):
        for at in range(0, width, LANES):
            total = splat(np.float32(0), LANES)
            for inner in range(len(matrix)):
                total += load(matrix, inner * width + at, LANES) * points[row, inner]
            store(products, row * width + at, total)


def multiply(points: Array, matrix: Array) -> Array:
    """A float32 product that, unlike BLAS's, gives a row the same bits in any batch and on any CPU."""
    wide = np.zeros((len(matrix), padded(matrix.shape[1])), np.float32)
    wide[:, : matrix.shape[1]] = matrix
    products = np.empty((len(points), wide.shape[1]), np.float32)
    _multiply(points, wide, products)
    return products[:, : matrix.shape[1]]


def _knots(ordered: Array) -> Array:
    def quantiles(values: Array, count: int) -> Array:
        picked: Array = values[(np.arange(count + 1) * (len(values) - 1) + count // 2) // count]
        return picked

    knots = np.unique(quantiles(ordered, _RAMPS))
    # Where one value fills several quantiles, the distinct values get some knots too.
    return knots if len(knots) > _RAMPS else np.union1d(knots, quantiles(np.unique(ordered), _RAMPS // 2))


def fit_basis(examples: Examples, columns: Array) -> Basis:
    """Coordinates for these columns, in this order."""
    coordinates: list[tuple[int, int, float]] = []
    ramps: list[Array] = []

    def add_step(column: int, kind: int, level: float, height: float, unknown: float = 0) -> None:
        coordinates.append((column, kind, level))
        ramps.append(np.array([[unknown], [1], [height], [height]]))

    for column in columns.tolist():
        values = examples.values[:, column]
        if examples.levels[column]:
            levels = common_levels(values, MOST_LEVELS, len(values) / 200)
            binary = len(levels) == 2 and np.isin(values, levels).all()
            for level in levels[:1] if binary else levels:
                # Unless gaps are a level of their own, an unknown value is each level as often as training's are.
                unknown = np.mean(values == level) if binary or levels[0] >= 0 else 0
                add_step(column, _LEVEL, level, 2 if binary else 1, unknown)
            continue
        known = np.sort(values[~np.isnan(values)])
        if 0 < len(known) < len(values):
            add_step(column, _GAP, 0, 1)
        if len(known) and known[0] < known[-1]:
            knots = _knots(known)
            linear = np.diff(knots / 2) / (moments(known)[1] / 2)
            coordinates.append((column, _NUMBER, known[len(known) // 2]))
            ramps.append(np.array([knots[:-1], knots[1:], linear, (linear + _SPAN / max(len(linear), 2)) / 2]))
    if not coordinates:
        add_step(0, _LEVEL, np.inf, 1)
    sources, kinds, fill = map(np.array, zip(*coordinates, strict=True))
    starts = np.cumsum([0, *(part.shape[1] for part in ramps)])
    lows, highs, linear, even = np.hstack(ramps).astype(float)
    # Rounded, so that the last bits, which a change of unit moves, cannot steer what is learned.
    linear, even = (heights.astype(np.float32).astype(float) for heights in (linear, even))
    return Basis(sources, kinds, fill.astype(float), starts, lows, highs, linear, even)
