import csv
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from processes import start

from nearkin import InputError
from nearkin.drafts import replacing
from nearkin.model.shirts import shirts_csv
from nearkin.tables.writing import check_destination, write_table

CELLS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-1", "+", "<=50K", "007", "http://a.example"]
FRAME = pl.DataFrame({"=id": CELLS, "value": range(-9, 0)})


def test_formulas_stay_text_in_csv_and_labels_are_unchanged(tmp_path):
    assert "apostrophe" in write_table([FRAME[:4], FRAME[4:]], tmp_path / "out.csv")[0]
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


def test_a_sheet_keeps_long_ids_and_text_that_looks_like_its_xml(tmp_path):
    write_table(
        [pl.DataFrame({"id": [1234567890123456701, 7], "text": ["<r>a</r>", "x" * 32_767]})], tmp_path / "o.xlsx"
    )
    rows = list(openpyxl.load_workbook(tmp_path / "o.xlsx").active.values)
    assert rows[1:] == [("1234567890123456701", "<r>a</r>"), (7, "x" * 32_767)]


@pytest.mark.parametrize("frame", [pl.DataFrame({"text": ["x" * 32_768]}), pl.DataFrame(np.zeros((1, 16_385)))])
def test_what_a_sheet_cannot_hold_is_refused(frame, tmp_path):
    with pytest.raises(InputError, match="Write CSV or Parquet"):
        write_table([frame], tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs the right to change groups")
def test_a_replaced_file_keeps_its_group_and_rights(tmp_path):
    (path := tmp_path / "out.csv").touch(0o640)
    os.chown(path, -1, 4242)
    write_table([FRAME], path)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (4242, 0o640)


def test_a_draft_lies_in_no_private_folder_whose_rights_it_would_keep(tmp_path):
    with replacing(tmp_path / "out") as file:
        assert Path(file.name).parent == tmp_path


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_process_that_is_terminated_in_mid_write_leaves_nothing(suffix, tmp_path):
    code = f"""
        import pathlib, signal, polars as pl
        from nearkin.tables.writing import write_table
        def frames():
            yield pl.DataFrame({{"a": [1]}})
            signal.raise_signal(signal.SIGTERM)
        write_table(frames(), pathlib.Path({str(tmp_path)!r}, "out.{suffix}"))
    """
    process = start(code, TMPDIR=tmp_path)
    process.communicate(timeout=99)
    assert (process.returncode, list(tmp_path.iterdir())) == (-signal.SIGTERM, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's full device and limit on file sizes")
@pytest.mark.parametrize("ending", [">/dev/full", ">&-", "-o o.csv", "-o o.xlsx", "-o o.parquet", "-o o.jsonl"])
def test_output_that_cannot_be_written_gets_one_message(ending, tmp_path):
    (tmp_path / "t.csv").write_text(shirts_csv(2000))
    command = f"ulimit -f 4; {sys.executable} -m nearkin similar t.csv t.csv {ending}"
    done = subprocess.run(
        command, shell=True, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    assert re.match("Error: [Cc]annot write", done.stderr.splitlines()[-1])
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [tmp_path / "t.csv"])
