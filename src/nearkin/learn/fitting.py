"""From examples and the user's wishes to a design."""

import math
from typing import NamedTuple

import numpy as np

from nearkin import progress
from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.learn.examples import Examples
from nearkin.learn.predictor import Design, Jury, Member, Panel, Space
from nearkin.learn.scaled import Scaled, fit_scaled
from nearkin.learn.study import SAMPLE, Fit, Study
from nearkin.learn.tuning import best, losses
from nearkin.learn.weights import SHAPES, Rule
from nearkin.options import Scale
from nearkin.search.metrics import BOOLEAN

_LEAST_ROWS = 15  # with fewer there is nothing to learn from
_MOST_LEFT_OUT = 10_000
_KS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 64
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
    def blends(self) -> bool:
        return self.learns and self.k is None and self.weights is None

    @property
    def chooses(self) -> bool:
        return self.learns or (self.radius is None and (self.k is None or self.weights is None))

    def scaled(self, examples: Examples) -> Scaled:
        unscaled = self.metric in _UNSCALED or self.metric in BOOLEAN
        return fit_scaled(examples, self.metric or "euclidean", self.scale or ("none" if unscaled else "standard"))


def fit_design(examples: Examples, columns: Array, wishes: Wishes, threads: int, every_fold: bool = False) -> Fit:
    """If `wishes.chooses`, the rows and `columns` must be in their `content_order`. Only a blend has rehearsals."""
    targets = examples.targets[:SAMPLE]
    if not wishes.learns or len(targets) < _LEAST_ROWS or targets.min() == targets.max():
        return Fit(_tuned(wishes.scaled(examples), examples, wishes, threads))
    with progress.task("Learning the distance"), one_blas_thread():
        study = Study(examples, columns, threads)
        return study.fit(every_fold) if wishes.blends else Fit(_tuned(study.scales(), examples, wishes, threads))


def _tuned(space: Space, examples: Examples, wishes: Wishes, threads: int) -> Design:
    """One vote in one space, with k and the weights from one leave-one-out search."""
    count, shapes = len(examples.targets), [wishes.weights] if wishes.weights else ["uniform", "distance"]
    if wishes.radius is not None:
        rules = [Rule(math.inf, float(wishes.radius), SHAPES.index(shapes[0]))]
    else:
        ks = [wishes.k] if wishes.k else [k for k in _KS if k == 1 or k < count]
        rules = [Rule(float(k), math.inf, SHAPES.index(shape)) for k in ks for shape in shapes]
    if len(rules) > 1 and count > 1:
        jury = Jury(space, examples, None, threads)
        own = np.arange(min(count, _MOST_LEFT_OUT, 1 + (1 << 23) // max(examples.classes, int(rules[-1].k))))
        poll = jury.poll(examples.values[own], [Member(rules[-1])], own)
        truth = examples.targets[own] if examples.classes else examples.targets[own, None]
        rules = [rules[best(losses(jury.ballots, poll, truth, rules, threads, "squares", examples.importance()[own]))]]
    return Design((Panel(space, (Member(rules[0]),)),))
