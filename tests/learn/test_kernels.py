"""The learning kernels against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nearkin.learn import kriging
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import nca
from nearkin.learn.lbfgs import minimise
from nearkin.learn.splines import fit_basis


@pytest.mark.parametrize("squares", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_the_gradient_is_that_of_the_soft_vote_loss(classes, squares, random):
    points, anchors = (0.2 * random.normal(size=(40, 32))).astype(np.float32), np.arange(40)
    neighbours = (anchors[:, None] + np.arange(1, 21)) % 40
    targets = random.integers(3, size=40) if classes else random.normal(size=40)

    def loss(points):
        votes = np.exp(-(np.abs(points[:, None] - points[neighbours]) ** (1 + squares)).sum(axis=2))
        neighbour_y = targets[neighbours] == targets[:, None] if classes else targets[neighbours]
        raw = (votes * neighbour_y).sum(axis=1) / votes.sum(axis=1)
        return -np.log(raw + 0.02).mean() if classes else np.log(((raw - targets) ** 2).mean()) / 2

    batch = nca.make_batch(anchors, neighbours, targets.astype(float), classes)
    slopes = nca.gradient(points, squares, classes, batch)
    nudge = 1e-6 * np.sign(slopes).astype(float)
    assert (slopes * nudge).sum() == pytest.approx((loss(points + nudge) - loss(points - nudge)) / 2, rel=0.03)


def test_the_ramps_standardise_a_column_and_carry_gradients_back(random):
    values = np.column_stack([random.lognormal(size=200), random.integers(3, size=200)])
    basis = fit_basis(Dataset(values, (0, 3), np.zeros(200), 0), np.arange(2))
    places, pull = basis.locate(values), random.normal(size=(200, 16)).astype(np.float32)
    points = basis.transform(places, basis.linear)
    np.testing.assert_allclose(points[:, 0], (values[:, 0] - values[:, 0].min()) / values[:, 0].std(), atol=1e-5)
    np.testing.assert_array_equal(points[:, 1:4], values[:, 1:] == np.arange(3))
    expected = (basis.design(places) * pull[:, basis.coordinate_of_ramp()]).sum(axis=0)
    np.testing.assert_allclose(basis.backward(places, pull), expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 7, 48])
def test_the_kernel_solves_the_kriging_system(count, random):
    points, weight, votes = (
        random.normal(size=(count, 5)).astype(np.float32),
        1 + random.random(count),
        random.dirichlet(np.ones(count)),
    )
    distances = np.abs(points).sum(axis=1).astype(float)
    unit, system = np.average(distances, weights=weight), np.ones((count + 1, count + 1))
    system[:-1, :-1] = kriging.covariance(np.abs(points[:, None] - points).sum(axis=2) / unit) + np.diag(0.1 / weight)
    system[-1, -1] = 0
    expected = np.linalg.solve(system, np.append(kriging.covariance(distances / unit) + 0.1 * votes / weight, 1))[:-1]
    systems = kriging.LocalSystems(np.array([0, count]), np.arange(count), distances, weight, votes)
    np.testing.assert_allclose(kriging.coefficients(points, False, systems, np.array([0.1]), 1)[0], expected, atol=1e-5)


def test_descent_finds_the_least_squares_solution(random):
    A, b = random.normal(size=(50, 8)) * np.arange(1, 9), random.normal(size=50)
    found = minimise(lambda x: (((A @ x - b) ** 2).sum(), 2 * A.T @ (A @ x - b)), 8, 60)
    np.testing.assert_allclose(found, np.linalg.lstsq(A, b)[0], atol=2e-3)


def test_compacted_points_keep_their_distances(random):
    points = (100 + random.normal(size=(30, 400))).astype(np.float32)
    assert kriging.compacted(points).shape == (30, 30)
    np.testing.assert_allclose(pdist(kriging.compacted(points)), pdist(points), rtol=1e-5)
