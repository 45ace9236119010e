"""Counts votes: the one place where neighbours become class shares, means and quantiles."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import item
from nearkin.search.grouped import TIE, Start
from nearkin.vote.growing import Growing
from nearkin.vote.neighbourhoods import NO_ROWS, REST, Neighbourhoods, WeightedIndex
from nearkin.vote.weights import VoteRule, weigh

_NONE = np.empty(0)


class _Sums(NamedTuple):
    """Voter v adds `values[offsets[v]:offsets[v + 1]]` to those `columns` of the tally, or else to all in turn."""

    offsets: Array
    columns: Array
    values: Array


class _Votes(NamedTuple):
    """The weighted voters of each query, as CSR, and two corrections that are empty where they do not apply."""

    offsets: Array
    voters: Array
    weights: Array
    sums: _Sums
    exclude: _Sums  # for each query, what takes back the vote that its own row cast among its copies
    rest: Array  # for each query, the weight of the whole pool
    pool: Array  # the sums of all its members


@helper
def _add_sums(sums: _Sums, voter: int, weight: float, totals: Array) -> None:
    start, end = item(sums.offsets, voter), item(sums.offsets, voter + 1)
    for mark in range(start, end):
        column = np.uint64(item(sums.columns, mark) if len(sums.columns) else mark - start)
        totals[column] += weight * item(sums.values, mark)


@helper
def _add_votes(votes: _Votes, query: int, totals: Array) -> None:
    for hit in range(np.uint64(votes.offsets[query]), np.uint64(votes.offsets[query + 1])):
        if votes.weights[hit] != 0:
            _add_sums(votes.sums, votes.voters[hit], votes.weights[hit], totals)
    if len(votes.exclude.offsets):
        _add_sums(votes.exclude, query, 1.0, totals)
    if len(votes.rest) and votes.rest[query]:
        for column in range(len(totals)):
            totals[column] += votes.rest[query] * votes.pool[column]


@kernel
def _tally(votes: _Votes, totals: Array) -> None:
    for query in range(len(totals)):
        _add_votes(votes, query, totals[query])


@kernel
def _find_leaders(votes: _Votes, class_weight: Array, totals: Array, named: Array, leaders: Array) -> None:
    """Looks only at the classes that a query's voters name, and leaves `totals` all zero for the next query."""
    sums = votes.sums
    for query in range(len(leaders)):
        count = 0
        if len(votes.rest) and votes.rest[query]:
            for count in range(1, len(totals) + 1):
                named[count - 1] = count - 1
        else:
            for hit in range(votes.offsets[query], votes.offsets[query + 1]):
                if votes.weights[hit] != 0:
                    for mark in range(sums.offsets[votes.voters[hit]], sums.offsets[votes.voters[hit] + 1]):
                        named[count] = sums.columns[mark]
                        count += totals[named[count]] == 0  # each class once
                        totals[sums.columns[mark]] = 1
            for label in named[:count]:
                totals[label] = 0
        _add_votes(votes, query, totals)
        most, leader = 0.0, -1
        for label in named[:count]:
            most = max(most, totals[label] * class_weight[label])
        for label in named[:count]:
            if most > 0 and totals[label] * class_weight[label] >= most * (1 - TIE) and not 0 <= leader < label:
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


class Aggregator:
    """The targets of the stored rows, summed for each voter."""

    def __init__(self, weighted: WeightedIndex, targets: Array, width: int) -> None:
        self._weighted, self._width = weighted, width
        self._targets, self._offsets, self._columns, self._values = Growing(), Growing(), Growing(), Growing()
        self.add(targets, Start())

    def _sums_of(self, targets: Array, weights: Array, voters: Array | None) -> _Sums:
        """For rows with these voters, numbered from 0, or for each row on its own."""
        raise NotImplementedError

    def add(self, targets: Array, start: Start) -> None:
        """Take in the targets of more rows, once the weighted index has changed from `start` on."""
        weights, group, known = self._weighted.weights, self._weighted.group, len(self._targets.values)
        voters = None if group is None else group[start.row :] - start.group
        sums = self._sums_of(self._targets.write(known, targets)[start.row :], weights[start.row :], voters)
        first = int(self._offsets.values[start.group]) if start.group else 0
        self._sums = _Sums(
            self._offsets.write(start.group, sums.offsets + first),
            self._columns.write(first, sums.columns) if len(sums.columns) else NO_ROWS,
            self._values.write(first, sums.values),
        )

    def _votes(self, found: Neighbourhoods, weights: Array) -> _Votes:
        weighted, exclude, rest, pool = self._weighted, _Sums(NO_ROWS, NO_ROWS, _NONE), _NONE, _NONE
        if len(found.exclude) and weighted.group is not None:
            cast = found.totals(weights * (found.voters == weighted.group[found.exclude][found.row_indices()]))
            exclude = self._sums_of(self._targets.values[found.exclude], -cast * weighted.weights[found.exclude], None)
        if found.voters.min(initial=0) == REST:  # the rest is the whole pool less those listed
            members = np.flatnonzero(weighted.pooled)
            pool = self.tally(
                Neighbourhoods(np.array([0, len(members)]), members, _NONE, _NONE, NO_ROWS), np.ones(len(members))
            )[0]
            rest = found.totals(weights * (found.voters == REST))
            weights = weights - rest[found.row_indices()] * (
                (found.voters == REST) | (weighted.pooled[found.voters] > 0)
            )
        return _Votes(found.offsets, found.voters, weights, self._sums, exclude, rest, pool)

    def tally(self, found: Neighbourhoods, weights: Array) -> Array:
        totals = np.zeros((len(found.offsets) - 1, self._width))
        _tally(self._votes(found, weights), totals)
        return totals


class ClassVote(Aggregator):
    """Votes for labels numbered from 0. `class_weight` multiplies each class's votes in `shares` and `leaders`."""

    class_weight: Array | None = None
    sizes = np.zeros(1)  # each class's total weight

    def _sums_of(self, targets: Array, weights: Array, voters: Array | None) -> _Sums:
        if voters is None:
            return _Sums(np.arange(len(targets) + 1), targets.astype(np.int64), weights.copy())
        count = self._width
        cells, inverse = np.unique(voters * np.int64(count) + targets, return_inverse=True)
        offsets = np.searchsorted(cells, np.arange(voters.max() + 2) * count)
        return _Sums(offsets, cells % count, np.bincount(inverse, weights))

    def add(self, targets: Array, start: Start) -> None:
        super().add(targets, start)
        self.sizes = self.sizes + np.bincount(targets, self._weighted.weights[-len(targets) :], self._width)

    def leaders(self, found: Neighbourhoods, weights: Array) -> Array:
        """The first class with the largest share, or -1 where nobody voted. It makes no array of queries by classes."""
        count, leaders = self._width, np.empty(len(found.offsets) - 1, np.int64)
        class_weight = np.ones(count) if self.class_weight is None else self.class_weight
        _find_leaders(
            self._votes(found, weights), class_weight, np.zeros(count), np.empty(count + 1, np.int64), leaders
        )
        return leaders

    def means(self, found: Neighbourhoods, weights: Array) -> Array:
        """Each class's part of the total, for weights that may be negative. NaN where nobody voted."""
        totals = self.tally(found, weights)
        return _over(totals, totals.sum(axis=1, keepdims=True))

    def shares(self, found: Neighbourhoods, weights: Array) -> Array:
        """Each class's share of the vote, or NaN where nobody voted."""
        totals = self.tally(found, weights)
        if self.class_weight is not None:
            totals *= self.class_weight
        _to_shares(totals)
        return totals

    def winners(self, found: Neighbourhoods, rule: VoteRule, scores: Array) -> Array:
        """The class with the top score, or -1. Ties go to the nearer class on average, the commoner, and the first."""
        leading = scores >= scores.max(axis=1, keepdims=True) * (1 - TIE)
        tied = np.flatnonzero(leading.sum(axis=1) > 1)
        if len(tied):
            found = found.take(tied)
            votes = weigh(found, VoteRule(rule.k, rule.radius))
            far = self.tally(found, votes * np.where(votes > 0, found.distances, 0))
            mean = np.where(leading[tied], far / self.tally(found, votes).clip(1e-300), np.inf)
            sizes = np.where(mean <= mean.min(axis=1, keepdims=True) * (1 + TIE), self.sizes, -1)
            leading[tied] = sizes == sizes.max(axis=1, keepdims=True)
        return np.where(leading.any(axis=1), leading.argmax(axis=1), -1)


class WeightedMean(Aggregator):
    """Votes for numbers, in one or more columns."""

    def __init__(self, weighted: WeightedIndex, values: Array) -> None:
        super().__init__(weighted, values, values.shape[1] + 1)

    def _sums_of(self, targets: Array, weights: Array, voters: Array | None) -> _Sums:
        table = np.column_stack([targets, np.ones(len(targets))]) * weights[:, None]
        if voters is not None:
            table = np.column_stack([np.bincount(voters, column) for column in table.T])
        return _Sums(np.arange(0, table.size + 1, table.shape[1]), NO_ROWS, table.ravel())

    def means(self, found: Neighbourhoods, weights: Array) -> Array:
        """NaN where nobody voted."""
        totals = self.tally(found, weights)
        return _over(totals[:, :-1], totals[:, -1:])


def _over(parts: Array, wholes: Array) -> Array:
    ratios: Array = parts / np.where(wholes == 0, np.nan, wholes)
    return ratios


def weighted_quantiles(found: Neighbourhoods, weights: Array, values: Array, levels: Array) -> Array:
    """The least value with each share of the vote at or below it, or NaN where nobody voted. Voters are single rows."""
    votes = weights * found.weight
    voting = np.flatnonzero(votes > 0)
    query_of_hit, voted, totals = found.row_indices()[voting], values[found.voters[voting]], found.totals(votes)
    order = np.lexsort((voted, query_of_hit))
    reached = np.cumsum((votes[voting] / totals[query_of_hit])[order])
    answer = np.full((len(totals), len(levels)), np.nan)
    queries, firsts, counts = np.unique(query_of_hit, return_index=True, return_counts=True)
    places = np.searchsorted(reached, np.arange(len(queries))[:, None] + levels - 1e-7)
    answer[queries] = voted[order][places.clip(firsts[:, None], (firsts + counts - 1)[:, None])]
    return answer
