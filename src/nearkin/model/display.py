"""Results as paragraphs and tables, which become text or HTML here alone. In either, the user's text stays text."""

import html
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from nearkin.controls import escape_controls

_NUMERIC = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?%?( \(.*\))?|")
_WIDEST = 40  # characters of a cell


class Heading(NamedTuple):
    text: str


class TableBlock(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @staticmethod
    def of(frame: pl.DataFrame) -> TableBlock:
        return TableBlock(frame.columns, frame.rows())

    def cells(self) -> tuple[list[list[str]], list[bool]]:
        """The header and rows as text, and which columns hold numbers."""
        lines = [[_shorten(escape_controls(format_cell(cell))) for cell in line] for line in (self.header, *self.rows)]
        return lines, [all(_NUMERIC.fullmatch(cell) for cell in column[1:]) for column in zip(*lines, strict=True)]


type Block = str | Heading | TableBlock


def _shorten(text: str) -> str:
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def format_cell(value: Any, digits: int = 4) -> str:
    """A cell as a person would want to read it."""
    if isinstance(value, list):
        return ", ".join(map(format_cell, value))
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
    if not isinstance(block, TableBlock):
        return escape_controls(block) if isinstance(block, str) else escape_controls(block.text).upper()
    lines, numeric = block.cells()
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])

    def pad(cell: str, width: int, right: bool) -> str:
        return " " * (width - _width(cell)) + cell if right else cell + " " * (width - _width(cell))

    return "\n".join("  ".join(map(pad, line, widths, numeric, strict=True)).rstrip() for line in lines)


def _html(block: Block) -> str:
    if not isinstance(block, TableBlock):
        return (
            f"<p>{html.escape(escape_controls(block))}</p>"
            if isinstance(block, str)
            else f"<h3>{html.escape(escape_controls(block.text))}</h3>"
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


def render_text(blocks: Sequence[Block]) -> str:
    """Sentences follow one another line by line; a table or a heading stands apart."""
    gaps = ["\n" if isinstance(a, str) and isinstance(b, str) else "\n\n" for a, b in pairwise(blocks)]
    return "".join(_text(block) + gap for block, gap in zip(blocks, [*gaps, ""], strict=False))


class Renderable:
    """A result that prints as text, and shows as HTML in a notebook."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return render_text(self._blocks())

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading dollar signs in the user's text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, self._blocks()))}</div>'
