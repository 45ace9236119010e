"""Boosted trees against a plain walk and a plain search for the best split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.learn.dataset import Dataset
from nearkin.learn.trends.boosting import fit_trees
from nearkin.learn.trends.growing import TreeGrower
from nearkin.learn.trends.softmax import softmax


def dataset_of(seed, classes):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(400, 2)), random.integers(-1, 4, 400), random.integers(50, size=400)])
    y = X[:, 0] * (X[:, 1] > 0) + (X[:, 2] == 1) + X[:, 3] % 2
    X[random.random(400) < 0.1, 1] = np.nan
    return Dataset(X, (0, 0, 4, 50), np.digitize(y, [0, 1][: classes - 1]) if classes else y, classes)


def leaf(nodes, node, row):
    while nodes.left[node] != node:
        node = nodes.left[node] + (row[nodes.input[node]] > nodes.threshold[node])
    return nodes.value[node]


@given(seed=st.integers(0, 2**32), classes=st.sampled_from([0, 2, 3]))
def test_predictions_are_those_of_a_plain_walk_and_changes_add_up(seed, classes):
    dataset = dataset_of(seed, classes)
    trees, X = fit_trees(dataset, np.arange(4), 5), dataset.X[:70].copy()
    assert trees.fits(dataset)
    sums = trees.constant + [
        sum(leaf(trees.nodes, root, row) for root in trees.roots) for row in trees.inputs.transform(X)
    ]
    np.testing.assert_allclose(trees.predict(X), softmax(sums) if classes else sums * trees.unit, atol=1e-12)
    X[:, 2] = X[0, 2]
    changes = trees.changes(X, X[:1])
    np.testing.assert_allclose(changes.sum(axis=1), trees.predict(X[:1]) - trees.predict(X), atol=1e-9)
    assert not changes[:, 2].any()


@given(seed=st.integers(0, 2**32))
def test_the_first_split_is_the_best_and_leaves_take_newtons_step(seed):
    random = np.random.default_rng(seed)
    X, gradients = random.integers(40, size=(200, 3)).astype(float), random.normal(size=(200, 2))
    nodes = TreeGrower(X, 2, 31).grow(gradients, np.ones((200, 2)), np.arange(200), np.arange(3))

    def merit(left):
        sides = [(gradients[side].sum(axis=0) ** 2).sum() / (side.sum() + 1) for side in (left, ~left)]
        return sum(sides) if 10 <= left.sum() <= 190 else 0

    best = max(merit(column <= value) for column in X.T for value in range(40))
    assert merit(X[:, nodes.input[0]] <= nodes.threshold[0]) == pytest.approx(best, rel=1e-4)
    values = np.array([leaf(nodes, 0, row) for row in X])
    for value in np.unique(values, axis=0):
        together = (values == value).all(axis=1)
        np.testing.assert_allclose(value, -gradients[together].sum(axis=0) / (together.sum() + 1))


def test_a_gap_where_training_has_none_is_a_middling_value():
    x = np.random.default_rng(0).random((500, 1))
    trees = fit_trees(Dataset(x, (0,), x[:, 0], 0), np.arange(1))
    assert trees.predict(np.array([[np.nan]])).item() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("part", ["input", "left"])
def test_a_node_that_leads_outside_the_arrays_is_refused(part):
    trees = fit_trees(dataset := dataset_of(0, 0), np.arange(4), 2)
    getattr(trees.nodes, part)[0] = len(trees.nodes.left) - 1
    assert not trees.fits(dataset)
