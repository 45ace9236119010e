"""A file as people save it gives the clean file's table, or a message that names the cause."""

import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import HEADER, as_csv, customers, write

import nearkin
from nearkin import InputError
from nearkin.options import ReadOptions
from nearkin.tables import limits, text
from nearkin.tables.sources import read_cells

ROWS = customers()
CLEAN = as_csv(ROWS)


def read(source, **options):
    return nearkin.inspect(source, **options).table


def column(tmp_path, cells, **options):
    """The column of these cells, and its values."""
    table = read(
        write(tmp_path, as_csv([[cell, "ab"[at % 2]] for at, cell in enumerate(cells)], ["x", "y"])), **options
    )
    return table.columns[0], table.values.get("x"), table.notes


def changed(at, change):
    return [
        [change(cell, number) if place == at and cell else cell for place, cell in enumerate(row)]
        for number, row in enumerate(ROWS)
    ]


def european(cell):
    return f"{float(cell):,.2f}".translate(str.maketrans(",.", ".,"))


def respelt(pattern):
    return as_csv(changed(1, lambda cell, _: datetime.date.fromisoformat(cell).strftime(pattern)))


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


TYPED = [[a, datetime.date.fromisoformat(b), c, float(d), float(e) if e else None, f] for a, b, c, d, e, f in ROWS]
FRAME = pl.DataFrame(TYPED, HEADER, orient="row")
SAVINGS = {
    "semicolons and decimal commas": as_csv(
        [[*row[:3], european(row[3]), row[4].replace(".", ","), row[5]] for row in ROWS], delimiter=";"
    ),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "pipes": as_csv(ROWS, delimiter="|"),
    "spaces": as_csv([[cell or "NA" for cell in row] for row in ROWS], delimiter=" ").replace(" 2", "   2"),
    "all quoted, CRLF": as_csv(ROWS, quoting=1, lineterminator="\r\n"),
    "single quotes": as_csv(ROWS, quoting=1, quotechar="'"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Customers, 2023\n\nExported by Ann\n" + CLEAN,
    "padded title": "Customers,,,,,\n,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "units": as_csv([["", "", "", "EUR", "points", ""], *ROWS]),
    "total": as_csv([*ROWS, [""] * 6, ["Total", "", "", "123456.00", "1.5", ""]]),
    "footer": CLEAN + "\nSource: our own survey\n",
    "repeated header": as_csv([*ROWS[:40], [], ["Second page"], HEADER, *ROWS[40:]]),
    "blank rows": "\n" + as_csv([*ROWS[:9], [], [""] * 6, *ROWS[9:], [], [""] * 6]),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "padding": CLEAN.replace(",", " ,  "),
    "currency": as_csv(changed(3, lambda cell, _: f"${float(cell):,.2f}")),
    "spaced thousands and a unit": as_csv(changed(3, lambda cell, _: f"{float(cell):,.2f} kr".replace(",", "\u202f"))),
    "percent": as_csv(changed(4, lambda cell, _: f"{cell}%")),
    "full-width digits": as_csv(changed(3, lambda cell, _: cell.replace("1", "\uff11"))),
    "accounting": as_csv(changed(4, lambda cell, _: f"({cell[1:]})" if cell[0] == "-" else cell)),
    "true minus": as_csv(changed(4, lambda cell, _: cell.replace("-", "\u2212"))),
    **{
        f"gap {gap}": CLEAN.replace(",,", f",{gap},")
        for gap in ("NA", "n/a", "?", "-", "NULL", "nan", "#DIV/0!", "None")
    },
    **{
        f"dates {form}": respelt(form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%Y/%m/%d 00:00",
            "%Y-%m-%dT01:00:00+01:00",
        )
    },
    "case and spacing": as_csv(
        changed(2, lambda cell, at: [cell.upper(), cell.replace(" ", "  "), cell, cell][at % 4])
    ),
    "decomposed letters": as_csv(changed(2, lambda cell, at: cell.replace("ü", "u\u0308") if at % 3 == 0 else cell)),
    "a final stop": as_csv(changed(2, lambda cell, at: cell + "." * (at == 4))),
    "NUL padding": as_csv(changed(2, lambda cell, at: cell + "\0" * (at == 4))),
    "workbook": workbook([["Customers"], [], HEADER, *TYPED]),
    "JSON Lines": FRAME.write_ndjson(),
    "Parquet": (FRAME.write_parquet(file := io.BytesIO()), file.getvalue())[1],
    "ARFF": "% a comment\n@RELATION c\n"
    + "".join(f"@attribute '{name}' string\n" for name in HEADER)
    + "@data\n"
    + as_csv([[cell or "?" for cell in row] for row in ROWS], None, quoting=1, quotechar="'"),
}


def assert_same_table(table, clean):
    assert [(c.name, c.kind, c.missing, c.levels) for c in table.columns] == [
        (c.name, c.kind, c.missing, c.levels) for c in clean.columns
    ]
    for name, values in clean.values.items():
        np.testing.assert_allclose(table.values[name], values, rtol=1e-12)


def test_the_clean_file_has_the_expected_kinds(tmp_path):
    table = read(write(tmp_path, CLEAN))
    assert [c.kind for c in table.columns] == ["id", "date", "category", "number", "number", "category"]
    assert table.values["income"].tolist() == [float(row[3]) for row in ROWS]
    assert table.columns[1].show(table.values["joined"][0]) == ROWS[0][1]


@pytest.mark.parametrize("saving", SAVINGS)
def test_another_saving_gives_the_same_table(saving, tmp_path):
    assert_same_table(read(write(tmp_path, SAVINGS[saving], "other")), read(write(tmp_path, CLEAN)))


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.lazy(), FRAME.to_pandas(), FRAME.to_pandas().set_index("id"), pyarrow.table(FRAME), FRAME.to_dicts()],
)
def test_a_data_frame_gives_the_same_table_as_its_file(frame, tmp_path):
    assert_same_table(read(frame), read(write(tmp_path, CLEAN)))


def test_pandas_default_reading_gives_the_same_table(tmp_path):
    assert_same_table(read(pd.read_csv(write(tmp_path, CLEAN))), read(write(tmp_path, CLEAN)))


@pytest.mark.parametrize("quoting", [0, 1])
def test_blocks_and_the_quick_path_change_nothing(quoting, tmp_path, monkeypatch):
    rows = customers(3000)
    rows[1700][2] = 'two\nlines, "quoted"'
    path = write(tmp_path, as_csv([*rows[:900], [], *rows[900:], ["Total", "", "", "1", "", ""]], quoting=quoting))
    monkeypatch.setattr(text, "BLOCK", 20_000)
    cells = read_cells(path, ReadOptions())
    assert [[cell or "" for cell in row] for row in cells.frame.rows()] == rows
    assert cells.lines[[0, 900, 1700, 1701, -1]].tolist() == [2, 903, 1703, 1705, 3003]


def test_a_short_and_a_long_line_do_not_cancel_out_in_a_large_file(tmp_path):
    rows = customers(900)
    rows[500], rows[600] = rows[500][:-1], [*rows[600], "x"]
    with pytest.raises(InputError, match=r"line 502 .* line 602"):
        read(write(tmp_path, as_csv(rows)))


def test_without_a_header_the_columns_are_numbered(tmp_path):
    table = read(write(tmp_path, as_csv(ROWS, None)))
    assert (len(table), table.columns[-1].name) == (len(ROWS), "column_6")


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        ("colour,size\nred,S\nblue,L\nred,L\nred,S\n", (4, True)),
        ("red,S\nblue,L\nred,L\nred,S\nblue,S\n", (5, False)),
        ("name,2019,2020,2021\na,5,1,9\nb,3,3,2\nc,1,8,8\n", (3, True)),
        ("0,1,2\n5.5,1,9\n3.1,3,2\n1.2,8,8\n", (3, True)),
        ("1,oops,3,7\n5.5,1,9,1\n3.1,3,2,2\n1.2,8,8,1\n", (4, False)),
        (",,3,7\n5.5,1,9,1\n3.1,3,2,2\n1.2,8,8,1\n", (4, False)),
        ('"x","y"\n"a",1,2\n"b",3,5\n"c",4,4\n', (3, True)),
        ("name,a,b\nAl,tbd,tbd\nBo,3,4\nCy,5,6\nDi,4,3\n", (4, True)),
        ("h,w\n(cm),kg\n150,50\n180,80\n", (2, True)),
        ("x,grade\n1,good\n2,poor\n5,good\n3,average\n", (4, True)),
        ("x,y\n1,oops\n2,3\n5,1\n3,8\n", (4, True)),
    ],
)
def test_the_first_and_last_rows_are_told_from_headers_and_totals(content, shape, tmp_path):
    cells = read_cells(write(tmp_path, content), ReadOptions())
    assert (len(cells.lines), cells.named) == shape


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has a wrong number of cells: 2"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9,1\n", "line 4 has a wrong number of cells: 4"),
        ('a,b\n1,x\n2,"y\n3,x\n4,y\n5,x\n', "line 3 has a quote"),
        ('a,b\n1,x\n2,y\n3,"x\n4,y\n', "line 4 has a quote"),
        ("名前,y\n東京,1\n".encode("shift_jis") + b"\x81\x8d\x90", "--encoding"),
        (gzip.compress(CLEAN.encode())[:-30], "gzip"),
        (workbook([HEADER, *ROWS], [HEADER, *ROWS]), "--sheet"),
        (b"PK\x03\x04 not a workbook", "not a workbook"),
        ('{"a": 1}\n{"a":\n', "line 2"),
        ("a,b\n1," + "x" * (limits.CELL_CHARACTERS + 1), "characters"),
        ("1," * limits.COLUMNS + "1\n", "cells"),
        (gzip.compress(b"1" * 300_000_000), "line of over"),
    ],
    ids=range(14),
)
def test_a_file_that_cannot_be_read_surely_gets_a_message(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, content))


def test_a_stray_far_cell_in_a_sheet_is_refused_at_once(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="stray far cell"):
        read(tmp_path / "far.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,y\n01/02/2024,a\n03/04/2024,b\n", "--dates"), ("x;y\n1,234;a\n5,678;b\n", "--decimal")],
)
def test_a_column_with_two_readings_is_inspected_but_not_guessed_at(content, message, tmp_path):
    table = read(path := write(tmp_path, content))
    assert [column.kind for column in table.columns] == ["unclear", "category"]
    assert message in table.notes[0]
    with pytest.raises(InputError, match=f"line 2, column 'x'.*{message}"):
        nearkin.fit(path)


def test_options_settle_what_the_file_does_not(tmp_path):
    assert read(write(tmp_path, "x;y\n1,234;a\n5,678;b\n"), decimal="comma").values["x"][0] == 1.234
    assert read(write(tmp_path, "x;y\n1.234;1,5\n5.678;2,5\n")).values["x"][0] == 1234
    assert column(tmp_path, ["01/02/2024", "03/04/2024"], dates="mdy")[1][0] == 19724
    assert len(read(write(tmp_path, workbook([HEADER, *ROWS], [HEADER, *ROWS[:9]])), sheet="sheet2")) == 9
    assert read(write(tmp_path, "a,b\n1,2\n3\n4,5\n"), skip_bad_lines=True).cells.lines.tolist() == [2, 4]
    assert (
        read(write(tmp_path, "都市,y\n東京,1\n大阪,2\n".encode("shift_jis")), encoding="shift_jis").columns[0].name
        == "都市"
    )


def test_one_bad_cell_is_reported_and_leaves_a_number_column(tmp_path):
    found, values, notes = column(tmp_path, ["1.5", "2", "l2", "4"])
    assert (found.kind, np.isnan(values).tolist()) == ("number", [False, False, True, False])
    assert "line 4, column 'x': 'l2'" in notes[0]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa", "Aa"], ("AA", "Aa", "aa")),
        (["M", "m", "F", "f", "M", "m", "F", "M"], ("F", "M")),
        (["NA", "DE", "FR", "NA"], ("DE", "FR", "NA")),
        (["None", "Full", "NA", "None"], ("Full", "None")),
        (["+", "-", "+", "?"], ("+", "-")),
        (["0", "1", "2", "3+", "3+", "1"], ("0", "1", "2", "3+")),
        (["1st", "2nd", "3rd", "3rd"], ("1st", "2nd", "3rd")),
    ],
)
def test_categories_keep_the_differences_that_mean_something(cells, levels, tmp_path):
    assert column(tmp_path, cells)[0].levels == levels


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (range(1, 61), "id"),
        (np.random.default_rng(0).permutation(300) + 892, "id"),
        (np.flatnonzero(np.random.default_rng(0).random(400) < 0.7), "id"),
        ([f"{n * 7:05}" for n in range(30)], "id"),
        ([f"A-{n}" for n in range(30)], "id"),
        ([f"Mr. Smith the {n}th" for n in range(30)], "text"),
        (range(1950, 2021), "number"),
        (np.random.default_rng(0).integers(100_000, 900_000, 300), "number"),
        (np.arange(100) * 2.5, "number"),
        (["7"] * 9, "constant"),
        ([""] * 9, "constant"),
        (["9:30", "14:05", "11:00 PM"], "date"),
    ],
)
def test_counters_and_text_are_told_from_measurements(cells, kind, tmp_path):
    assert column(tmp_path, list(cells))[0].kind == kind


def test_every_wild_file_is_read_to_its_shape(data):
    for name, facts in json.loads((data / "wild" / "index.json").read_text()).items():
        if name == "Algerian_forest_fires.csv":
            with pytest.raises(InputError, match="line 171"):
                read(data / "wild" / name)
            assert len(read(data / "wild" / name, skip_bad_lines=True)) == 243
        else:
            table = read(data / "wild" / name)
            assert (len(table), len(table.columns), table.cells.named) == (
                facts["rows"],
                facts["n_columns"],
                facts["has_header"],
            ), name


@pytest.mark.parametrize(
    "saving",
    [
        "titles",
        "semicolons and decimal commas",
        "UTF-16",
        "gzip",
        "workbook",
        "JSON Lines",
        "Parquet",
        "ARFF",
        "spaces",
    ],
)
def test_a_mangled_file_raises_only_our_own_error(saving, tmp_path):
    whole, outcomes = SAVINGS[saving], set()
    whole = whole if isinstance(whole, bytes) else whole[: whole.index("\n", 700) + 1].encode()
    places = st.integers(0, len(whole))
    inserts = st.sampled_from([b",", b"\n", b'"', b";", b"\xff", b"9e999", b" ", b"{", b"'"]) | st.binary(max_size=2)

    @given(end=st.none() | places, splices=st.lists(st.tuples(places, st.integers(0, 3), inserts), max_size=5))
    def read_mangled(end, splices):
        content = bytearray(whole[:end])
        for at, length, insert in splices:
            content[at : at + length] = insert
        try:
            outcomes.add(len(read(write(tmp_path, bytes(content)))))
        except InputError:
            outcomes.add("refused")

    read_mangled()
    assert len(outcomes) > 1


def test_points_that_serve_both_purposes_settle_no_other_column(tmp_path):
    rows = [f"{at}.100.000;{at}45.500;{at}.4;{at}.25" for at in range(1, 9)]
    (path := tmp_path / "t.csv").write_text("\n".join(["price;km;litres;rating", *rows]))
    with pytest.raises(InputError, match=r"'145.500' can be 145.5 or 145500"):
        nearkin.fit(path)
