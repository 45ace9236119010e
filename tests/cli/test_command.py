import csv
import json
import os
import subprocess
import sys

import pytest
from samples import HEADER, as_csv, customers, write

from nearkin.cli import main
from nearkin.model.shirts import NEW_ROW, shirts_csv
from nearkin.tables import text

TYPED = [f"{name}={value}" for name, value in NEW_ROW.items()]
COMMAND = [sys.executable, "-m", "nearkin"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command in a folder that holds shirts.csv, and returns its status, output and notes."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path, shirts_csv(), "shirts.csv")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nearkin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run


def rows_of(output):
    return list(csv.DictReader(output.splitlines()))


@pytest.mark.parametrize("options", [[], ["--plain", "-k", 7], ["--plain", "-k", 7, "--metric", "manhattan"]])
def test_the_shirt_is_an_m(options, run):
    status, output, notes = run("predict", "shirts.csv", *TYPED, *options)
    assert (status, [row["prediction"] for row in rows_of(output)]) == (0, ["M"])
    assert "'size' (classification" in notes
    assert "'id' (IDs)" in notes


def test_similar_among_some_rows(run):
    output = run("similar", "shirts.csv", *TYPED, "size=L", "--same", "size", "--where", "height_cm<170", "-k", 2)[1]
    assert [(row["size"], float(row["height_cm"]) < 170) for row in rows_of(output)] == [("L", True)] * 2


def test_match_and_fill_write_every_cell_as_it_came(run, tmp_path):
    write(tmp_path, "code,firm,staff\n007,Acme Tools Ltd,1.50\n=x,Borealis,\n11,Cobalt Mining,3.25\n", "ours.csv")
    write(tmp_path, "Firm;owner\nZenith;Al\nACME tools;Bo\n", "theirs.csv")
    status, output, notes = run("match", "ours.csv", "theirs.csv", "--one-to-one")
    assert [(row["code"], row["match_owner"]) for row in rows_of(output)] == [("007", "Bo"), ("'=x", ""), ("11", "")]
    assert (status, "Matched 1 of 3 rows" in notes) == (0, True)
    status, output, notes = run("fill", "ours.csv")
    assert [row["staff"] for row in rows_of(output)] == ["1.50", "2.38", "3.25"]
    assert "too few values to say how well" in notes
    assert "would be lost" in run("fill", "ours.csv", "-o", "ours.csv")[2]


def test_update_may_replace_its_model_but_not_after_an_error(run, tmp_path):
    run("fit", "shirts.csv", "--id", "id", "--plain", "-o", "m.nearkin")
    before, name = (tmp_path / "m.nearkin").read_bytes(), rows_of(shirts_csv())[0]["id"]
    assert run("update", "m.nearkin", "--remove", name, "--remove", "nobody", "-o", "m.nearkin")[0] == 2
    assert (tmp_path / "m.nearkin").read_bytes() == before
    assert "Removed 1 row, and added 0." in run("update", "m.nearkin", "--remove", name, "-o", "m.nearkin")[2]
    assert len(rows_of(run("similar", "m.nearkin", *TYPED, "-k", 400)[1])) == 399


def test_the_demo_writes_its_table_but_never_over_another(run, tmp_path):
    status, output, _ = run("demo", "new/folder")
    assert status == 0
    assert "size = M" in output
    assert (tmp_path / "new/folder/shirts.csv").read_text() == shirts_csv()
    write(tmp_path, "mine", "shirts.csv")
    assert (run("demo", ".")[0], (tmp_path / "shirts.csv").read_text()) == (2, "mine")


def test_the_target_is_the_column_that_new_rows_lack(run):
    status, output, notes = run("predict", "shirts.csv", *TYPED[1:], "size=m")
    assert status == 0
    assert "'height_cm' (regression" in notes
    assert 165 < float(rows_of(output)[0]["prediction"]) < 190


def test_a_saved_model_gives_the_tables_answer_without_loading_scikit_learn(run):
    assert run("fit", "shirts.csv", "-o", "m.nearkin")[0] == 0
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "predict", "m.nearkin", *TYPED],
        capture_output=True,
        text=True,
    )
    assert done.stdout == run("predict", "shirts.csv", *TYPED)[1]
    assert "sklearn" not in done.stderr
    assert "numba" in done.stderr


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "predict", "--help"], capture_output=True, text=True
    )
    assert "--target" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "polars", "numba"))


def test_json_has_the_promised_keys(run):
    inspected = json.loads(run("inspect", "shirts.csv", "--json")[1])
    assert (inspected["rows"], inspected["columns"][0]) == (400, {"name": "id", "kind": "id", "missing": 0})
    scores = json.loads(run("evaluate", "shirts.csv", "--json", "--plain")[1])
    assert scores["task"] == "classification"
    assert scores["rows"] == 400
    assert scores["accuracy"] > 0.7
    assert json.loads(run("explain", "shirts.csv", *TYPED, "--json")[1])[0]["prediction"] == "M"
    assert set(json.loads(run("audit", "shirts.csv", "--json", "--plain")[1])) == {
        "rows",
        "labels",
        "outliers",
        "duplicates",
        "leaks",
    }


def test_similar_lists_whole_rows(run):
    found = rows_of(run("similar", "shirts.csv", *TYPED, "-k", 3)[1])
    lines = shirts_csv().splitlines()
    assert [",".join(list(row.values())[4:]) for row in found] == [lines[int(row["line"]) - 1] for row in found]
    assert [row["rank"] for row in found] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "shirts.csv", "hieght_cm=177"], "Did you mean 'height_cm'"),
        (["predict", "shirts.csv", "size=M", TYPED[0]], "Name the one to predict with --target"),
        (["predict", "shirts.csv", *TYPED[:3], "waist_cm=wide"], "column 'waist_cm': 'wide' is not a number"),
        (["predict", "shirts.csv"], "no new rows"),
        (["predict", "shirts.csv", "absent.csv"], "Cannot read absent.csv"),
        (["predict", "shirts.csv", *TYPED, "-o", "shirts.csv"], "one of the inputs"),
        (["predict", "shirts.csv", *TYPED, "-o", "out.txt"], "'.csv'"),
        (["predict", "shirts.csv", *TYPED, "--level", 90], "between 0 and 1"),
        (["evaluate", "shirts.csv", "--target", 9], "no column '9'"),
        (["evaluate", "shirts.csv", "--metric", "nearest"], "Unknown metric"),
        (["fit", "shirts.csv", "-o", "absent/m.nearkin"], "folder does not exist"),
    ],
)
def test_a_fault_in_the_input_exits_with_2_and_one_message(arguments, message, run):
    status, output, notes = run(*arguments)
    assert (status, output, notes.count("Error:")) == (2, "", 1)
    assert message in notes


def test_streaming_gives_the_same_output_as_one_batch(run, tmp_path, monkeypatch):
    write(tmp_path, as_csv(customers()), "train.csv")
    write(tmp_path, as_csv([row[:5] for row in customers(3000, seed=1)], HEADER[:5]), "new.csv")
    whole = run("predict", "train.csv", "new.csv", "--level", 0.9)[1]
    monkeypatch.setattr(text, "BLOCK", 9000)
    assert run("predict", "train.csv", "new.csv", "--level", 0.9)[1] == whole
    assert len(rows_of(whole)) == 3000


def test_a_closed_pipe_ends_quietly(tmp_path):
    path = write(tmp_path, shirts_csv(20_000))
    process = subprocess.Popen(
        [*COMMAND, "predict", path, "-", "--plain"], stdin=path.open(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert process.stdout.readline().startswith(b"id,prediction")
    process.stdout.close()
    assert b"rror" not in process.stderr.read()
    process.wait()


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_is_asked_for_each_value_and_gets_an_inert_table(tmp_path):
    path = write(tmp_path, shirts_csv().replace(",M\n", ",\x1b]0;M\x07\n"))
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        [*COMMAND, "predict", path, "--plain"], stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, text=True
    )
    os.write(ours, b"177\nheavy\n79\n98\n90\n")
    asked = process.communicate(timeout=200)[1]
    shown = os.read(ours, 9999).decode()
    assert (process.returncode, asked.count("weight_kg (")) == (0, 2)
    assert "prediction  " in shown
    assert "\\x1b]0;M\\x07" in shown
    assert "\x1b" not in shown
