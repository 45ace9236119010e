"""Finds the table in a grid of text: its header, and the titles, units, totals and blank rows around it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.options import Reading
from nearkin.tables.cells import Array, Cells, as_text, counted, listing, name_key, tidy_names
from nearkin.tables.dates import like_date, read_dates
from nearkin.tables.gaps import without_gaps
from nearkin.tables.numbers import like_number, read_numbers

_HEAD, _TITLES, _FOOTERS = 200, 50, 12  # rows looked at
_TOTAL = re.compile(
    r"(?:grand |sub-? ?)?totals?\b.{0,20}|(?:sum|summe|gesamt|average|mean|avg|count|totaal|totale):?", re.I
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?:in )?(?:.{0,8}[%°$€£¥²³µ].{0,8}|(?!n/a)[a-z]{1,4}\d?/[a-z]{1,4}\d?"
    r"|[kcmdgn]?(?:m[23]?|g|l|s|wh?|pa|hz|j|v|a|n)"
    r"|[cfkht]|in|ft|oz|lb|mi|mp[gh]|hp|min|hr|yr|deg[cf]?|pp[mb]|[br]pm|mmhg|k?cal|db|bar|psi|pc|pt|usd|eur|gbp|chf"
    r"|(?:year|month|week|day|hour|minute|second|point|count|unit|dollar|euro|degree|percent|score|[ymd./-]{8,10}))s?",
    re.I,
)

Row: TypeAlias = Sequence[str | None]


class Grid(NamedTuple):
    """Consecutive records, padded to one width."""

    frame: pl.DataFrame
    lines: Array
    sizes: Array  # the cells that each record really had

    def take(self, rows: Array | slice) -> "Grid":
        return Grid(self.frame[rows], self.lines[rows], self.sizes[rows])

    def rows(self) -> list[list[str | None]]:
        return [[(cell or "").strip() or None for cell in row] for row in self.frame.iter_rows()]


class Request(NamedTuple):
    """What is being read. `expected` holds the training table's column names if these are new rows."""

    origin: str
    reading: Reading
    expected: Sequence[str] | None = None


def join(grids: Sequence[Grid]) -> Grid:
    frame = pl.concat([grid.frame for grid in grids], how="diagonal")
    return Grid(frame, np.concatenate([grid.lines for grid in grids]), np.concatenate([grid.sizes for grid in grids]))


def _filled(row: Row) -> int:
    return len(row) - row.count(None)


def _forms(rows: list[list[str | None]]) -> Array:
    """For each cell: 0 if it is missing, 1 if it is a number or a date, 2 if it is other text."""
    text = without_gaps(pl.Series([cell for row in rows for cell in row], dtype=pl.String))
    quantity = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    rest = text.filter(~quantity).drop_nulls().unique()
    for like, read in (like_number, read_numbers), (like_date, read_dates):
        if len(likely := rest.filter(like(rest))):
            quantity |= text.is_in(likely.filter(read(likely).any).implode()).fill_null(False)
    return np.where(text.is_null(), 0, np.where(quantity, 1, 2)).reshape(len(rows), -1)


def _quantities(forms: Array) -> Array:
    """The columns that hold mostly numbers or dates."""
    mostly: Array = (forms == 1).sum(axis=0) > 2 * (forms == 2).sum(axis=0)
    return mostly


def _looks_like_header(rows: list[list[str | None]], forms: Array, presumed: bool) -> bool:
    """Whether the first row is unlike those below it. With no sign either way, the answer is `presumed`."""
    top, quantity = rows[0], _quantities(forms[1:])
    if len(rows) == 1:
        return presumed and not (forms[0] == 1).any()
    names, values = int((quantity & (forms[0] == 2)).sum()), int((quantity & (forms[0] == 1)).sum())
    numbered = [int(cell) for cell in top if cell and re.fullmatch("[0-9]{1,4}", cell)]
    counting = len(numbered) > 2 and set(np.diff(numbered)) == {1} and (numbered[0] == 0 or numbered[0] > 1800)
    if counting and not any(row[-len(numbered) :] == top[-len(numbered) :] for row in rows[1:]):
        return True
    recurring = 0
    for column in np.flatnonzero(~quantity & (forms[0] > 0)):
        below = Counter(row[column] for row in rows[1:])
        recurring += below[top[column]] > 1
    if (
        names
        and len(set(top)) == len(top)
        and not recurring
        and all(re.fullmatch(r"\D.*|\d{1,4}", c or "_") for c in top)
    ):
        return names > 1 or values < 2  # some columns may be named by numbers, but one bad cell makes no header
    return names > values + recurring if names or values else presumed and not recurring


def _holds_units(row: Row, forms: Array, quantity: Array) -> bool:
    """Whether a row has units where the rows below have numbers. Other words there are bad cells in a row of data."""
    cells = [cell for cell, wanted in zip(row, quantity, strict=True) if wanted and cell]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells if cell != "-")
    dashes = len(cells) > 1 and set(row) == {"-", None}
    return dashes or (not (forms == 1).any() and 2 * units >= max(len(cells) - cells.count("-"), 1))


class _Layout(NamedTuple):
    start: int  # the first row of data
    header: list[str | None] | None
    width: int
    quantity: Array


def _find_layout(grid: Grid, request: Request, notes: list[str]) -> _Layout:
    head = grid.take(slice(max(20, min(_HEAD, 200_000 // grid.frame.width))))
    rows = head.rows()
    used = [at for at, row in enumerate(rows) if _filled(row)]
    if not used:
        raise InputError(f"{request.origin} is empty.")
    forms = _forms(rows)
    usual = sorted(_filled(rows[at]) for at in used)[len(used) * 3 // 4]
    size = Counter(head.sizes[used[len(used) // 3 :]]).most_common(1)[0][0]

    def is_title(at: int) -> bool:
        short = head.sizes[at] < size - 1 or head.sizes[at] == 1 < size
        return short or 2 * _filled(rows[at]) <= usual or (rows[at][0] or "").startswith("# ")

    def is_header(at: int) -> bool:
        below = [other for other in used if other >= at]
        return _looks_like_header([rows[other] for other in below], forms[below], request.expected is None)

    keys = {name_key(name) for name in request.expected or () if name}
    matches = {at: len(keys & {name_key(cell) for cell in rows[at] if cell}) if keys else 0 for at in used[:_TITLES]}
    top = max(matches, key=matches.__getitem__)
    named = request.reading.header
    if matches[top] and named is not False and (2 * matches[top] >= _filled(rows[top]) or is_header(top)):
        named = True
    else:
        top = next((at for at in used[:_TITLES] if not is_title(at)), used[0])
        named = is_header(top) if named is None else named
        if not named:  # without a header, only a lone cell of text is surely a title
            lone = [at for at in used if at < top and _filled(rows[at]) == 1 and forms[at, 0] == 2 and size > 2]
            top = next(at for at in used if at not in lone)
    skipped = [at for at in used if at < top]
    below = [at for at in used if at >= top + named]
    quantity = _quantities(forms[below])
    if named and len(below) > 1 and _holds_units(rows[below[0]], forms[below[0]], _quantities(forms[below[1:]])):
        skipped.append(below.pop(0))
        quantity = _quantities(forms[below])
    if skipped:
        notes.append(f"Passed over titles or units on line {listing(head.lines[skipped].tolist())}.")
    start = max([top + named, *(at + 1 for at in skipped)])
    if not named:
        return _Layout(start, None, int(size), quantity)
    header = rows[top][: head.sizes[top]]
    if (
        size == len(header) + 1 > 2
        and all(rows[at][size - 1] for at in below)
        and len({rows[at][0] for at in below}) == len(below) > 1
    ):
        header = [None, *header]  # R leaves its row names unnamed
    return _Layout(start, header, len(header), quantity)


class _Tidier:
    """Applies one layout to each block of a file."""

    def __init__(self, layout: _Layout, request: Request) -> None:
        self._layout, self._request = layout, request
        self._header = [name_key(cell or "") for cell in layout.header or ()]
        # Rows may stop before a header's empty last names.
        self._least = max((at + 1 for at, key in enumerate(self._header) if key), default=layout.width)

    def _is_header(self, row: Row) -> bool:
        return bool(self._header) and [name_key(cell or "") for cell in row[: len(self._header)]] == self._header

    def _is_total(self, row: Row, body: Grid) -> bool:
        words = [at for at, cell in enumerate(row) if cell and not re.search(r"\d|^-$", cell)]
        if len(words) != 1 or not _TOTAL.fullmatch(row[words[0]] or ""):
            return False
        labels = as_text(body.frame[:, words[0]]).str.to_lowercase()
        others = labels.filter(~labels.str.contains(f"^(?:{_TOTAL.pattern})$"))
        # A real category may be called "average", but then it lies among other repeating labels, in a full row.
        is_label = others.n_unique() < len(others) and words[0] > 0 and _filled(row) >= self._least
        return not is_label and (labels == (row[words[0]] or "").lower()).sum() == 1

    def without_footer(self, grid: Grid, notes: list[str]) -> Grid:
        """Drop the blank rows, totals and remarks that end the file."""
        used = np.flatnonzero(~_blank(grid))
        end, skipped = len(used), list[int]()
        tail = grid.take(used[-_FOOTERS:])
        for row, size in reversed(list(zip(tail.rows(), tail.sizes, strict=True))):
            text = next(cell for cell in row if cell)
            apart = size < self._least or (end > 1 and used[end - 1] - used[end - 2] > 1) or self._layout.quantity[0]
            remark = (
                _filled(row) == 1 < self._least
                and row[0]
                and apart
                and re.search(r"[^\W\d]{2}.*[\s:]|\s[^\W\d]{4}|^#", text)
            )
            if end == 1 or not (remark or self._is_total(row, grid)):
                break
            end -= 1
            skipped.insert(0, int(grid.lines[used[end]]))
        if skipped:
            notes.append(f"Passed over totals or remarks on line {listing(skipped)}.")
        return grid.take(slice(used[end - 1] + 1 if end else len(grid.lines)))

    def tidy(self, grid: Grid, notes: list[str]) -> tuple[pl.DataFrame, Array]:
        width, new = self._layout.width, self._request.expected is not None
        frame = grid.frame.with_columns(pl.lit(None, pl.String).alias(str(at)) for at in range(grid.frame.width, width))
        ragged, blank = grid.sizes < self._least, _blank(grid)
        for extra in frame.get_columns()[width:]:
            ragged |= as_text(extra).is_not_null().to_numpy()
        lead = next((at for at, key in enumerate(self._header) if key), 0)
        starts = frame[:, lead].str.strip_chars_start()
        initial = (self._layout.header or [None])[lead] or "#"
        suspect = starts.str.starts_with("#") | starts.str.contains(
            f"(?i)^(?:{pl.escape_regex(initial)}|sub-? ?total)\\s*$"
        )
        asides = self._asides(grid, np.flatnonzero(suspect.fill_null(False)), np.flatnonzero(~blank))
        if asides:
            notes.append(f"Passed over repeated headers or remarks on line {listing(grid.lines[asides].tolist())}.")
        # A spreadsheet's empty row among new rows keeps its place, so that answers line up with the sheet.
        drop = blank & ragged if new else blank
        drop[asides] = True
        ragged &= ~drop
        if ragged.any():
            self._report(grid.take(np.flatnonzero(ragged)), notes)
            if new:
                frame = frame.select(pl.when(~pl.Series(ragged)).then(pl.all()))
            else:
                drop |= ragged
        frame = frame[:, :width]
        return (frame.filter(~drop), grid.lines[~drop]) if drop.any() else (frame, grid.lines)

    def _asides(self, grid: Grid, suspects: Array, used: Array) -> list[int]:
        asides = []
        for at, row in zip(suspects.tolist(), grid.take(suspects).rows(), strict=True):
            if self._is_header(row):
                before = used[: np.searchsorted(used, at)][-1:]
                asides += [
                    *(
                        before.tolist()
                        if [_filled(r) for r in grid.take(before).rows()] == [1] != [self._least]
                        else []
                    ),
                    at,
                ]
            elif re.match(r"#\s|sub-? ?total$", row[0] or "", re.I) or (
                (row[0] or "").startswith("#") and grid.sizes[at] == 1 < self._least
            ):
                asides.append(at)
        return asides

    def _report(self, bad: Grid, notes: list[str]) -> None:
        if self._request.reading.skip_bad_lines:
            notes.append(f"Passed over line {listing(bad.lines.tolist())}, with a wrong number of cells.")
            return
        more = f" So has line {listing(bad.lines[1:].tolist())}." if len(bad.lines) > 1 else ""
        raise InputError(
            f"{self._request.origin}, line {bad.lines[0]} has a wrong number of cells: {bad.sizes[0]}, where the table "
            f"has {counted(self._least, 'column')}.{more} Mend the line, or pass --skip-bad-lines or --separator."
        )


def _blank(grid: Grid) -> Array:
    rows, columns = np.arange(len(grid.lines)), grid.frame.get_columns()
    for column in sorted(columns, key=pl.Series.null_count):  # few rows outlast the fullest column
        rows = rows[as_text(column if len(rows) == len(column) else column.gather(rows)).is_null().to_numpy()]
        if not len(rows):
            break
    blank = np.zeros(len(grid.lines), bool)
    blank[rows] = True
    return blank


def find_table(
    grids: Iterable[Grid], request: Request, separator: str | None = None, place: str = "line"
) -> Iterator[Cells]:
    """The table's cells, block by block."""
    blocks, notes = iter(grids), list[str]()
    grid = next(blocks, None)
    if grid is None or grid.frame.is_empty():
        raise InputError(f"{request.origin} is empty.")
    layout = _find_layout(grid, request, notes)
    tidier, names = _Tidier(layout, request), tidy_names(layout.header or [None] * layout.width)
    grid = grid.take(slice(layout.start, None))

    def cells(part: Grid) -> Cells:
        frame, lines = tidier.tidy(part, notes)
        frame.columns = names
        said = notes.copy()
        notes.clear()
        return Cells(request.origin, frame, lines, layout.header is not None, place, separator, said)

    for following in blocks:  # a block's last rows wait, in case they are the footer
        used = np.flatnonzero(~_blank(grid))
        cut = int(used[-_FOOTERS]) if len(used) > _FOOTERS else 0
        if cut:
            yield cells(grid.take(slice(cut)))
        grid = join([grid.take(slice(cut, None)), following])
    yield cells(tidier.without_footer(grid, notes))
