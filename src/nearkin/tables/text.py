"""Delimited text to grids of cells, a block at a time, with each record's line and true number of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, quote
from nearkin.tables.grid import Grid, Request, find_table
from nearkin.tables.numbers import read_numbers

BLOCK = 1 << 21  # characters
HEAD = 1 << 23  # bytes from which the encoding is judged
_SEPARATORS = "\t;|, "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_ARFF_NAME = re.compile(r"""^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.I | re.M)


class _Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None

    def records(self, lines: Iterable[str]) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, escapechar=self.escape, skipinitialspace=True
        )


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


def _rectangle(text: str, dialect: _Dialect, line: int) -> Grid | None:
    """The quick way, if each line is one well-formed record and all have the same number of cells."""
    if dialect.separator == " " or dialect.escape or not dialect.separator.isascii() or len(text) < 1 << 14:
        return None
    data = text.encode()
    lines = pl.read_lines(data).to_series()
    width, lengths = len(next(dialect.records([lines[0]]), [])), lines.str.len_bytes()
    if not 1 < width <= limits.COLUMNS or (lengths > limits.CELL_CHARACTERS).any():
        return None
    bare = lines  # without quoted parts, so that every separator counts
    if quoted := dialect.quote in text:
        mark, separator = dialect.quote, pl.escape_regex(dialect.separator)
        cell = f"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{separator}]*)"
        if not lines.str.contains(f"^{cell}(?:{separator}{cell})*$").all():
            return None
        bare = lines.str.replace_all(f"{mark}[^{mark}]*{mark}", "")

    def counts(some: pl.Series) -> pl.Series:
        return some.str.count_matches(dialect.separator, literal=True)

    total = counts(bare).sum() if quoted else np.count_nonzero(np.frombuffer(data, np.uint8) == ord(dialect.separator))
    if total != len(lines) * (width - 1):
        return None
    frame = pl.read_csv(
        data,
        has_header=False,
        separator=dialect.separator,
        quote_char=dialect.quote if quoted else None,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        truncate_ragged_lines=True,
    )
    # With the right total, no line is too long unless another is too short, and that one has no last cell.
    if len(frame) != len(lines) or (counts(bare.filter(frame[:, -1].is_null())) < width - 1).any():
        return None
    return Grid(frame, np.arange(line, line + len(frame)), np.full(len(frame), width))


def _unclosed() -> str:
    raise csv.Error


def _any_shape(text: str, rest: Iterator[str], dialect: _Dialect, line: int, origin: str) -> tuple[Grid, int]:
    """Also returns the lines read: a quoted cell may run on into `rest`."""
    count = text.count("\n") + (not text.endswith("\n"))
    reader, records, lines = dialect.records(chain(io.StringIO(text), rest, iter(_unclosed, ""))), list[list[str]](), []
    while (start := reader.line_num) < count:
        try:
            record = next(reader)
        except csv.Error:
            raise InputError(
                f"{origin}, line {line + start} has a quote that is never closed, or a cell of over "
                f"{limits.CELL_CHARACTERS:,} characters. Mend the line."
            ) from None
        if reader.line_num > start + 1 and any(_swallows_rows(cell, dialect, records) for cell in record):
            raise InputError(
                f"{origin}, line {line + start} has a quote that is not closed before the next row. Mend the line."
            )
        records.append(record)
        lines.append(line + start)
    sizes = np.array([len(record) for record in records], int)
    width = max(sizes.max(), 1)
    if width > limits.COLUMNS or width * len(records) > 50 * max(sizes.sum(), 1 << 20):
        raise InputError(
            f"{origin}, line {lines[sizes.argmax()]} has {width:,} cells, far more than its table can have."
        )
    columns = [[cell or None for cell in column] for column in zip_longest(*records)] or [[None] * len(records)]
    frame = pl.DataFrame(columns, dict.fromkeys(map(str, range(width)), pl.String), orient="col")
    return Grid(frame, np.array(lines), sizes.clip(1)), reader.line_num


def _swallows_rows(cell: str, dialect: _Dialect, records: list[list[str]]) -> bool:
    inner = [part for part in cell.split("\n")[1:] if part.strip()]
    width = len(records[-1]) if records else 0
    return (
        width > 1
        and bool(inner)
        and all(part.count(dialect.separator) >= width - 1 for part in inner[:3])
        and (width > 3 or len(inner) > 2)
    )


def _line(stream: IO[str], origin: str) -> str:
    line = stream.readline(limits.LINE_CHARACTERS)
    if len(line) == limits.LINE_CHARACTERS:
        raise InputError(f"{origin} has a line of over {limits.LINE_CHARACTERS:,} characters. Is it a table?")
    return line


def _grids(text: str, stream: IO[str], dialect: _Dialect, line: int, origin: str) -> Iterator[Grid]:
    while text:
        if "\0" in text:
            raise InputError(
                f"{origin} is not a text table: it holds NUL characters. If it is UTF-32, pass --encoding."
            )
        if grid := _rectangle(text, dialect, line):
            count = len(grid.lines)
        else:
            grid, count = _any_shape(text, iter(lambda: _line(stream, origin), ""), dialect, line, origin)
        yield grid
        line, text = line + count, stream.read(BLOCK) + _line(stream, origin)


def _arff(text: str, stream: IO[str], request: Request) -> Iterator[Cells]:
    declared, data = re.split(r"(?im)^\s*?@data.*\n?", text, maxsplit=1)
    if re.search(r"(?m)^\s*\{", data):
        raise InputError(
            f"{request.origin} is a sparse ARFF file, which is not supported. Save it as dense ARFF or CSV."
        )
    names = ",".join(
        "'" + "".join(name).replace("\\", "\\\\").replace("'", "\\'") + "'" for name in _ARFF_NAME.findall(declared)
    )
    line = text.count("\n", 0, len(text) - len(data))
    dialect = _Dialect(",", '"' if '"' in data and "'" not in data else "'", "\\")
    table = names.replace("'", dialect.quote) + "\n" + re.sub(r"(?m)^%.*", "", data)
    yield from find_table(_grids(table, stream, dialect, line, request.origin), request, ",")


def open_text(stream: "io.BufferedReader[Any]", request: Request) -> IO[str]:
    encoding = request.reading.encoding
    if encoding is None:
        head = stream.peek()
        head = (
            head[: len(head) - 4096].rpartition(b"\n")[0] + b"\n"
            if len(head) >= HEAD and b"\0" not in head[:4096]
            else head
        )
        guess = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        if guess is None:
            raise UnicodeError
        encoding = guess.encoding
    try:
        return io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(
            f"--encoding {quote(encoding)} is unknown. Use a name such as utf-8, gbk or shift_jis."
        ) from None


def read_text(stream: IO[str], request: Request) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    text = stream.read(BLOCK).removeprefix("\ufeff") + _line(stream, request.origin)
    if re.match(r"(?i)\s*(?:%.*\s*)*+@relation", text) and re.search(r"(?im)^\s*?@data", text):
        return _arff(text, stream, request)
    try:
        dialect = _choose_dialect(text, request)
    except csv.Error:
        raise InputError(f"{request.origin} has a cell of over {limits.CELL_CHARACTERS:,} characters.") from None
    return find_table(_grids(text, stream, dialect, 1, request.origin), request, dialect.separator)
