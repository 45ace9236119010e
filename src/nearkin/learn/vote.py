"""Counts votes: the one place where neighbours become class shares, means and quantiles."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.vectors import item
from nearkin.learn.poll import Electorate, Poll
from nearkin.learn.weights import Rule, weigh
from nearkin.search.index import TIE


class _Marks(NamedTuple):
    """Voter v adds `values[offsets[v]:offsets[v + 1]]` to those `columns` of the tally, or else to all in turn."""

    offsets: Array
    columns: Array
    values: Array


@kernel
def _tally(offsets: Array, voters: Array, weights: Array, marks: _Marks, totals: Array) -> None:
    for query in range(len(totals)):
        for hit in range(np.uint64(offsets[query]), np.uint64(offsets[query + 1])):
            if weights[hit] != 0:
                start, end = item(marks.offsets, voters[hit]), item(marks.offsets, voters[hit] + 1)
                for mark in range(start, end):
                    column = np.uint64(item(marks.columns, mark) if len(marks.columns) else mark - start)
                    totals[query, column] += weights[hit] * item(marks.values, mark)


@kernel
def _to_shares(totals: Array) -> None:
    """Totals that tie with the largest become equal to it, so that rounding never picks the winner."""
    for query in range(len(totals)):
        most = total = 0.0
        for label in range(totals.shape[1]):
            most = max(most, totals[query, label])
        for label in range(totals.shape[1]):
            value = totals[query, label]
            totals[query, label] = most if value >= most * (1 - TIE) else max(value, 0.0)
            total += totals[query, label]
        for label in range(totals.shape[1]):
            totals[query, label] /= total


class _Ballots:
    def __init__(self, electorate: Electorate, by_row: _Marks, by_voter: _Marks, width: int) -> None:
        self._electorate, self._by_row, self._by_voter, self._width = electorate, by_row, by_voter, width

    def tally(self, poll: Poll, weights: Array) -> Array:
        totals = np.zeros((len(poll.offsets) - 1, self._width))
        _tally(poll.offsets, poll.voters, weights, self._by_voter, totals)
        if len(poll.own) and self._electorate.group is not None:  # take back the vote that a row cast with its copies
            own = poll.totals(weights * (poll.voters == self._electorate.group[poll.own][poll.owners()]))
            _tally(np.arange(len(own) + 1), poll.own, -own, self._by_row, totals)
        return totals


class Classes(_Ballots):
    """Votes for labels numbered from 0. `emphasis` multiplies each class's votes."""

    def __init__(self, electorate: Electorate, labels: Array, count: int, emphasis: Array | None = None) -> None:
        votes = electorate.weights if emphasis is None else electorate.weights * emphasis[labels]
        by_row = by_voter = _Marks(np.arange(len(labels) + 1), labels.astype(np.int64), votes)
        if electorate.group is not None:
            cells, inverse = np.unique(electorate.group * np.int64(count) + labels, return_inverse=True)
            offsets = np.searchsorted(cells, np.arange(len(electorate.mass) + 1) * count)
            by_voter = _Marks(offsets, cells % count, np.bincount(inverse, votes))
        super().__init__(electorate, by_row, by_voter, count)
        self._sizes = np.bincount(labels, electorate.weights, count)

    def means(self, poll: Poll, weights: Array) -> Array:
        """Each class's part of the total, for weights that may be negative. NaN where nobody voted."""
        totals = self.tally(poll, weights)
        return _over(totals, totals.sum(axis=1, keepdims=True))

    def shares(self, poll: Poll, weights: Array) -> Array:
        """Each class's share of the vote, or NaN where nobody voted."""
        totals = self.tally(poll, weights)
        _to_shares(totals)
        return totals

    def winners(self, poll: Poll, rule: Rule, scores: Array) -> Array:
        """The class with the top score, or -1. Ties go to the nearer class on average, the commoner, and the first."""
        leading = scores >= scores.max(axis=1, keepdims=True) * (1 - TIE)
        tied = np.flatnonzero(leading.sum(axis=1) > 1)
        if len(tied):
            poll = poll.take(tied)
            votes = weigh(poll, Rule(rule.k, rule.radius))
            far = self.tally(poll, votes * np.where(votes > 0, poll.distances, 0))
            mean = np.where(leading[tied], far / self.tally(poll, votes).clip(1e-300), np.inf)
            sizes = np.where(mean <= mean.min(axis=1, keepdims=True) * (1 + TIE), self._sizes, -1)
            leading[tied] = sizes == sizes.max(axis=1, keepdims=True)
        return np.where(leading.any(axis=1), leading.argmax(axis=1), -1)


class Means(_Ballots):
    """Votes for numbers, in one or more columns."""

    def __init__(self, electorate: Electorate, values: Array) -> None:
        def marks(table: Array) -> _Marks:
            return _Marks(np.arange(0, table.size + 1, table.shape[1]), np.empty(0, np.int64), table.ravel())

        by_row = by_voter = np.column_stack([values, np.ones(len(values))]) * electorate.weights[:, None]
        if electorate.group is not None:
            by_voter = np.column_stack([np.bincount(electorate.group, column) for column in by_row.T])
        super().__init__(electorate, marks(by_row), marks(by_voter), by_row.shape[1])

    def means(self, poll: Poll, weights: Array) -> Array:
        """NaN where nobody voted."""
        totals = self.tally(poll, weights)
        return _over(totals[:, :-1], totals[:, -1:])


def _over(parts: Array, wholes: Array) -> Array:
    ratios: Array = parts / np.where(wholes == 0, np.nan, wholes)
    return ratios


def weighted_quantiles(poll: Poll, weights: Array, values: Array, levels: Array) -> Array:
    """For a poll of single rows: the least value with each share of the vote at or below it. NaN where nobody voted."""
    votes = weights * poll.mass
    voting = np.flatnonzero(votes > 0)
    owners, found, totals = poll.owners()[voting], values[poll.voters[voting]], poll.totals(votes)
    order = np.lexsort((found, owners))
    reached = np.cumsum((votes[voting] / totals[owners])[order])
    answer = np.full((len(totals), len(levels)), np.nan)
    queries, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    places = np.searchsorted(reached, np.arange(len(queries))[:, None] + levels - 1e-7)
    answer[queries] = found[order][places.clip(firsts[:, None], (firsts + counts - 1)[:, None])]
    return answer
