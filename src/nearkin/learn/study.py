"""The self-tuning fit: learns on some rows, judges every way to vote on the others, and then settles on all."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spread
from nearkin.learn import surface
from nearkin.learn.blend import blend
from nearkin.learn.distance import ROUNDS, Learner, Lesson
from nearkin.learn.examples import Examples, moments
from nearkin.learn.predictor import Design, Jury, Member, Panel, Space
from nearkin.learn.ramps import fit_basis
from nearkin.learn.scaled import Scaled, fit_scaled
from nearkin.learn.screening import MOST_COLUMNS, Screen
from nearkin.learn.trend import PENALTIES, Trend, fit_trends
from nearkin.learn.tuning import best
from nearkin.learn.weights import POWER, SOFTMAX, Rule

SAMPLE = 30_000  # rows that learning sees
_FOLDS = 3
_ENOUGH_JUDGED, _MOST_JUDGED, _MOST_SCORES = 500, 2000, 200_000
_WIDE = 100  # more number columns than this may be pixels or an embedding, which share one unit
_MOST_TRENDED_CLASSES = 64
_VOTERS = 64.0
_NUGGETS = 1.0, 0.15, 0.02


class Rehearsal(NamedTuple):
    """A design that was learned and blended without these rows."""

    rows: Array
    design: Design


class Fit(NamedTuple):
    design: Design
    rehearsals: tuple[Rehearsal, ...] = ()


class _Draft(NamedTuple):
    """What was learned from some rows."""

    lesson: Lesson
    spaces: list[Space]
    trends: list[Trend]  # one for each penalty, or none


class _Choice(NamedTuple):
    """A way to vote, and the number of its space."""

    space: int
    member: Member


def _candidates(space: Space, trended: bool) -> list[Member]:
    """Simple ways first. Powers are halved in a space of squared distances."""
    power = 2.0 if space.metric == "sqeuclidean" else 1.0
    plain = [Member(Rule(_VOTERS, math.inf, POWER, power / exponent)) for exponent in (3, 8)]
    if not isinstance(space, Scaled):  # a learned space has a learned temperature of 1
        plain += [Member(Rule(_VOTERS, math.inf, SOFTMAX, temperature)) for temperature in (4.0, 2.0, 1.0, 0.5)]
    plain += [Member(Rule(float(surface.NEIGHBOURS), math.inf, POWER, power), nugget) for nugget in _NUGGETS]
    return plain + [member._replace(trended=True) for member in plain if trended]


def _plain_spaces(sample: Examples, columns: Array) -> list[Space]:
    """The standardised distance to fall back on, and for wide numeric tables the raw Euclidean and cosine ones."""
    space = fit_scaled(sample, "sqeuclidean", "standard")
    order = np.argsort(np.argsort(columns)[space.columns], kind="stable")
    space = space._replace(**{name: getattr(space, name)[order] for name in Scaled._fields[1:-1]})
    if len(space.columns) <= _WIDE or space.is_level.any():
        return [space]
    unit = np.full(len(order), moments(space.unit)[0])
    return [space._replace(unit=unit), space._replace(unit=unit, shift=0 * unit, directions=True), space]


def _by_share(choices: list[_Choice]) -> list[_Choice]:
    """The space with the largest share comes first, and within a space the member."""
    totals = np.bincount([space for space, _ in choices], [member.share for _, member in choices])
    return sorted(choices, key=lambda choice: (-totals[choice.space], choice.space, -choice.member.share))


def _design(choices: list[_Choice], spaces: list[Space], trend: Trend | None) -> Design:
    used = dict.fromkeys(choice.space for choice in choices)
    panels = (Panel(spaces[at], tuple(member for space, member in choices if space == at)) for at in used)
    return Design(tuple(panels), trend if any(member.trended for _, member in choices) else None)


class Study:
    """For rows and `columns` in their content order. Fold i is every third row from row i."""

    def __init__(self, examples: Examples, columns: Array, threads: int) -> None:
        self._examples, self._columns, self._threads = examples, columns, threads
        self._sample = examples.take(slice(SAMPLE))
        self._rows = np.arange(len(self._sample.targets))
        self._trended = examples.classes <= _MOST_TRENDED_CLASSES
        self._screen = Screen(self._sample, columns) if len(columns) > MOST_COLUMNS else None
        self._shared = None if self._screen else Learner(self._sample, fit_basis(self._sample, columns))

    def _learner(self, rows: Array) -> Learner:
        """Columns are screened by these rows alone, or chance would make some look useful on the others."""
        if self._shared:
            return self._shared
        assert self._screen
        return Learner(self._sample, fit_basis(self._sample, self._columns[self._screen.best(rows)]))

    def scales(self) -> Space:
        """Only the learned scale for each column."""
        return self._draft(self._rows, ()).spaces[0]

    def _draft(self, rows: Array, penalties: tuple[float, ...], start: Lesson | None = None) -> _Draft:
        """From scratch, or by one gentle round from an earlier lesson."""
        learner = self._learner(rows)
        rounds, pace = (1, 1 / 3) if start else (ROUNDS, 1)
        lesson, *spaces = learner.study(rows, start or learner.start(), rounds, pace, self._threads)
        if not penalties:
            return _Draft(lesson, [*spaces], [])
        trends = fit_trends(self._sample.take(rows), learner.basis, learner.relevance(lesson), penalties, self._threads)
        return _Draft(lesson, [*spaces], trends)

    def _misfit(self, trend: Trend, rows: Array) -> float:
        held_out = self._sample.take(rows)
        errors = (trend.at(held_out.values) - held_out.outcomes()) / (trend.unit or 1)
        return float(np.square(errors).sum(axis=1) @ held_out.importance())

    def _judge(self, spaces: list[Space], trend: Trend | None, rows: Array) -> list[Array]:
        """Every candidate's scores for these rows, each from all other rows."""
        along, scores = trend.at(self._examples.values) if trend else None, []
        for space in spaces:
            jury, members = Jury(space, self._examples, along, self._threads), _candidates(space, self._trended)
            poll = jury.poll(self._examples.values[rows], members, rows)
            scores += jury.scores(poll, members, None if along is None else along[rows])
        return scores

    def _blend(self, spaces: list[Space], scores: list[Array], rows: Array) -> list[_Choice]:
        ways = [_candidates(space, self._trended) for space in spaces]
        choices = [_Choice(at, member) for at, members in enumerate(ways) for member in members]
        shares = blend(scores, np.array([choice.space for choice in choices]), self._examples.take(rows)).tolist()
        picked = zip(choices, shares, strict=True)
        return _by_share([_Choice(at, member._replace(share=share)) for (at, member), share in picked if share])

    def fit(self, every_fold: bool = False) -> Fit:
        """Holds out as many folds as judging needs, or `every_fold`, so that the rehearsals cover all rows."""
        rows, threads = self._rows, self._threads
        most = min(_MOST_JUDGED, _MOST_SCORES // max(self._examples.classes, 1))
        needed = min(math.ceil(min(_ENOUGH_JUDGED, most) * _FOLDS / len(rows)), _FOLDS)
        folds = range(_FOLDS if every_fold else needed)
        judged = [rows[fold::_FOLDS][: most // len(folds) + 1] for fold in folds]
        penalties: tuple[float, ...] = PENALTIES if self._trended else ()
        drafts = spread(lambda fold: self._draft(rows[rows % _FOLDS != fold], penalties), folds, threads)

        trends: list[Trend | None] = [None] * len(folds)
        if penalties:
            misfits = [[self._misfit(trend, judged[fold]) for trend in drafts[fold].trends] for fold in folds]
            least = best(np.sum(misfits, axis=0))
            trends, penalties = [draft.trends[least] for draft in drafts], (penalties[least],)
        plain = _plain_spaces(self._sample, self._columns)
        spaces = [[*plain, *draft.spaces] for draft in drafts]
        parts = spread(lambda fold: self._judge(spaces[fold], trends[fold], judged[fold]), folds, threads)
        scores, held_out = [np.concatenate(part) for part in zip(*parts, strict=True)], np.concatenate(judged)
        choices = self._blend(spaces[0], scores, held_out)

        rehearsals = []
        for half in range(2):  # each half of a fold is blended by the other halves
            others = held_out // _FOLDS % 2 != half
            theirs = self._blend(spaces[0], [score[others] for score in scores], held_out[others])
            # The main space leads here too, even with no share: calibration compares distances in it.
            led = [_Choice(choices[0].space, choices[0].member._replace(share=0.0, trended=False)), *theirs]
            for fold in folds:
                unseen = np.arange(fold + half * _FOLDS, len(self._examples.targets), 2 * _FOLDS)
                rehearsals.append(Rehearsal(unseen, _design(led, spaces[fold], trends[fold])))

        lessons = zip(*(draft.lesson for draft in drafts), strict=True)
        start = None if self._screen else Lesson(*(np.mean(part, axis=0) for part in lessons))
        final = self._draft(rows, penalties if any(member.trended for _, member in choices) else (), start)
        return Fit(_design(choices, [*plain, *final.spaces], next(iter(final.trends), None)), tuple(rehearsals))
