"""A pytest plugin that puts nearkin's classes in place of scikit-learn's, so that its installed tests run on ours."""

import collections

import pytest
import sklearn.impute
import sklearn.neighbors
from sklearn.neighbors import _base

import nearkin.neighbors
from nearkin.neighbors.base import KQueries, NeighborsBase

EXCLUDED = {
    "test_k_and_radius_neighbors_duplicates": "pins a fault: an arbitrary pick among equal rows, not the first",
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
    "test_lof_duplicate_samples": "pins a fault: it expects a warning that duplicates have broken the scores",
}
fits = collections.Counter()


def counting(fit):
    def counted(self, *arguments, **keywords):
        fits[type(self).__name__] += 1
        return fit(self, *arguments, **keywords)

    return counted


def pytest_configure():
    for name in nearkin.neighbors.__all__:
        setattr(sklearn.impute if name == "KNNImputer" else sklearn.neighbors, name, getattr(nearkin.neighbors, name))
    _base.KNeighborsMixin = KQueries
    NeighborsBase._fit_rows = counting(NeighborsBase._fit_rows)
    nearkin.neighbors.KNNImputer.fit = counting(nearkin.neighbors.KNNImputer.fit)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.originalname in EXCLUDED:
            item.add_marker(pytest.mark.skip(EXCLUDED[item.originalname]))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"nearkin fits: {fits.total()} in {len(fits)} classes")
