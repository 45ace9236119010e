"""The order of a target's classes, and what it costs to miss each."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.errors import InputError
from nearkin.tables.cells import Array, listing, quote
from nearkin.tables.columns import Column
from nearkin.tables.numbers import show_number

# Each runs from least to most. A bar parts words of the same rank.
_SCALES = [
    "xxxs|3xs xxs|2xs xs|xsmall|extrasmall s|small m|medium l|large xl|xlarge|extralarge xxl|2xl xxxl|3xl 4xl 5xl",
    "none|no verylow|lowest low lowmedium|mediumlow medium|med|mid|moderate|normal|average mediumhigh high "
    "veryhigh|highest urgent|critical|extreme",
    "none|absent minimal|trivial mild|minor|slight moderate major|serious severe verysevere|critical|fatal",
    "terrible|awful verybad|verypoor bad|poor belowaverage fair|ok|okay|average|neutral aboveaverage good "
    "verygood|great premium excellent|ideal|outstanding",
    "stronglydisagree disagree somewhatdisagree neutral|neither|undecided somewhatagree agree stronglyagree",
    "verydissatisfied|veryunsatisfied dissatisfied|unsatisfied neutral satisfied verysatisfied",
    "verynegative negative neutral positive verypositive",
    "never rarely|seldom sometimes|occasionally often|frequently usually always",
    "underweight normal|healthy overweight obese",
    "cold cool mild warm hot",
    "bronze silver gold platinum diamond",
    "beginner|novice intermediate advanced expert",
    "i ii iii iv v vi vii viii ix x",
]
_RANKS = [{word: at for at, words in enumerate(scale.split()) for word in words.split("|")} for scale in _SCALES]
_NUMBERED = re.compile(r"(?P<below>[<≤]|under |less than )?(?P<before>\D*?)(?P<number>-?\d+(?:\.\d+)?)", re.IGNORECASE)


def _usual_order(levels: Sequence[str]) -> tuple[str, ...]:
    """That of a usual scale, or of labels that start with numbers, such as 5-9 and 10-14. Or else none."""
    keys = {level: re.sub(r"[\W_]+", "", level.lower()) for level in levels}
    for ranks in _RANKS:
        if len({ranks.get(key) for key in keys.values()} - {None}) == len(levels):
            return tuple(sorted(levels, key=lambda level: ranks[keys[level]]))
    found = {level: _NUMBERED.match(level) for level in levels}
    places = {
        level: (float(match["number"]), not match["below"])
        for level, match in found.items()
        if match and not match["before"].strip(">≥=$€£ ")
    }
    return tuple(sorted(places, key=places.__getitem__)) if len(set(places.values())) == len(levels) else ()


def _given_order(target: Column, given: Sequence[str]) -> tuple[str, ...]:
    names = [
        part.strip() for each in map(str, given) for part in ([each] if each in target.levels else each.split(","))
    ]
    codes = target.lookup.encode_texts([*names])
    if sorted(codes[codes >= 0]) != list(range(len(target.levels))):
        raise InputError(f"--order must name each class of {quote(target.name)} once: {listing(target.levels, 12)}.")
    return tuple(target.levels[code] for code in codes[codes >= 0])


def in_order(target: Column, codes: Array, given: Sequence[str]) -> tuple[Column, Array]:
    """With its levels in their natural order, which is then also its `order`. A mere sorted one is no such order."""
    declared = target.order if list(target.order) != sorted(target.order) else ()
    order = _given_order(target, given) if given else declared or _usual_order(target.levels)
    target, codes = target.with_levels(order or target.order or target.levels, codes)
    return replace(target, order=order), codes


def class_costs(target: Column, labels: Array, y: Array, balanced: bool, given: Sequence[str]) -> Array:
    """Of missing each class, or empty if all cost the same."""
    if not (balanced or given):
        return np.empty(0)
    if not len(labels):
        raise InputError(
            f"{'--balanced' if balanced else '--cost'} weighs classes, but {quote(target.name)} is a regression's "
            "target. Add --task classification."
        )
    costs = len(y) / len(labels) / np.bincount(y) if balanced else np.ones(len(labels))
    names = tuple(target.show(label) or show_number(label) for label in labels)
    for setting in given:
        name, _, amount = setting.rpartition("=")
        (code,) = replace(target, kind="category", levels=names).lookup.encode_texts([name.strip()])
        if code < 0 or not re.fullmatch(r"\d*\.?\d+", amount.strip()) or not 0 < float(amount) < math.inf:
            raise InputError(
                f"--cost takes CLASS=N with N above 0, not {quote(setting)}. The classes are {listing(names, 12)}."
            )
        costs[code] *= float(amount)
    return costs


def decide(chances: Array, costs: Array, likeliest: Array) -> Array:
    """The class that is cheapest on average. A row with no `likeliest` class has none."""
    return np.where(likeliest < 0, -1, (np.nan_to_num(chances) * costs).argmax(axis=1)) if len(costs) else likeliest
