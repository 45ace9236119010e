"""What scikit-learn and its neighbours accept works here too, and nothing is ignored in silence."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.impute
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import InputError, neighbors
from nearkin.neighbors import KNeighborsClassifier, KNeighborsRegressor, LocalOutlierFactor, NearestNeighbors

HOMES = neighbors, sklearn.neighbors


@pytest.fixture
def rows(random):
    X = random.normal(size=(120, 5))
    return X, (X[:, 0] + random.normal(size=120) > 1).astype(int)


@pytest.mark.parametrize("name", ["CondensedNearestNeighbour", "OneSidedSelection", "NeighbourhoodCleaningRule"])
def test_imbalanced_learn_takes_our_estimators(name, rows):
    samplers = pytest.importorskip("imblearn.under_sampling")
    sampler = getattr(samplers, name)

    def kept(home):
        if name == "NeighbourhoodCleaningRule":
            editing = samplers.EditedNearestNeighbours(n_neighbors=home.NearestNeighbors(n_neighbors=4))
            chosen = sampler(edited_nearest_neighbours=editing, n_neighbors=home.KNeighborsClassifier(3))
            return chosen.fit_resample(*rows)[0]
        return sampler(n_neighbors=home.KNeighborsClassifier(1), random_state=0).fit_resample(*rows)[0]

    assert_array_equal(*map(kept, HOMES))


def test_scikit_learns_graph_functions_take_our_estimators(rows):
    for function, size in (sklearn.neighbors.kneighbors_graph, 3), (sklearn.neighbors.radius_neighbors_graph, 1.5):
        assert_array_equal(*(function(home.NearestNeighbors().fit(rows[0]), size).toarray() for home in HOMES))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        *((name, {"w": np.arange(5.0)}) for name in ("hamming", "correlation")),
        ("nan_euclidean", {"missing_values": 0}),
    ],
)
def test_metric_parameters_are_scikit_learns(metric, parameters, rows):
    X = rows[0].round(1)
    models = (home.NearestNeighbors(metric=metric, metric_params=parameters, algorithm="brute") for home in HOMES)
    assert_allclose(*(model.fit(X).kneighbors(X[:20])[0] for model in models), atol=1e-7)


@pytest.mark.parametrize("model", [KNeighborsRegressor(), neighbors.KNeighborsRegressorCV([5], weights=["uniform"])])
def test_a_routed_weight_goes_only_where_it_is_requested(model, rows, random):
    (X, y), weights = rows, random.integers(1, 9, 120)
    with sklearn.config_context(enable_metadata_routing=True):

        def predict(last):
            scaler = StandardScaler().set_fit_request(sample_weight=True)
            return make_pipeline(scaler, last).fit(X, y, sample_weight=weights).predict(X)

        assert_allclose(predict(model), unweighted := predict(sklearn.neighbors.KNeighborsRegressor()))
        assert not np.allclose(predict(sklearn.clone(model).set_fit_request(sample_weight=True)), unweighted)
        assert model.get_metadata_routing().consumes("score", ["sample_weight"])


@pytest.mark.parametrize("change", [{"metric": "nan_euclidean"}, {"p": 1}, {"metric_params": {"w": np.ones(5)}}])
def test_a_metric_that_is_changed_after_fit_is_refused(change, rows):
    model = KNeighborsClassifier().fit(*rows).set_params(**change)
    for queries in [[np.nan, 0, 0, 0, 0]], None:
        with pytest.raises(InputError, match="Call fit again"):
            model.predict(queries)


def test_class_weight_may_be_set_after_a_prediction():
    model = KNeighborsClassifier(3).fit([[0], [1], [2]], list("aab"))
    assert [model.predict([[0]]), model.set_params(class_weight={"b": 3}).predict([[0]])] == ["a", "b"]


def test_the_outlier_factors_k_is_obeyed_or_refused(rows):
    model = LocalOutlierFactor(novelty=True).fit(rows[0]).set_params(n_neighbors=4)
    assert model.kneighbors(rows[0])[1].shape == (120, 4)
    with pytest.raises(InputError, match="Call fit again"):
        model.predict(rows[0])


@pytest.mark.parametrize(("algorithm", "kind"), [("auto", "b"), ("brute", "b"), ("ball_tree", "f")])
def test_a_function_gets_rows_of_the_type_that_scikit_learn_gives(algorithm, kind, rows):
    seen = set()
    model = NearestNeighbors(metric=lambda a, b: seen.update([a.dtype.kind, b.dtype.kind]) or 1.0, algorithm=algorithm)
    model.fit(rows[0] > 0).kneighbors(rows[0][:2] > 0)
    assert seen == {kind}


def test_long_whole_numbers_beside_floats_are_not_rounded():
    frame = pd.DataFrame({"time": 18 * 10**17 + np.array([0, 40, 90]), "size": 0.5})
    with pytest.raises(InputError, match="Subtract 1800000000000000000"):
        NearestNeighbors().fit(frame)
