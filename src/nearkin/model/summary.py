"""Says in a few lines what fitting decided."""

import math

from nearkin.learn.distance import Warped
from nearkin.learn.predictor import Design, Space
from nearkin.learn.weights import SHAPES
from nearkin.model.training import Training
from nearkin.tables.cells import counted, quote


def _distance(space: Space, training: Training) -> str:
    if isinstance(space, Warped):
        return "a learned mix of the columns" if len(space.turn) else "a learned scale for each column"
    if training.wishes.learns:
        return "cosine" if space.directions else "Euclidean on scaled columns"
    return f"{space.metric} on {'unscaled' if (space.unit == 1).all() else 'scaled'} columns"


def decisions(training: Training, design: Design) -> list[str]:
    examples, members = training.examples, [member for panel in design.panels for member in panel.members]
    task = f"classification, {counted(examples.classes, 'class')}" if examples.classes else "regression"
    rule, wishes = max(members, key=lambda member: member.rule.k).rule, training.wishes
    if wishes.blends and rule.shape >= SHAPES.index("softmax"):
        adjusted = (
            ", each adjusted for how it differs" if any(member.trended or member.nugget for member in members) else ""
        )
        each = " by each" if len(design.panels) > 1 else ""
        vote = f"the {min(rule.k, len(examples.targets)):g} nearest rows{each}, the nearer counting more{adjusted}"
    else:
        chosen = " (chosen by leave-one-out)" if wishes.k is None else ""
        voters = f"all rows within {rule.radius:g}" if rule.k == math.inf else f"k = {rule.k:g}{chosen}"
        vote = f"{voters}, {SHAPES[rule.shape]} weights"
    return [
        f"Predicting {quote(training.target.name)} ({task}) from {counted(len(examples.levels), 'column')} of "
        f"{counted(len(examples.targets), 'row')}.",
        f"Distance: {', and '.join(_distance(panel.space, training) for panel in design.panels)}.",
        f"Vote: {vote}{', classes balanced' if examples.balanced else ''}.",
    ]
