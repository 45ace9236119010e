from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import mixed

import nearkin
from nearkin.learn.ensemble import Component, ComponentKNN, Ensemble
from nearkin.learn.fitting import Hyperparameters
from nearkin.learn.selection import Fit, ModelSelection, candidates, plain_embeddings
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
    dataset, order = training.dataset, training.feature_order
    _, learned, trends = ModelSelection(dataset, order, 1).fit_rows(np.arange(400), (1.0,))
    for embedding in (*learned, *plain_embeddings(dataset, order)):
        learners = candidates(embedding, len(trends))
        component = Component(embedding, tuple(each._replace(weight=1 / len(learners)) for each in learners))
        fitted = FittedModel(training, Fit(Ensemble((component,), tuple(trends))))
        fitted.calibration = None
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
    assert searched == model._fitted.predictor.knns


def test_a_column_that_becomes_several_features_is_shown_as_one(random):
    class Phase:
        column, width = 0, 2

        def transform(self, values):
            return np.column_stack([np.sin(values), np.cos(values)])

    angle = random.uniform(0, 3000, 400)
    table = {"angle": angle, "noise": random.normal(size=400), "y": np.sin(angle)}
    training = replace(nearkin.fit(table, plain=True)._fitted.training, encoders=(Phase(),), settings=Hyperparameters())
    model = Model(FittedModel(training.ordered))
    why = model.explain({"angle": 1000.0, "noise": 0})
    assert why.prediction == pytest.approx(np.sin(1000), abs=0.05)
    assert set(why.adjustments) <= {"angle", "noise"}
    assert_adds_up(why, 1)
    assert model.importance["angle"] > 0.9
