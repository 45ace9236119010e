"""The public face of the search."""

import math
import threading
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import usable_cores
from nearkin.errors import InputError
from nearkin.search.hits import Hits, merge, without_own
from nearkin.search.metrics import allows_gaps, make_metric
from nearkin.search.rows import DenseRows, Rows, SparseRows, frozen, read_rows, sparse, stack
from nearkin.search.segment import Segment
from nearkin.search.shortlist import ALL, Wanted
from nearkin.search.sieves import Work

TIE = 1e-9  # in votes, distances within this relative gap are tied
_MOST_ROWS = 2**31 - 128


class Index:
    """Exact nearest-neighbour search over the rows of an array.

    Answers are those of a float64 brute force, ordered by (distance, row), and the same bit for bit whatever the
    method, the threads or the batch.

    Args:
        X: The rows: a two-dimensional array of numbers or booleans, or a SciPy sparse matrix. It is copied, unless it
            is a read-only memory map.
        metric: A name such as "euclidean", "manhattan" or "cosine", or a function of two rows.
        method: "auto", "tree" or "scan". It changes only the speed.
        threads: The most threads to use. The default is the cores that the process may use.
        **parameters: For the metric: `p` and `w` for "minkowski", `V` for "seuclidean", `VI` for "mahalanobis".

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
        self._method, self._threads = method, usable_cores() if threads is None else _count("threads", threads)
        rows = read_rows(X, "X", gaps=allows_gaps(metric), own=True, threads=self._threads)
        if 0 in rows.shape:
            raise InputError(f"X is empty: its shape is {rows.shape}. An index needs at least one row and one column.")
        self._metric = make_metric(metric, rows, parameters)
        self._width, self._sparse = rows.shape[1], isinstance(rows, SparseRows)
        self._names, self.work = list(getattr(X, "columns", ())) if hasattr(X, "dtypes") else [], Work()
        self._adding = threading.Lock()
        self._segments: tuple[Segment, ...] = (
            self._segment(
                self._conform(rows, "X"), borrowed=isinstance(X, np.memmap) and np.may_share_memory(X, rows.values)
            ),
        )

    def __len__(self) -> int:
        return sum(segment.count for segment in self._segments)

    @property
    def parameters(self) -> dict[str, Any]:
        """The metric's `V` or `VI`, whether given or estimated from the first rows."""
        return self._metric.parameters

    def query(self, Q: Any, k: int = 1) -> tuple[Array, Array]:
        """The distances and row numbers of each query's k nearest rows, as two arrays of shape (queries, k).

        With `Q=None`, each stored row is a query against the others.
        """
        segments = self._segments
        k = check_k(k, segments[0].count if len(segments) == 1 else sum(part.count for part in segments), Q is None)
        hits = self._search(segments, Q, Wanted(k))
        return hits.distances.reshape(-1, k), hits.rows.reshape(-1, k)

    def within(self, Q: Any, radius: float) -> Hits:
        """The rows at `radius` or nearer to each query.

        With `Q=None`, each stored row is a query against the others.
        """
        return self._search(self._segments, Q, Wanted(ALL, check_radius(radius)))

    def add(self, more: Any) -> Array:
        """Store more rows, and return their row numbers. Earlier rows keep theirs."""
        rows = self._conform(read_rows(more, "more", gaps=self._metric.gaps, own=True, threads=self._threads), "more")
        with self._adding:
            numbers = np.arange(rows.shape[0]) + len(self)
            if len(numbers):
                # Each segment stays over twice the size of the next, so a row is rebuilt a logarithmic number of times.
                segments, parts, count = list(self._segments), [rows], len(numbers)
                while segments and segments[-1].count <= 2 * count:
                    count += segments[-1].count
                    parts.insert(0, segments.pop().rows())
                self._segments = (*segments, self._segment(stack(parts)))
        return numbers

    def groups(self) -> Array | None:
        """The group of each row in `neighbourhoods`, or None if each row is the group of its own number."""
        copies = self._whole().copies
        return copies.group if copies else None

    def stored(self, rows: Array | slice) -> Rows:
        """These rows, as queries."""
        whole = self._whole()
        return whole.distinct.take(whole.copies.group[rows] if whole.copies else rows)

    def neighbourhoods(self, Q: Any, k: int = ALL, radius: float = math.inf) -> Hits:
        """For votes: the k nearest `groups` of equal rows within the radius, and all that are tied with the last."""
        whole = self._whole()
        return whole.search_distinct(self._queries((whole,), Q), Wanted(k, float(radius), 1 + TIE))

    def _whole(self) -> Segment:
        if len(self._segments) > 1:
            with self._adding:
                self._segments = (self._segment(stack([segment.rows() for segment in self._segments])),)
        return self._segments[0]

    def __getstate__(self) -> dict[str, Any]:
        """Sieves suit one CPU, so a pickle holds the rows instead."""
        return self.__dict__ | {"_adding": None, "_segments": self._queries(self._segments, None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows = state["_segments"]
        self.__dict__.update(state, _adding=threading.Lock())
        self._segments = (self._segment(rows._replace(values=frozen(rows.values))),)

    def _segment(self, rows: Rows, borrowed: bool = False) -> Segment:
        if rows.shape[0] > _MOST_ROWS:
            raise InputError(f"An index holds at most {_MOST_ROWS:,} rows.")
        return Segment(self._metric, rows, self._method, self._threads, self.work, borrowed)

    def _conform(self, rows: Rows, name: str) -> Rows:
        if rows.shape[1] != self._width:
            raise InputError(f"{name} has {rows.shape[1]} columns, but the index has {self._width}.")
        if self._metric.check:
            self._metric.check(rows)
        if self._sparse:
            return sparse(rows, self._metric.squeeze)
        return rows if isinstance(rows, DenseRows) else DenseRows(rows.dense())

    def _queries(self, segments: tuple[Segment, ...], Q: Any) -> Rows:
        if Q is None:
            return stack([segment.rows() for segment in segments])
        if self._names and hasattr(Q, "dtypes") and list(Q.columns) != self._names:
            raise InputError(
                "Q's columns must have the names of X's, in the same order. Select them, or pass an array."
            )
        return self._conform(read_rows(Q, "Q", gaps=self._metric.gaps, own=False, threads=self._threads), "Q")

    def _search(self, segments: tuple[Segment, ...], Q: Any, wanted: Wanted) -> Hits:
        queries, k = self._queries(segments, Q), wanted.k
        if Q is None:
            wanted = wanted._replace(k=k + 1)
        elif len(segments) == 1:
            return segments[0].search(queries, wanted)
        parts, first = [], 0
        for segment in segments:
            parts.append(segment.search(queries, wanted))
            if first:
                np.add(parts[-1].rows, first, out=parts[-1].rows)
            first += segment.count
        hits = merge(parts, wanted.k)
        return without_own(hits, k) if Q is None else hits


def _count(name: str, value: Any) -> int:
    if (type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool))) or value < 1:
        raise InputError(f"{name} must be a whole number that is 1 or more, not {value!r}.")
    return int(value)


def check_k(k: Any, count: int, own: bool) -> int:
    if _count("k", k) > count - own:
        others = f", so each has {count - 1} others" if own else ""
        raise InputError(f"k is {k}, but the index holds only {count} rows{others}. Ask for fewer neighbours.")
    return int(k)


def check_radius(radius: Any) -> float:
    if not isinstance(radius, Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a number that is 0 or more, not {radius!r}.")
    return float(radius)
