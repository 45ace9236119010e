"""Blends ways to vote, by adding one at a time whichever helps most on held-out rows."""

from collections.abc import Sequence

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.examples import Examples, moments
from nearkin.learn.tuning import best

_PICKS = 8
_MOST_SPACES = 2
_SHARPNESS = np.array([1, 1.5, 2.2, 3.3], np.float32)


def blend(scores: Sequence[Array], spaces: Array, held_out: Examples) -> Array:
    """Each candidate's share, from its scores on the held-out rows and the number of its space.

    Earlier ones win ties.
    """
    importance, counts = held_out.importance().astype(np.float32), np.zeros(len(scores))
    mean, unit = (0.0, 1.0) if held_out.classes else moments(held_out.targets)
    table = np.array([((score - mean) / unit).T for score in scores], np.float32)
    truth = held_out.outcomes().T if held_out.classes else ((held_out.outcomes().T - mean) / unit).astype(np.float32)
    if held_out.classes:
        right, table = (table * truth).sum(axis=1), np.where(truth, np.float32(-9), table)
    for picks in range(1, _PICKS + 1):
        chosen = counts.astype(np.float32)
        sums = table + np.einsum("m,mcq->cq", chosen, table)
        if held_out.classes:
            # Only the winner counts, so the loss is a squared hinge on its margin, at whichever sharpness suits best.
            margins = (right + np.einsum("m,mq->q", chosen, right) - sums.max(axis=1)) / picks
            losses = np.min(
                [(np.square((1 - sharp * margins).clip(0, 2)) * importance).sum(axis=1) for sharp in _SHARPNESS], axis=0
            )
        else:
            losses = np.square(sums[:, 0] / picks - truth[0]).sum(axis=1)
        used = np.unique(spaces[counts > 0])
        allowed = np.flatnonzero(np.isin(spaces, used) | (len(used) < _MOST_SPACES))
        counts[allowed[best(losses[allowed])]] += 1
    return counts / _PICKS
