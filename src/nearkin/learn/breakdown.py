"""Takes one answer apart: which rows voted, and how each was adjusted, column by column."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans
from nearkin.learn import surface
from nearkin.learn.distance import Warped
from nearkin.learn.examples import moments
from nearkin.learn.poll import Poll, ranges
from nearkin.learn.predictor import Jury, Member, Predictor, Space
from nearkin.learn.weights import weigh
from nearkin.search.hits import owners_of


class Breakdown(NamedTuple):
    """The score is `shares @ (outcomes + adjustments.sum(axis=1))`. Rows come in order of share, then of distance."""

    rows: Array
    shares: Array
    distances: Array  # in the main space
    outcomes: Array
    adjustments: Array  # (rows, columns)
    differences: Array  # (rows, columns), in the main space


def _by_column(parts: Array, space: Space, columns: int) -> Array:
    totals = np.zeros((len(parts), columns))
    np.add.at(totals.T, space.columns, parts.T)
    return totals


def _turn(space: Space) -> Array | None:
    return space.turn if isinstance(space, Warped) and len(space.turn) else None


def differences(space: Space, rows: Array, query: Array) -> Array:
    """How far each row is from the query in each column."""
    gaps, turn = np.abs(space.coordinates(rows) - space.coordinates(query)), _turn(space)
    return _by_column(gaps if turn is None else gaps * np.linalg.norm(turn, axis=1), space, rows.shape[1])


def _along_surface(jury: Jury, poll: Poll, member: Member, values: Array, query: Array, residuals: Array) -> Array:
    """f(query) - f(voter) by column, for each hit. `values` and `residuals` are those of the hits.

    f is a sum of likenesses, each a function of one distance, and a distance is a sum over coordinates. So the change
    in a likeness is its secant's slope times that sum, exactly.
    """
    space, squares, patches = jury.space, jury.space.metric == "sqeuclidean", jury.patches(poll, member.rule)
    used, changes = np.flatnonzero(patches.mass), np.zeros(values.shape)
    unit = surface.typical(patches.distances, patches.mass, squares)
    if not surface.is_solvable(len(used), unit):
        return changes
    points, here = space.points(values[used]).astype(float), space.points(query).astype(float)
    moves, turn = space.coordinates(query).astype(float) - space.coordinates(values[used]), _turn(space)
    power = 2 if squares else 1
    between = np.array([(np.abs(points - point) ** power).sum(axis=1) for point in points]) / unit
    reach, system = patches.distances[used] / unit, np.ones((len(used) + 1,) * 2)
    system[:-1, :-1], system[-1, -1] = surface.likeness(between) + np.diag(member.nugget / patches.mass[used]), 0
    strengths = np.linalg.solve(system, np.append(residuals[used] - residuals[used].mean(), 0))[:-1]
    apart = np.where(np.abs(reach - between) > 1e-6, reach - between, 1e-6)
    slopes = strengths * (surface.likeness(between + apart) - surface.likeness(between)) / apart / unit
    if squares:
        pulls = slopes.sum(axis=1, keepdims=True) * (here + points) - 2 * slopes @ points
        parts = moves * (pulls if turn is None else pulls @ turn.T)
    else:
        parts = np.array(
            [row @ (np.abs(here - points) - np.abs(point - points)) for row, point in zip(slopes, points, strict=True)]
        )
    changes[used] = _by_column(parts, space, values.shape[1])
    return changes


def break_down(predictor: Predictor, query: Array, output: int) -> Breakdown:
    """For one row of values, and the score of one class (or 0 for a value)."""
    examples, trend = predictor.examples, predictor.design.trend
    outcomes = (examples.targets == output if examples.classes else examples.targets).astype(float)
    voters, votes, moved = [], [], []
    for jury, panel in zip(predictor.juries, predictor.design.panels, strict=True):
        poll, (offsets, members) = jury.poll(query, panel.members), jury.rows.members()
        joined, places = ranges(offsets, poll.voters)
        rows, hits = members[places], owners_of(joined)
        importance, along = jury.voters.weights[rows], np.zeros((len(rows), query.shape[1]))
        if trend and any(member.trended for member in panel.members):
            for span in spans(len(rows), 256):
                along[span] = trend.changes(examples.values[rows[span]], query)[:, :, output]
        for member in panel.members:
            shares = weigh(poll, member.rule)[hits] * importance
            shares *= member.share / (shares.sum() or 1)
            changes = along * member.trended
            if member.nugget:
                residuals = outcomes[rows] - (
                    predictor.trend[rows, output] if member.trended and predictor.trend is not None else 0
                )
                means = np.bincount(hits, residuals * importance) / np.bincount(hits, importance)
                changes = (
                    changes + _along_surface(jury, poll, member, examples.values[rows[joined[:-1]]], query, means)[hits]
                )
            voters.append(rows[shares > 0])
            votes.append(shares[shares > 0])
            moved.append((changes * shares[:, None])[shares > 0])
    rows, inverse = np.unique(np.concatenate(voters), return_inverse=True)
    shares, adjustments = np.bincount(inverse, np.concatenate(votes)), np.zeros((len(rows), query.shape[1]))
    np.add.at(adjustments, inverse, np.concatenate(moved))
    main, values = predictor.juries[0], examples.values[rows]
    distances = main.distances(query, values)
    order = np.lexsort((distances, -shares.round(12)))
    parts = (
        rows,
        shares,
        distances,
        outcomes[rows],
        adjustments / shares[:, None],
        differences(main.space, values, query),
    )
    return Breakdown(*(part[order] for part in parts))


def importances(predictor: Predictor) -> Array:
    """Each column's share of the change in the answers when it is swapped, alone, for another row's value."""
    values = predictor.examples.values
    count, width = min(len(values), max(8000 // values.shape[1], 16), 400), values.shape[1]
    own, changes = np.arange(count), np.zeros(width)
    if count < 2:
        return changes
    used = [panel.space.columns for panel in predictor.design.panels]
    before, unit = predictor.answer_all(values[:count], own).scores, moments(predictor.examples.targets)[1]
    for column in np.unique(np.concatenate(used)):
        swapped = values[:count].copy()
        swapped[:, column] = np.roll(swapped[:, column], count // 2)
        changes[column] = np.nansum(np.square((predictor.answer_all(swapped, own).scores - before) / unit))
    shares: Array = np.sqrt(changes) / (np.sqrt(changes).sum() or 1)
    return shares
