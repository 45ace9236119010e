"""One sheet of an Excel workbook, as text, so that it is laid out and typed as any other grid."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import fastexcel
import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, listing, name_key, quote
from nearkin.tables.grid import Grid, Request, find_table


def _check_size(archive: zipfile.ZipFile, packed: int, origin: str) -> None:
    """The reader makes room for every cell up to the last, so one stray cell could take all memory."""
    unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > limits.UNPACKED_BYTES or limits.unpacks_too_far(packed, unpacked):
        raise InputError(f"{origin} unpacks to {unpacked:,} bytes, which is over the limit. Save it as CSV.")
    for name in (name for name in archive.namelist() if name.endswith(".xml")):
        cells = pl.Series([archive.read(name).decode(errors="replace")]).str.extract_all(r"""\sr=["'][A-Z]+\d+""")[0]
        letters = cells.str.extract("([A-Z]+)").unique()
        width = max((reduce(lambda total, c: 26 * total + ord(c) - 64, column, 0) for column in letters), default=0)
        height = cells.str.extract(r"(\d+)").cast(pl.Float64).to_numpy().max(initial=0)
        if width * height > limits.SHEET_CELLS:
            raise InputError(f"{origin} spans {height:,.0f} rows and {width:,} columns. Delete any stray far cell.")


def read_workbook(data: bytes, request: Request) -> Iterator[Cells]:
    try:
        _check_size(zipfile.ZipFile(io.BytesIO(data)), len(data), request.origin)
        sheet = _choose_sheet(fastexcel.read_excel(data), request)
        frame = sheet.to_polars()
    except InputError:
        raise
    except Exception as error:  # the zip and XML readers raise many types
        raise InputError(
            f"{request.origin} is not a workbook that can be read: {quote(error)}. Save it as CSV."
        ) from None
    lines = np.arange(len(frame)) + 1
    frame = frame[:, [column.count() > 0 for column in frame]]
    frame.columns = [str(at) for at in range(frame.width)]
    for cells in find_table([Grid(frame, lines, np.full(len(frame), frame.width))], request, place="row"):
        yield replace(cells, separator=",")  # number cells come with a decimal point


def _choose_sheet(book: fastexcel.ExcelReader, request: Request) -> fastexcel.ExcelSheet:
    def load(name: str) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    names, choice = book.sheet_names, request.reading.sheet
    if choice is not None:
        known = {str(at): name for at, name in enumerate(names, 1)} | {name_key(name): name for name in names}
        if name_key(str(choice)) not in known:
            raise InputError(f"{request.origin} has no sheet {quote(choice)}. Its sheets are {listing(names, 12)}.")
        return load(known[name_key(str(choice))])
    sheets = [sheet for sheet in map(load, names) if sheet.visible == "visible" and sheet.width]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
    if len(tables) > 1:
        found = listing([sheet.name for sheet in tables], 12)
        raise InputError(f"{request.origin} has tables on several sheets: {found}. Choose one with --sheet.")
    return tables[0] if tables else load(names[0])
