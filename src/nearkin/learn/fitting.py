"""From examples and the user's wishes to a design."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin import progress
from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spread
from nearkin.learn import surface
from nearkin.learn.blend import blend
from nearkin.learn.distance import ROUNDS, Learner, Lesson
from nearkin.learn.examples import Examples, moments
from nearkin.learn.predictor import Design, Jury, Member, Panel, Space
from nearkin.learn.ramps import Basis, fit_basis
from nearkin.learn.scaled import Scaled, fit_scaled
from nearkin.learn.trend import PENALTIES, Trend, fit_trends
from nearkin.learn.tuning import best, losses
from nearkin.learn.weights import POWER, SHAPES, SOFTMAX, Rule
from nearkin.options import Scale
from nearkin.search.metrics import BOOLEAN

_SAMPLE = 30_000  # rows that learning sees
_HELD_OUT = 2000
_LEAST_ROWS = 15  # with fewer there is nothing to learn from
_MOST_COLUMNS = 256  # that get a learned scale
_WIDE = 100  # more number columns than this may be pixels or an embedding, which share one unit
_MOST_TRENDED_CLASSES = 64
_VOTERS = 64.0
_KS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 64
_NUGGETS = 1.0, 0.15, 0.02
_UNSCALED = {"cosine", "correlation", "haversine", "braycurtis", "canberra"}


class Wishes(NamedTuple):
    """What the user has set. The rest is chosen from the data."""

    k: int | None = None
    radius: float | None = None
    metric: str | None = None
    weights: str | None = None
    scale: Scale | None = None

    @property
    def learns(self) -> bool:
        return self.metric is None and self.scale is None and self.radius is None

    @property
    def chooses(self) -> bool:
        return self.learns or (self.radius is None and (self.k is None or self.weights is None))

    def scaled(self, examples: Examples) -> Scaled:
        unscaled = self.metric in _UNSCALED or self.metric in BOOLEAN
        return fit_scaled(examples, self.metric or "euclidean", self.scale or ("none" if unscaled else "standard"))


def fit_design(examples: Examples, columns: Array, wishes: Wishes, threads: int) -> Design:
    """If `wishes.chooses`, the rows and `columns` must be in their `content_order`."""
    varied = (
        len(examples.targets) >= _LEAST_ROWS and examples.targets[:_SAMPLE].min() < examples.targets[:_SAMPLE].max()
    )
    if not (wishes.learns and varied):
        return _tuned(wishes.scaled(examples), examples, wishes, threads)
    with progress.task("Learning the distance"), one_blas_thread():
        study = _Study(examples, columns, threads)
        if wishes.k is None and wishes.weights is None:
            return study.blended()
        return _tuned(
            study.learner.study(study.rows, study.learner.start(), ROUNDS, 1, threads)[1], examples, wishes, threads
        )


def _tuned(space: Space, examples: Examples, wishes: Wishes, threads: int) -> Design:
    """One vote in one space, with k and the weights from one leave-one-out search."""
    count, shapes = len(examples.targets), [wishes.weights] if wishes.weights else ["uniform", "distance"]
    if wishes.radius is not None:
        rules = [Rule(math.inf, float(wishes.radius), SHAPES.index(shapes[0]))]
    else:
        ks = [wishes.k] if wishes.k else [k for k in _KS if k == 1 or k < count]
        rules = [Rule(float(k), math.inf, SHAPES.index(shape)) for k in ks for shape in shapes]
    if len(rules) > 1 and count > 1:
        jury, own = (
            Jury(space, examples, None, threads),
            np.arange(min(count, 5 * _HELD_OUT, 1 + (1 << 23) // max(examples.classes, int(rules[-1].k)))),
        )
        poll, truth = jury.poll(examples.values[own], [Member(rules[-1])], own), examples.targets[own]
        scores = losses(
            jury.ballots,
            poll,
            truth if examples.classes else truth[:, None],
            rules,
            threads,
            "squares",
            examples.importance()[own],
        )
        rules = [rules[best(scores)]]
    return Design((Panel(space, (Member(rules[0]),)),))


def _screen(examples: Examples, columns: Array) -> Array:
    """The columns whose thirds, or levels, say most about the target on their own."""
    if len(columns) <= _MOST_COLUMNS:
        return columns
    some = examples.take(slice(3000))
    groups = some.targets if some.classes else np.unique(some.targets, return_inverse=True)[1] * 4 // len(some.targets)
    merits = []
    for column in columns:
        ranks = np.unique(some.values[:, column], return_inverse=True)[1]
        bins = ranks if some.levels[column] else ranks * 3 // (ranks.max() + 1)
        cells, seen = np.unique(bins * (groups.max() + 1) + groups, return_counts=True)
        across, down = np.bincount(bins), np.bincount(groups)
        expected = across[cells // len(down)] * down[cells % len(down)] / len(bins)
        merits.append(
            round((seen**2 / expected).sum() - (np.count_nonzero(across) - 1) * (np.count_nonzero(down) - 1), 6)
        )
    kept: Array = columns[np.sort(np.argsort(merits, kind="stable")[-_MOST_COLUMNS:])]
    return kept


def _candidates(space: Space, trended: bool) -> list[Member]:
    """Simple ways first. Powers are halved in a space of squared distances."""
    power = 2.0 if space.metric == "sqeuclidean" else 1.0
    plain = [Member(Rule(_VOTERS, math.inf, POWER, power / exponent)) for exponent in (3, 8)]
    if not isinstance(space, Scaled):  # a learned space has a learned temperature of 1
        plain += [Member(Rule(_VOTERS, math.inf, SOFTMAX, temperature)) for temperature in (4.0, 2.0, 1.0, 0.5)]
    plain += [Member(Rule(float(surface.NEIGHBOURS), math.inf, POWER, power), nugget) for nugget in _NUGGETS]
    return plain + [member._replace(trended=True) for member in plain if trended]


class _Study:
    """Learns on some rows and judges on the others, then settles on all."""

    def __init__(self, examples: Examples, columns: Array, threads: int) -> None:
        self._examples, self._columns, self._threads = examples, columns, threads
        self._sample = examples.take(slice(_SAMPLE))
        self.rows = np.arange(len(self._sample.targets))
        self._basis: Basis = fit_basis(self._sample, _screen(self._sample, columns))
        self.learner = Learner(self._sample, self._basis)

    def _plain_spaces(self) -> list[Space]:
        """The standardised distance to fall back on, and for wide numeric tables the raw Euclidean and cosine ones."""
        space = fit_scaled(self._sample, "sqeuclidean", "standard")
        order = np.argsort(np.argsort(self._columns)[space.columns], kind="stable")
        space = space._replace(**{name: getattr(space, name)[order] for name in Scaled._fields[1:-1]})
        if len(space.columns) <= _WIDE or space.is_level.any():
            return [space]
        unit = np.full(len(order), moments(space.unit)[0])
        return [space._replace(unit=unit), space._replace(unit=unit, shift=0 * unit, directions=True), space]

    def _trends(self, rows: Array, lesson: Lesson, penalties: tuple[float, ...]) -> list[Trend]:
        return fit_trends(
            self._sample.take(rows), self._basis, self.learner.relevance(lesson), penalties, self._threads
        )

    def blended(self) -> Design:
        examples, rows, plain = self._examples, self.rows, self._plain_spaces()
        most = min(_HELD_OUT, len(rows) // 4, 200_000 // max(examples.classes, 1))
        folds = [rows[at::3] for at in range(3)] if len(rows) < 3000 and most == len(rows) // 4 else [rows[:most]]
        trained = [np.setdiff1d(rows, fold) for fold in folds]
        studies = spread(
            lambda some: self.learner.study(some, self.learner.start(), ROUNDS, 1, self._threads),
            trained,
            self._threads,
        )
        lesson = Lesson(*(np.mean(parts, axis=0) for parts in zip(*(study[0] for study in studies), strict=True)))
        trends: list[Trend | None] = [None] * len(folds)
        if trended := examples.classes <= _MOST_TRENDED_CLASSES:
            tried = [self._trends(others, study[0], PENALTIES) for others, study in zip(trained, studies, strict=True)]
            misfits = [
                [self._misfit(trend, fold) for trend in fitted] for fitted, fold in zip(tried, folds, strict=True)
            ]
            penalty = best(np.sum(misfits, axis=0))
            trends = [fitted[penalty] for fitted in tried]
        trials: list[Any] = [([*plain, *study[1:]], *rest) for study, *rest in zip(studies, trends, folds, strict=True)]
        judged = spread(lambda trial: self._judge(*trial), trials, self._threads)
        candidates = [
            (at, member) for at, space in enumerate([*plain, *studies[0][1:]]) for member in _candidates(space, trended)
        ]
        scores = [np.concatenate(parts) for parts in zip(*judged, strict=True)]
        shares = blend(scores, np.array([at for at, _ in candidates]), examples.take(np.concatenate(folds)))

        lesson, *learned = self.learner.study(rows, lesson, 1, 1 / 3, self._threads)
        chosen = sorted(
            (
                (at, member._replace(share=float(share)))
                for (at, member), share in zip(candidates, shares, strict=True)
                if share
            ),
            key=lambda pair: -pair[1].share,
        )
        panels = [
            Panel(space, tuple(member for at, member in chosen if at == here))
            for here, space in enumerate([*plain, *learned])
        ]
        panels = sorted(
            (panel for panel in panels if panel.members), key=lambda panel: -sum(m.share for m in panel.members)
        )
        needed = any(member.trended for _, member in chosen)
        return Design(tuple(panels), self._trends(rows, lesson, (PENALTIES[penalty],))[0] if needed else None)

    def _misfit(self, trend: Trend, rows: Array) -> float:
        held_out = self._sample.take(rows)
        errors = (trend.at(held_out.values) - held_out.outcomes()) / (trend.unit or 1)
        return float(np.square(errors).sum(axis=1) @ held_out.importance())

    def _judge(self, spaces: list[Space], trend: Trend | None, fold: Array) -> list[Array]:
        """Every candidate's scores for the fold's rows, each from all other rows."""
        along, scores = trend.at(self._examples.values) if trend else None, []
        for space in spaces:
            jury, members = Jury(space, self._examples, along, self._threads), _candidates(space, trend is not None)
            scores += jury.scores(
                jury.poll(self._examples.values[fold], members, fold), members, None if along is None else along[fold]
            )
        return scores
