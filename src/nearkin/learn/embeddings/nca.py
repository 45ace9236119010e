"""The loss of NCA and MLKR: how badly each *anchor* row is predicted by a softmax vote of its neighbours."""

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
from nearkin.learn.splines import F32_LANES

NEIGHBOURS = 64  # at most: they fill one vector
_FLOOR = 0.02  # added to a class's share, so that one mislabelled row cannot rule the loss
_FAINT = 1e-5  # a slope that is not worth applying


class Batch(NamedTuple):
    """Each array has an entry for each anchor. `neighbour_y` is a standardised value, or 1 for the same class."""

    anchors: Array
    neighbours: Array
    neighbour_y: Array  # float32, padded to NEIGHBOURS
    y: Array


def make_batch(anchors: Array, neighbours: Array, y: Array, classify: bool) -> Batch:
    neighbour_y = np.zeros((len(anchors), NEIGHBOURS), np.float32)
    neighbour_y[:, : neighbours.shape[1]] = y[neighbours] == y[anchors, None] if classify else y[neighbours]
    return Batch(anchors, neighbours, neighbour_y, y[anchors])


@helper
def _exp_neg(distance: Vector) -> Vector:
    """exp(-distance), closely enough, as (1 - distance / 256) ** 256."""
    power = minimum(distance, 24) * (-1 / 256) + 1
    for _ in range(8):
        power = power * power
    return power


@kernel
def _backward(points: Array, squared: bool, classify: bool, batch: Batch, spare: Array, gradient: Array) -> float:
    width, count, loss = points.shape[1], batch.neighbours.shape[1], 0.0
    for number in range(len(batch.anchors)):
        anchor = batch.anchors[number] * width
        store(spare, 0, splat(np.float32(np.inf), NEIGHBOURS))
        for place in range(count):
            neighbour, lanes = item(batch.neighbours, number * count + place) * width, splat(np.float32(0), F32_LANES)
            for at in range(0, width, F32_LANES):
                diff = load(points, anchor + at, F32_LANES) - load(points, neighbour + at, F32_LANES)
                lanes = multiply_add(diff, diff, lanes) if squared else lanes + magnitude(diff)
            spare[place] = sum_lanes(lanes)
        distances, neighbour_y = load(spare, 0, NEIGHBOURS), load(batch.neighbour_y, number * NEIGHBOURS, NEIGHBOURS)
        votes = where(distances < np.inf, _exp_neg(distances - least(distances)), 0)
        total, truth = sum_lanes(votes), batch.y[number]
        answer = sum_lanes(votes * neighbour_y) / total
        loss += -math.log(answer + _FLOOR) if classify else (answer - truth) ** 2
        dloss_ddistance = (
            votes * (neighbour_y - answer) * ((1 / (answer + _FLOOR) if classify else 2 * (truth - answer)) / total)
        )
        store(spare, 0, dloss_ddistance)
        for at in range(0, width, F32_LANES):
            here, pushed = load(points, anchor + at, F32_LANES), load(gradient, anchor + at, F32_LANES)
            waiting = bits(magnitude(dloss_ddistance) > _FAINT)
            while waiting:
                place = lowest_bit(waiting)
                waiting &= waiting - 1
                neighbour, slope = item(batch.neighbours, number * count + place) * width + at, item(spare, place)
                diff = here - load(points, neighbour, F32_LANES)
                push = (
                    diff * (slope + slope)
                    if squared
                    else where(diff == 0, diff, where(diff > 0, splat(slope, F32_LANES), -slope))
                )
                pushed += push
                store(gradient, neighbour, load(gradient, neighbour, F32_LANES) - push)
            store(gradient, anchor + at, pushed)
    return loss


def gradient(points: Array, squared: bool, classify: bool, batch: Batch) -> Array:
    """The slope of the mean log loss with respect to the points, under the squared or the Manhattan distance."""
    grad, count = np.zeros_like(points), len(batch.anchors)
    loss = _backward(points, squared, classify, batch, np.empty(NEIGHBOURS, np.float32), grad)
    grad /= count if classify else 2 * loss + 1e-9 * count
    return grad
