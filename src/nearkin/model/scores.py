"""The measures by which a trial is scored."""

from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.learn.dataset import moments
from nearkin.model.trials import Trial
from nearkin.tables.cells import Array

_BEYOND_CHANCE, _NOTABLE = 2.5, 1.06  # standard errors, and a ratio of squared errors
_RANKED_CLASSES, _CONFUSED_CLASSES = 50, 1000
_CAUGHT = 0.25, 0.5, 0.75, 0.9  # of the rarer class, by each cut-off


def _losses(predicted: Array, truth: Array, classes: int) -> tuple[Array, Array, float]:
    """Which rows count, whether each is wrong or its squared error in some unit, and that unit."""
    if classes:
        return np.ones(len(truth), bool), (predicted != truth).astype(float), 1.0
    if not (answered := ~np.isnan(predicted)).any():
        raise InputError("No row got an answer, so there is nothing to score. Use a larger --radius.")
    errors = (predicted - truth)[answered]
    unit = float(np.abs(errors).max()) or 1.0
    return answered, np.square(errors / unit), unit


def score(predicted: Array, truth: Array, classes: int) -> float:
    """The accuracy or the RMSE."""
    _, losses, unit = _losses(predicted, truth, classes)
    return float((losses == 0).mean() if classes else unit * np.sqrt(losses.mean()))


def standard_error(trial: Trial, classes: int) -> float:
    """Of our score, with each unit as one observation: the cluster-robust estimate.

    With few units it is itself unsure, and each unit also sways the other folds' models, so it is widened.
    """
    counted, losses, unit = _losses(trial.ours, trial.truth, classes)
    sums = np.bincount(np.unique(trial.units[counted], return_inverse=True)[1], losses - losses.mean())
    widening = (len(sums) + 4) / max(len(sums) - 3, 1) if len(sums) < len(losses) else 1
    of_mean = float(np.linalg.norm(sums)) / len(losses) * np.sqrt(widening)
    return float(of_mean if classes else unit * of_mean / 2 / np.sqrt(losses.mean() or 1))


def times_worse(trial: Trial, other: Trial, classes: int) -> float:
    """The ratio of our losses in two trials, or 1 if independent rows could differ so by chance."""
    (_, ours, unit), (_, theirs, other_unit) = (_losses(each.ours, each.truth, classes) for each in (trial, other))
    ours, theirs = ours * (unit / max(unit, other_unit)) ** 2, theirs * (other_unit / max(unit, other_unit)) ** 2
    chance = _BEYOND_CHANCE * np.sqrt(ours.var() / len(ours) + theirs.var() / len(theirs))
    differs = ours.mean() > max(theirs.mean() + chance, _NOTABLE * theirs.mean())
    return float(ours.mean() / max(theirs.mean(), 1e-300)) if differs else 1.0


def balanced_accuracy(predicted: Array, truth: Array) -> float:
    sizes = np.bincount(truth[truth >= 0])
    rights = np.bincount(truth[predicted == truth], minlength=len(sizes))[sizes > 0] / sizes[sizes > 0]
    return float(rights.sum() / max(len(rights), 1))


def mean_cost(predicted: Array, truth: Array, costs: Array) -> float:
    """In ordinary mistakes for each row."""
    return float(np.mean((predicted != truth) * np.append(costs, 1)[truth]))


def _curve(chances: Array, is_case: Array) -> tuple[Array, Array, Array]:
    """Each cut-off from the highest down, and the cases and the other rows at or above it."""
    cut_offs, places = np.unique(-chances, return_inverse=True)
    return -cut_offs, np.bincount(places, is_case).cumsum(), np.bincount(places, ~is_case).cumsum()


def _ranking(chances: Array, is_case: Array) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision."""
    _, caught, wrong = _curve(chances, is_case)
    area = np.trapezoid(np.append(0, caught), np.append(0, wrong)) / caught[-1] / wrong[-1]
    return float(area), float(np.diff(caught, prepend=0) @ (caught / (caught + wrong)) / caught[-1])


def _cut_offs(chances: Array, is_case: Array) -> list[dict[str, float]]:
    cut_offs, caught, wrong = _curve(chances, is_case)
    return [
        {
            "probability": float(cut_offs[at]),
            "recall": float(caught[at] / caught[-1]),
            "precision": float(caught[at] / (caught[at] + wrong[at])),
            "flagged": float((caught[at] + wrong[at]) / len(chances)),
        }
        for at in np.unique(np.searchsorted(caught, np.array(_CAUGHT) * caught[-1]))
    ]


def _probability_scores(trial: Trial, labels: list[Any], rarest: int) -> dict[str, Any]:
    """Of two classes the rarer is ranked. Of more, each is ranked against the rest, and the scores are averaged."""
    rows = (trial.truth >= 0) & (trial.ours >= 0) & ~np.isnan(trial.chances[:, 0])
    truth, chances = trial.truth[rows], trial.chances[rows]
    if len(present := np.unique(truth)) < 2:
        return {}
    scores: dict[str, Any] = {"log_loss": float(-np.log(chances[np.arange(len(truth)), truth].clip(1e-15)).mean())}
    if len(labels) <= _RANKED_CLASSES:
        rankings = [
            _ranking(chances[:, label], truth == label) for label in ([rarest] if len(labels) == 2 else present)
        ]
        scores |= zip(("auc", "average_precision"), np.mean(rankings, axis=0).tolist(), strict=True)
    if len(labels) == 2:
        scores |= {"rarer": labels[rarest], "cut_offs": _cut_offs(chances[:, rarest], truth == rarest)}
    return scores


def class_scores(trial: Trial, labels: list[Any], training_sizes: Array, ordered: bool) -> dict[str, Any]:
    classes, known = len(labels), trial.truth >= 0
    sizes = np.bincount(trial.truth[known], minlength=classes)
    scores: dict[str, Any] = {
        "balanced_accuracy": balanced_accuracy(trial.ours, trial.truth),
        "unbalanced": bool(sizes.max() > 1.5 * sizes[sizes > 0].min(initial=sizes.max())),
    }
    if classes <= _CONFUSED_CLASSES:
        cells = (trial.truth * classes + trial.ours)[known & (trial.ours >= 0)]
        scores["confusion"] = np.bincount(cells, minlength=classes**2).reshape(classes, classes).tolist()
    if ordered and classes > 2:
        scores["within_one"] = float(np.mean(known & (trial.ours >= 0) & (np.abs(trial.ours - trial.truth) <= 1)))
    rarest = classes - 1 - int(training_sizes[::-1].argmin())
    return scores | (_probability_scores(trial, labels, rarest) if trial.chances.shape[1] else {})


def amount_scores(trial: Trial, rmse: float) -> dict[str, Any]:
    truth = trial.truth[answered := ~np.isnan(trial.ours)]
    errors = np.abs(trial.ours[answered] - truth)
    return {
        "mae": moments(errors)[0],
        "r2": 1 - (rmse / moments(truth)[1]) ** 2 if truth.min() < truth.max() else None,
        "mape": moments(errors / truth)[0] if truth.min() > 0 else None,
    }
