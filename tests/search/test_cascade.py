"""Heads rule rows out, never one of the answer, and are built only where they pay."""

import numpy as np
import pytest
from awkward import KINDS, assert_same, cascading, embeddings, make, unfiltered
from hypothesis import given
from hypothesis import strategies as st

from nearkin import Index, Other
from nearkin.search import cascade
from nearkin.search.components import choose_axes

pytestmark = pytest.mark.slow


def sieves(index):
    return index._segments.parts[0].segment._sieves


@given(
    kind=st.sampled_from(list(KINDS)),
    metric=st.sampled_from(["euclidean", "cosine", "inner_product"]),
    shape=st.tuples(st.integers(1100, 3000), st.integers(13, 150)),
    fading=st.sampled_from([0, 1, 4]),
    seed=st.integers(0, 2**32),
)
def test_any_axes_keep_every_row_of_the_answer(kind, metric, shape, fading, seed):
    X, Q = (
        part.astype(float).clip(-1e150, 1e150) / np.arange(1, shape[1] + 1) ** fading
        for part in make(kind, *shape, seed)
    )
    distances, rows = unfiltered(index := Index(X, metric, "scan"), Q)
    cascading(index, np.eye(12, shape[1]) + seed % 2 * np.random.default_rng(seed).normal(size=(12, shape[1])))
    for k in 1, 2:
        assert_same(index.query(Q, k), (distances[:, :k], rows[:, :k]))
        assert_same(index.query(Q[-1:], k), (distances[-1:, :k], rows[-1:, :k]))
    inside = distances <= distances[:, 5:6]
    assert_same(index.within(Q, distances[:, 5])[1:], (rows[inside], distances[inside]))
    assert_same([index.count(Q, distances[:, 5])], [inside.sum(axis=1)])


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_the_bound_holds_where_it_is_tight(metric, random):
    """All rests point one way, so heads lose nothing, and only the allowance for rounding keeps the answer."""
    X = np.hstack([random.normal(size=(9000, 12)), random.random((9000, 1)) * np.ones(40)])
    X[:, :12] /= np.linalg.norm(X[:, :12], axis=1, keepdims=True)
    expected = (index := Index(X[1000:], metric, "scan")).query(X[:1000], 3)
    cascading(index, np.eye(12, 52))
    assert_same(index.query(X[:1000], 3), expected)


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
@pytest.mark.parametrize("for_one_thread", [1 << 30, 0])
def test_embeddings_get_a_cascade_once_queries_have_paid(metric, for_one_thread, random, monkeypatch):
    monkeypatch.setattr(cascade, "_FOR_ONE_THREAD", for_one_thread)
    X = embeddings(random, 30_001, 200)
    index, Q, among = Index(X[5000:], metric, "scan", 3), X[:5000], Other(np.arange(25_001) % 3, np.arange(300) % 3)
    expected, filtered = index.query(Q[:300], 10), index.query(Q[:300], 10, among=among)
    assert sieves(index).cascade is None
    index.work.sifted = 0
    assert_same([found[:300] for found in index.query(Q, 10)], expected)
    assert index.work.sifted < 0.05 * len(Q) * len(index)
    assert_same(index.query(Q[:300], 10, among=among), filtered)
    for count in 1, 3:
        assert_same(index.query(Q[:count], 10), [found[:count] for found in expected])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_axes_can_be_chosen_on_awkward_rows(kind, metric):
    X, Q = (part.astype(float).clip(-1e150, 1e150) / np.arange(1, 121) for part in make(kind, 1100, 120))
    expected, ours = (index := Index(X, metric, "scan")).query(Q, 2), sieves(index)
    if len(ours._rows.values) > 128 and (axes := choose_axes(ours.first, ours._rows)):
        ours.cascade = cascade.Cascade(ours.first, len(ours._rows.values), axes, 1)
    assert_same(index.query(Q, 2), expected)


def test_rows_with_no_structure_get_none(random):
    index = Index(random.standard_normal((45_000, 100), np.float32))
    index.query(random.standard_normal((4000, 100), np.float32))
    assert sieves(index).cascade is None


def test_queries_that_heads_cannot_serve_go_to_the_plain_scan(random):
    X, Q = random.normal(size=(20_000, 100)), random.normal(size=(40, 100))
    expected = (index := Index(X)).query(Q, 5)
    cascading(index, np.eye(12, 100))
    index.work.sifted = 0
    assert_same(index.query(Q, 5), expected)
    assert 1 < index.work.sifted / (len(X) * len(Q)) < 1.3
