"""Greedy ensemble selection with replacement: adds, one at a time, whichever candidate helps most on held-out rows."""

from collections.abc import Sequence

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.vote.tuning import best

_PICKS = 8
_MOST_EMBEDDINGS = 2
_SEARCH, _SOLVE = 0.006, 0.002  # the share of the loss that one more search, or kriging system, must remove
_SHARPNESS = np.array([1, 1.5, 2.2, 3.3, 5], np.float32)


class Scoreboard:
    """Some candidates' errors on held-out rows, from which those of any blend follow."""

    def __init__(self, scores: Sequence[Array], held_out: Dataset, row_weights: Array) -> None:
        truth, unit = held_out.target_matrix().T, 1.0 if held_out.n_classes else moments(held_out.y)[1]
        self.errors = np.array([(score.T - truth) / unit for score in scores], np.float32)
        self._row_weights = row_weights.astype(np.float32)
        flat = (self.errors * np.sqrt(row_weights)).reshape(len(scores), -1)
        self._products, self._classify = flat @ flat.T, bool(held_out.n_classes)
        if self._classify:
            self._own = (self.errors * truth).sum(axis=1) + 1
            self._others = np.where(truth, np.float32(-9), self.errors)

    def _margins(self, weights: Array, more: float) -> Array:
        weights, gain = weights.astype(np.float32), np.float32(more)
        others = (gain * self._others + np.einsum("m,mcq->cq", weights, self._others)).max(axis=1)
        margins: Array = gain * self._own + np.einsum("m,mq->q", weights, self._own) - others
        return margins

    def fewest_mistakes(self) -> int:
        """Of any one candidate for classes."""
        return int((self._margins(np.zeros(len(self.errors)), 1) <= 0).sum(axis=1).min())

    def losses(self, weights: Array, more: float = 0) -> Array:
        """Of the blend with these weights, once each candidate in turn has gained `more`.

        That is the squared error. For classes, where the answer needs only the right winner, it is the geometric mean
        of that and a squared hinge on the winner's margin, at whichever sharpness suits best.
        """
        across = self._products @ weights
        squares: Array = (weights @ across + 2 * more * across + more**2 * self._products.diagonal()).clip(0)
        if not self._classify:
            return squares
        margins = self._margins(weights, more)
        hinges = np.min(
            [np.square((1 - sharp * margins).clip(0, 2)) @ self._row_weights for sharp in _SHARPNESS], axis=0
        )
        losses: Array = np.sqrt(hinges * squares)
        return losses


def select_ensemble(board: Scoreboard, embeddings: Array, nuggets: Array) -> Array:
    """Each candidate's weight, given the number of its embedding, and its nugget. Earlier ones win ties."""
    counts = np.zeros(len(embeddings))
    same_search = embeddings[:, None] == embeddings
    same_system = same_search & (nuggets[:, None] == nuggets)
    for picks in range(1, _PICKS + 1):
        searched, solved = same_search[counts > 0].any(axis=0), same_system[counts > 0].any(axis=0) | (nuggets == 0)
        losses = board.losses(counts / picks, 1 / picks) * (1 + _SEARCH * ~searched + _SOLVE * ~solved)
        allowed = np.flatnonzero(searched | (len(set(embeddings[counts > 0])) < _MOST_EMBEDDINGS))
        counts[allowed[best(losses[allowed])]] += 1
    return counts / _PICKS
