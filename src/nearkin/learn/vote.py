"""Counts votes: the one place where neighbours become class shares, means and quantiles."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import item
from nearkin.learn.growing import Growing
from nearkin.learn.poll import NOBODY, REST, Electorate, Poll
from nearkin.learn.weights import Rule, weigh
from nearkin.search.grouped import TIE, Start

_NONE = np.empty(0)


class _Marks(NamedTuple):
    """Voter v adds `values[offsets[v]:offsets[v + 1]]` to those `columns` of the tally, or else to all in turn."""

    offsets: Array
    columns: Array
    values: Array


class _Votes(NamedTuple):
    """The weighted voters of each query, as CSR, and two corrections that are empty where they do not apply."""

    offsets: Array
    voters: Array
    weights: Array
    marks: _Marks
    own: _Marks  # for each query, what takes back the vote that its own row cast among its copies
    rest: Array  # for each query, the weight of the whole pool
    pool: Array  # the marks of its members, summed


@helper
def _add_marks(marks: _Marks, voter: int, weight: float, totals: Array) -> None:
    start, end = item(marks.offsets, voter), item(marks.offsets, voter + 1)
    for mark in range(start, end):
        column = np.uint64(item(marks.columns, mark) if len(marks.columns) else mark - start)
        totals[column] += weight * item(marks.values, mark)


@helper
def _add_votes(votes: _Votes, query: int, totals: Array) -> None:
    for hit in range(np.uint64(votes.offsets[query]), np.uint64(votes.offsets[query + 1])):
        if votes.weights[hit] != 0:
            _add_marks(votes.marks, votes.voters[hit], votes.weights[hit], totals)
    if len(votes.own.offsets):
        _add_marks(votes.own, query, 1.0, totals)
    if len(votes.rest) and votes.rest[query]:
        for column in range(len(totals)):
            totals[column] += votes.rest[query] * votes.pool[column]


@kernel
def _tally(votes: _Votes, totals: Array) -> None:
    for query in range(len(totals)):
        _add_votes(votes, query, totals[query])


@kernel
def _find_leaders(votes: _Votes, emphasis: Array, totals: Array, named: Array, leaders: Array) -> None:
    """Looks only at the classes that a query's voters name, and leaves `totals` all zero for the next query."""
    marks = votes.marks
    for query in range(len(leaders)):
        count = 0
        if len(votes.rest) and votes.rest[query]:
            for count in range(1, len(totals) + 1):
                named[count - 1] = count - 1
        else:
            for hit in range(votes.offsets[query], votes.offsets[query + 1]):
                if votes.weights[hit] != 0:
                    for mark in range(marks.offsets[votes.voters[hit]], marks.offsets[votes.voters[hit] + 1]):
                        named[count] = marks.columns[mark]
                        count += totals[named[count]] == 0  # each class once
                        totals[marks.columns[mark]] = 1
            for label in named[:count]:
                totals[label] = 0
        _add_votes(votes, query, totals)
        most, leader = 0.0, -1
        for label in named[:count]:
            most = max(most, totals[label] * emphasis[label])
        for label in named[:count]:
            if most > 0 and totals[label] * emphasis[label] >= most * (1 - TIE) and not 0 <= leader < label:
                leader = label
            totals[label] = 0
        leaders[query] = leader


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
    """The targets of the stored rows, summed for each voter."""

    def __init__(self, electorate: Electorate, targets: Array, width: int) -> None:
        self._electorate, self._width = electorate, width
        self._targets, self._offsets, self._columns, self._values = Growing(), Growing(), Growing(), Growing()
        self.add(targets, Start())

    def _marks_of(self, targets: Array, weights: Array, voters: Array | None) -> _Marks:
        """For rows with these voters, numbered from 0, or for each row on its own."""
        raise NotImplementedError

    def add(self, targets: Array, start: Start) -> None:
        """Take in the targets of more rows, once the electorate has changed from `start` on."""
        weights, group, known = self._electorate.weights, self._electorate.group, len(self._targets.values)
        voters = None if group is None else group[start.row :] - start.group
        marks = self._marks_of(self._targets.write(known, targets)[start.row :], weights[start.row :], voters)
        first = int(self._offsets.values[start.group]) if start.group else 0
        self._marks = _Marks(
            self._offsets.write(start.group, marks.offsets + first),
            self._columns.write(first, marks.columns) if len(marks.columns) else NOBODY,
            self._values.write(first, marks.values),
        )

    def _votes(self, poll: Poll, weights: Array) -> _Votes:
        electorate, own, rest, pool = self._electorate, _Marks(NOBODY, NOBODY, _NONE), _NONE, _NONE
        if len(poll.own) and electorate.group is not None:
            cast = poll.totals(weights * (poll.voters == electorate.group[poll.own][poll.owners()]))
            own = self._marks_of(self._targets.values[poll.own], -cast * electorate.weights[poll.own], None)
        if poll.voters.min(initial=0) == REST:  # the rest is the whole pool less those listed
            members = np.flatnonzero(electorate.pooled)
            pool = self.tally(Poll(np.array([0, len(members)]), members, _NONE, _NONE, NOBODY), np.ones(len(members)))[
                0
            ]
            rest = poll.totals(weights * (poll.voters == REST))
            weights = weights - rest[poll.owners()] * ((poll.voters == REST) | (electorate.pooled[poll.voters] > 0))
        return _Votes(poll.offsets, poll.voters, weights, self._marks, own, rest, pool)

    def tally(self, poll: Poll, weights: Array) -> Array:
        totals = np.zeros((len(poll.offsets) - 1, self._width))
        _tally(self._votes(poll, weights), totals)
        return totals


class Classes(_Ballots):
    """Votes for labels numbered from 0. `emphasis` multiplies each class's votes in `shares` and `leaders`."""

    emphasis: Array | None = None
    sizes = np.zeros(1)  # each class's total weight

    def _marks_of(self, targets: Array, weights: Array, voters: Array | None) -> _Marks:
        if voters is None:
            return _Marks(np.arange(len(targets) + 1), targets.astype(np.int64), weights.copy())
        count = self._width
        cells, inverse = np.unique(voters * np.int64(count) + targets, return_inverse=True)
        offsets = np.searchsorted(cells, np.arange(voters.max() + 2) * count)
        return _Marks(offsets, cells % count, np.bincount(inverse, weights))

    def add(self, targets: Array, start: Start) -> None:
        super().add(targets, start)
        self.sizes = self.sizes + np.bincount(targets, self._electorate.weights[-len(targets) :], self._width)

    def leaders(self, poll: Poll, weights: Array) -> Array:
        """The first class with the largest share, or -1 where nobody voted. It makes no array of queries by classes."""
        count, leaders = self._width, np.empty(len(poll.offsets) - 1, np.int64)
        emphasis = np.ones(count) if self.emphasis is None else self.emphasis
        _find_leaders(self._votes(poll, weights), emphasis, np.zeros(count), np.empty(count + 1, np.int64), leaders)
        return leaders

    def means(self, poll: Poll, weights: Array) -> Array:
        """Each class's part of the total, for weights that may be negative. NaN where nobody voted."""
        totals = self.tally(poll, weights)
        return _over(totals, totals.sum(axis=1, keepdims=True))

    def shares(self, poll: Poll, weights: Array) -> Array:
        """Each class's share of the vote, or NaN where nobody voted."""
        totals = self.tally(poll, weights)
        if self.emphasis is not None:
            totals *= self.emphasis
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
            sizes = np.where(mean <= mean.min(axis=1, keepdims=True) * (1 + TIE), self.sizes, -1)
            leading[tied] = sizes == sizes.max(axis=1, keepdims=True)
        return np.where(leading.any(axis=1), leading.argmax(axis=1), -1)


class Means(_Ballots):
    """Votes for numbers, in one or more columns."""

    def __init__(self, electorate: Electorate, values: Array) -> None:
        super().__init__(electorate, values, values.shape[1] + 1)

    def _marks_of(self, targets: Array, weights: Array, voters: Array | None) -> _Marks:
        table = np.column_stack([targets, np.ones(len(targets))]) * weights[:, None]
        if voters is not None:
            table = np.column_stack([np.bincount(voters, column) for column in table.T])
        return _Marks(np.arange(0, table.size + 1, table.shape[1]), NOBODY, table.ravel())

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
