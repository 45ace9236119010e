"""Writes results so that nothing is lost, and the user's text stays text."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin.errors import InputError, note
from nearkin.tables.cells import change_text, listing

_SHEET_ROWS = 1_048_575
# A lone sign, a signed number or a run of signs is a label or a value, and no spreadsheet runs it.
_FORMULA = r"^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"
_HARMLESS = r"^(?:[-+]+|[=@]|[-+][\d.,]+(?:[eE][-+]?\d+)?%?)$"


def check_destination(path: Path, inputs: Iterable[Any], suffixes: Iterable[str] | None = None) -> None:
    """Refuse, before any work, a path that cannot or must not be written."""
    if suffixes is not None and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell what to write to {path}. End its name with one of {listing(list(suffixes))}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and path.exists() and os.path.exists(source) and path.samefile(source):  # noqa: PTH110
            raise InputError(f"{path} is one of the inputs, and would be lost. Choose another name for the output.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    try:
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".nearkin-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from None


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With lists as text, for formats that have none."""
    columns = [
        column.cast(pl.List(pl.String)).list.join("|") if column.dtype == pl.List else column for column in frame
    ]
    return pl.DataFrame([column if column.dtype.is_numeric() else column.cast(pl.String) for column in columns])


def _disarm(text: pl.Series) -> pl.Series:
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + text).zip_with(risky, text) if risky.any() else text


def write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    changed = False
    for number, frame in enumerate(map(flat, frames)):
        safe = change_text(frame, _disarm).clone()
        safe.columns = _disarm(pl.Series(frame.columns)).to_list()
        changed |= not safe.equals(frame)
        # A row of one empty cell is quoted, or readers would skip it as a blank line.
        file.write(safe.write_csv(include_header=number == 0, null_value='""' * (frame.width == 1)).encode())
    if changed:
        note("Text that a spreadsheet would run as a formula now starts with an apostrophe.")


def _write_json_lines(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:  # batches wait on disk, so that memory stays bounded
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, str(number)))
            frame.write_ipc(parts[-1])
        pl.concat([pl.scan_ipc(part) for part in parts], how="diagonal_relaxed").sink_parquet(file)


def _write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet, line = book.add_worksheet(), 0
        for frame in map(flat, frames):
            for row in chain([] if line else [frame.columns], frame.iter_rows()):
                if line > _SHEET_ROWS:
                    raise InputError(f"A sheet holds at most {_SHEET_ROWS:,} rows. Write CSV or Parquet instead.")
                for column, cell in enumerate(row):
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(line, column, cell)
                line += 1


WRITERS = {".csv": write_csv, ".parquet": _write_parquet, ".jsonl": _write_json_lines, ".xlsx": _write_workbook}


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](frames, file)
