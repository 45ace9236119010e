"""Takes one prediction apart: which rows voted, and how each was adjusted, feature by feature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.learn import kriging
from nearkin.learn.dataset import moments
from nearkin.learn.ensemble import BaseLearner, ComponentKNN, Predictor
from nearkin.search.hits import ranges, row_indices
from nearkin.vote.neighbourhoods import Neighbourhoods
from nearkin.vote.weights import weigh

_PERMUTED_CELLS, _PERMUTED_ROWS = 8000, (16, 400)


class Attribution(NamedTuple):
    """The score is `shares @ (outcomes + adjustments.sum(axis=1))`. Rows come in order of share, then of distance."""

    rows: Array
    shares: Array
    distances: Array  # in the main embedding, and never squared
    outcomes: Array
    adjustments: Array  # (rows, features)
    differences: Array  # (rows, features), in the main embedding


def _learner_parts(
    predictor: Predictor,
    knn: ComponentKNN,
    found: Neighbourhoods,
    learners: Sequence[BaseLearner],
    query: Array,
    output: int,
) -> list[tuple[Array, Array, Array]]:
    """For each learner: the rows that voted, their shares of the whole prediction, and their adjustments."""
    X, (offsets, members) = predictor.dataset.X, knn.unweighted.members()
    starts, places = ranges(offsets, found.voters)
    rows, hit_of_row = members[places], row_indices(starts)
    sample_weight, outcomes = knn.weighted.weights[rows], predictor.dataset.take(rows).target_matrix()[:, output]
    along = {None: np.zeros((len(rows), X.shape[1]))} | {
        at: np.concatenate([trend.changes(X[rows[some]], query)[:, :, output] for some in batches(len(rows), 256)])
        for at, trend in enumerate(predictor.ensemble.trends)
        if any(learner.trend == at for learner in learners)
    }
    parts = []
    for rule, nugget, trend, weight in learners:
        shares, changes = weigh(found, rule)[hit_of_row] * sample_weight, along[trend]
        shares *= weight / (shares.sum() or 1)
        if nugget:
            residuals = outcomes - (0.0 if trend is None else predictor.trends[trend][rows, output])
            means = np.bincount(hit_of_row, residuals * sample_weight) / np.bincount(hit_of_row, sample_weight)
            system, voters = knn.local_systems(found, rule), X[rows[starts[:-1]]]
            changes = changes + kriging.changes(knn.embedding, system, nugget, voters, query, means)[hit_of_row]
        parts.append((rows[shares > 0], shares[shares > 0], changes[shares > 0]))
    return parts


def attribute(predictor: Predictor, query: Array, searches: Sequence[Neighbourhoods], output: int) -> Attribution:
    """For one row and its searches, and the score of one class (or 0 for a value)."""
    parts = [
        part
        for knn, found, component in zip(predictor.knns, searches, predictor.ensemble.components, strict=True)
        for part in _learner_parts(predictor, knn, found, component.learners, query, output)
    ]
    voters, votes, changes = map(np.concatenate, zip(*parts, strict=True))
    rows, inverse = np.unique(voters, return_inverse=True)
    shares, adjustments = np.bincount(inverse, votes), np.zeros((len(rows), query.shape[1]))
    np.add.at(adjustments, inverse, changes * votes[:, None])
    embedding, voted = predictor.main.embedding, predictor.dataset.take(rows)
    distances = predictor.main.index.distances(embedding.transform(query), rows) ** (0.5 if embedding.squared else 1)
    outcomes, differences = voted.target_matrix()[:, output].astype(float), embedding.differences(voted.X, query)
    order = np.lexsort((distances, -shares.round(12)))
    columns = rows, shares, distances, outcomes, adjustments / shares[:, None], differences
    return Attribution(*(column[order] for column in columns))


def permutation_importance(predictor: Predictor, sources: Array) -> Array:
    """Each source's share of the change in the scores when its features alone are swapped for another row's."""
    X, changes = predictor.dataset.X, np.zeros(sources.max() + 1)
    rows = np.arange(min(len(X), np.clip(_PERMUTED_CELLS // len(changes), *_PERMUTED_ROWS)))
    if len(rows) < 2:
        return changes
    before, unit = predictor.predict_all(X[rows], rows).scores, moments(predictor.dataset.y)[1]
    for source in np.unique(sources[np.concatenate([knn.embedding.features for knn in predictor.knns])]):
        swapped = np.where(sources == source, np.roll(X[rows], len(rows) // 2, axis=0), X[rows])
        changes[source] = np.nansum(np.square((predictor.predict_all(swapped, rows).scores - before) / unit))
    shares: Array = np.sqrt(changes) / (np.sqrt(changes).sum() or 1)
    return shares
