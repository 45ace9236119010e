"""The rows nearest to a new one, with or without a target."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.compiled.threads import spans
from nearkin.errors import InputError, note
from nearkin.learn.examples import Examples
from nearkin.learn.predictor import Space
from nearkin.model.inspection import choose_columns
from nearkin.model.model import Model
from nearkin.model.queries import read_queries, side_by_side
from nearkin.model.training import feature_values, features_of, make_schema, make_wishes, prepare
from nearkin.options import Options
from nearkin.search import Hits, Index
from nearkin.tables import limits
from nearkin.tables.cells import Array, Cells, as_text, name_key
from nearkin.tables.matching import Schema
from nearkin.tables.sources import read_batches, read_cells
from nearkin.tables.table import type_table


def _lacking(new: Cells, names: list[str]) -> list[str]:
    """The columns that the new rows leave out on purpose. One that seems misspelt is not among them."""
    if not new.named:
        return names[-1:] if new.frame.width == len(names) - 1 else []
    given, known = {name_key(name) for name in new.frame.columns}, {name_key(name) for name in names}
    absent = [name for name in names if name_key(name) not in given]
    return [name for name in absent if not get_close_matches(name_key(name), given - known, 1, 0.75)]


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
        chosen = choose_columns(cells, options)
        shown = cells.frame[:, [name not in chosen.ignored for name in cells.frame.columns]]
        if chosen.target:
            found = Collection.of_model(Model(prepare(cells, replace(options, k=None, radius=None))[0]))
            return found._replace(shown=shown[np.searchsorted(cells.lines, found.lines)])
        table = type_table(cells, options, chosen.kinds, chosen.ignored)
        note(*table.notes)
        features = features_of(table, {chosen.group or ""})
        names = cells.frame.columns
        lacking = [] if new is None else _lacking(new, names)
        features = tuple(column for column in features if column.name not in lacking) or features
        target = lacking[0] if len(lacking) == 1 else None
        values, levels = feature_values(table, features), tuple(len(column.levels) for column in features)
        space = make_wishes(options).scaled(Examples(values, levels, np.zeros(len(values)), 0))
        return Collection(make_schema(table, features, target), space, values, cells.lines, shown)

    def nearest(self, batches: Iterable[Cells], options: Options) -> Iterator[pl.DataFrame]:
        """For each new row, its k nearest (5 unless told) or those within the radius."""
        metric = "euclidean" if self.space.metric == "sqeuclidean" else self.space.metric
        index, done = Index(self.space.points(self.values), metric), 0
        k = min(options.k or 5, len(index))
        for queries in read_queries(batches, self.schema, options):
            usable = np.flatnonzero(queries.usable)
            for span in spans(len(usable), 1 + (1 << 22) // (k if options.radius is None else len(index))):
                points = self.space.points(queries.values[usable[span]])
                radius = options.radius
                hits = Hits.of(*index.query(points, k)) if radius is None else index.within(points, radius)
                (offsets, rows, distances), owners = hits, hits.owners()
                ours = {
                    "query": done + usable[span][owners] + 1,
                    "rank": np.arange(len(rows)) - offsets[owners] + 1,
                    "distance": distances,
                    "line": self.lines[rows],
                }
                found = [as_text(column) if column.dtype == pl.String else column for column in self.shown[rows]]
                yield side_by_side(found, [pl.Series(name, values) for name, values in ours.items()], front=False)
            done += len(queries.values)


def similar(source: Any, new: Any, **options: Any) -> pl.DataFrame:
    """The rows of a table or a model that are nearest to each new row, with their distances and line numbers."""
    settings = Options.named(options)
    cells = None if isinstance(source, Model) else read_cells(source, settings)
    rows = list(read_batches(new, settings, source.training.schema.names if cells is None else cells.frame.columns))
    collection = Collection.of_model(source) if cells is None else Collection.of_table(cells, settings, rows[0])
    frames, count = [], 0
    for frame in collection.nearest(rows, settings):
        if (count := count + len(frame)) > limits.SIMILAR_ROWS:
            raise InputError(
                f"The search finds over {limits.SIMILAR_ROWS:,} rows. Use a smaller radius, or fewer new rows."
            )
        frames.append(frame)
    return pl.concat(frames) if frames else pl.DataFrame()
