"""Neighbours as arrays and as sparse graphs."""

from typing import Any, Self

import numpy as np
import sklearn.neighbors

from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries, NeighborsBase, RadiusQueries
from nearkin.search import Hits


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows."""
        self._n_features_out = self._fit_rows(X).shape[0]
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Store more rows: the same as `fit` on all rows so far."""
        if not hasattr(self, "_index"):
            return self.fit(X)
        self._index.add(self._read(X, own=True))
        self._n_features_out = self.n_samples_fit_ = len(self._index)
        return self


class NearestNeighbors(_Unsupervised, KQueries, RadiusQueries, sklearn.neighbors.NearestNeighbors):  # type: ignore[misc]
    """Finds each row's nearest training rows, by number or by radius.

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]]).kneighbors([[9]])
    (array([[1., 6.]]), array([[2, 1]]))
    """


def _with_own(others: Hits) -> Hits:
    """Each row as its own first neighbour, even among equal rows."""
    starts, own = others.offsets[:-1], np.arange(len(others.offsets))
    return Hits(
        others.offsets + own, np.insert(others.rows, starts, own[:-1]), np.insert(others.distances, starts, 0.0)
    )


def _own_k_graph(fitted: KQueries, k: int, mode: str) -> Any:
    empty = np.empty((fitted.n_samples_fit_, 0), np.int64)
    others = Hits.of(empty.astype(float), empty) if k == 1 else Hits.of(*fitted.kneighbors(None, k - 1))
    return fitted._graph(_with_own(others), mode)


class KNeighborsTransformer(_Unsupervised, KQueries, sklearn.neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """Turns rows into the sparse graph of their nearest training rows. In distance mode a row gets one more: itself."""

    mode: str

    def transform(self, X: Any) -> Any:
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return _own_k_graph(self.fit(X), self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_Unsupervised, RadiusQueries, sklearn.neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """Turns rows into the sparse graph of the training rows within a radius."""

    mode: str

    def transform(self, X: Any) -> Any:
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X)._graph(_with_own(self._within(None, None)), self.mode)


def _prepare(X: Any, mode: str, include_self: bool | str, **settings: Any) -> tuple[Any, bool]:
    if include_self not in (True, False, "auto"):
        raise InputError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    if isinstance(X, NeighborsBase):
        for name in "metric", "p", "metric_params":
            if settings[name] != getattr(X, name):
                raise InputError(f"Got {settings[name]} for {name}, but the estimator has {getattr(X, name)}.")
    fitted = X if isinstance(X, NeighborsBase) else NearestNeighbors(**settings).fit(X)
    return fitted, mode == "connectivity" if include_self == "auto" else bool(include_self)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The sparse graph of each row's nearest rows."""
    fitted, own = _prepare(
        X, mode, include_self, n_neighbors=n_neighbors, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return _own_k_graph(fitted, n_neighbors, mode) if own else fitted.kneighbors_graph(None, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The sparse graph of the rows within a radius of each row."""
    fitted, own = _prepare(
        X, mode, include_self, radius=radius, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    others = fitted._within(None, radius)
    return fitted._graph(_with_own(others) if own else others, mode)
