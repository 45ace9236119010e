"""Degree-1 I-splines. Each coordinate is a run of ramps, and giving each ramp a height makes a monotone scale.

A number's ramps join its quantiles. A category's level, and a number's being missing, are coordinates of one ramp, and
so is each bit of the code that tells rare levels apart.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import item, load, splat, store
from nearkin.learn.dataset import Dataset, are_indices, moments
from nearkin.search.hits import row_indices

F32_LANES = 16
KINDS = "number", "missing", "level", "code"
_NUMBER, _MISSING, _LEVEL, _CODE = range(4)
_RAMPS = 8
MOST_LEVELS, _FEW_LEVELS, _MOST_ONE_HOTS = 30, 8, 1000
_COMMONEST = 16  # levels of a large category that are one-hot, unless the table has many categories
_CODE_HEIGHT = 0.4
_SPAN = 3.4  # of a standardised column, roughly


class BinPositions(NamedTuple):
    """For each row and coordinate: the ramp that it is on, and how far up."""

    ramp: Array
    fraction: Array


class SplineBasis(NamedTuple):
    features: Array  # of each coordinate, as are the next two
    kinds: Array
    fill: Array  # a number's median, a level, or a code's mask
    starts: Array  # each coordinate's first ramp, and then the end
    lows: Array  # of each ramp, as are the rest; for a level, how far up a gap or an unseen value is
    highs: Array
    linear: Array  # the heights that standardise a number
    initial: Array  # those halfway to its ranks, where learning starts

    def coordinate_of_ramp(self) -> Array:
        """The coordinate of each ramp."""
        return row_indices(self.starts)

    def locate(self, values: Array) -> BinPositions:
        shape = len(values), len(self.features)
        positions = BinPositions(np.empty(shape, np.int32), np.empty(shape, np.float32))
        _locate(self, np.ascontiguousarray(values), positions)
        return positions

    def transform(self, positions: BinPositions, coef: Array) -> Array:
        """Float32 points, padded with zeros to whole vectors."""
        below = np.cumsum(coef) - coef
        points = np.zeros((len(positions.ramp), round_up(len(self.features))), np.float32)
        _transform(
            positions,
            (below - below[self.starts[self.coordinate_of_ramp()]]).astype(np.float32),
            coef.astype(np.float32),
            points,
        )
        return points

    def backward(self, positions: BinPositions, gradient: Array) -> Array:
        """From a gradient on the points of `transform` to the one on its `coef`."""
        on, up = np.zeros((2, len(self.lows)))
        _gather(positions, gradient, on, up)
        reached = np.cumsum(on)
        slopes: Array = up + reached[self.starts[1:][self.coordinate_of_ramp()] - 1] - reached
        return slopes

    def design(self, positions: BinPositions) -> Array:
        """How far up each ramp each row is."""
        coordinates = self.coordinate_of_ramp()
        rises: Array = (positions.ramp[:, coordinates] - np.arange(len(coordinates), dtype=np.int32)).astype(np.float32)
        return np.ascontiguousarray((rises + positions.fraction[:, coordinates]).clip(0, 1))

    def select(self, keep: Array) -> SplineBasis:
        """The coordinates of a mask."""
        ramps, starts = keep[self.coordinate_of_ramp()], np.concatenate(([0], np.cumsum(np.diff(self.starts)[keep])))
        return SplineBasis(
            self.features[keep], self.kinds[keep], self.fill[keep], starts, *(part[ramps] for part in self._of_ramps())
        )

    def squeezed(self, feature: int, end: float) -> SplineBasis:
        """With a number's ramps shrunk in proportion, to stop at `end`."""
        coordinate = (self.features == feature) & (self.kinds == _NUMBER)
        if not (ours := coordinate[self.coordinate_of_ramp()]).any():
            return self
        start = self.lows[ours][0]
        factor = (end - start) / (self.highs[ours][-1] - start)
        lows, highs, fill = (
            np.where(which, start + (part - start) * factor, part)
            for which, part in ((ours, self.lows), (ours, self.highs), (coordinate, self.fill))
        )
        return self._replace(lows=lows, highs=highs, fill=fill)

    def _of_ramps(self) -> tuple[Array, ...]:
        return self.lows, self.highs, self.linear, self.initial

    def fits(self, dataset: Dataset) -> bool:
        count, ramps, starts = len(self.features), len(self.lows), self.starts
        coordinates = are_indices(self.features, len(dataset.n_levels), count) and are_indices(
            self.kinds, len(KINDS), count
        )
        runs = are_indices(starts, ramps + 1, count + 1) and (np.diff(starts) > 0).all() and np.ptp(starts) == ramps
        return bool(coordinates and runs and self.fill.shape == (count,)) and {
            part.shape for part in self._of_ramps()
        } == {(ramps,)}


def round_up(width: int) -> int:
    return -(-width // F32_LANES) * F32_LANES


@helper
def parity(bits: Any) -> Any:
    """1 if an odd number of the low 32 bits are set, of a number or of each in an array."""
    for shift in 16, 8, 4, 2, 1:
        bits = bits ^ bits >> shift
    return bits & 1


@kernel
def _locate(basis: SplineBasis, values: Array, positions: BinPositions) -> None:
    for row in range(len(values)):
        for at in range(len(basis.features)):
            value, ramp = values[row, basis.features[at]], basis.starts[at]
            if basis.kinds[at] == _NUMBER:
                value = value if value == value else basis.fill[at]
                for later in range(ramp + 1, basis.starts[at + 1]):
                    ramp += value >= item(basis.lows, later)
                low, high = item(basis.lows, ramp) / 2, item(basis.highs, ramp) / 2  # halved against overflow
                fraction = min(max((value / 2 - low) / (high - low), 0.0), 1.0) if high > low else 0.0
            elif basis.kinds[at] == _MISSING:
                fraction = 1.0 if value != value else 0.0
            elif basis.kinds[at] == _CODE:
                fraction = 0.5 if value < 0 else float(parity(int(value) & int(basis.fill[at])))
            else:
                fraction = 1.0 if value == basis.fill[at] else item(basis.lows, ramp) if value < 0 else 0.0
            positions.ramp[row, at], positions.fraction[row, at] = ramp, fraction


@kernel
def _transform(positions: BinPositions, below: Array, coef: Array, points: Array) -> None:
    for row in range(len(points)):
        for at in range(positions.ramp.shape[1]):
            ramp = positions.ramp[row, at]
            points[row, at] = item(below, ramp) + item(coef, ramp) * positions.fraction[row, at]


@kernel
def _gather(positions: BinPositions, gradient: Array, on: Array, up: Array) -> None:
    for row in range(len(gradient)):
        for at in range(positions.ramp.shape[1]):
            ramp = np.uint32(positions.ramp[row, at])
            on[ramp] += gradient[row, at]
            up[ramp] += gradient[row, at] * positions.fraction[row, at]


@kernel
def _multiply(points: Array, matrix: Array, products: Array) -> None:
    width = matrix.shape[1]
    for row in range(len(points)):
        for at in range(0, width, F32_LANES):
            total = splat(np.float32(0), F32_LANES)
            for inner in range(len(matrix)):
                total += load(matrix, inner * width + at, F32_LANES) * points[row, inner]
            store(products, row * width + at, total)


def padded(matrix: Array) -> Array:
    """In float32, with zeros to fill whole vectors."""
    wide = np.zeros((len(matrix), round_up(matrix.shape[1])), np.float32)
    wide[:, : matrix.shape[1]] = matrix
    return wide


def multiply(points: Array, matrix: Array) -> Array:
    """A float32 product that, unlike BLAS's, gives a row the same bits in any batch and on any CPU."""
    wide = padded(matrix)
    products = np.empty((len(points), wide.shape[1]), np.float32)
    _multiply(points, wide, products)
    return products[:, : matrix.shape[1]]


def common_levels(codes: Array, most: int, least: float = 0) -> Array:
    """Up to `most` levels, of which being missing is one, by their counts alone: a tie for last place is left out."""
    levels, counts = np.unique(codes, return_counts=True)
    bar = np.sort(counts)[-most - 1] if len(counts) > most else 0
    common: Array = levels[(counts > bar) & (counts >= least)]
    return common


def small_category(dataset: Dataset) -> int:
    """The most levels of a category that is one-hot throughout. A table of very many categories affords fewer."""
    return MOST_LEVELS if sum(min(count, MOST_LEVELS) for count in dataset.n_levels) <= _MOST_ONE_HOTS else _FEW_LEVELS


def code_masks(n_levels: int, common: Array) -> list[int]:
    """A binary code for a category with levels beyond the `common` ones. Any two levels differ in at least two bits.

    Each bit is the `parity` of a level's number under one mask. So the cost grows with the logarithm of the levels.
    """
    if n_levels - np.count_nonzero(common >= 0) < 2:
        return []
    bits = (n_levels - 1).bit_length()
    return [*(1 << bit for bit in range(bits)), (1 << bits) - 1]


def _knots(ordered: Array) -> Array:
    def quantiles(values: Array, count: int) -> Array:
        picked: Array = values[(np.arange(count + 1) * (len(values) - 1) + count // 2) // count]
        return picked

    knots = np.unique(quantiles(ordered, _RAMPS))
    # Where one value fills several quantiles, the distinct values get some knots too.
    return knots if len(knots) > _RAMPS else np.union1d(knots, quantiles(np.unique(ordered), _RAMPS // 2))


def fit_basis(dataset: Dataset, features: Array) -> SplineBasis:
    """Coordinates for these features, in this order."""
    coordinates: list[tuple[int, int, float]] = []
    ramps: list[Array] = []
    small = small_category(dataset)
    commonest = _COMMONEST if small == MOST_LEVELS else 0

    def add_step(feature: int, kind: int, level: float, height: float, unknown: float = 0) -> None:
        coordinates.append((feature, kind, level))
        ramps.append(np.array([[unknown], [1], [height], [height]]))

    for feature in features.tolist():
        values = dataset.X[:, feature]
        if dataset.n_levels[feature]:
            most = MOST_LEVELS if dataset.n_levels[feature] <= small else commonest
            levels = common_levels(values, most, len(values) / 200)
            binary = len(levels) == 2 and np.isin(values, levels).all()
            for level in levels[:1] if binary else levels:
                # Unless gaps are a level of their own, an unknown value is each level as often as training's are.
                unknown = np.mean(values == level) if binary or levels[0] >= 0 else 0
                add_step(feature, _LEVEL, level, 2 if binary else 1, unknown)
            for mask in code_masks(dataset.n_levels[feature], levels):
                add_step(feature, _CODE, mask, _CODE_HEIGHT)
            continue
        known = np.sort(values[~np.isnan(values)])
        if 0 < len(known) < len(values):
            add_step(feature, _MISSING, 0, 1)
        if len(known) and known[0] < known[-1]:
            knots = _knots(known)
            linear = np.diff(knots / 2) / (moments(known)[1] / 2)
            coordinates.append((feature, _NUMBER, known[len(known) // 2]))
            ramps.append(np.array([knots[:-1], knots[1:], linear, (linear + _SPAN / max(len(linear), 2)) / 2]))
    if not coordinates:
        add_step(0, _LEVEL, np.inf, 1)
    sources, kinds, fill = map(np.array, zip(*coordinates, strict=True))
    starts = np.cumsum([0, *(part.shape[1] for part in ramps)])
    lows, highs, linear, initial = np.hstack(ramps).astype(float)
    # Rounded, so that the last bits, which a change of unit moves, cannot steer what is learned.
    linear, initial = (coef.astype(np.float32).astype(float) for coef in (linear, initial))
    return SplineBasis(sources, kinds, fill.astype(float), starts, lows, highs, linear, initial)
