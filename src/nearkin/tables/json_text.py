"""JSON Lines, and JSON documents in the layouts that pandas and web services write."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, Request
from nearkin.tables.frames import cells_of, columns_of
from nearkin.tables.sheets import read_rows
from nearkin.tables.text import read_line

_BATCH_CELLS = 1 << 21


def _parsed(text: str) -> Any:
    """None for text that is no JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def _all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _read_lines(lines: Iterable[str], origin: str) -> Iterator[Cells]:
    records, numbers, cells = list[Any](), list[int](), 0
    for number, text in enumerate(lines, 1):
        if not text.strip():
            continue
        if not isinstance(record := _parsed(text), dict):
            raise InputError(
                f"{origin}, line {number} is not one whole JSON object. Put each row on a line of its own."
            )
        if cells > _BATCH_CELLS:
            yield cells_of(columns_of(records, origin), origin, numbers, "line")
            records, numbers, cells = [], [], 0
        records.append(record)
        numbers.append(number)
        cells += len(record) + 1
    yield cells_of(columns_of(records, origin), origin, numbers, "line")


def _read_document(document: Any, request: Request) -> Iterator[Cells]:
    origin = request.origin
    if isinstance(document, list):
        if _all(document, dict):
            return iter([cells_of(columns_of(document, origin), origin)])
        if _all(document, list):
            return read_rows(document, 1, request)
        raise InputError(f"{origin} is a JSON list, but not of rows. Make each item an object.")
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _read_document([document["columns"], *document["data"]], request)
    values = list(document.values())
    tables = [value for value in values if isinstance(value, list) and value and _all(value, dict)]
    if len(tables) == 1:  # such as {"status": "ok", "rows": [...]}
        return _read_document(tables[0], request)
    if _all(values, list):
        return iter([cells_of(document.items(), origin)])
    if not _all(values, dict):
        return _read_document([document], request)
    if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, values[0])):  # numbered rows
        return _read_document(values, request)
    rows = columns_of(values, origin)  # each column maps the rows' labels to its cells
    return iter([cells_of(zip(document, zip(*(cells for _, cells in rows), strict=True), strict=False), origin)])


def read_json(stream: IO[str], request: Request) -> Iterator[Cells]:
    text = stream.read(limits.LINE_CHARACTERS).removeprefix("\ufeff")
    first, _, rest = text.lstrip().partition("\n")
    if rest.strip() and isinstance(_parsed(first), dict):
        whole_lines = (text + read_line(stream, request.origin)).split("\n")
        following = iter(lambda: read_line(stream, request.origin), "")
        return _read_lines(chain(whole_lines[: -1 if not whole_lines[-1] else None], following), request.origin)
    text += stream.read(limits.JSON_CHARACTERS)
    if len(text) > limits.JSON_CHARACTERS:
        raise InputError(f"{request.origin} has over {limits.JSON_CHARACTERS:,} characters. Save it as JSON Lines.")
    try:
        return _read_document(json.loads(text), request)
    except json.JSONDecodeError as error:
        raise InputError(f"{request.origin}, line {error.lineno} is not valid JSON: {error.msg}. Mend it.") from None
    except RecursionError:
        raise InputError(f"{request.origin} is nested too deeply to be a table.") from None
