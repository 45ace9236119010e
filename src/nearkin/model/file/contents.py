"""What a model file holds. Kernels check no bounds, so every index and shape that they trust is checked here."""

from typing import NamedTuple

import numpy as np

from nearkin.learn.calibration import Calibration
from nearkin.learn.dataset import are_indices
from nearkin.learn.ensemble import Ensemble
from nearkin.learn.novelty import NoveltyBounds
from nearkin.model.training import Training
from nearkin.tables import limits
from nearkin.tables.columns import FEATURE_KINDS, Column

_MOST_COMPONENTS, _MOST_LEARNERS = 8, 64


def _is_sound_column(column: Column, values: np.ndarray) -> bool:
    texts = all(isinstance(text, str) for text in (column.name, column.unit, *column.levels))
    coded = column.kind != "category" or ((values >= -1) & (values < len(column.levels))).all()
    distinct = len(set(column.levels)) == len(column.levels) and bool(column.levels) <= (column.kind == "category")
    return bool(texts and coded and distinct and column.kind in FEATURE_KINDS and column.low <= column.high)


class Contents(NamedTuple):
    training: Training
    ensemble: Ensemble
    calibration: Calibration | None
    novelty: NoveltyBounds

    def is_sound(self) -> bool:
        training, dataset, (components, trends) = self.training, self.training.dataset, self.ensemble
        count, schema, calibration = len(training.values), training.schema, self.calibration
        columns = zip((*schema.features, training.target), (*training.values.T, training.labels), strict=True)
        learners = [learner for component in components for learner in component.learners]
        return (
            dataset.y.shape == training.lines.shape == (count,)
            and training.labels.shape == (dataset.n_classes,) <= (limits.CLASSES,)
            and bool(np.isfinite(dataset.y).all() and not np.isinf(dataset.X).any())
            and (not dataset.n_classes or are_indices(dataset.y, dataset.n_classes, count))
            and all(
                len(cells) == count and all(isinstance(c, str | None) for c in cells) for cells in training.ids.values()
            )
            and all(isinstance(name, str) for name in (*schema.names, *schema.ids))
            and all(_is_sound_column(column, values) and column.name in schema.names for column, values in columns)
            and len(components) <= _MOST_COMPONENTS
            and len(learners) <= _MOST_LEARNERS
            and all(learner.rule.k >= 1 and learner.nugget >= 0 for learner in learners)
            and all(trend.fits(dataset) for trend in trends)
            and all(component.embedding.fits(dataset) for component in components)
            and (calibration is None or calibration.fits(dataset))
        )
