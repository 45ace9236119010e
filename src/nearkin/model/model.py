"""The public face of a fitted model."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

import polars as pl

from nearkin.errors import InputError, warn
from nearkin.model.display import Block, Renderable, TableBlock
from nearkin.model.explanation import Explanation
from nearkin.model.fitted import FittedModel
from nearkin.model.preparing import prepare
from nearkin.model.queries import read_queries
from nearkin.model.summary import decisions
from nearkin.model.updating import edited
from nearkin.options import Keywords, Options, ReadKeywords, ReadOptions, documented, several
from nearkin.tables.writing import check_destination


class Model(Renderable):
    """Predicts from the nearest training rows. Make one with `nearkin.fit` or `nearkin.load`.

    Attributes:
        target: The column that it predicts.
        task: "classification" or "regression".
        features: The columns that it predicts from.
        notes: What was worth knowing about the training table. A saved model keeps none.
    """

    def __init__(self, fitted: FittedModel, source: Any = None) -> None:
        self._fitted, self._source = fitted, Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        self.target: str = fitted.training.target.name
        self.task: str = fitted.training.task
        self.features: list[str] = fitted.training.names
        self.notes: list[str] = list(fitted.training.notes)

    @property
    def importance(self) -> dict[str, float]:
        """How much each column matters, largest first, as shares that sum to 1."""
        return self._fitted.importance

    @documented(ReadOptions)
    def predict(self, new: Any, level: float | None = None, **options: Unpack[ReadKeywords]) -> pl.DataFrame:
        """One row for each new row: its IDs, the `prediction`, class probabilities, and the column that is `unusual`.

        Args:
            new: A path, a pandas, Polars or Arrow table, or a dict for one row.
            level: Such as 0.9. Adds the interval `low` to `high`, or the `plausible` classes, which hold the truth
                about that often.
        """
        notes: list[str] = []
        queries = read_queries(new, self._fitted.training.schema, ReadOptions.named(options), notes)
        frames = list(self._fitted.predict(queries, level, notes))
        warn(notes)
        return pl.concat(frames, how="diagonal_relaxed") if len(frames) > 1 else frames[0]

    @documented(ReadOptions)
    def explain(self, row: Any, level: float | None = None, **options: Unpack[ReadKeywords]) -> Explanation:
        """Why one new row gets its prediction: the neighbours, their shares of the vote, and each adjustment.

        Args:
            row: As `new` is for `predict`, and so is `level`.
        """
        notes: list[str] = []
        queries = read_queries(row, self._fitted.training.schema, ReadOptions.named(options), notes)
        if len((first := next(queries)).values) != 1 or next(queries, None):
            raise InputError("explain takes exactly one row. Call it for each row in turn.")
        warn(notes)
        return replace(next(self._fitted.explain(first, level)), notes=notes)

    @documented(ReadOptions)
    def update(self, add: Any = None, remove: Any = (), **options: Unpack[ReadKeywords]) -> Self:
        """The model that `fit` gives on the edited table. This one is unchanged.

        Args:
            add: Rows with the target, as a table or a dict.
            remove: The rows' values in the `id` or `group` column of the fit, or their places, such as "line 17".
        """
        training = edited(self._fitted.training, add, several(remove), ReadOptions.named(options))
        warn(training.notes)
        return type(self)(FittedModel(training), self._source)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its training rows, to one file. An existing file is replaced only by a whole one."""
        check_destination(Path(path), [self._source])
        self._fitted.save(Path(path))

    def _blocks(self) -> list[Block]:
        ranked = [(name, f"{share:.0%}") for name, share in list(self.importance.items())[:15]]
        return [
            *decisions(self._fitted.training, self._fitted.main.ensemble),
            TableBlock(["column", "importance"], ranked),
        ]


@documented(Options)
def fit(table: Any, target: str | int | None = None, **options: Unpack[Keywords]) -> Model:
    """Learn to predict one column of a table from the others. What is not set is chosen from the data.

    >>> model = fit({"height": [150, 155, 160, 180, 185, 190], "size": list("SSSLLL")})
    >>> model.predict({"height": 183})["prediction"].item()
    'L'

    Args:
        table: A path, or a pandas, Polars or Arrow table.
    """
    training = prepare(table, Options.named({**options, "target": target}))[0]
    warn(training.notes)
    return Model(FittedModel(training), table)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model. The file holds only data, so this runs no code from it."""
    return Model(FittedModel.load(Path(path)))
