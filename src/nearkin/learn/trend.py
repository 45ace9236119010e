"""An additive trend, along which each neighbour is adjusted for how it differs from the query."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans, spread
from nearkin.learn.descent import minimise
from nearkin.learn.examples import Examples, moments
from nearkin.learn.ramps import MOST_LEVELS, Basis, multiply

PENALTIES = 30.0, 3.0, 0.3
_MOST_RAMPS, _MOST_OUTCOMES = 600, 400_000
_LEAST_PRIOR = 0.2  # rows' worth of belief that a level changes nothing


class Trend(NamedTuple):
    """A sum of ramps times `unit`, or for classes its softmax, plus an offset for each level of large categories."""

    basis: Basis
    slopes: Array  # (ramps + 1, outputs); the last row is the constant
    unit: float  # 0 for classes
    level_columns: tuple[int, ...] = ()
    level_offsets: tuple[Array, ...] = ()  # (levels + 2, outputs); the last two rows serve unseen levels and gaps

    def _sums(self, values: Array) -> Array:
        parts = [
            multiply(self.basis.design(self.basis.locate(values[span])), self.slopes[:-1])
            for span in spans(len(values), 4096)
        ]
        sums: Array = np.concatenate(parts) + self.slopes[-1]
        return sums

    def _smooth(self, values: Array) -> Array:
        return self._sums(values) * self.unit if self.unit else softmax(self._sums(values))

    def at(self, values: Array) -> Array:
        result = self._smooth(values)
        for column, offsets in zip(self.level_columns, self.level_offsets, strict=True):
            result += offsets[values[:, column].astype(int)]
        return result

    def changes(self, start: Array, end: Array) -> Array:
        """`at(end) - at(start)` for several rows and one, split by column: (rows, columns, outputs)."""
        basis, changes = self.basis, np.zeros((*start.shape, self.slopes.shape[1]))
        rises = basis.design(basis.locate(end)).astype(float) - basis.design(basis.locate(start))
        np.add.at(changes.swapaxes(0, 1), basis.columns[basis.owners()], rises.T[:, :, None] * self.slopes[:-1, None])
        if self.unit:
            changes *= self.unit
        else:  # a change of probability is that of its logarithm, times the logarithmic mean of its ends
            before, after = self._smooth(start).clip(1e-300), self._smooth(end).clip(1e-300)
            logs = np.log(after) - np.log(before)
            mean = np.divide(after - before, logs, out=before.copy(), where=np.abs(logs) > 1e-9)[:, None]
            changes = mean * (changes - (mean * changes).sum(axis=2, keepdims=True) / mean.sum(axis=2, keepdims=True))
        for column, offsets in zip(self.level_columns, self.level_offsets, strict=True):
            changes[:, column] += offsets[int(end[0, column])] - offsets[start[:, column].astype(int)]
        return changes


def softmax(sums: Array) -> Array:
    powers: Array = np.exp(sums - sums.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _invert_lower(matrix: Array) -> Array:
    """By halves, which is several times quicker than NumPy's general inverse, and than importing SciPy's."""
    half = len(matrix) // 2
    if half < 32:
        return np.linalg.inv(matrix)
    top, bottom = _invert_lower(matrix[:half, :half]), _invert_lower(matrix[half:, half:])
    return np.block([[top, np.zeros_like(matrix[:half, half:])], [-bottom @ matrix[half:, :half] @ top, bottom]])


def _logistic(design: Array, outcomes: Array, importance: Array, gram: Array, penalty: Array) -> Array:
    """Softmax regression by L-BFGS, in coordinates in which the curvature is nearly round."""
    whiten = _invert_lower(np.linalg.cholesky(0.03 * gram + np.diag(penalty))).astype(np.float32)
    truth, weights = outcomes.T.astype(np.float32), importance.astype(np.float32)

    def slopes_at(flat: Array) -> Array:
        slopes: Array = flat.reshape(len(truth), -1).astype(np.float32) @ whiten
        return slopes

    def loss(flat: Array) -> tuple[float, Array]:
        slopes = slopes_at(flat)
        sums = slopes @ design.T
        sums -= sums.max(axis=0)
        powers, pulled = np.exp(sums), slopes * penalty
        totals = powers.sum(axis=0)
        misfit = (np.log(totals) - (sums * truth).sum(axis=0)) @ importance
        rises = ((powers / totals - truth) * weights) @ design + pulled.astype(np.float32)
        return misfit + (slopes * pulled).sum() / 2, (rises @ whiten.T).ravel().astype(np.float64)

    return slopes_at(minimise(loss, len(truth) * len(whiten), 20)).T.astype(np.float64)


def fit_trends(
    examples: Examples, basis: Basis, relevance: Array, penalties: tuple[float, ...], threads: int
) -> list[Trend]:
    """One trend for each penalty. Columns that the distance found relevant are penalised less."""
    examples = examples.take(slice(_MOST_OUTCOMES // max(examples.classes, 1)))
    keep = relevance >= np.sort(relevance)[-_MOST_RAMPS:][0] * (1 + 1e-9 * (len(relevance) > _MOST_RAMPS))
    keep |= not keep.any()
    basis, relevance = basis.select(keep[basis.starts[:-1]]), relevance[keep]
    sizes = basis.even * (relevance / np.sqrt(np.mean(relevance**2))) ** 0.5
    rises, importance = basis.design(basis.locate(examples.values)), examples.importance()
    centre = rises.mean(axis=0)
    design = np.column_stack([(rises - centre) * sizes.astype(np.float32), np.ones(len(rises), np.float32)])
    weighted = design * importance.astype(np.float32)[:, None]
    gram = (weighted.T @ design).astype(np.float64)
    gram += np.diag(1e-5 * gram.diagonal())  # outweighs the rounding in float32
    # Classes are numbered by first appearance, so that their names cannot change the rounding.
    labels = np.argsort([np.argmax(column) for column in examples.outcomes().T], kind="stable")
    mean, unit = (0.0, 0.0) if examples.classes else moments(examples.targets)

    def fit(strength: float) -> Trend:
        penalty = np.append(np.full(len(sizes), strength), 1e-3)
        if examples.classes:
            found = _logistic(design, examples.outcomes()[:, labels], importance, gram, penalty)[:, np.argsort(labels)]
        else:
            found = np.linalg.solve(
                gram + np.diag(penalty), weighted.T @ ((examples.outcomes() - mean) / unit).astype(np.float32)
            )
        slopes = found[:-1] * sizes[:, None]
        constant = found[-1] - centre @ slopes + (mean / unit if unit else 0)
        return _with_levels(Trend(basis, np.vstack([slopes.astype(np.float32), constant]), unit), examples)

    return spread(fit, penalties, threads)


def _with_levels(trend: Trend, examples: Examples) -> Trend:
    """Add shrunken mean residuals for categories with more levels than the basis holds."""
    large = tuple(column for column, levels in enumerate(examples.levels) if levels > MOST_LEVELS)
    if not large:
        return trend
    residuals, tables = examples.outcomes() - trend.at(examples.values), []
    for column in large:  # each on its own, so that their order does not matter
        size = examples.levels[column] + 2
        codes = examples.values[:, column].astype(int) % size
        counts = np.bincount(codes, minlength=size)[:, None]
        sums = np.column_stack([np.bincount(codes, residual, size) for residual in residuals.T])
        # The levels' means vary by chance, and by more than that only if they matter.
        noise = float(residuals.var(axis=0).sum()) + 1e-300
        signal = (float((sums**2 / counts.clip(1)).sum()) - noise * np.count_nonzero(counts)) / len(codes)
        tables.append(sums / (counts + min(max(noise / max(signal, noise * 1e-6) - 1, _LEAST_PRIOR), 1e6)))
    return trend._replace(level_columns=large, level_offsets=tuple(tables))
