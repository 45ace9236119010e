"""Greedy ensemble selection with replacement: adds, one at a time, whichever candidate helps most on held-out rows."""

from collections.abc import Sequence

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.vote.tuning import best

_PICKS = 8
_MOST_EMBEDDINGS = 2
_SHARPNESS = np.array([1, 1.5, 2.2, 3.3], np.float32)


def select_ensemble(scores: Sequence[Array], embeddings: Array, held_out: Dataset) -> Array:
    """Each candidate's weight, from its scores on the held-out rows and the number of its embedding.

    Earlier ones win ties.
    """
    sample_weight, counts = held_out.sample_weight().astype(np.float32), np.zeros(len(scores))
    mean, unit = (0.0, 1.0) if held_out.n_classes else moments(held_out.y)
    table = np.array([((score - mean) / unit).T for score in scores], np.float32)
    truth = (
        held_out.target_matrix().T
        if held_out.n_classes
        else ((held_out.target_matrix().T - mean) / unit).astype(np.float32)
    )
    if held_out.n_classes:
        right, table = (table * truth).sum(axis=1), np.where(truth, np.float32(-9), table)
    for picks in range(1, _PICKS + 1):
        chosen = counts.astype(np.float32)
        sums = table + np.einsum("m,mcq->cq", chosen, table)
        if held_out.n_classes:
            # Only the winner counts, so the loss is a squared hinge on its margin, at whichever sharpness suits best.
            margins = (right + np.einsum("m,mq->q", chosen, right) - sums.max(axis=1)) / picks
            losses = np.min(
                [(np.square((1 - sharp * margins).clip(0, 2)) * sample_weight).sum(axis=1) for sharp in _SHARPNESS],
                axis=0,
            )
        else:
            losses = np.square(sums[:, 0] / picks - truth[0]).sum(axis=1)
        used = np.unique(embeddings[counts > 0])
        allowed = np.flatnonzero(np.isin(embeddings, used) | (len(used) < _MOST_EMBEDDINGS))
        counts[allowed[best(losses[allowed])]] += 1
    return counts / _PICKS
