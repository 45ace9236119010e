"""Opens a path, standard input or an object as cells. A file's first bytes, not its name, say what it is."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.forks import check_not_forked
from nearkin.options import ReadOptions
from nearkin.tables import arff, limits
from nearkin.tables.cells import Cells, Request, is_empty, listing
from nearkin.tables.decoding import HEAD, open_text
from nearkin.tables.frames import read_object
from nearkin.tables.json_text import read_json
from nearkin.tables.text import read_line, read_text
lazy from nearkin.tables.arrow import read_arrow_file
lazy from nearkin.tables.workbook import read_workbook

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_EXPORT = "Export its table as CSV."
_NOT_TABLES = {
    rb"\x89nearkin": "a nearkin model. It serves predict, explain, similar and plot. Here, give a table.",
    rb"%PDF-": f"a PDF document. {_EXPORT}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture. Give a table.",
    rb"SQLite format 3\x00": f"an SQLite database. {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file. {_EXPORT}",
    rb"\x93NUMPY": "a NumPy array. Load it in Python, and pass the array.",
    rb"\x80[\x02-\x05]": f"a Python pickle, which is never opened. {_EXPORT}",
    rb"\$FL[23]@": f"an SPSS file. {_EXPORT}",
    rb"<stata_dta>": f"a Stata file. {_EXPORT}",
    rb"\x00{12}\xc2\xea\x81\x60": f"a SAS file. {_EXPORT}",
    rb"RD[AX][23]\n|X\n\x00\x00\x00": f"an R data file. {_EXPORT}",
    rb"(?i:(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table))": f"an HTML or XML page. {_EXPORT}",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|(?s:.{257})ustar": "a 7z, RAR, Zstandard or tar archive. Unpack it first.",
}


def _check_ratio(packed: int, unpacked: int, origin: str) -> None:
    if limits.unpacks_too_far(packed, unpacked):
        raise InputError(f"{origin} unpacks to over {limits.PACKING_RATIO} times its size. Unpack it first.")


class _Counted(io.RawIOBase):
    """Fills every read, so that a peek sees a whole block even of a pipe, and tells `check` the bytes so far."""

    def __init__(self, stream: IO[bytes], check: Callable[[int], object] = int) -> None:
        self._stream, self._check, self.count = stream, check, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self.count += len(data)
        self._check(self.count)
        buffer[: len(data)] = data
        return len(data)


def _only_member(archive: zipfile.ZipFile, origin: str) -> IO[bytes] | None:
    """None for a workbook, which is a zip file too."""
    names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|(?:^|/)\.|/$", name)]
    if "xl/workbook.xml" in names or "content.xml" in names:
        return None
    if "[Content_Types].xml" in names:
        raise InputError(f"{origin} is an Office file, but no xlsx workbook. Save its table as xlsx or CSV.")
    tables = [name for name in names if not re.search(r"(?i)(?:^|/)(?:readme|licen[cs]e)|\.(?:names|pdf|md)$", name)]
    if len(tables) != 1:
        raise InputError(f"{origin} holds {listing(names) or 'no file'}. Unpack it, and name one table.")
    _check_ratio(archive.getinfo(tables[0]).compress_size, archive.getinfo(tables[0]).file_size, origin)
    try:
        return archive.open(tables[0])
    except RuntimeError, NotImplementedError:
        raise InputError(f"{origin} has a password, or is packed in an unusual way. Unpack it first.") from None


def _unpacked(stream: io.BufferedReader[Any], origin: str) -> tuple[io.BufferedReader[Any], bool]:
    """The table's own bytes, and whether they were packed."""
    if stream.peek().startswith(b"PK\x03\x04"):
        data = stream.read()
        member = _only_member(zipfile.ZipFile(io.BytesIO(data)), origin)
        return io.BufferedReader(_Counted(member or io.BytesIO(data)), HEAD), member is not None
    for magic, unpack in _UNPACKERS.items():
        if re.match(magic, stream.peek()):
            packed = _Counted(stream)
            checked = _Counted(unpack(packed), lambda count: _check_ratio(packed.count, count, origin))  # noqa: B023
            return io.BufferedReader(checked, HEAD), True
    return stream, False


def _read_stream(raw: IO[bytes], path: Path | None, request: Request) -> Iterator[Cells]:
    """`path` is given if the stream is that plain file, which a reader may then open for itself."""
    origin = request.origin
    stream, packed = _unpacked(io.BufferedReader(_Counted(raw), HEAD), origin)
    path = None if packed else path
    head = stream.peek()[:4096]
    if what := next((what for magic, what in _NOT_TABLES.items() if re.match(magic, head)), None):
        raise InputError(f"{origin} is {what}")
    if head.startswith((b"PAR1\x15", b"ARROW1\0")):
        return read_arrow_file(str(path) if path else stream.read(), head.startswith(b"PAR1"), request)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(stream.read(), request)
    text, start, is_utf8, notes = open_text(stream, request)
    if re.match(r'\s*(?:(?://|#).*\s*)*+(?:\{\s*"|\[\s*\{|\[\s*\[\s*["\d-])', start):
        batches = read_json(text, request)
    elif arff.START.match(start):
        batches = arff.read_arff(iter(lambda: read_line(text, origin), ""), origin)
    else:
        batches = read_text(text, request, path if is_utf8 else None)
    first = next(batches)
    return chain([replace(first, notes=notes + first.notes)], batches)


def read_batches(source: Any, reading: ReadOptions, expected: Sequence[str] | None = None) -> Iterator[Cells]:
    """The source's rows. `expected` marks them as new rows, which come from a file in batches of bounded size."""
    check_not_forked()
    upload = source if isinstance(source, io.BytesIO) else None
    if isinstance(source, Cells | Iterator) and not upload:  # cells, or batches of them, that are already open
        yield from [source] if isinstance(source, Cells) else source
        return
    if not isinstance(source, str | os.PathLike | io.BytesIO):
        yield read_object(source, "the table" if expected is None else "the new data", expected is not None)
        return
    path = Path(source) if isinstance(source, str | os.PathLike) and source != "-" else None
    request = Request(str(path or ("the file" if upload else "standard input")), reading, expected)
    if not (path or upload or sys.stdin):
        raise InputError("Standard input is closed. Name a file.")
    try:
        with path.open("rb") if path else contextlib.nullcontext(upload or sys.stdin.buffer) as raw:
            yield from _read_stream(raw, path if path and path.is_file() else None, request)
    except UnicodeError:
        raise InputError(
            f"{request.origin} is not {reading.encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "If it is text, name its --encoding."
        ) from None
    except EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile:
        raise InputError(
            f"{request.origin} is not a workbook, or a gzip, bz2, xz or zip file, that is whole. Copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {request.origin}: {error.strerror or error}. Check the path.") from None


def read_cells(source: Any, reading: ReadOptions, expected: Sequence[str] | None = None) -> Cells:
    """All of the source's rows, less its last columns if they are empty and have no names."""
    batches, names = [], set[str]()
    for batch in read_batches(source, reading, expected):
        batches.append(batch)
        names.update(batch.frame.columns)
        limits.check_columns(len(names), batch.origin)
    # Each batch of new rows may have its own levels, and training's are the ones that count.
    frames = [batch.frame if expected is None else batch.frame.cast({pl.Enum: pl.String}) for batch in batches]
    frame = pl.concat(frames, how="diagonal_relaxed") if len(frames) > 1 else frames[0]
    nameless = [name for at, name in enumerate(frame.columns, 1) if name in (f"column_{at}", f"Unnamed: {at - 1}")]
    empty = [name for name in nameless if len(frame) and is_empty(frame[name])]
    if not batches[0].named:  # positions matter, so only those at the end
        empty = [name for at, name in enumerate(reversed(frame.columns)) if empty[::-1][at : at + 1] == [name]]
    return replace(
        batches[0],
        frame=frame[:, [name not in empty for name in frame.columns]] if empty and expected is None else frame,
        lines=np.concatenate([batch.lines for batch in batches]),
        notes=list(dict.fromkeys(note for batch in batches for note in batch.notes)),
    )
