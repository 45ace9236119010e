"""Learns two distances: a monotone scale for each column under Manhattan, and a linear map under Euclid.

Both start from the plain scaled distance, and a penalty that fades with the number of rows holds them near it.
"""

from collections.abc import Callable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans
from nearkin.learn.contrast import RIVALS, Contest, gradient, make_contest
from nearkin.learn.examples import Examples, moments
from nearkin.learn.ramps import Basis, Places, multiply, padded
from nearkin.search import Hits, Index
from nearkin.search.hits import without_own

_ANCHORS, _STEPS = 3000, 14  # a round is one search, then this many steps
_BATCH = 384  # the most anchors in one step
ROUNDS = 3
_MAP_WIDTH = 64
_COLUMN_PENALTY, _RAMP_PENALTY, _MAP_PENALTY = 3.0, 10.0, 8.0
_SCALE_RATE, _MAP_RATE = 0.33, 0.04


class Warped(NamedTuple):
    """A learned space. If `turn` has rows, the scaled coordinates are multiplied by it."""

    metric: str
    basis: Basis
    heights: Array
    turn: Array

    @property
    def columns(self) -> Array:
        return self.basis.columns

    def coordinates(self, values: Array) -> Array:
        return self.basis.lift(self.basis.locate(values), self.heights)[:, : len(self.columns)]

    def points(self, values: Array) -> Array:
        def place(span: slice) -> Array:
            lifted = self.basis.lift(self.basis.locate(values[span]), self.heights)
            return multiply(lifted, self.turn) if len(self.turn) else lifted[:, : len(self.columns)]

        return np.concatenate([place(span) for span in spans(len(values), 1 << 15)])


class Lesson(NamedTuple):
    """What learning moves."""

    scales: Array  # logarithms: overall, by column, and by ramp
    turn: Array  # the logarithm of the map's size, and then its change from the identity


class Learner:
    """For rows in an order that is already random."""

    def __init__(self, examples: Examples, basis: Basis) -> None:
        self.basis, self._classes = basis, bool(examples.classes)
        self._places, self._importance = basis.locate(examples.values), examples.importance()
        mean, deviation = (0, 1) if examples.classes else moments(examples.targets)
        self._targets = ((examples.targets - mean) / deviation).astype(np.float32).astype(np.float64)
        self._source = np.cumsum(np.diff(basis.columns, prepend=basis.columns[0]) != 0)[basis.owners()]
        self._sources = int(self._source[-1]) + 1
        self._width = padded(min(len(basis.columns), _MAP_WIDTH))
        self._axes = np.eye(len(basis.columns), self._width)
        if len(basis.columns) > _MAP_WIDTH:  # the map of a wide table starts from its principal axes
            points = basis.lift(self._places, basis.linear)[:, : len(basis.columns)]
            self._axes = np.linalg.eigh(np.cov(points, rowvar=False))[1][:, -_MAP_WIDTH:]

    def start(self) -> Lesson:
        scales = np.zeros(1 + self._sources + len(self._source))
        scales[0] = np.log(4 / np.sqrt(self._sources))
        return Lesson(scales, np.zeros(1 + self._width**2))

    def relevance(self, lesson: Lesson) -> Array:
        """The learned weight of each ramp's column."""
        weights: Array = np.exp(lesson.scales[1:][self._source])
        return weights

    def _heights(self, scales: Array) -> Array:
        heights: Array = self.basis.even * np.exp(scales[0] + scales[1:][self._source] + scales[1 + self._sources :])
        return heights

    def _turn(self, turn: Array) -> Array:
        matrix: Array = np.exp(turn[0]) * (np.eye(self._width) + turn[1:].reshape(self._width, self._width))
        return matrix.astype(np.float32)

    def study(
        self, rows: Array, lesson: Lesson, rounds: int, pace: float, threads: int
    ) -> tuple[Lesson, Warped, Warped]:
        """Improve the lesson on these rows alone."""
        basis, places = self.basis, Places(self._places.ramp[rows], self._places.rise[rows])
        evidence = min(len(rows), 2 * _ANCHORS)
        penalty = np.repeat([0, _COLUMN_PENALTY, _RAMP_PENALTY], [1, self._sources, len(self._source)]) / evidence

        def scale_slopes(scales: Array, pull: Array) -> Array:
            ramps = basis.slopes(places, pull) * self._heights(scales)
            slopes: Array = np.concatenate([[ramps.sum()], np.bincount(self._source, ramps), ramps]) + penalty * scales
            return slopes

        def lift(scales: Array) -> Array:
            return basis.lift(places, self._heights(scales))

        scales = self._descend(lesson.scales, lift, scale_slopes, rows, rounds, _SCALE_RATE * pace, False, threads)
        # The map starts from the standardised columns, leaning a little towards those that proved to matter.
        linear = basis.linear * self.relevance(Lesson(scales, lesson.turn)) ** 0.25
        base, axes = self._map_base(basis.lift(places, linear)[:, : len(basis.columns)])

        def turn_slopes(turn: Array, pull: Array) -> Array:
            slopes = base.T @ pull
            whole = (slopes * self._turn(turn)).sum()
            return np.concatenate([[whole], np.exp(turn[0]) * slopes.ravel() + _MAP_PENALTY / evidence * turn[1:]])

        def project(turn: Array) -> Array:
            points: Array = base @ self._turn(turn)
            return points

        rates = np.append(_SCALE_RATE / 2, np.full(self._width**2, _MAP_RATE * pace))
        turn = self._descend(lesson.turn, project, turn_slopes, rows, max(rounds - 1, 1), rates, True, threads)
        matrix = (axes @ self._turn(turn))[:, : len(basis.columns)]
        warped = Warped("manhattan", basis, self._heights(scales), np.empty((0, 0)))
        return Lesson(scales, turn), warped, Warped("sqeuclidean", basis, linear, matrix)

    def _map_base(self, points: Array) -> tuple[Array, Array]:
        """The centred points on the axes that the map starts from, and those axes, at a useful size."""
        points = points - points.mean(axis=0)
        base = points @ self._axes.astype(np.float32)
        size = np.sqrt(2 * np.sqrt(self._sources) / max(float(base.var(axis=0).sum()), 1e-12))
        return base * np.float32(size), self._axes * size

    def _contests(self, points: Array, rows: Array, anchors: Array, squares: bool, threads: int) -> list[Contest]:
        """Each anchor against its nearest other points, in batches."""
        points = points[:, : len(self.basis.columns)]
        index = Index(points, "euclidean" if squares else "manhattan", threads=threads)
        count = min(RIVALS, len(rows) - 1)
        rivals = without_own(Hits.of(*index.query(points[anchors], count + 1)), count, anchors).rows.reshape(-1, count)
        batches = -(-len(anchors) // _BATCH)
        targets, importance = self._targets[rows], self._importance[rows]
        pairs = zip(np.array_split(anchors, batches), np.array_split(rivals, batches), strict=True)
        return [make_contest(*pair, targets, importance, self._classes) for pair in pairs]

    def _descend(
        self,
        state: Array,
        place: Callable[[Array], Array],
        chain: Callable[[Array, Array], Array],
        rows: Array,
        rounds: int,
        rate: float | Array,
        squares: bool,
        threads: int,
    ) -> Array:
        """Adam, with a falling rate. Unlike a line search it has no branches, so rounding cannot change its path."""
        mean, square, done, count = np.zeros_like(state), np.zeros_like(state), 0, len(rows)
        for turn in range(rounds):
            anchors = (np.arange(min(count, _ANCHORS)) + turn * _ANCHORS) % count
            contests = self._contests(place(state), rows, anchors, squares, threads)
            for contest in islice(cycle(contests), _STEPS):
                slopes, done = chain(state, gradient(place(state), squares, self._classes, contest)), done + 1
                mean, square = 0.7 * mean + 0.3 * slopes, 0.95 * square + 0.05 * slopes**2
                size = np.sqrt(square / (1 - 0.95**done))
                # Adding a share of the mean size keeps a parameter with little evidence from taking full steps.
                step = mean / (1 - 0.7**done) / (size + 0.3 * size.mean() + 1e-12)
                state = state - rate * (1 - 0.7 * done / (rounds * _STEPS)) * step
        return state
