"""Outliers by their local density."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.metaestimators import available_if

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries
from nearkin.vote.lof import LocalOutlierScores


def _needs_novelty(name: str, novelty: bool) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    def check(estimator: Any) -> bool:
        if estimator.novelty != novelty:
            raise AttributeError(f"{name} is not available when novelty={estimator.novelty}. Set novelty={novelty}.")
        return True

    decorator: Callable[[Callable[..., Array]], Callable[..., Array]] = available_if(check)
    return decorator


class LocalOutlierFactor(KQueries, sklearn.neighbors.LocalOutlierFactor):  # type: ignore[misc]
    """Finds rows that lie in sparser places than their neighbours do. With `novelty`, it judges new rows."""

    contamination: Any

    @property
    def _k(self) -> int:
        k: int = max(min(self.n_neighbors, self.n_samples_fit_ - 1), 1)
        return k

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training rows, as `negative_outlier_factor_`."""
        rows = self._fit_rows(X)
        count = rows.shape[0]
        if self.n_neighbors > count:
            warnings.warn(f"There are only {count} rows, so n_neighbors will be set to (n_samples - 1).", stacklevel=2)
        self.n_neighbors_ = self._k
        self._queries(None, self.n_neighbors_)
        self._density = LocalOutlierScores(self._searcher(self._index), self.n_neighbors_)
        self._dtype: Any = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        self.negative_outlier_factor_: Array = (-self._density.factors).astype(self._dtype)
        auto = self.contamination == "auto"
        self.offset_ = -1.5 if auto else np.percentile(self.negative_outlier_factor_, 100 * self.contamination)
        return self

    @_needs_novelty("fit_predict", False)
    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """-1 for each outlier among the training rows, and 1 for the others."""
        return self.fit(X)._predict(None)

    @_needs_novelty("predict", True)
    def predict(self, X: Any = None) -> Array:
        """-1 for each outlier among new rows, and 1 for the others."""
        return self._predict(X)

    @_needs_novelty("decision_function", True)
    def decision_function(self, X: Any) -> Array:
        """Below 0 for outliers."""
        decisions: Array = self._scores(X) - self.offset_
        return decisions

    @_needs_novelty("score_samples", True)
    def score_samples(self, X: Any) -> Array:
        """The negated outlier factor of new rows."""
        return self._scores(X)

    def _scores(self, X: Any) -> Array:
        queries = self._queries(X)
        if self._k != self.n_neighbors_:
            raise InputError("n_neighbors has changed since the rows were scored. Call fit again.")
        return self.negative_outlier_factor_ if X is None else -self._density.factors_of(queries).astype(self._dtype)

    def _predict(self, X: Any = None) -> Array:
        return np.where(self._scores(X) < self.offset_, -1, 1)
