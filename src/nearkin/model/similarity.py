"""The rows nearest to a new one, with or without a target."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, starmap, tee
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from nearkin.compiled.threads import batches
from nearkin.errors import InputError, warn
from nearkin.model.conditions import StoredColumns, meeting, shared_keys, values_for
from nearkin.model.fitted import FittedModel
from nearkin.model.inspection import choose_columns
from nearkin.model.model import Model
from nearkin.model.preparing import compared, feature_values, features_of, hyperparameters, make_schema, prepare
from nearkin.model.queries import Queries, read_queries, side_by_side
from nearkin.model.spaces import EmbeddedSpace, Space, fit_space
from nearkin.model.training import Training
from nearkin.options import Keywords, Options, documented, several
from nearkin.search import Index, Same
from nearkin.search.hits import Hits, without_own
from nearkin.tables import limits
from nearkin.tables.cells import Array, Cells, as_text, change_text, counted, listing, name_key, quote
from nearkin.tables.columns import PLAIN_KINDS, Column
from nearkin.tables.frames import cells_of
from nearkin.tables.kinds import read_column
from nearkin.tables.matching import Schema
from nearkin.tables.parser import Parser
from nearkin.tables.sources import read_batches, read_cells
from nearkin.tables.table import type_table

_ABOUT_VOTES = "task", "weights", "balanced", "cost", "order", "time", "shuffle"


def _lacking(new: Cells, names: list[str]) -> list[str]:
    """The columns that the new rows leave out on purpose. One that seems misspelt is not among them."""
    if not new.named:
        return names[-1:] if new.frame.width == len(names) - 1 else []
    given, known = {name_key(name) for name in new.frame.columns}, {name_key(name) for name in names}
    absent = [name for name in names if name_key(name) not in given]
    return [name for name in absent if not get_close_matches(name_key(name), given - known, 1, 0.75)]


def _lone_column(new: Cells, names: list[str]) -> str | None:
    """If the new rows have one column, and it is among these, its name here."""
    key = name_key(new.frame.columns[0]) if new.named and new.frame.width == 1 else None
    return next((name for name in names if name_key(name) == key), None) if key else None


def _naming_column(cells: Cells, new: Cells, options: Options) -> str | None:
    """The new rows' only column, if its words nearly all differ. In a small table, that can pass for a category."""
    if cells.frame.width == 1 or not (name := _lone_column(new, cells.frame.columns)):
        return None
    column = read_column(Parser(cells, options, tolerant=True), name, None, False, [])[0]
    return name if column.kind == "category" and len(column.levels) >= 0.75 * len(cells.lines) else None


def _names_rows(column: Column, stored: pl.Series, new: Cells) -> bool:
    """Whether a lone feature is a text that some stored row has, such as a title. Other text is a thing to look for."""
    given = as_text(new.frame.to_series()).str.to_lowercase()
    return column.kind == "text" and bool(given.is_in(as_text(stored).str.to_lowercase().implode()).any())


def _shortened(hits: Hits, excess: Array) -> Hits:
    """Less each query's excess in the square. What is then left of it is rounding."""
    squares, excess = hits.distances**2, excess[hits.row_indices()]
    return hits._replace(distances=np.sqrt(np.where(squares > excess * (1 + 1e-5), squares - excess, 0)))


def _columns_of_model(training: Training) -> StoredColumns:
    targets = training.labels[training.y] if len(training.labels) else training.y
    columns = zip((*training.schema.features, training.target), (*training.values.T, targets), strict=True)
    typed = {column.name: (column, values) for column, values in columns}

    def read(name: str) -> tuple[Column, Array]:
        if name in typed:
            return typed[name]
        return _columns_of_table(cells_of([(name, training.ids[name])], "The model"), Options()).read(name)

    return StoredColumns("The model", [*training.ids, *typed], read)


def _columns_of_table(cells: Cells, options: Options) -> StoredColumns:
    """Each is read as a target would be, since an ID or a text too can be asked for by its value."""
    kinds = {name: kind for name, kind in choose_columns(cells, options).kinds.items() if kind in PLAIN_KINDS}

    def read(name: str) -> tuple[Column, Array]:
        column, values = read_column(Parser(cells, options), name, kinds.get(name), True, [])
        assert values is not None
        return column, values

    return StoredColumns(cells.origin, cells.frame.columns, read)


class Scope(NamedTuple):
    """Which rows may be found."""

    where: Sequence[str] = ()
    same: Sequence[str | int] = ()


@dataclass(frozen=True)
class SearchableTable:
    """Rows to search, in the file's order."""

    schema: Schema
    space: Space
    values: Array
    lines: Array
    shown: pl.DataFrame
    stored: StoredColumns

    @cached_property
    def _index(self) -> Index:
        return Index(self.space.points(self.values), self.space.metric)

    @staticmethod
    def of_model(model: FittedModel) -> SearchableTable:
        training = model.training.take(np.argsort(model.training.lines))
        shown = {name: pl.Series(cells, dtype=pl.String) for name, cells in training.ids.items()}
        stored = _columns_of_model(training)
        for column, values in map(stored.read, [*training.names, training.target.name]):
            shown[column.name] = column.written(values)
        space = EmbeddedSpace(training.feature_map, model.main.predictor.main.embedding, model.training.gap_model)
        return SearchableTable(training.schema, space, training.values, training.lines, pl.DataFrame(shown), stored)

    @staticmethod
    def of_table(cells: Cells, options: Options, new: Cells | None, notes: list[str]) -> SearchableTable:
        """With a target, by the distance learned for it. Without, by the scaled columns that the new rows have."""
        if new is not None and (name := _naming_column(cells, new, options)):
            options = replace(options, id=[*options.id, name])
        chosen = choose_columns(cells, options)
        shown = cells.spelt([name for name in cells.frame.columns if name not in chosen.ignored])
        if chosen.target:
            training = prepare(cells, replace(options, k=None, radius=None))[0]
            found = SearchableTable.of_model(FittedModel(training))
            notes += training.notes
            kept = np.searchsorted(cells.lines, found.lines)
            return replace(found, shown=shown[kept], stored=_columns_of_table(cells.take(kept), options))
        if idle := [option for option in options.given() if option in _ABOUT_VOTES]:
            raise InputError(
                f"The option {idle[0]} is about a vote, and there is none without a --target. Leave it out."
            )
        table = type_table(cells, options, chosen.kinds, chosen.ignored)
        features = features_of(table, {chosen.group or ""})
        names = cells.frame.columns
        lone = None if new is None else _lone_column(new, names)
        by_name = new is not None and lone in table.values and _names_rows(table.named(lone), shown[lone], new)
        lacking = [] if new is None or by_name else _lacking(new, names)
        features = tuple(column for column in features if column.name not in lacking) or features
        features = compared(features, options, notes)
        target = lacking[0] if len(lacking) == 1 else None
        notes += [*table.notes, *table.left_out([*lacking, *(column.name for column in features)])]
        values = feature_values(table, features)
        space = fit_space(features, values, hyperparameters(options))
        schema = make_schema(table, features, target)
        return SearchableTable(schema, space, values, cells.lines, shown, _columns_of_table(cells, options))

    def _look_up(self, new: Cells) -> Array | None:
        """If the new rows are only an ID or a text, such as a title, the stored rows that they name."""
        column = _lone_column(new, self.shown.columns)
        if column is None or column == self.schema.target:
            return None
        for feature in self.schema.features:
            alone = len(self.schema.features) == 1
            if feature.name == column and (alone or not _names_rows(feature, self.shown[column], new)):
                return None
        given, stored, rows = new.frame.to_series(), as_text(self.shown[column]).str.to_lowercase(), []
        for at, name in enumerate(as_text(given).fill_null("")):
            found = (stored == name.lower()).arg_true().to_numpy()
            if len(found) != 1:
                which = f"lines {listing(self.lines[found].tolist())}" if len(found) else "no row"
                raise InputError(f"{new.at(at, given.name)}: {quote(name)} names {which}. It must name exactly one.")
            rows.append(found[0])
        return np.array(rows, np.int64)

    def _queries(
        self, new: Iterator[Cells], options: Options, notes: list[str]
    ) -> Iterator[tuple[Cells, Queries, Array | None]]:
        """With the cells as given, and with their own rows if they are stored."""
        for cells in new:
            if (own := self._look_up(cells)) is not None:
                yield cells, Queries(self.values[own], np.ones(len(own), bool), [], None), own
            else:  # this takes the remaining batches too, since each may settle a spelling for the next
                given, read = tee(chain([cells], new))
                for each, queries in zip(given, read_queries(read, self.schema, options, notes), strict=True):
                    yield each, queries, None

    def _same_values(self, column: Column, given: Cells, queries: Queries, options: Options) -> Array:
        cells = given if given.named else queries.cells or given
        for name in cells.frame.columns:
            if name_key(name) == name_key(column.name):
                return values_for(column, cells, name, options)
        raise InputError(f"{given.origin} lacks the column {quote(column.name)}, which must be the same. Add it.")

    def _search(self, points: Any, excess: Array | None, k: int, radius: float | None, among: Any) -> Hits:
        if radius is None:
            hits = Hits.of(*self._index.query(points, min(k, len(self._index)), among=among))
            hits = hits if among is None else hits.filter(hits.rows >= 0)
        else:
            hits = self._index.within(points, radius if excess is None else np.sqrt(radius**2 + excess), among=among)
        return hits if excess is None else _shortened(hits, excess)

    def nearest(
        self, new: Iterable[Cells], options: Options, scope: Scope, notes: list[str]
    ) -> Iterator[tuple[Hits, Array]]:
        """For each new row, its k nearest (5 unless told) or those within the radius. Also the rows' numbers."""
        mask = meeting(scope.where, self.stored, options) if scope.where else None
        same, done, alone = [self.stored.find(name) for name in scope.same], 0, 0
        k = options.k or 5 if options.radius is None else len(self.lines)
        for given, queries, own in self._queries(iter(new), options, notes):
            if same:
                theirs = [
                    self._same_values(column, given, queries, options) if own is None else values[own]
                    for column, values in same
                ]
                keys, asking = shared_keys(np.column_stack([values for _, values in same]), np.column_stack(theirs))
                keys = keys if mask is None else np.where(mask, keys, -1)
            usable = np.flatnonzero(queries.usable)
            for span in batches(len(usable), 1 + (1 << 22) // k):
                asked = usable[span]
                points, excess = self.space.queries(queries.values[asked], queries.cells and queries.cells.take(asked))
                among = Same(keys, asking[asked]) if same else mask
                hits = self._search(points, excess, k + (own is not None), options.radius, among)
                hits = hits if own is None else without_own(hits, k, own[span])
                alone += int((np.diff(hits.offsets) == 0).sum())
                yield hits, done + asked + 1
            done += len(queries.values)
        if alone and any(scope):
            notes.append(f"For {counted(alone, 'new row')}, no row meets the conditions.")

    def table(self, hits: Hits, numbers: Array) -> pl.DataFrame:
        (offsets, rows, distances), queries = hits, hits.row_indices()
        ranks = np.arange(len(rows)) - offsets[queries] + 1
        ours = pl.DataFrame({"query": numbers[queries], "rank": ranks, "distance": distances, "line": self.lines[rows]})
        found = change_text(self.shown[rows], as_text).get_columns()
        return side_by_side(found, ours.get_columns(), front=False)


@documented(Options)
def similar(
    source: Any,
    new: Any,
    *,
    target: str | int | None = None,
    where: Sequence[str] = (),
    same: Sequence[str | int] = (),
    **options: Unpack[Keywords],
) -> pl.DataFrame:
    """The rows of a table or a model that are nearest to each new row, with their distances and line numbers.

    Args:
        source: A table, or a model. With a model or a `target`, the distance is the learned one.
        new: New rows. They may instead name stored rows by one ID or text column, such as `{"title": "Alien"}`.
        where: Conditions that the rows must all meet, such as "year>=2015". They are never run as code.
        same: Columns in which the rows must equal the new row.
    """
    settings, notes = Options.named({**options, "target": target}), list[str]()
    if isinstance(source, Model):
        source._fitted.check_unsettled(settings, ["k", "radius"])
        searchable = SearchableTable.of_model(source._fitted)
        rows = list(read_batches(new, settings, searchable.schema.names))
    else:
        cells = read_cells(source, settings)
        rows = list(read_batches(new, settings, cells.frame.columns))
        searchable = SearchableTable.of_table(cells, settings, rows[0], notes)
    blocks, count, most = [], 0, limits.SIMILAR_CELLS // (searchable.shown.width + 4)
    for hits, numbers in searchable.nearest(rows, settings, Scope(several(where), several(same)), notes):
        if (count := count + len(hits.rows)) > most:
            raise InputError(f"The search finds over {most:,} rows. Use a smaller radius or k, or fewer new rows.")
        blocks.append((hits, numbers))
    warn(notes)
    return pl.concat(starmap(searchable.table, blocks)) if blocks else pl.DataFrame()
