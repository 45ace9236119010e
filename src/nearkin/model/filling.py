"""Fills a table's gaps, and leaves every other cell as it is."""

import re
from typing import Any, Unpack

import numpy as np
import polars as pl

from nearkin.errors import InputError, warn
from nearkin.learn.imputation import Filled, impute
from nearkin.model.display import format_cell
from nearkin.model.inspection import choose_columns
from nearkin.model.preparing import feature_values
from nearkin.options import ColumnKeywords, ColumnOptions, documented
from nearkin.tables.cells import Array, Cells, as_text, counted, listing, quote
from nearkin.tables.columns import Column
from nearkin.tables.gaps import without_gaps
from nearkin.tables.sources import read_cells
from nearkin.tables.table import Table, type_table

_ONE_NUMBER = re.compile(r"([^\d.,(-]*)(-?\d+(?:[.,]\d+)?)([^\d)]*)")
_MOST_DECIMALS = 9


def _is_fillable(column: Column) -> bool:
    """Beside a lone level, as in a column of ticks, an empty cell is an answer."""
    return column.kind in ("number", "date") or (column.kind == "category" and len(column.levels) > 1)


def _decimals(known: Array) -> int | None:
    """How many the column is written with, unless it has all that a float holds."""
    some = known[:: 1 + len(known) // 500]
    return next((count for count in range(_MOST_DECIMALS) if (some.round(count) == some).all()), None)


def _respelt(example: str, of: float, value: float, decimals: int | None, comma: bool) -> str:
    """The value as a cell that holds `of` is written, such as "23,4 kmpl". That cell itself if it is more intricate."""
    parts = _ONE_NUMBER.fullmatch(example)
    if not parts or float(parts[2].replace(",", ".")) != of or (value < 0 and parts[1]):
        return example
    number = repr(value) if decimals is None else f"{value + 0.0:.{decimals}f}"
    return parts[1] + number.replace(".", "," if comma else ".") + parts[3]


def _written(cells: pl.Series, column: Column, values: Array, filled: Array) -> pl.Series:
    """Values in the column's own type and spelling, which each takes from the real cell that is nearest to it."""
    known = np.flatnonzero(values >= 0 if column.is_coded else ~np.isnan(values))
    if column.is_coded and cells.dtype == pl.String:
        return column.written(filled)
    decimals = _decimals(values[known])
    filled = filled if decimals is None or column.kind != "number" else filled.round(decimals)
    if column.kind == "number" and cells.dtype.is_numeric():
        return pl.Series(filled).cast(cells.dtype)
    known = known[np.argsort(values[known], kind="stable")]
    nearest = known[np.searchsorted(values[known][1:] / 2 + values[known][:-1] / 2, filled)]
    if column.kind != "number" or cells.dtype != pl.String:
        return cells.gather(nearest)
    examples = zip(as_text(cells.gather(nearest)), values[nearest].tolist(), filled.tolist(), strict=True)
    return pl.Series([_respelt(*each, decimals, column.style == "comma") for each in examples], dtype=pl.String)


def _report(column: Column, count: int, filled: Filled) -> str:
    start = f"Filled {counted(count, 'gap')} in {quote(column.name)}."
    if filled.hidden < 5:
        return f"{start} It has too few values to say how well."
    if column.is_coded:
        score = f"{1 - filled.error:.0%} were right, against {1 - filled.guessing:.0%} for the commonest value"
    else:
        unit = " days" if column.kind == "date" else ""
        score = (
            f"the RMSE was {format_cell(filled.error, 3)}{unit}, against {format_cell(filled.guessing, 3)} for the mean"
        )
    return f"{start} Of {filled.hidden} cells hidden as a test, {score}."


def _gaps(table: Table, column: Column, cells: pl.Series) -> Array:
    """A cell that could not be read is no gap: it holds something."""
    gaps = ~table.has_value(column.name)
    if column.is_coded or cells.dtype.is_temporal():
        return gaps
    gaps[gaps] = without_gaps(as_text(cells.filter(gaps))).is_null().to_numpy()
    return gaps


def filled_table(cells: Cells, options: ColumnOptions, notes: list[str], typed: bool) -> pl.DataFrame:
    """If `typed`, a column of numbers that a text file spells plainly comes as numbers."""
    chosen = choose_columns(cells, options)
    table = type_table(cells, options, chosen.kinds, chosen.ignored)
    frame, rows = cells.spelt(cells.frame.columns), len(cells.lines)
    columns = [
        column
        for column in table.columns
        if column.name in table.values
        and column.missing < rows
        and (_is_fillable(column) or 0 < len(column.levels) < rows / 2)
    ]
    wanted = [at for at, column in enumerate(columns) if column.missing and _is_fillable(column)]
    notes += table.notes
    if wanted and len(columns) < 2:
        raise InputError(f"{cells.origin} has no other column to fill {quote(columns[0].name)} from.")
    n_levels = tuple(len(column.levels) for column in columns)
    changed, usable = {}, table.usable(columns) if columns else np.ones(rows, bool)
    for at, filled in zip(
        wanted, impute(feature_values(table, (*columns,)), n_levels, wanted) if wanted else (), strict=True
    ):
        column, own = columns[at], frame[columns[at].name]
        gaps = _gaps(table, column, own) & usable
        if gaps.any():
            values = _written(
                own, column, table.values[column.name], filled.values[gaps[~table.has_value(column.name)]]
            )
            places = np.where(gaps, rows + gaps.cumsum() - 1, np.arange(rows))
            changed[column.name] = pl.concat([own, values]).gather(places)
            notes.append(_report(column, int(gaps.sum()), filled))
    if left := [c.name for c in table.columns if c.missing and not (_is_fillable(c) and c.missing < rows)]:
        notes.append(f"Gaps stay in {listing(left)}: IDs, text, lists and columns of one value are not guessed.")
    if wanted and not usable.all():
        notes.append(
            f"Gaps stay in {counted(int((~usable).sum()), 'row')} with nothing to go by{cells.where(~usable)}."
        )
    frame = pl.DataFrame([changed.get(column.name, column) for column in frame])
    numbers = [column.name for column in table.columns if column.kind == "number" and column.style != "comma"]
    return (
        frame.with_columns(_as_numbers(frame[name]) for name in numbers) if typed and cells.place == "line" else frame
    )


def _as_numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String or (text := as_text(cells)).str.contains(r"^0\d").any():
        return cells
    casts = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((cast for cast in casts if cast.null_count() == text.null_count()), cells)


@documented(ColumnOptions)
def fill(table: Any, **options: Unpack[ColumnKeywords]) -> pl.DataFrame:
    """The table with its gaps filled from the nearest rows. Warnings say how well that does on cells hidden as a test.

    >>> fill({"x": [1, 2, 3, 4, 5, 6, 7], "y": [2, 4, 6, None, 10, 12, 14]})["y"][3]
    8

    Args:
        table: A path, or a pandas, Polars or Arrow table.
    """
    settings, notes = ColumnOptions.named(options), list[str]()
    frame = filled_table(read_cells(table, settings), settings, notes, typed=True)
    warn(notes)
    return frame
