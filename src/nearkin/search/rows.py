"""Dense and sparse rows in the few forms that kernels accept: float32 or float64, C-ordered and read-only."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearkin.compiled.jit import Array, kernel, method
from nearkin.compiled.threads import spans, spread
from nearkin.compiled.vectors import bits, load_some, magnitude, prefetch, splat
from nearkin.errors import InputError
from nearkin.search.distances import LANES

LARGEST = 1e300  # so that no difference of two values overflows
CHUNK = 1 << 17  # values that a pass handles at once, so that they stay in the cache for the next
_FETCHED = 1024  # values of a row that are asked for in advance; the CPU follows on from there


def frozen(array: Array) -> Array:
    """A read-only view."""
    view = array.view()
    view.setflags(write=False)
    return view


class DenseRows(NamedTuple):
    values: Array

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
    """CSR, with sorted columns. If `squeeze`, the metric does not care about columns in which both rows are zero."""

    offsets: Array
    columns: Array
    values: Array
    width: int
    squeeze: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.offsets) - 1, self.width

    @property
    def room(self) -> int:
        """The scratch values that `pair` needs."""
        return 2 * (self.width + LANES)

    def owners(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.offsets))

    def take(self, picks: Array | slice) -> "SparseRows":
        starts, sizes = self.offsets[:-1][picks], self.offsets[1:][picks] - self.offsets[:-1][picks]
        offsets = np.concatenate(([0], np.cumsum(sizes)))
        cells = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
        return self._replace(offsets=offsets, columns=self.columns[cells], values=frozen(self.values[cells]))

    def dense(self) -> Array:
        values = np.zeros(self.shape, self.values.dtype)
        values[self.owners(), self.columns] = self.values
        return frozen(values)

    def project(self, direction: Array) -> Array:
        return np.bincount(self.owners(), self.values * direction[self.columns], self.shape[0])

    @method
    def pair(self, row: int, others: Any, other: int, scratch: Array) -> tuple[Array, Array]:
        """Two rows made dense. A squeezed value keeps its lane and its turn there, so sums keep their bits."""
        half = len(scratch) // 2
        i, i_end = self.offsets[row], self.offsets[row + 1]
        j, j_end = others.offsets[other], others.offsets[other + 1]
        size = min(self.width, LANES * (i_end - i + j_end - j)) if self.squeeze else self.width
        for at in range(size):
            scratch[at] = scratch[half + at] = 0.0
        turns = scratch[half - LANES : half]
        for lane in range(LANES):
            turns[lane] = lane
        used = 0
        while i < i_end or j < j_end:
            mine = self.columns[i] if i < i_end else self.width
            theirs = others.columns[j] if j < j_end else self.width
            at = min(mine, theirs)
            if self.squeeze:
                lane, at = at % LANES, int(turns[at % LANES])
                turns[lane] += LANES
            used = max(used, at + 1)
            if mine <= theirs:
                scratch[at] = self.values[i]
            if theirs <= mine:
                scratch[half + at] = others.values[j]
            i, j = i + (mine <= theirs), j + (theirs <= mine)
        size = used if self.squeeze else size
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
    return SparseRows(offsets, columns, values, parts[0].width, parts[0].squeeze)


def sparse(rows: Rows, squeeze: bool) -> SparseRows:
    if isinstance(rows, SparseRows):
        return rows._replace(squeeze=squeeze)
    owners, columns = np.nonzero(rows.values)
    offsets = np.searchsorted(owners, np.arange(rows.shape[0] + 1))
    return SparseRows(offsets, columns.astype(np.int32), frozen(rows.values[owners, columns]), rows.shape[1], squeeze)


@kernel
def _in_range(values: Array, gaps: bool) -> bool:
    # Lanes are compared in their own type, in which LARGEST may be infinite.
    fine = splat(0, 16) == 0
    for at in range(0, values.size, 16):
        some = magnitude(load_some(values, at, values.size - at, 16))
        known = (some < np.inf) & (some <= LARGEST)
        fine = fine & ((known | ((some == some) == 0)) if gaps else known)
    return bool(bits(fine) == 0xFFFF)


def _refuse(rows: Rows, name: str, gaps: bool) -> InputError:
    size = np.abs(rows.values, dtype=np.float64)
    cell = int(np.argmax(size > LARGEST if gaps else ~(size <= LARGEST)))
    if isinstance(rows, DenseRows):
        row, column = divmod(cell, rows.shape[1])
    else:
        row, column = rows.owners()[cell], rows.columns[cell]
    value = rows.values.flat[cell]
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"a value beyond {LARGEST:g}"
    remedy = "Fill it in, or use metric='nan_euclidean'." if np.isnan(value) else "Replace it, or rescale the column."
    return InputError(f"{name} contains {found} in row {row}, column {column}. {remedy}")


def _float_type(values: Array, name: str) -> type:
    """The smaller float type that holds the values exactly."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}. For tables with text, use nearkin.fit.")
    if kind == "f":
        return np.float32 if size <= 4 else np.float64
    small = size <= 2 or max(int(values.max(initial=0)), -int(values.min(initial=0))) <= 1 << 24
    return np.float32 if small else np.float64


def _read_sparse(matrix: Any, name: str) -> SparseRows:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()  # also sorts the columns
    values = frozen(matrix.data.astype(_float_type(matrix.data, name), copy=False))
    columns = matrix.indices.astype(np.int32, copy=False)
    return SparseRows(matrix.indptr.astype(np.int64), columns, values, int(matrix.shape[1]), False)


def _read_dense(given: Array, dtype: type, borrow: bool, gaps: bool, threads: int) -> tuple[DenseRows, bool]:
    """Also says whether all values are in range, which is checked while a copy is still in the cache."""
    copy = not (borrow and given.dtype == dtype and given.flags.c_contiguous and given.flags.aligned)
    if given.size <= CHUNK:
        checked = frozen(given.astype(dtype, "C") if copy else given)
        return DenseRows(checked), _in_range(checked, gaps)
    values = np.empty(given.shape, dtype) if copy else given
    checked = frozen(values)

    def fill(span: slice) -> bool:
        if copy:
            values[span] = given[span]
        return _in_range(checked[span], gaps)

    return DenseRows(checked), all(spread(fill, spans(len(values), 1 + 2 * CHUNK // values.shape[1]), threads))


def _as_array(data: Any, name: str) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        values = np.asarray(data)
        return values.astype(np.float64) if values.dtype == object else values
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None


def read_rows(data: Any, name: str, *, gaps: bool, own: bool, threads: int) -> Rows:
    """Check the user's array. `gaps` allows NaN, and `own` asks for a copy that the user cannot change."""
    if type(data) is np.ndarray and data.dtype.kind != "O":
        given = data
    elif isinstance(data, DenseRows | SparseRows):
        return data
    else:
        given = data if hasattr(data, "tocsr") else _as_array(data, name)
    if given.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions (rows, columns), but its shape is {given.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    rows: Rows
    if isinstance(given, np.ndarray):
        borrow = not own or (isinstance(data, np.memmap) and data.mode == "r")
        rows, fine = _read_dense(given, _float_type(given, name), borrow, gaps, threads)
    else:
        rows = _read_sparse(given, name)
        fine = _in_range(rows.values, gaps)
    if not fine:
        raise _refuse(rows, name, gaps)
    return rows
