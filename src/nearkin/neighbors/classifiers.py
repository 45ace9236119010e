"""Classes by a vote of the neighbours."""

import warnings
from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries, RadiusQueries
from nearkin.neighbors.supervised import Supervised, joined
from nearkin.search.grouped import Start
from nearkin.vote.aggregate import ClassVote
from nearkin.vote.neighbourhoods import Neighbourhoods, WeightedIndex


class Classifier(Supervised):
    class_weight: Any
    _aggregators: list[ClassVote]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Store more rows: the same as `fit` on all rows so far. `classes` may name classes that are yet to come."""
        self._extend(X, y, sample_weight)
        if classes is not None and self._add_classes(classes if self.outputs_2d_ else [classes]):
            self._aggregators = self._make_aggregators(self._weighted)
        return self

    def _check_targets(self, targets: Array) -> Array:
        if targets.ndim == 2 and targets.shape[1] == 1:
            targets = column_or_1d(targets, warn=True)
        if targets.dtype.kind not in "iubU":
            check_classification_targets(targets)
        return targets

    def _note_targets(self, targets: Array, weights: Array | None, start: Start | None) -> None:
        self.outputs_2d_ = targets.ndim == 2
        outputs = targets.reshape(len(targets), -1).T
        if start is None:
            self._labels = [column[:0] for column in outputs]
        if self._add_classes(outputs if weights is None else outputs[:, weights > 0]) or start is None:
            self._aggregators = self._make_aggregators(self._weighted)  # the classes are numbered anew
        else:
            for aggregator, codes in zip(self._aggregators, self._codes(targets), strict=True):
                aggregator.add(codes, start)

    def _add_classes(self, more: Any) -> bool:
        """Returns whether any is new."""
        before = sum(map(len, self._labels))
        self._labels = [np.union1d(known, new) for known, new in zip(self._labels, more, strict=True)]
        self.classes_ = self._labels if self.outputs_2d_ else self._labels[0]
        return sum(map(len, self._labels)) > before

    def _codes(self, targets: Array) -> list[Array]:
        """Each row's class number, for each output. A row with no weight may have no class, and gets any."""
        return [
            np.searchsorted(labels, column).clip(max=len(labels) - 1)
            for labels, column in zip(self._labels, targets.reshape(len(targets), -1).T, strict=True)
        ]

    def _make_aggregators(self, weighted: WeightedIndex, rows: Array | slice = slice(None)) -> list[ClassVote]:
        outputs = zip(self._codes(self._given.targets[rows]), self._labels, strict=True)
        return [ClassVote(weighted, codes, len(labels)) for codes, labels in outputs]

    def _class_weighted(self, outputs: list[ClassVote]) -> list[ClassVote]:
        """These aggregators, with each class's votes multiplied as `class_weight` now says."""
        choices = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(outputs)
        for aggregator, whole, labels, choice in zip(outputs, self._aggregators, self._labels, choices, strict=True):
            if choice == "balanced":
                aggregator.class_weight = 1 / whole.sizes.clip(1e-300)
            else:
                aggregator.class_weight = (
                    None if choice is None else compute_class_weight(choice, classes=labels, y=labels)
                )
        return outputs

    def _label_for_lonely(self, count: int, output: int) -> Any:
        """The answer, for one output, for `count` rows that got no vote."""
        raise InputError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this case if you "
            "are using a user-defined function. It also happens to a row that shares no column with any other."
        )

    def _answer(self, output: int, found: Neighbourhoods, weights: Array, proba: bool) -> Array:
        aggregator, labels = self._aggregators[output], self._labels[output]
        if proba:
            shares = aggregator.shares(found, weights)
            if (lonely := np.isnan(shares[:, 0])).any():
                shares[lonely] = labels == self._label_for_lonely(lonely.sum(), output)
            return shares
        leaders = aggregator.leaders(found, weights)
        if leaders.min() < 0:
            return np.where(leaders < 0, self._label_for_lonely(int((leaders < 0).sum()), output), labels[leaders])
        predicted: Array = labels[leaders]
        return predicted

    def _answers(self, X: Any, proba: bool) -> list[Array]:
        blocks = []
        for found, weights in self._votes(X):
            outputs = range(len(self._class_weighted(self._aggregators)))
            blocks.append([self._answer(output, found, weights, proba) for output in outputs])
        return [joined(list(output)) for output in zip(*blocks, strict=True)]

    def predict(self, X: Any) -> Array:
        """Each row's class. With `X=None`, that of each training row by the others."""
        answers = self._answers(X, proba=False)
        return np.column_stack(answers) if self.outputs_2d_ else answers[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, or a list of those for several outputs."""
        answers = self._answers(X, proba=True)
        return answers if self.outputs_2d_ else answers[0]


class KNeighborsClassifier(Classifier, KQueries, sklearn.neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """Classifies by a vote of the k nearest rows. Rows tied at the k-th distance share the last votes.

    The parameters are scikit-learn's, and also: `weights` of "gaussian", "triangular", "epanechnikov" or "softmax"
    (with its `temperature`), and `class_weight`, which multiplies votes.

    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["S", "S", "L", "L"]).predict([[1.1]]).tolist()
    ['S']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        class_weight: Any = None,
    ) -> None:
        self._remember(locals())


class RadiusNeighborsClassifier(Classifier, RadiusQueries, sklearn.neighbors.RadiusNeighborsClassifier):  # type: ignore[misc]
    """Classifies by a vote of the rows within a radius. A row with none gets `outlier_label`, or raises."""

    outlier_label: Any

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        class_weight: Any = None,
    ) -> None:
        self._remember(locals())

    def _note_targets(self, targets: Array, weights: Array | None, start: Start | None) -> None:
        super()._note_targets(targets, weights, start)
        given, outputs = self.outlier_label, len(self._labels)
        self.outlier_label_: Any = None
        if isinstance(given, str) and given == "most_frequent":
            counts = [aggregator.sizes for aggregator in self._aggregators]
            self.outlier_label_ = [labels[count.argmax()] for labels, count in zip(self._labels, counts, strict=True)]
        elif given is not None:
            self.outlier_label_ = [given] * outputs if np.isscalar(given) else given
            if len(self.outlier_label_) != outputs:
                raise InputError(f"outlier_label has {len(self.outlier_label_)} labels, but y has {outputs} outputs.")
            for labels, label in zip(self._labels, self.outlier_label_, strict=True):
                if not np.isscalar(label) or (labels.dtype.kind in "UO") != isinstance(label, str):
                    raise TypeError(
                        f"outlier_label {label!r} must be one value of the same type as the classes {labels}."
                    )

    def _label_for_lonely(self, count: int, output: int) -> Any:
        if self.outlier_label_ is None:
            raise InputError(f"No neighbors found for {count} test samples. Use a larger radius, or set outlier_label.")
        label = self.outlier_label_[output]
        if label not in self._labels[output]:
            warnings.warn(f"Outlier label {label} is not in training classes, so it has no probability.", stacklevel=6)
        return label
