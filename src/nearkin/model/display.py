"""Results as paragraphs and tables, which become text or HTML here alone. In either, the user's text stays text."""

import html
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from nearkin.inert import inert

_NUMERIC = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?%?( \(.*\))?|")
_WIDEST = 40  # characters of a cell


class Heading(NamedTuple):
    text: str


class Listing(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @staticmethod
    def of(frame: pl.DataFrame) -> "Listing":
        return Listing(frame.columns, frame.rows())

    def cells(self) -> tuple[list[list[str]], list[bool]]:
        """The header and rows as text, and which columns hold numbers."""
        lines = [[_shorten(inert(show(cell))) for cell in line] for line in (self.header, *self.rows)]
        return lines, [all(_NUMERIC.fullmatch(cell) for cell in column[1:]) for column in zip(*lines, strict=True)]


Block: TypeAlias = str | Heading | Listing


def _shorten(text: str) -> str:
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def show(value: Any, digits: int = 4) -> str:
    """A cell as a person would want to read it."""
    if isinstance(value, list):
        return ", ".join(map(show, value))
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def _width(text: str) -> int:
    return (
        len(text)
        if text.isascii()
        else sum((unicodedata.east_asian_width(c) in "WF") + 1 - bool(unicodedata.combining(c)) for c in text)
    )


def _text(block: Block) -> str:
    if not isinstance(block, Listing):
        return inert(block) if isinstance(block, str) else inert(block.text).upper()
    lines, numeric = block.cells()
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])

    def pad(cell: str, width: int, right: bool) -> str:
        return " " * (width - _width(cell)) + cell if right else cell + " " * (width - _width(cell))

    return "\n".join("  ".join(map(pad, line, widths, numeric)).rstrip() for line in lines)


def _html(block: Block) -> str:
    if not isinstance(block, Listing):
        return (
            f"<p>{html.escape(inert(block))}</p>"
            if isinstance(block, str)
            else f"<h3>{html.escape(inert(block.text))}</h3>"
        )
    (header, *rows), numeric = block.cells()

    def line(cells: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in numeric)
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            + "</tr>"
        )

    body = "".join(line(row, "td") for row in rows)
    return f'<div style="overflow-x:auto"><table><thead>{line(header, "th")}</thead><tbody>{body}</tbody></table></div>'


def as_text(blocks: Sequence[Block]) -> str:
    """Sentences follow one another line by line; a table or a heading stands apart."""
    gaps = ["\n" if isinstance(a, str) and isinstance(b, str) else "\n\n" for a, b in pairwise(blocks)]
    return "".join(_text(block) + gap for block, gap in zip(blocks, [*gaps, ""], strict=False))


class Shown:
    """A result that prints as text, and shows as HTML in a notebook."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading dollar signs in the user's text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, self.blocks()))}</div>'
