"""Joins two tables that share no key, or finds the near-duplicates in one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from nearkin import progress
from nearkin.compiled.threads import batches
from nearkin.errors import InputError, warn
from nearkin.learn.linkage import Candidates, Sureness, assign, column_weights, fit_sureness
from nearkin.model.conditions import shared_keys
from nearkin.model.fields import Field, Similarities, products, read_fields, telling
from nearkin.model.inspection import choose_columns
from nearkin.model.queries import side_by_side
from nearkin.options import ColumnKeywords, ColumnOptions, documented, several
from nearkin.search import Index, Same
from nearkin.search.hits import row_indices
from nearkin.search.normaliser import sample
from nearkin.tables.cells import Array, Cells, as_text, change_text, counted, find_column, name_key, quote
from nearkin.tables.sources import read_cells

_CANDIDATES, _SAMPLE = 10, 2000  # for each row; rows from which the weights are learned
_WHOLE_ROW = 0.4  # of a score. The rest comes from the fields one by one.
_MOST_BITS = 12  # beyond these, a field tells nearly all rows apart
_MOST_SHARED = 1e10  # pairs of rows with a term in common. The commonest terms are left out of the search for them.
_MOST_COPIES = 50  # of a row, that an assignment considers
_BEHIND = 0.25  # in score: a candidate so far behind a row's best is not assigned to it
_BELIEVABLE = 0.5


class _Matcher:
    """Rows are numbered through both tables. `stored` are those that can be found, with no two equal."""

    def __init__(self, fields: list[Field], stored: Array, keys: Array | None, asking: int) -> None:
        self.similarities, self._stored, self._keys = Similarities(fields), stored, keys
        frequencies = self.similarities.frequencies
        order, share = np.argsort(frequencies), asking * len(stored) / len(fields[0].codes) ** 2
        self._terms = np.sort(order[np.square(frequencies[order]).cumsum() * share <= _MOST_SHARED])
        bits = np.array([min(field.bits, _MOST_BITS) + 0.1 for field in fields])
        self.weights = np.pad(bits / bits.sum(), (0, len(self.similarities.names) - len(fields)))

    def learn(self, rows: Array, two_tables: bool) -> None:
        """Weighs each field by how well it tells these rows' clear partners from their runners-up."""
        prior = self.weights
        for _ in range(2):
            found, by_field = self.search(rows)
            sureness = fit_sureness(found, two_tables)
            clear = np.flatnonzero(sureness.of(found)[:, 0] > _BELIEVABLE)
            if not len(clear):
                return
            rivals = (found.scores[clear] > sureness.twin_score).sum(axis=1).clip(1, _CANDIDATES - 1)
            self.weights = column_weights(by_field[clear, 0], by_field[clear, rivals], prior)

    def search(self, rows: Array) -> tuple[Candidates, Array]:
        """Also their similarities by field."""
        similarities, stored, count = self.similarities, self._stored, len(self.similarities.fields)
        weights = self.weights[:count] + 0.05 / count * (not self.weights[:count].any())
        index = Index(similarities.whole_rows(weights, stored, self._terms), "cosine")
        whole, blocks = similarities.whole_rows(weights, stored), []
        with progress.task("Matching") as report:
            for span in batches(len(rows), 8192):
                asked = rows[span]
                among = None if self._keys is None else Same(self._keys[stored], self._keys[asked])
                points = similarities.whole_rows(weights, asked, self._terms)
                places = index.query(points, _CANDIDATES + 1, radius=1 - 1e-6, among=among)[1]
                queries = np.nonzero(real := (places >= 0) & (stored[places] != asked[:, None]))[0]
                scores = np.zeros(places.shape)
                by_field = np.full((*places.shape, len(self.weights)), np.nan, np.float32)
                by_field[real] = own = similarities.by_field(asked[queries], stored[places[real]])
                cosines = products(similarities.whole_rows(weights, asked), whole, queries, places[real])
                # A field that either row lacks takes the whole rows' cosine.
                scores[real] = (
                    _WHOLE_ROW * cosines
                    + (1 - _WHOLE_ROW) * np.where(np.isnan(own), cosines[:, None], own) @ self.weights
                )
                order = np.arange(len(asked))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :_CANDIDATES]
                blocks.append((np.where(real, stored[places], -1)[order], scores[order].clip(0, 1), by_field[order]))
                report(span.stop)
        found, scores, by_field = map(np.concatenate, zip(*blocks, strict=True))
        return Candidates(found, scores), by_field


class _Pairs(NamedTuple):
    rows: Array
    partners: Array
    scores: Array
    probabilities: Array

    def take(self, picks: Array) -> _Pairs:
        return _Pairs(*(part[picks] for part in self))


def _with_copies(rows: Array, found: Array, firsts: Array) -> tuple[Array, Array]:
    """Each pair once for each copy of its right row: the pairs' places, and those copies. Of many, rows take turns."""
    order = np.argsort(firsts, kind="stable")
    starts, ends = (np.searchsorted(firsts[order], found, side) for side in ("left", "right"))
    offsets = np.append(0, np.minimum(ends - starts, _MOST_COPIES).cumsum())
    pairs = row_indices(offsets)
    turns = np.arange(len(pairs)) - offsets[pairs] + rows[pairs]
    return pairs, order[starts[pairs] + turns % (ends - starts)[pairs]]


def _one_to_one(found: Candidates, sureness: Sureness, firsts: Array) -> _Pairs:
    """`firsts` has the first equal row of each right row. A rival that is surely another's partner is no rival."""
    floor = np.median(found.scores[:, 1].clip(max=0.5)) * (sureness.alone > 0.02)  # what staying alone is worth
    rows, ranks = np.nonzero((found.scores > floor) & (found.scores > found.scores[:, :1] - _BEHIND))
    edges, copies = _with_copies(rows, found.rows[rows, ranks], firsts)
    partners = copies + len(found.rows)
    # Squares, so that two poor pairs do not outweigh one good one.
    chosen = assign(rows[edges], partners, np.square(found.scores[rows, ranks][edges] - floor))
    places = rows[edges[chosen]], ranks[edges[chosen]]
    sure = sureness.of(found)[places] > _BELIEVABLE
    free = ~np.isin(found.rows, found.rows[places][sure])
    free[places] = True
    probabilities = sureness.of(found, free)[places]
    return _Pairs(places[0], partners[chosen], found.scores[places], probabilities)


def _within_one_table(found: Candidates, sureness: Sureness, stored: Array, firsts: Array) -> _Pairs:
    """Each pair once. A later copy of a row is paired with the first."""
    probabilities = sureness.of(found)
    places = np.nonzero(probabilities > _BELIEVABLE)
    copies = np.flatnonzero((firsts != np.arange(len(firsts))) & (firsts >= 0))
    ends = np.sort([np.append(stored[places[0]], firsts[copies]), np.append(found.rows[places], copies)], axis=0)
    ones = np.ones(len(copies))
    pairs = _Pairs(ends[0], ends[1], np.append(found.scores[places], ones), np.append(probabilities[places], ones))
    pairs = pairs.take(np.argsort(-pairs.probabilities, kind="stable"))
    return pairs.take(np.unique(pairs.rows * len(firsts) + pairs.partners, return_index=True)[1])


def _fields(
    sides: Sequence[Cells], options: ColumnOptions, same: Sequence[str | int], notes: list[str]
) -> tuple[list[Field], Array | None]:
    """Also each row's key for the columns that must be the same. An option may name a column of either table."""
    names = {name_key(name): name for cells in reversed(sides) for name in cells.frame.columns}
    ordered = dict.fromkeys(names[name_key(name)] for cells in sides for name in cells.frame.columns)
    chosen = choose_columns(replace(sides[0], frame=pl.DataFrame(schema=list(ordered))), options)
    kinds = {name_key(name): kind for name, kind in chosen.kinds.items()}
    equal = {name_key(find_column(name, cells.frame.columns, cells.origin)) for name in same for cells in sides}
    fields = telling(
        read_fields(sides, {*map(name_key, [*chosen.ignored, *chosen.ids]), *equal}, kinds, options, notes)
    )
    if not equal:
        return fields, None
    exact = read_fields(sides, names.keys() - equal, {key: kinds.get(key) for key in equal}, options, notes)
    values = np.column_stack([np.where(field.given, field.codes, np.nan) for field in exact])
    keys = shared_keys(values, values[:0])[0]
    return fields, np.where(keys < 0, -1 - np.arange(len(keys)), keys)


def _first_equals(fields: list[Field], keys: Array | None, rows: Array) -> Array:
    """For each of these rows, the first of them that equals it in every field, or -1 if it is empty."""
    values = np.column_stack([field.codes[rows] for field in fields] + ([] if keys is None else [keys[rows]]))
    _, firsts, groups = np.unique(shared_keys(values, values[:0])[0], return_index=True, return_inverse=True)
    return np.where(np.any([field.given[rows] for field in fields], axis=0), rows[firsts[groups]], -1)


def _frame(sides: Sequence[Cells], pairs: _Pairs) -> pl.DataFrame:
    """With two tables, every left row comes once."""
    left, right, rows = sides[0], sides[-1], pairs.rows
    places = pl.Series(np.arange(len(rows)))
    if len(sides) == 2:
        rows, own = np.arange(len(left.lines)), np.full(len(left.lines), -1)
        own[pairs.rows] = np.arange(len(pairs.rows))
        places = pl.Series(own).replace(-1, None)
    partners = pl.Series(pairs.partners - len(left.lines) * (len(sides) == 2)).gather(places)
    ours = [
        pl.Series("line", left.lines[rows]),
        pl.Series("match_line", right.lines).gather(partners),
        pl.Series("distance", (1 - pairs.scores).round(6)).gather(places),
        pl.Series("probability", pairs.probabilities).gather(places),
    ]
    cells = [change_text(side.spelt(side.frame.columns), as_text) for side in (left, right)]
    theirs = [column.gather(partners).alias(f"match_{column.name}") for column in cells[1]]
    theirs = side_by_side(theirs, ours, front=False).get_columns()
    joined = side_by_side(cells[0][rows].get_columns(), theirs).get_columns()
    return pl.DataFrame([*ours, *joined[: left.frame.width], *theirs[len(ours) :]])


def matches(
    sides: Sequence[Cells], options: ColumnOptions, one_to_one: bool, same: Sequence[str | int], notes: list[str]
) -> pl.DataFrame:
    for cells in sides:
        if cells.frame.is_empty():
            raise InputError(f"{cells.origin} has no rows. If its one line is data, pass --no-header.")
        notes += cells.notes
    if one_to_one and len(sides) == 1:
        raise InputError("One-to-one pairs the rows of two tables. Give a second table, or leave it out.")
    fields, keys = _fields(sides, options, same, notes)
    total, count = len(fields[0].codes), len(sides[0].lines)
    firsts = _first_equals(fields, keys, searched := np.arange(total - len(sides[-1].lines), total))
    stored = searched[firsts == searched]
    asking = np.arange(count) if len(sides) == 2 else stored
    if not len(stored):
        raise InputError(f"{sides[-1].origin} has nothing in the columns that are compared.")
    matcher = _Matcher(fields, stored, keys, len(asking))
    matcher.learn(asking[sample(len(asking), _SAMPLE)], len(sides) == 2)
    sureness = fit_sureness(found := matcher.search(asking)[0], len(sides) == 2)
    if len(sides) == 1:
        pairs = _within_one_table(found, sureness, stored, firsts)
    elif one_to_one:
        pairs = _one_to_one(found, sureness, firsts)
    else:
        probabilities = sureness.of(found)
        pairs = _Pairs(asking, found.rows[:, 0], found.scores[:, 0], probabilities[:, 0])
    pairs = pairs.take(pairs.probabilities > _BELIEVABLE)
    names = matcher.similarities.names
    shares = {name: matcher.weights[np.array(names) == name].sum() for name in names}
    weights = ", ".join(
        f"{quote(name)} {shares[name]:.0%}" for name in sorted(shares, key=lambda name: -shares[name])[:12]
    )
    outcome = (
        f"Matched {len(pairs.rows):,} of {counted(count, 'row')}"
        if len(sides) == 2
        else f"Found {counted(len(pairs.rows), 'pair')}"
    )
    notes.append(f"{outcome}. The columns weigh {weights}.")
    if len(sides) == 2 and (tied := np.isin(firsts[pairs.partners - count], firsts[firsts != searched]).sum()):
        copies = np.bincount(firsts[firsts >= 0])[firsts[pairs.partners - count]]
        pairs = pairs._replace(probabilities=pairs.probabilities / copies)
        notes.append(f"For {counted(int(tied), 'row')}, several rows of {sides[1].origin} fit equally well.")
    return _frame(sides, pairs)


@documented(ColumnOptions)
def match(
    left: Any,
    right: Any = None,
    one_to_one: bool = False,
    same: Sequence[str | int] = (),
    **options: Unpack[ColumnKeywords],
) -> pl.DataFrame:
    """Each left row with its partner on the right, despite typos: `line`, `match_line`, `distance`, `probability`.

    The cells follow, the partner's as `match_NAME`. A row with no believable partner has gaps there.

    >>> people = {"name": ["Ada Lovelace", "Bo Diddley"]}
    >>> match(people, {"name": ["Alan Turing", "LOVELACE, Adda"]})["match_line"].to_list()
    [2, None]

    Args:
        left: A path, or a pandas, Polars or Arrow table.
        right: Another. With none, the result has each pair of near-duplicates in `left`.
        one_to_one: Use each right row at most once, by the assignment that is best overall.
        same: Columns in which partners must be equal.
    """
    settings, notes = ColumnOptions.named(options), list[str]()
    sides = [read_cells(table, settings) for table in ([left] if right is None else [left, right])]
    frame = matches(sides, settings, one_to_one, several(same), notes)
    warn(notes)
    return frame
