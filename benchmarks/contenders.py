"""Each library, with the settings worth trying on a problem.

A setting is a function that fits, and returns a function that answers queries with each one's row numbers. The
likeliest setting comes last and runs first, so that a pilot run can rule the others out.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import scipy.sparse

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TREE_COLUMNS = 64  # beyond this, the peers' trees are far behind their scans


def _nearkin(problem, rows, method="auto"):
    import nearkin

    if problem.question == "density":
        from nearkin.neighbors import KernelDensity

        return KernelDensity(bandwidth=problem.radius).fit(rows).score_samples
    given = nearkin.Bits if problem.packed else lambda array: array
    index = nearkin.Index(given(rows), problem.metric, method, box=problem.box)

    def answer(queries):
        if problem.question == "pairs":
            return index.pairs(problem.radius)
        if problem.question == "count":
            return index.count(queries, problem.radius)
        if problem.radius:
            return index.within(queries, problem.radius)[:2]
        if queries is rows:
            return index.query(None, problem.k - 1)[1]
        among = None if problem.mask is None else problem.mask[: len(index)]
        if problem.keys:
            among = nearkin.Same(problem.keys[0][: len(index)], problem.keys[1][: len(queries)])
        return index.query(given(queries), problem.k, among=among)[1]

    return answer


def nearkin_settings(problem):
    return {"default": _nearkin}


def forced_settings(problem):
    methods = ("tree", "scan")[:: 1 if problem.rows.shape[1] > 8 else -1]
    return {method: partial(_nearkin, method=method) for method in methods}


def _on_copies(setting, problem, rows):
    """Serves a filter by copying the rows that it keeps, which suits most libraries best."""

    def among(kept, queries):
        found = setting(problem._replace(mask=None, keys=None, k=min(problem.k, len(kept))), rows[kept])(queries)
        return kept[found]

    def by_key(queries):
        found, sides = np.full((len(queries), problem.k), -1), []
        for keys in problem.keys[0][: len(rows)], problem.keys[1][: len(queries)]:
            sizes = np.bincount(keys, minlength=problem.keys[0].max() + 1)
            sides.append(np.split(np.argsort(keys), sizes.cumsum()[:-1]))
        for kept, asking in zip(*sides, strict=True):
            if len(kept) and len(asking):
                found[asking, : len(kept)] = among(kept, queries[asking])
        return found

    return by_key if problem.keys else partial(among, np.flatnonzero(problem.mask[: len(rows)]))


def _filtering(settings, problem):
    return {name: partial(_on_copies, each) for name, each in settings.items()} if problem.filtered else settings


def _estimator(kind, algorithm, problem, rows):
    model = kind(n_neighbors=problem.k, algorithm=algorithm, metric=problem.metric, n_jobs=-1).fit(rows)
    if problem.radius:
        return lambda queries: model.radius_neighbors(queries, problem.radius)[1]
    return lambda queries: model.kneighbors(queries)[1]


def _algorithms(kind, problem):
    if not problem.plain or problem.metric == "inner_product":
        return {}
    wide = problem.rows.shape[1] > TREE_COLUMNS or problem.filtered
    trees = ["kd_tree"] if problem.metric in ("euclidean", "manhattan") and not wide else []
    names = [*trees, "brute"][:: 1 if problem.rows.shape[1] > 8 else -1]
    names = ["ball_tree"] if problem.metric == "haversine" else names
    return _filtering({name: partial(_estimator, kind, name) for name in names}, problem)


def _unpacking(setting, problem, rows):
    answer = setting(problem, np.unpackbits(rows, axis=1).view(bool))
    return lambda queries: answer(np.unpackbits(queries, axis=1).view(bool))


def _in_threads(answer, queries):
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(answer, np.array_split(queries, CORES))))


def sklearn_settings(problem):
    from sklearn.neighbors import KDTree, KernelDensity, NearestNeighbors

    def count(problem, rows):
        return partial(_in_threads, partial(KDTree(rows).query_radius, r=problem.radius, count_only=True))

    def density(rtol, problem, rows):
        return KernelDensity(bandwidth=problem.radius, rtol=rtol, breadth_first=False).fit(rows).score_samples

    if problem.question == "count":
        return {"kd_tree": count}
    if problem.question == "density":
        return {f"rtol {rtol}": partial(density, rtol) for rtol in (0, 1e-8)}
    settings = _algorithms(NearestNeighbors, problem)
    return {name: partial(_unpacking, each) for name, each in settings.items()} if problem.packed else settings


def intelex_settings(problem):
    from sklearnex.neighbors import NearestNeighbors

    own = problem.metric in ("euclidean", "manhattan", "cosine", "haversine")
    return _algorithms(NearestNeighbors, problem) if own else {}


def faiss_settings(problem):
    import faiss

    kinds = {
        "euclidean": faiss.METRIC_L2,
        "manhattan": faiss.METRIC_L1,
        "cosine": faiss.METRIC_INNER_PRODUCT,
        "inner_product": faiss.METRIC_INNER_PRODUCT,
        "braycurtis": faiss.METRIC_BrayCurtis,
        "canberra": faiss.METRIC_Canberra,
        "nan_euclidean": faiss.METRIC_NaNEuclidean,
    }

    def prepare(data):
        if problem.metric != "cosine":
            return np.ascontiguousarray(data, np.float32)
        faiss.normalize_L2(data := np.array(data, np.float32))
        return data

    def flat(threshold, problem, rows):
        faiss.cvar.distance_compute_blas_threshold = threshold
        index = faiss.IndexFlat(rows.shape[1], kinds[problem.metric])
        index.add(prepare(rows))

        def within(queries):
            offsets, _, found = index.range_search(prepare(queries), problem.radius**2)
            return offsets.astype(np.int64), found

        def nearest(queries):
            if problem.mask is None:
                return index.search(prepare(queries), problem.k)[1]
            selector = faiss.IDSelectorBitmap(np.packbits(problem.mask, bitorder="little"))
            return index.search(prepare(queries), problem.k, params=faiss.SearchParameters(sel=selector))[1]

        return within if problem.radius else nearest

    def binary(heap, problem, rows):
        index = faiss.IndexBinaryFlat(8 * rows.shape[1])
        index.use_heap = heap
        index.add(rows)
        return lambda queries: index.search(queries, problem.k)[1]

    if problem.metric == "hamming":
        return {"counting": partial(binary, False), "heap": partial(binary, True)}
    if problem.metric not in kinds or not problem.plain or scipy.sparse.issparse(problem.rows):
        return {}
    settings = _filtering({"BLAS": partial(flat, 1), "no BLAS": partial(flat, 2**31 - 1)}, problem)
    return settings if problem.mask is None else {"selector": partial(flat, 1), **settings}


def usearch_settings(problem):
    from usearch.index import MetricKind, search

    def exact(problem, rows):
        return lambda queries: search(rows, queries, problem.k, kind, exact=True, threads=CORES).keys

    small = problem.rows.dtype == np.float16 and MetricKind.L2sq
    kind = {"hamming": MetricKind.Hamming, "jaccard": MetricKind.Tanimoto}.get(problem.metric, small)
    return {"exact": exact} if kind else {}


def pynndescent_settings(problem):
    """It is approximate, and only for the graph of many columns."""

    def descend(problem, rows):
        from pynndescent import NNDescent

        return lambda _: NNDescent(rows, n_neighbors=problem.k, n_jobs=-1, low_memory=False).neighbor_graph[0]

    return {"default": descend} if problem.queries is None and problem.rows.shape[1] > 8 else {}


def _suits_tree(problem, *metrics):
    return problem.metric in metrics and problem.rows.shape[1] <= TREE_COLUMNS and not problem.filtered


def scipy_settings(problem):
    from scipy.spatial import cKDTree

    def tree(leaf, problem, rows):
        index = cKDTree(rows, leaf, balanced_tree=False, compact_nodes=False, boxsize=problem.box)
        p = 1 if problem.metric == "manhattan" else 2
        if problem.question == "pairs":
            return lambda _: index.query_pairs(problem.radius, output_type="ndarray")
        if problem.radius:
            count = problem.question == "count"
            return lambda queries: index.query_ball_point(queries, problem.radius, p, workers=-1, return_length=count)
        return lambda queries: index.query(queries, problem.k, p=p, workers=-1)[1]

    suits = _suits_tree(problem, "euclidean", "manhattan") and problem.question != "density"
    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if suits}


def pykdtree_settings(problem):
    from pykdtree.kdtree import KDTree

    def tree(leaf, problem, rows):
        index = KDTree(rows, leaf)
        return lambda queries: index.query(queries, problem.k)[1]

    suits = _suits_tree(problem, "euclidean") and problem.plain and not problem.radius
    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if suits}


def nanoflann_settings(problem):
    from pynanoflann import KDTree

    def tree(leaf, problem, rows):
        index = KDTree(problem.k, leaf_size=leaf, metric="l1" if problem.metric == "manhattan" else "l2")
        index.fit(rows)
        if problem.radius:
            return lambda queries: index.radius_neighbors(queries, problem.radius, n_jobs=CORES)[1]
        return lambda queries: index.kneighbors(queries, n_jobs=CORES)[1]

    suits = _suits_tree(problem, "euclidean", "manhattan") and problem.plain
    return {f"leaf {leaf}": partial(tree, leaf) for leaf in (16, 64) if suits}


PEERS = {
    "pynndescent": pynndescent_settings,
    "scikit-learn": sklearn_settings,
    "intelex": intelex_settings,
    "FAISS": faiss_settings,
    "cKDTree": scipy_settings,
    "pykdtree": pykdtree_settings,
    "nanoflann": nanoflann_settings,
    "USearch": usearch_settings,
}
CONTENDERS = {"nearkin": nearkin_settings, "nearkin, forced": forced_settings, **PEERS}
