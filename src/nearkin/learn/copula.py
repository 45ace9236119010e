"""What a new row's gaps may have held, given its other cells, under a Gaussian copula of the training rows.

A number stands as the normal score of its rank, so any monotone relation is followed, and a category is one-hot. A draw
is the conditional mean plus one training row's residual, as in multiple imputation.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.gaussian import expected, fit_covariance

DRAWS, _SETS = 32, 200
_SAMPLE, _LEVELS, _COORDINATES = 3000, 50, 300
_SURE = 0.8  # the share from which a level is taken to be the one


class _Number(NamedTuple):
    distinct: Array
    scores: Array

    @staticmethod
    def of(values: Array, normal_scores: Array) -> _Number:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / counts.sum()
        return _Number(distinct, normal_scores[(ranks * len(normal_scores)).astype(int)])

    def points(self, values: Array) -> Array:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.distinct, self.scores))[:, None]

    def values(self, points: Array, donors: Array | None) -> Array:
        return np.asarray(np.interp(points[..., 0], self.scores, self.distinct))


class _Category(NamedTuple):
    levels: Array  # the commonest
    shares: Array

    @staticmethod
    def of(values: Array) -> _Category:
        levels, counts = np.unique(values[values >= 0], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_LEVELS]
        return _Category(levels[common], counts[common] / counts.sum())

    def points(self, values: Array) -> Array:
        return np.where(values[:, None] >= 0, (values[:, None] == self.levels) - self.shares, np.nan)

    def values(self, points: Array, donors: Array | None) -> Array:
        """A draw that falls among the rare levels is its donor's."""
        shares = points + self.shares
        if donors is None:
            return np.where(shares.max(axis=-1) > _SURE, self.levels[shares.argmax(axis=-1)], -1)
        return np.where(shares.max(axis=-1) > 1 - shares.sum(axis=-1), self.levels[shares.argmax(axis=-1)], donors)


def _typical_rows(points: Array) -> Array:
    """Of many random sets of rows, the one whose first two moments are nearest to those of all."""
    sets = np.random.default_rng(0).integers(len(points), size=(_SETS, DRAWS))
    misses = (np.square(power[sets].mean(axis=1) - power.mean(axis=0)).sum(axis=1) for power in (points, points**2))
    rows: Array = sets[np.argmin(np.add(*misses))]
    return rows


class GaussianCopula:
    """Values are as a `Dataset`'s. Columns of other kinds, and those past a limit, count as unrelated to the rest."""

    def __init__(self, values: Array, kinds: Sequence[str], y: Array) -> None:
        """The targets `y` serve only to choose donors that are typical."""
        sample, y, width = values[:: 1 + len(values) // _SAMPLE], y[:: 1 + len(values) // _SAMPLE], 0
        normal_scores = np.array([NormalDist().inv_cdf((rank + 0.5) / _SAMPLE) for rank in range(_SAMPLE)])
        self._margins: dict[int, tuple[_Number | _Category, slice]] = {}
        for at, (kind, column) in enumerate(zip(kinds, sample.T, strict=True)):
            margin: _Number | _Category
            if width < _COORDINATES and kind in ("number", "date") and not np.isnan(column).all():
                margin, end = _Number.of(column, normal_scores), width + 1
            elif width < _COORDINATES and kind == "category" and column.max() >= 0:
                end = width + len((margin := _Category.of(column)).levels)
            else:
                continue
            self._margins[at], width = (margin, slice(width, end)), end
        self._covariance = fit_covariance(points := self._points(sample))
        self._donors = sample[
            _typical_rows(np.hstack([np.nan_to_num(points), 2 * _Number.of(y, normal_scores).points(y)]))
        ]

    def _points(self, values: Array) -> Array:
        parts = (margin.points(values[:, at]) for at, (margin, _) in self._margins.items())
        return np.hstack([np.empty((len(values), 0)), *parts])

    def _conditioned(self, values: Array, donors: Array) -> Array:
        """(rows, donors, coordinates): each donor's point, moved until it agrees with all that the row has."""
        points, covariance = self._points(values), self._covariance
        moved = np.empty((len(points), *donors.shape))
        patterns, groups = np.unique(np.isnan(points), axis=0, return_inverse=True)
        for group, unknown in enumerate(patterns):
            rows, known = groups == group, ~unknown
            coef = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
            means = np.einsum("rk,kc->rc", points[np.ix_(rows, known)], coef)  # unlike BLAS, the same in any batch
            moved[rows] = means[:, None] + (donors - donors[:, known] @ coef)
        return moved

    def estimated(self, values: Array, gaps: Array) -> Array:
        """With these gaps at a number's conditional median, or at a category's level if that is all but sure."""
        filled, rows = values.copy(), np.flatnonzero(gaps.any(axis=1))
        points = self._conditioned(values[rows], np.zeros((1, len(self._covariance))))[:, 0]
        for at, (margin, coordinates) in self._margins.items():
            filled[gaps[:, at], at] = margin.values(points[gaps[rows, at], coordinates], None)
        return filled

    def draws(self, values: Array, gaps: Array) -> Array:
        """(rows, DRAWS, columns). Cells that are no gaps hold the donors' values."""
        drawn = np.repeat(self._donors[None], len(values), axis=0)
        points = self._conditioned(values, expected(self._points(self._donors), self._covariance)[0])
        for at, (margin, coordinates) in self._margins.items():
            drawn[gaps[:, at], :, at] = margin.values(points[gaps[:, at], :, coordinates], self._donors[:, at])
        return drawn
