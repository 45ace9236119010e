"""Flags a row that is unlike anything in training, and names the feature that makes it so."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.ensemble import ComponentKNN, Predictor, RawPrediction
from nearkin.learn.holdout import Holdout

_SAMPLE, _LEAST_ROWS = 1000, 30  # for the distance
_FOLDS = 3
_BEYOND = 0.5  # of a feature's range; more for few rows, whose range says less
_FAR = 3.0  # times the largest distance from a held-out row to its nearest


class NoveltyBounds(NamedTuple):
    lows: Array
    highs: Array
    distance: float

    def novel_feature(self, predictor: Predictor, X: Array, raw: RawPrediction) -> Array:
        """For each row, the feature that makes it unusual, or -1."""
        with np.errstate(over="ignore"):
            excess = np.fmax(self.lows - X, X - self.highs) / (self.highs - self.lows).clip(1e-300)
        excess = np.nan_to_num(excess, nan=-1)
        features = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1), -1)
        if len(far := np.flatnonzero((features < 0) & (raw.nearest > self.distance) & (raw.nearest < np.inf))):
            nearest = predictor.dataset.X[predictor.main.unweighted.firsts()[raw.nearest_voter[far]]]
            features[far] = predictor.main.embedding.differences(nearest, X[far]).argmax(axis=1)
        return features


def fit_novelty(predictor: Predictor, holdout: Holdout) -> NoveltyBounds:
    X, main = predictor.dataset.X, predictor.main
    lows, highs = np.fmin.reduce(X), np.fmax.reduce(X)
    slack = np.where(
        np.array(predictor.dataset.n_levels) > 0, np.nan, (highs / 2 - lows / 2) * 2 * (_BEYOND + 5 / len(X))
    )
    if holdout.split == "shuffled":
        rows = np.arange(0, len(X), 1 + len(X) // _SAMPLE)
        found = main.unweighted.search(main.embedding.transform(X[rows]), 1, exclude=rows)
    else:
        train, test = holdout.last_fold(predictor.dataset, _FOLDS)
        knn = ComponentKNN(main.embedding, predictor.dataset.take(train), (), None)
        found = knn.unweighted.search(main.embedding.transform(X[test[:_SAMPLE]]), 1)
    farthest = found.distances[found.weight > 0].max(initial=0) * _FAR ** (2 if main.embedding.squared else 1)
    return NoveltyBounds(lows - slack, highs + slack, float(farthest) if farthest and len(X) >= _LEAST_ROWS else np.inf)
