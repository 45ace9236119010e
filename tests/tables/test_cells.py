"""What people write in cells: units, magnitudes, marks, clocks, years, and numbers that are no IDs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import as_csv, write

import nearkin
from nearkin import InputError, Note
from nearkin.options import ReadOptions
from nearkin.tables.frames import read_object
from nearkin.tables.matching import Schema, conform

RANDOM = np.random.default_rng(0)


def read(cells, name="x"):
    """The column, its values, and the notes. It is neither the first column nor the last."""
    table = nearkin.inspect({"before": [0.5] * len(cells), name: list(cells), "y": ["a"] * len(cells)}).table
    return table.columns[1], table.values.get(name), table.notes


def read_new(cell, training, name="x"):
    schema = Schema((name,), True, (read(training, name)[0],), (), None)
    return conform(read_object({name: [cell]}, "new"), schema, ReadOptions()).values[name].item()


def days(*dates):
    return (np.array(dates, "M8[s]") - np.datetime64("1970")) / np.timedelta64(1, "D")


@pytest.mark.parametrize(
    ("name", "cells", "values", "unit"),
    [
        ("x", ["800", "1.2K", "12k", "3M"], [800, 1200, 12e3, 3e6], ""),
        ("x", ["5", "700", "12K"], [5, 700, 12e3], ""),
        ("x", ["800000", "1.5M"], [8e5, 1.5e6], ""),
        ("x", ["$900", "$1.5m", "$2bn"], [900, 1.5e6, 2e9], "$"),
        ("x", ["3K€", "1,5M€"], [3e3, 1.5e6], "€"),
        ("x", ["2 million", "3 billion"], [2e6, 3e9], ""),
        ("x", ["290K", "300K", "310"], [290, 300, 310], "k"),
        ("x", ["1.5m", "2", "3 m"], [1.5, 2, 3], "m"),
        ("x", ["500 m", "2 km", "3 km"], [0.5, 2, 3], "km"),
        ("x", ["90 min", "2 h", "45 mins"], [90, 120, 45], "min"),
        ("x", ["1 Season", "2 Seasons", "5 seasons"], [1, 2, 5], "season"),
        ("weight_kg", ["70", "80", "110 lb", "220lbs"], [70, 80, 49.895161, 99.790321], "kg"),
        ("x", ["<0.5", "0.7", "1.9", "< 0.5", "2.4*", "3.1", ">10"], [0.5, 0.7, 1.9, 0.5, 2.4, 3.1, 10], ""),
        ("x", ["58:10", "1:01:10", "45:12"], [3490, 3670, 2712], "s"),
        ("x", ["12:30", "1:01:10", "20:00"], [750, 3670, 1200], "s"),
        ("x", ["1:02.5", "0:59.25"], [62.5, 59.25], "s"),
        ("x", ["130:00", "0:15"], [468_000, 900], "s"),
        ("hours_worked", ["37:30", "40:00"], [135_000, 144_000], "s"),
        ("lap", ["3:30", "4:10"], [210, 250], "s"),
        ("x", ["3y", "6m", "2y"], [3, 0.5, 2], "y"),
        ("x", ["$5.50", "$-", "$ -  ", "$7"], [5.5, 0, 0, 7], "$"),
        ("sales_to_date", ["45000", "52000"], [45_000, 52_000], ""),
        ("x", ["0 days 01:00:00", "2 days 00:00:30"], [3600, 172_830], "s"),
    ],
)
def test_amounts_come_to_one_unit(name, cells, values, unit):
    column, found, _ = read(cells, name)
    assert (column.kind, column.unit) == ("number", unit)
    assert_allclose(found, values)


@pytest.mark.parametrize(
    ("name", "training", "cell", "value"),
    [
        ("x", ["800", "12K"], "40000", 40_000),
        ("x", ["800", "12000"], "40K", 40_000),
        ("x", ["8K", "50K"], "40000", 40),
        ("x", ["8K", "50K"], "40", 40),
        ("x", ["8K", "50K"], "1.2M", 1200),
        ("x", ["$800", "$9,000"], "$2K", 2000),
        ("x", ["70 kg", "80 kg"], "110lb", 49.895161),
        ("Weight (kg)", [70, 80], "110 lbs", 49.895161),
        ("height_cm", [170, 180], "1.75m", 175),
        ("age_years", [30, 40], "35 years", 35),
        ("age_months", [12, 40], "18m", 18),
        ("temp_c", [12, 40], "20°C", 20),
        ("revenue ($M)", [20, 120], "$50M", 50),
        ("revenue ($M)", [20, 120], "$50", 50),
        ("x", ["$40K", "$90K"], "$50,000", 50_000),
        ("x", ["40,000.5", "90,000"], "50,000", 50_000),
        ("x", [0.7, 1.9], "<0.5", 0.5),
        ("x", ["58:10", "1:01:10"], "12:30", 750),
        ("x", ["130:00", "0:15"], "20:00", 72_000),
        ("x", np.array([3000, 4000], "m8[s]"), "58:10", 3490),
        ("born", ["13/03/1950", "14/03/1990"], "15/03/55", days("1955-03-15")),
        ("x", ["2023-01-01", "2024-01-01"], 45_000, days("2023-03-15")),
        ("x", [44_927, 45_292], "2023-03-15", 45_000),
        ("x", ["2023-01-01", "2024-01-01"], "20230315", days("2023-03-15")),
    ],
)
def test_new_cells_come_to_trainings_unit(name, training, cell, value):
    assert read_new(cell, training, name) == pytest.approx(value)


@pytest.mark.parametrize(("name", "training"), [("weight", [70, 80]), ("x", ["7 cm", "8 cm"]), ("x_cm", [7, 8])])
def test_a_new_unit_that_cannot_be_converted_is_refused(name, training):
    with pytest.raises(InputError, match="'110lb' is in 'lb'"):
        read_new("110lb", training, name)


@pytest.mark.parametrize(
    "cells",
    [
        ["Junior 2019", "Novice 2019", "Marathon 2019"],
        ["Decathlon-19", "Maybe-20"],
        ["<=50K", ">50K"],
        ["< 1 year", "2 years", "3 years", "10+ years"],
        ["0", "1", "2", "3+"],
        ["5K", "10K", "800m"],
        ["5 mW", "7 MW", "9 MW"],
    ],
)
def test_words_and_bands_are_categories(cells):
    assert read(cells * 3)[0].kind == "category"


@pytest.mark.parametrize(
    "cells", [["90 min", "2 Seasons", "1 Season", "95 min", "99 min", "80 min"], ["5%", "0.3", "9%"]]
)
def test_a_column_in_two_units_is_a_category_with_a_note(cells):
    column, _, notes = read(cells)
    assert column.kind == "category"
    assert notes[0].endswith("so the column is a category.")


@pytest.mark.parametrize(
    ("name", "cells", "dates"),
    [
        ("born", ["13/03/50", "14/03/05"], ["1950-03-13", "2005-03-14"]),
        ("x", ["13/03/50", "14/03/75", "15/03/98"], ["1950-03-13", "1975-03-14", "1998-03-15"]),
        ("x", ["13/03/98", "14/03/24"], ["1998-03-13", "2024-03-14"]),
        ("due", ["13/03/30", "14/03/55"], ["2030-03-13", "2055-03-14"]),
        ("x", ["20200101", "20200229", "20211231"], ["2020-01-01", "2020-02-29", "2021-12-31"]),
        ("x", [202001010930, 202002291000, 202112312359], ["2020-01-01T09:30", "2020-02-29T10:00", "2021-12-31T23:59"]),
        ("Order Date", [44927, 45000.5], ["2023-01-01", "2023-03-15T12:00"]),
        ("created_at", [1_672_531_200_000, 1_678_838_400_000], ["2023-01-01", "2023-03-15"]),
        ("x", ["2023-01-01", "45000", "2023-02-01"], ["2023-01-01", "2023-03-15", "2023-02-01"]),
        ("x", ["3 März 2020", "Sept 4, 2021"], ["2020-03-03", "2021-09-04"]),
        ("x", ["08:00", "08:15:30"], ["1970-01-01T08:00", "1970-01-01T08:15:30"]),
    ],
)
def test_dates_get_their_right_days(name, cells, dates):
    column, values, _ = read(cells, name)
    assert column.kind == "date"
    assert_allclose(values, days(*dates), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("reynolds_number", RANDOM.integers(10_000, 900_000, 300), "number"),
        ("price_index", RANDOM.integers(100, 9000, 300), "number"),
        ("dose", np.arange(300), "number"),
        ("load", RANDOM.permutation(300), "number"),
        ("income", RANDOM.integers(30_000, 60_000, 300), "number"),
        ("index", RANDOM.permutation(300), "id"),
        ("invoice_number", RANDOM.integers(10_000, 900_000, 300), "id"),
        ("ssn", RANDOM.integers(10**8, 10**9, 300), "id"),
        ("entry", np.arange(1, 301), "id"),
    ],
)
def test_a_measurement_is_not_dropped_as_an_id(name, cells, kind):
    assert read(cells, name)[0].kind == kind


def test_python_hears_of_what_is_dropped():
    with pytest.warns(Note, match=r"Left out of the distance: 'id' \(IDs\); 'one' \(constant\)"):
        nearkin.fit({"id": [4, 5, 6], "one": [1, 1, 1], "x": [0.5, 1.5, 2.5], "y": list("aab")})


@pytest.mark.parametrize(("name", "other"), [("y", "EU"), ("y", "Asia"), ("Sales region", "SA")])
def test_na_is_a_class_among_regions(name, other, tmp_path):
    path = write(tmp_path, as_csv([[at / 2, "NA" if at < 9 else other] for at in range(20)], ["x", name]))
    assert nearkin.fit(path, plain=True).predict({"x": 1})["prediction"].item() == "NA"


def test_short_dates_that_may_have_the_year_first_are_not_guessed():
    table = {"day": [f"24-{day % 12 + 1:02}-{day:02}" for day in range(1, 29)], "y": np.arange(28) / 3}
    with pytest.raises(InputError, match="may have the year first"):
        nearkin.fit(table)
    assert nearkin.inspect(table, dates="ymd").table.values["day"][0] == days("2024-02-01")
    nearest = nearkin.fit(table, dates="ymd", k=1).explain({"day": "24-04-15"}).neighbours[0]
    assert (nearest.line, nearest.distance) == (15, 0)


@pytest.mark.parametrize("cells", [["€100", "€250"], ["₹100", "₹250"], ["\u2212100", "250"], ["100°", "250°"]])
def test_valid_utf8_is_never_taken_for_another_encoding(cells, tmp_path):
    table = nearkin.inspect(write(tmp_path, "x,y\n{},a\n{},b\n".format(*cells).encode())).table
    assert np.abs(table.values["x"]).tolist() == [100, 250]


@pytest.mark.parametrize(
    "text",
    [
        "| x | y |\n|--:|:-:|\n| 1.5 | a\\|b |\n| 2.5 | c |\n",
        '+-----+-----+\n| x | y |\n+-----+-----+\n| 1.5 | "a|b" |\n| 2.5 | c |\n+-----+-----+\n',
        ' x | y\n-----+-----\n 1.5 | "a|b"\n 2.5 | c\n(2 rows)\n',
        "y,x\na|b,1.5\na|b Total,1.5\nc,2.5\nc Total,2.5\nGrand Total,4\n",
    ],
)
def test_rules_and_subtotals_are_no_rows(text, tmp_path):
    table = nearkin.inspect(write(tmp_path, text)).table
    assert table.values["x"].tolist() == [1.5, 2.5]
    assert table.named("y").levels == ("a|b", "c")


def test_pandas_row_for_the_name_of_the_index_is_part_of_the_header(tmp_path):
    rows = "".join(f"k{at},{at}.5,{at}.25,{at}.75\n" for at in range(8))
    table = nearkin.inspect(write(tmp_path, ",a,a,b\n,mean,max,mean\nkey,,,\n" + rows)).table
    assert [column.name for column in table.columns] == ["key", "a mean", "max", "b mean"]
    assert len(table) == 8
