"""Reads a column's cells as numbers or as dates, by what the column, its file and the options show."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.options import ReadOptions
from nearkin.tables import units
from nearkin.tables.cells import Array, Cells, as_text, counted, first, quote
from nearkin.tables.columns import Column, Kind
from nearkin.tables.dates import (
    days_from_numbers,
    latest_year,
    may_have_year_first,
    native_dates,
    read_dates,
    year_last,
)
from nearkin.tables.durations import HOURS, MINUTES, read_clocks
from nearkin.tables.gaps import without_gaps
from nearkin.tables.numbers import MAYBE_GROUPED, read_numbers, show_number

_WIDE = 50  # columns


class ParsedColumn(NamedTuple):
    """A column read as numbers or dates. `bad` marks the cells that hold something else."""

    values: Array
    bad: Array
    unit: str = ""
    style: str | None = None
    ambiguity: str | None = None  # an option must settle this before the values can be used
    conflict: str | None = None  # why the values cannot be compared with one another
    bounds: Array | None = None  # a mask of the cells such as <0.5
    notes: tuple[str, ...] = ()  # to be said if the values are used


def _plain_numbers(cells: pl.Series) -> Array | None:
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    if cells.dtype != pl.String:
        return None
    for part in [cells.head(64), cells] if len(cells) > 1000 else [cells]:  # words show in the first cells
        if (cast := part.cast(pl.Float64, strict=False)).null_count() != part.null_count():
            return None
    return None if np.isinf(values := cast.to_numpy()).any() else values


def _plain_columns(frame: pl.DataFrame) -> Iterator[tuple[str, Array]]:
    """Of a wide table, the columns that `_plain_numbers` accepts, found together. Any others are left to it."""
    for dtype in (pl.Float64, pl.String) if frame.width > max(len(frame) / 10, _WIDE) and len(frame) else ():
        if columns := [column for column in frame.get_columns() if column.dtype == dtype]:
            cells = pl.concat(columns, rechunk=True)
            values = (numbers := cells.cast(pl.Float64, strict=False)).to_numpy().reshape(len(columns), -1)
            bad = (numbers.is_null() & cells.is_not_null()).to_numpy().reshape(values.shape) | np.isinf(values)
            yield from ((columns[at].name, values[at]) for at in np.flatnonzero(~bad.any(axis=1)))


def _means_a_point(cells: pl.Series, plain: Array, given: str | None) -> bool:
    """Whether a plain column of text shows on its own that no point in it is a thousands mark."""
    if given == "point":
        return True
    head = list(filter(None, cells.head(1000).to_list()))
    if given is None and not all(map(MAYBE_GROUPED.fullmatch, head)):
        return True
    return "." not in "".join(head) and not (plain != plain.round())[~np.isnan(plain)].any()


def _nearer(column: Column, readings: tuple[Array, Array]) -> int:
    """Which of two readings of new cells lies fewer times outside training's range."""
    sizes = [max(float(np.median(np.abs(values[~np.isnan(values)]))), 1e-300) for values in readings]
    low, high = max(column.low, 1e-300), max(column.high, -column.low, 1e-300)
    return int(np.argmin([max(low / size, size / high, 1) for size in sizes]))


class Parser:
    """`known` is the column in training, if these are new rows."""

    def __init__(self, cells: Cells, reading: ReadOptions, tolerant: bool = False) -> None:
        """If `tolerant`, a column that is in doubt is only noted, so that the others can be inspected."""
        self.cells, self._reading, self.tolerant = cells, reading, tolerant
        self._plain: dict[str, Array | None] = {}

    def for_all_columns(self) -> Self:
        """Does ahead of time what is quicker for many columns at once."""
        self._plain |= _plain_columns(self.cells.frame)
        return self

    @functools.cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the whole table's first rows show, unless points serve both purposes there."""
        head = self.cells.frame.head(1 + 100_000 // self.cells.frame.width)
        text = pl.concat([pl.Series([""]), *(column for column in head if column.dtype == pl.String)]).str.strip_chars()
        parses = read_numbers(marked := text.filter(text.str.contains("[.,]")).unique())
        mark = "point" if self.cells.reread and pl.Float64 in head.dtypes else parses.mark()
        points_group = (parses.point.is_null() & parses.comma.is_not_null() & marked.str.contains(r"\.")).any()
        return None if mark == "point" and points_group and self.cells.separator == ";" else mark

    def _presumed_mark(self, known: Column | None, pointed: bool) -> str | None:
        """For a column whose own cells do not show it. `pointed` cells have a point, or a dollar or pound sign."""
        trained, separator = known.style if known and known.style in ("point", "comma") else None, self.cells.separator
        if self._file_mark or separator == ";":
            return self._file_mark or trained
        return "point" if trained == "point" or (trained is None and (pointed or separator == ",")) else None

    def plain(self, name: str) -> Array | None:
        """The column's values, if it holds numbers, or cells that are all empty or numbers as programs write them."""
        if name not in self._plain:
            self._plain[name] = _plain_numbers(self.cells.frame[name])
        return self._plain[name]

    def numbers(self, name: str, known: Column | None = None) -> ParsedColumn:
        cells, given, plain = self.cells.frame[name], self._reading.decimal, self.plain(name)
        fine = np.zeros(len(cells), bool)
        if cells.dtype in (pl.Duration, pl.Time):
            seconds = cells.cast(pl.Duration("ns")) if cells.dtype == pl.Time else cells
            return self._from_seconds(name, seconds.dt.total_seconds(fractional=True).to_numpy(), fine, known, None)
        if cells.dtype.is_temporal():
            return ParsedColumn(np.full(len(cells), np.nan), cells.is_not_null().to_numpy())
        if plain is None:
            return self._written_numbers(name, known)
        if cells.dtype != pl.String:
            infinite = np.isinf(plain)
            found = ParsedColumn(np.where(infinite, np.nan, plain) if infinite.any() else plain, infinite)
        elif _means_a_point(cells, plain, given):
            found = ParsedColumn(plain, fine)
        elif given is None and self._presumed_mark(known, pointed=True) == "point":
            found = ParsedColumn(plain, fine, style="point")
        else:
            return self._written_numbers(name, known)
        if known and known.unit:
            return self._in_known_unit(name, found, units.Amounts(found.values, np.full(len(cells), "", object)), known)
        return found

    def durations(self, name: str, known: Column | None = None) -> ParsedColumn:
        text = without_gaps(as_text(self.cells.frame[name]))
        clocks = read_clocks(text, name)
        style = known.style if known and known.style in (MINUTES, HOURS) else clocks.style()
        if style is None and known and not np.isnan(clocks.by_hours).all():
            per_second = units.ratio("s", units.plain_unit(known.unit) or units.last_word(known.name)) or 1
            style = (HOURS, MINUTES)[_nearer(known, (clocks.by_hours * per_second, clocks.by_minutes * per_second))]
        seconds = clocks.by_minutes if style == MINUTES else clocks.by_hours
        return self._from_seconds(name, seconds, np.isnan(seconds) & text.is_not_null().to_numpy(), known, style)

    def _from_seconds(
        self, name: str, seconds: Array, bad: Array, known: Column | None, style: str | None
    ) -> ParsedColumn:
        found = ParsedColumn(seconds, bad, "s", style)
        if known is None or not (known.unit or units.is_time(units.last_word(known.name))):
            return found
        return self._in_known_unit(name, found, units.Amounts(seconds, np.full(len(seconds), "s", object)), known)

    def _written_numbers(self, name: str, known: Column | None) -> ParsedColumn:
        text, given = without_gaps(as_text(self.cells.frame[name])), self._reading.decimal
        timed = known is None or units.is_time(units.plain_unit(known.unit) or units.last_word(known.name))
        if timed and 2 * text.str.contains(":", literal=True).sum() > text.count():
            return self.durations(name, known)
        parts, ambiguity, notes = read_numbers(text), None, []
        mark = given or parts.mark()
        if mark is None and parts.ambiguous.any():
            cell = first(parts.ambiguous)
            mark = self._presumed_mark(known, pointed="." in text[cell] or parts.money[cell] in ("$", "£"))
            if mark is None:
                ambiguity = (
                    f"{self.cells.at(cell, name)}: {quote(text[cell])} can be {show_number(parts.point[cell])} or "
                    f"{show_number(parts.comma[cell])}. Pass --decimal point or --decimal comma."
                )
            elif mark == "comma" and parts.comma[cell] >= 1000:
                notes.append(f"{quote(name)} follows the file's decimal commas: {text[cell]} is {parts.comma[cell]:g}.")
        values = parts.comma if mark == "comma" else parts.point
        if not given:  # a cell that can be read in one way only is read that way
            values = values.fill_null(parts.point).fill_null(parts.comma)
        read = values.is_not_null()
        money, suffixes = (
            _plain_units(labels.zip_with(read, pl.Series([""]))) for labels in (parts.money, parts.suffix)
        )
        amounts, bounds = units.split_money(values.to_numpy(), money, suffixes), (parts.bound & read).to_numpy()
        if bounds.any():
            notes.append(
                f"In {quote(name)}, a mark is passed over in {counted(bounds.sum(), 'cell')}, such as "
                f"{quote(text[first(bounds)])}."
            )
        found = ParsedColumn(
            amounts.values, (~read & text.is_not_null()).to_numpy(), "", mark, ambiguity, None, bounds, (*notes,)
        )
        return self._in_known_unit(name, found, amounts, known) if known else self._in_own_unit(name, found, amounts)

    def _in_own_unit(self, name: str, found: ParsedColumn, written: units.Amounts) -> ParsedColumn:
        (values, labels), unit = units.in_one_unit(written, name)
        known = ~np.isnan(values)
        bare, other, conflict = known & (labels == ""), (labels != "") & (labels != unit), None
        if other.sum() > max(1, len(values) // 50):
            row = first(other)
            conflict = f"{self._cell(row, name)} is not in {quote(unit)}, as other cells are"
            other = np.zeros_like(other)
        elif (
            (labels == unit).sum() == 1 < bare.sum()
            and unit
            and not (unit in ("%", units.last_word(name)) or units.is_money(unit))
        ):
            other, unit = labels != "", ""  # a slip such as "12a" is no unit
        fractions = bare & (values > 0) & (values < 1)
        if unit == "%" and fractions.any() and (values[bare] <= 1).all() and (values > 1).any():
            conflict = f"{self._cell(first(fractions), name)} looks like a fraction, but other cells are in percent"
        notes = found.notes + self._conversion(name, written.values, values, unit)
        return found._replace(
            values=np.where(other, np.nan, values), bad=found.bad | other, unit=unit, conflict=conflict, notes=notes
        )

    def _in_known_unit(self, name: str, found: ParsedColumn, written: units.Amounts, known: Column) -> ParsedColumn:
        """A unit that cannot be brought to training's is refused: to pass over it would be a silent misreading."""
        unit, named = units.plain_unit(known.unit), units.last_word(known.name)
        given = set(written.units) - {""}
        goal = unit or (named if any(units.ratio(each, named) for each in given) else "")
        values, labels = units.converted(written, goal) if goal or known.high >= 1e5 or "m" not in given else written
        bare = (written.units == "") & ~np.isnan(values)
        money = np.isin(labels, [label for label in set(labels) if units.is_money(label)])
        if units.is_money(unit):
            values, labels = units.converted(units.Amounts(values, labels), "")
        elif not unit and (size := units.magnitude(named)) and money.any():  # $50M in "revenue ($M)"
            values = np.where(money, values / (1, size)[_nearer(known, (values[money], values[money] / size))], values)
        elif (size := units.magnitude(unit)) and bare.any() and _nearer(known, (values[bare], values[bare] / size)):
            values[bare] /= size  # training wrote 40K, and these say 40000
        elif unit == "%" and not given and known.low > 1 and (np.abs(values[bare]) <= 1).all():
            values *= 100
        elif not unit and -1 <= known.low <= known.high <= 1:
            values = np.where(labels == "%", values / 100, values)  # training wrote shares as fractions
        for label in sorted(set(labels) - {"", goal}):
            if goal or not (label == "%" or units.is_money(label)):
                theirs = f"is in {quote(goal)}" if goal else "names no unit"
                raise InputError(
                    f"{self._cell(first(labels == label), name)} is in {quote(label)}, but training {theirs}. "
                    "Convert it, and write only the number."
                )
        return found._replace(
            values=values, unit=unit, notes=found.notes + self._conversion(name, written.values, values, goal)
        )

    def _cell(self, row: int, name: str) -> str:
        return f"{self.cells.at(row, name)}: {quote(as_text(self.cells.frame[name][row : row + 1])[0])}"

    def _conversion(self, name: str, written: Array, values: Array, unit: str) -> tuple[str, ...]:
        if not (changed := np.abs(written - values) > 0).any():
            return ()
        return (f"{self._cell(row := first(changed), name)} is taken as {f'{values[row]:.6g} {unit}'.strip()}.",)

    def dates(self, name: str, known: Column | None = None) -> ParsedColumn:
        cells = self.cells.frame[name]
        if (native := native_dates(cells)) is not None:
            return ParsedColumn(native, np.zeros(len(cells), bool))
        if (plain := self.plain(name)) is not None:
            days = days_from_numbers(plain)
            return ParsedColumn(days, np.isnan(days) & ~np.isnan(plain))
        text = without_gaps(as_text(cells))
        distinct = text.unique(maintain_order=True)
        order, ambiguity, notes = self._reading.dates, None, []
        year_first = (order or (known and known.style)) == "ymd" and (year_last(distinct) != distinct).any()
        latest = functools.partial(latest_year, name, (known.low + known.high) / 2 if known else None)
        found = read_dates(year_last(distinct) if year_first else distinct, latest)
        day_first = found.dmy.is_not_null() & found.mdy.is_null()
        month_first = found.mdy.is_not_null() & found.dmy.is_null()
        order = "ymd" if year_first else None if order == "ymd" else order
        if order is None and day_first.any() != month_first.any():
            order = "dmy" if day_first.any() else "mdy"
        style = order or (known.style if known and known.style != "ymd" and not day_first.any() else None)
        if style is None and found.ambiguous.any():
            cell = distinct[first(found.ambiguous)]
            ambiguity = (
                f"{self.cells.at(first(text == cell), name)}: the column does not show whether {quote(cell)} has the "
                "day or the month first. Pass --dates dmy or --dates mdy."
            )
        elif order is None and found.ambiguous.any():
            notes.append(
                f"{quote(name)} does not show its order of day and month, so it is read as {style}, as before."
            )
        read = found.mdy if style == "mdy" else found.dmy if style else found.dmy.fill_null(found.mdy)
        if not (self._reading.dates or known) and may_have_year_first(distinct, read):
            ambiguity = (
                f"{self._cell(first(text.is_not_null()), name)} may have the year first. Pass --dates ymd, dmy or mdy."
            )
        read = read.fill_null(
            pl.Series(days_from_numbers(distinct.cast(pl.Float64, strict=False).to_numpy()), nan_to_null=True)
        )
        values = text.replace_strict(distinct, read, return_dtype=pl.Float64) if text.count() else text.cast(pl.Float64)
        bad = (values.is_null() & text.is_not_null()).to_numpy()
        return ParsedColumn(values.to_numpy(), bad, "", style, ambiguity, notes=(*notes,))

    def accept(self, name: str, kind: Kind, found: ParsedColumn, notes: list[str]) -> Array:
        """The values, once it is settled that the column is of this kind."""
        if found.ambiguity:
            raise InputError(found.ambiguity)
        if found.conflict:
            raise InputError(f"{found.conflict}. Write them all one way.")
        notes += found.notes
        if found.bad.any():
            rows = np.flatnonzero(found.bad)
            more = f", as do {counted(len(rows) - 1, 'more cell')}{self.cells.where(rows[1:])}"
            notes.append(f"{self.complaint(name, kind, found)}, and counts as missing{more if len(rows) > 1 else ''}.")
        return found.values

    def complaint(self, name: str, kind: Kind, found: ParsedColumn) -> str:
        return f"{self._cell(first(found.bad), name)} is not a {kind}"


def _plain_units(written: pl.Series) -> Array:
    spellings = written.fill_null("").unique()
    places = written.fill_null("").cast(pl.Enum(spellings)).to_physical().to_numpy()
    labels: Array = np.array(list(map(units.plain_unit, spellings)), object)[places]
    return labels
