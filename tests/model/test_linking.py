import itertools

import numpy as np
import polars as pl
import pytest

import nearkin
from benchmarks.people import mistyped, people
from nearkin import InputError
from nearkin.learn.linkage import assign

pytestmark = pytest.mark.slow


def right_share(found):
    """Of the pairs offered, and their number."""
    offered = found.drop_nulls("match_line")
    return (offered["truth"] == offered["match_truth"]).mean(), len(offered)


@pytest.mark.parametrize("one_to_one", [False, True])
@pytest.mark.parametrize("partnered", [600, 300, 60, 0])
def test_partners_are_found_and_strangers_left_alone(partnered, one_to_one, random):
    everyone = people(random, 1200 - partnered)
    right = mistyped(random, everyone[600 - partnered :]).sample(fraction=1, shuffle=True, seed=0)
    found = nearkin.match(everyone[:600], right, one_to_one, ignore="truth")
    assert found["line"].to_list() == list(range(1, 601))
    good = (found["truth"] == found["match_truth"]).sum()
    assert good >= 0.97 * partnered
    assert found["match_line"].count() - good <= 4
    assert (found["match_truth"] == right["truth"].gather(found["match_line"] - 1)).all()


@pytest.mark.parametrize("copies", [1, 3])
def test_near_duplicates_are_each_paired_once(copies, random):
    everyone = people(random, 400)
    table = pl.concat([everyone, *(mistyped(random, everyone[:100]) for _ in range(copies)), everyone[399]])
    found = nearkin.match(table, ignore="truth")
    share, count = right_share(found)
    assert share > 0.97
    assert count > 0.9 * 100 * copies * (copies + 1) / 2
    assert (found["line"] < found["match_line"]).all()
    assert not found.select("line", "match_line").is_duplicated().any()
    assert (400, len(table), 0, 1) in found[:, :4].rows()


def test_one_to_one_gives_each_row_away_once():
    left = {"name": ["Acme Tools Ltd", "Acme Tools", "Borealis", "Borealis"], "city": ["Oslo"] * 2 + ["Lima"] * 2}
    right = {"name": ["Borealis", "ACME tools ltd.", "Zenith", "Borealis"], "city": ["Lima", "Oslo", "Pune", "Lima"]}
    assert nearkin.match(left, right)["match_line"].to_list() == [2, 2, 1, 1]
    lines = nearkin.match(left, right, one_to_one=True)["match_line"].to_list()
    assert (lines[:2], sorted(lines[2:])) == ([2, None], [1, 4])


def test_short_lists_are_not_matched_on_a_part():
    left = ["Samsung Galaxy S21", "Canon EOS 90D body", "Dell XPS 13 laptop", "Bose QC45", "C++ Primer", "Mary Jones"]
    right = ["Samsung Galaxy S22", "CANON EOS-90D (body)", "Laptop Dell XPS13", "Bose QC 45", "Peter Jones"]
    found = nearkin.match({"name": left}, {"title": right})
    assert found["match_line"].to_list() == [None, 2, 3, 4, None, None]
    assert found["probability"].max() < 0.9
    assert not (nearkin.match({"name": ["C++", "C#", "C"]})["distance"] == 0).any()


def test_equal_candidates_share_the_probability():
    found = nearkin.match({"name": ["John Smith", "Ada King"]}, {"name": ["John Smith"] * 4 + ["Ada King"]})
    assert found["probability"].to_list() == pytest.approx([0.25, 1], abs=0.03)


def test_the_assignment_is_optimal(random):
    for _ in range(20):
        gains = random.random((4, 4)) * (random.random((4, 4)) < 0.6)
        rows, others = np.nonzero(gains)
        best = max(gains[range(4), order].sum() for order in itertools.permutations(range(4)))
        assert gains[rows, others][assign(rows, others, gains[rows, others])].sum() == pytest.approx(best)


def test_same_is_never_crossed(random):
    left = people(random, 200).with_columns(shop=pl.Series(["a", "b", None, "b"] * 50))
    found = nearkin.match(
        left, left.with_columns(shop=pl.Series(["A", "a", None, "B"] * 50)), same="shop", ignore="truth"
    )
    assert found["match_line"].to_list() == [line if line % 4 < 2 else None for line in range(1, 201)]


def test_columns_of_other_names_and_spellings_are_compared(random):
    left = people(random, 200).select("truth", "given", "surname", "born")
    right = left.select(
        "truth",
        name=pl.col("surname") + ", " + pl.col("given"),
        Born=pl.col("born").str.to_date().dt.strftime("%d %b %Y"),
    )
    found = nearkin.match(left, right.reverse(), ignore="truth")
    assert right_share(found) == (1, 200)
    assert found["distance"].max() < 0.1


def test_row_numbers_join_nothing(random):
    left, right = (people(random, 100).select(pl.col("truth").alias("no"), "surname", "street") for _ in range(2))
    with pytest.warns(nearkin.Note, match="."):
        assert nearkin.match(left, right)["match_line"].count() <= 3


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ({"other": ["x", "y"]}, {}, "no column to compare"),
        ({"name": [None, ""]}, {}, "has nothing in"),
        ({"name": ["a"]}, {"same": "city"}, "no column 'city'"),
        ({"name": ["a"]}, {"target": "name"}, "no option 'target'"),
        (None, {"one_to_one": True}, "second table"),
    ],
)
def test_bad_input_is_named(right, options, message):
    with pytest.raises(InputError, match=message):
        nearkin.match({"name": ["Ada", "Bo"], "city": ["Oslo", "Lima"]}, right, **options)


@pytest.mark.parametrize(("name", "truth"), [("febrl4{}.csv", "rec_id"), ("restaurants_{}.csv", "unique_id")])
def test_public_benchmarks(name, truth, data):
    found = nearkin.match(*(data / "jobs" / name.format(side) for side in "ab"), ignore=truth)
    ours, theirs = (found[column].str.extract(r"(\d+)") for column in (truth, f"match_{truth}"))
    assert (ours == theirs).sum() >= 0.99 * len(found)
