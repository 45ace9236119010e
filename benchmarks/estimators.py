"""`nearkin.neighbors` against scikit-learn's classes, which get all cores where that helps them."""

import time
import timeit
import tracemalloc
from statistics import geometric_mean

import numpy as np
import sklearn.impute
import sklearn.neighbors
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

from benchmarks.machine import finish, hardware, table
from nearkin import neighbors

random = np.random.default_rng(0)


def best_time(call, patience=1.0):
    times, begun = [], time.perf_counter()
    while len(times) < 2 or (len(times) < 300 and time.perf_counter() - begun < patience):
        times.append(timeit.timeit(call, number=1))
        if times[0] > 3 * patience:
            break
    return min(times)


def labelled(X, queries, classes=5):
    y = X[:, 0] + random.normal(size=len(X))
    return X[queries:], np.argsort(np.argsort(y))[queries:] * classes // len(X) if classes else y[queries:], X[:queries]


def clustered(count, width):
    return random.normal(size=(100, width))[random.integers(100, size=count)] + 0.3 * random.normal(size=(count, width))


def predicting(name, data, algorithms=("auto",), **settings):
    X, y, Q = data
    ours, theirs = getattr(neighbors, name), getattr(sklearn.neighbors, name)
    rivals = [
        theirs(**settings, algorithm=algorithm, n_jobs=jobs)
        for algorithm in algorithms
        for jobs in ([-1] if len(X) > 5000 else [None, -1])
    ]
    return lambda: ours(**settings).fit(X, y).predict(Q), [
        lambda rival=rival: rival.fit(X, y).predict(Q) for rival in rivals
    ]


def cases():
    """Each case's name, whether it is a large fit + predict, our call, and scikit-learn's candidates."""
    classifier, regressor, both = "KNeighborsClassifier", "KNeighborsRegressor", ("kd_tree", "brute")
    yield "Classify, 500k x 3", True, *predicting(classifier, labelled(random.normal(size=(600_000, 3)), 100_000))
    yield (
        "Regress by distance, 150k x 7",
        True,
        *predicting(regressor, labelled(random.normal(size=(170_000, 7)), 20_000, 0), weights="distance"),
    )
    yield "Classify, clustered 200k x 20", True, *predicting(classifier, labelled(clustered(205_000, 20), 5000), both)
    yield "Classify, 80k x 50", True, *predicting(classifier, labelled(random.normal(size=(85_000, 50)), 5000))
    yield (
        "Classify by cosine, 40k x 256",
        True,
        *predicting(classifier, labelled(clustered(42_000, 256).astype(np.float32), 2000), metric="cosine"),
    )
    yield (
        "Regress by Manhattan, 50k x 24",
        True,
        *predicting(regressor, labelled(random.normal(size=(53_000, 24)), 3000, 0), p=1),
    )
    yield (
        "Classify by radius, 200k x 3",
        True,
        *predicting("RadiusNeighborsClassifier", labelled(random.random((230_000, 3)), 30_000), radius=0.035),
    )
    yield "Classify iris", False, *predicting(classifier, (*load_iris(return_X_y=True), load_iris().data))
    yield (
        "Classify, binary 50k x 4",
        False,
        *predicting(classifier, labelled(random.integers(2, size=(55_000, 4)), 5000), both),
    )
    yield (
        "Classify, binary 30k x 24",
        False,
        *predicting(classifier, labelled(random.integers(2, size=(35_000, 24)), 5000)),
    )
    X, y, row = labelled(random.normal(size=(10_001, 4)), 1)
    ours, theirs = (home.KNeighborsClassifier().fit(X, y) for home in (neighbors, sklearn.neighbors))
    yield "Predict one row, 10k x 4", False, lambda: ours.predict(row), [lambda: theirs.predict(row)]
    X, y, _ = labelled(random.normal(size=(10_000, 10)), 0)
    grid = GridSearchCV(
        sklearn.neighbors.KNeighborsClassifier(algorithm="brute"), {"n_neighbors": range(1, 31)}, n_jobs=-1
    )
    yield (
        "Choose among 30 k, 10k x 10",
        False,
        lambda: neighbors.KNeighborsClassifierCV(weights=["uniform"]).fit(X, y),
        [lambda: grid.fit(X, y)],
    )
    X = np.where(random.random((10_000, 8)) < 0.1, np.nan, random.normal(size=(10_000, 8)))
    yield (
        "Impute 10k x 8 (0.6 MB)",
        False,
        lambda: neighbors.KNNImputer().fit_transform(X),
        [lambda: sklearn.impute.KNNImputer().fit_transform(X)],
    )
    X = clustered(40_000, 12)
    rivals = [
        lambda algorithm=algorithm: sklearn.neighbors.LocalOutlierFactor(algorithm=algorithm, n_jobs=-1).fit(X)
        for algorithm in both
    ]
    yield "Outlier factors, 40k x 12 (3.8 MB)", False, lambda: neighbors.LocalOutlierFactor().fit(X), rivals


def peak(call):
    tracemalloc.start()
    call()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{size / 1e6:.0f}"


def main():
    rows, leads = [], []
    for name, large, ours, rivals in cases():
        ours()
        mine, theirs = best_time(ours), min(map(best_time, rivals))
        leads += [theirs / mine] * large
        rows.append(
            [
                name,
                f"{mine * 1e3:.3g}",
                f"{theirs * 1e3:.4g}",
                f"{theirs / mine:.1f}x",
                f"{peak(ours)} / {peak(rivals[0])}" if "MB" in name else "",
            ]
        )
        print(*rows[-1], sep=" | ", flush=True)
    text = f"Geometric mean of the first {len(leads)} cases: **{geometric_mean(leads):.0f}x**, on {hardware()}.\n\n"
    finish(
        "estimators", text + table(["Case", "nearkin, ms", "scikit-learn, ms", "Lead", "Peak MB, ours / theirs"], rows)
    )


if __name__ == "__main__":
    main()
