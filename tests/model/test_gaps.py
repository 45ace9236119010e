"""New rows with gaps that training lacks."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin


@pytest.fixture(scope="module")
def stones():
    """Weight and width say the same, and so do the mine and its country. The grade is known from nothing else."""
    random = np.random.default_rng(0)
    weight, mine, grade = random.lognormal(0, 0.5, 2000), random.integers(6, size=2000), random.normal(size=2000)
    columns = {
        "weight": weight * random.lognormal(0, 0.05, 2000),
        "width": np.cbrt(weight),
        "mine": np.array(list("abcdef"))[mine],
        "country": np.array(list("uvwxyz"))[mine],
        "grade": grade,
    }
    return pl.DataFrame(columns | {"price": 10 * weight + 3 * mine + 2 * grade + random.normal(size=2000) / 2})


@pytest.fixture(scope="module")
def model(stones):
    return nearkin.fit(stones[:1500])


def without(rows, *names):
    return rows.with_columns(pl.lit(None, rows.schema[name]).alias(name) for name in names)


@pytest.mark.parametrize(
    ("gone", "most"),
    [(["width"], 1.3), (["weight", "mine"], 1.3), (["country"], 1), (["grade"], 2.4), (["width", "weight"], 7)],
)
def test_other_columns_stand_in_and_intervals_keep_their_level(gone, most, stones, model):
    found, truth = model.predict(without(stones[1500:], *gone), level=0.9), stones["price"][1500:]
    assert np.sqrt(((found["prediction"] - truth) ** 2).mean()) < most
    assert 0.86 < truth.is_between(found["low"], found["high"]).mean() < 0.99


def test_one_gap_in_training_changes_nothing(stones):
    rows = pl.concat([without(stones[:1], "width"), stones[1:1500]])
    heavy = stones[1500:].filter(pl.col("weight") > 2)
    found = nearkin.fit(rows).predict(without(heavy, "width"))
    assert abs((found["prediction"] - heavy["price"]).mean()) < 1


def test_a_probability_is_as_sure_as_the_given_cells_allow(stones):
    table = stones.with_columns(price=(pl.col("width") > 1) & (pl.col("grade") > 0))
    model, row = nearkin.fit(table), {"weight": 2.0, "mine": "a", "country": "u"}
    assert model.predict(row | {"grade": 1.0})["probability_True"].item() > 0.9
    assert 0.3 < model.predict(row)["probability_True"].item() < 0.7


def test_a_row_gets_the_same_answer_in_any_company(stones, model):
    rows = pl.concat([without(stones[at : at + 1], *stones.columns[at % 5 : at % 5 + at % 3][:2]) for at in range(12)])
    alone = pl.concat([model.predict(rows[at], level=0.9) for at in range(12)])
    assert_frame_equal(model.predict(rows, level=0.9), alone, check_exact=True)


def test_explanations_and_similar_rows_use_the_estimate(model):
    row = {"weight": 2.744, "mine": "c", "grade": 0.0}
    why = model.explain(row)
    assert (float(why.estimates["width"]), why.estimates["country"]) == (pytest.approx(1.4, abs=0.03), "w")
    assert "it has no 'width', 'country'" in repr(why)
    assert "unlike anything" not in repr(why)
    assert nearkin.similar(model, row)["width"].cast(float).min() > 1.25
