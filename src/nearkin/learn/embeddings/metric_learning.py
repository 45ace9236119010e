"""Fits the two learned embeddings by gradient descent on the loss in `nca`.

Both start from the plain scaled distance, and a penalty that fades with the number of rows holds them near it. The loss
needs each row's neighbours, which move as the embedding does, so each round of the descent starts with a search.
"""

from collections.abc import Callable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.learned import LinearEmbedding, MonotoneEmbedding
from nearkin.learn.embeddings.nca import NEIGHBOURS, Batch, gradient, make_batch
from nearkin.learn.holdout import Holdout
from nearkin.learn.splines import SplineBasis, round_up
from nearkin.search import Hits, Index
from nearkin.search.hits import without_own

ROUNDS, _STEPS = 3, 14
_ANCHORS, _BATCH = 3000, 384  # the most rows that are predicted in one round, and in one step
_MAP_WIDTH = 64
_FEATURE_PENALTY, _RAMP_PENALTY, _MAP_PENALTY = 3.0, 10.0, 8.0
_SCALE_RATE, _MAP_RATE, _RATE_DECAY = 0.33, 0.04, 0.7
# Adam's decays and their complements. They are short, since there are few steps.
_BETA1, _REST1, _BETA2, _REST2 = 0.7, 0.3, 0.95, 0.05
_DAMPING = 0.3  # of the mean size of all gradients, so that a parameter with little evidence takes no full steps


class MetricParams(NamedTuple):
    scales: Array  # logarithms: overall, by feature, and by ramp
    linear_map: Array  # the logarithm of the map's size, and then its change from the identity


class _Objective(NamedTuple):
    """What Adam needs to know of one embedding."""

    forward: Callable[[Array], Array]  # from the parameters to the points
    backward: Callable[[Array, Array], Array]  # from those and a gradient on the points, to the one on the parameters
    squared: bool


class MetricLearner:
    """For rows in an order that is already random. An anchor's neighbours are rows that the holdout would let vote."""

    def __init__(self, dataset: Dataset, basis: SplineBasis, holdout: Holdout) -> None:
        self.basis, self._classify = basis, bool(dataset.n_classes)
        self._positions = basis.locate(dataset.X)
        self._folds = [] if holdout.split == "shuffled" else holdout.folds(dataset, ROUNDS)
        mean, deviation = (0, 1) if dataset.n_classes else moments(dataset.y)
        self._y = ((dataset.y - mean) / deviation).astype(np.float32).astype(np.float64)
        starts_feature = np.diff(basis.features, prepend=basis.features[0]) != 0
        self._feature = np.cumsum(starts_feature)[basis.coordinate_of_ramp()]  # of each ramp, numbered from 0
        self._n_features, self._n_coordinates = int(self._feature[-1]) + 1, len(basis.features)
        self._width = round_up(min(self._n_coordinates, _MAP_WIDTH))
        self._axes = np.eye(self._n_coordinates, self._width)
        if self._n_coordinates > _MAP_WIDTH:  # the map of a wide table starts from its principal axes
            points = basis.transform(self._positions, basis.linear)[:, : self._n_coordinates]
            self._axes = np.linalg.eigh(np.cov(points, rowvar=False))[1][:, -_MAP_WIDTH:]

    def start(self) -> MetricParams:
        scales = np.zeros(1 + self._n_features + len(self._feature))
        scales[0] = np.log(4 / np.sqrt(self._n_features))
        return MetricParams(scales, np.zeros(1 + self._width**2))

    def relevance(self, scales: Array) -> Array:
        """The learned weight of each ramp's feature."""
        weights: Array = np.exp(scales[1:][self._feature])
        return weights

    def _coef(self, scales: Array) -> Array:
        logs = scales[0] + scales[1:][self._feature] + scales[1 + self._n_features :]
        coef: Array = self.basis.initial * np.exp(logs)
        return coef

    def _matrix(self, linear_map: Array) -> Array:
        matrix: Array = np.exp(linear_map[0]) * (np.eye(self._width) + linear_map[1:].reshape(self._width, -1))
        return matrix.astype(np.float32)

    def fit(
        self, start: MetricParams, rounds: int, lr_scale: float, threads: int
    ) -> tuple[MetricParams, list[Embedding]]:
        basis, positions, evidence = self.basis, self._positions, min(len(self._y), 2 * _ANCHORS)
        penalty = np.repeat([0, _FEATURE_PENALTY, _RAMP_PENALTY], [1, self._n_features, len(self._feature)]) / evidence

        def grad_scales(scales: Array, grad_points: Array) -> Array:
            ramps = basis.backward(positions, grad_points) * self._coef(scales)
            grad: Array = np.concatenate([[ramps.sum()], np.bincount(self._feature, ramps), ramps]) + penalty * scales
            return grad

        monotone = _Objective(lambda scales: basis.transform(positions, self._coef(scales)), grad_scales, False)
        scales = self._adam(monotone, start.scales, rounds, _SCALE_RATE * lr_scale, threads)

        # The map starts from the standardised features, leaning a little towards those that proved to matter.
        leaning = basis.linear * self.relevance(scales) ** 0.25
        base, axes = self._map_base(basis.transform(positions, leaning)[:, : self._n_coordinates])

        def grad_map(linear_map: Array, grad_points: Array) -> Array:
            grad = base.T @ grad_points
            entries = np.exp(linear_map[0]) * grad.ravel() + _MAP_PENALTY / evidence * linear_map[1:]
            return np.concatenate([[(grad * self._matrix(linear_map)).sum()], entries])

        linear = _Objective(lambda linear_map: base @ self._matrix(linear_map), grad_map, True)
        rates = np.append(_SCALE_RATE / 2, np.full(self._width**2, _MAP_RATE * lr_scale))
        linear_map = self._adam(linear, start.linear_map, max(rounds - 1, 1), rates, threads)
        projection = (axes @ self._matrix(linear_map))[:, : self._n_coordinates]
        embeddings = MonotoneEmbedding(basis, self._coef(scales)), LinearEmbedding(basis, leaning, projection)
        return MetricParams(scales, linear_map), [*embeddings]

    def stretched(self, params: MetricParams, feature: int, factor: float) -> Embedding:
        """The monotone embedding, with one feature's range at so many times that of all features together."""
        coef, ours = self._coef(params.scales), self.basis.features[self.basis.coordinate_of_ramp()] == feature
        even = self.basis.initial / (self.basis.initial[ours].sum() or 1)
        return MonotoneEmbedding(self.basis, np.where(ours, factor * coef.sum() * even, coef))

    def _map_base(self, points: Array) -> tuple[Array, Array]:
        """The centred points on the axes that the map starts from, and those axes, at a useful size."""
        base = (points - points.mean(axis=0)) @ self._axes.astype(np.float32)
        size = np.sqrt(2 * np.sqrt(self._n_features) / max(float(base.var(axis=0).sum()), 1e-12))
        return base * np.float32(size), self._axes * size

    def _batches(self, points: Array, number: int, squared: bool, threads: int) -> list[Batch]:
        """For the round of this number, each anchor with its nearest other points."""
        points, metric, count = points[:, : self._n_coordinates], "euclidean" if squared else "manhattan", len(points)
        if self._folds:  # each anchor's row of neighbours is as long as the smallest fold can fill
            k, most = min(NEIGHBOURS, *(len(fold.train) for fold in self._folds)), _ANCHORS // len(self._folds)
            tests = [np.roll(fold.test, -number * most)[:most] for fold in self._folds]
            found = [
                train[Index(points[train], metric, threads=threads).query(points[test], k)[1]]
                for (train, _), test in zip(self._folds, tests, strict=True)
            ]
            order = np.argsort(np.concatenate(tests))
            anchors, neighbours = np.concatenate(tests)[order], np.concatenate(found)[order]
        else:
            anchors, k = (np.arange(min(count, _ANCHORS)) + number * _ANCHORS) % count, min(NEIGHBOURS, count - 1)
            hits = Hits.of(*Index(points, metric, threads=threads).query(points[anchors], k + 1))
            neighbours = without_own(hits, k, anchors).rows.reshape(-1, k)
        parts = -(-len(anchors) // _BATCH)
        pairs = zip(np.array_split(anchors, parts), np.array_split(neighbours, parts), strict=True)
        return [make_batch(*pair, self._y, self._classify) for pair in pairs]

    def _adam(self, objective: _Objective, params: Array, rounds: int, rate: float | Array, threads: int) -> Array:
        """With a falling rate. Unlike a line search it has no branches, so rounding cannot change its path."""
        mean, square, done = np.zeros_like(params), np.zeros_like(params), 0
        for number in range(rounds):
            batches = self._batches(objective.forward(params), number, objective.squared, threads)
            for batch in islice(cycle(batches), _STEPS):
                grad_points = gradient(objective.forward(params), objective.squared, self._classify, batch)
                grad, done = objective.backward(params, grad_points), done + 1
                mean, square = _BETA1 * mean + _REST1 * grad, _BETA2 * square + _REST2 * grad**2
                size = np.sqrt(square / (1 - _BETA2**done))
                step = mean / (1 - _BETA1**done) / (size + _DAMPING * size.mean() + 1e-12)
                params = params - rate * (1 - _RATE_DECAY * done / (rounds * _STEPS)) * step
        return params
