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
from nearkin.tables.cells import Array, Cells, as_text, counted, listing, name_words, quote
from nearkin.tables.columns import Column, Kind
from nearkin.tables.frames import own_columns
from nearkin.tables.gaps import without_gaps
from nearkin.tables.identifiers import is_padded
from nearkin.tables.sources import read_cells
from nearkin.tables.table import Table, type_table

_ONE_NUMBER = re.compile(r"([^\d.,(-]*)(-?\d+(?:[.,]\d+)?)([^\d)]*)")
_CODE_NAME = re.compile(r"\b(?:zip|zipcode|post ?code|postal|plz|code)\b")
_MOST_DECIMALS = 9
_FEW_VALUES, _ENOUGH_ROWS = 5, 20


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
        hours = column.kind == "date" and filled.guessing < 2
        filled = filled._replace(error=24 * filled.error, guessing=24 * filled.guessing) if hours else filled
        unit = " hours" if hours else " days" * (column.kind == "date")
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


def _read(cells: Cells, spelt: pl.DataFrame, options: ColumnOptions) -> Table:
    """A mean of codes is no code, so they are categories here."""
    chosen = choose_columns(cells, options)
    table = type_table(cells, options, chosen.kinds, chosen.ignored)
    codes: dict[str, Kind] = {
        name: "category"
        for name in (column.name for column in table.columns if column.kind == "number")
        if name not in chosen.kinds and (is_padded(spelt[name]) or _CODE_NAME.search(name_words(name)))
    }
    return type_table(cells, options, chosen.kinds | codes, chosen.ignored) if codes else table


def _kinds_of_row(table: Table, columns: list[Column]) -> dict[str, Array]:
    """The columns of few values, with -1 for a gap."""
    few = (c for c in columns if len(np.unique(table.values[c.name][:200])) <= _FEW_VALUES + 1)
    codes = {c.name: np.unique(table.values[c.name], return_inverse=True)[1] for c in few}
    return {
        name: np.where(table.has_value(name), each, -1) for name, each in codes.items() if each.max() <= _FEW_VALUES
    }


def _meaning_none(known: Array, gaps: Array, kinds: dict[str, Array]) -> tuple[str, Array] | None:
    """If most gaps are in kinds of row that never have a value there: the column that shows it, and those gaps."""
    for name, kind in kinds.items() if min(known.sum(), gaps.sum()) >= _ENOUGH_ROWS else ():
        never = gaps & (kind >= 0) & ~np.isin(kind, kind[known])
        if 2 * never.sum() > gaps.sum():
            return name, never
    return None


def filled_table(source: Any, options: ColumnOptions, notes: list[str], typed: bool) -> pl.DataFrame:
    """If `typed`, a column of numbers that a text file spells plainly comes as numbers."""
    cells = read_cells(source, options)
    spelt, rows = cells.spelt(cells.frame.columns), len(cells.lines)
    table = _read(cells, spelt, options)
    given = {column.name: column for column in spelt} | own_columns(source, spelt)
    columns = [
        column
        for column in table.columns
        if column.name in table.values
        and column.missing < rows
        and (_is_fillable(column) or 0 < len(column.levels) < rows / 2)
    ]
    wanted = [at for at, column in enumerate(columns) if column.missing and _is_fillable(column)]
    notes += table.notes
    if not wanted:
        notes.append("There is no gap that can be filled.")
    elif len(columns) < 2:
        raise InputError(f"{cells.origin} has no other column to fill {quote(columns[0].name)} from.")
    else:
        usable, kinds = table.usable(columns), _kinds_of_row(table, columns)
        results = impute(feature_values(table, (*columns,)), tuple(len(column.levels) for column in columns), wanted)
        for column, filled in zip((columns[at] for at in wanted), results, strict=True):
            name, known = column.name, table.has_value(column.name)
            gaps = _gaps(table, column, spelt[name]) & usable
            if found := _meaning_none(known, gaps, kinds):
                gaps, other = gaps & ~found[1], quote(found[0])
                notes.append(
                    f"Gaps stay in {quote(name)} where {other} shows that none applies. To fill them, ignore {other}."
                )
            if gaps.any():
                values = _written(given[name], column, table.values[name], filled.values[gaps[~known]])
                places = np.where(gaps, rows + gaps.cumsum() - 1, np.arange(rows))
                given[name] = pl.concat([given[name], values]).gather(places)
                notes.append(_report(column, int(gaps.sum()), filled))
        if empty := int((~usable).sum()):
            notes.append(f"Gaps stay in {counted(empty, 'row')} with nothing to go by{cells.where(~usable)}.")
    if left := [c.name for c in table.columns if c.missing and not (_is_fillable(c) and c.missing < rows)]:
        notes.append(f"Gaps stay in {listing(left)}: IDs, text, lists and columns of one value are not guessed.")
    styles = {c.name: c.style for c in table.columns if c.kind == "number" and typed and cells.place == "line"}
    return pl.DataFrame([_as_numbers(each, styles[name]) if name in styles else each for name, each in given.items()])


def _as_numbers(cells: pl.Series, style: str | None) -> pl.Series:
    """Unless some have a leading zero, a thousands mark or a unit."""
    decimal, thousands = (",", ".") if style == "comma" else (".", ",")
    if cells.dtype != pl.String or (text := as_text(cells)).str.contains(rf"^0\d|[{thousands}]").any():
        return cells
    text = text.str.replace(decimal, ".", literal=True)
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
    frame = filled_table(table, settings, notes, typed=True)
    warn(notes)
    return frame
