"""Each library, with the settings worth trying on a problem.

A setting is a function that fits, and returns a function that answers queries with each one's row numbers. The
likeliest setting comes last and runs first, so that a pilot run can rule the others out.
"""

import os
from functools import partial

import numpy as np
import scipy.sparse

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TREE_COLUMNS = 64  # beyond this, the peers' trees are far behind their scans


def _nearkin(problem, rows, method="auto"):
    import nearkin

    index = nearkin.Index(rows, problem.metric, method)

    def answer(queries):
        if problem.radius:
            return index.within(queries, problem.radius)[:2]
        return index.query(None, problem.k - 1)[1] if queries is rows else index.query(queries, problem.k)[1]

    return answer


def nearkin_settings(problem):
    return {"default": _nearkin}


def forced_settings(problem):
    return {
        method: partial(_nearkin, method=method)
        for method in ("tree", "scan")[:: 1 if problem.rows.shape[1] > 8 else -1]
    }


def _estimator(kind, algorithm, problem, rows):
    model = kind(n_neighbors=problem.k, algorithm=algorithm, metric=problem.metric, n_jobs=-1).fit(rows)
    if problem.radius:
        return lambda queries: model.radius_neighbors(queries, problem.radius)[1]
    return lambda queries: model.kneighbors(queries)[1]


def _algorithms(kind, problem):
    trees = [] if problem.metric == "cosine" or problem.rows.shape[1] > TREE_COLUMNS else ["kd_tree"]
    names = (
        ["ball_tree"] if problem.metric == "haversine" else [*trees, "brute"][:: 1 if problem.rows.shape[1] > 8 else -1]
    )
    return {name: partial(_estimator, kind, name) for name in names}


def sklearn_settings(problem):
    from sklearn.neighbors import NearestNeighbors

    return _algorithms(NearestNeighbors, problem)


def intelex_settings(problem):
    from sklearnex.neighbors import NearestNeighbors

    return _algorithms(NearestNeighbors, problem)


def faiss_settings(problem):
    import faiss

    def flat(problem, rows):
        def prepare(data):
            if problem.metric != "cosine":
                return np.ascontiguousarray(data, np.float32)
            faiss.normalize_L2(data := np.array(data, np.float32))
            return data

        kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
        index = faiss.IndexFlat(rows.shape[1], kinds[problem.metric])
        index.add(prepare(rows))

        def within(queries):
            offsets, _, found = index.range_search(prepare(queries), problem.radius**2)
            return offsets.astype(np.int64), found

        return within if problem.radius else lambda queries: index.search(prepare(queries), problem.k)[1]

    def with_threshold(threshold, problem, rows):
        faiss.cvar.distance_compute_blas_threshold = threshold
        return flat(problem, rows)

    if problem.metric == "haversine" or scipy.sparse.issparse(problem.rows):
        return {}
    return {"BLAS": partial(with_threshold, 1), "no BLAS": partial(with_threshold, 2**31 - 1)}


def _suits_tree(problem, *metrics):
    return problem.metric in metrics and problem.rows.shape[1] <= TREE_COLUMNS


def scipy_settings(problem):
    from scipy.spatial import cKDTree

    def tree(leaf, problem, rows):
        index = cKDTree(rows, leaf, balanced_tree=False, compact_nodes=False)
        p = 1 if problem.metric == "manhattan" else 2
        if problem.radius:
            return lambda queries: index.query_ball_point(queries, problem.radius, p, workers=-1)
        return lambda queries: index.query(queries, problem.k, p=p, workers=-1)[1]

    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if _suits_tree(problem, "euclidean", "manhattan")}


def pykdtree_settings(problem):
    from pykdtree.kdtree import KDTree

    def tree(leaf, problem, rows):
        index = KDTree(rows, leaf)
        return lambda queries: index.query(queries, problem.k)[1]

    suits = _suits_tree(problem, "euclidean") and not problem.radius
    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if suits}


def nanoflann_settings(problem):
    from pynanoflann import KDTree

    def tree(leaf, problem, rows):
        index = KDTree(problem.k, leaf_size=leaf, metric="l1" if problem.metric == "manhattan" else "l2")
        index.fit(rows)
        if problem.radius:
            return lambda queries: index.radius_neighbors(queries, problem.radius, n_jobs=CORES)[1]
        return lambda queries: index.kneighbors(queries, n_jobs=CORES)[1]

    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if _suits_tree(problem, "euclidean", "manhattan")}


PEERS = {
    "scikit-learn": sklearn_settings,
    "intelex": intelex_settings,
    "FAISS": faiss_settings,
    "cKDTree": scipy_settings,
    "pykdtree": pykdtree_settings,
    "nanoflann": nanoflann_settings,
}
CONTENDERS = {"nearkin": nearkin_settings, "nearkin, forced": forced_settings, **PEERS}
