"""Equal rows, searched once. Without this, each of them would tie with all the others on every shortlist."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.search.hits import Hits, allot
from nearkin.search.rows import Rows

_WORTHWHILE = 4  # other copies of the average row


class DuplicateGroups(NamedTuple):
    """Groups of equal rows, numbered in the order of their first rows."""

    group: Array  # of each row
    offsets: Array
    members: Array  # the rows of each group, in order

    @property
    def firsts(self) -> Array:
        firsts: Array = self.members[self.offsets[:-1]]
        return firsts

    def expand(self, hits: Hits, most: int) -> Hits:
        """From hits on groups to each query's `most` nearest rows."""
        before = np.concatenate(([0], np.cumsum(np.diff(self.offsets)[hits.rows])))
        expanded = allot(np.minimum(np.diff(before[hits.offsets]), most))
        _expand(self, hits, expanded, np.empty(2 * len(self.members), np.int64))
        return expanded


@kernel
def _expand(duplicates: DuplicateGroups, hits: Hits, into: Hits, spare: Array) -> None:
    """Groups at one distance are merged one by one into the rows written so far, which keeps those in order."""
    for query in range(len(hits.offsets) - 1):
        run = end = into.offsets[query]
        for hit in range(hits.offsets[query], hits.offsets[query + 1]):
            distance, group = hits.distances[hit], hits.rows[hit]
            if end > run and distance != into.distances[run]:
                run = end
            member, last = duplicates.offsets[group], duplicates.offsets[group + 1]
            while run < end and into.rows[run] < duplicates.members[member]:  # later groups start later still
                run += 1
            waiting, taken = end - run, 0
            for at in range(waiting):
                spare[at] = into.rows[run + at]
            end = min(end + last - member, into.offsets[query + 1])
            for at in range(run, end):
                if member == last or (taken < waiting and spare[taken] < duplicates.members[member]):
                    into.rows[at], taken = spare[taken], taken + 1
                else:
                    into.rows[at], member = duplicates.members[member], member + 1
                into.distances[at] = distance


@kernel
def _group(rows: Rows, hashes: Array, table: Array, group: Array, scratch: Array) -> None:
    """A row joins the first row with its mark if they are equal, and otherwise stays alone."""
    groups, mask = 0, np.uint64(len(table) - 1)
    for row in range(len(group)):
        slot = ((hashes[row] ^ hashes[row] >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(31)) & mask
        while table[slot] >= 0 and hashes[table[slot]] != hashes[row]:
            slot = (slot + np.uint64(1)) & mask
        equal = table[slot] >= 0
        if equal:
            a, b = rows.pair(row, rows, table[slot], scratch)
            for column in range(len(a)):
                equal &= a[column] == b[column]
        else:
            table[slot] = row
        group[row] = group[table[slot]] if equal else groups
        groups += not equal


def _hashes(rows: Rows) -> Array:
    """Integers that are the same for equal rows, and seldom for others."""
    return rows.project(np.sin(np.arange(1, rows.shape[1] + 1) ** 1.5) / rows.shape[1]).view(np.uint64)


def find_duplicates(rows: Rows) -> DuplicateGroups | None:
    """The groups of equal rows, if a sample shows enough of them to matter."""
    count = rows.shape[0]
    size = min(count, 3 * math.isqrt(count))
    hashes = np.sort(_hashes(rows.take(np.random.default_rng(0).choice(count, size, replace=False))))
    pairs = int((np.arange(size) - np.searchsorted(hashes, hashes)).sum())
    if 2 * pairs * count < _WORTHWHILE * size * size:
        return None
    group, table = np.empty(count, np.int32), np.full(2 << count.bit_length(), -1, np.int32)
    _group(rows, _hashes(rows), table, group, np.empty(rows.room))
    sizes = np.bincount(group)
    members = np.argsort(group.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return DuplicateGroups(group, np.concatenate(([0], np.cumsum(sizes))), members)
