"""scikit-learn's `KDTree` and `BallTree`. The arguments that shape a tree or its walk are accepted and unused."""

import itertools
from typing import Any, ClassVar

import numpy as np
import sklearn.neighbors
from sklearn.utils.validation import check_array

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.kernels import log_density
from nearkin.search import Hits, Index
from nearkin.search.counting import pair_counts

_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}


def _lists(hits: Hits, values: Array) -> Array:
    parts = (values[start:end] for start, end in itertools.pairwise(hits.offsets.tolist()))
    return np.fromiter(parts, object, len(hits.offsets) - 1)


class _Tree:
    valid_metrics: ClassVar[list[str]]

    def __init__(
        self, X: Any, leaf_size: int = 40, metric: Any = "minkowski", sample_weight: Any = None, **parameters: Any
    ) -> None:
        self.data = check_array(X, dtype=np.float64, order="C")
        if leaf_size < 1:
            raise InputError("leaf_size must be greater than or equal to 1.")
        if ("pyfunc" if callable(metric) else metric) not in self.valid_metrics:
            raise InputError(f"metric {metric!r} is not valid for {type(self).__name__}.")
        metric = parameters.pop("func") if metric == "pyfunc" else _ALIASES.get(metric, metric)
        if callable(metric) and np.asarray(metric(self.data[0], self.data[0], **parameters)).dtype.kind not in "biuf":
            raise TypeError("Custom distance function must accept two vectors and return a float.")
        self._index = Index(self.data, metric, **parameters)
        self.sample_weight = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        if self.sample_weight is not None and self.sample_weight.shape != (len(self.data),):
            raise InputError(f"sample_weight has the shape {self.sample_weight.shape}, for {len(self.data)} rows.")
        self.sum_weight = float(len(self.data) if self.sample_weight is None else self.sample_weight.sum())

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances and the rows of each query's k nearest, or only the rows."""
        distances, rows = self._index.query(X, k)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self, X: Any, r: Any, return_distance: bool = False, count_only: bool = False, sort_results: bool = False
    ) -> Any:
        """An array of rows for each query, nearest first, and perhaps their distances. Or only their counts."""
        if (count_only and return_distance) or (sort_results and not return_distance):
            raise InputError("return_distance must be true with sort_results, and false with count_only.")
        radius = np.asarray(r, np.float64).reshape(() if np.size(r) == 1 else -1)
        if count_only:
            return self._index.count(X, radius)
        hits = self._index.within(X, radius)
        return (_lists(hits, hits.rows), _lists(hits, hits.distances)) if return_distance else _lists(hits, hits.rows)

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Array:
        """The sum, over the rows, of the kernel of bandwidth `h` at each query."""
        logs = log_density(self._index, check_array(X, dtype=np.float64), kernel, h, self.sample_weight)
        return logs if return_log else np.exp(logs)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> Array:
        """The pairs of a query and a row within each radius."""
        return pair_counts(self._index, X, np.asarray(r, np.float64).reshape(-1))


class KDTree(_Tree):
    """`sklearn.neighbors.KDTree`, with exact answers."""

    valid_metrics = sklearn.neighbors.KDTree.valid_metrics


class BallTree(_Tree):
    """`sklearn.neighbors.BallTree`, with exact answers."""

    valid_metrics = sklearn.neighbors.BallTree.valid_metrics
