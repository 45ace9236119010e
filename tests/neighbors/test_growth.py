"""Time and memory stay in step with the job. Both are counted, not timed."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from memory import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

from nearkin import AutoClassifier, Index
from nearkin.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
)

pytestmark = pytest.mark.slow


def short_texts(random, rows, words, least=4):
    """Each row has `least` to 4 of the words."""
    owners = np.repeat(np.arange(rows), random.integers(least, 5, rows))
    counts = scipy.sparse.csr_array(
        (np.ones(len(owners)), (owners, random.integers(words, size=len(owners)))), (rows, words)
    )
    return counts.sign()


def test_one_wide_radius_costs_only_its_own_hits(random):
    X, radii = random.random((4000, 2)), np.append(9, np.full(3999, 0.01))
    search = NearestNeighbors().fit(X)
    search.radius_neighbors(X[:9], radii[:9])
    peak, found = peak_bytes(lambda: search.radius_neighbors(X, radii, return_distance=False))
    assert_array_equal(found[0], np.arange(4000))
    assert_array_equal(found[7], np.flatnonzero(np.hypot(*(X - X[7]).T) <= 0.01))
    assert search._index.work.measured < 5 * 4000
    assert peak < 40e6


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(), KNeighborsClassifierCV([1, 3]), RadiusNeighborsClassifier(0.01)]
)
def test_many_classes_need_no_array_of_queries_by_classes(model, random):
    X, y = random.random((12_000, 2)), np.arange(12_000) // 2
    model.fit(X[:99], y[:99]).predict(X[:9])
    peak, predicted = peak_bytes(lambda: model.fit(X, y).predict(X[:4000]))
    assert peak < 4000 * 6000  # a byte for each
    assert_array_equal(predicted[:200], model.predict_proba(X[:200]).argmax(axis=1))


def test_nor_does_the_self_tuning_classifier(random):
    X = random.random((4000, 2))
    model = AutoClassifier(k=1, metric="euclidean", weights="uniform").fit(X, np.arange(4000) // 2)
    model.predict(X[:9])
    peak, predicted = peak_bytes(lambda: model.predict(X))
    assert_array_equal(predicted, np.arange(4000) // 2)
    assert peak < 4000 * 2000 * 4


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_rows_that_share_no_word_are_not_all_measured(metric, random):
    X = short_texts(random, 5000, 30_000)
    index = Index(X, metric)
    index.query(X[:200], 10)
    assert index.work.measured < 200 * 30


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_nor_are_they_all_listed_to_share_the_last_votes(metric, normalised, random):
    X = short_texts(random, 5000, 30_000, least=3)
    X = normalize(X.multiply(random.random(30_000)).tocsr()) if normalised else X
    for model in KNeighborsClassifier(metric=metric), LocalOutlierFactor(metric=metric, novelty=True):
        model.fit(X, np.arange(5000) % 3).predict(X[:200])
        assert model._index.work.measured < 5200 * 30


@pytest.mark.parametrize("least", [0, 2, 4])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_unrelated_rows_vote_as_they_do_when_dense(metric, least, random):
    X, Q = short_texts(random, 300, 900, least), short_texts(random, 40, 900, least)
    X = X[np.append(np.arange(260), np.zeros(40, int))]  # with a pile of equal rows
    y, weights = random.integers(4, size=300), random.integers(3, size=300) * 0.7

    def answers(X, Q):
        classifier = KNeighborsClassifier(7, weights="distance", metric=metric).fit(X, y, weights)
        regressor = KNeighborsRegressor(7, metric=metric).fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
        tuned = KNeighborsClassifierCV([2, 9], metric=metric).fit(X, y, groups=np.arange(300) // 3)
        density = LocalOutlierFactor(6, metric=metric, novelty=True).fit(X)
        return [
            *classifier.kneighbors(Q),
            *(call(rows) for rows in (Q, None) for call in (classifier.predict_proba, classifier.predict)),
            *(call(rows) for rows in (Q, None) for call in (regressor.predict, regressor.predict_quantiles)),
            tuned.cv_results_["score"],
            density.negative_outlier_factor_,
            density.score_samples(Q),
        ]

    for sparse, dense in zip(answers(X, Q), answers(X.toarray(), Q.toarray()), strict=True):
        assert_allclose(sparse, dense, atol=1e-9)


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsRegressor(),
        RadiusNeighborsClassifier(0.01, outlier_label="most_frequent"),
    ],
)
def test_a_small_batch_and_a_prediction_do_not_touch_all_rows(model, distinct, random):
    X = random.random((200_060, 2)) if distinct else random.integers(9, size=(200_060, 2)) / 9
    y, weights = random.integers(3, size=len(X)), random.random(len(X))
    model.fit(X[:200_000], y[:200_000], weights[:200_000])

    def step(rows):
        return model.partial_fit(X[rows], y[rows], sample_weight=weights[rows]).predict(X[:5])

    peaks = [peak_bytes(lambda at=at: step(slice(at, at + 10)))[0] for at in range(200_000, 200_060, 10)]
    assert np.median(peaks) < 200_000  # a byte for each row


def test_any_run_of_batches_equals_one_fit(random):
    X = np.vstack([random.random((300, 2)), random.integers(2, size=(300, 2)), random.random((3000, 2))])
    y = np.array(["a", "bb", "cccc"])[np.minimum(random.integers(3, size=len(X)), np.arange(len(X)) // 200)]
    weights = np.where(
        np.arange(len(X)) < 100, 1, random.integers(3, size=len(X)) / np.where(np.arange(len(X)) < 500, 1, 3)
    )
    Q, settings = X[::40] + 0.01, {"n_neighbors": 7, "weights": "distance", "class_weight": "balanced"}
    grown, end = KNeighborsClassifier(**settings), 0
    for size in 90, 10, 200, 60, 20, 5, 215, 1, 1, 2900, 98:
        rows, end = slice(end, end + size), end + size
        grown.partial_fit(X[rows], y[rows], sample_weight=weights[rows] if end > 100 else None)
        grown = pickle.loads(pickle.dumps(grown)) if size == 20 else grown
        whole = KNeighborsClassifier(**settings).fit(X[:end], y[:end], weights[:end])
        for rows in Q, None:
            assert_allclose(grown.predict_proba(rows), whole.predict_proba(rows), atol=1e-12)


def test_a_borrowed_map_stays_borrowed_when_rows_are_added(tmp_path, random):
    np.save(tmp_path / "rows.npy", random.random((20_000, 256)))
    X, more, y = (
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        random.random((15_000, 256), np.float32),
        np.arange(35_000),
    )
    KNeighborsRegressor(1).fit(X[:999], y[:999]).partial_fit(more[:999], y[:999]).predict(X[:9])
    model = KNeighborsRegressor(1).fit(X, y[:20_000])
    peak, found = peak_bytes(lambda: model.partial_fit(more, y[20_000:]).predict(np.vstack([X[7], more[7]])))
    assert_array_equal(found, [7, 20_007])
    assert peak < X.nbytes
