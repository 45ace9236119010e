"""What a model file holds. Kernels check no bounds, so every index and shape that they trust is checked here."""

from typing import NamedTuple

import numpy as np

from nearkin.learn.calibration import Calibration
from nearkin.learn.dataset import Dataset, are_indices
from nearkin.learn.ensemble import Ensemble
from nearkin.learn.holdout import Split
from nearkin.learn.novelty import NoveltyBounds
from nearkin.model.projected import TextEncoder, VectorEncoder
from nearkin.model.training import Training
from nearkin.tables import limits
from nearkin.tables.columns import FEATURE_KINDS, Column

_MOST_COMPONENTS, _MOST_LEARNERS = 8, 64


def _is_sound_column(column: Column, values: np.ndarray) -> bool:
    texts = all(isinstance(text, str) for text in (column.name, column.unit, *column.levels))
    coded = not column.is_coded or ((values >= -1) & (values < len(column.levels or column.vectors))).all()
    distinct = len(set(column.levels)) == len(column.levels) and bool(column.levels) <= column.is_coded
    return bool(texts and coded and distinct and column.kind in FEATURE_KINDS and column.low <= column.high)


class SavedBranch(NamedTuple):
    split: Split
    ensemble: Ensemble
    calibration: Calibration | None
    novelty: NoveltyBounds
    trend_values: tuple[np.ndarray, ...]  # on the training rows, to load sooner; left out if they would be large

    def fits(self, dataset: Dataset) -> bool:
        components, trends, _ = self.ensemble
        learners = [learner for component in components for learner in component.learners]
        return (
            len(components) <= _MOST_COMPONENTS
            and len(learners) <= _MOST_LEARNERS
            and all(learner.rule.k >= 1 and learner.nugget >= 0 for learner in learners)
            and all(trend.fits(dataset) for trend in trends)
            and len(self.trend_values) in (0, len(trends))
            and all(each.shape == (len(dataset.y), dataset.n_classes or 1) for each in self.trend_values)
            and all(component.embedding.fits(dataset) for component in components)
            and (self.calibration is None or self.calibration.fits(dataset))
        )


class Contents(NamedTuple):
    training: Training
    branches: tuple[SavedBranch, ...]

    def is_sound(self) -> bool:
        training, dataset, subjects = self.training, self.training.dataset, self.training.subjects
        count, schema, names = len(training.values), training.schema, set(training.schema.names)
        columns = zip((*schema.features, training.target), (*training.values.T, training.labels), strict=True)
        return (
            dataset.y.shape == training.lines.shape == (count,)
            and training.labels.shape == (dataset.n_classes,) <= (limits.CLASSES,)
            and bool(np.isfinite(dataset.y).all() and not np.isinf(dataset.X).any())
            and (not dataset.n_classes or are_indices(dataset.y, dataset.n_classes, count))
            and all(
                len(cells) == count and all(isinstance(c, str | None) for c in cells) for cells in training.ids.values()
            )
            and all(isinstance(name, str) for name in (*schema.names, *schema.ids))
            and all(_is_sound_column(column, values) and column.name in names for column, values in columns)
            and all(each.is_sound() for each in training.encoders if isinstance(each, TextEncoder | VectorEncoder))
            and training.costs.shape in ((0,), training.labels.shape)
            and (subjects is None or (subjects.codes.shape == (count,) and subjects.hashes.ndim == 1))
            and set(training.named_splits) <= set(training.splits)
            and [branch.split for branch in self.branches] == training.splits
            and all(branch.fits(dataset) for branch in self.branches)
        )
