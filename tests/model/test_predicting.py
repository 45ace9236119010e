import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_series_equal
from processes import run
from samples import HEADER, as_csv, customers, mixed, write

import nearkin
from nearkin import InputError, Note, scratch

SETTINGS = [
    {},
    {"plain": True},
    {"metric": "manhattan"},
    {"k": 4, "weights": "distance"},
    {"radius": 1.5},
    {"balanced": True},
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return nearkin.fit(write(tmp_path_factory.mktemp("customers"), as_csv(customers())))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_plain_model_equals_the_lesson(metric, random):
    X, Q = random.normal(size=(80, 3)) * [1, 9, 2], random.normal(size=(30, 3))
    for y, answer in (random.choice(["a", "b", "c"], 80), scratch.vote), (random.random(80), scratch.mean):
        expected = scratch.KNearest(7, getattr(scratch, metric), answer).fit(X, y).predict(Q)
        model = nearkin.fit({**dict(zip("pqr", X.T, strict=True)), "y": y}, plain=True, k=7, metric=metric)
        assert model.predict(Q)["prediction"].to_list() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("classes", [True, False])
def test_shuffling_rows_or_columns_changes_no_prediction(options, classes, random):
    frame = pl.DataFrame(mixed(random, 360, classes or "balanced" in options)).with_columns(pl.col("a", "b").round())
    shuffled = frame[:300].sample(fraction=1, shuffle=True, seed=1)[["kind", "target", "b", "noise", "a"]]
    first, second = (nearkin.fit(table, "target", **options).predict(frame[300:]) for table in (frame[:300], shuffled))
    assert_series_equal(first["prediction"], second["prediction"], rel_tol=1e-9)


def test_units_and_the_names_of_labels_change_no_prediction(random):
    frame, names = pl.DataFrame(mixed(random)), {"low": "z", "mid": "a", "top": "m"}
    other = frame.with_columns(pl.col("a") / 2.54, pl.col("b") * 1.8 + 32, pl.col("target").replace(names))
    first, second = (nearkin.fit(table[:400]).predict(table[400:]) for table in (frame, other))
    assert first["prediction"].replace(names).equals(second["prediction"])
    assert_allclose(first["probability"], second["probability"], atol=1e-3)


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize(
    ("x", "y", "winner"),
    [([0.1, 9], ["dog", "cat"], "dog"), ([1, -1, 50], ["cat", "dog", "dog"], "dog"), ([1, -1], ["dog", "cat"], "cat")],
)
def test_a_tied_vote_goes_to_the_nearer_then_commoner_then_first_class(x, y, winner):
    assert nearkin.fit({"x": x, "y": y}, plain=True, k=2).predict({"x": 0})["prediction"][0] == winner


def test_a_small_k_earns_a_note_that_votes_can_tie(random):
    with pytest.warns(Note, match="votes can tie"):
        nearkin.fit(mixed(random, 40), k=3)


@pytest.mark.parametrize(
    ("y", "task"),
    [(np.arange(40) % 10, "classification"), (np.arange(40) % 11, "regression"), (np.arange(40) % 2 / 2, "regression")],
)
def test_the_task_follows_the_target(y, task, random):
    assert nearkin.fit({"x": random.random(40), "y": y}, plain=True).task == task


def test_new_rows_match_by_name_in_any_order_case_and_spacing(model, tmp_path):
    rows = customers(9, seed=1)
    expected = model.predict(write(tmp_path, as_csv(rows)))
    other = as_csv(
        [[row[4], row[2].upper(), row[3], row[1], row[0]] for row in rows],
        [" Score", "CITY", "in come", "Joined", "ID"],
    )
    assert model.predict(write(tmp_path, other)).equals(expected)
    assert model.predict(write(tmp_path, as_csv([row[:5] for row in rows], None))).equals(expected)
    assert expected.columns[:2] == ["id", "prediction"]
    assert expected["id"].to_list() == [row[0] for row in rows]


def test_repeated_ids_empty_rows_and_unseen_levels_keep_their_places(model, tmp_path):
    rows = [row[:5] for row in customers(4, seed=1)]
    rows[1], rows[2][0], rows[3][2] = [""] * 5, rows[0][0], "Lima"
    with pytest.warns(Note) as notes:
        found = model.predict(write(tmp_path, as_csv(rows, HEADER[:5])))
    assert (
        found["prediction"].is_null().to_list()
        == found["probability"].is_null().to_list()
        == [False, True, False, False]
    )
    assert found["unusual"].to_list() == [None, None, None, "city"]
    assert ["'Lima'" in str(notes[0].message), "line 3" in str(notes[1].message)] == [True, True]


def test_columns_that_are_out_of_place_without_a_header_are_refused(tmp_path):
    model = nearkin.fit({"h": [150, 155, 180, 190], "w": [50, 52, 85, 95], "y": list("SSLL")})
    assert model.predict(write(tmp_path, ",50\n185,90\n"))["prediction"].to_list() == ["S", "L"]
    with pytest.raises(InputError, match="out of place"):
        model.predict(write(tmp_path, "1,150,50\n2,185,90\n"))


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize(("known", "new"), [(["10%", "20%", "80%", "90%"], 0.85), ([0.1, 0.2, 0.8, 0.9], "15%")])
def test_percentages_and_fractions_meet(known, new):
    model = nearkin.fit({"rate": known, "y": list("aabb")})
    assert model.predict({"rate": new})["prediction"][0] == ("b" if new == 0.85 else "a")


@pytest.mark.parametrize("labels", [["01", "007"], [False, True], [2, 4], ["+", "-"]])
def test_labels_come_back_as_they_went_in(labels):
    found = nearkin.fit({"x": [1.5, 1.7, 5.5, 5.7], "y": np.repeat(labels, 2)}).predict({"x": [1.6, 5.6]})
    assert found["prediction"].to_list() == labels


def test_durations_are_amounts():
    model = nearkin.fit({"wait": np.array([1, 2, 30, 31], "timedelta64[D]"), "y": list("aabb")})
    assert model.predict({"wait": np.array([35], "timedelta64[D]")})["prediction"][0] == "b"


def test_no_new_rows_give_no_predictions(model, tmp_path):
    assert model.predict(write(tmp_path, as_csv([]))).shape[0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"income": None, "incme": 5}, "lacks the column 'income'. It has 'incme'"),
        ({"income": "lots"}, "'lots' is not a number"),
        ({"joined": "01/02/2022"}, "--dates"),
    ],
)
def test_a_new_row_that_cannot_be_read_is_refused(change, message, model):
    row = dict(zip(HEADER, customers()[0], strict=True)) | change
    with pytest.raises(InputError, match=message):
        model.predict({name: cell for name, cell in row.items() if cell is not None})


def test_an_empty_radius_gives_a_missing_cell():
    model = nearkin.fit({"x": [0.0, 1], "y": [10, 20]}, task="regression", plain=True, radius=1)
    with pytest.warns(Note, match="radius"):
        assert model.predict({"x": [50, 0]})["prediction"].to_list() == [None, 15]


def test_rows_with_no_target_are_left_out_and_counted():
    with pytest.warns(Note, match="Left out 2 rows"):
        model = nearkin.fit({"x": [1.0, 2, 3, 4], "y": ["a", None, "NA", "b"]})
    assert model.predict({"x": [2, 3]})["prediction"].to_list() == ["a", "b"]


def test_a_value_in_the_wrong_unit_is_flagged_by_its_column(random):
    height = random.normal(175, 8, 200)
    model = nearkin.fit({"weight": height - 100 + random.normal(0, 5, 200), "height": height, "tall": height > 175})
    assert model.predict({"height": [1.8, 180], "weight": [80, 80]})["unusual"].to_list() == ["height", None]


STRESS = {
    "one row": {"x": [1.0], "y": ["a"]},
    "one class": {"x": np.arange(40) / 3, "y": ["a"] * 40},
    "one value": {"x": np.arange(40) / 3, "y": [2.5] * 40},
    "a class of one": {"x": np.arange(40) / 3, "y": ["a"] * 39 + ["b"]},
    "two distinct rows": {"x": [0.5, 1.5] * 30, "y": ["a", "b"] * 30},
    "nearly constant": {"x": [0.5] * 59 + [1.5], "y": np.arange(60) / 7},
    "nearly empty": {"x": [1.5, 2.5] + [np.nan] * 58, "z": [np.nan] * 60, "y": ["a", "b"] * 30},
    "huge": {"x": np.arange(40) * 1e298, "y": np.arange(40) * 1.1e250},
    "tiny": {"x": np.arange(40) * 1e-300, "y": np.arange(40) * 1e-250},
    "only categories": {"x": list("pqr") * 20, "y": ["a", "b", "b"] * 20},
    "many classes": {"x": np.arange(400) / 3, "y": [f"c{n // 4}" for n in range(400)]},
}


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize("options", [{}, {"plain": True}])
@pytest.mark.parametrize("case", STRESS)
def test_an_extreme_table_gets_an_answer_from_every_call(case, options, tmp_path):
    table, options = STRESS[case], options | {"kind": {"x": "category" if case == "only categories" else "number"}}
    model, row = nearkin.fit(table, **options), {"x": table["x"][0]}
    model.save(tmp_path / "m.nearkin")
    prediction = nearkin.load(tmp_path / "m.nearkin").predict(row)["prediction"][0]
    assert min(table["y"]) <= prediction <= max(table["y"])
    assert model.explain(row).prediction == prediction
    assert sum(model.importance.values()) in (0, pytest.approx(1))
    assert f"{model.importance['x']:.0%}" in repr(model)
    assert nearkin.audit(table, **options).rows == len(table["y"])
    if case != "one row":
        assert nearkin.evaluate(table, **options).rows == len(table["y"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"y": ["a", "b"]}, {}, "no column to compare"),
        ({"x": [1] * 9, "y": ["a"] * 9}, {}, r"'x' \(constant\)"),
        ({"x": np.arange(30) / 3, "y": [f"text {n}" for n in range(30)]}, {}, "too many to be classes"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"k": 3}, "only 2 rows"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"task": "regression"}, "holds text"),
        ({"x": [1, 2], "size": ["a", "b"]}, {"target": "sizes"}, "Did you mean 'size'"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"k": 1, "radius": 1}, "not both"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"weights": "heavy"}, "must be one of"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"neighbours": 2}, "no option 'neighbours'"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"target": 2, "ignore": "y"}, "is the target"),
    ],
)
def test_a_table_or_option_that_cannot_work_gets_one_clear_message(table, options, message):
    with pytest.raises(InputError, match=message):
        nearkin.fit(table, **options)


def test_dates_that_change_their_order_in_a_long_file_are_refused(tmp_path, monkeypatch):
    model = nearkin.fit({"day": ["13/01/2024", "14/06/2024"], "x": [1, 2], "y": ["a", "b"]})
    monkeypatch.setattr("nearkin.tables.text.BLOCK", 500)
    with pytest.raises(InputError, match="earlier rows were read as dmy"):
        model.predict(write(tmp_path, "day,x\n" + "01/02/2024,1\n" * 300 + "01/13/2024,1\n" * 300))


def test_similar_compares_by_the_columns_that_new_rows_have(tmp_path):
    table = {"height": [1.5, 2.5, 9.5], "weight": [9, 2, 1], "size": list("SLL")}
    assert nearkin.similar(table, {"weight": 8, "note": "new"}, k=1)["line"][0] == 1
    assert nearkin.similar(table, write(tmp_path, "9,1\n"), k=1)["line"][0] == 3
    with pytest.raises(InputError, match="lacks the column 'height'"):
        nearkin.similar(table, {"weight": 8, "hieght": 2})


def test_similar_takes_a_stored_row_by_its_name():
    table = {"title": [*"abcdefgh", "Twin", "twin"], "x": np.arange(10) ** 2 + 0.5, "y": np.arange(10) / 9}
    found = nearkin.similar(table, {"Title": ["D", "a"]}, k=2, id="title")
    assert found.select("query", "title").rows() == [(1, "c"), (1, "e"), (2, "b"), (2, "c")]
    assert len(nearkin.similar(nearkin.fit(table, id="title"), {"title": "a"}, radius=1e9)) == 9
    for name, message in ("z", "names no row"), ("twin", "names lines 9, 10"):
        with pytest.raises(InputError, match=message):
            nearkin.similar(table, {"title": name}, id="title")


@pytest.mark.parametrize("spelling", [["1", "0"], ["Y", "n"], ["yes", "No"], [1.0, 0.0]])
def test_new_rows_may_spell_yes_and_no_another_way(spelling):
    model = nearkin.fit({"member": ["TRUE", "FALSE"] * 4, "price": ["low", "high"] * 4})
    assert model.predict({"member": spelling})["prediction"].to_list() == ["low", "high"]


def test_a_title_names_a_row_of_a_small_table_too():
    films = {"title": ["Alien", "Up", "Dune", "Dune", "Jaws"], "year": [1979, 2009, 1984, 2021, 1975]}
    assert nearkin.similar(films, {"title": "alien"}, k=1)["title"].item() == "Jaws"


def smokers(yes, no):
    return {"smoker": [yes, no, no, no, no] * 20, "cost": np.tile([900.5, 100, 101, 102, 103], 20)}


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize("names", [("yes", "no"), ("daily", "never")])
@pytest.mark.parametrize("unknown", [None, "sometimes"])
@pytest.mark.parametrize("options", [{}, {"k": 5}])
def test_an_unknown_value_is_not_taken_for_the_rarer_of_two(names, unknown, options, random):
    model = nearkin.fit({"age": random.normal(size=100)} | smokers(*names), **options)
    cost, unusual = model.predict({"age": 0.0, "smoker": unknown}).row(0)
    assert cost < 400
    assert unusual == "smoker"


def test_no_is_an_empty_tick_box(random):
    model = nearkin.fit({"age": random.normal(size=100)} | smokers("yes", None))
    assert model.predict({"age": [0.0, 0.0], "smoker": ["No", None]})["prediction"].n_unique() == 1


@pytest.mark.filterwarnings("ignore::nearkin.Note")
@pytest.mark.parametrize(
    ("labels", "classes"),
    [("K Na Cl", 3), ("EMEA NA APAC", 3), ("YES NA NO", 2), ("yes Y TRUE no N 0", 2), ("Y y N n", 2)],
)
def test_labels_that_look_like_gaps_or_like_one_another(labels, classes, random):
    model = nearkin.fit({"x": random.normal(size=4 * len(labels.split())), "y": labels.split() * 4}, plain=True)
    assert len(model._fitted.training.classes) == classes


@pytest.mark.parametrize("cell", ['"5,125"', "5.125"])
def test_a_separator_does_not_outrank_the_decimal_commas_of_training(cell, tmp_path):
    model = nearkin.fit({"kg": ["3,32", "8,36", "5,1"], "shop": list("aab"), "size": list("SLM")})
    with pytest.raises(InputError, match="--decimal"):
        model.predict(write(tmp_path, f"kg,shop\n{cell},a\n"))


def test_similar_rows_need_no_target():
    found = nearkin.similar({"name": list("abcdefghij"), "x": np.arange(10) * 1.5}, {"x": [4.4, 99]}, k=2, scale="none")
    assert found.select("query", "line", "name").rows() == [(1, 4, "d"), (1, 3, "c"), (2, 10, "j"), (2, 9, "i")]
    assert found["distance"][0] == pytest.approx(0.1)


@pytest.mark.parametrize("option", [{"metric": "manhattan"}, {"ignore": "a"}, {"scale": "none"}, {"target": "a"}])
def test_similar_refuses_an_option_that_the_model_has_settled(option, random):
    model = nearkin.fit(table := mixed(random, 40), plain=True)
    with pytest.raises(InputError, match=f"option {next(iter(option))} was settled"):
        nearkin.similar(model, table, **option)


def test_an_option_that_could_do_nothing_is_refused(random):
    with pytest.raises(InputError, match="weights is about a vote"):
        nearkin.similar(table := mixed(random, 40), table, weights="distance")
    with pytest.raises(InputError, match="metric must be a name"):
        nearkin.fit(table, metric=lambda a, b: 0)


def test_a_fit_is_the_same_in_every_process(tmp_path, random):
    pl.DataFrame(mixed(random, 400)).write_csv(path := tmp_path / "table.csv")
    code = f"import nearkin; nearkin.fit({str(path)!r}).save({str(tmp_path / 'theirs.nearkin')!r})"
    nearkin.fit(path).save(tmp_path / "ours.nearkin")
    run(code, OMP_NUM_THREADS=1, PYTHONHASHSEED=7, MALLOC_PERTURB_=165)
    assert (tmp_path / "theirs.nearkin").read_bytes() == (tmp_path / "ours.nearkin").read_bytes()
