"""Fitting and the plain queries, which all the estimators share."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.parameters import CONSTRAINTS, check_parameters, effective_metric, index_metric, thread_count
from nearkin.neighbors.precomputed import Precomputed
from nearkin.search import Hits, Index
from nearkin.search.arrays import check_exact, read_rows
from nearkin.search.grouped import GroupedSearch
from nearkin.search.metrics import allows_nan
from nearkin.search.rows import Rows, SparseRows


class NeighborsBase:
    """Each estimator also derives from its namesake in scikit-learn, since other libraries ask `isinstance`.

    That gives it its parameters and tags. Every method that stores or searches rows is replaced.
    """

    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    p: float | None
    _constraints = CONSTRAINTS

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Keep the arguments of `__init__` as attributes, as scikit-learn asks."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the private name by which Isomap and other libraries reach for them."""
        rows = self._searcher(self._index).stored(np.arange(len(self._index)))
        if not isinstance(rows, SparseRows):
            return rows.values
        return self._sparse_kind((rows.values, rows.columns, rows.offsets), rows.shape)

    @staticmethod
    def _searcher(index: Index | Precomputed) -> GroupedSearch | Precomputed:
        return GroupedSearch(index) if isinstance(index, Index) else index

    def _read(self, X: Any, reset: bool = False, own: bool = False) -> Rows:
        """Check X. A plain array of numbers skips scikit-learn's validation, which costs more than a query."""
        precomputed, threads = self.metric == "precomputed", thread_count(self.n_jobs)
        if reset:
            self._fitted_metric = self.metric, self.p, self.metric_params
        else:
            self._obey_parameters(threads)
        if precomputed and scipy.sparse.issparse(X):
            _check_graph(X)
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
        if not plain or "feature_names_in_" in self.__dict__ or not (reset or X.shape[1] == self.n_features_in_):
            given, X = X, validate_data(self, X, accept_sparse="csr", reset=reset, ensure_all_finite=False)
            if isinstance(X, np.ndarray) and X.dtype == np.float64:
                check_exact(given, X, "Input X")
        elif reset:
            self.n_features_in_: int = X.shape[1]
        keep_type = callable(self.metric) and self.algorithm != "ball_tree"  # scikit-learn's tree gives floats
        rows = read_rows(X, "Input X", allow_nan=allows_nan(self.metric), own=own, threads=threads, keep_type=keep_type)
        if precomputed and rows.values.min(initial=0) < 0:
            raise InputError("Negative values in data passed to precomputed distance matrix.")
        return rows

    def _obey_parameters(self, threads: int | None) -> None:
        """They may have been set since `fit`."""
        metric, p, parameters = self._fitted_metric
        if self.metric != metric or self.p != p or self.metric_params is not parameters:
            raise InputError("The metric has changed since the rows were stored. Call fit again.")
        self._index.threads = threads

    def _fit_rows(self, X: Any) -> Rows:
        check_parameters(self, self._constraints)
        if hasattr(X, "_fit_X"):  # a fitted estimator
            X = X._fit_X
        elif hasattr(X, "query_radius"):  # scikit-learn's KDTree or BallTree
            X = np.asarray(X.data)
        rows, sparse = self._read(X, reset=True, own=True), scipy.sparse.issparse(X)
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self, sparse)
        self._sparse_kind: Any = type(X.tocsr()) if sparse else None
        self._index: Index | Precomputed = self._make_index(rows)
        self.n_samples_fit_ = rows.shape[0]
        return rows

    def _make_index(self, rows: Rows) -> Index | Precomputed:
        if self.metric == "precomputed":
            return Precomputed(rows)
        if self._haversine_width_is_wrong():
            return Index(rows)  # never searched: scikit-learn's brute force refuses at the query, not at the fit
        metric, parameters = index_metric(self.effective_metric_, self.effective_metric_params_, self._sparse_kind)
        return Index(rows, metric, threads=thread_count(self.n_jobs), **parameters)

    def _haversine_width_is_wrong(self) -> bool:
        return bool(self.metric == "haversine" and self.n_features_in_ != 2 and self.algorithm == "brute")

    def _queries(self, X: Any, k: Any = None) -> Rows | None:
        if "_index" not in self.__dict__:
            check_is_fitted(self, "_index")
        if X is None:
            self._obey_parameters(thread_count(self.n_jobs))
        queries = None if X is None else self._read(X)
        if self._haversine_width_is_wrong():
            raise InputError("Haversine distance only valid in 2 dimensions: latitude and longitude.")
        if isinstance(queries, SparseRows) and self.algorithm.endswith("tree") and not self._sparse_kind:
            raise InputError(f"{self.algorithm} does not work with sparse matrices. Use algorithm='auto'.")
        if k is None:
            return queries
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise InputError(f"Expected n_neighbors > 0. Got {k}")
        count = self.n_samples_fit_
        if int(k) + (X is None) > count:
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {count}, n_samples = {queries.shape[0] if queries else count}"
            )
        if isinstance(self._index, Precomputed):
            self._index.check_enough(queries, int(k))
        return queries

    def _graph(self, hits: Hits, mode: str) -> Any:
        if mode not in ("connectivity", "distance"):
            raise InputError(f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead')
        values = hits.distances if mode == "distance" else np.ones(len(hits.rows))
        kind = scipy.sparse.csr_array if get_config().get("sparse_interface") == "sparray" else scipy.sparse.csr_matrix
        narrow = np.int32 if len(hits.rows) < 2**31 else np.int64
        return kind(
            (values, hits.rows.astype(narrow), hits.offsets.astype(narrow)),
            (len(hits.offsets) - 1, self.n_samples_fit_),
        )


def _check_graph(graph: Any) -> None:
    if graph.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(f"The {graph.format!r} format is not supported due to its handling of explicit zeros. Use CSR.")


class KQueries(NeighborsBase):
    n_neighbors: Any

    @property
    def _k(self) -> int:
        k: int = self.n_neighbors
        return k

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and indices of each row's nearest training rows.

        With no X, each of those against the others.
        """
        k = self._k if n_neighbors is None else n_neighbors
        queries = self._queries(X, k)
        distances, rows = self._index.query(queries, k)
        if self.metric == "nan_euclidean":
            distances[distances == np.inf] = np.nan
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """The same as a sparse matrix of ones, or with `mode="distance"`, of distances."""
        return self._graph(Hits.of(*self.kneighbors(X, n_neighbors)), mode)


class RadiusQueries(NeighborsBase):
    radius: Any

    def _within(self, X: Any, radius: Any, by_distance: bool = True) -> Hits:
        """The radius may be an array, with one for each query."""
        queries, radii = self._queries(X), np.asarray(self.radius if radius is None else radius, float).ravel()
        hits = self._index.within(queries, radii.item() if len(radii) == 1 else radii)
        if by_distance:
            return hits
        graph = scipy.sparse.csr_array(hits[::-1], (len(hits.offsets) - 1, self.n_samples_fit_))
        graph.sort_indices()
        return Hits(hits.offsets, graph.indices.astype(np.int64, copy=False), graph.data)

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each row, the distances and indices of training rows within the radius, by index unless sorted."""
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        hits = self._within(X, radius, sort_results)
        bounds = hits.offsets.tolist()
        parts = [slice(*ends) for ends in pairwise(bounds)]

        def split(values: Array) -> Array:
            return np.fromiter(map(values.__getitem__, parts), object, len(parts))

        return (split(hits.distances), split(hits.rows)) if return_distance else split(hits.rows)

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same as a sparse matrix of ones, or with `mode="distance"`, of distances."""
        return self._graph(self._within(X, radius, sort_results), mode)
