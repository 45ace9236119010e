"""Pruning, checked by counting work instead of by the clock."""

import numpy as np
import pytest
import scipy.sparse

from nearkin import Index
from nearkin.search import segment


def work(X, Q, k=10, **settings):
    """Rows sifted and rows measured, for each query."""
    index = Index(X, **settings)
    index.query(Q, k)
    return index.work.sifted / Q.shape[0], index.work.measured / Q.shape[0]


def test_the_tree_skips_nearly_all_rows_in_few_columns(random):
    sifted, measured = work(random.random((100_000, 3)), random.random((100, 3)))
    assert sifted < 1500
    assert measured < 11


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_the_scan_measures_few_rows(metric, random):
    sifted, measured = work(random.normal(size=(20_000, 64)), random.normal(size=(50, 64)), metric=metric)
    assert 20_000 <= sifted < 20_100
    assert measured < 40


def test_outliers_do_not_blunt_the_scan(random):
    X = 1e6 + random.standard_t(2, (20_000, 32))
    X[::500, 3] = 1e9
    assert work(X, 1e6 + random.standard_t(2, (50, 32)), method="scan")[1] < 100


def test_queries_too_far_for_bytes_fall_back_on_float32(random):
    assert work(random.normal(size=(20_000, 32)), 300 * random.normal(size=(20, 32)), method="scan")[1] < 100


def test_equal_rows_are_searched_once(random):
    X = random.normal(size=(40, 5))[random.integers(40, size=50_000)]
    assert work(X, X[:100])[1] < 41


def test_the_method_follows_the_data_not_the_columns(random):
    plane = random.normal(size=(50_050, 2)) @ random.normal(size=(2, 20))
    assert work(plane[50:], plane[:50])[0] < 2500
    assert work(random.normal(size=(20_000, 15)), random.normal(size=(50, 15)))[0] == pytest.approx(20_000, abs=64)


def test_adding_rows_one_by_one_rebuilds_each_only_a_few_times(random, monkeypatch):
    built, find = [], segment.find_duplicates
    monkeypatch.setattr(segment, "find_duplicates", lambda rows: built.append(rows.shape[0]) or find(rows))
    index = Index(random.random((10_000, 3)))
    for row in random.random((512, 1, 3)):
        index.add(row)
    assert sum(built[1:]) < 512 * 12


def test_many_sparse_columns_do_not_blunt_the_postings(random):
    X = scipy.sparse.random_array((3050, 200), density=0.2, rng=random, format="csr")
    X.resize(3050, 1_000_000)
    assert work(X[50:], X[:50], metric="cosine")[1] < 12


def test_many_unstructured_columns_are_sifted_once(random):
    X = random.standard_normal((40_020, 1000), np.float32)
    index = Index(X[20:])
    index.query(X[:20], 10)
    assert index.work.sifted == pytest.approx(20 * 40_000, rel=0.01)


def test_wide_rows_that_bytes_cannot_tell_apart_are_sifted_again_in_float32(random):
    X = (
        random.standard_normal((12_000, 500), np.float32)
        + 300 * random.choice([-1, 1], (2, 500))[np.arange(12_000) % 2]
    )
    index = Index(X, method="scan")
    index.query(X[:20], 10)
    assert index.work.measured < 20 * 200
