"""What the classifiers and regressors share: targets, sample weights, and polls of the neighbours."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.poll import Electorate, Poll, Searcher
from nearkin.learn.weights import SHAPES, Rule, weigh, weigh_by
from nearkin.neighbors.base import KQueries, NeighborsBase


@dataclass
class Roll:
    """The targets and weights as they were given. What votes need of them is worked out on first use."""

    index: Searcher
    parts: list[tuple[Array, Array | None]]
    ballots: Any = None

    @functools.cached_property
    def targets(self) -> Array:
        return np.concatenate([targets for targets, _ in self.parts])

    @functools.cached_property
    def weights(self) -> Array | None:
        """A whole number repeats a row. Other weights have no unit, so they are scaled to a mean of 1."""
        if all(given is None for _, given in self.parts):
            return None
        weights: Array = np.concatenate([np.ones(len(part)) if given is None else given for part, given in self.parts])
        return weights if (weights == np.round(weights)).all() else weights / weights[weights > 0].mean()

    @functools.cached_property
    def electorate(self) -> Electorate:
        return Electorate(self.index, self.weights)


def _check_weights(sample_weight: Any, count: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Array = check_array(
        given, ensure_2d=False, dtype=np.float64, copy=True, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise InputError(f"sample_weight has the shape {weights.shape}, but X has {count} rows.")
    return weights


class Supervised(NeighborsBase):
    weights: Any
    temperature: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows. A whole-number weight repeats a row, so k counts weight, and zero takes away its vote."""
        part = self._part(y, sample_weight, self._fit_rows(X).shape[0])
        if part[1] is not None and not part[1].any():
            raise InputError("sample_weight must contain at least one weight that is not zero.")
        self._roll = Roll(self._index, [part])
        self._note_targets(*part, first=True)
        return self

    def _extend(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not hasattr(self, "_roll"):
            return self.fit(X, y, sample_weight)
        rows = self._read(X, own=True)
        part = self._part(y, sample_weight, rows.shape[0])
        if part[0].shape[1:] != self._roll.parts[0][0].shape[1:]:
            raise InputError(f"y has the shape {part[0].shape}, which does not continue the earlier targets.")
        self._index.add(rows)
        self._roll, self.n_samples_fit_ = Roll(self._index, [*self._roll.parts, part]), len(self._index)
        self._note_targets(*part, first=False)
        return self

    def _part(self, y: Any, sample_weight: Any, count: int) -> tuple[Array, Array | None]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if type(y) is np.ndarray and y.dtype.kind in "iubU" and 1 <= y.ndim <= 2:
            targets = y.copy()
        else:
            targets = check_array(
                y.toarray() if scipy.sparse.issparse(y) else y, ensure_2d=False, dtype=None, copy=True, input_name="y"
            )
        if len(targets) != count:
            raise InputError(f"Found input variables with inconsistent numbers of samples: [{count}, {len(targets)}]")
        return self._check_targets(targets), _check_weights(sample_weight, count)

    def _check_targets(self, targets: Array) -> Array:
        raise NotImplementedError

    def _note_targets(self, targets: Array, weights: Array | None, first: bool) -> None:
        """Update the fitted attributes for more targets."""

    def _votes(self, X: Any, by_row: bool = False) -> Iterator[tuple[Poll, Array]]:
        """Blocks of polls, each with the weights of its votes."""
        by_number = isinstance(self, KQueries)
        k, radius = (self._k, math.inf) if isinstance(self, KQueries) else (math.inf, float(self.radius))
        weighted = "_roll" in self.__dict__ and self._roll.weights is not None
        queries = self._queries(X, (1 if weighted else k) if by_number else None)
        electorate, weighting = self._roll.electorate, self.__dict__.get("weights_", self.weights)
        for poll in electorate.polls(queries, k, radius):
            poll = electorate.by_row(poll) if by_row else poll
            yield poll, self._weigh(poll, float(k), radius, weighting)

    def _weigh(self, poll: Poll, k: float, radius: float, weighting: str | Callable[[Array], Array] | None) -> Array:
        if callable(weighting):
            return weigh_by(weighting, poll, Rule(k, radius))
        return weigh(poll, Rule(k, radius, SHAPES.index(weighting or "uniform"), float(self.temperature)))


def joined(blocks: list[Array]) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
