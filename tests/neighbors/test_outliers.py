"""The local outlier factor beside piles of equal rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearkin.neighbors import LocalOutlierFactor


def factors(X):
    return -LocalOutlierFactor().fit(X).negative_outlier_factor_


@pytest.mark.parametrize("width", [1, 12])
@pytest.mark.parametrize(
    ("piles", "strays"),
    [
        ({0: 500}, [1e6]),
        ({0: 22}, [3]),
        ({0: 300}, [5, 1e6, 2e6]),
        ({0: 200, 10: 200}, [5, 1000]),
        ({0: 99}, [7, 7, 7]),
    ],
)
def test_strays_beside_piles_are_outliers(piles, strays, width):
    X = np.append(np.repeat(list(piles), list(piles.values())), strays)[:, None] * np.ones(width)
    assert np.flatnonzero(LocalOutlierFactor().fit_predict(X) < 0).tolist() == list(range(len(X) - len(strays), len(X)))


def test_a_stray_between_a_pile_and_a_cloud_is_an_outlier(random):
    assert factors(np.concatenate([[1000], np.zeros(300), random.normal(1e6, 1, 60)])[:, None])[0] > 10


def test_a_new_row_away_from_a_pile_is_an_outlier():
    model = LocalOutlierFactor(novelty=True).fit(np.append(np.zeros(500), 1000)[:, None])
    assert model.predict([[300], [0]]).tolist() == [-1, 1]


@pytest.mark.parametrize("width", [1, 2, 10])
@pytest.mark.parametrize("copies", [25, 2000])
def test_a_pile_makes_no_outliers_of_the_cloud_around_it(copies, width, random):
    cloud = random.normal(size=(800, width))
    beside = factors(np.vstack([cloud, np.tile(cloud[0], (copies, 1))]))
    assert (beside[:800] > 1.5).sum() <= (factors(cloud) > 1.5).sum() + 3
    assert_allclose(beside[800:], 1)


def test_the_order_of_the_rows_changes_no_factor(random):
    X = np.vstack([random.normal(size=(500, 2)), np.repeat(random.normal(size=(3, 2)), 28, axis=0)])
    for order in (random.permutation(len(X)) for _ in range(8)):
        assert_allclose(factors(X[order]), factors(X)[order])
