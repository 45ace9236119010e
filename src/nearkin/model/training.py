"""The training rows, as the user's columns and as a dataset to learn from."""

import functools
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.learn.dataset import Dataset, canonical_order
from nearkin.learn.fitting import Hyperparameters, Problem
from nearkin.learn.holdout import SPLITS, Holdout, Split
from nearkin.model.dependence import Subjects
from nearkin.model.features import Encoder, FeatureMap
from nearkin.model.gaps import GapModel
from nearkin.tables.cells import Array
from nearkin.tables.columns import WHOLE, Column
from nearkin.tables.matching import Schema


class Choices(NamedTuple):
    """The user's options that an update needs, and that nothing else in a model shows."""

    declared: tuple[str, ...] = ()  # the columns that were given a kind
    shuffle: bool = False
    balanced: bool = False
    cost: tuple[str, ...] = ()
    order: tuple[str, ...] = ()


@dataclass(frozen=True)
class Training:
    schema: Schema
    target: Column
    labels: Array  # the target's value for each class; empty for regression
    settings: Hyperparameters
    values: Array  # (rows, the schema's features)
    y: Array
    costs: Array  # of missing each class; empty if all cost the same
    encoders: tuple[Encoder, ...]
    column_order: Array  # the canonical one, or empty if the rows are still in the file's order
    lines: Array
    place: str
    ids: dict[str, list[str | None]]  # of the columns that the user named
    time: int | None = None  # the column that orders the rows
    subjects: Subjects | None = None
    named_splits: tuple[Split, ...] = ()  # those that the user asked for
    choices: Choices = field(default_factory=Choices)
    notes: tuple[str, ...] = ()

    @property
    def task(self) -> str:
        return "classification" if len(self.labels) else "regression"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.schema.features]

    @functools.cached_property
    def feature_map(self) -> FeatureMap:
        return FeatureMap(self.schema.features, self.encoders)

    @functools.cached_property
    def dataset(self) -> Dataset:
        X = self.feature_map.transform(self.values)
        return Dataset(X, self.feature_map.n_levels, self.y, len(self.labels))

    @functools.cached_property
    def gap_model(self) -> GapModel:
        return GapModel(self.feature_map, self.values, self.y, self.split_column("group"))

    @property
    def splits(self) -> list[Split]:
        """The ways in which new rows may differ, from the shuffled one on."""
        return [split for split in SPLITS if split == "shuffled" or self.split_column(split)]

    def split_column(self, split: Split) -> str | None:
        if split == "time" and self.time is not None:
            return self.schema.features[self.time].name
        return self.subjects.column if split == "group" and self.subjects else None

    def holdout(self, split: Split) -> Holdout:
        if split == "time" and self.time is not None:  # a row with no time is never held out
            return Holdout(split, np.fmax(self.values[:, self.time], -np.inf), self.time)
        return Holdout(split, self.subjects.keys) if split == "group" and self.subjects else Holdout()

    def problem(self, split: Split = "shuffled") -> Problem:
        """Who a subject is says nothing of a new one, so that split leaves the column out, if there are others."""
        sources, order = self.feature_map.sources, self.column_order
        if len(order):
            order = np.argsort(np.argsort(order)[sources], kind="stable")
        if split == "group" and len(self.names) > 1:
            order = order[np.array(self.names)[sources[order]] != self.split_column(split)]
        return Problem(self.dataset, order, self.settings, self.holdout(split))

    @functools.cached_property
    def ordered(self) -> Training:
        """With the rows in canonical order, which every choice and every fold needs."""
        if len(self.column_order):
            return self
        values = np.column_stack([self.values, self.subjects.codes]) if self.subjects else self.values
        rows, order = canonical_order(Dataset(values, (), self.y, len(self.labels)))
        return replace(self.take(rows), column_order=order[order < self.values.shape[1]])

    def take(self, rows: Array) -> Training:
        ids = {name: [cells[row] for row in rows.tolist()] for name, cells in self.ids.items()}
        subjects = self.subjects and self.subjects._replace(codes=self.subjects.codes[rows])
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
