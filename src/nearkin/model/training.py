"""The training rows, as the user's columns and as a dataset to learn from."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.learn.dataset import Dataset, canonical_order
from nearkin.learn.fitting import Hyperparameters, Problem
from nearkin.model.features import Encoder, FeatureMap
from nearkin.tables.cells import Array
from nearkin.tables.columns import WHOLE, Column
from nearkin.tables.matching import Schema


@dataclass(frozen=True)
class Training:
    schema: Schema
    target: Column
    labels: Array  # the target's value for each class; empty for regression
    settings: Hyperparameters
    values: Array  # (rows, the schema's features)
    y: Array
    balanced: bool
    encoders: tuple[Encoder, ...]
    feature_order: Array  # the canonical one, or empty if the rows are still in the file's order
    lines: Array
    place: str
    ids: dict[str, list[str | None]]  # of the columns that the user named
    subjects: Array | None = None
    notes: tuple[str, ...] = ()

    @property
    def task(self) -> str:
        return "classification" if len(self.labels) else "regression"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.schema.features]

    @property
    def feature_map(self) -> FeatureMap:
        return FeatureMap(self.schema.features, self.encoders)

    @functools.cached_property
    def dataset(self) -> Dataset:
        X = self.feature_map.transform(self.values)
        return Dataset(X, self.feature_map.n_levels, self.y, len(self.labels), self.balanced)

    @property
    def problem(self) -> Problem:
        return Problem(self.dataset, self.feature_order, self.settings, self.subjects)

    @functools.cached_property
    def ordered(self) -> "Training":
        """With the rows in canonical order, which every choice and every fold needs."""
        if len(self.feature_order):
            return self
        rows, feature_order = canonical_order(self.dataset)
        return replace(self.take(rows), feature_order=feature_order)

    def take(self, rows: Array) -> "Training":
        ids = {name: [cells[row] for row in rows.tolist()] for name, cells in self.ids.items()}
        subjects = None if self.subjects is None else self.subjects[rows]
        return replace(
            self, values=self.values[rows], y=self.y[rows], lines=self.lines[rows], ids=ids, subjects=subjects
        )

    @functools.cached_property
    def classes(self) -> pl.Series:
        """Each class as the user wrote it: as text, or as a number."""
        if self.target.kind != "number":
            names = pl.Series([self.target.show(label) for label in self.labels], dtype=pl.String)
            if sorted(self.target.levels) == ["false", "true"]:
                return names == "true"
            return names.cast(pl.Int64) if self.target.style == WHOLE else names
        whole = (self.labels == self.labels.round()).all() and np.abs(self.labels).max(initial=0) < 2**53
        return pl.Series(self.labels.astype(np.int64) if whole else self.labels)

    def outcome(self, row: int) -> str | None:
        return self.target.show(self.labels[self.y[row]] if len(self.labels) else self.y[row])

    def name_of(self, row: int) -> str:
        """By the user's own IDs, or else by line."""
        return " ".join(cells[row] or "" for cells in self.ids.values()).strip() or f"{self.place} {self.lines[row]}"
