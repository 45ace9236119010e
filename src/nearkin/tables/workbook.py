"""One sheet of an Excel workbook, as text, so that it is laid out and typed as any other grid."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace

import fastexcel
import numpy as np

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, listing, name_key, quote
from nearkin.tables.grid import Grid, Request, find_table


def read_workbook(data: bytes, request: Request) -> Iterator[Cells]:
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > limits.UNPACKED_BYTES or limits.unpacks_too_far(len(data), unpacked):
            raise InputError(
                f"{request.origin} unpacks to {unpacked:,} bytes, which is over the limit. Save it as CSV."
            )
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
