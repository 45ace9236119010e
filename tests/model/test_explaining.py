from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import mixed

import nearkin
from nearkin.learn.candidates import candidates, plain_embeddings
from nearkin.learn.ensemble import Component, ComponentKNN, Ensemble
from nearkin.learn.fitting import Hyperparameters
from nearkin.learn.holdout import Holdout
from nearkin.learn.selection import Fit, ModelSelection
from nearkin.learn.trends.fitter import TrendKind
from nearkin.model.fitted import FittedModel
from nearkin.model.model import Model


def assert_adds_up(why, scale):
    voters = [(n.share, n.outcome) for n in why.neighbours] + (
        [(why.others["share"], why.others["outcome"])] if why.others else []
    )
    assert sum(share for share, _ in voters) == pytest.approx(1)
    assert sum(share * outcome for share, outcome in voters) == pytest.approx(why.vote)
    assert why.vote + sum(why.adjustments.values()) + why.limit == pytest.approx(why.total, abs=1e-4 * scale)


@pytest.mark.parametrize(
    "options",
    [{}, {"plain": True}, {"k": 7}, {"radius": 2}, {"metric": "mahalanobis", "ignore": "kind"}, {"balanced": True}],
)
@pytest.mark.parametrize("classes", [True, False])
def test_the_parts_add_up_to_the_prediction(classes, options, random):
    frame = pl.DataFrame(mixed(random, 310, classes or "balanced" in options))
    model = nearkin.fit(frame[:300], **options)
    for row, expected in zip(frame[300:].to_dicts(), model.predict(frame[300:])["prediction"], strict=True):
        why = model.explain(row)
        assert why.prediction == expected
        assert_adds_up(why, 1)
        assert model.task == "classification" or why.total == expected


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("classes", [True, False])
def test_every_way_to_vote_adds_up_in_every_space(classes, coarse, random):
    frame = pl.DataFrame(mixed(random, 402, classes)).with_columns(
        shop=pl.Series(random.integers(45, size=402)).cast(pl.String) + "x"
    )
    frame = frame.drop("noise", "shop", "b").with_columns(pl.col("a").round(1)) if coarse else frame
    training = nearkin.fit(frame[:400], "target", kind={} if coarse else {"shop": "category"}, k=5)._fitted.training
    dataset, order = training.dataset, training.problem().feature_order
    _, learned, trends, *_ = ModelSelection(dataset, order, Holdout(), 1).fit_parts(
        np.arange(400), [TrendKind(False, False)]
    )
    for embedding in (*learned, *plain_embeddings(dataset, order)):
        learners = candidates(embedding, trends)
        component = Component(embedding, tuple(each._replace(weight=1 / len(learners)) for each in learners))
        fitted = FittedModel(training, Fit(Ensemble((component,), tuple(trends))))
        fitted.main.calibration = None
        model = Model(fitted)
        for row in frame[399:].to_dicts():
            why = model.explain(row)
            assert why.adjustments
            assert_adds_up(why, 1)


def test_neighbours_are_the_users_own_rows():
    table = {
        "name": ["ann", "bob", "cy"],
        "height": [150.5, 180, 181],
        "born": ["1990-05-01", "1980-01-02", "1980-01-03"],
        "size": list("SLL"),
    }
    nearest = nearkin.fit(table, id="name", k=1).explain({"height": 152, "born": "1990-05-01"}).neighbours[0]
    assert (nearest.name, nearest.line, nearest.target, nearest.share) == ("ann", 1, "S", 1)
    assert (nearest.values, nearest.differs_most) == ({"height": "150.5", "born": "1990-05-01"}, ["height"])


def test_the_users_text_stays_text_in_html_and_on_a_terminal():
    model = nearkin.fit({"<b>x": [1.0, 2, 3], "y": ["<script>", "\x1b[2J", "<script>"]})
    for shown in model, model.explain({"<b>x": 1}), model.explain({"<b>x": 2}):
        assert "&lt;b&gt;x" in shown._repr_html_()
        assert not any(piece in shown._repr_html_() for piece in ("<b>", "<script>", "\x1b"))
        assert "\x1b" not in repr(shown)


def test_explaining_searches_once_in_each_embedding(random, monkeypatch):
    frame = pl.DataFrame(mixed(random, 300, False))
    model, searched, search = nearkin.fit(frame), [], ComponentKNN.search
    model.predict(frame[0], level=0.8)  # calibrates
    monkeypatch.setattr(ComponentKNN, "search", lambda knn, *rest: searched.append(knn) or search(knn, *rest))
    model.explain(frame[0], level=0.8)
    assert searched == model._fitted.main.predictor.knns


def test_a_column_that_becomes_several_features_is_shown_as_one(random):
    class Phase:
        column, width = 0, 2

        def transform(self, values, cells, name):
            return np.column_stack([np.sin(values), np.cos(values)])

    angle = random.uniform(0, 3000, 400)
    table = {"angle": angle, "noise": random.normal(size=400), "y": np.sin(angle)}
    training = replace(nearkin.fit(table, plain=True)._fitted.training, encoders=(Phase(),), settings=Hyperparameters())
    model = Model(FittedModel(training.ordered))
    why = model.explain({"angle": 1000.0, "noise": 0})
    assert why.prediction == pytest.approx(np.sin(1000), abs=0.05)
    assert set(why.adjustments) <= {"angle", "noise", "(local pattern)"}
    assert_adds_up(why, 1)
    assert model.importance["angle"] > 0.9


def right_signs(model, rows, column):
    """Whether each adjustment shown raises a neighbour that has more of the column."""
    return [
        (neighbour.adjustments[column] > 0) == (float(neighbour.values[column]) > float(why.row[column]))
        for why in map(model.explain, rows.to_dicts())
        for neighbour in why.neighbours
        if column in neighbour.adjustments
    ]


@pytest.mark.parametrize("count", [300, 2000])
def test_an_adjustment_has_the_sign_of_a_weak_monotone_effect(count, random):
    year, km, noise = (
        random.integers(10, size=count),
        random.uniform(0, 200, count).round(),
        random.normal(size=(2, count)),
    )
    frame = pl.DataFrame({"year": year, "km": km, "idle": noise[0], "y": 8 * year - km / 20 + 10 * noise[1]})
    signs = right_signs(nearkin.fit(frame[40:]), frame[:40], "km")
    assert len(signs) > 100
    assert np.mean(signs) >= 0.95


def test_a_car_with_more_km_is_adjusted_up(data):
    cars = pl.read_csv(data / "jobs" / "cars.csv")
    signs = right_signs(nearkin.fit(cars[60:], "selling_price"), cars[:60], "km_driven")
    assert len(signs) > 100
    assert np.mean(signs) >= 0.95


def test_distances_are_shown_only_in_the_order_of_the_votes(random):
    frame = pl.DataFrame(mixed(random, 330))
    for options in {}, {"k": 9, "weights": "distance"}:
        for why in map(nearkin.fit(frame[:300], **options).explain, frame[300:].to_dicts()):
            distances = [neighbour.distance for neighbour in why.neighbours]
            assert ("distance" in repr(why)) == (distances == sorted(distances))
            assert (f"A plus is towards {why.prediction}" in repr(why)) == bool(why.adjustments)
