"""The inner product, a periodic box, and rows that are held at their own size."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from awkward import KINDS, assert_same, make, unfiltered
from scipy.sparse import csr_array

from nearkin import Bits, Index, InputError
from nearkin.search.metrics import BOOLEAN

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", sorted(KINDS))
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_inner_product_is_exact_on_awkward_rows(kind, form):
    X, Q = (part.astype(float).clip(-1e150, 1e150) for part in make(kind, 1500, 24))
    distances, rows = unfiltered(index := Index(form(X), "inner_product"), form(Q))
    assert (
        np.abs(distances + np.take_along_axis(Q @ X.T, rows, 1))
        <= 1e-13 * np.take_along_axis(abs(Q) @ abs(X.T), rows, 1) + 1e-300
    ).all()
    for k in 1, 12:
        assert_same(index.query(form(Q), k), (distances[:, :k], rows[:, :k]))
        assert_same(index.query(form(Q[-1:]), k), (distances[-1:, :k], rows[-1:, :k]))


@pytest.mark.parametrize("spread", [0, 3])
def test_the_inner_product_is_filtered_however_unequal_the_lengths(spread, random):
    X = random.normal(size=(10_000, 48)) * random.lognormal(0, spread, (10_000, 1))
    (index := Index(X, "inner_product")).query(random.normal(size=(50, 48)), 10)
    assert index.work.measured < 50 * 100


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("method", ["tree", "scan"])
def test_a_box_measures_the_shorter_way_round(p, method, random):
    box = np.array([10, 1e-3, np.inf]) if p == 2 else np.array([10, 7, 9])
    X, Q = (random.uniform(-2, 3, (count, 3)) * box.clip(max=10) for count in (2000, 40))
    distances, rows = unfiltered(index := Index(X, "minkowski", method, p=p, box=box), Q)
    gaps = np.abs(Q[:, None] - X) % box
    expected = np.linalg.norm(np.minimum(gaps, box - gaps), p, axis=2)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, 1), atol=1e-12)
    index.work.measured = 0
    assert_same(index.query(Q, 5), (distances[:, :5], rows[:, :5]))
    assert index.work.measured < 40 * 400
    assert index.count(Q, distances[:, 9]).tolist() == [10] * 40


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("p", [1, 2])
def test_a_box_of_any_size_hides_no_row(kind, p):
    X, Q = make(kind, 3000, 3)
    for share in 1e-9, 0.3, 1, 1e9:
        box = share * np.median(np.abs(X.astype(float)), axis=0).clip(1e-200)
        distances, rows = unfiltered(index := Index(X, "minkowski", p=p, box=box), Q)
        assert_same(index.query(Q, 7), (distances[:, :7], rows[:, :7]))
        assert_same([index.count(Q, distances[:, 30])], [(distances <= distances[:, 30:31]).sum(axis=1)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("signs", [np.abs, np.asarray])
def test_the_scan_for_bray_curtis_hides_no_row(kind, signs):
    X, Q = make(kind, 1500, 13)
    distances, rows = unfiltered(index := Index(np.abs(X), "braycurtis"), signs(Q))
    for k in 1, 12:
        assert_same(index.query(signs(Q), k), (distances[:, :k], rows[:, :k]))
        assert_same(index.query(signs(Q)[-1:], k), (distances[-1:, :k], rows[-1:, :k]))
    assert_same([index.count(signs(Q), distances[:, 30])], [(distances <= distances[:, 30:31]).sum(axis=1)])


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "yule", "braycurtis"])
def test_ratios_are_sieved(metric, random):
    X = random.random((20_050, 200))
    X = X if metric == "braycurtis" else X < 0.3
    distances, rows = unfiltered(index := Index(X[50:], metric), X[:50])
    index.work.measured = 0
    assert_same(index.query(X[:50], 10), (distances[:, :10], rows[:, :10]))
    assert index.work.measured < 50 * 40


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
@pytest.mark.parametrize("method", ["tree", "scan"])
def test_rows_that_are_counted_or_paired_unmeasured_are_those_within(kind, metric, method):
    X, Q = (part.astype(float).clip(-1e150, 1e150) for part in make(kind, 700, 5))
    distances, _ = unfiltered(index := Index(X, metric, method), Q)
    for radii in (
        distances[:, 0],
        distances[:, 9],
        distances[:, 400],
        np.nextafter(distances[:, 9], -np.inf).clip(distances[:, 0]),
    ):
        assert_same([index.count(Q, radii)], [(distances <= radii[:, None]).sum(axis=1)])
    hits = index.within(None, radius := distances[1, 9])
    pairs = np.column_stack([hits.row_indices(), hits.rows])
    assert_same([index.pairs(radius)], [np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)])
    assert_same([index.count(None, radius)], [np.diff(hits.offsets)])


def test_counting_measures_only_rows_at_the_edge(random):
    index = Index(random.random((50_000, 3)))
    assert index.count(random.random((100, 3)), 0.2).sum() > 100 * 500
    assert index.work.measured < 100


def test_counting_on_the_sphere_goes_by_the_arc(random):
    X = random.uniform(-1.5, 1.5, (3000, 2))
    index = Index(X, "haversine")
    assert_same([index.count(X[:20], 1.0)], [np.diff(index.within(X[:20], 1.0).offsets)])


@pytest.mark.parametrize("metric", ["hamming", "tanimoto", "euclidean", *BOOLEAN])
@pytest.mark.parametrize("width", [5, 300])
def test_bits_give_the_answers_of_the_unpacked_booleans(metric, width, random, tmp_path):
    X, Q = random.random((400, width)) < 0.3, random.random((9, width)) < 0.3
    expected, packed = Index(X.astype(float), metric).query(Q.astype(float), 7), np.packbits(X, axis=1)
    packed[:, -1] |= 1  # a spare bit
    (index := Index(Bits(packed[:300], width), metric)).add(X[300:])
    index.save(tmp_path / "index")
    for each in index, Index(X, metric), Index.load(tmp_path / "index", mmap=True):
        assert_same(each.query(Bits(np.packbits(Q, axis=1), width), 7), expected)
        assert_same(each.query(Q[:1], 7), (part[:1] for part in expected))
    assert_same(index.query(None, 2), Index(X.astype(float), metric).query(None, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
def test_small_types_give_the_answers_of_their_values(dtype, metric, random, tmp_path):
    X = random.uniform(0 if dtype == np.uint8 else -120, 127, (1500, 40)).astype(dtype)
    Q, plain = random.normal(20, 50, (9, 40)), Index(X.astype(float), metric)
    (index := Index(X[:700], metric)).add(X[700:])
    index.save(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < 1.3 * X.nbytes
    for each in index, Index.load(tmp_path / "index", mmap=True):
        assert_same(each.query(Q, 5), plain.query(Q, 5))
    assert_same(index.query(None, 2), plain.query(None, 2))
    for each in index, plain:
        each.add(np.tile(Q, (100, 1)))
    assert_same(index.query(Q, 120), plain.query(Q, 120))


@pytest.mark.parametrize(("dtype", "most"), [(np.float16, 2.2), (np.int8, 2.2), (Bits, 2.2)])
def test_small_rows_stay_small(dtype, most, random):
    X = random.integers(128, size=(20_000, 128)).astype(np.uint8 if dtype is Bits else dtype)
    rows, metric = (Bits(X), "hamming") if dtype is Bits else (X, "euclidean")
    Index(rows, metric)  # compiles
    tracemalloc.start()
    index = Index(rows, metric)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(index) == len(X)
    assert X.nbytes < held < most * X.nbytes


def test_a_column_of_lists_is_rows(random):
    X = random.normal(size=(30, 4))
    lists = pyarrow.array(X.tolist())
    fixed = lists.cast(pyarrow.list_(pyarrow.float64(), 4))
    columns = lists, fixed, pyarrow.chunked_array([lists]), pl.Series(X), pl.Series(X.tolist()), pd.Series(list(X))
    for column in *columns, pd.DataFrame({"v": list(X)}):
        assert_same(Index(column).query(column, 2), Index(X).query(X, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index(pl.Series([[1.0, 2], [3]])), "rectangular"),
        (lambda: Index(Bits(np.ones((2, 2)))), "uint8"),
        (lambda: Index(Bits(np.uint8([[1, 2]]), 8)), "8 bits do not pack"),
        (lambda: Index([[True, False]], "hamming").query([[2, 0]]), "only 0 and 1"),
        (lambda: Index(np.full((2, 40), np.inf, np.float16)), "infinity in row 0"),
        (lambda: Index([[1e200]], "inner_product"), "up to 1e.150"),
        (lambda: Index([[1, 2]], box=[1, 0]), "above 0"),
        (lambda: Index([[1, 2]], "cosine", box=1), "A box takes"),
    ],
)
def test_bad_rows_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
