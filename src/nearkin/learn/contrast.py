"""The loss that a learned distance minimises: how badly each anchor row is predicted by a soft vote of the others."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.threads import spread
from nearkin.compiled.vectors import item, load, magnitude, multiply_add, splat, store, sum_lanes, where
from nearkin.learn.ramps import LANES

_FLOOR = 0.02  # added to a class's share, so that one mislabelled row cannot rule the loss
_PARTS = 2  # fixed, so that sums do not depend on the number of cores
_WORTH_THREADS = 1 << 20


class Contest(NamedTuple):
    """Each anchor's candidate neighbours, and everyone's target: a class number, or a standardised value."""

    anchors: Array
    rivals: Array
    targets: Array
    importance: Array
    classes: bool


@kernel
def _pull(points: Array, squares: bool, contest: Contest, votes: Array, gradient: Array) -> float:
    width, count, loss = points.shape[1], contest.rivals.shape[1], 0.0
    for turn in range(len(contest.anchors)):
        anchor, nearest = contest.anchors[turn], np.float32(np.inf)
        for place in range(count):
            rival, lanes = item(contest.rivals, turn * count + place), splat(np.float32(0), LANES)
            for at in range(0, width, LANES):
                gap = load(points, anchor * width + at, LANES) - load(points, rival * width + at, LANES)
                lanes = multiply_add(gap, gap, lanes) if squares else lanes + magnitude(gap)
            votes[place] = sum_lanes(lanes)
            nearest = min(nearest, votes[place])
        truth, total, answer = contest.targets[anchor], 0.0, 0.0
        for place in range(count):
            votes[place] = math.exp(nearest - votes[place]) if votes[place] - nearest < 16 else 0
            target = item(contest.targets, item(contest.rivals, turn * count + place))
            total += votes[place]
            answer += votes[place] * (target == truth if contest.classes else target)
        answer /= total
        loss += contest.importance[anchor] * (-math.log(answer + _FLOOR) if contest.classes else (answer - truth) ** 2)
        slope = (
            contest.importance[anchor] * (-1 / (answer + _FLOOR) if contest.classes else 2 * (answer - truth)) / total
        )
        for place in range(count):
            rival = item(contest.rivals, turn * count + place)
            target = item(contest.targets, rival)
            force = np.float32(slope * votes[place] * (answer - (target == truth if contest.classes else target)))
            if abs(force) > 1e-7:
                for at in range(0, width, LANES):
                    gap = load(points, anchor * width + at, LANES) - load(points, rival * width + at, LANES)
                    push = (
                        gap * (2 * force)
                        if squares
                        else where(gap == 0, gap, where(gap > 0, splat(force, LANES), -force))
                    )
                    store(gradient, anchor * width + at, load(gradient, anchor * width + at, LANES) + push)
                    store(gradient, rival * width + at, load(gradient, rival * width + at, LANES) - push)
    return loss


def gradient(points: Array, squares: bool, contest: Contest, threads: int) -> Array:
    """The slope of the mean log loss with respect to the points, under the squared or the Manhattan distance."""

    def part(span: slice) -> tuple[float, Array]:
        slopes, some = (
            np.zeros_like(points),
            contest._replace(anchors=contest.anchors[span], rivals=contest.rivals[span]),
        )
        return _pull(points, squares, some, np.empty(contest.rivals.shape[1], np.float32), slopes), slopes

    count = len(contest.anchors)
    parts = _PARTS if contest.rivals.size * points.shape[1] > _WORTH_THREADS else 1
    results = spread(part, [slice(count * at // parts, count * (at + 1) // parts) for at in range(parts)], threads)
    loss, slopes = results[0]
    for more_loss, more_slopes in results[1:]:
        loss += more_loss
        slopes += more_slopes
    slopes /= count if contest.classes else 2 * loss + 1e-9 * count
    return slopes
