"""Columns in which each cell is a list of numbers of one length, such as an embedding."""

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables.categories import MISSING, UNSEEN
from nearkin.tables.cells import Array, Cells, as_text, counted, first
from nearkin.tables.gaps import without_gaps

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WRITTEN = rf"^\[\s*{_NUMBER}(?:[,\s]+{_NUMBER})*\s*\]$"  # as JSON, pandas and NumPy write a list


def _lists(cells: pl.Series) -> pl.Series | None:
    """Null for an empty cell. None if any other is no list of numbers."""
    if not cells.dtype.is_nested():
        text = without_gaps(as_text(cells)).replace("[]", None)
        if not text.str.contains(_WRITTEN).all():
            return None
        cells = text.str.extract_all(_NUMBER)
    lists = cells.cast(pl.List(pl.Float32))
    return lists.scatter((lists.list.len() == 0).arg_true(), None) if (lists.list.len() == 0).any() else lists


def _matrix(lists: pl.Series, width: int) -> Array:
    """A row of NaN for a cell that is empty, or has a gap in it."""
    matrix = np.full((len(lists), width), np.nan, np.float32)
    if lists.count():
        matrix[lists.is_not_null().to_numpy()] = lists.drop_nulls().list.to_array(width).to_numpy() + np.float32(0)
    matrix[~np.isfinite(matrix).all(axis=1)] = np.nan
    return matrix


def _keys(matrix: Array) -> Array:
    return np.ascontiguousarray(matrix).view(f"V{4 * matrix.shape[1]}").ravel()


def find_vectors(cells: pl.Series) -> tuple[Array, Array] | None:
    """The distinct vectors and each cell's number among them, if the cells are lists of one length."""
    if cells.dtype.is_numeric():
        return None
    if not cells.dtype.is_nested():
        some = as_text(cells.drop_nulls().head(20)) if cells.dtype in (pl.String, pl.Categorical) else None
        if some is None or not some.str.contains(_WRITTEN).any():
            return None
    lists = _lists(cells)
    if lists is None or (lengths := lists.list.len().drop_nulls()).n_unique() != 1:
        return None
    matrix = _matrix(lists, lengths[0])
    known, codes = ~np.isnan(matrix[:, 0]), np.full(len(cells), MISSING, np.int32)
    _, firsts, codes[known] = np.unique(_keys(matrix[known]), return_index=True, return_inverse=True)
    return matrix[known][firsts], codes


def read_vectors(cells: Cells, name: str, width: int) -> Array:
    """Those of new rows, which must have this width."""
    lists = _lists(cells.frame[name])
    wrong = None if lists is None else lists.list.len() != width
    if lists is None or wrong is None or wrong.any():
        row = first(~as_text(cells.frame[name]).str.contains(_WRITTEN) if wrong is None else wrong)
        raise InputError(f"{cells.at(row, name)} must be a list of {counted(width, 'number')}, as it is in training.")
    return _matrix(lists, width)


def encode_vectors(matrix: Array, vectors: Array) -> Array:
    """Each row's number among the distinct `vectors`, or MISSING or UNSEEN."""
    places = np.searchsorted(_keys(vectors), _keys(matrix)).clip(max=len(vectors) - 1)
    codes = np.where((vectors[places] == matrix).all(axis=1), places, UNSEEN)
    return np.where(np.isnan(matrix[:, 0]), MISSING, codes).astype(np.int32)
