"""Opens a path, standard input or an object as cells. A file's first bytes, not its name, say what it is."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.forks import check_not_forked
from nearkin.options import Reading
from nearkin.tables import limits
from nearkin.tables.cells import Cells, is_empty
from nearkin.tables.frames import read_json_lines, read_object, read_parquet
from nearkin.tables.grid import Request
from nearkin.tables.text import HEAD, open_text, read_text


class _Unpacked(io.RawIOBase):
    """Fills every read, so that a peek sees a whole block even of a pipe, and stops a file that unpacks too far."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, origin: str, packed: int | None) -> None:
        self._stream, self._origin, self._packed, self._count = stream, origin, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count += len(data)
        if self._packed is not None and limits.unpacks_too_far(self._packed, self._count):
            raise InputError(f"{self._origin} unpacks to over {limits.PACKING_RATIO} times its size. Unpack it first.")
        buffer[: len(data)] = data
        return len(data)


def _read_stream(raw: IO[bytes], path: Path | None, request: Request) -> Iterator[Cells]:
    origin = request.origin
    stream = io.BufferedReader(_Unpacked(raw, origin, None), HEAD)
    if stream.peek().startswith(b"\x1f\x8b"):
        packed = path.stat().st_size if path else limits.UNPACKED_BYTES // limits.PACKING_RATIO
        stream, path = io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=stream), origin, packed), HEAD), None
    head = stream.peek()[:64]
    if head.startswith(b"PAR1\x15"):
        return read_parquet(path or io.BytesIO(stream.read()), origin)
    if head.startswith(b"PK\x03\x04"):
        from nearkin.tables.workbook import read_workbook

        return read_workbook(stream.read(), request)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{origin} is an old or encrypted Excel workbook. Save it as .xlsx or CSV, with no password.")
    text = open_text(stream, request)
    if head.translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b'{"', b"[{")):
        return read_json_lines(text, origin)
    return read_text(text, request)


def read_batches(source: Any, reading: Reading, expected: Sequence[str] | None = None) -> Iterator[Cells]:
    """The source's rows, in batches of bounded size if it is a file. `expected` marks them as new rows."""
    check_not_forked()
    if isinstance(source, Cells):
        yield source
        return
    if not isinstance(source, str | os.PathLike):
        yield read_object(source, "the table" if expected is None else "the new data")
        return
    path = None if source == "-" else Path(source)
    request = Request(str(path or "standard input"), reading, expected)
    try:
        with path.open("rb") if path else contextlib.nullcontext(sys.stdin.buffer) as raw:
            yield from _read_stream(raw, path if path and path.is_file() else None, request)
    except UnicodeError:
        raise InputError(
            f"{request.origin} is not {reading.encoding or 'UTF-8, UTF-16 or Windows-1252'} text. Name its --encoding."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{request.origin} is a damaged or unfinished gzip file. Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {request.origin}: {error.strerror or error}. Check the path.") from None


def read_cells(source: Any, reading: Reading, expected: Sequence[str] | None = None) -> Cells:
    """All of the source's rows, less its last columns if they are empty and have no names."""
    batches = list(read_batches(source, reading, expected))
    frame = pl.concat([batch.frame for batch in batches], how="diagonal_relaxed")
    nameless = [name for at, name in enumerate(frame.columns, 1) if name in (f"column_{at}", f"Unnamed: {at - 1}")]
    empty = [name for name in nameless if len(frame) and is_empty(frame[name])]
    if not batches[0].named:  # positions matter, so only those at the end
        empty = [name for at, name in enumerate(reversed(frame.columns)) if empty[::-1][at : at + 1] == [name]]
    return replace(
        batches[0],
        frame=frame[:, [name not in empty for name in frame.columns]] if empty and expected is None else frame,
        lines=np.concatenate([batch.lines for batch in batches]),
        notes=[note for batch in batches for note in batch.notes],
    )
