"""A generalised additive model on the splines: ridge regression, or for classes, softmax regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.lbfgs import minimise
from nearkin.learn.splines import SplineBasis, multiply, small_category
from nearkin.learn.trends.softmax import probability_changes, softmax

PENALTIES = 30.0, 3.0, 0.3
MOST_CLASSES = 64
_MOST_RAMPS, _MOST_OUTCOMES = 600, 400_000
_LEAST_PRIOR = 0.2  # rows' worth of belief that a level changes nothing


class AdditiveModel(NamedTuple):
    """A sum of ramps times `unit`, or for classes its softmax, plus an offset for each level of large categories."""

    basis: SplineBasis
    coef: Array  # (ramps + 1, outputs); the last row is the constant
    unit: float  # 0 for classes
    level_features: tuple[int, ...] = ()
    level_offsets: tuple[Array, ...] = ()  # (levels + 2, outputs); the last two rows serve unseen levels and gaps

    @property
    def memorises(self) -> bool:
        return False

    @property
    def extrapolates(self) -> bool:
        return False

    def _sums(self, X: Array) -> Array:
        parts = [
            multiply(self.basis.design(self.basis.locate(X[span])), self.coef[:-1]) for span in batches(len(X), 4096)
        ]
        sums: Array = np.concatenate(parts) + self.coef[-1]
        return sums

    def _smooth(self, X: Array) -> Array:
        return self._sums(X) * self.unit if self.unit else softmax(self._sums(X))

    def predict(self, X: Array) -> Array:
        result = self._smooth(X)
        for feature, offsets in zip(self.level_features, self.level_offsets, strict=True):
            result += offsets[X[:, feature].astype(int)]
        return result

    def fits(self, dataset: Dataset) -> bool:
        outputs = dataset.n_classes or 1
        shapes = [(dataset.n_levels[at] + 2, outputs) for at in self.level_features if dataset.n_levels[at]]
        fitting = self.coef.shape == (len(self.basis.lows) + 1, outputs) and len(shapes) == len(self.level_features)
        return fitting and self.basis.fits(dataset) and shapes == [offsets.shape for offsets in self.level_offsets]

    def changes(self, starts: Array, end: Array) -> Array:
        basis, changes = self.basis, np.zeros((*starts.shape, self.coef.shape[1]))
        heights = basis.design(basis.locate(end)).astype(float) - basis.design(basis.locate(starts))
        np.add.at(
            changes.swapaxes(0, 1),
            basis.features[basis.coordinate_of_ramp()],
            heights.T[:, :, None] * self.coef[:-1, None],
        )
        if self.unit:
            changes *= self.unit
        else:
            changes = probability_changes(changes, self._smooth(starts), self._smooth(end))
        for feature, offsets in zip(self.level_features, self.level_offsets, strict=True):
            changes[:, feature] += offsets[int(end[0, feature])] - offsets[starts[:, feature].astype(int)]
        return changes


def _invert_lower(matrix: Array) -> Array:
    """By halves, which is several times quicker than NumPy's general inverse, and than importing SciPy's."""
    half = len(matrix) // 2
    if half < 32:
        return np.linalg.inv(matrix)
    top, bottom = _invert_lower(matrix[:half, :half]), _invert_lower(matrix[half:, half:])
    return np.block([[top, np.zeros_like(matrix[:half, half:])], [-bottom @ matrix[half:, :half] @ top, bottom]])


def _logistic(design: Array, outcomes: Array, gram: Array, penalty: Array) -> Array:
    """Softmax regression by L-BFGS, in coordinates in which the curvature is nearly round."""
    whiten = _invert_lower(np.linalg.cholesky(0.03 * gram + np.diag(penalty))).astype(np.float32)
    truth = outcomes.T.astype(np.float32)

    def coef_at(flat: Array) -> Array:
        coef: Array = flat.reshape(len(truth), -1).astype(np.float32) @ whiten
        return coef

    def loss(flat: Array) -> tuple[float, Array]:
        coef = coef_at(flat)
        sums = coef @ design.T
        sums -= sums.max(axis=0)
        powers, pulled = np.exp(sums), coef * penalty
        totals = powers.sum(axis=0)
        misfit = (np.log(totals) - (sums * truth).sum(axis=0)).sum(dtype=float)
        heights = (powers / totals - truth) @ design + pulled.astype(np.float32)
        return misfit + (coef * pulled).sum() / 2, (heights @ whiten.T).ravel().astype(np.float64)

    return coef_at(minimise(loss, len(truth) * len(whiten), 20)).T.astype(np.float64)


def fit_additive(
    dataset: Dataset, basis: SplineBasis, relevance: Array, penalties: Sequence[float], threads: int
) -> list[AdditiveModel]:
    """One trend for each penalty. Features that the distance found relevant are penalised less."""
    dataset = dataset.take(slice(_MOST_OUTCOMES // max(dataset.n_classes, 1)))
    keep = relevance >= np.sort(relevance)[-_MOST_RAMPS:][0] * (1 + 1e-9 * (len(relevance) > _MOST_RAMPS))
    keep |= not keep.any()
    basis, relevance = basis.select(keep[basis.starts[:-1]]), relevance[keep]
    sizes = basis.initial * (relevance / np.sqrt(np.mean(relevance**2))) ** 0.5
    heights = basis.design(basis.locate(dataset.X))
    centre = heights.mean(axis=0)
    design = np.column_stack([(heights - centre) * sizes.astype(np.float32), np.ones(len(heights), np.float32)])
    gram = (design.T @ design).astype(np.float64)
    gram += np.diag(1e-5 * gram.diagonal())  # outweighs the rounding in float32
    labels = dataset.class_order()
    mean, unit = (0.0, 0.0) if dataset.n_classes else moments(dataset.y)

    def fit(strength: float) -> AdditiveModel:
        penalty = np.append(np.full(len(sizes), strength), 1e-3)
        if dataset.n_classes:
            found = _logistic(design, dataset.target_matrix()[:, labels], gram, penalty)[:, np.argsort(labels)]
        else:
            found = np.linalg.solve(
                gram + np.diag(penalty), design.T @ ((dataset.target_matrix() - mean) / unit).astype(np.float32)
            )
        coef = found[:-1] * sizes[:, None]
        constant = found[-1] - centre @ coef + (mean / unit if unit else 0)
        return _with_levels(AdditiveModel(basis, np.vstack([coef.astype(np.float32), constant]), unit), dataset)

    return parallel_map(fit, penalties, threads)


def _with_levels(trend: AdditiveModel, dataset: Dataset) -> AdditiveModel:
    """Add shrunken mean residuals for categories with more levels than the basis holds."""
    small = small_category(dataset)
    large = tuple(feature for feature, levels in enumerate(dataset.n_levels) if levels > small)
    if not large:
        return trend
    residuals, tables = dataset.target_matrix() - trend.predict(dataset.X), []
    for feature in large:  # each on its own, so that their order does not matter
        size = dataset.n_levels[feature] + 2
        codes = dataset.X[:, feature].astype(int) % size
        counts = np.bincount(codes, minlength=size)[:, None]
        sums = np.column_stack([np.bincount(codes, residual, size) for residual in residuals.T])
        # The levels' means vary by chance, and by more than that only if they matter.
        noise = float(residuals.var(axis=0).sum()) + 1e-300
        signal = (float((sums**2 / counts.clip(1)).sum()) - noise * np.count_nonzero(counts)) / len(codes)
        tables.append(sums / (counts + min(max(noise / max(signal, noise * 1e-6) - 1, _LEAST_PRIOR), 1e6)))
    return trend._replace(level_features=large, level_offsets=tuple(tables))
