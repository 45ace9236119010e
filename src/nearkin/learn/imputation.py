"""Fills each column's gaps by a vote of the nearest rows that have it, adjusted along a linear trend.

The trend is that of a `gaussian` model. Each column gets two distances of its own, and the blend of votes that does
best on its known cells. Some of those are hidden from every choice, and say how good the filled cells are. Where gaps
come together with those of other columns, all this is done without those columns.
"""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map
from nearkin.learn.dataset import Dataset, canonical_order, moments
from nearkin.learn.gaussian import expected, fit_covariance
from nearkin.search import Index

_LEVELS, _BINS = 10, 16  # a category's commonest are one-hot, and the rest get a code
_PREDICTORS, _JOINTLY = 60, 200  # coordinates: for one column, and in a model that all columns share
_SAMPLE, _HIDDEN, _TUNED = 10_000, 300, 1000  # rows
_K, _ROUNDS = 24, 8
_PATTERNS = 4  # of gaps that come together, each with votes of its own
_FADES = (0.0, 1.0, 2.0, 4.0, 12.0)  # a vote is 1 / distance to this power
_WORTH_THREADS = 2000  # rows


class Filled(NamedTuple):
    """For one column. An error is the RMSE, or the share of wrong levels."""

    values: Array  # for its gaps
    hidden: int
    error: float
    guessing: float  # the error of the mean, or of the commonest level


class _Column(NamedTuple):
    values: Array  # with NaN for a gap
    points: Array  # standardised, or one-hot and centred
    groups: Array  # bins or levels, from 1, with 0 for a gap
    levels: Array | None  # those that are one-hot
    centre: float = 0.0
    unit: float = 1.0

    @staticmethod
    def of(values: Array, n_levels: int) -> _Column:
        if not n_levels:
            centre, unit = moments(known := values[~np.isnan(values)])
            edges = np.sort(known[:_SAMPLE])[np.arange(1, _BINS) * min(len(known), _SAMPLE) // _BINS]
            groups = np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)
            return _Column(values, ((values - centre) / unit)[:, None], groups, None, centre, unit)
        groups = values.astype(int) + 1
        levels = np.argsort(-np.bincount(groups, minlength=n_levels + 1)[1:], kind="stable")[:_LEVELS]
        hot = (values[:, None] == levels) * 1.0
        points = np.where(groups[:, None] > 0, hot - hot[groups > 0].mean(axis=0), np.nan)
        return _Column(np.where(groups > 0, values, np.nan), points, groups, levels)


class _Votes(NamedTuple):
    """For some rows, from the neighbours in each space side by side."""

    rows: Array  # (queries, neighbours)
    weights: Array  # (voters, queries, neighbours)
    trend: Array  # (queries, outputs)


def _explained(groups: Array, targets: Array) -> float:
    """The correlation ratio of centred targets, less what chance would give."""
    sizes = np.bincount(groups)
    between = sum(float(np.square(np.bincount(groups, target)) @ (1 / sizes.clip(1))) for target in targets.T)
    chance = min((np.count_nonzero(sizes) - 1) / len(groups), 0.99)
    return float(np.sqrt(max(between / (np.square(targets).sum() or 1) - chance, 0) / (1 - chance)))


def _code(groups: Array) -> Array:
    """Binary digits, in which any two levels differ."""
    digits: Array = groups[:, None] >> np.arange(int(groups.max()).bit_length()) & 1
    return digits


class _Imputer:
    """For rows in canonical order."""

    def __init__(self, dataset: Dataset) -> None:
        self.columns = [_Column.of(*pair) for pair in zip(dataset.X.T, dataset.n_levels, strict=True)]
        self.points, self.hidden = np.hstack([column.points for column in self.columns]), list[Array]()
        self.sources = np.repeat(np.arange(len(self.columns)), [column.points.shape[1] for column in self.columns])
        self._sample, self._missing = self.points[:_SAMPLE].copy(), np.array([c.groups == 0 for c in self.columns]).T
        for at, column in enumerate(self.columns):
            known = np.flatnonzero(~np.isnan(column.values))
            count = min(len(known) // 10, _HIDDEN) * (len(known) < len(column.values))
            self.hidden.append(rows := np.random.default_rng(at).choice(known, count, replace=False))
            self._sample[np.ix_(rows[rows < _SAMPLE], self.sources == at)] = np.nan
        self._covariance = fit_covariance(self._sample) if len(self.sources) <= _JOINTLY else None
        self._units = np.nan_to_num(self._sample[: _SAMPLE // 4])
        self._units /= np.linalg.norm(self._units, axis=0).clip(1e-9)

    def _model(self, at: int, without: Array) -> tuple[Array, Array, Array]:
        """The coordinates that predict the column, their values with the gaps filled in, and their coefficients."""
        own = np.flatnonzero(self.sources == at)
        strength = np.abs(self._units[:, own].T @ self._units).max(axis=0)
        strength[without[self.sources]] = -1
        others = np.sort(np.argsort(-strength, kind="stable")[: min(_PREDICTORS, np.count_nonzero(strength >= 0))])
        both, count = np.append(others, own), len(others)
        if self._covariance is None:
            covariance = fit_covariance(self._sample[: _SAMPLE // 4, both])
        else:
            covariance = self._covariance[np.ix_(both, both)]
        inner = covariance[:count, :count]
        return others, expected(self.points[:, others], inner)[0], np.linalg.solve(inner, covariance[:count, count:])

    def _spaces(self, at: int, donors: Array, without: Array) -> tuple[list[Array], Array]:
        """Points weighed by their coefficients, and by how much each column alone explains. Also the trend."""
        others, points, coef = self._model(at, without)
        trend, some = points @ coef, np.setdiff1d(donors[: _SAMPLE // 4], self.hidden[at], assume_unique=True)
        targets = self.columns[at].points[some]
        targets = targets - targets.mean(axis=0)
        large = [
            other for other, column in enumerate(self.columns) if not without[other] and column.groups.max() > _BINS
        ]
        explained = {
            other: _explained(self.columns[other].groups[some], targets)
            for other in {*self.sources[others].tolist(), *large[:_LEVELS]}
        }
        direct = np.linalg.norm(coef, axis=1)
        alone = np.array([explained[other] for other in self.sources[others]])
        codes = [_code(self.columns[other].groups) * 2 * explained[other] for other in large[:_LEVELS]]
        points = np.arcsinh(points)
        by_trend = np.hstack([points * (direct + 0.3 * direct.mean()), trend])
        return [by_trend, np.hstack([points * (alone + 0.1 * alone.max() + 1e-3), *codes])], trend

    def fill(self, at: int, threads: int | None) -> Filled:
        """Rows with a rare pattern of gaps are filled together, without any column that one of them lacks."""
        gaps = np.flatnonzero(self._missing[:, at])
        missing, usual = self._missing[gaps], self._missing[~self._missing[:, at]].mean(axis=0)
        chance = usual + 0.1 + 3 * np.sqrt(usual * (1 - usual) / len(gaps))
        together = np.flatnonzero((missing.mean(axis=0) > chance) | (np.arange(len(usual)) == at))
        _, groups, sizes = np.unique(missing[:, together], axis=0, return_inverse=True, return_counts=True)
        groups = np.argsort(np.argsort(-sizes, kind="stable"))[groups].clip(max=_PATTERNS - 1)
        values, parts = np.empty(len(gaps)), []
        for group in range(groups.max() + 1):
            without = np.isin(np.arange(len(usual)), together) & missing[groups == group].any(axis=0)
            parts.append(self._fill_rows(at, gaps[groups == group], without, threads))
            values[groups == group] = parts[-1].values
        errors, shares = np.array([part.error for part in parts]), np.bincount(groups) / len(gaps)
        error = np.hypot.reduce(errors * np.sqrt(shares)) if self.columns[at].levels is None else errors @ shares
        return parts[0]._replace(values=values, error=error)

    def _fill_rows(self, at: int, gaps: Array, without: Array, threads: int | None) -> Filled:
        """`without` is a mask of the columns that play no part, this one among them."""
        column, hidden, donors = self.columns[at], self.hidden[at], np.flatnonzero(~self._missing[:, at])
        if len(donors) < 3:
            return Filled(
                np.full(len(gaps), column.centre if column.levels is None else column.levels[0]), 0, np.nan, np.nan
            )
        spaces, trend = self._spaces(at, donors, np.arange(len(without)) == at if without.all() else without)
        indexes = [Index(space[donors].astype(np.float32), threads=threads) for space in spaces]

        def vote(rows: Array) -> _Votes:
            k, found = min(_K, len(donors) - 1), []
            weights = np.zeros((len(spaces), len(_FADES), len(rows), len(spaces), k))
            for number, (index, space) in enumerate(zip(indexes, spaces, strict=True)):
                distances, places = index.query(space[rows].astype(np.float32), k + 1)
                others = donors[places] != rows[:, None]
                others[others.all(axis=1), -1] = False
                distances = distances[others].reshape(-1, k)
                distances += 0.05 * distances[:, -1:] + 1e-9
                for fade, power in enumerate(_FADES):
                    votes = (distances[:, :1] / distances) ** power
                    weights[number, fade, :, number] = votes / votes.sum(axis=1, keepdims=True)
                found.append(donors[places[others].reshape(-1, k)])
            return _Votes(np.hstack(found), weights.reshape(-1, len(rows), len(spaces) * k), trend[rows])

        tuned = np.setdiff1d(donors[: _TUNED + len(hidden)], hidden, assume_unique=True)[:_TUNED]
        blend = _choose(vote(tuned), column.points, trend, column.points[tuned])
        asked = np.append(hidden, gaps)
        values = np.concatenate(
            [_answer(vote(asked[span]), blend, column, trend) for span in batches(len(asked), 8192)]
        )
        truth, found = column.values[hidden], values[: len(hidden)]
        if not len(hidden):
            return Filled(values, 0, np.nan, np.nan)
        if column.levels is not None:
            return Filled(
                values[len(hidden) :], len(hidden), (found != truth).mean(), (truth != column.levels[0]).mean()
            )
        errors = (
            np.sqrt(np.square((each - truth) / column.unit).mean()) * column.unit for each in (found, column.centre)
        )
        return Filled(values[len(hidden) :], len(hidden), *errors)


def _choose(votes: _Votes, targets: Array, trend: Array, truth: Array) -> Array:
    """Caruana's greedy selection among each voter's plain and adjusted votes, and the trend. Returns their shares."""
    plain, along = (
        np.einsum("vqn,qno->vqo", votes.weights, each[votes.rows], optimize=True) for each in (targets, trend)
    )
    errors = (np.concatenate([plain, plain + votes.trend - along, votes.trend[None]]) - truth).reshape(
        2 * len(plain) + 1, -1
    )
    products, counts = errors @ errors.T, np.zeros(len(errors))
    for _ in range(_ROUNDS):
        counts[np.argmin(2 * products @ counts + products.diagonal())] += 1
    return counts / _ROUNDS


def _answer(votes: _Votes, blend: Array, column: _Column, trend: Array) -> Array:
    """A number stays within those known. A level is that of some neighbour."""
    plain, adjusted = (np.tensordot(shares, votes.weights, 1) for shares in blend[:-1].reshape(2, -1))
    change = blend[len(votes.weights) :].sum() * votes.trend - np.einsum("qn,qno->qo", adjusted, trend[votes.rows])
    if column.levels is None:
        points = ((plain + adjusted) * column.points[votes.rows, 0]).sum(axis=1) + change[:, 0]
        return (points * column.unit + column.centre).clip(np.nanmin(column.values), np.nanmax(column.values))  # type: ignore[no-any-return]
    theirs = column.groups[votes.rows]
    pairs = np.unique(np.arange(len(theirs))[:, None] * (column.groups.max() + 1) + theirs, return_inverse=True)[1]
    shares = np.bincount(pairs.ravel(), (plain + adjusted).ravel())[pairs]
    common = np.array([(column.values == level).sum() for level in column.levels]) / (column.groups > 0).sum()
    shares += np.einsum("qno,qo->qn", theirs[..., None] == column.levels + 1, change + blend[-1] * common)
    levels: Array = theirs[np.arange(len(theirs)), shares.argmax(axis=1)] - 1.0
    return levels


def impute(X: Array, n_levels: tuple[int, ...], wanted: list[int]) -> list[Filled]:
    """For each wanted column of two or more, which must have both gaps and values. X is as a `Dataset`'s."""
    rows, columns = canonical_order(Dataset(X, n_levels, np.zeros(len(X)), 0))
    places, shared = np.argsort(columns), len(X) > _WORTH_THREADS and len(wanted) > 1
    with one_blas_thread():
        imputer = _Imputer(Dataset(X[np.ix_(rows, columns)], tuple(np.take(n_levels, columns)), np.zeros(len(X)), 0))

        def fill(at: int) -> Filled:
            filled = imputer.fill(places[at], 1 if shared else None)
            return filled._replace(values=filled.values[np.argsort(rows[np.isnan(imputer.columns[places[at]].values)])])

        return parallel_map(fill, wanted, None if shared else 1)
