"""An updated model is the one that a fit on the edited table gives."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError

pytestmark = pytest.mark.slow
WORDS = ["late", "broken", "fine", "quick", "cheap", "rude", "kind", "slow"]


def orders(count, seed=0):
    random = np.random.default_rng(seed)
    x, words = random.normal(size=count), random.integers(8, size=(count, 7))
    city = random.integers(3, size=count)
    amount = (10 * x + 6 * (words == 0).sum(axis=1) + 3 * city + random.normal(size=count)).round(2)
    return pl.DataFrame(
        {
            "ref": [f"R{seed}x{at:03}" for at in range(count)],
            "x": [None if at % 17 == 0 else f"{value:.2f} kg" for at, value in enumerate(x)],
            "city": np.array(["Oslo", "Lima", "Pune"])[city],
            "day": [
                str(np.datetime64("2024-01-01") + np.timedelta64(day, "D")) for day in random.integers(300, size=count)
            ],
            "customer": [f"c{number}" for number in random.integers(40, size=count)],
            "review": [" ".join(WORDS[word] for word in row) for row in words],
            "amount": amount,
            "grade": np.array(["worst", "middle", "best"])[np.digitize(amount, [0, 15])],
        }
    )


def saved(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"target": "amount", "ignore": "grade"},
        {"target": "grade", "ignore": "amount", "balanced": True, "order": "worst,middle,best", "shuffle": True},
        {"target": "grade", "group": "customer", "cost": {"best": 3}, "kind": {"review": "text"}, "k": 4},
        {"target": "amount", "plain": True},
    ],
)
def test_it_is_the_refit_byte_for_byte(options, tmp_path):
    table, more = orders(150), orders(20, 1).with_columns(pl.col("city").replace("Oslo", "Accra"))
    nearkin.fit(table, id="ref", **options).save(tmp_path / "old.nearkin")
    updated = nearkin.load(tmp_path / "old.nearkin").update(add=more, remove=["R0x007", "R0x149"])
    refit = nearkin.fit(
        pl.concat([table.filter(~pl.col("ref").is_in(["R0x007", "R0x149"])), more]), id="ref", **options
    )
    assert updated.predict(orders(30, 2)).equals(refit.predict(orders(30, 2)))
    assert saved(updated, tmp_path / "a.nearkin") == saved(refit, tmp_path / "b.nearkin")


def test_vectors_and_declared_orders_are_kept(random, tmp_path):
    vectors = random.normal(size=(60, 3))
    sizes = pl.Series(np.where(vectors[:, 0] > 0, "b", "a")).cast(pl.Enum(["b", "a"]))
    table = pl.DataFrame({"v": vectors, "rank": sizes, "y": sizes})
    updated = nearkin.fit(table[:50]).update(add=table[50:], remove="row 1")
    assert saved(updated, tmp_path / "a.nearkin") == saved(nearkin.fit(table[1:]), tmp_path / "b.nearkin")


def test_nothing_of_a_removed_row_stays_in_the_file(tmp_path):
    secrets = {
        "ref": "Rsecret",
        "x": "98765.25 kg",
        "city": "Zanzibar",
        "review": "late late xylophone",
        "grade": "odd",
    }
    table = pl.concat([orders(150), orders(1, 1).with_columns(**{k: pl.lit(v) for k, v in secrets.items()})])
    model = nearkin.fit(table, "grade", id="ref", ignore="amount", kind={"review": "text"})
    traces = [b"Rsecret", b"Zanzibar", b"xylophone", b'"odd"', np.float64(98765.25).tobytes(), b"98765"]
    assert all(trace in saved(model, tmp_path / "a.nearkin") for trace in traces)
    assert not any(trace in saved(model.update(remove="Rsecret"), tmp_path / "b.nearkin") for trace in traces)


def test_a_subject_is_forgotten_with_all_its_rows():
    table = orders(150)
    model = nearkin.fit(table, "amount", group="customer", ignore="grade").update(remove="C7")
    assert len(nearkin.similar(model, table[0], radius=1e9)) == (table["customer"] != "c7").sum() < 150


def test_a_name_that_is_both_an_id_and_a_subject_must_say_which():
    table = {"no": range(1, 13), "patient": [1, 2, 3, 7] * 3, "x": [0.5 * at for at in range(12)], "y": list("ab") * 6}
    model = nearkin.fit(table, id="no", group="patient")
    with pytest.raises(InputError, match="COLUMN=VALUE"):
        model.update(remove=7)
    assert [len(model.update(remove=name)._fitted.training.y) for name in ("no=7", "patient=7", 12, "012")] == [
        11,
        9,
        11,
        11,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"remove": 3}, "only if it was fitted with --id"),
        ({"remove": ["row 1", ""]}, "has no row ''"),
        ({"remove": [f"row {at}" for at in range(1, 5)]}, "every row"),
        ({"add": {"x": 1}}, "lacks the column 'y'"),
        ({"add": {"x": "far", "y": "a"}}, "is not a number"),
    ],
)
def test_a_bad_change_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        nearkin.fit({"x": [1.5, 2, 3, 4], "y": list("aabb")}).update(**change)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "released").rglob("*.nearkin")), ids=lambda path: path.stem
)
def test_a_released_file_can_be_updated(path):
    training = (model := nearkin.load(path))._fitted.training
    updated = model.update(remove=f"line {training.lines[0]}")
    assert len(updated._fitted.training.y) == len(training.y) - 1
    assert (updated.task, updated.features) == (model.task, model.features)
