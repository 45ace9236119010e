"""Answers queries by a design: one or two spaces, each with a blend of ways to vote."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans
from nearkin.learn import surface
from nearkin.learn.distance import Warped
from nearkin.learn.examples import Examples, moments
from nearkin.learn.poll import HITS_AT_ONCE, NOBODY, Electorate, Poll
from nearkin.learn.scaled import Scaled
from nearkin.learn.trend import Trend
from nearkin.learn.vote import Classes, Means
from nearkin.learn.weights import Rule, weigh
from nearkin.search import Index
from nearkin.search.grouped import GroupedSearch

Space: TypeAlias = Scaled | Warped


class Member(NamedTuple):
    """One way to vote, and its share of the blend."""

    rule: Rule
    nugget: float = 0.0  # above 0, neighbours are adjusted along a local surface
    trended: bool = False  # they are adjusted along the trend
    share: float = 1.0


class Panel(NamedTuple):
    space: Space
    members: tuple[Member, ...]


class Design(NamedTuple):
    """Everything that fitting decides. The panel with the largest share is first."""

    panels: tuple[Panel, ...]
    trend: Trend | None = None


class Answers(NamedTuple):
    scores: Array  # each class's adjusted share of the vote, or the value; NaN where nobody voted
    labels: Array  # the winning class, or -1
    spread: Array  # of the neighbours' values
    nearest: Array  # the distance to the nearest row

    @staticmethod
    def joined(blocks: Sequence["Answers"]) -> "Answers":
        return Answers(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Array) -> "Answers":
        """A regression's `labels` stay empty."""
        return Answers(*(part[rows] if len(part) else part for part in self))


def stated_index(space: Space, values: Array, **parameters: Any) -> Index:
    """An index of these rows whose distances are fit to show: never squared."""
    return Index(space.points(values), "euclidean" if space.metric == "sqeuclidean" else space.metric, **parameters)


class Jury:
    """The training rows in one space."""

    def __init__(self, space: Space, examples: Examples, trend: Array | None, threads: int | None) -> None:
        self.space, self._threads = space, threads
        points = space.points(examples.values)
        index = Index(points, space.metric, threads=threads)
        self._parameters = index.parameters
        self.rows = Electorate(GroupedSearch(index))
        self.voters = Electorate(self.rows.index, examples.importance()) if examples.balanced else self.rows
        self._points: Array | None = None
        self.ballots = (
            Classes(self.voters, examples.targets, examples.classes)
            if examples.classes
            else Means(self.voters, examples.outcomes())
        )
        self._trend = None if trend is None else Means(self.voters, trend)

    def poll(self, values: Array, members: Sequence[Member], own: Array = NOBODY) -> Poll:
        return self.rows.poll(
            self.space.points(values), max(member.rule.k for member in members), members[0].rule.radius, own
        )

    def distances(self, query: Array, values: Array) -> Array:
        """From one row to each of some others, as a user would state them."""
        if not len(values):
            return np.empty(0)
        index = stated_index(self.space, values, **self._parameters)
        distances, rows = index.query(self.space.points(query), len(values))
        ordered: Array = distances[0, np.argsort(rows[0])]
        return ordered

    def points(self) -> Array:
        """Of each voter."""
        if self._points is None:
            points = self.rows.index.stored(self.rows.firsts()).values
            self._points = points.clip(-1e15, 1e15).astype(np.float32)
        return self._points

    def votes(self, poll: Poll, rule: Rule) -> tuple[Array, Array]:
        """The weight of each unit of each hit's mass, and those masses."""
        return weigh(poll, rule), poll.mass if self.voters is self.rows else self.voters.reweigh(poll).mass

    def patches(self, poll: Poll, rule: Rule) -> surface.Patches:
        (weights, mass), shares = self.votes(poll, rule), weigh(poll, Rule(rule.k))
        votes = weights * mass
        return surface.Patches(
            poll.offsets, poll.voters, poll.distances, shares * mass, votes / poll.totals(votes)[poll.owners()]
        )

    def weights(self, poll: Poll, members: Sequence[Member]) -> dict[tuple[Rule, float], Array]:
        """For each rule and nugget, the coefficient of each unit of each hit's mass, up to a factor for each query."""
        weights = {(member.rule, 0.0): weigh(poll, member.rule) for member in members if not member.nugget}
        for rule in {member.rule for member in members if member.nugget}:
            nuggets = sorted({member.nugget for member in members if member.nugget and member.rule == rule})
            squares, mass = self.space.metric == "sqeuclidean", self.votes(poll, rule)[1]
            found = surface.coefficients(
                self.points(), squares, self.patches(poll, rule), np.array(nuggets), self._threads
            )
            weights |= {
                (rule, nugget): np.divide(row, mass, out=row, where=row != 0)
                for nugget, row in zip(nuggets, found, strict=True)
            }
        return weights

    def scores(self, poll: Poll, members: Sequence[Member], trend: Array | None) -> list[Array]:
        """Each member's answer. `trend` is its value at the queries."""
        weights, plain, shift = self.weights(poll, members), {}, {}
        for member in members:
            key = member.rule, member.nugget
            if key not in plain:
                plain[key] = self.ballots.means(poll, weights[key])
            if member.trended and self._trend:
                shift[key] = trend - self._trend.means(poll, weights[key])
        return [
            plain[m.rule, m.nugget] + shift[m.rule, m.nugget] if m.trended else plain[m.rule, m.nugget] for m in members
        ]


class Predictor:
    def __init__(self, design: Design, examples: Examples, threads: int | None) -> None:
        self.design, self.examples = design, examples
        self.trend = design.trend.at(examples.values) if design.trend else None
        self.juries = [Jury(panel.space, examples, self.trend, threads) for panel in design.panels]
        if not examples.classes:
            residuals = examples.outcomes() - (0 if self.trend is None else self.trend)
            mean, self._unit = moments(residuals)
            standard = (residuals - mean) / self._unit
            self._moments = Means(self.juries[0].voters, np.hstack([standard, standard**2]))
            self.limits = examples.targets.min(), examples.targets.max()
        rule = design.panels[0].members[0].rule
        hits = len(examples.values) / 16 if rule.k == math.inf else rule.k
        self.block = 1 + int(HITS_AT_ONCE // max(hits, examples.classes, len(design.panels[0].space.columns) / 8))

    def answer(self, values: Array, own: Array = NOBODY) -> Answers:
        """For about `block` rows.

        If they are training rows, `own` gives their numbers, and they do not vote for themselves.
        """
        trend = self.design.trend.at(values) if self.design.trend else None
        polls = [
            jury.poll(values, panel.members, own) for jury, panel in zip(self.juries, self.design.panels, strict=True)
        ]
        scores = np.zeros((len(values), self.examples.classes or 1))
        for jury, poll, panel in zip(self.juries, polls, self.design.panels, strict=True):
            for member, answer in zip(panel.members, jury.scores(poll, panel.members, trend), strict=True):
                scores += member.share * answer
        poll, rule, ballots = polls[0], self.design.panels[0].members[0].rule, self.juries[0].ballots
        nearest, voting = np.full(len(values), np.inf), np.flatnonzero(poll.mass > 0)[::-1]
        nearest[poll.owners()[voting]] = poll.distances[voting]  # the last write, of the first hit, stays
        if isinstance(ballots, Classes):
            return Answers(scores, ballots.winners(poll, rule, scores), np.zeros(len(values)), nearest)
        first, second = self._moments.means(poll, weigh(poll, Rule(min(rule.k, 24.0), rule.radius))).T
        return Answers(scores.clip(*self.limits), NOBODY, np.sqrt((second - first**2).clip(0)) * self._unit, nearest)

    def answer_all(self, values: Array, own: Array = NOBODY, scores: bool = True) -> Answers:
        """With `scores` off, only the first class's score is kept, and so no array of rows by classes is made."""
        blocks = (self.answer(values[span], own[span]) for span in spans(len(values), self.block))
        return Answers.joined([part if scores else part._replace(scores=part.scores[:, :1].copy()) for part in blocks])
