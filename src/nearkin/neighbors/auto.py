"""The self-tuning model as scikit-learn estimators."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.errors import InputError, warn
from nearkin.forks import check_not_forked
from nearkin.model.branch import Answers
from nearkin.model.fitted import FittedModel
from nearkin.model.model import Model
from nearkin.model.preparing import feature_values, prepare
from nearkin.model.queries import Queries
from nearkin.options import Options
from nearkin.tables.cells import Cells
from nearkin.tables.frames import cells_of, read_object
from nearkin.tables.matching import conform


class _Auto(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _cells(self, X: Any, reset: bool) -> tuple[Cells, bool]:
        """X under the names it had in `fit`, and whether it is all plain numbers."""
        check_not_forked()
        is_frame = hasattr(X, "columns")
        if not is_frame:
            text = hasattr(X, "dtype") and (
                X.dtype.kind == "U" or (X.dtype == object and any(isinstance(cell, str) for cell in X.flat))
            )
            X = check_array(X, dtype=None if text else np.float64, ensure_all_finite="allow-nan", estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        cells = cells_of(X.items(), "X") if hasattr(X, "items") else read_object(X, "X")
        if reset:
            self._names = cells.frame.columns
        cells.frame.columns = self._names
        return dataclasses.replace(cells, named=True), not is_frame and X.dtype.kind == "f"

    def _fit(self, X: Any, targets: Array, task: Any) -> Self:
        cells, numbers = self._cells(X, reset=True)
        check_consistent_length(cells.lines, targets)
        name = "target" + "_" * max(
            len(name) + 1 - len("target") if name.startswith("target") else 0 for name in self._names
        )
        kinds = {column: "number" for column in self._names if numbers} | {name: "number"}
        options = Options(target=name, task=task, kind=kinds, **self.get_params())  # type: ignore[arg-type]
        table = dataclasses.replace(cells, frame=cells.frame.hstack([pl.Series(name, targets)]))
        self.model_ = Model(FittedModel(prepare(table, options)[0]))
        warn(self.model_.notes)
        return self

    def _answers(self, X: Any, calibrated: bool = False) -> Iterator[Answers]:
        """Block by block."""
        check_is_fitted(self, "model_")
        model = self.model_._fitted
        table = conform(self._cells(X, reset=False)[0], model.training.schema, Options())
        warn(table.notes)
        values = feature_values(table, model.training.schema.features)
        rows = model.new_rows(Queries(values, np.ones(len(values), bool), [], table.cells))
        spans = batches(len(values), model.main.predictor.block)
        return (model.answer(rows.take(span), calibrated=calibrated) for span in spans)


def _column(y: Any, estimator: Any, dtype: Any) -> Array:
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    column: Array = column_or_1d(
        check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=estimator), warn=True
    )
    return column


class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    """`nearkin.fit` for classes: it takes a data frame with text, dates and gaps, or an array, and tunes itself.

    The parameters are the options of the same names. After `fit`, `model_` is the `nearkin.Model`, with class numbers
    as its target. A row with nothing usable in it is answered as one of missing values.
    """

    def __init__(
        self, *, k: int | None = None, metric: str | None = None, weights: str | None = None, balanced: bool = False
    ) -> None:
        self.k, self.metric, self.weights, self.balanced = k, metric, weights, balanced

    def fit(self, X: Any, y: Any) -> Self:
        labels = _column(y, self, None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return self._fit(X, codes, "classification")

    def predict(self, X: Any) -> Array:
        labels = np.concatenate([block.labels for block in self._answers(X)])
        classes: Array = self.classes_[labels]
        return classes

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities. They are fitted on the first call."""
        blocks = self._answers(X, calibrated=True)
        return np.concatenate([np.where(np.isnan(block.chances), block.scores, block.chances) for block in blocks])


class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    """`nearkin.fit` for amounts. See `AutoClassifier`."""

    def __init__(self, *, k: int | None = None, metric: str | None = None, weights: str | None = None) -> None:
        self.k, self.metric, self.weights = k, metric, weights

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, _column(y, self, np.float64), "regression")

    def predict(self, X: Any) -> Array:
        return np.concatenate([block.scores[:, 0] for block in self._answers(X)])
