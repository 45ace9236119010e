"""A typed source's column as a Polars series of the same meaning.

What a source declares is kept: numbers, booleans, dates, times and durations stay what they are, and a categorical is
an Enum of its levels in their order. Only text is guessed at later. Lists of numbers stay lists, and whatever else
Polars can hold becomes text here, so that no later step meets it.
"""

import datetime
import decimal
import json
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.cells import as_text
lazy from nearkin.tables.arrow import arrow_series

_NUMBERS = {int, float, decimal.Decimal}
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_DAYS_IN_PERIOD = {"W": 7, "D": 1, "h": 1 / 24, "H": 1 / 24, "min": 1 / 1440, "s": 1 / 86_400}
_MONTHS_IN_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}


def cell_text(cell: Any) -> str | None:
    """One cell of any type, as text from which its value can be read back."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return None if cell != cell else text + "0" * bool(_THOUSANDS_OR_DECIMALS.fullmatch(text))
    if isinstance(cell, datetime.timedelta):
        return f"{cell.days} days {datetime.timedelta(0, cell.seconds, cell.microseconds)}"
    return str(cell)


def _of_cells(cells: Sequence[Any]) -> pl.Series:
    """Python objects: typed if they are all of one sort, and otherwise text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({str}, {float}):
        return pl.Series(cells, dtype=pl.String if str in kinds else pl.Float64)
    if any(issubclass(kind, np.generic) for kind in kinds):
        return _of_cells([_plain(cell) if isinstance(cell, np.generic) else cell for cell in cells])
    if kinds == {int}:
        whole = pl.Series(cells, dtype=pl.Int64, strict=False)
        if whole.null_count() == cells.count(None):
            return whole
    elif kinds <= _NUMBERS:
        numbers = cells if kinds <= {float} else [None if cell is None else float(str(cell)) for cell in cells]
        return pl.Series(numbers, dtype=pl.Float64)
    elif kinds in ({bool}, {datetime.date}, {datetime.time}, {datetime.timedelta}):
        return pl.Series(cells)
    elif kinds <= {list, tuple, np.ndarray} and all(cell is None or _is_vector(cell) for cell in cells):
        return pl.Series([None if cell is None else pl.Series(np.asarray(cell, float)) for cell in cells])
    elif all(issubclass(kind, datetime.date) for kind in kinds):
        return pl.Series([cell and _moment(cell) for cell in cells], dtype=pl.Datetime)
    return pl.Series(list(map(cell_text, cells)), dtype=pl.String)


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind in "iuf"
    return all(isinstance(number, Real | None) for number in cell)


def _plain(cell: Any) -> Any:
    """NumPy gives a time in nanoseconds as a bare integer."""
    return (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "mM" else cell).item()


def _moment(cell: datetime.date) -> datetime.datetime:
    if not isinstance(cell, datetime.datetime):
        return datetime.datetime(cell.year, cell.month, cell.day)
    return cell.replace(tzinfo=None) - (cell.utcoffset() or datetime.timedelta())


def categorical(levels: pl.Series, codes: pl.Series) -> pl.Series:
    """From a dictionary of any type, and each cell's place in it."""
    names = as_text(levels)
    return names.cast(pl.Enum(names.drop_nulls().unique(maintain_order=True))).gather(codes)


def _period_starts(numbers: pl.Series, frequency: str) -> pl.Series:
    """pandas numbers its periods from 1970."""
    unit = frequency.partition("-")[0]
    if unit in _MONTHS_IN_PERIOD:
        months = pl.lit(numbers * _MONTHS_IN_PERIOD[unit])
        return pl.select(pl.date(1970 + months // 12, 1 + months % 12, 1)).to_series()
    if unit in _DAYS_IN_PERIOD:
        return (numbers * (_DAYS_IN_PERIOD[unit] * 86_400e6)).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return numbers


def _of_polars(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        if dtype.ext_name() == "pandas.period":
            return _period_starts(cells.ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"])
        return _of_polars(cells.ext.storage())
    if dtype == pl.Categorical:
        return cells.cast(pl.String).cast(pl.Enum(cells.cast(pl.String).drop_nulls().unique().sort()))
    if dtype in (pl.Null, pl.Float16):
        return cells.cast(pl.Float64)
    if dtype == pl.Object:
        return _of_cells(cells.to_list())
    vectors = isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
    if dtype == pl.Binary:
        return pl.Series(
            [cell and cell.decode(errors="backslashreplace") for cell in cells], dtype=pl.String, strict=False
        )
    return as_text(cells) if dtype.is_nested() and not vectors else cells


def _of_pandas(cells: Any) -> pl.Series:
    if cells.dtype.name == "category":
        codes = pl.Series(cells.cat.codes.to_numpy()).replace(-1, None)
        return categorical(_of_pandas(cells.cat.categories.to_series()), codes)
    if cells.dtype.name.startswith("period"):
        cells = cells.dt.to_timestamp()
    if getattr(cells.dtype, "tz", None):
        cells = cells.dt.tz_convert(None)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        return series_of(cells.to_numpy())
    if hasattr(cells.array, "__arrow_array__") and (hasattr(cells.dtype, "pyarrow_dtype") or cells.dtype == "str"):
        return arrow_series(cells.array.__arrow_array__())
    return _of_cells(np.where(cells.isna(), np.array(None), cells.to_numpy(object)).tolist())


def series_of(cells: Any) -> pl.Series:
    """From a Polars or pandas series, an array or a list."""
    if isinstance(cells, pl.Series):
        return _of_polars(cells)
    if hasattr(cells, "isna"):
        return _of_pandas(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "biufmM":
        kind = cells.dtype.kind
        return pl.Series(cells.astype({"f": "f8", "m": "m8[us]", "M": "M8[us]"}.get(kind, cells.dtype), copy=False))
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "iuf":
        return pl.Series(cells)
    return _of_cells(cells.tolist() if isinstance(cells, np.ndarray) else list(cells))
