"""Flags a row that is unlike anything in training, and names the column that makes it so."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.breakdown import differences
from nearkin.learn.predictor import Answers, Predictor

_ROWS = 1000
_BEYOND = 0.5  # of a column's range; more for few rows, whose range says less
_LONELY = 3.0  # times the largest distance from a training row to its nearest


class Familiar(NamedTuple):
    lows: Array
    highs: Array
    distance: float

    def strangest(self, predictor: Predictor, values: Array, answers: Answers) -> Array:
        """For each row, the column that makes it unusual, or -1."""
        with np.errstate(over="ignore"):
            excess = np.fmax(self.lows - values, values - self.highs) / (self.highs - self.lows).clip(1e-300)
        excess = np.nan_to_num(excess, nan=-1)
        columns = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1), -1)
        lonely = np.flatnonzero((columns < 0) & (answers.nearest > self.distance) & (answers.nearest < np.inf))
        if len(lonely):
            jury = predictor.juries[0]
            hits = jury.rows.index.neighbourhoods(jury.space.points(values[lonely]), 1)
            nearest = predictor.examples.values[jury.rows.firsts()[hits.rows[hits.offsets[:-1]]]]
            columns[lonely] = differences(jury.space, nearest, values[lonely]).argmax(axis=1)
        return columns


def find_familiar(predictor: Predictor) -> Familiar:
    values, jury = predictor.examples.values, predictor.juries[0]
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    margin = np.where(
        np.array(predictor.examples.levels) > 0, np.nan, (highs / 2 - lows / 2) * 2 * (_BEYOND + 5 / len(values))
    )
    own = np.arange(0, len(values), 1 + len(values) // _ROWS)
    poll = jury.rows.poll(jury.space.points(values[own]), 1, own=own)
    farthest = poll.distances[poll.mass > 0].max(initial=0) * _LONELY ** (
        2 if jury.space.metric == "sqeuclidean" else 1
    )
    return Familiar(lows - margin, highs + margin, float(farthest) if farthest and len(values) >= 30 else np.inf)
