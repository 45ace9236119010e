"""Adding, removing, saving and filtering, against a brute force."""

import json
import pickle
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from awkward import KINDS, assert_same, make
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from scipy.sparse import csr_array

from nearkin import Before, Index, InputError, Other, Same

pytestmark = pytest.mark.slow
SEEDS = st.integers(0, 1 << 16)
POOL = 2500


def every_distance(X, Q, metric):
    """By the defining function, with no filter that could drop a row."""
    distances, rows = Index(X, metric).query(Q, X.shape[0])
    return np.take_along_axis(distances, rows.argsort(axis=1), axis=1)


def expected_hits(distances, allowed, k):
    order = np.lexsort((distances, ~allowed), axis=1)[:, :k]
    short = np.pad(~np.take_along_axis(allowed, order, axis=1), ((0, 0), (0, k - order.shape[1])), constant_values=True)
    order = np.pad(order, ((0, 0), (0, k - order.shape[1])))
    return np.where(short, np.inf, np.take_along_axis(distances, order, axis=1)), np.where(short, -1, order)


class LifeCycle(RuleBasedStateMachine):
    method = metric = form = None

    @initialize(kind=st.sampled_from(sorted(KINDS)), width=st.sampled_from([3, 20]), first=st.sampled_from([0, 5, 900]))
    def start(self, kind, width, first):
        X, Q = (part.astype(float).clip(-1e140, 1e140) for part in make(kind, POOL, width, queries=30))
        if self.form == "sparse":
            X, Q = (csr_array(part * (np.random.default_rng(0).random(part.shape) < 0.15)) for part in (X, Q))
        self.X, self.Q, self.distances = X, Q, every_distance(X, Q, self.metric)
        self.index, self.end, self.held = Index(X[:first], self.metric, self.method), first, np.arange(POOL) < first

    @rule(count=st.sampled_from([1, 7, 100, 600]))
    def add(self, count):
        numbers = np.arange(self.end, min(self.end + count, POOL))
        assert self.index.add(self.X[numbers]).tolist() == numbers.tolist()
        self.held[numbers], self.end = True, self.end + len(numbers)

    @rule(share=st.sampled_from([0.01, 0.2, 0.9, 1]), seed=SEEDS)
    def remove(self, share, seed):
        numbers = np.flatnonzero(self.held & (np.random.default_rng(seed).random(POOL) < share))
        self.index.remove(numbers[::-1])
        self.held[numbers] = False
        assert self.index.rows.tolist() == np.flatnonzero(self.held).tolist()

    @rule(how=st.sampled_from(["load", "map", "pickle"]))
    def save_and_load(self, how):
        with tempfile.TemporaryDirectory() as folder:
            self.index.save(path := Path(folder, "index"))
            self.index = pickle.loads(pickle.dumps(self.index)) if how == "pickle" else Index.load(path, how == "map")
        assert len(self.index) == self.held.sum()

    @rule(
        kind=st.sampled_from([None, "mask", Same, Other, Before]),
        keys=st.sampled_from([2, 12, 300]),
        k=st.sampled_from([1, 10, 80]),
        queries=st.sampled_from([1, 33]),
        seed=SEEDS,
    )
    def search(self, kind, keys, k, queries, seed):
        random, distances, Q = np.random.default_rng(seed), self.distances[:queries], self.Q[:queries]
        ours, theirs = random.integers(keys, size=POOL), random.integers(keys, size=(queries, 1))
        tests = {None: True, "mask": ours == 0, Same: ours == theirs, Other: ours != theirs, Before: ours < theirs}
        allowed = np.broadcast_to(self.held & tests[kind], distances.shape)
        among = ours[: self.end] == 0 if kind == "mask" else kind and kind(ours[: self.end], theirs[:, 0])
        if kind or k <= self.held.sum():
            assert_same(self.index.query(Q, k, among=among), expected_hits(distances, allowed, k))
        radii = np.sort(distances, axis=1)[:, 40]
        inside = allowed & (distances <= radii[:, None])
        assert_same(self.index.query(Q, k, radius=radii, among=among), expected_hits(distances, inside, k))
        assert_same(self.index.within(Q, radii, among=among).padded(POOL), expected_hits(distances, inside, POOL))
        assert self.index.count(Q, radii, among=among).tolist() == inside.sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("method", "metric", "form"),
    [
        ("auto", "euclidean", "dense"),
        ("tree", "euclidean", "dense"),
        ("scan", "euclidean", "dense"),
        ("auto", "inner_product", "dense"),
        ("auto", "inner_product", "sparse"),
        ("auto", "cosine", "sparse"),
    ],
)
def test_any_run_of_changes_and_filtered_queries_equals_a_brute_force(method, metric, form):
    machine = type("Machine", (LifeCycle,), {"method": method, "metric": metric, "form": form})
    run_state_machine_as_test(machine, settings=settings(stateful_step_count=12))


def test_stored_rows_as_queries_and_pairs_skip_removed_rows(random):
    index, kept = Index(X := random.integers(9, size=(300, 2))), np.flatnonzero(np.arange(300) % 7)
    index.remove(np.arange(0, 300, 7))
    distances, groups = np.linalg.norm(X[kept, None] - X, axis=2), np.arange(300) % 5
    allowed = np.isin(np.arange(300), kept) & (kept[:, None] != np.arange(300))
    assert_same(index.query(None, 4), expected_hits(distances, allowed, 4))
    same = allowed & (groups == groups[kept, None])
    assert_same(index.query(None, 4, among=Same(groups, groups[kept])), expected_hits(distances, same, 4))
    first, second = np.nonzero(allowed & (distances <= 1) & (kept[:, None] < np.arange(300)))
    assert index.pairs(1).tolist() == np.column_stack([kept[first], second]).tolist()


@pytest.mark.parametrize(
    ("rows", "queries"),
    [
        (["b", "a", "c"], ["b"]),
        ([0.5, -1, 2], [0.5]),
        (np.uint64([2**63 + 1, 2**63, 2**63 + 2]), np.uint64([2**63 + 1])),
        (np.array(["2020-02", "2020-01", "2020-03"], "M8[M]"), np.array(["2020-02-01"], "M8[D]")),
    ],
)
def test_keys_may_be_of_any_ordered_kind(rows, queries):
    index = Index([[0], [1], [2]])
    found = [index.query([[0]], 2, among=kind(rows, queries))[1][0].tolist() for kind in (Same, Other, Before)]
    assert found == [[0, -1], [1, 2], [1, -1]]


@pytest.mark.parametrize("metric", ["euclidean", lambda a, b: float(np.abs(a - b).sum())])
def test_each_way_to_serve_a_filter_gives_the_same_answer(metric, random):
    """Key 0 has enough queries for a copy, key 1 enough rows for the sieve, and the others are listed."""
    count, many = (300, 4) if callable(metric) else (20_000, 400)
    X, Q = random.normal(size=(count, 3)), random.normal(size=(many + 30, 3))
    ours = np.where(random.random(count) < 0.5, 1, random.integers(2, 300, count) * (random.random(count) < 0.8))
    theirs = np.append(np.zeros(many, int), np.arange(1, 31))
    expected = expected_hits(every_distance(X, Q, metric), ours == theirs[:, None], 6)
    assert_same(Index(X, metric).query(Q, 6, among=Same(ours, theirs)), expected)


def test_a_narrow_filter_compares_fewer_pairs_than_none(random):
    index, Q, keys = Index(random.normal(size=(20_000, 40))), random.normal(size=(50, 40)), np.arange(20_000) % 200

    def work(among):
        before = index.work.sifted + 25 * index.work.measured
        index.query(Q, 5, among=among)
        return index.work.sifted + 25 * index.work.measured - before

    assert max(work(keys == 0), work(Same(keys, np.arange(50) % 5))) < work(None) / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.remove([0, 9]), "Row 9 does not exist"),
        (lambda index: index.remove(-1), "Row -1 does not exist"),
        (lambda index: index.remove([0, 1]), "Row 1 was removed before"),
        (lambda index: index.remove([0, 0]), "named twice"),
        (lambda index: index.remove([True, False]), "row numbers"),
        (lambda index: index.query([[0]], among=[True] * 3), "each of the 4 row numbers"),
        (lambda index: index.query([[0]], among=[0, 1, 2, 3]), "a boolean for each"),
        (lambda index: index.query([[0]], among=Same([1, 2, 3, 4], [1, 2])), "of the 1 queries"),
        (lambda index: index.query([[0]], among=Same([1, 2, 3, 4], ["1"])), "of one kind"),
        (lambda index: index.query([[0]], among=Before([1, 2, 3, np.nan], [1])), "NaN"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    (index := Index([[0], [1], [2], [3]])).remove(1)
    with pytest.raises(InputError, match=message):
        call(index)
    assert index.rows.tolist() == [0, 2, 3]


def test_a_file_holds_no_removed_row_and_damage_is_named(random, tmp_path):
    index, path = Index(X := random.normal(size=(200, 4)), "mahalanobis"), tmp_path / "index"
    index.remove(17)
    index.save(path)
    whole = path.read_bytes()
    assert X[16].tobytes() in whole
    assert X[17].tobytes() not in whole
    assert_same(Index.load(path).query(X, 3), index.query(X, 3))
    assert Index.load(path, mmap=True)._segments.parts[0].segment.borrowed
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    for content, message in (whole[:-1], "truncated"), (flipped, "damaged"), (b"words", "not a nearkin index"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            Index.load(path)
    with pytest.raises(InputError, match="function"):
        Index(X, lambda a, b: 0.0).save(path)


def test_a_window_of_rows_stays_small(random):
    index = Index(random.normal(size=(200, 3)))
    for oldest in range(3000):
        index.add(random.normal(size=(1, 3)))
        index.remove(oldest)
    assert len(index._segments.parts) < 9
    assert sum(part.segment.count for part in index._segments.parts) < 270


def test_queries_see_one_state_while_rows_come_and_go():
    """The rows are always a run of 100 or 110 whole numbers."""
    index, done, faults = Index(np.arange(100.0)[:, None]), threading.Event(), []

    def ask():
        while not done.is_set():
            hits = index.within([[0]], np.inf)
            if len(hits.rows) not in (100, 110) or (hits.distances != hits.rows[0] + np.arange(len(hits.rows))).any():
                faults.append(hits)

    (asker := threading.Thread(target=ask)).start()
    for oldest in range(0, 3000, 10):
        index.add(np.arange(oldest + 100.0, oldest + 110)[:, None])
        index.remove(range(oldest, oldest + 10))
    done.set()
    asker.join()
    assert not faults


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("released").glob("*.index")), ids=lambda path: path.stem
)
def test_every_released_format_still_opens(path):
    """Never regenerate these files. A new format version adds its own."""
    expected = json.loads(path.with_suffix(".json").read_text())
    assert [part.tolist() for part in Index.load(path).query(None, 2)] == expected
