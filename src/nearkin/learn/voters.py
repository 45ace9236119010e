"""The rows that vote on a fold's test rows."""

from collections.abc import Iterable

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.ensemble import ComponentKNN
from nearkin.learn.holdout import Fold
from nearkin.vote.neighbourhoods import NO_ROWS

_MANY = 40  # times the test rows
_LARGE = 150_000


def voters_of(
    fold: Fold, dataset: Dataset, embeddings: Iterable[Embedding], k: float, threads: int | None
) -> tuple[Dataset, Array]:
    """Its training rows, or if it names none, all rows and the test rows' own numbers among them.

    Of a large table, only rows that are among the k nearest in some embedding are kept. So just one index of all rows
    is in memory at a time, and no trend is computed for the others.
    """
    voters, own = (dataset.take(fold.train), NO_ROWS) if len(fold.train) else (dataset, fold.test)
    if len(voters.y) < max(_LARGE, _MANY * len(fold.test)):
        return voters, own
    kept = np.zeros(len(voters.y), bool)
    for embedding in embeddings:
        index = ComponentKNN(embedding, voters, (), threads).unweighted
        found = index.search(embedding.transform(dataset.X[fold.test]), k + 1)
        kept |= np.isin(index.voter_of(np.arange(len(kept))), found.voters)
        del index
    return voters.take(kept), kept.cumsum()[own] - 1
