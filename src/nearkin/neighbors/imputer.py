"""Fills missing values from the nearest rows that have them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.compiled.jit import Array
from nearkin.neighbors.parameters import CONSTRAINTS, check_parameters
from nearkin.search import Index
from nearkin.search.grouped import GroupedSearch
from nearkin.vote.neighbourhoods import Neighbourhoods, WeightedIndex
from nearkin.vote.weights import VoteRule, weigh, weigh_by

_CONSTRAINTS = CONSTRAINTS | {
    "metric": (lambda value: callable(value) or value == "nan_euclidean", "'nan_euclidean' or a function")
}


def _with_marks(metric: Callable[..., float], mark: Any, a: Array, b: Array) -> float:
    """The user's function sees missing values as the user wrote them."""
    distance = metric(*(np.where(np.isnan(row), mark, row) for row in (a, b)), missing_values=mark)
    return math.inf if math.isnan(distance) else distance


class KNNImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replaces each missing value with the mean of the nearest rows that have one, or else with the column's mean.

    >>> KNNImputer(n_neighbors=1).fit_transform([[1, 10], [2, np.nan], [9, 90]])[1]
    array([ 2., 10.])
    """

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Any = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values, self.n_neighbors, self.weights, self.metric = missing_values, n_neighbors, weights, metric
        self.copy, self.add_indicator, self.keep_empty_features = copy, add_indicator, keep_empty_features

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._nan_is_missing
        return tags

    @property
    def _nan_is_missing(self) -> bool:
        return not isinstance(self.missing_values, int | float | np.number) or math.isnan(self.missing_values)

    def _read(self, X: Any, reset: bool) -> Array:
        finite = "allow-nan" if self._nan_is_missing else True
        values: Array = validate_data(
            self,
            X,
            reset=reset,
            dtype=(np.float64, np.float32),
            ensure_all_finite=finite,
            copy=self.copy or reset,
            force_writeable=True,
        )
        if not self._nan_is_missing:
            values[values == self.missing_values] = np.nan
        return values

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows."""
        check_parameters(self, _CONSTRAINTS)
        values = self._read(X, reset=True)
        metric = partial(_with_marks, self.metric, self.missing_values) if callable(self.metric) else self.metric
        self._weighted = WeightedIndex(GroupedSearch(Index(values, metric)))
        present = ~np.isnan(values)
        self._known = present.mean(axis=0)
        self._means = np.nansum(values, axis=0, dtype=np.float64) / present.sum(axis=0).clip(1)
        self._kept = (self._known > 0) | self.keep_empty_features
        self.indicator_ = MissingIndicator(error_on_new=False).fit(values) if self.add_indicator else None
        self._donors = np.asfortranarray(values[self._weighted.firsts()])
        return self

    def transform(self, X: Any) -> Array:
        """The rows with their gaps filled."""
        check_is_fitted(self, "indicator_")
        values = self._read(X, reset=False)
        flags = [np.asarray(self.indicator_.transform(values))] if self.indicator_ else []
        gaps = np.isnan(values)
        fills, waiting = np.tile(self._means.astype(values.dtype), (len(values), 1)), gaps & (self._known > 0)
        # One search serves all of a row's gaps. It is repeated more widely for those that found too few donors.
        k = math.ceil(1.5 * self.n_neighbors / np.median(self._known[waiting.any(axis=0)])) + 4 if waiting.any() else 0
        while len(rows := np.flatnonzero(waiting.any(axis=1))):
            for start in range(0, len(rows), size := 1 + (1 << 16) // k):
                block = rows[start : start + size]
                found = self._weighted.search(values[block], k)
                for column in np.flatnonzero(waiting[block].any(axis=0)).tolist():
                    needy = np.flatnonzero(waiting[block, column])
                    means, short = self._donate(found.take(needy), column, k)
                    fills[block[needy], column], waiting[block[needy], column] = means, short
            k *= 4
        np.copyto(values, fills, where=gaps)
        values = values if self._kept.all() else values[:, self._kept]
        return np.hstack([values, *flags]) if flags else values

    def _donate(self, found: Neighbourhoods, column: int, searched: int) -> tuple[Array, Array]:
        given, rule = self._donors[found.voters, column], VoteRule(float(self.n_neighbors))
        found.weight[np.isnan(given)] = 0
        if callable(self.weights):
            votes = weigh_by(self.weights, found, rule) * found.weight
        else:
            votes = weigh(found, rule._replace(kernel=self.weights or "uniform")) * found.weight
        totals, sums = found.totals(votes), found.totals(votes * np.nan_to_num(given))
        means = np.divide(sums, totals, out=np.full(len(sums), self._means[column]), where=totals != 0)
        return means, found.is_short(rule.k, searched) & (searched < len(self._donors))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that are kept, then of any indicators."""
        names = super().get_feature_names_out(input_features)
        flags = [self.indicator_.get_feature_names_out(names)] if self.indicator_ else []
        return np.concatenate([names[self._kept], *flags])
