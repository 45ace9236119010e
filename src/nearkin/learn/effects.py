"""Which way the training rows show a column to push the target, so that an explanation claims no more than they do.

A model's adjustments also follow noise and interactions. One counts as a column's effect only if it has the sign that
a linear regression on all columns finds, beyond chance: with the splines if they are sure, and else with one slope for
each number.
"""

from collections.abc import Callable

import numpy as np

from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.screening import MOST_FEATURES, Chi2Selector
from nearkin.learn.splines import fit_basis

_ROWS, _MOST_RAMPS = 10_000, 600
_SURE_OF_SLOPE, _SURE_OF_CURVE = 2.0, 3.0  # standard errors
_PENALTY = 0.1


class _Regression:
    def __init__(self, design: Callable[[Array], Array], sources: Array, X: Array) -> None:
        self._design, self._sources = design, sources
        self._centred = design(X) - design(X).mean(axis=0)
        self._inverse = np.linalg.inv(self._centred.T @ self._centred + _PENALTY * np.eye(len(sources)))

    def z_scores(self, target: Array, starts: Array, end: Array, n_sources: int) -> Array:
        """For each start and source: the change that it makes on the way to the end, in standard errors."""
        coef = self._inverse @ (self._centred.T @ (target := target - target.mean()))
        fitted = len(coef) - _PENALTY * np.trace(self._inverse)
        noise = np.square(target - self._centred @ coef).sum() / max(len(target) - fitted - 1, 1)
        moves, scores = self._design(end) - self._design(starts), np.zeros((len(starts), n_sources))
        for source in np.unique(self._sources[moves.any(axis=0)]):
            move = moves[:, ours := self._sources == source]
            variances = noise * (move @ self._inverse[np.ix_(ours, ours)] * move).sum(axis=1)
            scores[:, source] = move @ coef[ours] / np.sqrt(variances + 1e-30)
        return scores


class Effects:
    """For rows in canonical order. `sources` gives the column of each feature."""

    def __init__(self, dataset: Dataset, sources: Array) -> None:
        self._sample, self._n_sources = dataset.take(slice(_ROWS)), int(sources.max()) + 1
        features, X = np.arange(len(sources)), self._sample.X
        if len(features) > MOST_FEATURES:
            features = features[Chi2Selector(self._sample, features).select(np.arange(len(X)))]
        basis = fit_basis(self._sample, features)

        def slopes(X: Array) -> Array:
            return basis.transform(basis.locate(X), basis.initial)[:, : len(basis.features)].astype(float)

        def curves(X: Array) -> Array:
            return basis.design(basis.locate(X)).astype(float)

        with one_blas_thread():
            self._fits = [(_Regression(slopes, sources[basis.features], X), _SURE_OF_SLOPE)]
            if len(basis.lows) <= min(_MOST_RAMPS, len(X) / 2):
                of_ramps = sources[basis.features[basis.coordinate_of_ramp()]]
                self._fits.append((_Regression(curves, of_ramps, X), _SURE_OF_CURVE))

    def signs(self, starts: Array, end: Array, output: int) -> Array:
        """Of each column's effect from each start to the end, or 0 where the rows do not show it."""
        y, signs = self._sample.y, np.zeros((len(starts), self._n_sources))
        target = y == output if self._sample.n_classes else np.searchsorted(np.sort(y), y)  # ranks tame outliers
        for regression, sure in self._fits:
            scores = regression.z_scores(target.astype(float), starts, end, self._n_sources)
            signs = np.where(np.abs(scores) > sure, np.sign(scores), signs)
        return signs
