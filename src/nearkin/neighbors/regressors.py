"""Numbers by the mean of the neighbours."""

import warnings
from typing import Any, Self

import numpy as np
import sklearn.neighbors

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries, RadiusQueries
from nearkin.neighbors.supervised import Supervised, joined
from nearkin.search.grouped import Start
from nearkin.vote.aggregate import WeightedMean, weighted_quantiles
from nearkin.vote.neighbourhoods import WeightedIndex


class Regressor(Supervised):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store more rows: the same as `fit` on all rows so far."""
        return self._extend(X, y, sample_weight)

    def _check_targets(self, targets: Array) -> Array:
        return targets if targets.dtype.kind == "f" else targets.astype(np.float64)

    def _columns(self) -> Array:
        return self._given.targets.reshape(self.n_samples_fit_, -1)

    def _note_targets(self, targets: Array, weights: Array | None, start: Start | None) -> None:
        if start is None:
            self._aggregators = self._make_aggregators(self._weighted)
        else:
            self._aggregators[0].add(targets.reshape(len(targets), -1), start)

    def _make_aggregators(self, weighted: WeightedIndex, rows: Array | slice = slice(None)) -> list[WeightedMean]:
        return [WeightedMean(weighted, self._columns()[rows])]

    def _finish(self, blocks: list[Array]) -> Array:
        answers, targets = joined(blocks), self._given.targets
        if np.isnan(answers.max()):
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=3
            )
        return (answers if targets.ndim == 2 else answers[..., 0]).astype(targets.dtype, copy=False)

    def predict(self, X: Any) -> Array:
        """The weighted mean of each row's neighbours. With `X=None`, that of each training row by the others."""
        return self._finish([self._aggregators[0].means(found, weights) for found, weights in self._votes(X)])

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Array:
        """Weighted quantiles of the neighbours' targets, in the shape (rows, quantiles) or (rows, quantiles, outputs).

        They describe the neighbours. As an interval for the truth they cover less than their levels suggest.
        """
        levels = np.atleast_1d(np.asarray(quantiles, np.float64))
        if levels.ndim != 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"quantiles must lie between 0 and 1, not {quantiles!r}.")
        votes = self._votes(X, by_row=True)
        blocks = [
            np.dstack([weighted_quantiles(*vote, column, levels) for column in self._columns().T]) for vote in votes
        ]
        answers = self._finish(blocks)
        return answers if np.ndim(quantiles) else answers[:, 0]


class KNeighborsRegressor(Regressor, KQueries, sklearn.neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """Predicts the mean of the k nearest rows. Rows tied at the k-th distance share the last places.

    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
    ) -> None:
        self._remember(locals())


class RadiusNeighborsRegressor(Regressor, RadiusQueries, sklearn.neighbors.RadiusNeighborsRegressor):  # type: ignore[misc]
    """Predicts the mean of the rows within a radius, or NaN with a warning where there are none."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
    ) -> None:
        self._remember(locals())
