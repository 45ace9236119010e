"""Where other libraries answer wrongly, and what nearkin adds."""

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
import sklearn.neighbors
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from nearkin import AutoClassifier, AutoRegressor
from nearkin.compiled.cores import usable_cores
from nearkin.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNNImputer,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.vote.weights import WEIGHT_KERNELS


def by_rank(distances):
    return np.broadcast_to(1 / np.arange(1, distances.shape[1] + 1), distances.shape)


@pytest.mark.parametrize("weights", [*WEIGHT_KERNELS, by_rank])
@pytest.mark.parametrize("columns", [3, 9])
def test_row_order_never_changes_a_prediction(weights, columns, random):
    X, Q = random.integers(0, 2, (400, columns)), random.integers(0, 2, (60, columns))
    y = (X[:, 0] ^ (random.random(400) < 0.25)).astype(int)
    answers = [
        KNeighborsClassifier(weights=weights).fit(X[order], y[order]).predict_proba(Q)
        for order in (np.argsort(y), random.permutation(400))
    ]
    assert_allclose(*answers)
    assert_array_equal(*(answer.argmax(axis=1) for answer in answers))


def test_rows_tied_at_the_kth_place_share_the_remaining_votes():
    X, y = [[0], [1], [-1], [1], [5]], [10, 0, 0, 30, 99]
    assert KNeighborsRegressor(2).fit(X, y).predict([[0]]) == pytest.approx((10 + 30 / 3) / 2)
    assert KNeighborsRegressor(3, weights=by_rank).fit(X, y).predict([[0]]) == pytest.approx(
        (10 + 10 * 5 / 6) / (11 / 6)
    )


def test_predict_is_the_argmax_of_predict_proba_even_in_a_tied_vote():
    assert KNeighborsClassifier(2).fit([[0.1], [9]], ["dog", "cat"]).predict([[0]]) == ["cat"]


def test_an_empty_radius_gives_nan_with_a_warning():
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(RadiusNeighborsRegressor(1).fit([[0], [1]], [10, 20]).predict([[50], [0]]), [np.nan, 15])


def test_an_outlier_label_is_not_cut_to_the_length_of_the_classes():
    assert RadiusNeighborsClassifier(1, outlier_label="nobody").fit([[0], [1]], ["a", "b"]).predict([[9]]) == ["nobody"]


def test_duplicates_do_not_hide_the_true_outlier():
    X = np.concatenate([np.zeros(25), np.arange(1, 41) / 100, [50]])[:, None]
    factors = -LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert factors.argmax() == 65
    assert factors[:-1].max() < 10


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_row_with_no_shared_column_has_no_vote(weights):
    model = KNeighborsRegressor(2, weights=weights, metric="nan_euclidean").fit([[5, 50], [np.nan, 900]], [1, 99])
    assert model.predict([[4, np.nan]]) == [1]


def test_a_row_is_its_own_first_neighbour_among_equal_rows():
    X = np.zeros((6, 2))
    assert_array_equal(kneighbors_graph(X, 2, include_self=True).indices[::2], np.arange(6))
    assert_array_equal(radius_neighbors_graph(X, 1, include_self=True).indices[::6], np.arange(6))


@pytest.mark.parametrize("weights", [*WEIGHT_KERNELS, by_rank])
def test_a_whole_weight_repeats_a_row(weights, random):
    X, y, counts, Q = random.random((60, 2)), random.random(60), random.integers(0, 4, 60), random.random((30, 2))
    weighted = KNeighborsRegressor(7, weights=weights).fit(X, y, counts)
    repeated = KNeighborsRegressor(7, weights=weights).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(Q), repeated.predict(Q))
    assert_allclose(weighted.predict_quantiles(Q), repeated.predict_quantiles(Q))


def test_other_weights_have_no_unit(random):
    X, y, weights = random.random((60, 2)), random.random(60), random.random(60)
    assert_allclose(*(KNeighborsRegressor().fit(X, y, weights * unit).predict(X + 0.01) for unit in (1, 1e-4)))


def test_class_weight_multiplies_votes():
    X, y = [[0], [1], [2], [9]], ["a", "a", "b", "a"]
    assert_allclose(KNeighborsClassifier(3, class_weight={"b": 4}).fit(X, y).predict_proba([[0]]), [[1 / 3, 2 / 3]])
    assert_allclose(KNeighborsClassifier(3, class_weight="balanced").fit(X, y).predict_proba([[0]]), [[0.4, 0.6]])


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("gaussian", np.exp([-2 / 9, -8 / 9])),
        ("triangular", [2 / 3, 1 / 3]),
        ("epanechnikov", [8 / 9, 5 / 9]),
        ("softmax", np.exp([-2.0, -4.0])),
    ],
)
def test_votes_fade_as_documented(weights, expected):
    model = KNeighborsClassifier(2, weights=weights, temperature=0.5).fit([[1], [2], [7]], [0, 1, 1])
    assert_allclose(model.predict_proba([[0]])[0], np.divide(expected, sum(expected)))


def test_partial_fit_equals_fit(random):
    X, y, weights = random.integers(0, 6, (300, 2)), np.sort(random.integers(0, 4, 300)), random.random(300)
    pieces = KNeighborsClassifier()
    for rows in np.split(np.arange(300), [9, 10, 200]):
        pieces.partial_fit(X[rows], y[rows], sample_weight=weights[rows]).predict(X[:1])
    assert_allclose(pieces.predict_proba(X), KNeighborsClassifier().fit(X, y, weights).predict_proba(X))


def test_quantiles_are_those_of_the_neighbours(random):
    X, y = random.random((80, 2)), random.random((80, 2))
    model, levels = KNeighborsRegressor(10).fit(X, y), [0, 0.25, 0.5, 1]
    expected = np.quantile(y[model.kneighbors(X[:9])[1]], levels, axis=1, method="inverted_cdf").swapaxes(0, 1)
    assert_allclose(model.predict_quantiles(X[:9], levels), expected)


def test_training_rows_are_predicted_without_themselves_even_among_copies(random):
    X, y = random.integers(0, 3, (90, 1)), random.random(90)
    others = [
        KNeighborsRegressor().fit(np.delete(X, row, 0), np.delete(y, row)).predict(X[[row]])[0] for row in range(90)
    ]
    assert_allclose(KNeighborsRegressor().fit(X, y).predict(None), others)


@pytest.mark.parametrize("sizes", [None, [4] * 25, [60, 30, 5, 3, 2]])
@pytest.mark.parametrize(
    ("tuned", "plain"), [(KNeighborsClassifierCV, KNeighborsClassifier), (KNeighborsRegressorCV, KNeighborsRegressor)]
)
def test_cv_scores_equal_refitting_without_each_group(tuned, plain, sizes, random):
    X, y = random.integers(0, 5, (100, 2)), random.integers(0, 3, 100)
    groups = np.arange(100) if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    model = tuned([1, 6]).fit(X, y, groups=None if sizes is None else groups)
    for k, weights, score in zip(*model.cv_results_.values(), strict=True):
        found = cross_val_predict(plain(k, weights=weights), X, y, groups=groups, cv=LeaveOneGroupOut())
        assert score == pytest.approx(
            np.mean(found == y) if plain is KNeighborsClassifier else -np.mean((found - y) ** 2)
        )
    assert model.best_score_ == pytest.approx(model.cv_results_["score"].max())
    assert_array_equal(model.predict(X), plain(**model.best_params_).fit(X, y).predict(X))


def test_the_imputer_and_lof_equal_scikit_learns_without_ties(random):
    X = random.normal(size=(400, 5))
    ours, theirs = LocalOutlierFactor().fit(X), sklearn.neighbors.LocalOutlierFactor().fit(X)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    X[random.random(X.shape) < [0, 0.1, 0.1, 0.5, 0.97]] = np.nan
    assert_allclose(KNNImputer().fit_transform(X), sklearn.impute.KNNImputer().fit_transform(X))


def test_joblib_workers_share_the_cores():
    assert Parallel(2)(delayed(usable_cores)() for _ in range(2)) == [max(usable_cores() // 2, 1)] * 2


def test_auto_estimators_take_raw_data_frames(random):
    frame = pd.DataFrame({"size": random.normal(size=300), "colour": random.choice(["red", "blue"], 300), "target": 1})
    amount = 3 * frame["size"] + 10 * (frame["colour"] == "red")
    frame.loc[:5, "size"] = np.nan
    assert AutoRegressor().fit(frame[:200], amount[:200]).score(frame[200:], amount[200:]) > 0.98
    labels = np.where(amount > 5, "high", "low")
    model = AutoClassifier().fit(frame[:200], labels[:200])
    assert model.score(frame[200:], labels[200:]) > 0.93
    assert_array_equal(model.classes_[model.predict_proba(frame).argmax(axis=1)], model.predict(frame))
