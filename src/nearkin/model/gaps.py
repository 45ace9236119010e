"""Gaps in new rows where training has too few to learn from. The model cannot read those, so they are estimated."""

import functools
from collections.abc import Sequence

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.copula import DRAWS, GaussianCopula
from nearkin.model.features import FeatureMap
from nearkin.tables.categories import MISSING

_FEW, _RARE = 10, 0.01  # gaps in a column, and their share of its rows


class GapModel:
    def __init__(self, feature_map: FeatureMap, values: Array, y: Array, subject: str | None) -> None:
        """`values` and `y` are training's. A row with no subject is that of a new one, and so has no gap there."""
        self._feature_map, self._values, self._y, columns = feature_map, values, y, feature_map.columns
        self._coded = np.array([column.is_coded for column in columns])
        self._kinds: Sequence[str] = ["" if column.name == subject else column.kind for column in columns]
        few = min(_FEW, _RARE * len(values))
        self._full = np.array([column.missing < few and column.name != subject for column in columns])

    @functools.cached_property
    def _copula(self) -> GaussianCopula:
        return GaussianCopula(self._values, self._kinds, self._y)

    def gaps(self, values: Array) -> Array:
        """A mask of the cells."""
        found: Array = self._full & (np.isnan(values) | (self._coded & (values == MISSING)))
        return found

    def estimated(self, values: Array) -> Array:
        gaps = self.gaps(values)
        return self._copula.estimated(values, gaps) if gaps.any() else values

    def draws(self, values: Array, X: Array) -> Array:
        """The features of rows that have gaps, `DRAWS` times each, with other likely values in the gaps each time."""
        gaps = self.gaps(values)
        drawn = self._feature_map.transform(self._copula.draws(values, gaps).reshape(-1, values.shape[1]))
        return np.where(gaps[:, self._feature_map.sources].repeat(DRAWS, axis=0), drawn, X.repeat(DRAWS, axis=0))
