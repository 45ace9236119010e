"""The model sees calendars, rare levels and thresholds."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError, Note
from nearkin.learn.trends.trees import BoostedTrees
from nearkin.model.calendar import fit_calendar


def rmse(model, frame):
    return np.sqrt(((model.predict(frame)["prediction"] - frame["y"]) ** 2).mean())


@pytest.mark.parametrize(
    ("step", "rows", "effect"),
    [
        ("D", 500, lambda when: when.dt.weekday() > 5),
        ("h", 700, lambda when: when.dt.hour().is_between(9, 17)),
        ("D", 1300, lambda when: when.dt.month().is_between(6, 8)),
    ],
)
def test_the_cycles_of_a_date_carry_into_the_future(step, rows, effect, random, tmp_path):
    when = pl.Series((np.datetime64("2021-03-01", step) + np.arange(rows)).astype("M8[us]"))
    frame = pl.DataFrame({"when": when, "y": 100 * effect(when).to_numpy() + random.normal(size=rows)})
    nearkin.fit(frame[:-100]).save(tmp_path / "m.nearkin")
    model = nearkin.load(tmp_path / "m.nearkin")
    assert rmse(model, frame[-100:]) < 15
    assert model.importance == {"when": 1}


def test_calendar_parts_are_those_of_the_calendar():
    dates = pl.Series(np.datetime64("1965-01-01") + np.arange(0, 30_000, 13))
    days = dates.to_physical().to_numpy().astype(float)
    calendar = fit_calendar(0, days)
    parts = dict(zip(calendar.parts, calendar.transform(days, None, "when").T, strict=True))
    assert "time of day" not in parts
    assert parts["weekday"].tolist() == (dates.dt.weekday() - 1).to_list()
    assert set(parts["day of year"][((dates.dt.month() == 12) & (dates.dt.day() == 25)).to_numpy()]) == {299}
    assert np.isnan(calendar.transform(np.array([np.nan]), None, "when")).all()


@pytest.mark.parametrize("levels", [32, 101, 600])
@pytest.mark.parametrize("target", [None, "price"])
def test_different_levels_are_never_at_distance_zero(levels, target):
    names = [f"model {at}" for at in range(levels)]
    models = [*names[:-2] * 3, *names[-2:] * 2]
    table = {"model": models, "price": [1.5 + names.index(name) * 37 % 101 for name in models]}
    found = nearkin.similar(table, {"model": names}, k=4, target=target, kind={"model": "category"})
    own = found["model"] == pl.Series(names).gather(found["query"] - 1)
    assert own.to_list() == (found["distance"] == 0).to_list()
    assert own.sum() == len(models)


@pytest.mark.parametrize("classes", [False, True])
def test_thresholds_are_learned_by_trees_that_add_up_and_survive_saving(classes, random, tmp_path):
    X = random.random((3300, 8))
    y = (X[:, 0] > 0.37) * (X[:, 1] > 0.41) + (X[:, 2] < 0.23) * (X[:, 3] > 0.55)
    frame = pl.DataFrame(X).with_columns(y=y.astype(float))
    model = nearkin.fit(frame[:3000], task="classification" if classes else "regression")
    assert BoostedTrees in map(type, model._fitted.main.ensemble.trends)
    assert rmse(model, frame[3000:]) < 0.12
    why = model.explain(frame[-1])
    assert why.vote + sum(why.adjustments.values()) + why.limit == pytest.approx(why.total, abs=1e-4)
    model.save(tmp_path / "m.nearkin")
    assert nearkin.load(tmp_path / "m.nearkin").predict(frame[3000:]).equals(model.predict(frame[3000:]))


def test_trees_depend_on_no_order_and_no_unit(random):
    X = random.normal(size=(2100, 4)).round(2)
    frame = pl.DataFrame(X).with_columns(y=5.0 * ((X[:, 0] > 0.3) & (X[:, 1] < 0.1)) + random.normal(size=2100) / 9)
    other = frame.with_columns(pl.col("column_0") * 2.54 + 7)[:, [2, 0, 3, 1, 4]]
    model, shuffled = nearkin.fit(frame[:2000]), nearkin.fit(other[:2000].reverse())
    assert BoostedTrees in map(type, model._fitted.main.ensemble.trends)
    found = model.predict(frame[2000:])["prediction"], shuffled.predict(other[2000:])["prediction"]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_one_row_may_leave_columns_out_but_not_misspell_them():
    model = nearkin.fit({"height": [150.5, 160, 180, 190], "weight": [50.5, 55, 80, 90], "size": list("SSLL")}, k=1)
    with pytest.warns(Note, match="With no 'weight'"):
        assert model.predict({"height": 188}).select("prediction", "unusual").row(0) == ("L", "weight")
    for new in {"height": 188, "wieght": 80}, {"height": 188, "mass": 80}, {"height": [188, 150]}:
        with pytest.raises(InputError, match="lacks the column 'weight'"):
            model.predict(new)


def test_many_categories_cost_few_coordinates_and_still_count(random):
    levels = random.integers(30, size=(60, 1300))
    y = random.normal(size=30)[levels[0]] + random.normal(size=30)[levels[1]]
    frame = pl.DataFrame({f"c{at}": np.char.add("level ", row.astype(str)) for at, row in enumerate(levels)} | {"y": y})
    model = nearkin.fit(frame[:1000])
    learned = [each.embedding for each in model._fitted.main.ensemble.components if each.embedding.learned]
    assert max(len(embedding.features) for embedding in learned) <= 60 * 6
    assert rmse(model, frame[1000:]) < 0.4 * y.std()


def test_intervals_keep_their_level_though_trees_fit_their_own_rows_too_well(random):
    X = random.random((6000, 6))
    frame = pl.DataFrame(X).with_columns(
        y=np.floor(X[:, 0] * 3) * np.floor(X[:, 1] * 3) * (X[:, 2] > 0.3) + random.normal(size=6000) / 4
    )
    model = nearkin.fit(frame[:3000])
    assert BoostedTrees in map(type, model._fitted.main.ensemble.trends)
    found = model.predict(frame[3000:], level=0.9)
    assert frame["y"][3000:].is_between(found["low"], found["high"]).mean() > 0.88


def test_the_first_day_of_1970_is_shown_as_a_day():
    table = {"year": ["1970-01-01", "1975-01-01", "1982-01-01"], "y": [1.5, 2.5, 3.5]}
    assert "1970-01-01 to 1982-01-01" in repr(nearkin.inspect(table))
    with pytest.raises(InputError, match="not a date, as it is in training, such as 1982-01-01"):
        nearkin.fit(table).predict({"year": "1980"})


def test_a_wide_table_is_read_as_its_columns_are_one_by_one(random):
    cells = {f"x{at}": [f"{value:.2f}" for value in random.normal(size=12)] for at in range(80)}
    cells["x3"][2], cells["x4"][0], cells["x5"][1], cells["x6"] = None, "inf", "n/a", ["1,5", "2,5", "7"] * 4
    together = nearkin.inspect(cells).to_dict()["columns"]
    assert together[:8] == [nearkin.inspect({f"x{at}": cells[f"x{at}"]}).to_dict()["columns"][0] for at in range(8)]
