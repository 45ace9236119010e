"""The public face of the search."""

import threading
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search.arrays import read_rows
from nearkin.search.hits import Hits
from nearkin.search.metrics import allows_nan, make_metric
from nearkin.search.rows import DenseRows, Rows, SparseRows, sparse
from nearkin.search.segment import Segment
from nearkin.search.segments import Segments
from nearkin.search.shortlist import ALL, QuerySpec
from nearkin.search.sieves import Work


class Index:
    """Exact nearest-neighbour search over the rows of an array.

    Answers are those of a float64 brute force, ordered by (distance, row), and the same bit for bit whatever the
    method, the threads or the batch.

    Args:
        X: The rows: a two-dimensional array of numbers or booleans, or a SciPy sparse matrix. It is copied, unless it
            is a read-only memory map.
        metric: A name such as "euclidean", "manhattan" or "cosine", or a function of two rows.
        method: "auto", "tree" or "scan". It changes only the speed.
        threads: The most threads to use. The default is the cores that the process may use when it searches.
        **parameters: For the metric: `p` for "minkowski", `V` for "seuclidean", `VI` for "mahalanobis", and the
            columns' weights `w` for most others.

    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[3, 3]], k=2)
    (array([[1.        , 4.24264069]]), array([[1, 0]]))
    """

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "euclidean",
        method: str = "auto",
        threads: int | None = None,
        **parameters: Any,
    ) -> None:
        if method not in ("auto", "tree", "scan"):
            raise InputError(f"method must be 'auto', 'tree' or 'scan', not {method!r}.")
        self.threads, self.work = None if threads is None else _count("threads", threads), Work()
        self._reading = {"allow_nan": allows_nan(metric), "keep_type": callable(metric)}
        rows = read_rows(X, "X", own=True, threads=self.threads, **self._reading)
        if 0 in rows.shape:
            raise InputError(f"X is empty: its shape is {rows.shape}. An index needs at least one row and one column.")
        self._metric = make_metric(metric, rows, parameters)
        self._width, self._sparse = rows.shape[1], isinstance(rows, SparseRows)
        self._names = list(getattr(X, "columns", ())) if hasattr(X, "dtypes") else []
        self._adding = threading.Lock()
        self._segments = Segments([Segment(self._metric, self._conform(rows, "X"), method, self.work, self.threads)])

    def __len__(self) -> int:
        return self._segments.count

    @property
    def parameters(self) -> dict[str, Any]:
        """The metric's `V` or `VI`, whether given or estimated from the first rows."""
        return self._metric.parameters

    def query(self, Q: Any, k: int = 1) -> tuple[Array, Array]:
        """The distances and row numbers of each query's k nearest rows, as two arrays of shape (queries, k).

        With `Q=None`, each stored row is a query against the others.
        """
        segments = self._segments
        k = check_k(k, segments.count, Q is None)
        hits = segments.search(None if Q is None else self._queries(Q), QuerySpec(k), self.threads)
        return hits.distances.reshape(-1, k), hits.rows.reshape(-1, k)

    def within(self, Q: Any, radius: float | Array) -> Hits:
        """The rows at `radius` or nearer to each query. The radius is one number, or one for each query.

        With `Q=None`, each stored row is a query against the others.
        """
        segments, queries = self._segments, None if Q is None else self._queries(Q)
        radius = check_radius(radius, segments.count if queries is None else queries.shape[0])
        return segments.search(queries, QuerySpec(ALL, radius), self.threads)

    def add(self, more: Any) -> Array:
        """Store more rows, and return their row numbers. Earlier rows keep theirs."""
        rows = self._conform(read_rows(more, "more", own=True, threads=self.threads, **self._reading), "more")
        with self._adding:
            numbers = np.arange(rows.shape[0]) + len(self)
            if len(numbers):
                self._segments = self._segments.added(rows, self.threads)
        return numbers

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_adding": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _adding=threading.Lock())

    def _conform(self, rows: Rows, name: str) -> Rows:
        if rows.shape[1] != self._width:
            raise InputError(f"{name} has {rows.shape[1]} columns, but the index has {self._width}.")
        if self._metric.check:
            self._metric.check(rows)
        if self._sparse:
            return sparse(rows, self._metric.skips_zeros)
        return rows if isinstance(rows, DenseRows) else DenseRows(rows.dense())

    def _queries(self, Q: Any) -> Rows:
        if self._names and hasattr(Q, "dtypes") and list(Q.columns) != self._names:
            raise InputError(
                "Q's columns must have the names of X's, in the same order. Select them, or pass an array."
            )
        return self._conform(read_rows(Q, "Q", own=False, threads=self.threads, **self._reading), "Q")


def _count(name: str, value: Any) -> int:
    if (type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool))) or value < 1:
        raise InputError(f"{name} must be a whole number that is 1 or more, not {value!r}.")
    return int(value)


def check_k(k: Any, count: int, own: bool) -> int:
    if _count("k", k) > count - own:
        others = f", so each has {count - 1} others" if own else ""
        raise InputError(f"k is {k}, but the index holds only {count} rows{others}. Ask for fewer neighbours.")
    return int(k)


def check_radius(radius: Any, queries: int) -> float | Array:
    if isinstance(radius, Real) and float(radius) >= 0:
        return float(radius)
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or not (radii >= 0).all():
        raise InputError(f"radius must be a number that is 0 or more, or one for each query, not {radius!r}.")
    if radii.shape not in ((), (queries,)):
        raise InputError(f"radius has the shape {radii.shape}, but there are {queries:,} queries.")
    return float(radii.item()) if radii.size == 1 else radii.astype(np.float64)
