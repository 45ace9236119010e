"""Says in a few lines what fitting decided."""

import math

from nearkin.learn.ensemble import Ensemble
from nearkin.model.training import Training
from nearkin.tables.cells import counted, quote

_SERVES = {
    "time": "A row with a later {} gets a blend that was chosen and checked forward in time.",
    "group": "A row with a new {} gets a blend that was chosen and checked on unseen ones.",
}


def decisions(training: Training, ensemble: Ensemble) -> list[str]:
    learners = [learner for component in ensemble.components for learner in component.learners]
    rule, rows = max(learners, key=lambda learner: learner.rule.k).rule, len(training.y)
    task = f"classification, {counted(len(training.labels), 'class')}" if len(training.labels) else "regression"
    if rule.kernel in ("softmax", "power"):  # which only model selection chooses
        adjusted = any(learner.trend is not None or learner.nugget for learner in learners)
        vote = f"the {min(rule.k, rows):g} nearest rows{' by each' * (len(ensemble.components) > 1)}"
        vote += f", the nearer counting more{', each adjusted for how it differs' * adjusted}"
    else:
        chosen = " (chosen by leave-one-out)" if training.settings.k is None else ""
        voters = f"all rows within {rule.radius:g}" if rule.k == math.inf else f"k = {rule.k:g}{chosen}"
        vote = f"{voters}, {rule.kernel} weights"
    columns = counted(len(training.names), "column")
    return [
        f"Predicting {quote(training.target.name)} ({task}) from {columns} of {counted(rows, 'row')}.",
        f"Distance: {', and '.join(component.embedding.describe() for component in ensemble.components)}.",
        f"Vote: {vote}{', classes balanced' * ensemble.balanced}.",
        *(
            ["Decision: the class whose mistakes cost least, which need not be the likeliest."]
            * bool(len(training.costs))
        ),
        *(_SERVES[split].format(quote(training.split_column(split))) for split in training.splits[1:]),
    ]
