"""The rows nearest to a new one, with or without a target."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, starmap
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.compiled.threads import spans
from nearkin.errors import InputError, note
from nearkin.learn.examples import Examples
from nearkin.learn.predictor import Space, stated_index
from nearkin.model.inspection import choose_columns
from nearkin.model.model import Model, check_unsettled
from nearkin.model.queries import read_queries, side_by_side
from nearkin.model.training import compared, feature_values, features_of, make_schema, make_wishes, prepare
from nearkin.options import Options
from nearkin.search.hits import Hits, without_own
from nearkin.tables import limits
from nearkin.tables.cells import Array, Cells, as_text, change_text, listing, name_key, quote
from nearkin.tables.kinds import read_column
from nearkin.tables.matching import Schema
from nearkin.tables.parser import Parser
from nearkin.tables.sources import read_batches, read_cells
from nearkin.tables.table import type_table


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
    return name if len(column.levels) >= 0.75 * len(cells.lines) else None


class Collection(NamedTuple):
    """Rows to search, in the file's order."""

    schema: Schema
    space: Space
    values: Array
    lines: Array
    shown: pl.DataFrame

    @staticmethod
    def of_model(model: Model) -> "Collection":
        training, order = model.training, np.argsort(model.training.lines)
        shown = {name: pl.Series(cells, dtype=pl.String) for name, cells in training.ids.items()}
        for column, values in zip(training.schema.needed, training.examples.values.T, strict=True):
            shown[column.name] = column.written(values)
        targets = training.examples.targets
        shown[model.target] = training.target.written(training.labels[targets] if len(training.labels) else targets)
        return Collection(
            training.schema,
            model.design.panels[0].space,
            training.examples.values[order],
            training.lines[order],
            pl.DataFrame(shown)[order],
        )

    @staticmethod
    def of_table(cells: Cells, options: Options, new: Cells | None) -> "Collection":
        """With a target, by the distance learned for it. Without, by the scaled columns that the new rows have."""
        if new is not None and (name := _naming_column(cells, new, options)):
            options = replace(options, id=[*options.id, name])
        chosen = choose_columns(cells, options)
        shown = cells.spelt([name for name in cells.frame.columns if name not in chosen.ignored])
        if chosen.target:
            found = Collection.of_model(Model(prepare(cells, replace(options, k=None, radius=None))[0]))
            return found._replace(shown=shown[np.searchsorted(cells.lines, found.lines)])
        if idle := [option for option in options.given() if option in ("task", "weights", "balanced")]:
            raise InputError(
                f"The option {idle[0]} is about a vote, and there is none without a --target. Leave it out."
            )
        table = type_table(cells, options, chosen.kinds, chosen.ignored)
        note(*table.notes, *table.left_out())
        features = features_of(table, {chosen.group or ""})
        names = cells.frame.columns
        lacking = [] if new is None else _lacking(new, names)
        features = tuple(column for column in features if column.name not in lacking) or features
        features = compared(features, options)
        target = lacking[0] if len(lacking) == 1 else None
        values, levels = feature_values(table, features), tuple(len(column.levels) for column in features)
        space = make_wishes(options).scaled(Examples(values, levels, np.zeros(len(values)), 0))
        return Collection(make_schema(table, features, target), space, values, cells.lines, shown)

    def _look_up(self, new: Cells) -> Array | None:
        """If the new rows are only an ID or a text, such as a title, the stored rows that they name."""
        column = _lone_column(new, self.shown.columns)
        if column is None or column in (self.schema.target, *(feature.name for feature in self.schema.needed)):
            return None
        given, stored, rows = new.frame.to_series(), as_text(self.shown[column]).str.to_lowercase(), []
        for at, name in enumerate(as_text(given).fill_null("")):
            found = (stored == name.lower()).arg_true().to_numpy()
            if len(found) != 1:
                which = f"lines {listing(self.lines[found].tolist())}" if len(found) else "no row"
                raise InputError(f"{new.at(at, given.name)}: {quote(name)} names {which}. It must name exactly one.")
            rows.append(found[0])
        return np.array(rows, np.int64)

    def _queries(self, batches: Iterator[Cells], options: Options) -> Iterator[tuple[Array, Array, Array | None]]:
        """Values, a mask of the usable ones, and their own rows if they are stored."""
        for cells in batches:
            if (own := self._look_up(cells)) is not None:
                yield self.values[own], np.ones(len(own), bool), own
            else:  # this takes the remaining batches too, since each may settle a spelling for the next
                for queries in read_queries(chain([cells], batches), self.schema, options):
                    yield queries.values, queries.usable, None

    def nearest(self, batches: Iterable[Cells], options: Options) -> Iterator[tuple[Hits, Array]]:
        """For each new row, its k nearest (5 unless told) or those within the radius. Also the rows' numbers."""
        index, radius, done = stated_index(self.space, self.values), options.radius, 0
        k = options.k or 5 if radius is None else len(index)
        for values, usable, own in self._queries(iter(batches), options):
            usable_rows = np.flatnonzero(usable)
            for span in spans(len(usable_rows), 1 + (1 << 22) // k):
                asked = usable_rows[span]
                points, most = self.space.points(values[asked]), min(k + (own is not None), len(index))
                hits = Hits.of(*index.query(points, most)) if radius is None else index.within(points, radius)
                yield hits if own is None else without_own(hits, k, own[span]), done + asked + 1
            done += len(values)

    def table(self, hits: Hits, numbers: Array) -> pl.DataFrame:
        (offsets, rows, distances), owners = hits, hits.owners()
        ranks = np.arange(len(rows)) - offsets[owners] + 1
        ours = pl.DataFrame({"query": numbers[owners], "rank": ranks, "distance": distances, "line": self.lines[rows]})
        found = change_text(self.shown[rows], as_text).get_columns()
        return side_by_side(found, ours.get_columns(), front=False)


def similar(source: Any, new: Any, **options: Any) -> pl.DataFrame:
    """The rows of a table or a model that are nearest to each new row, with their distances and line numbers.

    `new` may instead name stored rows by one ID or text column, such as `{"title": "Alien"}`.
    """
    settings = Options.named(options)
    if isinstance(source, Model):
        check_unsettled(source, settings, ["k", "radius"])
    cells = None if isinstance(source, Model) else read_cells(source, settings)
    rows = list(read_batches(new, settings, source.training.schema.names if cells is None else cells.frame.columns))
    collection = Collection.of_model(source) if cells is None else Collection.of_table(cells, settings, rows[0])
    blocks, count, most = [], 0, limits.SIMILAR_CELLS // (collection.shown.width + 4)
    for hits, numbers in collection.nearest(rows, settings):
        if (count := count + len(hits.rows)) > most:
            raise InputError(f"The search finds over {most:,} rows. Use a smaller radius or k, or fewer new rows.")
        blocks.append((hits, numbers))
    return pl.concat(starmap(collection.table, blocks)) if blocks else pl.DataFrame()
