"""Checks the user's arrays, and turns them into rows without changing a value."""

from typing import Any

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import bits, load_some, magnitude, splat
from nearkin.errors import InputError
from nearkin.search.bits import Bits, pack, read_bits
from nearkin.search.rows import CHUNK, DenseRows, Rows, SmallRows, SparseRows, frozen, is_mapped

LARGEST = 1e300  # so that no difference of two values overflows
_SMALL, _WIDE = (np.float16, np.int8, np.uint8), 32  # narrower rows may want a tree, which is float32 anyway
_WHOLE_IN_FLOAT32, _WHOLE_IN_FLOAT64 = 2**24, 2**53  # up to these, every whole number is exact


@kernel
def _in_range(values: Array, allow_nan: bool) -> bool:
    # Lanes are compared in their own type, in which LARGEST may be infinite.
    fine = splat(0, 16) == 0
    for at in range(0, values.size, 16):
        some = magnitude(load_some(values, at, values.size - at, 16))
        known = (some < np.inf) & (some <= LARGEST)
        fine = fine & ((known | ((some == some) == 0)) if allow_nan else known)
    return bool(bits(fine) == 0xFFFF)


def _refuse(rows: Rows, name: str, allow_nan: bool) -> InputError:
    size = np.abs(rows.values, dtype=np.float64)
    cell = int(np.argmax(size > LARGEST if allow_nan else ~(size <= LARGEST)))
    if isinstance(rows, DenseRows):
        row, column = divmod(cell, rows.shape[1])
    else:
        assert isinstance(rows, SparseRows)
        row, column = rows.row_indices()[cell], rows.columns[cell]
    value = rows.values.flat[cell]
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"a value beyond {LARGEST:g}"
    remedy = "Fill it in, or use metric='nan_euclidean'." if np.isnan(value) else "Replace it, or rescale the column."
    return InputError(f"{name} contains {found} in row {row}, column {column}. {remedy}")


def _check_whole(values: Array, name: str) -> None:
    """Refuse whole numbers that float64 would round, such as times in nanoseconds: rows would become equal."""
    large = values[(values > _WHOLE_IN_FLOAT64) | (values < -_WHOLE_IN_FLOAT64)]
    if rounded := next((whole for whole in map(int, large) if float(whole) != whole), None):
        raise InputError(
            f"{name} contains {rounded}, which is too long for float64 to hold exactly. Subtract {large.min()} from "
            "its column, in the stored rows and the queries alike, or convert to float if rounding does no harm."
        )


def check_exact(given: Any, floats: Array, name: str) -> None:
    """The same for a list or a data frame, whose whole numbers became `floats` along with its other values."""
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        return
    large = np.isfinite(floats) & ((floats >= _WHOLE_IN_FLOAT64) | (floats <= -_WHOLE_IN_FLOAT64))
    for column in np.flatnonzero(large.any(axis=0)).tolist() if floats.ndim == 2 else ():
        if hasattr(given, "columns"):
            cells = (given.iloc if hasattr(given, "iloc") else given)[:, column].to_list()
        else:
            cells = np.array(given, object)[:, column]
        _check_whole(np.array([int(cell) for cell in cells if isinstance(cell, int | np.integer)], object), name)


def _largest(whole: Array) -> int:
    return max(int(whole.max(initial=0)), -int(whole.min(initial=0)))


def _float_type(values: Array, name: str) -> type:
    """The smaller float type that holds the values exactly."""
    if values.dtype.kind == "f":
        return np.float32 if values.itemsize <= 4 else np.float64
    if values.itemsize <= 2 or _largest(values) <= _WHOLE_IN_FLOAT32:
        return np.float32
    _check_whole(values, name)
    return np.float64


def _read_sparse(matrix: Any, name: str, keep_type: bool) -> SparseRows:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()  # also sorts the columns
    values = matrix.data if keep_type else matrix.data.astype(_float_type(matrix.data, name), copy=False)
    columns = matrix.indices.astype(np.int32, copy=False)
    return SparseRows(matrix.indptr.astype(np.int64), columns, frozen(values), int(matrix.shape[1]), False)


def _read_dense(
    given: Array, dtype: type, borrow: bool, allow_nan: bool, threads: int | None
) -> tuple[DenseRows, bool]:
    """Also says whether all values are in range, which is checked while a copy is still in the cache."""
    copy = not (borrow and given.dtype == dtype and given.flags.c_contiguous and given.flags.aligned)
    if given.size <= CHUNK:
        checked = frozen(given.astype(dtype, "C") if copy else given)
        return DenseRows(checked), _in_range(checked, allow_nan)
    values = np.empty(given.shape, dtype) if copy else given
    checked = frozen(values)

    def fill(span: slice) -> bool:
        if copy:
            values[span] = given[span]
        return _in_range(checked[span], allow_nan)

    return DenseRows(checked), all(parallel_map(fill, batches(len(values), 1 + 2 * CHUNK // values.shape[1]), threads))


def _as_array(data: Any, name: str) -> Array:
    try:
        values = np.asarray(data)
        if values.dtype == object and values.shape[1:] in ((), (1,)) and values.size and np.ndim(values.flat[0]) == 1:
            return _as_array(list(values.flat), name)  # a column of lists
        if isinstance(data, np.ma.MaskedArray):
            values = np.where(np.ma.getmaskarray(data), np.nan, values)
        elif values.dtype == object and hasattr(data, "isna"):  # pandas' NA is no float
            values = np.where(data.isna(), np.nan, values)
        values = values.astype(np.float64) if values.dtype == object else values
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if values.dtype == np.float64:
        check_exact(data, values, name)
    return values


def read_rows(
    data: Any,
    name: str,
    *,
    allow_nan: bool,
    own: bool,
    threads: int | None,
    keep_type: bool = False,
    compact: bool = False,
) -> Rows:
    """Check the user's array.

    `allow_nan` allows NaN, and `own` asks for rows that the user cannot change: a copy, or a read-only memory map.
    `keep_type` leaves booleans and integers as they are, for a metric that is the user's function. `compact` holds
    booleans, and wide rows of one or two bytes a value, at their own size.
    """
    if type(data) is np.ndarray and data.dtype.kind != "O":
        given = data
    elif isinstance(data, Rows):
        return data
    elif isinstance(data, Bits):
        return read_bits(data, name, not own or is_mapped(data.packed))
    else:
        given = data if hasattr(data, "tocsr") else _as_array(data, name)
    if given.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions (rows, columns), but its shape is {given.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {given.dtype}. For tables with text, use nearkin.fit.")
    keep_type = keep_type and given.dtype.kind != "f"
    rows: Rows
    if not isinstance(given, np.ndarray):
        rows = _read_sparse(given, name, keep_type)
        fine = keep_type or _in_range(rows.values, allow_nan)
    elif compact and given.dtype == bool:
        return pack(given)
    elif compact and given.dtype in _SMALL and given.shape[1] >= _WIDE:
        values = given if is_mapped(given) and given.flags.c_contiguous else np.array(given, order="C")
        rows = SmallRows.of(values)
        spans = batches(len(values) * (given.dtype.kind == "f"), 1 + CHUNK // given.shape[1])
        codes = rows.values
        # A float16 is infinite or NaN if its exponent is full.
        if all(parallel_map(lambda span: (codes[span] & 0x7FFF).max() < 0x7C00, spans, threads)):
            return rows
        if fine := _in_range((floats := DenseRows(rows.dense())).values, allow_nan):
            return rows
        rows = floats
    elif keep_type:
        rows, fine = DenseRows(frozen(given.copy())), True
    else:
        rows, fine = _read_dense(given, _float_type(given, name), not own or is_mapped(given), allow_nan, threads)
    if not fine:
        raise _refuse(rows, name, allow_nan)
    return rows
