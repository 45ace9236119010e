"""SciPy's k-d trees on nearkin's search: change the import and nothing else. See docs/scipy.md.

Errors are of SciPy's types. The arguments that trade accuracy for speed, or shape the tree, are accepted and unused.
"""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search import Hits, Index
from nearkin.search.counting import pair_counts

__all__ = ["KDTree", "cKDTree"]


def _points(x: Any, name: str) -> Array:
    if np.iscomplexobj(x):
        raise TypeError("KDTree does not work with complex data")
    points = np.asarray(x, np.float64)
    if not np.isfinite(points).all():
        raise InputError(f"{name} must be finite: it holds NaN or infinity.")
    return points


def _lists(hits: Hits) -> list[list[int]]:
    """Each in the order of its rows."""
    size = int(hits.rows.max(initial=0)) + 1
    rows = (np.sort(hits.row_indices() * size + hits.rows) % size).tolist()
    return [rows[start:end] for start, end in itertools.pairwise(hits.offsets.tolist())]


class cKDTree:
    """`scipy.spatial.cKDTree`, with exact answers. Rows at one distance come in the order of their numbers."""

    _integer: type = int  # of a lone row number

    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        self.data = np.array(_points(data, "data"), order="C", copy=copy_data or None).view()
        self.data.flags.writeable = False
        if self.data.ndim != 2 or leafsize < 1:
            raise InputError("data must have the shape (n, m), and leafsize must be at least 1.")
        (self.n, self.m), self.leafsize = self.data.shape, leafsize
        self.boxsize = None if boxsize is None else np.broadcast_to(np.asarray(boxsize, np.float64), self.m).copy()
        if self.boxsize is not None and (((self.data < 0) | (self.data >= self.boxsize)) & (self.boxsize > 0)).any():
            raise InputError("Some data lie outside the periodic box. Wrap them with data % boxsize.")
        self._indexes: dict[float, Index] = {}
        self._index(2)

    @property
    def mins(self) -> Array:
        return self.data.min(axis=0) if self.n else np.zeros(self.m)

    @property
    def maxes(self) -> Array:
        return self.data.max(axis=0) if self.n else np.zeros(self.m)

    def _index(self, p: float) -> Index:
        """One for each norm, built on first use."""
        if not p >= 1:
            raise InputError(f"Only p-norms with 1 <= p <= infinity are permitted, not p = {p}.")
        if p not in self._indexes:
            box = None if self.boxsize is None else np.where(self.boxsize > 0, self.boxsize, np.inf)
            self._indexes[p] = Index(self.data, "minkowski", p=p, box=box)
        return self._indexes[p]

    def _queries(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        points = _points(x, "x")
        if points.shape[-1:] != (self.m,):
            raise InputError(f"x must consist of vectors of length {self.m}, but has the shape {points.shape}.")
        return points.reshape(-1, self.m), points.shape[:-1]

    def _rows_of(self, other: cKDTree) -> Array:
        if other.m != self.m:
            raise InputError(f"The trees have {self.m} and {other.m} dimensions.")
        return other.data

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """Distances and rows. A missing neighbour is row `n` at infinity, and the upper bound is not included."""
        ranks = np.asarray(k)
        if k is None or not ranks.size or (ranks < 1).any() or (ranks % 1).any():
            raise InputError(f"k must be an integer or a list of them, each 1 or more, not {k!r}.")
        (queries, shape), most, bound = self._queries(x), int(ranks.max()), distance_upper_bound
        radius = None if bound == np.inf and most <= self.n else math.nextafter(max(bound, 0), 0)
        distances, rows = self._index(p).query(queries, most, radius=radius)
        if radius is not None:
            missing = (rows < 0) | (distances >= bound)
            distances[missing], rows[missing] = np.inf, self.n
        if ranks.ndim:
            distances, rows = distances[:, ranks.astype(int) - 1], rows[:, ranks.astype(int) - 1]
        shape += distances.shape[1:] if ranks.ndim or most > 1 else ()
        return (
            (distances.reshape(shape), rows.reshape(shape)) if shape else (distances.item(), self._integer(rows.item()))
        )

    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The list of rows within `r` of each point, in the order of their numbers, or its length."""
        queries, shape = self._queries(x)
        radii = np.broadcast_to(np.asarray(r, np.float64), shape).ravel()
        if return_length:
            return (self._index(p).count(queries, radii.clip(0)) * (radii >= 0)).reshape(shape)[()]
        hits = self._index(p).within(queries, radii.clip(0))
        lists = _lists(hits.filter(radii[hits.row_indices()] >= 0) if (radii < 0).any() else hits)
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

    def query_ball_tree(self, other: cKDTree, r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each of our rows, the other tree's rows within `r`."""
        return _lists(other._index(p).within(other._rows_of(self), r))

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs (i, j) within `r`, with i < j: a "set" or an "ndarray"."""
        if output_type not in ("set", "ndarray"):
            raise InputError(f"output_type must be 'set' or 'ndarray', not {output_type!r}.")
        pairs = self._index(p).pairs(r)
        return set(zip(*pairs.T.tolist(), strict=True)) if output_type == "set" else pairs

    def count_neighbors(
        self, other: cKDTree, r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """The number, or weight, of the pairs of our rows and the other's within each radius."""
        radii = np.asarray(r, np.float64)
        if radii.ndim > 1 or (not cumulative and (np.diff(radii.ravel()) < 0).any()):
            raise InputError("r must be one radius or a list, which must not decrease unless the count is cumulative.")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise InputError("For two different trees, give their weights as a tuple.")
            weights = weights, weights
        ours, theirs = (None if each is None else np.asarray(each, np.float64) for each in weights)
        if any(each is not None and each.shape != (tree.n,) for each, tree in ((ours, self), (theirs, other))):
            raise InputError("There must be one weight for each row.")
        counts = pair_counts(other._index(p), other._rows_of(self), radii.ravel(), ours, theirs, cumulative)
        return counts if radii.ndim else counts.item()

    def sparse_distance_matrix(
        self, other: cKDTree, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Those up to `max_distance`, as a DOK or COO matrix or array, a "dict" or an "ndarray"."""
        hits = other._index(p).within(other._rows_of(self), max_distance)
        i, j, v = hits.row_indices(), hits.rows, hits.distances
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist(), strict=True), v.tolist(), strict=True))
        if output_type == "ndarray":
            records = np.empty(len(i), np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True))
            records["i"], records["j"], records["v"] = i, j, v
            return records
        if output_type not in ("dok_matrix", "coo_matrix", "dok_array", "coo_array"):
            raise InputError(f"There is no output_type {output_type!r}.")
        layout, kind = output_type.split("_")
        return getattr(sparse, f"coo_{kind}")((v, (i, j)), shape=(self.n, other.n)).asformat(layout)


class KDTree(cKDTree):
    """`scipy.spatial.KDTree`, which differs from `cKDTree` in a default and a type."""

    _integer = np.intp

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)
