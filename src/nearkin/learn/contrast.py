"""The loss that a learned distance minimises: how badly each anchor row is predicted by a soft vote of its rivals."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import (
    Vector,
    bits,
    item,
    least,
    load,
    lowest_bit,
    magnitude,
    minimum,
    multiply_add,
    splat,
    store,
    sum_lanes,
    where,
)
from nearkin.learn.ramps import LANES

RIVALS = 64  # at most: they fill one vector
_FLOOR = 0.02  # added to a class's share, so that one mislabelled row cannot rule the loss
_FAINT = 1e-5  # a force that is not worth applying


class Contest(NamedTuple):
    """Each array has an entry for each anchor. A rival's offer is its standardised value, or 1 for the same class."""

    anchors: Array
    rivals: Array
    offers: Array  # float32, padded to RIVALS
    truths: Array
    importance: Array


def make_contest(anchors: Array, rivals: Array, targets: Array, importance: Array, classes: bool) -> Contest:
    offers = np.zeros((len(anchors), RIVALS), np.float32)
    offers[:, : rivals.shape[1]] = targets[rivals] == targets[anchors, None] if classes else targets[rivals]
    return Contest(anchors, rivals, offers, targets[anchors], importance[anchors])


@helper
def _fade(distance: Vector) -> Vector:
    """exp(-distance), closely enough, as (1 - distance / 256) ** 256."""
    power = minimum(distance, 24) * (-1 / 256) + 1
    for _ in range(8):
        power = power * power
    return power


@kernel
def _pull(points: Array, squares: bool, classes: bool, contest: Contest, spare: Array, gradient: Array) -> float:
    width, count, loss = points.shape[1], contest.rivals.shape[1], 0.0
    for turn in range(len(contest.anchors)):
        anchor = contest.anchors[turn] * width
        store(spare, 0, splat(np.float32(np.inf), RIVALS))
        for place in range(count):
            rival, lanes = item(contest.rivals, turn * count + place) * width, splat(np.float32(0), LANES)
            for at in range(0, width, LANES):
                gap = load(points, anchor + at, LANES) - load(points, rival + at, LANES)
                lanes = multiply_add(gap, gap, lanes) if squares else lanes + magnitude(gap)
            spare[place] = sum_lanes(lanes)
        distances, offers = load(spare, 0, RIVALS), load(contest.offers, turn * RIVALS, RIVALS)
        votes = where(distances < np.inf, _fade(distances - least(distances)), 0)
        total, truth, weight = sum_lanes(votes), contest.truths[turn], contest.importance[turn]
        answer = sum_lanes(votes * offers) / total
        loss += weight * (-math.log(answer + _FLOOR) if classes else (answer - truth) ** 2)
        forces = (
            votes * (offers - answer) * (weight * (1 / (answer + _FLOOR) if classes else 2 * (truth - answer)) / total)
        )
        store(spare, 0, forces)
        for at in range(0, width, LANES):
            here, pushed = load(points, anchor + at, LANES), load(gradient, anchor + at, LANES)
            waiting = bits(magnitude(forces) > _FAINT)
            while waiting:
                place = lowest_bit(waiting)
                waiting &= waiting - 1
                rival, force = item(contest.rivals, turn * count + place) * width + at, item(spare, place)
                gap = here - load(points, rival, LANES)
                push = (
                    gap * (force + force)
                    if squares
                    else where(gap == 0, gap, where(gap > 0, splat(force, LANES), -force))
                )
                pushed += push
                store(gradient, rival, load(gradient, rival, LANES) - push)
            store(gradient, anchor + at, pushed)
    return loss


def gradient(points: Array, squares: bool, classes: bool, contest: Contest) -> Array:
    """The slope of the mean log loss with respect to the points, under the squared or the Manhattan distance."""
    slopes, count = np.zeros_like(points), len(contest.anchors)
    loss = _pull(points, squares, classes, contest, np.empty(RIVALS, np.float32), slopes)
    slopes /= count if classes else 2 * loss + 1e-9 * count
    return slopes
