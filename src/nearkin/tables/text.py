"""Delimited text to grids of cells, a block at a time, with each record's line and true number of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.categories import text_dictionary
from nearkin.tables.cells import Array, Cells, Request, quote, tidy_names
from nearkin.tables.grid import Grid
from nearkin.tables.layout import Layout, find_layout
from nearkin.tables.numbers import MAYBE_GROUPED, read_numbers
from nearkin.tables.tidying import tidy_blocks

BLOCK = 1 << 21  # characters
_LONG_LINE = 10_000  # characters
_WORTH_POLARS = 1 << 14  # characters
_SAMPLE_CELLS = 20_000  # from which a long file's columns are taken for numbers
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_SEPARATORS = "\t;|, "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _without_drawing(line: str) -> str:
    """A line of a table drawn with bars: a database shell's rule is blank, and Markdown's escaped bar is quoted."""
    if re.fullmatch(r"\+?[-=]+(?:\+[-=]+)+\+?\s*", line):
        return "\n"
    if not (line.startswith("|") and "\\|" in line):
        return line
    cells = (cell.strip().replace("\\|", "|").replace('"', '""') for cell in re.split(r"(?<!\\)\|", line))
    return "|".join(f'"{cell}"' for cell in cells) + "\n"


class _Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    def records(self, lines: Iterable[str], strict: bool = False) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        elif self.separator == "|":
            lines = map(_without_drawing, lines)
        return csv.reader(lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True, strict=strict)


def _choose_dialect(text: str, request: Request) -> _Dialect:
    """The separator that gives most lines the same number of cells, and then most numbers."""
    lines = [line for line in text[: 1 << 18].split("\n")[:200] if line.strip()]
    head = "\n".join(lines)
    mark = (
        "'"
        if '"' not in head and len(re.findall(r"(?m)(?:^|[,;\t])'[^'\n]*'(?=[,;\t]|$)", head)) >= len(lines) / 2
        else '"'
    )
    if given := request.reading.separator:
        if len(separator := _SEPARATOR_NAMES.get(given, given)) != 1 or separator in "\"'\r\n":
            raise InputError(f"--separator takes one character, 'tab' or 'space', not {quote(given)}.")
        return _Dialect(separator, mark)

    present = [separator for separator in _SEPARATORS if separator in head]

    def merit(separator: str) -> tuple[float, float]:
        records = list(_Dialect(separator, mark).records(lines))
        size, count = Counter(map(len, records[::-1])).most_common(1)[0]
        if size == 1 or (separator == " " and count < 0.7 * len(lines)):
            return 0.0, 0.0
        if len(present) == 1:
            return count / len(lines), 0.0
        cells = pl.Series(list(islice(chain.from_iterable(records[-20:]), 2000)), dtype=pl.String).str.strip_chars()
        return count / len(lines), float(read_numbers(cells).any.sum()) / len(cells)

    merits = {separator: merit(separator) for separator in present}
    if " " in merits and not any(merits[other][0] > 0.5 for other in merits if other != " "):
        merits[" "] = (2 * merits[" "][0], 0.0)
    elif " " in merits and merits[" "][1] < 0.5:  # spaces lie within cells, unless they part mostly numbers
        del merits[" "]
    best = max(merits, key=merits.__getitem__, default=",")
    if lines and request.expected and lines[0].strip(' "') in request.expected:  # one column, which may hold anything
        return _Dialect("\t", mark)
    return _Dialect(best if merits.get(best, (0,))[0] else ",", mark)


def _parse(source: bytes | Path, skipped: int, types: Sequence[Any], dialect: _Dialect) -> pl.LazyFrame:
    schema = {str(at): kind for at, kind in enumerate(types)}
    marks: dict[str, Any] = {"separator": dialect.separator, "quote_char": dialect.quote}
    return pl.scan_csv(source, has_header=False, skip_lines=skipped, schema=schema, glob=False, **marks)


def _rectangle(source: bytes | Path, skipped: int, types: Sequence[Any], dialect: _Dialect, line: int) -> Grid | None:
    """The quick way, if each line after the first `skipped` is one well-formed record whose cells fit these types."""
    if dialect.separator == " " or not dialect.separator.isascii() or not 1 < len(types) <= limits.COLUMNS:
        return None
    mark, separator = dialect.quote, pl.escape_regex(dialect.separator)
    try:
        frame = _parse(source, skipped, types, dialect).collect()
    except pl.exceptions.PolarsError:
        return None
    words = {
        name: kind.categories.to_series() for name, kind in frame.schema.items() if isinstance(kind, pl.Categorical)
    }
    text = pl.concat([pl.Series([""]), *words.values(), *(column for column in frame if column.dtype == pl.String)])
    if text.str.contains_any(["\0", "\r", "\n"]).any() or (text.str.len_bytes() > limits.CELL_CHARACTERS).any():
        return None
    # Polars pads a short line, and is lax about stray quotes, so where either is possible the lines are looked at.
    sizes, unfinished = np.full(len(frame), len(types)), frame[:, -1].is_null()
    has_quotes = text.str.contains(mark, literal=True).any()
    if has_quotes or unfinished.any():
        lines = pl.read_lines(source, glob=False).to_series().slice(skipped)
        cell = f"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{separator}]*)"
        if len(lines) != len(frame) or (has_quotes and not lines.str.contains(f"^{cell}(?:{separator}{cell})*$").all()):
            return None
        bare = lines.filter(unfinished).str.replace_all(f"{mark}[^{mark}]*{mark}", "")
        sizes[unfinished.to_numpy()] = bare.str.count_matches(dialect.separator, literal=True) + 1
    with_digits = [frame[name].cast(pl.String) for name, found in words.items() if found.str.contains(r"\d").any()]
    return Grid(frame.with_columns(with_digits), np.arange(line, line + len(frame)), sizes)


def _unclosed() -> str:
    raise csv.Error


def _any_shape(text: str, rest: Iterator[str], dialect: _Dialect, line: int, origin: str) -> tuple[Grid, int]:
    """Also returns the lines read: a quoted cell may run on into `rest`."""
    count = text.count("\n") + (not text.endswith("\n"))
    read, records, lines = list[str](), list[list[str]](), []
    reader = dialect.records(read.append(each) or each for each in chain(io.StringIO(text), rest, iter(_unclosed, "")))  # type: ignore[func-returns-value]
    while (start := reader.line_num) < count:
        try:
            record = next(reader)
        except csv.Error:
            raise InputError(
                f"{origin}, line {line + start} has a quote that is never closed, or a cell of over "
                f"{limits.CELL_CHARACTERS:,} characters. Mend the line."
            ) from None
        if reader.line_num > start + 1 and _swallows_rows(read[start:], dialect):
            raise InputError(
                f"{origin}, line {line + start} has a quote that is not closed before the next row. Mend the line."
            )
        records.append(record)
        lines.append(line + start)
    sizes = np.array([len(record) for record in records], int)
    width = max(sizes.max(), 1)
    if width > limits.COLUMNS or limits.is_mostly_empty(width * len(records), sizes.sum()):
        raise InputError(
            f"{origin}, line {lines[sizes.argmax()]} has {width:,} cells, far more than its table can have."
        )
    columns = [[cell or None for cell in column] for column in zip_longest(*records)] or [[None] * len(records)]
    frame = pl.DataFrame(columns, dict.fromkeys(map(str, range(width)), pl.String), orient="col")
    return Grid(frame, np.array(lines), sizes.clip(1)), reader.line_num


def _swallows_rows(lines: list[str], dialect: _Dialect) -> bool:
    """For a record of several lines: whether a stray quote ran on until it met the opening quote of a later cell."""
    try:
        list(
            dialect.records(
                (
                    re.sub(f"{dialect.quote} +(?={re.escape(dialect.separator)}|$)", dialect.quote, line)
                    for line in lines
                ),
                strict=True,
            )
        )
    except csv.Error:
        return True
    return False


def read_line(stream: IO[str], origin: str) -> str:
    line = stream.readline(limits.LINE_CHARACTERS)
    if len(line) == limits.LINE_CHARACTERS:
        raise InputError(f"{origin} has a line of over {limits.LINE_CHARACTERS:,} characters. Is it a table?")
    return line


def _read_block(stream: IO[str], origin: str) -> str:
    """Each block costs a call for each column, so long lines get a larger one."""
    text = stream.read(BLOCK)
    if len(text) > _LONG_LINE * (text.count("\n") + 1):
        text += stream.read(8 * BLOCK)
    return text + read_line(stream, origin)


def _grids(text: str, stream: IO[str], dialect: _Dialect, line: int, origin: str) -> Iterator[Grid]:
    while text:
        if "\0" in text:  # some exports pad their cells with it
            text = re.sub(r"(?<=[^\0]{2})\0+(?=[\s,;|\"]|$)", "", text)
        if "\0" in text:
            raise InputError(
                f"{origin} is not a text table: it holds NUL characters. If it is UTF-32, pass --encoding."
            )
        width = len(next(dialect.records([text[: text.find("\n")][: limits.CELL_CHARACTERS]]), []))
        if len(text) > _WORTH_POLARS and (grid := _rectangle(text.encode(), 0, [pl.String] * width, dialect, line)):
            count = len(grid.lines)
        else:
            grid, count = _any_shape(text, iter(lambda: read_line(stream, origin), ""), dialect, line, origin)
        yield grid
        line, text = line + count, _read_block(stream, origin)


def _column_type(sample: pl.Series) -> Any:
    """By a column's first cells: numbers that can be read in one way only, a few repeated words, or any text."""
    cells = [cell for cell in sample.to_list() if cell]
    if cells and all(map(_WHOLE.fullmatch, cells)):
        return pl.Int64
    plain = cells and all(map(_DECIMAL.fullmatch, cells)) and not all(map(MAYBE_GROUPED.fullmatch, cells))
    words = len(set(cells)) < len(cells) / 4 and not re.search(r"\d", "".join(set(cells)))
    return pl.Float64 if plain else text_dictionary() if words else pl.String


def _read_directly(path: Path, head: Grid, layout: Layout, dialect: _Dialect, request: Request) -> Cells | None:
    """A long clean file in one pass, with its numbers parsed as they are read. None if it proves not to be clean."""
    sample = head.take(slice(layout.start, layout.start + 20 + _SAMPLE_CELLS // layout.width))
    if not len(sample.lines) or sample.frame.width != layout.width or request.reading.decimal == "comma":
        return None
    types, line = list(map(_column_type, sample.frame)), int(sample.lines[0])
    grid = _rectangle(path, line - 1, types, dialect, line)
    if grid is None or len(grid.lines) < len(head.lines) - layout.start:  # old Mac line ends make one long line
        return None
    places = {name: at for at, name in enumerate(tidy_names(layout.header or [None] * layout.width))}

    def reread(names: Sequence[str], lines: Array) -> pl.DataFrame:
        text = _parse(path, line - 1, [pl.String] * layout.width, dialect)
        return text.select(pl.nth(places[name]).alias(name) for name in names).collect()[lines - line]

    (cells,) = tidy_blocks([grid], layout, request, dialect.separator)
    return replace(cells, reread=reread)


def read_text(stream: IO[str], request: Request, path: Path | None) -> Iterator[Cells]:
    """`path` is the stream's file, if that is plain UTF-8."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    whole = path if path and request.expected is None and path.stat().st_size > BLOCK else None
    text = stream.read(BLOCK // 8) + read_line(stream, request.origin) if whole else _read_block(stream, request.origin)
    text = text.removeprefix("\ufeff")
    try:
        dialect = _choose_dialect(text, request)
    except csv.Error:
        raise InputError(f"{request.origin} has a cell of over {limits.CELL_CHARACTERS:,} characters.") from None
    grids = _grids(text or "\n", stream, dialect, 1, request.origin)
    layout = find_layout(head := next(grids), request)
    if whole and (cells := _read_directly(whole, head, layout, dialect, request)):
        return iter([cells])
    return tidy_blocks(chain([head.take(slice(layout.start, None))], grids), layout, request, dialect.separator)
