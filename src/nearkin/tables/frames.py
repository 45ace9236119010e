"""Tables that already have columns: data frames, arrays, dicts and lists of rows."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, tidy_names
from nearkin.tables.declared import series_of
lazy from nearkin.tables.arrow import arrow_columns


def cells_of(columns: Iterable[tuple[Any, Any]], origin: str, lines: Any = None, place: str = "row") -> Cells:
    """From (name, values) pairs. Names that only count from 0 are no names."""
    pairs = list(columns)
    limits.check_columns(len(pairs), origin)
    names, series = [name for name, _ in pairs], [series_of(values) for _, values in pairs]
    if len({len(column) for column in series}) > 1:
        raise InputError(f"The columns of {origin} have different lengths.")
    named = names != list(range(len(names))) and names != [f"column_{at}" for at in range(1, len(names) + 1)]
    frame = pl.DataFrame(dict(zip(tidy_names(names if named else [None] * len(names)), series, strict=True)))
    return Cells(origin, frame, np.arange(len(frame)) + 1 if lines is None else np.asarray(lines), named, place)


def columns_of(records: Sequence[Mapping[Any, Any]], origin: str) -> Iterator[tuple[Any, list[Any]]]:
    names = dict.fromkeys(name for record in records for name in record)
    limits.check_columns(len(names), origin)
    if limits.is_mostly_empty(len(records) * len(names), sum(map(len, records))):
        raise InputError(f"The rows of {origin} have {len(names):,} different keys. Give all rows the same keys.")
    return ((name, [record.get(name) for record in records]) for name in names)


def _is_column(values: Any) -> bool:
    if isinstance(values, str | int | float | None):
        return False
    return isinstance(values, list | tuple | range) or np.ndim(values) > 0


def read_object(source: Any, origin: str, new: bool = False) -> Cells:
    """In a `new` row that has a single value for some column, a list is one cell."""
    columns: Iterable[tuple[Any, Any]]
    if isinstance(source, Mapping) or (hasattr(source, "isna") and source.ndim == 1):
        one_row = new and not all(_is_column(values) for _, values in source.items())
        columns = (
            (name, values if _is_column(values) and (len(values) == 1 or not one_row) else [values])
            for name, values in source.items()
        )
    elif hasattr(source, "isna"):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(named) if named else source
        columns = zip(frame, frame.to_numpy().T, strict=True) if (frame.dtypes == "float64").all() else frame.items()
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        columns = zip(frame.columns, frame, strict=True)
    elif hasattr(source, "__arrow_c_stream__"):
        columns = arrow_columns(pyarrow.table(source))
    elif isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        columns = columns_of(source, origin)
    elif (array := source if isinstance(source, np.ndarray) else np.array(source, object)).ndim == 2:
        columns = enumerate(array.T)
    else:
        raise InputError(
            f"Cannot read a table from this {type(source).__name__}. Give a path, a data frame, rows or a dict."
        )
    cells = cells_of(columns, origin)
    return replace(cells, partial=True) if isinstance(source, Mapping) and len(cells.lines) == 1 else cells


def own_columns(source: Any, read: pl.DataFrame) -> dict[str, pl.Series]:
    """A typed source's columns with all that reading drops, such as zones and structs, by their names as read."""
    columns: list[pl.Series] = []
    if hasattr(source, "isna") and source.ndim == 2:
        for name, column in source.items():
            with contextlib.suppress(pyarrow.ArrowException, OverflowError):  # mixed objects stay as they were read
                columns.append(pl.Series(str(name), pyarrow.Array.from_pandas(column)))
    elif isinstance(source, pl.DataFrame) or hasattr(source, "__arrow_c_stream__"):
        columns = pl.DataFrame(source).get_columns()
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".parquet":
        with contextlib.suppress(pl.exceptions.PolarsError):  # the name may not be the truth
            columns = pl.read_parquet(Path(source), glob=False).get_columns()
    pairs = zip(tidy_names([column.name for column in columns]), columns, strict=True)
    kept = (pl.Object, pl.Null, pl.BaseExtension)
    return {
        name: column.alias(name)
        for name, column in pairs
        if name in read.columns and len(column) == len(read) and not isinstance(column.dtype, kept)
    }
