"""Finds where a table starts in a grid: its header, and the titles and units around that."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables.cells import Array, Request, listing, name_key
from nearkin.tables.dates import like_date, read_dates
from nearkin.tables.gaps import without_gaps
from nearkin.tables.grid import Grid, Row, filled
from nearkin.tables.numbers import like_number, read_numbers

HEAD_ROWS, _TITLES = 200, 50  # rows looked at
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?:in )?(?:.{0,8}[%°$€£¥²³µ].{0,8}|(?!n/a)[a-z]{1,4}\d?/[a-z]{1,4}\d?"
    r"|[kcmdgn]?(?:m[23]?|g|l|s|wh?|pa|hz|j|v|a|n)"
    r"|[cfkht]|in|ft|oz|lb|mi|mp[gh]|hp|min|hr|yr|deg[cf]?|pp[mb]|[br]pm|mmhg|k?cal|db|bar|psi|pc|pt|usd|eur|gbp|chf"
    r"|(?:year|month|week|day|hour|minute|second|point|count|unit|dollar|euro|degree|percent|score|[ymd./-]{8,10}))s?",
    re.I,
)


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


def _numbers_are_names(rows: list[list[str | None]], forms: Array, quantity: Array) -> bool:
    """Whether the first row's numbers name their columns, as wavelengths or years do. It takes two signs of three."""
    numbered = np.flatnonzero(quantity & (forms[0] == 1))[:200]
    if len(rows) < 5 or not len(numbered):
        return False
    cells = pl.Series([row[at] for row in rows for at in numbered], dtype=pl.String).str.replace(",", ".")
    numbers = cells.cast(pl.Float64, strict=False).to_numpy().reshape(len(rows), -1).clip(-1e300, 1e300)
    top, low, high = numbers[0], np.fmin.reduce(numbers[1:]), np.fmax.reduce(numbers[1:])
    far_from_columns = ((top < 2 * low - high) | (top > 2 * high - low)).mean() > 0.75
    whole_above_fractions = not (top % 1).any() and (numbers[1:] % 1 > 0).mean() > 0.8
    steps = np.diff(top)
    in_order = len(top) > 2 and ((steps > 0).all() or (steps < 0).all())
    in_order = in_order and (len(top) > 5 or np.allclose(steps, steps[0]) or far_from_columns)
    labels = [{row[at] for row in rows[1:]} for at in np.flatnonzero(~quantity & (forms[0] == 2))]
    new_label = any(len(below) <= len(rows) / 3 and not below & set(rows[0]) for below in labels)
    return sum(map(bool, (far_from_columns or whole_above_fractions, in_order, new_label))) >= 2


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
    if not recurring and _numbers_are_names(rows, forms, quantity):
        return True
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
    dashes = filled(row) > 1 and all(
        re.fullmatch(":?-{3,}:?|:-+:?|-+:", cell) for cell in row if cell
    )  # as in Markdown
    dashes = dashes or (len(cells) > 1 and set(row) == {"-", None})
    return dashes or (not (forms == 1).any() and 2 * units >= max(len(cells) - cells.count("-"), 1))


def _has_groups(row: Row) -> bool:
    """Whether a row could name groups of columns: a name is repeated, or stands for the empty cells after it."""
    return len(set(row) - {None}) < len(row)


def _under_groups(groups: Row, names: Row) -> list[str | None]:
    """A name that is empty, or occurs twice, takes that of its group."""
    counts, group, header = Counter(names), None, []
    for above, name in zip(groups, names, strict=True):
        group = above or group
        header.append(above if name is None else f"{group} {name}" if counts[name] > 1 and group else name)
    return header


class Layout(NamedTuple):
    start: int  # the first row of data
    header: list[str | None] | None
    width: int
    quantity: Array  # a mask of the columns that hold mostly numbers or dates
    notes: list[str]


def find_layout(grid: Grid, request: Request) -> Layout:
    if grid.frame.is_empty():
        raise InputError(f"{request.origin} is empty.")
    head = grid.take(slice(max(20, min(HEAD_ROWS, 200_000 // grid.frame.width))))
    rows = head.rows()
    used = [at for at, row in enumerate(rows) if filled(row)]
    if not used:
        raise InputError(f"{request.origin} is empty.")
    forms = _forms(rows)
    usual = sorted(filled(rows[at]) for at in used)[len(used) * 3 // 4]
    size = Counter(head.sizes[used[len(used) // 3 :]]).most_common(1)[0][0]

    def is_title(at: int) -> bool:
        short = head.sizes[at] < size - 1 or head.sizes[at] == 1 < size
        return short or 2 * filled(rows[at]) <= usual or (rows[at][0] or "").startswith("# ")

    def is_header(at: int) -> bool:
        below = [other for other in used if other >= at]
        return _looks_like_header([rows[other] for other in below], forms[below], request.expected is None)

    def is_second_header(at: int) -> bool:
        quantity = _quantities(forms[[other for other in used if other > at]])
        words = (forms[at] == 2) | np.array(
            [cell is None and bool(above) for cell, above in zip(rows[at], rows[at - 1], strict=True)]
        )
        return bool(quantity.sum() > 1 and words[quantity].all()) and not _holds_units(rows[at], forms[at], quantity)

    keys = {name_key(name) for name in request.expected or () if name}
    matches = {at: len(keys & {name_key(cell) for cell in rows[at] if cell}) if keys else 0 for at in used[:_TITLES]}
    top = max(matches, key=matches.__getitem__)
    named = request.reading.header
    if matches[top] and named is not False and (2 * matches[top] >= filled(rows[top]) or is_header(top)):
        named = True
    else:
        top = next((at for at in used[:_TITLES] if not is_title(at)), used[0])
        named = is_header(top) if named is None else named
        if not named:  # without a header, only a lone cell of text is surely a title
            lone = [at for at in used if at < top and filled(rows[at]) == 1 and forms[at, 0] == 2 and size > 2]
            top = next(at for at in used if at not in lone)
        elif top + 1 in used[:-2] and _has_groups(rows[top][:size]) and is_second_header(top + 1):
            top += 1
    skipped = [at for at in used if at < top]
    below = [at for at in used if at >= top + named]
    # Under a header of two rows, pandas gives the name of the index a row of its own.
    index_name = named and top - 1 in skipped and not rows[top][0] and below[1:] and filled(rows[below[0]]) == 1
    if index_name and rows[below[0]][0] and size > 2:
        skipped.append(below.pop(0))
        rows[top][0] = rows[skipped[-1]][0]
    quantity = _quantities(forms[below])
    if named and len(below) > 1 and _holds_units(rows[below[0]], forms[below[0]], _quantities(forms[below[1:]])):
        skipped.append(below.pop(0))
        quantity = _quantities(forms[below])
    notes = [f"Passed over titles or units on line {listing(head.lines[skipped].tolist())}."] if skipped else []
    start = max([top + named, *(at + 1 for at in skipped)])
    if not named:
        return Layout(start, None, int(size), quantity, notes)
    grouped = top - 1 in skipped and filled(rows[top - 1]) > 1 and head.sizes[top - 1] == head.sizes[top]
    header = (_under_groups(rows[top - 1], rows[top]) if grouped else rows[top])[: head.sizes[top]]
    if (
        size == len(header) + 1 > 2
        and all(rows[at][size - 1] for at in below)
        and len({rows[at][0] for at in below}) == len(below) > 1
    ):
        header = [None, *header]  # R leaves its row names unnamed
    return Layout(start, header, len(header), quantity, notes)
