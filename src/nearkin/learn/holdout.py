"""How rows are held out: in the way that new rows will differ from the training rows."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.vote.neighbourhoods import NO_ROWS

Split = Literal["shuffled", "time", "group"]
SPLITS: tuple[Split, ...] = get_args(Split)

_ORIGINS = 0.4, 0.6, 0.8  # the share of the rows before each forward fold


class Fold(NamedTuple):
    train: Array
    test: Array


class Holdout(NamedTuple):
    """At random, forward in time (a rolling origin), or by subject. Rows must be in canonical order."""

    split: Split = "shuffled"
    keys: Array = NO_ROWS  # each row's time, or the number of its subject
    feature: int | None = None  # the one that holds the times

    def take(self, rows: Array | slice) -> Holdout:
        return self._replace(keys=self.keys[rows]) if len(self.keys) else self

    def folds(self, dataset: Dataset, count: int) -> list[Fold]:
        """Up to `count`, or forward in time three. There are none if the rows cannot be parted."""
        rows = np.arange(len(dataset.y))
        if self.split == "time":
            times = self.keys[self.keys > -np.inf]
            cuts = np.unique(np.append(np.quantile(times, _ORIGINS, method="higher") if len(times) else [], np.inf))
            parts = np.searchsorted(cuts, self.keys, side="right")
            later = [part for part in range(1, len(cuts)) if cuts[part - 1] > times.min()]
            folds = [Fold(rows[parts < part], rows[parts == part]) for part in later]
        else:
            parts = _deal_subjects(self.keys, dataset, count) if self.split == "group" else _deal_rows(dataset, count)
            folds = [Fold(rows[parts != part], rows[parts == part]) for part in range(count)]
        return [fold for fold in folds if len(fold.train) and len(fold.test)]

    def last_fold(self, dataset: Dataset, count: int) -> Fold:
        """For a choice that needs just one. It is shuffled if the rows cannot be parted otherwise."""
        return (self.folds(dataset, count) or Holdout().folds(dataset, count))[-1]

    def ahead(self, fold: Fold, rows: Array) -> Array:
        """How long after the fold's training rows these come."""
        return self.keys[rows] - self.keys[fold.train].max() if self.split == "time" else np.zeros(len(rows))


def _class_ranks(dataset: Dataset) -> Array:
    """For each row, its class's place by first appearance."""
    return np.argsort(dataset.class_order())[dataset.y] if dataset.n_classes else np.zeros(len(dataset.y), int)


def _deal_rows(dataset: Dataset, count: int) -> Array:
    """Each class is spread evenly."""
    parts = np.empty(len(dataset.y), int)
    parts[np.argsort(_class_ranks(dataset), kind="stable")] = np.arange(len(parts)) % count
    return parts


def _deal_subjects(subjects: Array, dataset: Dataset, count: int) -> Array:
    """Class by class of their first rows, and the largest first, there and back."""
    _, firsts, inverse, sizes = np.unique(subjects, return_index=True, return_inverse=True, return_counts=True)
    dealt = np.argsort(np.lexsort((firsts, -sizes, _class_ranks(dataset)[firsts]))) % (2 * count)
    parts: Array = np.minimum(dealt, 2 * count - 1 - dealt)[inverse]
    return parts
