"""What is known about a column, and the reading of its cells by that knowledge."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.threads import spread
from nearkin.errors import InputError
from nearkin.options import Reading
from nearkin.tables.cells import Array, Cells, as_text, counted, first, quote
from nearkin.tables.dates import native_dates, read_dates, show_date
from nearkin.tables.gaps import without_gaps
from nearkin.tables.numbers import read_numbers, show_number

Kind: TypeAlias = Literal["number", "category", "date", "id", "text", "constant"]
MEASURED = "number", "category", "date"
_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}\.\d{3})")


@dataclass(frozen=True)
class Column:
    """Values are float64 with NaN for numbers and dates, and int32 numbers of `levels` for categories."""

    name: str
    kind: Kind
    missing: int = 0
    levels: tuple[str, ...] = ()
    cased: bool = False  # levels can differ by case alone
    unit: str = ""
    style: str | None = None  # the decimal mark, or the order of day and month, if the cells showed it
    low: float = 0.0
    high: float = 0.0

    def show(self, value: float) -> str | None:
        if self.kind == "category":
            return self.levels[int(value)] if value >= 0 else None
        return None if math.isnan(value) else show_date(value) if self.kind == "date" else show_number(value)

    def written(self, values: Array) -> pl.Series:
        """Many values as text."""
        distinct, places = np.unique(values, return_inverse=True)
        return pl.Series([self.show(value) for value in distinct.tolist()], dtype=pl.String).gather(places)


class Quantities(NamedTuple):
    """A column read as numbers or dates. `bad` marks the cells that hold something else."""

    values: Array
    bad: Array
    unit: str = ""
    style: str | None = None
    doubt: str | None = None  # why the values cannot be trusted, should the column be used as this kind


def _plain_numbers(cells: pl.Series) -> Array | None:
    if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return None
    for part in [cells.head(64), cells] if len(cells) > 1000 else [cells]:  # words show in the first cells
        if (cast := part.cast(pl.Float64, strict=False)).null_count() != part.null_count():
            return None
    return None if np.isinf(values := cast.to_numpy()).any() else values


def _means_a_point(cells: pl.Series, plain: Array, given: str | None) -> bool:
    """Whether a plain column shows on its own that no point in it is a thousands mark."""
    if given == "point" or cells.dtype != pl.String:
        return True
    head = list(filter(None, cells.head(1000).to_list()))
    if given is None and not all(map(_GROUPED.fullmatch, head)):
        return True
    return "." not in "".join(head) and not (plain != plain.round())[~np.isnan(plain)].any()


class Parser:
    """Reads columns of one table as numbers or dates."""

    def __init__(self, cells: Cells, reading: Reading) -> None:
        self.cells, self._reading, self.notes = cells, reading, cells.notes.copy()

    @functools.cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the whole table's first rows show."""
        head = self.cells.frame.head(1 + 100_000 // self.cells.frame.width)
        text = pl.concat(column for column in head if column.dtype == pl.String).str.strip_chars()
        return read_numbers(text.filter(text.str.contains("[.,]")).unique()).mark()

    def _presumed_mark(self, known: Column | None, dotted: bool) -> str | None:
        """For a column whose own cells do not show it. `known` is the column in training."""
        trained, separator = known.style if known else None, self.cells.separator
        if self._file_mark or separator == ";":
            return self._file_mark or trained
        return "point" if trained != "comma" and (dotted or separator == ",") else None

    @functools.cached_property
    def plain(self) -> dict[str, Array]:
        """The columns in which every cell is empty or a finite number as programs write it, cast on all cores."""
        frame = self.cells.frame
        found = spread(_plain_numbers, frame.get_columns(), usable_cores() if len(frame) > 10_000 else 1)
        return {name: values for name, values in zip(frame.columns, found, strict=True) if values is not None}

    def numbers(self, name: str, known: Column | None = None) -> Quantities:
        cells, given = self.cells.frame[name], self._reading.decimal
        if (plain := self.plain.get(name)) is not None:
            if _means_a_point(cells, plain, given):
                return Quantities(plain, np.zeros(len(cells), bool))
            if given is None and self._presumed_mark(known, dotted=True) == "point":
                return Quantities(plain, np.zeros(len(cells), bool), style="point")
        text = without_gaps(as_text(cells))
        found = read_numbers(text)
        mark, doubt = given or found.mark(), None
        if mark is None and found.ambiguous.any():
            cell = first(found.ambiguous)
            mark = self._presumed_mark(known, dotted="." in text[cell])
            if mark is None:
                doubt = (
                    f"{self.cells.at(cell, name)}: {quote(text[cell])} can be {show_number(found.point[cell])} or "
                    f"{show_number(found.comma[cell])}. Pass --decimal point or --decimal comma."
                )
            elif (taken := found.comma if mark == "comma" else found.point)[cell] >= 1000 and mark == "comma":
                self.notes.append(f"{quote(name)} follows the file's decimal commas: {text[cell]} is {taken[cell]:g}.")
        values = found.comma if mark == "comma" else found.point
        if not given:  # a cell that can be read in one way only is read that way
            values = values.fill_null(found.point).fill_null(found.comma)
        units = found.unit.filter(values.is_not_null()).drop_nulls().rename("unit").value_counts().sort("count", "unit")
        unit = units["unit"][-1] if len(units) else ""
        other = (found.unit != unit).fill_null(False) & values.is_not_null()
        if other.sum() > max(1, len(text) // 50):
            cell = first(other)
            doubt = (
                f"{self.cells.at(cell, name)}: {quote(text[cell])} is not in {quote(unit)}, as other cells are. "
                "Use one unit."
            )
            other = other & False
        elif unit and units["count"][-1] == 1 < values.count() - 1 and not unit.endswith(("%", "$", "€", "£")):
            other, unit = found.unit.is_not_null(), ""  # a slip such as "12a" is no unit
        bare = values.filter(found.unit.is_null()).drop_nulls()
        if unit == "%" and bare.is_between(0, 1, "none").any() and (bare <= 1).all() and (values > 1).any():
            where = self.cells.at(first(found.unit.is_null() & values.is_between(0, 1, "none")), name)
            doubt = f"{where} looks like a fraction, but other cells are in percent. Write them all one way."
        values = values.set(other, None)
        return Quantities(values.to_numpy(), (values.is_null() & text.is_not_null()).to_numpy(), unit, mark, doubt)

    def dates(self, name: str, known: Column | None = None) -> Quantities:
        cells = self.cells.frame[name]
        if (native := native_dates(cells)) is not None:
            return Quantities(native.to_numpy(), np.zeros(len(cells), bool))
        text = without_gaps(as_text(cells))
        distinct = text.unique(maintain_order=True)
        found = read_dates(distinct)
        day_first = found.dmy.is_not_null() & found.mdy.is_null()
        month_first = found.mdy.is_not_null() & found.dmy.is_null()
        order, doubt = self._reading.dates, None
        if order is None and day_first.any() != month_first.any():
            order = "dmy" if day_first.any() else "mdy"
        style = order or (known.style if known and not day_first.any() else None)
        if style is None and found.ambiguous.any():
            cell = distinct[first(found.ambiguous)]
            doubt = (
                f"{self.cells.at(first(text == cell), name)}: the column does not show whether {quote(cell)} has the "
                "day or the month first. Pass --dates dmy or --dates mdy."
            )
        elif order is None and found.ambiguous.any():
            self.notes.append(
                f"{quote(name)} does not show its order of day and month, so it is read as {style}, as before."
            )
        days = found.mdy if style == "mdy" else found.dmy if style else found.dmy.fill_null(found.mdy)
        values = text.replace_strict(distinct, days, return_dtype=pl.Float64) if text.count() else text.cast(pl.Float64)
        return Quantities(values.to_numpy(), (values.is_null() & text.is_not_null()).to_numpy(), "", style, doubt)

    def accept(self, name: str, kind: Kind, found: Quantities, notes: list[str]) -> Array:
        """The values, once it is settled that the column is of this kind."""
        if found.doubt:
            raise InputError(found.doubt)
        if found.bad.any():
            rows = np.flatnonzero(found.bad)
            more = f", as do {counted(len(rows) - 1, 'more cell')}{self.cells.where(rows[1:])}"
            notes.append(f"{self.complaint(name, kind, found)}, and counts as missing{more if len(rows) > 1 else ''}.")
        return found.values

    def complaint(self, name: str, kind: Kind, found: Quantities) -> str:
        row = first(found.bad)
        return f"{self.cells.at(row, name)}: {quote(self.cells.frame[name][row])} is not a {kind}"
