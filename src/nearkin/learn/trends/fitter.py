"""Fits the candidate trends to some rows. What they need is chosen on a part of those same rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.holdout import Holdout
from nearkin.learn.splines import SplineBasis, fit_basis
from nearkin.learn.trends import Trend
from nearkin.learn.trends.additive import MOST_CLASSES, PENALTIES, AdditiveModel, fit_additive
from nearkin.learn.trends.boosting import fit_trees
from nearkin.learn.trends.transformed import Drift, Exponential
from nearkin.learn.trends.trees import BoostedTrees

MOST_ROWS = 100_000  # that a trend is fitted to
_LEAST_TREE_ROWS = 1500
_MOST_TREE_CELLS = 1000  # features times classes
_MORE_TREES = 1.25  # for all rows, than served a fold
_STOPPING_FOLDS, _CHOOSING_FOLDS = 6, 3
_CHOOSING_ROWS = 8000
_PERIODS, _STEADY = 8, 2.0  # a mean slope within so many standard errors of 0 counts for nothing
_SKEWED = 1.0
_ZERO = 0.1  # of the median amount above 0, which is added before the logarithm if some amounts are 0


class TrendKind(NamedTuple):
    trees: bool
    drifts: bool


def trend_kinds(dataset: Dataset, n_features: int, holdout: Holdout) -> list[TrendKind]:
    """Those that are worth trying."""
    trees = len(dataset.y) >= _LEAST_TREE_ROWS and n_features * max(dataset.n_classes, 4) <= _MOST_TREE_CELLS
    drifts = holdout.feature is not None and not dataset.n_classes
    kinds = [TrendKind(bool(a), bool(b)) for b in range(1 + drifts) for a in range(1 + trees)]
    return kinds if dataset.n_classes <= MOST_CLASSES else []


def log_offset(y: Array) -> float | None:
    """What to add before the logarithm, if these amounts are skewed enough to try it."""
    mean, deviation = moments(y)
    if y.min() < 0 or np.mean(((y - mean) / deviation) ** 3) < _SKEWED or y.max() > 1e150:
        return None
    return 0.0 if y.min() > 0 else _ZERO * float(np.median(y[y > 0]))


def _loss(trend: Trend, held_out: Dataset, shift: float = 0) -> float:
    unit = 1 if held_out.n_classes else moments(held_out.y)[1]
    return float(np.square((trend.predict(held_out.X) - shift - held_out.target_matrix()) / unit).sum())


def _exponential(base: Trend, logs: Dataset) -> Exponential:
    top = logs.y.max()
    return Exponential(base, math.log(np.exp(logs.y - top).sum() / np.exp(base.predict(logs.X) - top).sum()))


def prefers_logarithms(dataset: Dataset, holdout: Holdout, features: Array, offset: float) -> bool:
    """Whether an additive model of the logarithm has the smaller error in the amount, on held-out rows."""
    some = dataset.take(slice(_CHOOSING_ROWS))
    train, test = map(some.take, holdout.take(slice(_CHOOSING_ROWS)).last_fold(some, _CHOOSING_FOLDS))
    basis, logs = fit_basis(train, features), train._replace(y=np.log(train.y + offset))
    plain, logged = (
        fit_additive(each, basis, np.ones(len(basis.lows)), PENALTIES[1:2], 1)[0] for each in (train, logs)
    )
    return _loss(_exponential(logged, logs), test, offset) < _loss(plain, test)


class TrendFitter:
    """For rows in canonical order. With an `offset`, the additive model is of the logarithm of the amount plus that.

    Trees always model the amount itself: they find proportions unaided, and on a logarithm would neglect large ones.
    """

    def __init__(self, dataset: Dataset, holdout: Holdout, offset: float | None) -> None:
        self._holdout, self._logged = holdout, offset is not None
        self.dataset = dataset if offset is None else dataset._replace(y=np.log(dataset.y + offset))
        self._amounts = dataset
        self._trees: BoostedTrees
        self._additive: AdditiveModel
        self.penalty_losses = np.zeros(len(PENALTIES))

    def fit_trees(self, features: Array, folds: Sequence[TrendFitter] = ()) -> None:
        """As large and as many as served the `folds`, and some more. With none, some rows only decide when to stop."""
        some = self._amounts
        if folds:
            n_leaves = sorted(each._trees.n_leaves for each in folds)[len(folds) // 2]
            counts = [len(each._trees.roots) for each in folds if each._trees.n_leaves == n_leaves]
            self._trees = fit_trees(some, features, math.ceil(_MORE_TREES * np.mean(counts)), n_leaves)
            return
        # The latest rows say most about the future, so they are not the ones that are kept back.
        holdout = self._holdout if self._holdout.split == "group" else Holdout()
        train, test = holdout.last_fold(some, _STOPPING_FOLDS)
        self._trees = fit_trees(some.take(np.concatenate([train, test])), features, n_stopping=len(test))

    def fit_additive(
        self, count: int, basis: SplineBasis, relevance: Array, threads: int, folds: Sequence[TrendFitter] = ()
    ) -> None:
        """On the first `count` rows, with the penalty that did best in the `folds`, or else on some of those rows."""
        if not folds:
            some = self.dataset.take(slice(_CHOOSING_ROWS))
            train, test = map(some.take, self._holdout.take(slice(_CHOOSING_ROWS)).last_fold(some, _CHOOSING_FOLDS))
            trials = fit_additive(train, basis, relevance, PENALTIES, threads)
            self.penalty_losses = np.array([_loss(trial, test) for trial in trials])
        penalty = PENALTIES[int(np.sum([each.penalty_losses for each in folds or [self]], axis=0).round(6).argmin())]
        (self._additive,) = fit_additive(self.dataset.take(slice(count)), basis, relevance, [penalty], threads)

    def _drifting(self, trend: Trend, feature: int, factor: float) -> Drift:
        """At the mean slope of the additive model's curve for the time, shrunk by how much that slope varies.

        So the chance rise of a random walk, which is no more likely to go on than to turn, mostly counts for nothing.
        """
        times = self.dataset.X[:, feature][~np.isnan(self.dataset.X[:, feature])]
        if not len(times) or times.min() == times.max():
            return Drift(trend, feature, 0.0, 0.0)
        probes = np.repeat(self.dataset.X[:1], _PERIODS + 1, axis=0)
        probes[:, feature] = np.linspace(times.min(), times.max(), _PERIODS + 1)
        slopes = np.diff(self._additive.predict(probes)[:, 0]) / (np.ptp(times) / _PERIODS)
        mean, deviation = moments(slopes)
        shrinkage = min((_STEADY * deviation / (mean or np.inf)) ** 2 / (_PERIODS - 1), 1)
        return Drift(trend, feature, float(times.max()), factor * mean * (1 - shrinkage))

    def trend(self, kind: TrendKind) -> Trend:
        trend: Trend = self._trees if kind.trees else self._additive
        if kind.drifts and self._holdout.feature is not None:
            factor = float(np.exp(self.dataset.y).mean()) if self._logged and kind.trees else 1.0
            trend = self._drifting(trend, self._holdout.feature, factor)
        logged = self._logged and not kind.trees
        return _exponential(trend, self.dataset.take(slice(_CHOOSING_ROWS))) if logged else trend
