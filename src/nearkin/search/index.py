"""The public face of the search."""

import math
import os
import threading
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search import file
from nearkin.search.arrays import read_rows
from nearkin.search.bits import as_bits
from nearkin.search.distances import Hamming, InnerProduct, Packed
from nearkin.search.filters import read_filter
from nearkin.search.hits import Hits, check_size, later_pairs
from nearkin.search.metrics import allows_nan, make_metric, wrapped
from nearkin.search.rows import DenseRows, Rows, SmallRows, SparseRows, frozen, sparse, stack
from nearkin.search.segment import Segment
from nearkin.search.segments import Segments
from nearkin.search.shortlist import ALL, QuerySpec
from nearkin.search.sieves import Work


class Index:
    """Exact nearest-neighbour search over the rows of an array.

    Answers are those of a float64 brute force, ordered by (distance, row), and the same bit for bit whatever the
    method, the threads or the batch.

    Args:
        X: The rows, if any yet: a two-dimensional array of numbers or booleans, a column of lists, `Bits`, or a SciPy
            sparse matrix. It is copied, unless it is a read-only memory map.
        metric: A name such as "euclidean", "cosine" or "inner_product", or a function of two rows.
        method: "auto", "tree" or "scan". It changes only the speed.
        threads: The most threads to use. The default is the cores that the process may use when it searches.
        **parameters: For the metric: `p` for "minkowski", `V` for "seuclidean", `VI` for "mahalanobis", the
            columns' weights `w` for most others, and the periods of a `box`.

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
        self.threads, self.work = None if threads is None else whole_count("threads", threads), Work()
        self._reading = {"allow_nan": allows_nan(metric), "keep_type": callable(metric)}
        rows = read_rows(X, "X", own=True, threads=self.threads, compact=not callable(metric), **self._reading)
        if not rows.shape[1]:
            raise InputError(f"X is empty: its shape is {rows.shape}. An index needs at least one column.")
        self._metric, self._settings = make_metric(metric, rows, parameters), (metric, parameters, method)
        self._width, self._sparse = rows.shape[1], isinstance(rows, SparseRows)
        names = list(getattr(X, "columns", ())) if hasattr(X, "dtypes") else []
        self._names = names if len(names) == self._width else []
        self._changing = threading.Lock()
        self._segments = Segments(partial(Segment, self._metric, method=method, work=self.work, threads=self.threads))
        self._segments = self._segments.added(self._conform(rows, "X"), np.arange(rows.shape[0]), rows.shape[0])

    def __len__(self) -> int:
        return self._segments.count

    @property
    def rows(self) -> Array:
        """The numbers of the rows that it holds, in order."""
        return self._segments.numbers()

    @property
    def _is_signed(self) -> bool:
        """Whether distances can be negative, as the inner product's are."""
        return isinstance(self._metric.formula, InnerProduct)

    @property
    def parameters(self) -> dict[str, Any]:
        """The metric's `V` or `VI`, whether given or estimated from the first rows."""
        return self._metric.parameters

    def query(self, Q: Any, k: int = 1, *, radius: Any = None, among: Any = None) -> tuple[Array, Array]:
        """The distances and row numbers of each query's k nearest rows, as two arrays of shape (queries, k).

        Args:
            Q: The queries. With None, each stored row is a query against the others.
            radius: The farthest that a row may be: one number, or one for each query.
            among: The rows that may be found: a boolean for each row number, or `Same`, `Other` or `Before`. With this
                or a radius, a short answer is padded with row -1 at infinity.
        """
        segments, queries = self._segments, None if Q is None else self._queries(Q)
        if radius is None and among is None:
            spec = QuerySpec(check_k(k, segments.count, Q is None))
        else:
            spec = self._spec(segments, queries, math.inf if radius is None else radius, among, whole_count("k", k))
        return segments.search(queries, spec, self.threads).padded(spec.k)

    def within(self, Q: Any, radius: float | Array, *, among: Any = None) -> Hits:
        """The rows at `radius` or nearer to each query. The arguments are as for `query`."""
        segments, queries = self._segments, None if Q is None else self._queries(Q)
        return segments.search(queries, self._spec(segments, queries, radius, among), self.threads)

    def map_within[Result](
        self, Q: Any, radius: float | Array, reduce: Callable[[slice, Hits], Result], among: Any = None
    ) -> list[Result]:
        """The same in bounded memory: `reduce` gets a slice of the queries at a time, with their rows in no order.

        It is called on several threads at once. Its results come in the order of the slices.
        """
        segments, queries = self._segments, None if Q is None else self._queries(Q)
        spec = self._spec(segments, queries, radius, among)._replace(ordered=False)
        return segments.map_blocks(queries, spec, self.threads, reduce)

    def count(self, Q: Any, radius: float | Array, *, among: Any = None) -> Array:
        """How many rows `within` would find for each query."""
        if among is not None or self._metric.function:
            counts = self.map_within(Q, radius, lambda _, hits: np.diff(hits.offsets), among)
            return np.concatenate([np.empty(0, np.int64), *counts])
        segments, queries = self._segments, None if Q is None else self._queries(Q)
        spec = self._spec(segments, queries, radius, None)
        if queries is None:
            return segments.count_others(spec, self.threads)
        return segments.count_within(queries, spec, self.threads)

    def pairs(self, radius: float) -> Array:
        """Each pair of stored rows at `radius` or nearer, as (pairs, 2): the smaller number first, and in order."""
        segments, sizes = self._segments, list[int]()
        numbers = segments.numbers()
        spec = QuerySpec(ALL, check_radius(radius, 1, self._is_signed), ordered=False, measured=False)

        def list_pairs(span: slice, hits: Hits) -> Array:
            pairs = later_pairs(hits, numbers[span])
            sizes.append(len(pairs))
            check_size(sum(sizes))
            return pairs

        return np.concatenate([np.empty((0, 2), np.int64), *segments.map_blocks(None, spec, self.threads, list_pairs)])

    def add(self, more: Any) -> Array:
        """Store more rows, and return their row numbers. No number is ever given twice."""
        compact = not self._metric.function
        rows = self._conform(
            read_rows(more, "more", own=True, threads=self.threads, compact=compact, **self._reading), "more"
        )
        with self._changing:
            numbers = np.arange(rows.shape[0]) + self._segments.end
            if len(numbers):
                self._segments = self._segments.added(rows, numbers, self._segments.end + len(numbers))
        return numbers

    def remove(self, rows: Any) -> None:
        """Forget the rows with these numbers. The others keep theirs."""
        numbers = np.asarray(list(rows) if isinstance(rows, set) else rows).reshape(-1)
        if len(numbers) and numbers.dtype.kind not in "iu":
            raise InputError(
                f"remove takes row numbers, not {numbers.dtype}. For a mask, pass numpy.flatnonzero(mask)."
            )
        if len(repeats := (ordered := np.sort(numbers))[1:][np.diff(ordered) == 0]):
            raise InputError(f"Row {repeats[0]} is named twice. Nothing was removed.")
        with self._changing:
            self._segments = self._segments.without(ordered.astype(np.int64))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows and the settings to one file, which appears only when it is whole."""
        segments, (metric, parameters, method) = self._segments, self._settings
        if callable(metric):
            raise InputError("An index whose metric is a function cannot be saved, as the file holds no code.")
        nothing = self._conform(DenseRows(frozen(np.empty((0, self._width), np.float32))), "X")
        rows = file.stored_rows(stack([part.contents()[0] for part in segments.parts] or [nothing]))
        settings = tuple(
            (name, None if value is None else np.array(value, np.float64)[()])
            for name, value in (parameters | self.parameters).items()
        )
        names = tuple(name if isinstance(name, str | int) else str(name) for name in self._names)
        file.write(file.Contents(*rows, segments.numbers(), segments.end, metric, settings, method, names), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], mmap: bool = False, threads: int | None = None) -> Self:
        """Open a saved index. This runs no code from the file. With `mmap`, dense rows and bits stay in the file."""
        threads = None if threads is None else whole_count("threads", threads)
        with file.read(Path(path), mmap) as saved:
            index = cls(saved.given_rows(), saved.metric, saved.method, threads, **dict(saved.parameters))
            index._names, index._segments = list(saved.names), index._segments.renumbered(saved.numbers, saved.end)
        return index

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_changing": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _changing=threading.Lock())

    def _spec(self, segments: Segments, queries: Rows | None, radius: Any, among: Any, k: int = ALL) -> QuerySpec:
        count = segments.count if queries is None else queries.shape[0]
        return QuerySpec(k, check_radius(radius, count, self._is_signed), among=read_filter(among, segments.end, count))

    def _conform(self, rows: Rows, name: str) -> Rows:
        metric = self._metric
        if rows.shape[1] != self._width:
            raise InputError(f"{name} has {rows.shape[1]} columns, but the index has {self._width}.")
        if metric.check:
            metric.check(rows)
        if isinstance(metric.formula, Packed):
            return as_bits(rows, name, only_binary=isinstance(metric.formula.unpacked, Hamming))
        if self._sparse:
            return sparse(rows, metric.skips_zeros)
        if metric.box is not None:
            return wrapped(rows, metric.box)
        return rows if isinstance(rows, DenseRows | SmallRows) else DenseRows(rows.dense())

    def _queries(self, Q: Any) -> Rows:
        if self._names and hasattr(Q, "dtypes") and list(getattr(Q, "columns", self._names)) != self._names:
            raise InputError(
                "Q's columns must have the names of X's, in the same order. Select them, or pass an array."
            )
        return self._conform(read_rows(Q, "Q", own=False, threads=self.threads, **self._reading), "Q")


def whole_count(name: str, value: Any) -> int:
    if (type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool))) or value < 1:
        raise InputError(f"{name} must be a whole number that is 1 or more, not {value!r}.")
    return int(value)


def check_k(k: Any, count: int, own: bool) -> int:
    if whole_count("k", k) > count - own:
        others = f", so each has {count - 1} others" if own else ""
        raise InputError(f"k is {k}, but the index holds only {count} rows{others}. Ask for fewer neighbours.")
    return int(k)


def check_radius(radius: Any, queries: int, signed: bool = False) -> float | Array:
    least = -math.inf if signed else 0
    if isinstance(radius, Real) and float(radius) >= least:
        return float(radius)
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or not (radii >= least).all():
        raise InputError(f"radius must be a number that is 0 or more, or one for each query, not {radius!r}.")
    if radii.shape not in ((), (queries,)):
        raise InputError(f"radius has the shape {radii.shape}, but there are {queries:,} queries.")
    return float(radii.item()) if radii.size == 1 else radii.astype(np.float64)
