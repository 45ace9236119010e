import numpy as np
import polars as pl
import pytest
from samples import mixed

import nearkin
from nearkin import InputError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["few columns", "200 columns", "200 levels"])
def test_shuffled_labels_score_as_chance(kind, random):
    table = {f"x{at}": random.normal(size=400) for at in range(200 if kind == "200 columns" else 3)}
    if kind == "200 levels":
        table["level"] = [f"v{at}" for at in random.permutation(400) // 2]
    result = nearkin.evaluate(table | {"y": random.permutation(400) % 2})
    assert abs(result.accuracy - 0.5) < 0.075  # three standard errors


def test_the_learned_distance_ignores_noise_that_ruins_textbook_knn(random):
    table = mixed(random, 700, classes=False)
    result = nearkin.evaluate(table)
    assert result.rmse < 0.4 * min(result.textbook, result.guessing)
    assert list(nearkin.fit(table).importance)[-1] == "noise"


def test_a_category_with_many_levels_is_used(random):
    levels, effects = random.integers(150, size=1500), random.normal(size=150)
    table = {
        "shop": [f"s{level}" for level in levels],
        "x": random.random(1500),
        "y": effects[levels] + 0.2 * random.normal(size=1500),
    }
    assert nearkin.evaluate(table).rmse < 0.35


def test_wide_numbers_do_no_worse_than_cosine(random):
    labels = random.integers(6, size=500)
    X = (random.normal(size=(6, 300))[labels] * 0.3 + random.normal(size=(500, 300))) * random.lognormal(0, 1, (500, 1))
    table = {f"x{at}": column for at, column in enumerate(X.T)} | {"y": labels}
    assert nearkin.evaluate(table).accuracy >= nearkin.evaluate(table, metric="cosine").accuracy - 0.01


def test_a_group_keeps_a_subject_from_vouching_for_itself(random):
    subjects = np.arange(400) // 8
    X = random.normal(size=(50, 3))[subjects] + 0.01 * random.normal(size=(400, 3))
    table = dict(zip("abc", X.T, strict=True)) | {"person": subjects, "y": random.integers(2, size=50)[subjects]}
    assert nearkin.evaluate(table, ignore="person").accuracy > 0.95
    assert nearkin.evaluate(table, group="person").accuracy < 0.72


def test_the_audit_does_not_let_a_subject_vouch_for_itself(random):
    subjects = np.repeat(np.arange(40), 10)
    labels = np.where((subjects < 20) ^ (subjects == 5), "a", "b")
    table = {"subject": subjects, "x": subjects + 0.01 * random.normal(size=400), "y": labels}
    doubted = {row["line"] for row in nearkin.audit(table, group="subject").labels}
    assert set(range(51, 61)) <= doubted
    assert nearkin.audit(table | {"subject": 0 * subjects}, group="subject").labels == []


def test_balancing_finds_more_of_a_rare_class(random):
    y = random.random(900) < 0.08
    table = {"x": random.normal(size=900) + 1.3 * y, "z": random.normal(size=900), "y": y}
    usual, balanced = nearkin.evaluate(table), nearkin.evaluate(table, balanced=True)
    assert balanced.balanced_accuracy > usual.balanced_accuracy + 0.08
    assert "Balanced accuracy" in repr(usual)


def test_rows_without_a_copy_are_scored_apart(random):
    frame = pl.DataFrame({"x": random.random(300), "y": random.integers(2, size=300)})
    result = nearkin.evaluate(pl.concat([frame, frame[:150]]), plain=True, k=1)
    assert result.accuracy > 0.75 > 0.62 > result.copies["accuracy"]


@pytest.mark.filterwarnings("ignore::nearkin.Note")
def test_a_test_table_is_scored_and_its_unseen_labels_reported():
    result = nearkin.evaluate(
        {"x": [0.5, 1, 8, 9], "y": list("aabb")}, test={"x": [0, 9, 9, 1], "y": ["A", "b", "c", "b"]}, k=1
    )
    assert (result.accuracy, result.unseen_labels, result.confusion) == (0.5, ["c"], [[1, 0], [1, 1]])
    values = nearkin.evaluate({"x": [0.5, 9], "y": [1.5, 3.5]}, test={"x": [0, 8], "y": [2.5, 0.5]}, k=1)
    assert (values.rmse, values.mae, values.r2) == pytest.approx((5**0.5, 2, -4))


def test_intervals_cover_and_widen_where_rows_disagree(random):
    x = random.random(2400)
    y = np.abs(3 * x + (0.05 + x) * random.normal(size=2400))
    found = nearkin.fit({"x": x[:900], "y": y[:900]}).predict({"x": x[900:]}, level=0.9)
    covered, width, noisy = (
        (found["low"].to_numpy() <= y[900:]) & (y[900:] <= found["high"].to_numpy()),
        (found["high"] - found["low"]).to_numpy(),
        x[900:] > 0.8,
    )
    assert 0.87 < covered.mean() < 0.93
    assert covered[noisy].mean() > 0.84
    assert width[noisy].mean() > 3 * width[x[900:] < 0.2].mean()
    assert found["low"].min() >= 0


@pytest.mark.parametrize("options", [{}, {"plain": True}])
def test_probabilities_are_calibrated_and_sets_cover(options, random):
    y = random.integers(3, size=2500)
    frame = pl.DataFrame({"x": y + random.normal(size=2500) * 0.8, "y": y})
    model = nearkin.fit(frame[:900], **options)
    found = model.predict(frame[900:], level=0.9)
    assert 0.87 < np.mean([truth in labels for truth, labels in zip(y[900:], found["plausible"], strict=True)]) < 0.96
    for sure in (top := (found["probability"] > 0.7).to_numpy()), ~top:
        assert found["probability"].to_numpy()[sure].mean() == pytest.approx(
            (found["prediction"].to_numpy() == y[900:])[sure].mean(), abs=0.06
        )
    chances = found.select("^probability_.*$").to_numpy()
    assert (chances.max(axis=1) == found["probability"].to_numpy()).all()
    assert found["prediction"].equals(model.predict(frame[900:])["prediction"])


def test_intervals_cover_on_small_tables_too(random):
    def coverage():
        x = random.normal(size=(330, 3))
        frame = pl.DataFrame(x).with_columns(y=2 * x[:, 0] + random.normal(size=330))
        found = nearkin.fit(frame[:30], metric="euclidean").predict(frame[30:], level=0.8)
        return frame["y"][30:].is_between(found["low"], found["high"]).mean()

    assert np.mean([coverage() for _ in range(60)]) > 0.78


def test_a_test_table_needs_its_answers():
    with pytest.raises(InputError, match="use predict"):
        nearkin.evaluate({"x": [1.5, 2.5], "y": ["a", "b"]}, test={"x": [1.0]})


def test_too_few_rows_for_a_level_are_refused():
    with pytest.raises(InputError, match="too few rows"):
        nearkin.fit({"x": np.arange(6) / 2, "y": np.arange(6) / 3}).predict({"x": 1}, level=0.9)


def test_the_audit_finds_what_was_planted(random):
    X = random.normal(size=(400, 3))
    y = (X[:, 0] > 0).astype(int)
    X[:, 0] += 2 * y - 1
    y[[10, 20]], X[30, 2], X[41], y[41] = 1 - y[[10, 20]], 60, X[40], 1 - y[40]
    found = nearkin.audit(dict(zip("abc", X.T, strict=True)) | {"y": y})
    assert {row["line"] for row in found.labels[:3]} == {11, 21, 42}
    assert (found.outliers[0]["line"], found.outliers[0]["column"]) == (31, "c")
    assert found.duplicates == [{"lines": [41, 42], "targets": ["0", "1"]}]
    leaky = dict(zip("abc", X.T, strict=True)) | {"tax": np.exp(X[:, 0] + X[:, 1]), "y": X[:, 0] + X[:, 1]}
    assert sorted(leak["columns"] for leak in nearkin.audit(leaky).leaks) == [["a", "b"], ["tax"]]


@pytest.mark.parametrize(
    ("name", "measure", "bar"),
    [
        ("iris.data", "accuracy", 0.93),
        ("breast-cancer-wisconsin.data", "accuracy", 0.955),
        ("Social_Network_Ads.csv", "accuracy", 0.88),
        ("abalone.data", "rmse", 2.3),
    ],
)
def test_classic_tables_score_well_with_no_options(name, measure, bar, data):
    score = nearkin.evaluate(data / "classic" / name).to_dict()[measure]
    assert score >= bar if measure == "accuracy" else score <= bar


def test_the_classic_abalone_query(data):
    path, query = (
        data / "classic" / "abalone.data",
        [[0.569552, 0.446407, 0.154437, 1.016849, 0.439051, 0.222526, 0.291208]],
    )
    assert nearkin.Index(np.loadtxt(path, delimiter=",", usecols=range(1, 8))).query(query, 3)[1].tolist() == [
        [4045, 1902, 1644]
    ]
    assert nearkin.fit(path, plain=True, k=3, ignore="column_1").predict(query)["prediction"][0] == 10.0


def test_titanics_unlabelled_rows_are_all_predicted_with_their_ids(data):
    found = nearkin.fit(data / "wild" / "titanic_train.csv", "Survived").predict(data / "wild" / "titanic_test.csv")
    assert found["PassengerId"].to_list() == [str(number) for number in range(892, 1310)]
    assert set(found["prediction"]) == {0, 1}
