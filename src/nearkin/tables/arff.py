"""Weka's ARFF, dense or sparse, with each column of the type that it declares."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, counted, first, quote
from nearkin.tables.frames import cells_of

START = re.compile(r"(?i)\s*(?:%.*\s*)*+@relation")
_BATCH_CELLS = 1 << 20
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_WEIGHT = re.compile(r"(?<=.)[,\s]\s*\{\s*[\d.eE+-]+\s*\}$")
_BY_COMMAS, _BY_SPACES = (re.compile(rf"{_QUOTED}|{bare}") for bare in (r"[^,\s](?:[^,\t]*[^,\s])?", r"[^,\s]+"))
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's letters for the parts of a date, and the C library's. Longer runs come first.
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM?": "%m", "dd?": "%d", "EEEE": "%A", "E+": "%a"}
_DATE_PARTS |= {"HH?": "%H", "hh?": "%I", "mm?": "%M", "ss?": "%S", "S+": "%3f", "a": "%p", "[XZ]+": "%#z"}


class _Attribute(NamedTuple):
    name: str
    kind: str  # number, category, date or text
    levels: tuple[str, ...] = ()
    pattern: str = ""


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _values(text: str, count: int | None = None) -> list[str | None]:
    """Commas, tabs and spaces all part values, but a bare value may hold spaces where commas part the right number."""
    tokens = _BY_COMMAS.findall(text)
    if len(tokens) < (count or 2):
        tokens = _BY_SPACES.findall(text)
    return [None if token == "?" else _unquoted(token) for token in tokens]


def _date_pattern(java: str) -> str:
    def translate(found: re.Match[str]) -> str:
        return next(
            (ours for theirs, ours in _DATE_PARTS.items() if re.fullmatch(theirs, found[0])), found[0].strip("'")
        )

    return re.sub("|".join(["'[^']*'", *_DATE_PARTS]), translate, java or "yyyy-MM-dd'T'HH:mm:ss")


def _attribute(text: str, where: str) -> _Attribute:
    declared = _ATTRIBUTE.fullmatch(text)
    name, kind = (_unquoted(declared[1]), declared[2]) if declared else ("", "")
    if kind.startswith("{") and kind.endswith("}"):
        return _Attribute(name, "category", tuple(dict.fromkeys(filter(None, _values(kind[1:-1])))))
    word, rest = re.split(r"\b", f"{kind} ", maxsplit=2)[1:] if kind[:1].isalpha() else ("", "")
    if word.lower() == "date":
        return _Attribute(name, "date", pattern=_date_pattern(_unquoted(rest.strip())))
    if word.lower() not in ("numeric", "real", "integer", "string"):
        raise InputError(f"{where} does not declare a numeric, string, date or {{nominal}} attribute. Mend the line.")
    return _Attribute(name, "text" if word.lower() == "string" else "number")


def _row(text: str, attributes: list[_Attribute], where: str) -> list[str | None]:
    if not text.startswith("{"):
        if len(row := _values(text, len(attributes))) != len(attributes):
            raise InputError(
                f"{where} has {counted(len(row), 'value')}, where {len(attributes):,} are declared. Mend it."
            )
        return row
    row = [
        attribute.levels[0] if attribute.levels else "0" if attribute.kind == "number" else None
        for attribute in attributes
    ]
    tokens = _BY_SPACES.findall(text[1:-1])
    for place, token in zip(tokens[::2], [*tokens[1::2], ""], strict=False):
        if not (token and place.isdecimal() and int(place[:9]) < len(row)):
            raise InputError(f"{where} is not a sparse row of declared attributes. Mend the line.")
        row[int(place)] = None if token == "?" else _unquoted(token)
    return row


def _typed(cells: Cells, name: str, attribute: _Attribute) -> pl.Series:
    text = typed = cells.frame[name].cast(pl.String)
    if attribute.kind == "number":
        whole = text.cast(pl.Int64, strict=False)
        typed = whole if whole.null_count() == text.null_count() else text.cast(pl.Float64, strict=False)
    elif attribute.kind == "category":
        typed = text.cast(pl.Enum(attribute.levels), strict=False)
    elif attribute.kind == "date":
        try:
            is_day = "%y" in attribute.pattern.lower()
            typed = text.str.strptime(pl.Datetime if is_day else pl.Time, attribute.pattern, strict=False)
        except pl.exceptions.PolarsError:
            return text  # Polars lacks this pattern, so the cells are read as any text is
    if (bad := typed.is_null() & text.is_not_null()).any():
        row = first(bad)
        raise InputError(
            f"{cells.at(row, name)}: {quote(text[row])} does not fit the attribute's declaration. Mend it."
        )
    return typed


def read_arff(lines: Iterable[str], origin: str) -> Iterator[Cells]:
    bare = (_BEFORE_COMMENT.match(line)[0] if "%" in line else line for line in lines)  # type: ignore[index]
    numbered, attributes = ((number, text) for number, line in enumerate(bare, 1) if (text := line.strip())), []
    for number, text in islice(numbered, 1, None):
        if text.lower().startswith("@data"):
            break
        attributes.append(_attribute(text, f"{origin}, line {number}"))
        limits.check_columns(len(attributes), origin)
    size, cells_made, characters = 1 + _BATCH_CELLS // (len(attributes) + 1), 0, 0
    while (batch := list(islice(numbered, size))) or not cells_made:
        cells_made, characters = (
            cells_made + size * len(attributes) + 1,
            characters + sum(len(text) for _, text in batch),
        )
        if limits.is_mostly_empty(cells_made, characters):
            raise InputError(f"{origin} is too sparse to be held as a table. Search it with nearkin.Index.")
        plain = [_WEIGHT.sub("", text) if text.endswith("}") else text for _, text in batch]
        rows = [
            _row(text, attributes, f"{origin}, line {number}") for (number, _), text in zip(batch, plain, strict=True)
        ]
        columns = ((attribute.name, [row[at] for row in rows]) for at, attribute in enumerate(attributes))
        cells = cells_of(columns, origin, [number for number, _ in batch], "line")
        typed = [_typed(cells, *pair) for pair in zip(cells.frame.columns, attributes, strict=True)]
        weighted = plain != [text for _, text in batch]
        yield replace(
            cells, frame=pl.DataFrame(typed), notes=["The rows' weights are not used: each counts once."] * weighted
        )
