"""Results, on standard output: a table for a terminal, and CSV for a pipe."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.cli.terminal import paused, say, say_notes
from nearkin.model.display import TableBlock, render_text
from nearkin.tables.writing import write_csv, write_table


def print_out(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    with paused():
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_json(value: Any) -> None:
    print_out(json.dumps(value, indent=2))


def show_result(result: Any, as_json: bool) -> None:
    if as_json:
        show_json(result.to_dict())
    else:
        print_out(repr(result))


def _with_notes(frames: Iterable[pl.DataFrame], notes: list[str]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        say_notes(notes)
        notes.clear()
        yield frame
    say_notes(notes)


def show_frames(frames: Iterable[pl.DataFrame], notes: list[str], output: Path | None) -> None:
    """`notes` grows as the frames are made."""
    frames = _with_notes(frames, notes)
    if output:
        say_notes(write_table(frames, output))
        say(f"Wrote {output}.")
    elif not sys.stdout.isatty():
        say_notes(write_csv(frames, sys.stdout.buffer))
    else:
        for frame in frames:
            wanted = [
                not column.name.startswith("probability_") and (column.name != "unusual" or column.count() > 0)
                for column in frame
            ]
            print_out(render_text([TableBlock.of(frame[:, wanted])]))
