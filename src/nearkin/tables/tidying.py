"""Applies a layout to a file's blocks: drops blank rows, repeated headers and totals, and reports ragged lines."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables.cells import Array, Cells, Request, as_text, counted, empty_cells, listing, name_key, tidy_names
from nearkin.tables.grid import Grid, Row, filled, join
from nearkin.tables.layout import Layout

_FOOTERS = 12  # rows looked at
_TOTAL = re.compile(
    r"(?:grand |sub-? ?)?totals?\b.{0,20}|(?:sum|summe|gesamt|average|mean|avg|count|totaal|totale):?", re.I
)


class _Tidier:
    """Applies one layout to each block of a file."""

    def __init__(self, layout: Layout, request: Request) -> None:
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
        is_label = others.n_unique() < len(others) and words[0] > 0 and filled(row) >= self._least
        return not is_label and (labels == (row[words[0]] or "").lower()).sum() == 1

    def without_footer(self, grid: Grid, notes: list[str]) -> Grid:
        """Drop the blank rows, totals and remarks that end the file."""
        used = np.flatnonzero(~_blank(grid))
        end, skipped = len(used), list[int]()
        tail = grid.take(used[-_FOOTERS:])
        for at, size in reversed(list(enumerate(tail.sizes))):
            row = tail.row(at)
            text = next(cell for cell in row if cell)
            apart = size < self._least or (end > 1 and used[end - 1] - used[end - 2] > 1) or self._layout.quantity[0]
            remark = (
                filled(row) == 1 < self._least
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
            ragged |= ~empty_cells(extra)
        lead = next((at for at, key in enumerate(self._header) if key), 0)
        is_text = frame[:, lead].dtype in (pl.String, pl.Categorical)
        starts = (frame[:, lead].cast(pl.String) if is_text else pl.Series([""])).str.strip_chars_start()
        initial = (self._layout.header or [None])[lead] or "#"
        suspect = starts.str.starts_with("#") | starts.str.contains(
            f"(?i)^(?:{pl.escape_regex(initial)}|sub-? ?total)\\s*$"
        )
        asides = self._asides(grid, np.flatnonzero(suspect.fill_null(False)), np.flatnonzero(~blank))
        asides = sorted(asides + _subtotals(starts))
        if asides:
            notes.append(
                f"Passed over repeated headers, subtotals or remarks on line {listing(grid.lines[asides].tolist())}."
            )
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
                    *(before.tolist() if [filled(r) for r in grid.take(before).rows()] == [1] != [self._least] else []),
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


def _subtotals(labels: pl.Series) -> list[int]:
    """The rows that a spreadsheet adds after each group, such as "East Total". One alone may be a real name."""
    if labels.str.ends_with(" Total").sum() < 2:
        return []
    closes_group = (labels == labels.forward_fill().shift(1) + " Total") & labels.is_unique()
    return closes_group.arg_true().to_list() if closes_group.sum() > 1 else []


def _blank(grid: Grid) -> Array:
    rows, columns = np.arange(len(grid.lines)), grid.frame.get_columns()
    for column in sorted(
        columns, key=lambda column: (column.null_count(), not column.dtype.is_numeric())
    ):  # few rows outlast the fullest column
        rows = rows[empty_cells(column if len(rows) == len(column) else column.gather(rows))]
        if not len(rows):
            break
    blank = np.zeros(len(grid.lines), bool)
    blank[rows] = True
    return blank


def tidy_blocks(
    grids: Iterable[Grid], layout: Layout, request: Request, separator: str | None = None, place: str = "line"
) -> Iterator[Cells]:
    """The table's cells, block by block, from the grids that follow the header."""
    blocks, notes = iter(grids), layout.notes.copy()
    grid, tidier, names = next(blocks), _Tidier(layout, request), tidy_names(layout.header or [None] * layout.width)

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
