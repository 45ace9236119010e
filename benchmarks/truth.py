"""The right answers to a sample of a problem's queries, by a float64 brute force."""

import numpy as np
import scipy.sparse


def _distances(problem, query, rows):
    from scipy.spatial.distance import cdist  # not in each contender's process, which only checks answers
    from sklearn.metrics import pairwise_distances

    if problem.packed:
        different = np.bitwise_count(rows ^ query).sum(axis=1)
        return different if problem.metric == "hamming" else different / np.bitwise_count(rows | query).sum(axis=1)
    if problem.box:
        return np.linalg.norm(np.minimum(gaps := np.abs(rows - query), problem.box - gaps), axis=1)
    if problem.metric == "inner_product":
        return -(rows @ query[0])
    if scipy.sparse.issparse(rows) or problem.metric in ("haversine", "nan_euclidean"):
        return pairwise_distances(query, rows, metric=problem.metric)[0]
    return cdist(query, rows, problem.metric.replace("manhattan", "cityblock"))[0]


def truth_for(problem):
    """For each query, the rows that must be found and those that may be, or else its log density."""
    kind = np.uint8 if problem.packed else np.float64
    rows, truth = problem.rows.astype(kind), {}
    queries = rows if problem.queries is None else problem.queries.astype(kind)
    for query in np.linspace(0, queries.shape[0] - 1, 100, dtype=int).tolist():
        distances = _distances(problem, queries[query : query + 1], rows)
        if problem.question == "density":
            volume = len(rows) * (2 * np.pi * problem.radius**2) ** (rows.shape[1] / 2)
            truth[query] = np.logaddexp.reduce(-((distances / problem.radius) ** 2) / 2) - np.log(volume)
            continue
        if problem.filtered:
            allowed = problem.keys[0] == problem.keys[1][query] if problem.keys else problem.mask
            distances = np.where(allowed, distances, np.inf)
        edge = problem.radius or np.partition(distances, problem.k - 1)[problem.k - 1]
        inside = distances < edge - 1e-9 * abs(edge), distances <= edge + 1e-9 * abs(edge)
        truth[query] = tuple(set(np.flatnonzero(mask).tolist()) for mask in inside)
    return truth


def _is_right(problem, found, query, truth):
    if problem.question == "density":
        return abs(found[query] - truth) < 1e-6
    surely, allowed = truth
    if problem.question == "count":
        return len(surely) <= found[query] <= len(allowed)
    if problem.question == "pairs":
        rows = found[(found[:, 0] == query) | (found[:, 1] == query)].ravel()
    else:
        rows = found[1][found[0][query] : found[0][query + 1]] if isinstance(found, tuple) else found[query]
    rows = {*np.atleast_1d(rows).tolist(), *([query] if problem.queries is None else [])}
    return surely <= rows <= allowed and (bool(problem.radius) or len(rows) == problem.k)


def wrong_share(problem, found, truth):
    """The share of the checked queries whose answers are not exact."""
    return sum(not _is_right(problem, found, *checked) for checked in truth.items()) / len(truth)
