"""Rows that are tied together by time or by subject."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError

pytestmark = pytest.mark.slow


def daily(y, name="date", **others):
    return pl.DataFrame({name: np.datetime64("2020-01-01") + np.arange(len(y)), **others, "y": y})


def walk(random, count=700):
    return daily(100 + random.normal(size=count).cumsum(), noise=random.normal(size=count))


def covered(found, truth):
    return truth.is_between(found["low"], found["high"]).mean()


def patients(random, count, rows, classes=False, first=0, name="patient_id"):
    """Half of the target's variance is each patient's own. With `classes`, all of it is."""
    subjects = np.repeat(np.arange(count), rows)
    X = random.normal(size=(count, 4))[subjects] + 0.1 * random.normal(size=(count * rows, 4))
    own = random.normal(size=count)[subjects]
    y = own > 0 if classes else X[:, 0] + own + 0.2 * random.normal(size=count * rows)
    return pl.DataFrame(X, schema=list("abcd")).with_columns(pl.Series(name, subjects + first), y=y)


def test_dated_rows_are_scored_forward_unless_told_otherwise(random):
    frame = walk(random)
    result, shuffled = nearkin.evaluate(frame), nearkin.evaluate(frame, shuffle=True)
    assert (result.split, shuffled.split, shuffled.shuffled) == ("time", "shuffled", None)
    assert result.rmse > 3 * result.shuffled == 3 * shuffled.rmse
    assert "for a row among the known dates" in repr(result)
    assert nearkin.evaluate(frame.rename({"date": "date_of_birth"})).split == "shuffled"
    counted = frame.with_columns(step=np.arange(700)).drop("date")
    assert nearkin.evaluate(counted, "y", time="step").split == "time"


@pytest.mark.parametrize("noise", [0.001, 1])
def test_independent_rows_keep_the_shuffled_score(noise, random):
    x = random.normal(size=(3, 600))
    frame = daily(np.sin(x[0] * x[1]) + noise * x[2], a=x[0], b=x[1], user_id=random.integers(60, size=600))
    result = nearkin.evaluate(frame)
    assert (result.split, result.shuffled) == ("shuffled", None)


def test_intervals_hold_on_the_future_of_random_walks_and_widen_with_it(random):
    shares = []
    for _ in range(12):
        frame = walk(random, 500)
        found = nearkin.fit(frame[:400]).predict(frame[400:], level=0.9)
        shares.append(covered(found, frame["y"][400:]))
        assert (widths := found["high"] - found["low"])[-10:].mean() > widths[:10].mean()
    assert np.mean(shares) > 0.8


def test_known_dates_keep_their_accuracy_and_far_ones_are_unusual(random, tmp_path):
    frame = walk(random, 900)
    known, between = frame[:700].filter(np.arange(700) % 7 != 3), frame[3:700:7]
    model = nearkin.fit(known)
    found = model.predict(new := pl.concat([frame[700:], between]), level=0.9)
    assert (found["prediction"][200:] - between["y"]).std() < 1.2
    assert (found["high"] - found["low"])[200:].max() < (found["high"] - found["low"])[:200].min()
    assert (found["unusual"][0], found["unusual"][199]) == (None, "date")
    model.save(tmp_path / "m.nearkin")
    assert nearkin.load(tmp_path / "m.nearkin").predict(new, level=0.9).equals(found)
    assert [model.explain(new[at]).prediction for at in (5, 205)] == found["prediction"][[5, 205]].to_list()


@pytest.mark.parametrize("growth", [lambda t: 100 + t / 2, lambda t: 20 * np.exp(t / 70)])
def test_a_steady_trend_goes_on_beyond_the_targets_seen(growth, random):
    frame = daily(growth(np.arange(330)) * (1 + random.normal(size=330) / 100))
    why = nearkin.fit(frame[:300]).explain(frame[-1])
    assert why.prediction == pytest.approx(growth(329), rel=0.12)
    assert why.prediction > frame["y"][:300].max()
    assert why.vote + sum(why.adjustments.values()) + why.limit == pytest.approx(why.total, rel=1e-4)
    assert next(iter(why.adjustments)) == "date"


def test_skewed_amounts_are_modelled_in_proportion(random):
    X = random.normal(size=(1000, 8))
    frame = pl.DataFrame(X).with_columns(y=np.exp(X.sum(axis=1) / 3 + random.normal(size=1000) / 20))
    model = nearkin.fit(frame[:800])
    assert (model.predict(frame[800:])["prediction"] / frame["y"][800:] - 1).abs().median() < 0.08
    why = model.explain(frame[-1])
    assert why.vote + sum(why.adjustments.values()) + why.limit == pytest.approx(why.total, rel=1e-4)


@pytest.mark.parametrize(("name", "rows"), [("patient_id", 12), ("Subject", 12), ("customerId", 3)])
def test_labels_that_are_random_by_subject_score_as_chance(name, rows, random):
    result = nearkin.evaluate(frame := patients(random, 80, rows, classes=True, name=name))
    assert (result.split, result.split_by) == ("group", name)
    assert result.accuracy < 0.66 < 0.9 < result.shuffled
    assert 0.03 < result.spread < 0.08
    assert nearkin.evaluate(frame.rename({name: "store_id"})).split == "shuffled"


@pytest.mark.parametrize("options", [{}, {"group": "patient_id"}, {"k": 5}])
def test_new_subjects_are_covered_and_known_ones_keep_their_accuracy(options, random, tmp_path):
    frame, new = patients(random, 60, 10), patients(random, 400, 1, first=1000)
    nearkin.fit(frame.filter(np.arange(600) % 10 > 0), **options).save(tmp_path / "m.nearkin")
    model = nearkin.load(tmp_path / "m.nearkin")
    found, known = model.predict(new, level=0.9), model.predict(frame[::10], level=0.9)
    assert covered(found, new["y"]) > 0.82
    assert found["unusual"].count() < 20
    assert (known["high"] - known["low"]).mean() < 0.4 * (found["high"] - found["low"]).mean()


def test_subjects_are_the_units_of_a_level(random):
    model = nearkin.fit(patients(random, 8, 40))
    with pytest.raises(InputError, match=r"too few subjects for a level of 0\.9: 8 support"):
        model.predict(patients(random, 1, 1, first=99), level=0.9)


def test_a_model_file_remembers_its_subjects_but_not_their_names(random, tmp_path):
    frame = patients(random, 40, 10, classes=True).with_columns(
        pl.format("Private{}", "patient_id").alias("patient_id")
    )
    nearkin.fit(frame, group="patient_id").save(tmp_path / "m.nearkin")
    assert b"Private" not in (tmp_path / "m.nearkin").read_bytes()
    counts = [
        int(text.get_text())
        for text in nearkin.plot(nearkin.load(tmp_path / "m.nearkin"), figure="errors").axes[0].texts
    ]
    assert counts == np.ravel(nearkin.evaluate(frame, group="patient_id").confusion).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "kind"}, "dates or numbers"),
        ({"time": "date", "ignore": "date"}, "cannot also be"),
        ({"time": "date", "shuffle": True}, "independent"),
    ],
)
def test_a_time_that_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        nearkin.fit(daily(np.arange(9) / 2, kind=list("aabbccaab")), **options)


def test_a_store_as_a_category_does_no_worse_than_as_a_number(data):
    sales = pl.read_csv(data / "jobs" / "walmart.csv").with_columns(pl.col("Date").str.to_date("%d-%m-%Y"))
    past, future = sales.filter(early := sales["Date"] < date(2012, 4, 13)), sales.filter(~early)
    errors = [
        nearkin.evaluate(past, "Weekly_Sales", future, kind={"Store": kind}).rmse for kind in ("category", "number")
    ]
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("trouble", ["none", "shipped", "unrelated", "typo"])
def test_other_dates_and_a_stray_one_do_not_hide_the_future(trouble, random):
    frame = daily(210 - np.arange(240) + random.normal(size=240))
    dates, day = frame["date"].to_numpy().copy(), np.timedelta64(1, "D")
    others = {
        "shipped": dates + day * random.integers(60, size=240),
        "unrelated": random.permutation(dates) + 3000 * day,
    }
    dates[50] += 30_000 * day * (trouble == "typo")
    frame = frame.with_columns(date=dates, **({trouble: others[trouble]} if trouble in others else {}))
    model = nearkin.fit(frame[:200], "y")
    assert model.predict(frame[206])["prediction"].item() == pytest.approx(4, abs=4)
    assert "kept within" in repr(model.explain(frame[-1]))  # a target that was never negative stops at 0


def test_too_few_times_or_subjects_are_named(random, tmp_path):
    frame = daily(random.normal(size=80), x=random.normal(size=80), who=["a"] * 80)
    with pytest.raises(InputError, match="only one time"):
        nearkin.fit(frame.with_columns(pl.col("date").first()), time="date")
    with pytest.raises(InputError, match="two groups"):
        nearkin.evaluate(frame, group="who")
    sparse = frame.with_columns(pl.when(pl.int_range(80) > 72).then("date"))
    nearkin.fit(sparse, time="date").save(tmp_path / "m.nearkin")
    assert nearkin.evaluate(sparse, time="date").split == "time"
