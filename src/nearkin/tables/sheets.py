"""Finds the table in rows of typed cells, such as a spreadsheet's. Its numbers and dates never pass through text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, Request
from nearkin.tables.declared import cell_text, series_of
from nearkin.tables.grid import Grid
from nearkin.tables.layout import HEAD_ROWS, find_layout
from nearkin.tables.tidying import tidy_blocks


def _typed(cells: Sequence[Any]) -> pl.Series:
    """A sheet has no integers, so a column of whole numbers is made one."""
    series = series_of(cells)
    whole = series.dtype == pl.Float64 and ((series == series.round()) & (series.abs() < 2**53)).all()
    return series.cast(pl.Int64) if whole else series


def read_rows(rows: Sequence[Sequence[Any]], first_line: int, request: Request) -> Iterator[Cells]:
    """An empty cell is None or ""."""
    width = max(map(len, rows), default=0)
    limits.check_columns(width, request.origin)
    if limits.is_mostly_empty(width * len(rows), sum(map(len, rows))):
        raise InputError(f"The rows of {request.origin} differ too much in length to be a table.")
    cleaned = ([None if cell == "" else cell for cell in column] for column in zip_longest(*rows))
    columns = [column for column in cleaned if column.count(None) < len(column)]
    lines = np.arange(len(rows)) + first_line

    def grid(series: list[pl.Series], span: slice) -> Grid:
        frame = pl.DataFrame({str(at): column for at, column in enumerate(series)})
        return Grid(frame, lines[span], np.full(len(frame), frame.width))

    head = [pl.Series(list(map(cell_text, column[:HEAD_ROWS])), dtype=pl.String) for column in columns]
    layout = find_layout(grid(head, slice(HEAD_ROWS)), request)
    body = grid([_typed(column[layout.start :]) for column in columns], slice(layout.start, None))
    (cells,) = tidy_blocks([body], layout, request, place="row")
    if len(cells.lines) < len(body.lines):  # a label such as "Total" may have made its column text
        kept = (cells.lines - first_line).tolist()
        retyped = (
            _typed([column[row] for row in kept]).alias(found.name)
            for found, column in zip(cells.frame, columns, strict=False)
            if found.dtype == pl.String
        )
        cells = replace(cells, frame=cells.frame.with_columns(retyped))
    yield cells
