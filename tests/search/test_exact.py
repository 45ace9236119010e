"""Every method gives the oracle's answer, and the same bits."""

import numpy as np
import pytest
from awkward import KINDS, assert_same, make, unfiltered
from hypothesis import given
from hypothesis import strategies as st

from nearkin import Index, scratch
from nearkin.search.grouped import GroupedSearch

METHODS = "auto", "tree", "scan"


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_and_thread_count_equals_the_oracle(kind, metric):
    for seed, (rows, columns, k) in enumerate([(20, 1, 20), (150, 2, 1), (700, 5, 7), (333, 19, 40)]):
        X, Q = make(kind, rows, columns, seed)
        points, distance = X.astype(float).tolist(), getattr(scratch, metric)
        oracle = [
            [n.distance for n in scratch.nearest(points, points, q, k, distance)] for q in Q.astype(float).tolist()
        ]
        distances, found = Index(X, metric).query(Q, k)
        np.testing.assert_allclose(distances, oracle, rtol=1e-12)
        claimed = [
            [distance(q, points[row]) for row in row_list] for q, row_list in zip(Q.tolist(), found, strict=True)
        ]
        np.testing.assert_allclose(distances, claimed, rtol=1e-12)
        for method in METHODS:
            for threads in 1, 3:
                assert_same(Index(X, metric, method, threads).query(Q, k), (distances, found))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"])
@pytest.mark.parametrize("kind", KINDS)
def test_filters_never_drop_a_row_of_the_answer(kind, metric):
    for seed, (rows, columns) in enumerate([(12_000, 3), (3000, 11), (1500, 70)]):
        X, Q = make(kind, rows, columns, seed)
        distances, found = unfiltered(Index(X, metric), Q)
        for method in "tree", "scan":
            index = Index(X, metric, method)
            for k in 1, 10, 130:
                assert_same(index.query(Q, k), (distances[:, :k], found[:, :k]))
            for radius in distances[0, 0], distances[5, 3], distances[6, rows // 2]:
                hits, inside = index.within(Q, radius), distances <= radius
                assert_same(hits, (np.append(0, inside.sum(axis=1).cumsum()), found[inside], distances[inside]))


@pytest.mark.parametrize("method", METHODS)
def test_one_far_row_among_784_columns_hides_nothing(method, random):
    X, Q = random.random((600, 784), np.float32), random.random((9, 784), np.float32)
    X[17], Q[3, 5] = 1e9, 1e12
    distances, rows = unfiltered(index := Index(X, method=method), Q)
    assert_same(index.query(Q, 5), (distances[:, :5], rows[:, :5]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["normal", "ties", "duplicates", "half equal"])
def test_a_self_query_leaves_out_only_the_row_itself(kind, method):
    X, _ = make(kind, 1100, 4)
    index = Index(X, method=method)
    distances, rows = unfiltered(index, X)
    others = rows != np.arange(len(X))[:, None]
    distances, rows = distances[others].reshape(len(X), -1), rows[others].reshape(len(X), -1)
    for k in 1, 6, len(X) - 1:
        assert_same(index.query(None, k), (distances[:, :k], rows[:, :k]))
    assert_same(index.within(None, 1.0)[1:], (rows[distances <= 1], distances[distances <= 1]))


@pytest.mark.parametrize("method", METHODS)
def test_the_batch_changes_no_bit(method, random):
    X, Q = random.integers(0, 9, (40_000, 3)) / 7, random.integers(0, 9, (2500, 3)) / 7
    index = Index(X, method=method)
    whole = index.query(Q, 5)
    for part in slice(0, 1), slice(1, 6), slice(6, 900):
        assert_same(index.query(Q[part], 5), (whole[0][part], whole[1][part]))


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_one_query_shared_among_threads_equals_one_thread(metric, random):
    X, Q = random.integers(0, 2, (70_001, 64)).astype(np.float32), random.integers(0, 2, (2, 64))
    alone, shared = (Index(X, metric, "scan", threads) for threads in (1, 3))
    for k in 3, 30_000:
        assert_same(shared.query(Q, k), alone.query(Q, k))
    radius = alone.query(Q, 50)[0].max()
    assert_same(shared.within(Q, radius), alone.within(Q, radius))


@pytest.mark.parametrize("kind", ["normal", "duplicates", "sorted"])
def test_added_rows_are_found_as_if_they_were_always_there(kind):
    X, Q = make(kind, 900, 6)
    index, count = Index(X[:3]), 3
    for size in 1, 0, 1, 40, 500, 2, 90, 7, 1:
        np.testing.assert_array_equal(index.add(X[count : count + size]), np.arange(count, count := count + size))
        whole = Index(X[:count])
        assert_same(index.query(Q, 4), whole.query(Q, 4))
        assert_same(index.query(None, 3), whole.query(None, 3))
        assert_same(index.within(Q, 2.0), whole.within(Q, 2.0))


def test_added_rows_keep_their_precision():
    index = Index(np.zeros((2, 1), np.float32))
    index.add([[1 + 1e-12]])
    assert index.query([[1.0]], 1)[0][0, 0] == (1 + 1e-12) - 1


def test_neighbourhoods_hold_all_rows_tied_with_the_last():
    X = np.array([[0.0], [1], [-1 - 1e-12], [1.1], [5]])
    assert GroupedSearch(Index(X)).neighbourhoods([[0]], 2).rows.tolist() == [0, 1, 2]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize(
    "kind", ["normal", "float32", "half equal", "heavy tails", "far clusters", "far row", "far queries", "tiny"]
)
def test_a_memory_map_gives_the_same_answers(kind, metric, tmp_path):
    X, Q = make(kind, 12_000, 13)
    np.save(tmp_path / "rows.npy", X)
    assert_same(Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), metric).query(Q, 9), Index(X, metric).query(Q, 9))


@given(
    kind=st.sampled_from(list(KINDS)),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    method=st.sampled_from(METHODS),
    shape=st.tuples(st.integers(20, 900), st.integers(1, 70)),
    k=st.integers(1, 20),
    seed=st.integers(0, 2**32),
)
def test_any_shape_gets_the_first_rows_of_the_full_order(kind, metric, method, shape, k, seed):
    X, Q = make(kind, *shape, seed)
    index = Index(X, metric, method)
    assert_same(index.query(Q, k), [whole[:, :k] for whole in unfiltered(index, Q)])
