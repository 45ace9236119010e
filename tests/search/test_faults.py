"""Inputs on which other libraries go wrong."""

import numpy as np
import pytest
import scipy.sparse
from awkward import assert_same
from scipy.spatial.distance import cdist

from nearkin import Index, InputError

pytestmark = pytest.mark.parametrize("method", ["auto", "tree", "scan"])


def brute_force(Q, X, k, metric="euclidean"):
    return np.argsort(cdist(Q, X, metric), axis=1, kind="stable")[:, :k]


def test_a_large_offset_loses_no_precision(method):
    assert_same(
        Index(1.7e9 + np.array([[0], [3], [10]]), method=method).query([[1.7e9 + 9]], 3), ([[1, 6, 9]], [[2, 1, 0]])
    )


def test_a_time_column_does_not_drown_the_others(method, random):
    data = np.column_stack([1.7e9 + random.uniform(0, 3600, 5500), random.normal(size=(5500, 15))])
    assert_same([Index(data[500:], method=method).query(data[:500], 5)[1]], [brute_force(data[:500], data[500:], 5)])


def test_uncentred_float32_is_right_in_any_batch(method, random):
    X, Q = np.split(random.normal(1000, 1, (8500, 32)).astype(np.float32), [4500])
    index, expected = Index(X, method=method), brute_force(Q[:300], X, 5)
    assert_same([index.query(Q[:count], 5)[1][:300] for count in (300, 3999, 4000)], [expected] * 3)


def test_a_row_is_at_zero_from_a_copy_of_itself(method, random):
    X = random.normal(size=(1000, 20))
    assert_same(Index(X, method=method).query(X.copy(), 1), (np.zeros((1000, 1)), np.arange(1000)[:, None]))


def test_threads_do_not_reorder_ties(method, random):
    X = random.integers(0, 2, (2800, 16))
    for threads in 1, 2:
        assert_same([Index(X, method=method, threads=threads).query(X[:400], 5)[1]], [brute_force(X[:400], X, 5)])


def test_a_reported_distance_as_a_radius_finds_its_row(method, random):
    X, Q = random.normal(size=(1000, 5)), random.normal(size=(300, 5))
    index = Index(X, method=method)
    for query, distances, rows in zip(Q, *index.query(Q, 3), strict=True):
        assert index.within([query], distances[-1]).rows.tolist() == rows.tolist()


def test_degrees_are_not_taken_for_radians(method):
    with pytest.raises(InputError, match="radians"):
        Index([[48.9, 2.4], [51.5, -0.1]], "haversine", method)
    with pytest.raises(InputError, match="radians"):
        Index([[0.8, 0.0]], "haversine", method).query([[48.9, 2.4]], 1)


def test_a_function_that_is_no_metric_gets_the_brute_force_answer(method, random):
    X, Q = random.normal(size=(400, 2)) * 9, random.normal(size=(10, 2)) * 9
    assert_same([Index(X, lambda a, b: ((a - b) ** 2).sum(), method).query(Q, 4)[1]], [brute_force(Q, X, 4)])


def test_unsorted_sparse_indices_give_the_dense_answer(method, random):
    columns = np.argsort(random.random((200, 50)), axis=1)[:, :6]
    X = scipy.sparse.csr_array((random.random(1200), columns.ravel().copy(), np.arange(0, 1201, 6)), (200, 50))
    assert_same([Index(X, "manhattan", method).query(X, 3)[1]], [brute_force(X.toarray(), X.toarray(), 3, "cityblock")])
    assert_same([X.indices], [columns.ravel()])


def test_a_high_power_does_not_overflow(method):
    assert_same(Index([[3e4], [2e4], [1e4]], "minkowski", method, p=100).query([[0]], 2), ([[1e4, 2e4]], [[2, 1]]))
