"""Finds rows and columns that look wrong. Rows must be in content order, and findings come worst first."""

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.breakdown import differences
from nearkin.learn.crossfit import make_folds, out_of_fold, rehearse
from nearkin.learn.density import Density
from nearkin.learn.examples import Examples, moments
from nearkin.learn.fitting import Wishes, fit_design
from nearkin.learn.predictor import Answers
from nearkin.learn.scaled import fit_scaled
from nearkin.learn.study import Rehearsal
from nearkin.search import Index
from nearkin.search.grouped import GroupedSearch

_NEIGHBOURS = 20
_ISOLATED = 2.5  # a local outlier factor
_FAR_OFF = 6.0  # times the usual error
_GIVES_AWAY = 0.97  # of the error of guessing
_SAMPLE = 20_000


def _margins(scores: Array, labels: Array) -> Array:
    """How far the best other class leads each row's own."""
    own = labels[:, None] == np.arange(scores.shape[1])
    margins: Array = (np.where(own, -1, scores).max(axis=1) - scores[own]).round(9)
    return margins


def _by_the_others(examples: Examples, columns: Array, subjects: Array | None, wishes: Wishes, threads: int) -> Answers:
    """Each row's answer by the vote of all other rows, or with `subjects`, of the other folds' subjects."""
    task = "Checking the targets"
    if subjects is None:
        design, rehearsals = fit_design(examples, columns, wishes, threads, every_fold=True)
        everyone = [Rehearsal(np.arange(len(examples.targets)), design)]
        rows, answers = rehearse(examples, rehearsals or everyone, threads, task)
    else:
        folds, answers = out_of_fold(examples, columns, wishes, threads, make_folds(examples, subjects, 5), task)
        rows = np.concatenate(folds)
    return answers.take(np.argsort(rows))


def doubts(
    examples: Examples, columns: Array, subjects: Array | None, wishes: Wishes, threads: int
) -> list[tuple[int, float, float]]:
    """Rows that the others contradict: the row, what they expect, and the margin or multiple of the usual error."""
    if len(examples.targets if subjects is None else np.unique(subjects)) < 2:
        return []
    answers, truth = _by_the_others(examples, columns, subjects, wishes, threads), examples.targets
    if examples.classes:
        expected, bar, doubt = answers.labels, 0.0, _margins(answers.scores, truth)
        if wishes.learns:  # a plain vote errs in other ways, so if it is nearly as good, it steadies the ranking
            plain = _by_the_others(examples, columns, subjects, Wishes(metric="euclidean"), threads)
            if (plain.labels != truth).sum() < 1.5 * (expected != truth).sum():
                doubt = np.where(doubt > 0, np.maximum((doubt + _margins(plain.scores, truth)) / 2, 1e-9), doubt)
    else:
        expected, bar = answers.scores[:, 0], _FAR_OFF
        errors = np.nan_to_num(np.abs(expected - truth))
        local = np.nan_to_num(answers.spread) / (moments(np.nan_to_num(answers.spread))[0] or 1)
        doubt = errors / ((1 + local) / 2 * max(moments(errors)[0], 1e-9 * moments(truth)[1]))
    worst = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > bar)]
    return list(zip(worst.tolist(), expected[worst].tolist(), doubt[worst].tolist(), strict=True))


def outliers(examples: Examples, threads: int) -> list[tuple[int, int, float]]:
    """Isolated rows: the row, the column in which it stands out, and its local outlier factor."""
    if len(examples.values) <= _NEIGHBOURS:
        return []
    space = fit_scaled(examples, "euclidean", "standard")
    points = space.points(examples.values)
    index = Index(points, threads=threads)
    density = Density(GroupedSearch(index), _NEIGHBOURS)
    # Beside a very dense spot, a row can have a large factor and still be near. That is no outlier.
    found = np.flatnonzero((density.factors > _ISOLATED) & (density.reach > max(1.0, np.quantile(density.reach, 0.9))))
    worst = found[np.argsort(-density.factors[found], kind="stable")]
    if not len(worst):
        return []
    near = index.query(points[worst], _NEIGHBOURS + 1)[1]
    gaps = sum(differences(space, examples.values[rows], examples.values[worst]) for rows in near.T)
    return list(zip(worst.tolist(), np.argmax(gaps, axis=1).tolist(), density.factors[worst].tolist(), strict=True))


def _by_one_column(examples: Examples, column: int) -> float:
    """The share of guessing's error that goes when each odd row is predicted by the nearest even row in the column."""
    known, asked = examples.take(slice(0, None, 2)), examples.take(slice(1, None, 2))
    order, values = np.argsort(known.values[:, column], kind="stable"), asked.values[:, column]
    ranked = known.values[order, column]
    after = np.searchsorted(ranked, values).clip(max=len(order) - 1)
    nearer = np.where(
        np.abs(ranked[after - 1] / 2 - values / 2) < np.abs(ranked[after] / 2 - values / 2), after - 1, after
    )
    predicted = known.targets[order[nearer]]
    if examples.classes:
        guessed = np.count_nonzero(asked.targets != np.bincount(known.targets).argmax())
        return 1 - np.count_nonzero(predicted != asked.targets) / guessed if guessed >= 10 else 0.0
    return 1 - float(np.mean(np.square((predicted - asked.targets) / moments(asked.targets)[1])))


def _by_a_sum(examples: Examples, skipped: set[int]) -> list[tuple[list[int], float]]:
    """Number columns of which the target is an all but exact weighted sum."""
    numbers = [
        at
        for at, levels in enumerate(examples.levels)
        if not levels and at not in skipped and not np.isnan(examples.values[:, at]).any()
    ]
    if examples.classes or not 1 < len(numbers) < min(len(examples.targets) / 5, 500):
        return []
    *design, target = (
        (column - mean) / unit
        for column in (*examples.values.T[numbers], examples.targets)
        for mean, unit in [moments(column)]
    )
    slopes = np.linalg.lstsq(np.array(design).T, target, rcond=1e-9)[0]
    explained = 1 - float(np.mean(np.square(slopes @ design - target)))
    return (
        [([at for at, slope in zip(numbers, slopes, strict=True) if abs(slope) > 0.01], explained)]
        if explained > 0.9999
        else []
    )


def giveaways(examples: Examples) -> list[tuple[list[int], float]]:
    """Columns that alone, or as a sum, all but fix the target, and the share of guessing's error that they remove."""
    examples = examples.take(slice(_SAMPLE))
    if len(examples.targets) < 30 or examples.targets.min() == examples.targets.max():
        return []
    alone = [
        ([at], share) for at in range(len(examples.levels)) if (share := _by_one_column(examples, at)) >= _GIVES_AWAY
    ]
    return sorted(alone + _by_a_sum(examples, {found[0] for found, _ in alone}), key=lambda pair: -pair[1])
