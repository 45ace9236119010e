import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from awkward import assert_same
from memory import peak_bytes
from processes import run

from nearkin import Index, InputError

X = np.arange(12.0).reshape(4, 3)
LONG = 18 * 10**17 + np.array([[0], [40], [90]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index([[1, np.nan]]), "X contains NaN in row 0, column 1"),
        (lambda: Index(np.ma.masked_equal(X, 4)), "NaN in row 1, column 1"),
        (lambda: Index(np.float32([[1], [np.inf]])), "infinity in row 1"),
        (lambda: Index([[np.inf]], "nan_euclidean"), "infinity"),
        (lambda: Index([[1e305]]), "beyond 1e.300"),
        (lambda: Index(np.empty((0, 3))).query(X), "only 0 rows"),
        (lambda: Index(np.empty((3, 0))), "empty"),
        (lambda: Index([1, 2, 3]), "two dimensions"),
        (lambda: Index([[1], [2, 3]]), "rectangular"),
        (lambda: Index([["a"]]), "real numbers"),
        (lambda: Index([[1j]]), "real numbers"),
        (lambda: Index(X, method="ball"), "method must be"),
        (lambda: Index(X, threads=0), "threads must be"),
        (lambda: Index(X).query([[1, 2]], 1), "Q has 2 columns, but the index has 3"),
        (lambda: Index(X).query([[1, 2, np.nan]], 1), "Q contains NaN"),
        (lambda: Index(X).query(X, 5), "only 4 rows"),
        (lambda: Index(X).query(None, 4), "each has 3 others"),
        (lambda: Index(X).query(X, 0), "k must be"),
        (lambda: Index(X).query(X, 2.0), "k must be"),
        (lambda: Index(X).within(X, -1), "radius must be"),
        (lambda: Index(X).within(X, np.nan), "radius must be"),
        (lambda: Index(X).within(X, [1, 2, -1, 1]), "radius must be"),
        (lambda: Index(X).within(X, [1, 2]), r"shape \(2,\), but there are 4 queries"),
        (lambda: Index(LONG), "Subtract 1800000000000000000"),
        (lambda: Index(LONG.astype(np.uint64)), "Subtract"),
        (lambda: Index([[0.5, 2**53 + 1]]), "Subtract"),
        (lambda: Index([[-(2**70) - 1]]), "Subtract"),
        (lambda: Index(pl.DataFrame({"time": LONG[:, 0], "size": 0.5})), "Subtract"),
        (lambda: Index(pd.DataFrame({"time": LONG[:, 0], "size": 0.5}).convert_dtypes()), "Subtract"),
        (lambda: Index([[0]]).query(LONG), "Q contains 1800000000000000040"),
        (lambda: Index(pd.DataFrame({"a": [1, pd.NA], "b": 2.5})), "NaN in row 1, column 0"),
        (lambda: Index(X).add([[1]]), "more has 1 columns"),
        (lambda: Index(X, lambda a, b: np.nan).query(X, 1), "returned NaN"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("distinct", [100_000, 3])
def test_a_radius_that_finds_too_much_is_refused_early(distinct, random):
    index = Index(random.random((distinct, 2))[np.arange(100_000) % distinct])
    with pytest.raises(InputError, match="smaller radius"):
        index.within(None, 5)
    assert index.work.measured < 50_000_000


def test_a_search_just_past_the_limit_is_refused_before_its_memory_is_taken(random):
    index = Index(random.random((30_000, 2)))
    index.within([[0, 0]] * 2, 1)

    def search():
        with pytest.raises(InputError, match="over 500,000,000 rows"):
            index.within(None, 2)

    assert peak_bytes(search)[0] < 50e6


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_so_is_one_that_memory_cannot_hold():
    code = """
        import resource, numpy as np, nearkin
        index = nearkin.Index(np.random.default_rng(0).random((20_000, 2)), threads=2)
        resource.setrlimit(resource.RLIMIT_AS, (7 << 30, 7 << 30))
        try:
            index.within(None, 2)
        except nearkin.InputError as error:
            print("no memory" in str(error), index.work.measured < 1e6)
    """
    assert run(code) == "True True"


@pytest.mark.parametrize("method", ["tree", "scan"])
def test_each_query_may_have_a_radius_of_its_own(method, random):
    rows, radii = random.integers(0, 30, (700, 2)), random.integers(0, 9, 700)
    index = Index(rows[:600], method=method)
    index.add(rows[600:])
    for queries in rows, None:
        widest = index.within(queries, 9)
        assert_same(index.within(queries, radii), widest.filter(widest.distances <= radii[widest.row_indices()]))


def test_pandas_missing_value_is_a_gap():
    frame = pd.DataFrame({"a": [1, pd.NA, 9], "b": [0.5, 4.5, pd.NA]}).convert_dtypes()
    assert Index(frame, "nan_euclidean").query([[np.nan, 4]], 3)[1].tolist() == [[1, 0, 2]]


def test_data_frames_must_agree_on_their_columns():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert Index(frame).query(frame, 1)[1].ravel().tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="same order"):
        Index(frame).query(frame[["b", "a", "c"]], 1)


def test_no_queries_get_no_answers():
    assert Index(X).query(X[:0], 2)[0].shape == (0, 2)
    assert Index(X).within(X[:0], 2).offsets.tolist() == [0]


def test_an_infinite_radius_finds_every_row(random):
    rows = random.normal(size=(3000, 2))
    assert_same([Index(rows).within(rows[:2], np.inf).rows], [Index(rows).query(rows[:2], 3000)[1].ravel()])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int64, np.float16, np.float32, ">f8", object])
def test_any_type_and_layout_gives_the_same_answer(dtype, random):
    rows = random.integers(0, 2, (300, 20))
    expected = Index(rows.astype(float)).query(rows[:9].astype(float), 4)
    typed = rows.astype(dtype)
    typed.setflags(write=False)
    for layout in typed, np.asfortranarray(typed), np.repeat(typed, 2, axis=1)[:, ::2]:
        distances, found = Index(layout).query(layout[:9], 4)
        assert (distances.dtype, found.dtype) == (np.float64, np.int64)
        assert_same((distances, found), expected)


def test_large_integers_are_not_rounded_to_float32():
    assert Index(np.array([[2**24], [2**24 + 1]])).query(np.array([[2**24 + 1]]), 1)[1] == 1


def test_the_index_keeps_its_own_copy():
    rows = X.copy()
    view = rows.view()
    view.setflags(write=False)
    index = Index(view)
    rows[:] = 0
    assert_same(index.query(X, 2), Index(X).query(X, 2))


def test_a_pickled_index_gives_the_same_answers(random):
    rows = random.normal(size=(500, 20))
    assert_same(pickle.loads(pickle.dumps(Index(rows, "cosine"))).query(None, 3), Index(rows, "cosine").query(None, 3))


@pytest.mark.parametrize("metric", ["cosine", "canberra"])
def test_no_distance_matrix_is_built(metric, random):
    index = Index(random.normal(size=(4000, 20)), metric, threads=2)
    index.query(random.normal(size=(9, 20)), 5)
    tracemalloc.start()
    index.query(None, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000  # a byte for each pair


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_read_only_memory_map_is_borrowed_and_filtered_by_bytes(metric, tmp_path, random):
    np.save(tmp_path / "rows.npy", random.random((60_000, 128), np.float32))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    Index(rows[:999], metric).query(rows[:2], 1)
    tracemalloc.start()
    index = Index(rows, metric)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * rows.size
    index.query(rows[:20], 5)
    assert index.work.measured < 20 * 200
