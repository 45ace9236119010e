"""Rows in the few forms that kernels accept, all C-ordered and read-only."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, method
from nearkin.compiled.vectors import item, prefetch
from nearkin.search.distances import F64_LANES
from nearkin.search.hits import ranges

CHUNK = 1 << 17  # values that a pass handles at once, so that they stay in the cache for the next
_CACHED = 1 << 20  # bytes of rows that stay near enough not to be asked for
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


@helper
def _fetch(values: Array, row: int) -> None:
    width = values.shape[1]
    for at in range(0, min(width, _FETCHED) - 1, 64 // values.itemsize):
        prefetch(values, row * width + at)
    prefetch(values, row * width + min(width, _FETCHED) - 1)


@helper
def _lookahead(values: Array) -> int:
    return 0 if values.size * values.itemsize <= _CACHED else int(min(1 + _FETCHED // 4 // values.shape[1], 16))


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

    def take(self, picks: Array | slice) -> DenseRows:
        return DenseRows(self.values[picks] if isinstance(picks, slice) else frozen(self.values.take(picks, axis=0)))

    def dense(self) -> Array:
        return self.values

    def project(self, direction: Array) -> Array:
        products: Array = np.einsum("ij,j->i", self.values, direction)
        return products

    @method
    def copy_row(self, row: int, into: Array) -> None:
        for at in range(len(into)):
            into[at] = item(self.values, row * len(into) + at)

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        return self.values[np.uint64(row)], others.values[np.uint64(other)]

    @method
    def fetch(self, row: int) -> None:
        _fetch(self.values, row)

    @method
    def lookahead(self) -> int:
        """The rows to `fetch` before their turn, if any."""
        return _lookahead(self.values)


class SmallRows(NamedTuple):
    """Rows of float16, int8 or uint8 at their own size: each value's bits, and the float32 that they stand for."""

    values: Array
    table: Array

    @staticmethod
    def of(given: Array) -> SmallRows:
        return SmallRows(frozen(given.view(f"u{given.itemsize}")), _table(given.dtype.name))

    def original(self) -> Array:
        return self.values.view(
            np.float16 if self.values.itemsize == 2 else np.int8 if self.table[-1] < 0 else np.uint8
        )

    @property
    def borrowed(self) -> bool:
        return is_mapped(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def room(self) -> int:
        return 2 * int(self.values.shape[1])

    def take(self, picks: Array | slice) -> SmallRows:
        return self._replace(values=frozen(self.values[picks]))

    def dense(self) -> Array:
        return frozen(self.original().astype(np.float32))

    def project(self, direction: Array) -> Array:
        return DenseRows(self.original()).project(direction)

    @method
    def copy_row(self, row: int, into: Array) -> None:
        for at in range(len(into)):
            into[at] = item(self.table, item(self.values, row * len(into) + at))

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        width = self.values.shape[1]
        self.copy_row(row, scratch[:width])
        others.copy_row(other, scratch[width:])
        return scratch[:width], scratch[width:]

    @method
    def fetch(self, row: int) -> None:
        _fetch(self.values, row)

    @method
    def lookahead(self) -> int:
        return _lookahead(self.values)


@functools.cache
def _table(dtype: str) -> Array:
    size = np.dtype(dtype).itemsize
    return frozen(np.arange(256**size, dtype=f"u{size}").view(dtype).astype(np.float32))


class BitRows(NamedTuple):
    """Booleans, eight to a byte. Spare bits are 0."""

    values: Array
    width: int

    @property
    def borrowed(self) -> bool:
        return is_mapped(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), self.width

    @property
    def room(self) -> int:
        return 0

    def take(self, picks: Array | slice) -> BitRows:
        return self._replace(values=frozen(self.values[picks]))

    def dense(self) -> Array:
        return frozen(np.unpackbits(self.values, axis=1, count=self.width).astype(np.float32))

    def project(self, direction: Array) -> Array:
        return DenseRows(self.values).project(direction[: self.values.shape[1]])

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        return self.values[np.uint64(row)], others.values[np.uint64(other)]

    @method
    def fetch(self, row: int) -> None:
        _fetch(self.values, row)

    @method
    def lookahead(self) -> int:
        return 4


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

    def take(self, picks: Array | slice) -> SparseRows:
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


Rows = DenseRows | SmallRows | BitRows | SparseRows


def decoded(rows: Rows) -> Rows:
    """As queries must be."""
    return DenseRows(rows.dense()) if isinstance(rows, SmallRows) else rows


def stack(parts: Sequence[Any]) -> Rows:
    """Rows of one kind, one part under the other."""
    if len(parts) == 1:
        only: Rows = parts[0]
        return only
    if len({part.original().dtype if isinstance(part, SmallRows) else None for part in parts}) > 1:
        parts = list(map(decoded, parts))
    values = frozen(np.concatenate([part.values for part in parts]))
    if not isinstance(parts[0], SparseRows):
        whole: Rows = parts[0]._replace(values=values)
        return whole
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
    columns = np.concatenate([part.columns for part in parts])
    return SparseRows(offsets, columns, values, parts[0].width, parts[0].skips_zeros)


def sparse(rows: Rows, skips_zeros: bool) -> SparseRows:
    if isinstance(rows, SparseRows):
        return rows._replace(skips_zeros=skips_zeros)
    owners, columns = np.nonzero(values := rows.dense())
    offsets = np.searchsorted(owners, np.arange(rows.shape[0] + 1))
    return SparseRows(offsets, columns.astype(np.int32), frozen(values[owners, columns]), rows.shape[1], skips_zeros)
