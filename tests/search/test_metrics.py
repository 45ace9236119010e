import numpy as np
import pytest
import scipy.sparse
from awkward import assert_same, make, unfiltered
from processes import run
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

from nearkin import Index, InputError

pytestmark = pytest.mark.slow
WIDTH = 11
WEIGHTS = np.arange(WIDTH) / 3
FORM = np.linalg.inv(np.cov(np.random.default_rng(1).normal(size=(WIDTH, 30))))
NUMERIC = [
    *((name, {}) for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]),
    *((name, {}) for name in ["hamming", "canberra", "braycurtis"]),
    *(("minkowski", {"p": p}) for p in [0.5, 1.1, 2.2, 3, 40]),
    *(("minkowski", {"p": p, "w": WEIGHTS}) for p in [1, 2, 3, np.inf]),
    *((name, {"w": WEIGHTS}) for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"]),
    *((name, {"w": WEIGHTS}) for name in ["correlation", "hamming", "canberra", "braycurtis"]),
    ("seuclidean", {"V": WEIGHTS + 1}),
    ("mahalanobis", {"VI": FORM}),
]
BOOLEAN = "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"


def assert_matches(index, Q, expected):
    distances, rows = unfiltered(index, Q)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), rtol=1e-11, atol=1e-14)
    assert_same(index.query(Q, 6), (distances[:, :6], rows[:, :6]))


@pytest.mark.parametrize(("metric", "parameters"), NUMERIC)
def test_metrics_equal_scipys(metric, parameters, random):
    X, Q = np.split(random.normal(size=(620, WIDTH)).round(1), [600])
    for method in "tree", "scan":
        assert_matches(Index(X, metric, method, **parameters), Q, cdist(Q, X, metric, **parameters))
    assert not Index(X, metric, **parameters).query(X.copy(), 1)[0].any()


@pytest.mark.parametrize("metric", BOOLEAN)
def test_boolean_metrics_equal_scipys(metric, random):
    X, Q = np.split(random.random((320, 21)) < 0.4, [300])
    assert_matches(Index(X, metric), Q, cdist(Q, X, metric))
    weights = random.random(21)
    assert_matches(Index(X, metric, w=weights), Q, cdist(Q, X, metric, w=weights))


@pytest.mark.parametrize("kind", ["offset", "mixed scales", "heavy tails", "one ulp apart", "far queries", "ties"])
@pytest.mark.parametrize("parameters", [{"p": 3}, {"p": 0.7}, {"p": 2, "w": [0, 0.3, 7e5]}, {"VI": FORM[:3, :3]}])
def test_stand_in_norms_drop_no_row(kind, parameters):
    X, Q = make(kind, 4000, 3)
    for method in "tree", "scan":
        index = Index(X, "mahalanobis" if "VI" in parameters else "minkowski", method, **parameters)
        distances, rows = unfiltered(index, Q)
        assert_same(index.query(Q, 9), (distances[:, :9], rows[:, :9]))
        assert_same([index.within(Q[7:8], distances[7, 8]).rows], [rows[7, distances[7] <= distances[7, 8]]])


def test_variances_are_estimated_from_the_rows(random):
    X = random.normal(size=(200, 3)) * [1, 1e-6, 1e6]
    assert_matches(Index(X, "seuclidean"), X[:5] + 1e-7, cdist(X[:5] + 1e-7, X, "seuclidean", V=X.var(axis=0, ddof=1)))
    assert_matches(Index(X, "mahalanobis"), X[:5], cdist(X[:5], X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))))


@pytest.mark.parametrize("spread", [1, 1e-7])
def test_haversine_works_across_the_date_line_and_at_the_poles(spread, random):
    points = np.column_stack(
        [random.uniform(-1, 1, 2020) * np.pi / 2 * spread, np.pi + random.uniform(-3, 3, 2020) * spread]
    )
    points[::2, 1] -= 2 * np.pi
    points[:40, 0] = np.pi / 2
    for method in "tree", "scan":
        assert_matches(
            Index(points[20:], "haversine", method), points[:40], haversine_distances(points[:40], points[20:])
        )


def test_nan_euclidean_puts_rows_with_no_shared_column_last(random):
    X, Q = np.split(np.where(random.random((220, 4)) < 0.4, np.nan, random.normal(size=(220, 4))), [200])
    assert_matches(Index(X, "nan_euclidean"), Q, np.nan_to_num(nan_euclidean_distances(Q, X), nan=np.inf))


def test_a_row_with_no_direction_is_at_one_from_all_others(random):
    X = np.vstack([random.normal(size=(300, 4)), np.zeros((1, 4))])
    for rows in X, scipy.sparse.csr_array(X):
        assert_same(Index(rows, "cosine").query(np.zeros((1, 4)), 3), ([[0, 1, 1]], [[300, 0, 1]]))
    assert Index(X, "correlation").query(np.full((1, 4), 0.1), 1)[1] == 300


def test_a_sum_that_overflows_ends_with_an_answer():
    code = """
        import numpy as np, nearkin
        index = nearkin.Index([[1e299, 1e299], [0, 0], [1e290, 0]], "mahalanobis", VI=1e20 * np.array([[2, 1], [1, 2]]))
        print(*(f"{value:.4g}" for found in index.query([[0, 0]], 3) for value in found[0]))
    """
    assert run(code) == "0 1.414e+300 inf 1 2 0"


@pytest.mark.parametrize("method", ["tree", "scan"])
def test_rows_whose_map_overflows_are_still_found(method, random):
    X = np.vstack([random.normal(size=(500, 2)), random.normal(1e299, 1e297, (50, 2))])
    index = Index(X, "mahalanobis", method, VI=1e20 * np.array([[2, 1], [1, 2]]))
    distances, rows = unfiltered(index, X[490:])
    assert_same(index.query(X[490:], 4), (distances[:, :4], rows[:, :4]))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_function_gets_the_rows_own_type(form):
    shared = Index(form([[True, False], [True, True], [False, False]]), lambda a, b: 2 - (a & b).sum())
    assert shared.query(form([[True, True]]), 3)[1].tolist() == [[1, 0, 2]]
    hashes = Index(form([[2**62 + 1], [2**62 + 6]]), lambda a, b: np.bitwise_count(a ^ b).sum())
    assert_same(hashes.query(form([[2**62 + 7]]), 2), ([[1, 2]], [[1, 0]]))


def test_a_function_gets_its_parameters(random):
    X = random.normal(size=(300, 2))
    index = Index(X, lambda a, b, power: np.abs(a - b).sum() ** power, power=2)
    assert_matches(index, X[:4], cdist(X[:4], X, "cityblock") ** 2)


@pytest.mark.parametrize(("metric", "parameters"), [*NUMERIC[:10], NUMERIC[-2], ("jaccard", {}), ("russellrao", {})])
def test_sparse_rows_give_the_dense_answer_bit_for_bit(metric, parameters, random):
    data = random.normal(size=(1520, WIDTH)).round(1) * (random.random((1520, WIDTH)) < 0.25)
    X, Q = np.split(data, [1500])
    dense, sparse = Index(X, metric, **parameters), Index(scipy.sparse.coo_array(X[:900]), metric, **parameters)
    sparse.add(scipy.sparse.csc_matrix(X[900:]))
    assert_same(sparse.query(scipy.sparse.csr_array(Q), 7), dense.query(Q, 7))
    assert_same(sparse.within(Q, 0.4), dense.within(scipy.sparse.csr_array(Q), 0.4))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", ["offset", "all magnitudes", "heavy tails", "one ulp apart", "far queries", "tiny"])
def test_the_sparse_filter_drops_no_row(kind, metric):
    X, Q = (values * (np.arange(40) % 3 == np.arange(len(values))[:, None] % 3) for values in make(kind, 1500, 40))
    distances, rows = unfiltered(Index(X, metric), Q)
    assert_same(Index(scipy.sparse.csr_array(X), metric).query(Q, 5), (distances[:, :5], rows[:, :5]))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", ["normal", "ties", "all magnitudes", "one ulp apart", "tiny", "huge"])
def test_rows_that_share_no_column_keep_their_places(kind, metric, random):
    X, Q = (values * (random.random(values.shape) < 0.01) for values in make(kind, 600, 300))
    distances, rows = unfiltered(Index(X, metric), Q)
    index, radii = Index(scipy.sparse.csr_array(X), metric), distances[:, 30]
    assert_same(index.query(Q, 40), (distances[:, :40], rows[:, :40]))
    assert_same([index.within(Q, radii).rows], [rows[distances <= radii[:, None]]])


def test_sparse_rows_stay_sparse():
    X = scipy.sparse.csr_array(
        (np.arange(1.0, 20_001), (np.arange(20_000), np.arange(20_000) * 97)), (20_000, 2_000_000)
    )
    assert_same(Index(X).query(X[[2]], 2), ([[0, np.sqrt(10)]], [[2, 0]]))  # 320 GB if made dense


@pytest.mark.parametrize(
    ("metric", "parameters", "message"),
    [
        ("euclidian", {}, "Did you mean 'euclidean'"),
        ("cosine", {"p": 3}, "no parameter 'p'"),
        ("minkowski", {"p": 0}, "greater than 0"),
        ("minkowski", {"w": [1, -1, 1]}, "negative"),
        ("minkowski", {"p": 0.1, "w": [1e40, 1, 1]}, "too large"),
        ("hamming", {"w": [0, 0, 0]}, "above 0"),
        ("minkowski", {"w": [1]}, r"shape \(3,\)"),
        ("seuclidean", {"V": [1, 0, 1]}, "column 1"),
        ("mahalanobis", {"VI": -np.eye(3)}, "inverse of a covariance"),
        ("haversine", {}, "2 columns"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(metric, parameters, message):
    with pytest.raises(InputError, match=message):
        Index(np.eye(3), metric, **parameters)
