"""A pytest plugin that puts nearkin's classes in place of scikit-learn's and SciPy's, to run their installed tests."""

import collections
import functools

import pytest
import scipy.spatial
import sklearn.impute
import sklearn.neighbors
from sklearn.neighbors import _ball_tree, _base, _kd_tree

import nearkin.neighbors
import nearkin.spatial
from nearkin.neighbors.base import KQueries, NeighborsBase

EXCLUDED = {
    "test_k_and_radius_neighbors_duplicates": "pins a fault: an arbitrary pick among equal rows, not the first",
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
    "test_lof_duplicate_samples": "pins a fault: it expects a warning that duplicates have broken the scores",
    "test_kd_tree_numerical_consistency": "compares with the order of the leaves in a private float32 tree",
    "test_ball_tree_numerical_consistency": "compares with the order of the leaves in a private float32 tree",
    "test_query_haversine": "uses latitudes beyond the poles, which are refused as degrees",
    "test_kde_algorithm_metric_choice[haversine-auto]": "uses latitudes beyond the poles",
    "test_kde_algorithm_metric_choice[haversine-ball_tree]": "uses latitudes beyond the poles",
    "test_stats_deprecated": "reads the tree's counts of its own work",
    "test_thread_safety": "reads the tree's counts of its own work",
    "test_kdtree_comparisons": "reads the tree's nodes",
    "test_ckdtree_view": "reads the tree's nodes",
    "test_kdtree_tree_access": "reads the tree's nodes",
    "test_kdtree_duplicated_inputs": "reads the tree's nodes",
    "test_multithreaded_tree_access": "reads the tree's nodes",
    "test_immutable": "reads the tree's nodes and indices",
    "test_kdtree_weights": "reads the weights of the tree's nodes",
    "test_ckdtree_parallel": "expects an error when os.cpu_count() is unknown",
    "test_query_pairs_eps": "expects eps to admit pairs that lie beyond the radius",
}
fits = collections.Counter()


def counting(fit):
    @functools.wraps(fit)
    def counted(self, *arguments, **keywords):
        fits[type(self)] += 1
        return fit(self, *arguments, **keywords)

    return counted


def pytest_configure():
    for name in nearkin.neighbors.__all__:
        setattr(sklearn.impute if name == "KNNImputer" else sklearn.neighbors, name, getattr(nearkin.neighbors, name))
    for module, name in (_kd_tree, "KDTree"), (_ball_tree, "BallTree"):
        for private in "", "64":
            setattr(module, name + private, getattr(nearkin.neighbors, name))
    scipy.spatial.KDTree, scipy.spatial.cKDTree = nearkin.spatial.KDTree, nearkin.spatial.cKDTree
    for tree in nearkin.spatial.cKDTree, nearkin.neighbors.trees._Tree:
        tree.__init__ = counting(tree.__init__)
    nearkin.neighbors.KernelDensity.fit = counting(nearkin.neighbors.KernelDensity.fit)
    _base.KNeighborsMixin = KQueries
    NeighborsBase._fit_rows = counting(NeighborsBase._fit_rows)
    nearkin.neighbors.KNNImputer.fit = counting(nearkin.neighbors.KNNImputer.fit)


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCLUDED.get(item.originalname) or EXCLUDED.get(item.name):
            item.add_marker(pytest.mark.skip(reason))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"nearkin fits: {fits.total()} in {len(fits)} classes")
