import numpy as np
import polars as pl
import pytest
from samples import mixed

import nearkin
from nearkin.learn.predictor import Design, Panel
from nearkin.learn.study import Fit, Study, _candidates, _plain_spaces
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
    training = nearkin.fit(frame[:400], "target", kind={} if coarse else {"shop": "category"}, k=5).training
    _, spaces, (trend,) = Study(training.examples, training.columns, 1)._draft(np.arange(400), (1.0,))
    for space in (*spaces, *_plain_spaces(training.examples, training.columns)):
        members = _candidates(space, trended=True)
        panel = Panel(space, tuple(member._replace(share=1 / len(members)) for member in members))
        model = Model(training, Fit(Design((panel,), trend)))
        model.calibration = None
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
