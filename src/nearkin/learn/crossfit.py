"""Answers for rows that took no part in any choice."""

import itertools
from collections.abc import Sequence

import numpy as np

from nearkin import progress
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spread
from nearkin.learn.examples import Examples
from nearkin.learn.fitting import Wishes, fit_design
from nearkin.learn.predictor import Answers, Predictor
from nearkin.learn.study import Rehearsal

_SMALL = 2_000_000  # values, below which folds are fitted side by side


def make_folds(examples: Examples, subjects: Array | None, count: int) -> list[Array]:
    """For rows in content order. Each class is spread evenly, or each subject is kept whole."""
    rows = len(examples.targets)
    fold = np.arange(rows) % count
    if subjects is not None:
        _, firsts, inverse, sizes = np.unique(subjects, return_index=True, return_inverse=True, return_counts=True)
        turn = np.argsort(np.lexsort((firsts, -sizes))) % (2 * count)  # largest first, dealt there and back
        fold = np.minimum(turn, 2 * count - 1 - turn)[inverse]
    elif examples.classes:
        _, firsts, inverse = np.unique(examples.targets, return_index=True, return_inverse=True)
        fold[np.argsort(firsts[inverse], kind="stable")] = fold.copy()
    return [members for number in range(count) if 0 < len(members := np.flatnonzero(fold == number)) < rows]


def out_of_fold(
    examples: Examples,
    columns: Array,
    wishes: Wishes,
    threads: int,
    folds: Sequence[Array],
    task: str,
    most: int | None = None,
    scores: bool = True,
) -> tuple[list[Array], Answers]:
    """The first `most` rows of each fold, and their answers end to end. Everything is fitted again without the fold."""
    together = min(threads, len(folds)) if examples.values.size < _SMALL else 1
    each, finished = threads // together, itertools.count(1)

    def answer(fold: Array) -> Answers:
        others = examples.take(np.delete(np.arange(len(examples.targets)), fold))
        predictor = Predictor(fit_design(others, columns, wishes, each).design, others, each)
        answers = predictor.answer_all(examples.values[fold[:most]], scores=scores)
        report(next(finished))
        return answers

    with progress.task(task, len(folds)) as report:
        answers = spread(answer, folds, together)
    return [fold[:most] for fold in folds], Answers.joined(answers)


def rehearse(examples: Examples, rehearsals: Sequence[Rehearsal], threads: int, task: str) -> tuple[Array, Answers]:
    """The rehearsals' rows end to end, and the answer for each by all other rows."""
    answers = []
    with progress.task(task, len(rehearsals)) as report:
        for rows, design in rehearsals:
            answers.append(Predictor(design, examples, threads).answer_all(examples.values[rows], rows))
            report(len(answers))
    return np.concatenate([rows for rows, _ in rehearsals]), Answers.joined(answers)
