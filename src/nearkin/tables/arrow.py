"""Parquet and Feather files, and Arrow tables. They are read by pyarrow, since Polars forgets a categorical's order."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, Request, quote
from nearkin.tables.declared import categorical, series_of
from nearkin.tables.frames import cells_of

_BATCH_CELLS = 1 << 22


def index_columns(schema: Any) -> list[str]:
    """The columns in which pandas stored a data frame's index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def arrow_series(column: Any, metadata: Any = None) -> pl.Series:
    """A field's `metadata` may name an extension type, such as pandas' periods."""
    if not pyarrow.types.is_dictionary(column.type):
        schema = pyarrow.schema([pyarrow.field("cells", column.type, metadata=metadata)])
        return series_of(pl.DataFrame(pyarrow.table([column], schema=schema)).to_series())
    whole = column.unify_dictionaries().combine_chunks()
    return categorical(arrow_series(whole.dictionary), arrow_series(whole.indices))


def arrow_columns(table: Any, first_row: int = 0) -> Iterator[tuple[str, pl.Series]]:
    """As in a data frame, an index comes first if it has a name, and otherwise is no column."""
    index, described = index_columns(table.schema), (table.schema.pandas_metadata or {}).get("columns", ())
    for steps in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(steps, dict) and steps["name"] is not None:  # a range is stored as its start and step
            yield steps["name"], pl.Series(steps["start"] + steps["step"] * (first_row + np.arange(len(table))))
    categories = {about["field_name"] for about in described if about["pandas_type"] == "categorical"}
    for field, column in sorted(
        zip(table.schema, table.columns, strict=True), key=lambda pair: pair[0].name not in index
    ):
        if not re.fullmatch(r"__index_level_\d+__", name := field.name):
            cells = arrow_series(column, field.metadata)
            if name in categories and cells.dtype != pl.Enum:  # Parquet keeps a dictionary only of text
                levels = cells.drop_nulls().unique().sort()
                cells = categorical(levels, (cells.rank("dense") - 1))
            yield name, cells


def _check_size(rows: int, columns: int, packed: int, request: Request) -> None:
    limits.check_columns(columns, request.origin)
    if request.expected is None and 8 * rows * columns > max(limits.COLUMNAR_GRACE, limits.PACKING_RATIO * packed):
        raise InputError(
            f"{request.origin} unpacks to {rows:,} rows, over {limits.PACKING_RATIO} times its size. "
            "If that is meant, load it as a data frame in Python."
        )


def _parquet_tables(source: Any, request: Request) -> Iterator[Any]:
    file = pyarrow.parquet.ParquetFile(source)
    rows, columns = file.metadata.num_rows, len(file.schema_arrow)
    _check_size(rows, columns, source.size(), request)
    if request.expected is None or not rows:
        yield file.read()
    else:
        yield from (pyarrow.Table.from_batches([batch]) for batch in file.iter_batches(1 + _BATCH_CELLS // columns))


def _feather_tables(source: Any, request: Request) -> Iterator[Any]:
    file, batches, rows = pyarrow.ipc.open_file(source), [], 0
    for batch in map(file.get_batch, range(file.num_record_batches)):
        _check_size(rows := rows + batch.num_rows, batch.num_columns, source.size(), request)
        if request.expected is None:
            batches.append(batch)
        else:
            yield pyarrow.Table.from_batches([batch])
    if batches or not rows:
        yield pyarrow.Table.from_batches(batches, file.schema)


def read_arrow_file(source: str | bytes, parquet: bool, request: Request) -> Iterator[Cells]:
    """From a path, or the file's bytes. New rows come in batches."""
    try:
        with pyarrow.OSFile(source) if isinstance(source, str) else pyarrow.BufferReader(source) as opened:
            start = 1
            for table in (_parquet_tables if parquet else _feather_tables)(opened, request):
                yield cells_of(
                    arrow_columns(table, start - 1), request.origin, np.arange(start, start := start + len(table))
                )
    except InputError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # a damaged file raises many types
        raise InputError(
            f"{request.origin} is not a {'Parquet' if parquet else 'Feather'} file that can be read: {quote(error)}."
        ) from None
