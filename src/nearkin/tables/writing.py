"""Writes results so that nothing is lost, and the user's text stays text."""

import datetime
import io
import os
import tempfile
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
lazy import pyarrow.parquet
lazy import xlsxwriter

from nearkin.drafts import replacing
from nearkin.errors import InputError
from nearkin.tables.cells import as_text, change_text, listing
from nearkin.tables.declared import series_of

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _SHEET_DIGITS = 1_048_576, 16_384, 32_767, 15
_DATE_FORMATS: dict[type, str] = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
_OTHER_FORMATS = "Write CSV or Parquet instead."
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


def _fits_a_sheet(column: pl.Series) -> bool:
    """A sheet's dates have no zone, and are right from March 1900 on."""
    is_date = column.dtype in (pl.Date, pl.Datetime) and not getattr(column.dtype, "time_zone", None)
    return column.dtype == pl.Boolean or (is_date and column.dt.year().is_between(1901, 9999).all())


def flat(frame: pl.DataFrame, in_a_sheet: bool = False) -> pl.DataFrame:
    """With all but numbers as text, for formats that have no other types. A sheet has dates and booleans too."""

    def text(column: pl.Series) -> pl.Series:
        if in_a_sheet and _fits_a_sheet(column):
            return column
        if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
            return column.cast(pl.List(pl.String)).list.join("|")
        return (
            column
            if column.dtype == pl.String
            else as_text(series_of(column) if column.dtype == pl.Binary else column).alias(column.name)
        )

    return pl.DataFrame([column if column.dtype.is_numeric() else text(column) for column in frame])


def _disarm(text: pl.Series) -> pl.Series:
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + text).zip_with(risky, text) if risky.any() else text


def write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> list[str]:
    """Returns any notes."""
    changed = False
    for number, frame in enumerate(map(flat, frames)):
        safe = change_text(frame, _disarm).clone()
        safe.columns = _disarm(pl.Series(frame.columns)).to_list()
        changed |= not safe.equals(frame)
        # A row of one empty cell is quoted, or readers would skip it as a blank line.
        file.write(safe.write_csv(include_header=number == 0, null_value='""' * (frame.width == 1)).encode())
    return ["Text that a spreadsheet would run as a formula now starts with an apostrophe."] if changed else []


def _write_json_lines(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with tempfile.TemporaryFile() as waiting:  # batches wait on disk until the columns' types are known
        shapes, sizes = [], []
        for frame in frames:
            plain = frame.cast({pl.Enum: pl.String})
            shapes.append(plain.clear())
            sizes.append(waiting.write(plain.serialize()))
        shape = pl.concat(shapes, how="diagonal_relaxed")
        waiting.seek(0)
        with pyarrow.parquet.ParquetWriter(file, shape.to_arrow().schema, compression="zstd") as writer:
            for size in sizes:
                batch = pl.DataFrame.deserialize(io.BytesIO(waiting.read(size)))
                writer.write_table(pl.concat([shape, batch], how="diagonal_relaxed").to_arrow())


def _write_cell(sheet: Any, line: int, column: int, cell: Any, formats: dict[type, Any]) -> None:
    if isinstance(cell, int | Decimal) and len(str(cell).strip("-")) > _SHEET_DIGITS:
        cell = str(cell)
    if not isinstance(cell, str):
        sheet.write(line, column, cell, formats.get(type(cell)))
    elif len(cell) > _CELL_CHARACTERS:
        raise InputError(f"A sheet's cell holds at most {_CELL_CHARACTERS:,} characters. {_OTHER_FORMATS}")
    elif cell.startswith("<r>") and cell.endswith("</r>"):  # XlsxWriter would take it for its own XML
        sheet.write_rich_string(line, column, "<", "r", cell[2:])
    else:
        sheet.write_string(line, column, cell)


def _write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": folder})
        sheet, line = book.add_worksheet(), 0
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _DATE_FORMATS.items()}
        try:
            for frame in (flat(frame, in_a_sheet=True) for frame in frames):
                if frame.width > _SHEET_COLUMNS or max(line, 1) + len(frame) > _SHEET_ROWS:
                    raise InputError(
                        f"A sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. {_OTHER_FORMATS}"
                    )
                for row in chain([] if line else [frame.columns], frame.iter_rows()):
                    for column, cell in enumerate(row):
                        _write_cell(sheet, line, column, cell, formats)
                    line += 1
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


WRITERS: dict[str, Callable[..., list[str] | None]] = {
    ".csv": write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_workbook,
}


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Returns any notes."""
    with replacing(path) as file:
        return WRITERS[path.suffix.lower()](frames, file) or []
