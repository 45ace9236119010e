"""Tables that already have columns: data frames, arrays, dicts, Parquet and JSON."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, quote, tidy_names

_BATCH = 1 << 17


def _series(values: Any) -> pl.Series:
    if hasattr(values, "isna"):  # pandas
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufm":
            return _series(values.to_numpy())
        cells = zip(values.tolist(), values.isna().tolist(), strict=True)
        return pl.Series([None if gap else str(cell) for cell, gap in cells], dtype=pl.String)
    if isinstance(values, pl.Series):
        return values.dt.total_microseconds() / 1e6 if values.dtype == pl.Duration else values
    if isinstance(values, np.ndarray) and values.dtype.kind == "m":
        return pl.Series(values / np.timedelta64(1, "s"))
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values)
    if all(cell is None or isinstance(cell, float) or (type(cell) is int and abs(cell) < 2**53) for cell in values):
        return pl.Series(list(values), dtype=pl.Float64)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def cells_of(columns: Iterable[tuple[Any, Any]], origin: str, lines: Any = None, place: str = "row") -> Cells:
    """From (name, values) pairs. Names that only count from 0 are no names."""
    pairs = list(columns)
    if len(pairs) > limits.COLUMNS:
        raise InputError(f"{origin} has {len(pairs):,} columns. The limit is {limits.COLUMNS:,}.")
    names, series = [name for name, _ in pairs], [_series(values) for _, values in pairs]
    if len({len(column) for column in series}) > 1:
        raise InputError(f"The columns of {origin} have different lengths.")
    named = names != list(range(len(names))) and names != [f"column_{at}" for at in range(1, len(names) + 1)]
    frame = pl.DataFrame(dict(zip(tidy_names(names if named else [None] * len(names)), series, strict=True)))
    return Cells(origin, frame, np.arange(len(frame)) + 1 if lines is None else np.asarray(lines), named, place)


def _columns_of(records: list[Mapping[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
    for name in dict.fromkeys(name for record in records for name in record):
        yield name, [record.get(name) for record in records]


def read_object(source: Any, origin: str) -> Cells:
    columns: Iterable[tuple[Any, Any]]
    if isinstance(source, Mapping) or (hasattr(source, "isna") and source.ndim == 1):
        columns = ((name, values if np.ndim(values) else [values]) for name, values in source.items())
    elif hasattr(source, "isna"):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(named) if named else source
        columns = zip(frame, frame.to_numpy().T, strict=True) if (frame.dtypes == "float64").all() else frame.items()
    elif hasattr(source, "__arrow_c_stream__") or isinstance(source, pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
        columns = zip(frame.columns, frame, strict=True)
    elif isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        columns = _columns_of(list(source))
    elif (array := source if isinstance(source, np.ndarray) else np.array(source, object)).ndim == 2:
        columns = enumerate(array.T)
    else:
        raise InputError(
            f"Cannot read a table from this {type(source).__name__}. Give a path, a data frame, rows or a dict."
        )
    return cells_of(columns, origin)


def read_parquet(source: Any, origin: str) -> Iterator[Cells]:
    try:
        scan = pl.scan_parquet(source, glob=False)
        count = scan.select(pl.len()).collect().item()
        for start in range(0, max(count, 1), 8 * _BATCH):
            frame = scan.slice(start, 8 * _BATCH).collect()
            yield cells_of(zip(frame.columns, frame, strict=True), origin, np.arange(len(frame)) + start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{origin} is not a Parquet file that can be read: {quote(error)}.") from None


def read_json_lines(stream: IO[str], origin: str) -> Iterator[Cells]:
    numbered = ((line, text) for line, text in enumerate(stream, 1) if text.strip())
    while batch := list(islice(numbered, _BATCH)):
        records = []
        for line, text in batch:
            try:
                records.append(json.loads(text.removeprefix("\ufeff")))
            except (ValueError, RecursionError):
                records.append(None)
            if not isinstance(records[-1], dict):
                raise InputError(
                    f"{origin}, line {line} is not one whole JSON object. Put each row on a line of its own."
                )
        yield cells_of(_columns_of(records), origin, [line for line, _ in batch], "line")
