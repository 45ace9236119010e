"""scikit-learn's own checks and tests, and its other tools, on our estimators."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn.neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import AutoClassifier, AutoRegressor, neighbors

pytestmark = pytest.mark.slow
# By default a row with nobody in its radius is an error, as in scikit-learn, and the weight checks have such rows.
SETTINGS = {"RadiusNeighborsClassifier": {"outlier_label": "most_frequent", "radius": 30.0, "weights": "distance"}}
ESTIMATORS = [
    getattr(neighbors, name)(**SETTINGS.get(name, {}))
    for name in neighbors.__all__
    if name.startswith(("KN", "Kernel", "Local", "NearestN", "Radius"))
]
THEIR_TESTS = [
    *(
        f"sklearn.neighbors.tests.test_{name}"
        for name in ("neighbors", "neighbors_pipeline", "graph", "lof", "kde", "kd_tree", "ball_tree", "neighbors_tree")
    ),
    "scipy.spatial.tests.test_kdtree",
    "sklearn.impute.tests.test_knn",
]


def expected_failures(estimator):
    equivalence = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if isinstance(estimator, neighbors.KNeighborsRegressorCV):
        return dict.fromkeys(equivalence, "A weighted row is left out whole, but a repeated one leaves copies behind.")
    return {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [*ESTIMATORS, neighbors.LocalOutlierFactor(novelty=True), AutoClassifier(), AutoRegressor()],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_scikit_learns_and_scipys_own_tests_pass_with_our_classes(tmp_path):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--disable-warnings",
            "-p",
            "swap",
            "-p",
            "no:cacheprovider",
            "--pyargs",
            *THEIR_TESTS,
        ],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent), "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    fits, classes = map(int, re.search(r"nearkin fits: (\d+) in (\d+)", done.stdout).groups())
    assert fits > 2000
    assert classes == 14
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 1000


def test_a_parallel_grid_search_over_a_pipeline_finds_the_same_scores():
    X, y = make_blobs(200, centers=3, cluster_std=3, random_state=0)
    grid = {"kneighborsclassifier__n_neighbors": [1, 9], "kneighborsclassifier__weights": ["uniform", "distance"]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), home.KNeighborsClassifier()), grid, n_jobs=jobs).fit(X, y)
        for home, jobs in ((neighbors, 2), (sklearn.neighbors, None))
    )
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_bagging_gives_the_same_probabilities():
    X, y = make_blobs(150, centers=3, cluster_std=4, random_state=0)
    ours, theirs = (
        BaggingClassifier(home.KNeighborsClassifier(), random_state=0).fit(X, y).predict_proba(X + 0.1)
        for home in (neighbors, sklearn.neighbors)
    )
    np.testing.assert_allclose(ours, theirs)


def test_the_transformers_feed_clustering_and_embedding():
    X = load_iris().data + np.random.default_rng(0).normal(0, 0.01, (150, 4))
    piped = make_pipeline(neighbors.RadiusNeighborsTransformer(radius=0.5), DBSCAN(0.5, metric="precomputed"))
    np.testing.assert_array_equal(piped.fit_predict(X), DBSCAN(0.5).fit_predict(X))
    graph = neighbors.KNeighborsTransformer(n_neighbors=60)
    embedded = make_pipeline(graph, Isomap(n_neighbors=60, metric="precomputed")).fit_transform(X)
    np.testing.assert_allclose(np.abs(embedded), np.abs(Isomap(n_neighbors=60).fit_transform(X)), atol=1e-6)
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    places = make_pipeline(graph, tsne).fit_transform(X)
    assert neighbors.KNeighborsClassifierCV().fit(places, load_iris().target).best_score_ > 0.9
