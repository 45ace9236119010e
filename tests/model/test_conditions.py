"""`similar` among some rows."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError

ROW = {"x": 0.5, "y": 0.5}


@pytest.fixture
def table(random):
    return pl.DataFrame(
        {
            "x": random.random(200),
            "y": random.random(200),
            "price": [f"${amount:,}" if amount % 7 else "" for amount in range(500, 2500, 10)],
            "sold": [f"{1 + at % 28}/{1 + at % 12}/{2013 + at % 5} 10:30" for at in range(200)],
            "city": np.array(["Oslo", "New York", "a=b", ""])[np.arange(200) % 4],
            "size": np.array(["S", "M", "L"])[np.arange(200) % 3],
        }
    )


AT = np.arange(200)
PRICE = np.where((500 + 10 * AT) % 7, 500 + 10 * AT, np.nan)


@pytest.mark.parametrize(
    ("where", "met"),
    [
        (["price>=$2,000"], PRICE >= 2000),
        (["PRICE < 1K", "size != m"], (PRICE < 1000) & (AT % 3 != 1)),
        (["price!=500"], PRICE > 500),
        (["price="], np.isnan(PRICE)),
        (["city!="], AT % 4 != 3),
        ("city=new york", AT % 4 == 1),
        (["city=='New York'"], AT % 4 == 1),
        (["city=a=b"], AT % 4 == 2),
        (["size>=M"], AT % 3 > 0),
        (["sold>2015"], AT % 5 > 2),
        (["sold<=2013-02"], (AT % 5 == 0) & (AT % 12 < 2)),
        (["sold=<Feb 2013"], (AT % 5 == 0) & (AT % 12 < 2)),
        (["sold=02/2013"], (AT % 5 == 0) & (AT % 12 == 1)),
        (["price=>2000"], PRICE >= 2000),
        (["sold=2/2/2014"], AT == 1),
        (["price>9999"], AT < 0),
    ],
)
def test_a_condition_keeps_the_nearest_of_the_rows_that_meet_it(where, met, table):
    everything = nearkin.similar(table, ROW, k=200)
    expected = everything.filter(met[everything["line"] - 1]).head(4)
    found = nearkin.similar(table, ROW, where=where, k=4)
    assert found.select("line", "distance").equals(expected.select("line", "distance"))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("price", "is no condition"),
        ("prise>1", "Did you mean 'price'"),
        ("city=Olso", "Did you mean 'Oslo'"),
        ("city>Oslo", "have no order"),
        ("price>>3", "one comparison"),
        ("price>", "no value"),
        ("price>__import__('os').getcwd()", "is not a number"),
        ("sold>soon", "is not a date"),
    ],
)
def test_a_bad_condition_names_its_fault(where, message, table):
    with pytest.raises(InputError, match=message):
        nearkin.similar(table, ROW, where=where)


@pytest.mark.parametrize("source", ["table", "ignoring", "model"])
def test_same_keeps_each_new_row_to_its_own_kind(source, table):
    new = pl.DataFrame({"x": [0.5] * 3, "y": [0.5] * 3, "city": ["OSLO", "Paris", "New York"]})
    options = {"ignore": "city"} if source == "ignoring" else {}
    stored = nearkin.fit(table.drop("price", "sold"), "size") if source == "model" else table
    with pytest.warns(nearkin.Note) as notes:
        found = nearkin.similar(stored, new, same="city", where="size=L", k=3, **options)
    assert [(query, (line - 1) % 12) for query, line in found.select("query", "line").rows()] == [(1, 8)] * 3 + [
        (3, 5)
    ] * 3
    assert "For 1 new row, no row meets the conditions." in [str(note.message) for note in notes]


def test_a_named_row_finds_others_of_its_kind_but_not_itself(table):
    table = table.with_columns(id=pl.Series([f"r{at}" for at in range(200)]))
    lines = nearkin.similar(table, {"id": "r5"}, same=["city", "size"], radius=1e9)["line"]
    assert sorted(lines - 1) == list(range(17, 200, 12))


def test_same_needs_its_column_in_the_new_rows(table):
    with pytest.raises(InputError, match="lacks the column 'city'"):
        nearkin.similar(table, ROW, same="city")
