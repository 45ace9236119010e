import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import write

import nearkin
from nearkin.learn.gaussian import expected, fit_covariance
from nearkin.tables.writing import write_table


def curved(random, count=1500):
    a, b = random.normal(size=(2, count))
    kind = np.where(a * b > 0, "alike", "unlike")
    return pd.DataFrame(
        {"a": a, "b": b, "sum": a + b, "square": a * a, "kind": kind, "noise": random.normal(size=count)}
    )


def test_conditional_means_are_those_of_the_textbook(random):
    covariance = np.cov(random.normal(size=(6, 20)))
    points = np.where(random.random((50, 6)) < 0.4, np.nan, random.normal(size=(50, 6)))
    filled, spread = expected(points, covariance)
    for given, found, gaps in zip(points, filled, np.isnan(points), strict=True):
        coef = covariance[np.ix_(gaps, ~gaps)] @ np.linalg.inv(covariance[np.ix_(~gaps, ~gaps)])
        np.testing.assert_allclose(found[gaps], coef @ given[~gaps], atol=1e-12)
        spread[np.ix_(gaps, gaps)] -= covariance[np.ix_(gaps, gaps)] - coef @ covariance[np.ix_(~gaps, gaps)]
    np.testing.assert_allclose(spread, 0, atol=1e-10)


def test_gaps_do_not_weaken_a_correlation(random):
    points = random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 5000)
    points[random.random(points.shape) < 0.2] = np.nan
    assert fit_covariance(points)[0, 1] == pytest.approx(0.9, abs=0.04)


def test_it_finds_lines_curves_and_categories_and_says_how_well(random):
    whole = curved(random)
    hidden = random.random(whole.shape) < 0.1
    with pytest.warns(nearkin.Note) as notes:
        filled = nearkin.fill(whole.mask(hidden)).to_pandas()
    assert (filled.to_numpy() == whole.to_numpy())[~hidden].all()
    assert (filled["kind"] == whole["kind"])[hidden[:, 4]].mean() > 0.85
    for at, most in (2, 0.5), (3, 0.65), (5, 1.15):
        error = np.sqrt(((filled.iloc[:, at] - whole.iloc[:, at])[hidden[:, at]] ** 2).mean())
        promised = next(
            re.search(r"RMSE was ([\d.]+)", str(n.message)) for n in notes if f"'{whole.columns[at]}'" in str(n.message)
        )
        assert error < most
        assert 0.5 < float(promised[1]) / error < 2


def test_the_order_of_rows_and_columns_changes_nothing(random):
    table = curved(random, 300).mask(random.random((300, 6)) < 0.1)
    order = random.permutation(300)
    assert nearkin.fill(table.iloc[order, ::-1]).equals(nearkin.fill(table)[order].select(*table.columns[::-1]))


def test_filled_cells_are_spelt_as_their_columns_are_and_others_stay(tmp_path):
    lines = [
        f"{at:03};{at},50 kg;{2 * at};{13 + at // 2}.03.2024;{'AB'[at > 14]};{'x' * (at % 3 == 0)}" for at in range(30)
    ]
    lines[5], lines[20] = "005;;10;15.03.2024;;", "020;20,50 kg;N/A;;B;"
    lines[9] = lines[9].replace(";18;", ";18 or so?;")
    path = write(tmp_path, "\n".join(["id;mass;twice;day;side;tick", *lines]))
    with pytest.warns(nearkin.Note, match="."):
        found = nearkin.fill(path).cast(pl.String).fill_null("").rows()
    assert [";".join(row) for at, row in enumerate(found) if at not in (5, 20)] == [
        *lines[:5],
        *lines[6:20],
        *lines[21:],
    ]
    assert re.fullmatch(r"005;5,\d kg;10;15.03.2024;A;", ";".join(found[5]))
    assert re.fullmatch(r"020;20,50 kg;40;2[23].03.2024;B;", ";".join(found[20]))


def test_types_are_kept():
    steps = range(40)
    table = pl.DataFrame(
        {
            "x": [0.5 * step for step in steps],
            "whole": pl.Series([3 * step for step in steps], dtype=pl.Int16),
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(step // 4) for step in steps],
            "late": [step > 20 for step in steps],
            "size": pl.Series(["S" if step < 20 else "L" for step in steps], dtype=pl.Enum(["S", "L"])),
        }
    )
    gappy = table.with_columns(pl.when(pl.int_range(40) != 5).then(pl.exclude("x")))
    assert (filled := nearkin.fill(gappy)).equals(table)
    assert filled.schema == table.schema


def test_what_a_frame_declares_comes_back(tmp_path):
    times = pd.date_range("2024-03-30", periods=40, freq="h", tz="America/New_York")
    table = pd.DataFrame({"x": np.arange(40, dtype="f4") / 7, "t": times, "nested": [{"a": at} for at in range(40)]})
    table = table.assign(level=pd.Categorical(np.arange(40) // 20 * 10), raw=b"\xff", step=np.arange(40) * 2.5)
    table.loc[3, ["x", "t", "level"]] = None
    (expected := pl.from_pandas(table)).write_parquet(tmp_path / "table.parquet")
    for source in table, expected, tmp_path / "table.parquet":
        filled = nearkin.fill(source)
        assert (filled.schema, filled.null_count().sum_horizontal().item()) == (expected.schema, 0)
        assert filled[4:].equals(expected[4:])


def test_a_sheet_keeps_its_dates_and_booleans(tmp_path):
    days = [datetime.date(2024, 1, 1 + at) for at in range(20)]
    table = pl.DataFrame({"x": [None, *range(19)], "day": days, "even": [True, False] * 10})
    write_table([nearkin.fill(table)], tmp_path / "filled.xlsx")
    assert pd.read_excel(tmp_path / "filled.xlsx", engine="openpyxl").iloc[1].tolist() == [
        0,
        pd.Timestamp(days[1]),
        False,
    ]


@pytest.mark.parametrize(
    ("name", "codes"), [("area", ["01234", "02345", "00999"]), ("Zip", ["10001", "94110", "60614"])]
)
def test_a_code_is_never_an_average(name, codes, random):
    cells = [None] * 5 + list(random.choice(codes, 60))
    assert set(nearkin.fill({"x": random.random(65), name: cells})[name]) == set(codes)


def test_gaps_that_mean_none_stay(random):
    holiday = random.random(300) < 0.3
    names = np.where(holiday & (np.arange(300) > 20), random.choice(["Easter", "Diwali"], 300), None)
    with pytest.warns(nearkin.Note, match="."):
        filled = nearkin.fill({"x": random.random(300), "holiday": holiday, "which": names})
    assert (filled["which"].is_not_null().to_numpy() == holiday).all()


def test_a_row_with_nothing_in_it_is_not_made_up():
    with pytest.warns(nearkin.Note, match="nothing to go by"):
        assert nearkin.fill({"a": [1.5, 2, None, 4], "b": [1.5, 3, None, 7]}).row(2) == (None, None)


def test_wide_tables_and_large_categories(random):
    level, base = random.integers(60, size=600), random.normal(size=(600, 1))
    table = pd.DataFrame(base + 0.3 * random.normal(size=(600, 220))).add_prefix("x")
    table = table.assign(place=[f"p{each}" for each in level], rent=random.normal(size=60)[level])
    filled = nearkin.fill(table.assign(**{name: table[name].mask(table.index < 40) for name in ("x0", "rent")}))
    assert np.abs(filled["x0"].to_numpy() - table["x0"])[:40].mean() < 0.35
    assert np.abs(filled["rent"].to_numpy() - table["rent"])[:40].mean() < 0.35


def test_gaps_that_come_together_are_filled_and_scored_without_one_another(random):
    city = random.integers(60, size=3000)
    size = random.lognormal(size=60)[city] * random.lognormal(0, 0.1, 3000)
    whole = pd.DataFrame({"city": [f"town {at}" for at in city], "sales": size, "volume": 3 * size, "stock": size + 1})
    table, hidden = whole.copy(), random.random(3000) < 0.1
    table.loc[hidden, ["sales", "volume", "stock"]] = np.nan
    with pytest.warns(nearkin.Note) as notes:
        error = np.sqrt(np.square(nearkin.fill(table)["sales"].to_numpy() - size)[hidden].mean())
    assert error < 0.2 * size.std()
    assert 0.6 < float(re.search(r"RMSE was ([\d.]+\d)", str(notes[0].message))[1]) / error < 1.6


def test_decimal_commas_come_as_numbers(tmp_path):
    lines = ["x;y;z", *(f"{x};{x},5;1.00{x},5" for x in range(1, 9)), "4;;1.004,5"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert nearkin.fill(tmp_path / "t.csv").row(0) == (1, 1.5, "1.001,5")
