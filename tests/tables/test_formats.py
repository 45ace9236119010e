"""Every format gives the same table, and what a format declares is kept."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import run
from samples import HEADER, as_csv, customers, write

import nearkin
from nearkin import InputError
from nearkin.options import ReadOptions
from nearkin.tables import text
from nearkin.tables.sources import read_cells
from nearkin.tables.writing import write_table

pytestmark = pytest.mark.slow
ROWS = 36


def read(source, **options):
    return nearkin.inspect(source, **options).table


def make_column(kind, power, random):
    """Python cells, with their ARFF type. Numbers have 15 digits, which is all that a sheet keeps."""
    steps = random.integers(0, 9000, ROWS).tolist()
    start = datetime.datetime(1995, 3, 4)
    return {
        "number": ([float(f"{value:.14e}") for value in random.normal(size=ROWS) * 10.0**power], "real"),
        "whole": ([step * 10 ** (abs(power) % 8) - 77 for step in steps], "integer"),
        "category": ([["São Paulo", "it's", "a,b", "50%"][step % 4] for step in steps], None),
        "boolean": ([step % 2 == 0 for step in steps], None),
        "date": ([(start + datetime.timedelta(step)).date() for step in steps], "date yyyy-MM-dd"),
        "moment": ([start + datetime.timedelta(seconds=step * 7001) for step in steps], 'date "yyyy-MM-dd HH:mm:ss"'),
        "time": ([(start + datetime.timedelta(seconds=step * 9)).time() for step in steps], "date HH:mm:ss"),
    }[kind]


def as_arff(columns, types):
    def token(cell):
        return "?" if cell is None else "'" + str(cell).replace("'", "\\'") + "'"

    def declared(cells, kind):
        return kind or "{" + ",".join(map(token, dict.fromkeys(cell for cell in cells if cell is not None))) + "}"

    head = [f"@attribute {name} {declared(cells, types[name])}" for name, cells in columns.items()]
    return "\n".join(
        ["@relation r", *head, "@data", *(",".join(map(token, row)) for row in zip(*columns.values(), strict=True))]
    )


def save_everywhere(columns, types, folder):
    frame, rows = pl.DataFrame(columns), list(zip(*columns.values(), strict=True))
    book = openpyxl.Workbook()
    for row in [list(columns), *rows]:
        book.active.append(row)
    book.save(folder / "t.xlsx")
    pd.DataFrame(columns).to_excel(folder / "t.ods", index=False)
    frame.write_parquet(folder / "t.parquet")
    frame.write_ipc(folder / "t.feather")
    write(folder, json.dumps(frame.to_dicts(), default=str, indent=1), "t.json")
    write(folder, as_arff(columns, types), "t.arff")
    return [
        *sorted(folder.iterdir()),
        pd.DataFrame(columns),
        frame.to_pandas(use_pyarrow_extension_array=True),
        frame,
    ]


KINDS = st.sampled_from(["number", "whole", "category", "boolean", "date", "moment", "time"])


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.tuples(KINDS, st.integers(-30, 30), st.booleans()), min_size=1, max_size=4), st.integers(0, 99))
def test_every_format_gives_the_same_predictions(tmp_path_factory, described, seed):
    random, columns, types = np.random.default_rng(seed), {}, {}
    for at, (kind, power, gaps) in enumerate([*described, ("number", described[0][1], False)]):
        cells, types[f"c{at}"] = make_column(kind, power, random)
        columns[f"c{at}"] = [None if gaps and row % 7 == 3 else cell for row, cell in enumerate(cells)]
    csv = write(tmp_path_factory.mktemp("csv"), as_csv(zip(*columns.values(), strict=True), list(columns)))
    model = nearkin.fit(csv, task="regression")
    expected = model.predict(csv)["prediction"]
    for source in save_everywhere(columns, types, tmp_path_factory.mktemp("formats")):
        assert_allclose(model.predict(source)["prediction"], expected, rtol=1e-9, err_msg=str(source))
        theirs = nearkin.fit(source, task="regression").predict(csv)["prediction"]
        assert_allclose(theirs, expected, rtol=1e-9, err_msg=str(source))


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def as_xls(frame):
    sheet = (book := xlwt.Workbook()).add_sheet("s")
    for line, row in enumerate([frame.columns, *frame.to_numpy()]):
        for place, cell in enumerate(row):
            sheet.write(line, place, None if cell != cell else cell)
    book.save(file := io.BytesIO())
    return file.getvalue()


CLEAN = as_csv(customers(40))
FRAME = pd.read_csv(io.StringIO(CLEAN))
SAVINGS = {
    **{f"JSON {orient}": FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split")},
    "JSON table": FRAME.to_json(orient="table", index=False),
    "JSON lists": json.dumps(FRAME.to_dict("list"), indent=2),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(("data/t.csv", CLEAN), ("__MACOSX/._t.csv", "x"), ("README.txt", "Hello")),
    "xls": as_xls(FRAME),
    "fence": f"Here it is:\n```csv\n{CLEAN}```\nEnjoy!\n",
    "fenced JSON": f"```json\n{FRAME.to_json(orient='records')}\n```",
    "Markdown": "".join(f"| {' | '.join(row)} |\n" for row in [HEADER, [":---"] * 6, *customers(40)]),
    "two header rows": ",,Who,Money,Money,\n" + CLEAN,
    "pandas' index": FRAME.set_index(np.arange(40) ** 2).to_parquet(),
    "pandas' named index": FRAME.set_index("id").to_parquet(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_an_ordinary_format_is_read(saving, tmp_path):
    table, clean = read(write(tmp_path, SAVINGS[saving], "other")), read(write(tmp_path, CLEAN))
    assert table.columns[0].name == "id"
    assert [(c.name, c.kind, c.levels) for c in table.columns[1:]] == [
        (c.name, c.kind, c.levels) for c in clean.columns[1:]
    ]
    for name, values in clean.values.items():
        assert_array_equal(table.values[name], values)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("400,410,420,kind\n" + "0.1,0.2,0.3,a\n0.4,0.6,0.5,b\n" * 5, ["400", "410", "420", "kind"]),
        ("5,10,15\n" + "7.1,9.2,14.3\n4.4,12.6,18.5\n" * 5, ["5", "10", "15"]),
        ("1,2,3,a\n" + "2,2,3,a\n1,3,4,b\n" * 5, ["column_1", "column_2", "column_3", "column_4"]),
        ("id,In,,Out,\n,low,high,low,high\n" + "1,2,3,4,5\n" * 5, ["id", "In low", "In high", "Out low", "Out high"]),
    ],
)
def test_headers_of_numbers_and_of_two_rows(content, names, tmp_path):
    assert read_cells(write(tmp_path, content), ReadOptions()).frame.columns == names


def test_a_quoted_cell_may_look_like_rows(tmp_path):
    address = "Flat 2, 5 Mill Lane,\nLeeds, West Yorkshire, LS1, UK"
    cells = read_cells(write(tmp_path, as_csv([[1, "x", 2, 3], [4, address, 5, 6]], list("abcd"))), ReadOptions())
    assert cells.frame["b"].to_list() == ["x", address]


def test_a_guessed_code_page_is_named(tmp_path):
    path = write(tmp_path, "x,city\n1,Łódź\n2,Kraków\n".encode("cp1250"))
    assert "Windows-1252" in read(path).notes[0]
    assert "--encoding" in read(path).notes[0]
    assert read(path, encoding="cp1250").columns[1].levels == ("Kraków", "Łódź")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89nearkin\x01\x00\xff", "is a nearkin model"),
        (b"%PDF-1.7\n\xe2\xe3", "is a PDF"),
        (gzip.compress(b"SQLite format 3\x00", mtime=0), "is an SQLite"),
        (b"<!DOCTYPE html><table>", "is an HTML"),
        (zipped(("a.csv", "x"), ("b.csv", "y")), "holds 'a.csv', 'b.csv'"),
        (zipped(("[Content_Types].xml", "x"), ("word/document.xml", "y")), "Office file"),
        (b'// exported\n[{"a": 1}]', "line 1 is not valid JSON"),
        (b'[{"a": 1},\n {"a": ]', "line 2 is not valid JSON"),
    ],
)
def test_a_file_that_is_no_table_is_named_for_what_it_is(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, content))


def test_a_sheets_cells_keep_their_values(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["label", "tiny", "at", "took", "mixed"],
        ["a", 1.23e-10, datetime.time(8), datetime.timedelta(hours=30), 1.234],
        ["b", 3.69e-20, datetime.time(18), datetime.timedelta(minutes=1), "2,5"],
        ["Total", 1.0],
    ]:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"  # formatted, but empty
    book.save(tmp_path / "t.xlsx")
    values = {name: list(cells) for name, cells in read(tmp_path / "t.xlsx").values.items()}
    assert values == {
        "label": [0, 1],
        "tiny": [1.23e-10, 3.69e-20],
        "at": [1 / 3, 0.75],
        "took": [108_000, 60],
        "mixed": [1.234, 2.5],
    }


LEVELS = list(range(29, -1, -1))
CLASSES = pd.DataFrame({"x": np.arange(90) / 7, "y": pd.Categorical(np.arange(90) // 3, LEVELS)})


@pytest.mark.parametrize(
    "save",
    [
        lambda _: CLASSES,
        lambda _: pyarrow.table(CLASSES),
        lambda _: pl.DataFrame(
            {"x": CLASSES["x"], "y": pl.Series(map(str, CLASSES["y"]), dtype=pl.Enum(map(str, LEVELS)))}
        ),
        lambda path: CLASSES.to_feather(path) or path,
        lambda path: write(
            path.parent,
            f"@relation r\n@attribute x real\n@attribute y {{{str(LEVELS)[1:-1]}}}\n@data\n"
            + CLASSES.to_csv(index=False, header=False),
        ),
    ],
)
def test_declared_classes_stay_classes_in_their_order(save, tmp_path):
    found = nearkin.fit(save(tmp_path / "t"), plain=True, k=1).predict({"x": 1})
    assert found["prediction"].item() == 2
    assert found.columns[2:-1] == [f"probability_{level}" for level in LEVELS]


def test_parquet_keeps_categoricals_and_periods(tmp_path):
    sizes = pd.Categorical(["L", "S", "NA"], ["S", "unused", "NA", "L"], ordered=True)
    months = pd.period_range("2020-11", periods=3, freq="M")
    pd.DataFrame({"size": sizes, "shop": pd.Categorical([7, 3, 7]), "month": months}).to_parquet(tmp_path / "t")
    size, shop, month = read(tmp_path / "t").columns
    assert (size.order, shop.levels, month.show(month.high)) == (("S", "NA", "L"), ("3", "7"), "2021-01-01")


def test_nullable_booleans_and_arrow_durations_keep_their_types():
    took = pd.array([datetime.timedelta(minutes=at) for at in range(5)], "duration[s][pyarrow]")
    model = nearkin.fit(pd.DataFrame({"took": took, "y": pd.array([False, False, None, True, True])}), plain=True, k=1)
    assert model.predict({"took": 230})["prediction"].item() is True


def test_arff_is_read_as_weka_specifies(tmp_path):
    content = r"""% A comment
        @RELATION	'a table'
        @ATTRIBUTE	'owner\'s age'	NUMERIC % in years
        @attribute seen date "dd/MM/yyyy 'at' HH:mm"
        @attribute kind {a, "it's", '5 %', '?'}
        @DATA
        1.5,	'01/02/2024 at 06:00',	a % a note
        2	"03/02/2024 at 12:00"	"it's" {5}
        % a late comment, with commas, too
        ?,?,'5 %',{0.5}
        {0 4, 2 '?'}
        {1 '04/02/2024 at 00:00'}
    """
    cells = read_cells(write(tmp_path, content), ReadOptions())
    assert cells.frame.to_dict(as_series=False) == {
        "owner's age": [1.5, 2, None, 4, 0],
        "seen": [
            datetime.datetime(2024, 2, 1, 6),
            datetime.datetime(2024, 2, 3, 12),
            None,
            None,
            datetime.datetime(2024, 2, 4),
        ],
        "kind": ["a", "it's", "5 %", "?", "a"],
    }
    assert (cells.lines.tolist(), cells.notes) == (
        [7, 8, 10, 11, 12],
        ["The rows' weights are not used: each counts once."],
    )
    with pytest.raises(InputError, match="line 7, column 'kind': 'b' does not fit"):
        read(write(tmp_path, content.replace("\ta %", "\tb %")))


ODD = {
    "binary": pyarrow.array([b"\xff", b"a", b"", None]),
    "vector": pyarrow.array([[1.0, 2.0]] * 4, pyarrow.list_(pyarrow.float32(), 2)),
    "nested": pyarrow.array([[[1]], [[2]], [], None]),
    "map": pyarrow.array([[("a", 1)]] * 4, pyarrow.map_(pyarrow.string(), pyarrow.int8())),
    "struct": pyarrow.array([{"a": 1}, {"a": 2}] * 2),
    "far date": pyarrow.array([0, 1, 2, 18_620_000], pyarrow.date32()),
    "far moment": pyarrow.array([0, 1, 2, 1_608_800_000_000_000], pyarrow.timestamp("ms")),
    "duration": pyarrow.array([1, 2, 3, None], pyarrow.duration("s")),
    "decimal": pyarrow.array([1, 2, 3, None], pyarrow.decimal128(9, 2)),
    "null": pyarrow.nulls(4),
}


@pytest.mark.parametrize("kind", ODD)
def test_a_column_of_any_type_leaves_the_table_usable(kind, tmp_path):
    table = pyarrow.table({"x": [0.5, 1.5, 2.5, 3.5], "odd": ODD[kind], "y": list("aabb")})
    assert "odd" in repr(nearkin.inspect(table))
    for options in {}, {"id": "odd"}:
        model = nearkin.fit(table, plain=True, k=1, **options)
        assert model.explain(table[:1]).prediction == "a"
        for at, frame in enumerate([model.predict(table), nearkin.similar(table, table, k=1)]):
            for suffix in "csv", "xlsx", "jsonl", "parquet":
                write_table([frame], path := tmp_path / f"{at}.{suffix}")
                assert len(read_cells(path, ReadOptions(header=True)).lines) == 4


@pytest.mark.parametrize("late", ["7", "NA", "7.5", "007", '"7"', "7,7"])
def test_a_long_files_numbers_are_parsed_directly_to_the_same_table(late, tmp_path, monkeypatch):
    rows = [[f"{at + 10}", f"{at % 7}.50", "ab"[at % 2], str(at % 5)] for at in range(9000)]
    rows[8000][1], rows[8500][3] = "", "LATE"
    path = write(tmp_path, "A title\n" + as_csv(rows, ["id", "x", "c", "n"]).replace("LATE", late) + "\n")

    def outcome():
        table = read(path, skip_bad_lines=True, kind={"x": "category"})
        similar = nearkin.similar(path, {"x": 1.5, "n": 3}, skip_bad_lines=True)
        return table.columns, table.notes, table.cells.lines.tolist(), np.nansum(table.values["n"]), similar.rows()

    plain = outcome()
    monkeypatch.setattr(text, "BLOCK", 80_000)
    assert outcome() == plain
    assert (read(path, skip_bad_lines=True).cells.frame["x"].dtype == pl.Float64) == (late in ("7", "007", '"7"'))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak of memory")
def test_input_past_a_limit_is_refused_before_its_memory_is_taken(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CA1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    cell = '<table:table-cell table:number-columns-repeated="99" office:value-type="float"/>'
    far = f'<table:table-row table:number-rows-repeated="1000000"/><table:table-row>{cell}</table:table-row>'
    write(tmp_path, zipped(("content.xml", f"<table:table>{far}</table:table>")), "far.ods")
    long = b"a,b\n" + b"1,2\n" * 50_000_000
    write(tmp_path, gzip.compress(long), "long.gz")
    write(tmp_path, zipped(("long.csv", long)), "long.zip")
    for keys in 60_000, 110_000:
        write(tmp_path, "".join(f'{{"k{key}": 1}}\n' for key in range(keys)), f"keys{keys}.jsonl")
    pl.DataFrame({"a": pl.zeros(30_000_000, eager=True)}).select(
        pl.col("a").alias(name) for name in "abcdef"
    ).write_parquet(tmp_path / "long.parquet", row_group_size=30_000_000)
    code = f"""
        import pathlib, re, nearkin
        for path in pathlib.Path({str(tmp_path)!r}).iterdir():
            try:
                print(path.name, nearkin.inspect(path))
            except nearkin.InputError:
                pass
        print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) < 1_000_000)
    """
    assert run(code) == "True"
