"""One sheet of an xlsx, xls or ods workbook."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial, reduce
from typing import IO
from xml.parsers import expat

import polars as pl
import python_calamine

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Cells, Request, listing, name_key, quote
from nearkin.tables.sheets import read_rows

_FILLED_CELL = r"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Z]+\d+)["'][^<>/]*>\s*<[^/]"""


def _check_span(height: float, width: float, origin: str) -> None:
    """The reader makes room for every cell up to the last filled one, so one stray cell could take all memory."""
    if height * width > limits.SHEET_CELLS:
        raise InputError(
            f"{origin} spans at least {height:,.0f} rows and {width:,} columns, over the limit of "
            f"{limits.SHEET_CELLS:,} cells. Delete any stray far cell, or save it as CSV."
        )


def _check_xlsx_part(part: IO[bytes], origin: str) -> None:
    height, width, text = 0.0, 0, ""
    while chunk := part.read(1 << 23):
        text = text[-1000:] + chunk.decode("latin-1")  # a cell may lie across two chunks
        places = pl.Series([text]).str.extract_all(_FILLED_CELL)[0].str.extract(_FILLED_CELL)
        for letters in places.str.strip_chars_end("0123456789").unique():
            width = max(width, reduce(lambda total, letter: 26 * total + ord(letter) - 64, letters[:9], 0))
        height = max(height, places.str.extract(r"(\d+)").cast(pl.Float64).to_numpy().max(initial=0))
        _check_span(height, width, origin)


def _check_ods_content(content: IO[bytes], origin: str) -> None:
    """Rows and cells there have no address, but say how often they are repeated."""
    height = column = width = 0

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal height, column, width
        if tag == "table:table":
            height = width = 0
        elif tag == "table:table-row":
            height, column = height + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                _check_span(height, width := max(width, column), origin)

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    parser.ParseFile(content)


def _check_archive(archive: zipfile.ZipFile, packed: int, origin: str) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > limits.WORKBOOK_BYTES or limits.unpacks_too_far(packed, unpacked):
        raise InputError(f"{origin} unpacks to {unpacked:,} bytes, which is over the limit. Save it as CSV.")
    for name in archive.namelist():
        if name.endswith(".xml"):
            with archive.open(name) as part:
                (_check_ods_content if name == "content.xml" else _check_xlsx_part)(part, origin)


def _choose_sheet(book: python_calamine.CalamineWorkbook, request: Request) -> python_calamine.CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    names, choice = book.sheet_names, request.reading.sheet
    if choice is not None:
        known = {str(at): name for at, name in enumerate(names, 1)} | {name_key(name): name for name in names}
        if name_key(str(choice)) not in known:
            raise InputError(f"{request.origin} has no sheet {quote(choice)}. Its sheets are {listing(names, 12)}.")
        return load(known[name_key(str(choice))])
    visible = (
        about.name for about in book.sheets_metadata if about.visible == python_calamine.SheetVisibleEnum.Visible
    )
    tables, lists, chosen = list[str](), list[str](), None
    for sheet in map(load, visible):  # one at a time, as each may be large
        if sheet.width:
            found = tables if sheet.height > 1 and sheet.width > 1 else lists
            found.append(sheet.name)
            chosen = sheet if found is tables or not tables else chosen
    if len(tables or lists) > 1:
        raise InputError(
            f"{request.origin} has tables on several sheets: {listing(tables or lists, 12)}. Choose one with --sheet."
        )
    return chosen or load(names[0])


def read_workbook(data: bytes, request: Request) -> Iterator[Cells]:
    try:
        if data.startswith(b"PK"):
            _check_archive(zipfile.ZipFile(io.BytesIO(data)), len(data), request.origin)
        sheet = _choose_sheet(python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)), request)
        rows, first_line = sheet.to_python(), (sheet.start or (0, 0))[0] + 1
    except InputError, MemoryError, KeyboardInterrupt:
        raise
    except BaseException as error:  # the zip and XML readers raise many types, and Rust's panic is no Exception
        raise InputError(
            f"{request.origin} is not a workbook that can be read: {quote(error)}. Save it as CSV, or with no password."
        ) from None
    return read_rows(rows, first_line, request)
