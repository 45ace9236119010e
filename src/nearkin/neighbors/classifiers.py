"""Classes by a vote of the neighbours."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.poll import Electorate
from nearkin.learn.vote import Classes
from nearkin.neighbors.base import KQueries, RadiusQueries
from nearkin.neighbors.supervised import Supervised, joined


class Classifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    class_weight: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Store more rows: the same as `fit` on all rows so far. `classes` may name classes that are yet to come."""
        self._extend(X, y, sample_weight)
        if classes is not None:
            self._add_classes(classes if self.outputs_2d_ else [classes])
        return self

    def _check_targets(self, targets: Array) -> Array:
        if targets.ndim == 2 and targets.shape[1] == 1:
            targets = column_or_1d(targets, warn=True)
        if targets.dtype.kind not in "iubU":
            check_classification_targets(targets)
        return targets

    def _note_targets(self, targets: Array, weights: Array | None, first: bool) -> None:
        self.outputs_2d_ = targets.ndim == 2
        voting = (
            (targets if weights is None else targets[weights > 0])
            .reshape(-1, targets[0].size if self.outputs_2d_ else 1)
            .T
        )
        if first:
            self._labels = [column[:0] for column in voting]
        self._add_classes(voting)

    def _add_classes(self, more: Any) -> None:
        self._labels = [np.union1d(known, new) for known, new in zip(self._labels, more, strict=True)]
        self.classes_ = self._labels if self.outputs_2d_ else self._labels[0]

    def _codes(self) -> list[Array]:
        """Each row's class number, for each output. A row with no weight may have no class, and gets any."""
        columns = self._roll.targets.reshape(self.n_samples_fit_, -1).T
        return [
            np.searchsorted(labels, column).clip(max=len(labels) - 1)
            for labels, column in zip(self._labels, columns, strict=True)
        ]

    def _emphases(self) -> list[Array]:
        """For each output, what each class's votes are multiplied by."""
        choices = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(self._labels)
        return [
            1 / np.bincount(self._codes()[output], self._roll.weights, len(labels)).clip(1e-300)
            if choice == "balanced"
            else np.ones(len(labels))
            if choice is None
            else compute_class_weight(choice, classes=labels, y=labels)
            for output, (labels, choice) in enumerate(zip(self._labels, choices, strict=True))
        ]

    def _ballots(self, electorate: Electorate, rows: Array | slice = slice(None)) -> list[Classes]:
        outputs = zip(self._codes(), self._emphases(), strict=True)
        return [Classes(electorate, codes[rows], len(emphasis), emphasis) for codes, emphasis in outputs]

    def _shares(self, X: Any) -> Iterator[list[Array]]:
        """Block by block, for each output. A row that got no vote is NaN."""
        for poll, weights in self._votes(X):
            self._roll.ballots = self._roll.ballots or self._ballots(self._roll.electorate)
            yield [ballots.shares(poll, weights) for ballots in self._roll.ballots]

    def _fill(self, shares: Array, output: int, proba: bool) -> Array:
        """The answer for one output, in which some rows got no vote."""
        raise InputError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this case if you "
            "are using a user-defined function. It also happens to a row that shares no column with any other."
        )

    def _answers(self, X: Any, proba: bool) -> list[Array]:
        blocks = [
            [
                self._fill(shares, output, proba)
                if np.isnan(shares.sum())
                else shares
                if proba
                else self._labels[output][shares.argmax(1)]
                for output, shares in enumerate(block)
            ]
            for block in self._shares(X)
        ]
        return [joined(list(output)) for output in zip(*blocks, strict=True)]

    def predict(self, X: Any) -> Array:
        """Each row's class. With `X=None`, that of each training row by the others."""
        answers = self._answers(X, proba=False)
        return np.column_stack(answers) if self.outputs_2d_ else answers[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, or a list of those for several outputs."""
        answers = self._answers(X, proba=True)
        return answers if self.outputs_2d_ else answers[0]


class KNeighborsClassifier(Classifier, KQueries):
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


class RadiusNeighborsClassifier(Classifier, RadiusQueries):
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

    def _note_targets(self, targets: Array, weights: Array | None, first: bool) -> None:
        super()._note_targets(targets, weights, first)
        given, outputs = self.outlier_label, len(self._labels)
        self.outlier_label_: Any = None
        if isinstance(given, str) and given == "most_frequent":
            counts = [np.bincount(codes, self._roll.weights) for codes in self._codes()]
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

    def _fill(self, shares: Array, output: int, proba: bool) -> Array:
        alone, labels = np.isnan(shares[:, 0]), self._labels[output]
        if self.outlier_label_ is None:
            raise InputError(
                f"No neighbors found for {alone.sum()} test samples. Use a larger radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in labels:
            warnings.warn(f"Outlier label {label} is not in training classes, so it has no probability.", stacklevel=5)
        if not proba:
            found: Array = np.where(alone, label, labels[shares.argmax(axis=1)])
            return found
        shares[alone] = labels == label
        return shares
