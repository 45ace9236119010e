"""Results, on standard output: a table for a terminal, and CSV for a pipe."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.cli.terminal import paused, say
from nearkin.model.display import Listing, as_text
from nearkin.tables.writing import write_csv, write_table


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    with paused():
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2))


def show_result(result: Any, as_json: bool) -> None:
    if as_json:
        show_json(result.to_dict())
    else:
        show(repr(result))


def show_frames(frames: Iterable[pl.DataFrame], output: Path | None) -> None:
    if output:
        write_table(frames, output)
        say(f"Wrote {output}.")
    elif not sys.stdout.isatty():
        write_csv(frames, sys.stdout.buffer)
    else:
        for frame in frames:
            wanted = [
                not column.name.startswith("probability_") and (column.name != "unusual" or column.count() > 0)
                for column in frame
            ]
            show(as_text([Listing.of(frame[:, wanted])]))
