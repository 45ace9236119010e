"""What the classifiers and regressors share: targets, sample weights, and the neighbours' votes."""

import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries, NeighborsBase
from nearkin.search.grouped import Start
from nearkin.vote.growing import Growing
from nearkin.vote.neighbourhoods import Neighbourhoods, WeightedIndex
from nearkin.vote.weights import VoteRule, weigh, weigh_by


class _Targets:
    """The targets and weights so far, as they were given."""

    def __init__(self) -> None:
        self._targets, self._weights = Growing(), Growing()
        self._whole, self._total, self._voting = True, 0.0, 0

    def add(self, targets: Array, weights: Array | None) -> None:
        known = len(self.targets)
        self._targets.write(known, targets)
        if weights is not None and self.weights is None:
            self._weights.write(0, np.ones(known))
        if weights is not None or self.weights is not None:
            self._weights.write(known, np.ones(len(targets)) if weights is None else weights)
        self._whole &= weights is None or bool((weights == weights.round()).all())
        self._total += len(targets) if weights is None else weights.sum()
        self._voting += len(targets) if weights is None else int(np.count_nonzero(weights))

    @property
    def targets(self) -> Array:
        return self._targets.values

    @property
    def weights(self) -> Array | None:
        return self._weights.values if len(self._weights.values) else None

    @property
    def unit(self) -> float:
        """A whole number repeats a row. Other weights have no unit, so this scales them to a mean of 1."""
        return 1.0 if self._whole else self._voting / self._total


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
    radius: Any
    _aggregators: list[Any]  # for each output
    # Under metadata routing, a weight for another step of a pipeline passes us by, unless it is requested.
    # `score` takes it, as scikit-learn's does.
    _auto_request_sample_weight = False
    __metadata_request__score: ClassVar = {"sample_weight": True}
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows. A whole-number weight repeats a row, so k counts weight, and zero takes away its vote."""
        targets, weights = self._part(y, sample_weight, self._fit_rows(X).shape[0])
        if weights is not None and not weights.any():
            raise InputError("sample_weight must contain at least one weight that is not zero.")
        self._given = _Targets()
        self._given.add(targets, weights)
        self._weighted = WeightedIndex(self._searcher(self._index), self._given.weights, unit=self._given.unit)
        self._note_targets(targets, weights, None)
        return self

    def _extend(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not hasattr(self, "_weighted"):
            return self.fit(X, y, sample_weight)
        rows = self._read(X, own=True)
        targets, weights = self._part(y, sample_weight, rows.shape[0])
        if targets.shape[1:] != self._given.targets.shape[1:]:
            raise InputError(f"y has the shape {targets.shape}, which does not continue the earlier targets.")
        self._index.add(rows)
        self._given.add(targets, weights)
        self.n_samples_fit_ = len(self._index)
        self._note_targets(targets, weights, self._weighted.refresh(self._given.weights, self._given.unit))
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

    def _make_aggregators(self, weighted: WeightedIndex, rows: Array | slice = slice(None)) -> list[Any]:
        raise NotImplementedError

    def _note_targets(self, targets: Array, weights: Array | None, start: Start | None) -> None:
        """Take in more targets, with which the voters changed from `start` on, or with no `start`, the first."""
        raise NotImplementedError

    def _votes(self, X: Any, by_row: bool = False) -> Iterator[tuple[Neighbourhoods, Array]]:
        """Blocks of neighbourhoods, each with the weights of its votes."""
        by_number = isinstance(self, KQueries)
        k, radius = (self._k, math.inf) if isinstance(self, KQueries) else (math.inf, float(self.radius))
        has_weights = "_weighted" in self.__dict__ and self._given.weights is not None
        queries = self._queries(X, (1 if has_weights else k) if by_number else None)
        weighted, weighting = self._weighted, self.__dict__.get("weights_", self.weights)
        for found in (weighted.search_rows if by_row else weighted.search_blocks)(queries, k, radius):
            yield found, self._weigh(found, float(k), radius, weighting)

    def _weigh(
        self, found: Neighbourhoods, k: float, radius: float, weighting: str | Callable[[Array], Array] | None
    ) -> Array:
        if callable(weighting):
            return weigh_by(weighting, found, VoteRule(k, radius))
        return weigh(found, VoteRule(k, radius, weighting or "uniform", float(self.temperature)))


def joined(blocks: list[Array]) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
