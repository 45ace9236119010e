import csv

import openpyxl
import polars as pl
import pytest

from nearkin import InputError, Note
from nearkin.tables.writing import check_destination, replacing, write_table

CELLS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-1", "+", "<=50K", "007", "http://a.example"]
FRAME = pl.DataFrame({"=id": CELLS, "value": range(-9, 0)})


def test_formulas_stay_text_in_csv_and_labels_are_unchanged(tmp_path):
    with pytest.warns(Note, match="apostrophe"):
        write_table([FRAME[:4], FRAME[4:]], tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=id", *(f"'{cell}" for cell in CELLS[:4]), *CELLS[4:]]
    assert rows[1][1] == "-9"


def test_other_formats_hold_the_text_as_it_is(tmp_path):
    for name in "out.xlsx", "out.parquet", "out.jsonl":
        write_table([FRAME[:4], FRAME[4:]], tmp_path / name)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(FRAME)
    assert pl.read_ndjson(tmp_path / "out.jsonl").equals(FRAME)
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (text, "s", None) for text in ["=id", *CELLS]
    ]


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space left"), InputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, raised, tmp_path):
    (path := tmp_path / "out").write_text("old")

    def fail():
        with replacing(path) as file:
            file.write(b"new")
            raise failure

    with pytest.raises(raised):
        fail()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_an_input_is_never_overwritten_even_through_a_link(tmp_path):
    (source := tmp_path / "in.csv").touch()
    (link := tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match="one of the inputs"):
        check_destination(link, [str(source)])
