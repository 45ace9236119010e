"""Dense and sparse rows in the few forms that kernels accept: float32 or float64, C-ordered and read-only."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearkin.compiled.jit import Array, method
from nearkin.compiled.vectors import prefetch
from nearkin.search.distances import F64_LANES
from nearkin.search.hits import ranges

CHUNK = 1 << 17  # values that a pass handles at once, so that they stay in the cache for the next
_FETCHED = 1024  # values of a row that are asked for in advance; the CPU follows on from there


def frozen(array: Array) -> Array:
    """A read-only view."""
    view = array.view()
    view.setflags(write=False)
    return view


def is_mapped(array: Any) -> bool:
    """Whether this is a read-only memory map, or a view of one."""
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap) and array.mode == "r"


class DenseRows(NamedTuple):
    values: Array

    @property
    def borrowed(self) -> bool:
        """Whether the rows stay in the user's file. They may not fit in memory."""
        return is_mapped(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def room(self) -> int:
        """The scratch values that `pair` needs."""
        return 0

    def take(self, picks: Array | slice) -> "DenseRows":
        return DenseRows(self.values[picks] if isinstance(picks, slice) else frozen(self.values.take(picks, axis=0)))

    def dense(self) -> Array:
        return self.values

    def project(self, direction: Array) -> Array:
        products: Array = np.einsum("ij,j->i", self.values, direction)
        return products

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        return self.values[np.uint64(row)], others.values[np.uint64(other)]

    @method
    def fetch(self, row: int) -> None:
        width = self.values.shape[1]
        for at in range(0, min(width, _FETCHED) - 1, 64 // self.values.itemsize):
            prefetch(self.values, row * width + at)
        prefetch(self.values, row * width + min(width, _FETCHED) - 1)

    @method
    def lookahead(self) -> int:
        """The rows to `fetch` before their turn."""
        return int(min(1 + _FETCHED // 4 // self.values.shape[1], 12))


class SparseRows(NamedTuple):
    """CSR, with sorted columns. If `skips_zeros`, the metric ignores columns in which both rows are zero."""

    offsets: Array
    columns: Array
    values: Array
    width: int
    skips_zeros: bool

    @property
    def borrowed(self) -> bool:
        return False

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.offsets) - 1, self.width

    @property
    def room(self) -> int:
        """The scratch values that `pair` needs."""
        return 2 * (self.width + F64_LANES)

    def row_indices(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.offsets))

    def take(self, picks: Array | slice) -> "SparseRows":
        offsets, cells = ranges(self.offsets, picks)
        return self._replace(offsets=offsets, columns=self.columns[cells], values=frozen(self.values[cells]))

    def dense(self) -> Array:
        values = np.zeros(self.shape, self.values.dtype)
        values[self.row_indices(), self.columns] = self.values
        return frozen(values)

    def project(self, direction: Array) -> Array:
        return np.bincount(self.row_indices(), self.values * direction[self.columns], self.shape[0])

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        """Two rows made dense. With zeros skipped, a value keeps its lane and order, so sums keep their bits."""
        half = len(scratch) // 2
        i, i_end = self.offsets[row], self.offsets[row + 1]
        j, j_end = others.offsets[other], others.offsets[other + 1]
        size = min(self.width, F64_LANES * (i_end - i + j_end - j)) if self.skips_zeros else self.width
        for at in range(size):
            scratch[at] = scratch[half + at] = 0.0
        next_slot = scratch[half - F64_LANES : half]
        for lane in range(F64_LANES):
            next_slot[lane] = lane
        used = 0
        while i < i_end or j < j_end:
            mine = self.columns[i] if i < i_end else self.width
            theirs = others.columns[j] if j < j_end else self.width
            at = min(mine, theirs)
            if self.skips_zeros:
                lane, at = at % F64_LANES, int(next_slot[at % F64_LANES])
                next_slot[lane] += F64_LANES
            used = max(used, at + 1)
            if mine <= theirs:
                scratch[at] = self.values[i]
            if theirs <= mine:
                scratch[half + at] = others.values[j]
            i, j = i + (mine <= theirs), j + (theirs <= mine)
        size = used if self.skips_zeros else size
        return scratch[:size], scratch[half : half + size]

    @method
    def fetch(self, row: int) -> None:
        prefetch(self.columns, self.offsets[row])
        prefetch(self.values, self.offsets[row])

    @method
    def lookahead(self) -> int:
        return 4


Rows: TypeAlias = DenseRows | SparseRows


def stack(parts: Sequence[Any]) -> Rows:
    """Rows of one kind, one part under the other."""
    if len(parts) == 1:
        only: Rows = parts[0]
        return only
    values = frozen(np.concatenate([part.values for part in parts]))
    if isinstance(parts[0], DenseRows):
        return DenseRows(values)
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
    columns = np.concatenate([part.columns for part in parts])
    return SparseRows(offsets, columns, values, parts[0].width, parts[0].skips_zeros)


def sparse(rows: Rows, skips_zeros: bool) -> SparseRows:
    if isinstance(rows, SparseRows):
        return rows._replace(skips_zeros=skips_zeros)
    owners, columns = np.nonzero(rows.values)
    offsets = np.searchsorted(owners, np.arange(rows.shape[0] + 1))
    return SparseRows(
        offsets, columns.astype(np.int32), frozen(rows.values[owners, columns]), rows.shape[1], skips_zeros
    )
