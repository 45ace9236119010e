"""Classes that are rare, costly or ordered."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import nearkin
from nearkin import InputError

pytestmark = pytest.mark.slow


def rare(random, count):
    age = random.uniform(20, 90, count)
    ill = random.random(count) < 0.4 / (1 + np.exp((80 - age) / 6))
    return pl.DataFrame({"age": age, "weight": random.normal(70, 9, count), "ill": ill.astype(int)})


@pytest.mark.parametrize("count", [1500, 30_000])
def test_sets_hold_the_level_for_each_class(count, random):
    new = rare(random, 6000)
    found = nearkin.fit(rare(random, count)).predict(new, level=0.9)
    for label in 0, 1:
        assert found["plausible"].filter(new["ill"] == label).list.contains(label).mean() > 0.84
    assert found["plausible"].list.contains(1).mean() < 0.5


@pytest.mark.parametrize("options", [{"balanced": True}, {"cost": {1: 10}}, {"cost": "1=10", "plain": True}])
def test_costs_change_decisions_and_never_probabilities(options, random, tmp_path):
    frame, new = rare(random, 1200), rare(random, 300)
    usual = nearkin.fit(frame, plain="plain" in options).predict(new)
    nearkin.fit(frame, **options).save(tmp_path / "m.nearkin")
    found = nearkin.load(tmp_path / "m.nearkin").predict(new)
    assert found["probability_1"].equals(usual["probability_1"])
    odds = (frame["ill"] == 0).sum() / frame["ill"].sum() if "balanced" in options else 10
    assert found["prediction"].to_list() == (found["probability_1"] > 1 / (1 + odds)).cast(int).to_list()
    result = nearkin.evaluate(frame, **options)
    assert result.cost["nearkin"] < 0.85 * result.cost["guessing"]


def test_a_rare_class_leads_with_its_ranking(random):
    frame, new = rare(random, 1000), rare(random, 1000)
    result, chances = nearkin.evaluate(frame, test=new), nearkin.fit(frame).predict(new)["probability_1"]
    expected = [measure(new["ill"], chances) for measure in (roc_auc_score, average_precision_score, log_loss)]
    assert [result.auc, result.average_precision, result.log_loss] == pytest.approx(expected)
    for cut in result.cut_offs:
        flagged = chances >= cut["probability"]
        assert (cut["flagged"], cut["precision"]) == pytest.approx((flagged.mean(), new["ill"].filter(flagged).mean()))
    assert repr(result).index("AUC") < repr(result).index("textbook")
    assert nearkin.evaluate(frame).auc == pytest.approx(result.auc, abs=0.05)


def test_the_audit_lists_only_cases_that_are_odd_for_their_class(random):
    frame = rare(random, 2000).with_columns(pl.col("age").sort_by("age"), pl.col("ill").sort_by("age"))
    frame[5, "ill"] = 1
    found = [row["line"] for row in nearkin.audit(frame).labels if row["given"] == "1"]
    assert 6 in found
    assert len(found) < frame["ill"].sum() / 5


def test_strokes_are_covered_and_few_are_doubted(data):
    table = pl.read_csv(data / "jobs" / "stroke.csv", infer_schema=False)
    held = np.arange(len(table)) % 3 == 0
    found = nearkin.fit(table.filter(~held)).predict(
        table.filter(held & (table["stroke"] == "1").to_numpy()), level=0.9
    )
    assert found["plausible"].list.contains(1).mean() >= 0.85
    assert sum(row["given"] == "1" for row in nearkin.audit(table).labels) < 249 / 5


@pytest.mark.parametrize(
    ("labels", "how"),
    [
        (["XS", "S", "M", "L", "XL"], "usual"),
        (["Very low", "low", "Medium", "HIGH"], "usual"),
        (["<5", "5-9", "10-14", "15+"], "usual"),
        ([2, 10, 11], "usual"),
        (["S", "M", "L"], "sorted"),
        (["egg", "larva", "adult"], "declared"),
        (["egg", "larva", "adult"], "given"),
        ([3, 1, 2], "given"),
    ],
)
def test_ordered_classes_keep_their_order(labels, how, random):
    ranks = random.integers(len(labels), size=120)
    y = [labels[rank] for rank in ranks]
    y = pd.Categorical(y, labels if how == "declared" else None) if how in ("declared", "sorted") else y
    table = pd.DataFrame({"x": ranks + random.normal(size=120) / 2, "y": y})
    options = {"order": ",".join(map(str, labels))} if how == "given" else {}
    result = nearkin.evaluate(table, **options)
    assert result.labels == labels
    assert result.within_one == pytest.approx(sum(np.trace(result.confusion, step) for step in (-1, 0, 1)) / 120)
    assert nearkin.fit(table, **options).predict({"x": 0}).columns[2:-1] == [f"probability_{label}" for label in labels]


def test_classes_with_no_order_get_none():
    assert nearkin.evaluate({"x": np.arange(9) / 2, "y": ["cat", "dog", "small"] * 3}).within_one is None


@pytest.mark.parametrize(
    "options", [{"order": "a,b"}, {"order": "a,b,c,a"}, {"cost": "d=2"}, {"cost": "a=0"}, {"cost": "a"}]
)
def test_a_wrong_order_or_cost_names_the_classes(options):
    with pytest.raises(InputError, match="'a', 'b', 'c'"):
        nearkin.fit({"x": np.arange(9) / 2, "y": list("abc") * 3}, **options)
