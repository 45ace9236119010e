"""A sum of regression trees, as plain arrays. `boosting` fits it."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import batches, parallel_map
from nearkin.learn.dataset import Dataset, are_indices
from nearkin.learn.trends.softmax import probability_changes, softmax

DEPTH = 10
_ABREAST = 64  # rows that go down a tree together, so that no step waits for the one before
_ROWS_AT_ONCE = 1 << 14


class Nodes(NamedTuple):
    """A row goes to `left`, or to the next node if its input is above the threshold. A leaf leads to itself."""

    input: Array
    threshold: Array  # infinite at a leaf
    left: Array
    value: Array  # (nodes, outputs)


class TreeInputs(NamedTuple):
    """What the trees split on: a number, or a statistic of a category's level."""

    features: Array
    statistics: tuple[Array, ...]  # empty for a number; the last two entries serve unseen levels and gaps
    fill: Array  # for a gap: below all values if training has gaps, or else the median

    def transform(self, X: Array) -> Array:
        inputs = X[:, self.features].copy(order="C")
        for at, statistic in enumerate(self.statistics):
            if len(statistic):
                inputs[:, at] = statistic[inputs[:, at].astype(int)]
        np.copyto(inputs, self.fill, where=np.isnan(inputs))
        return inputs

    def fits(self, dataset: Dataset) -> bool:
        if not are_indices(self.features, len(dataset.n_levels), len(self.statistics)):
            return False
        levels = (dataset.n_levels[feature] for feature in self.features)
        return [each.shape for each in self.statistics] == [(count and count + 2,) for count in levels]


@helper
def _child(nodes: Nodes, node: int, inputs: Array, row: int) -> int:
    at = np.uint64(node)  # unsigned, so that Numba adds no test for a negative index
    return nodes.left[at] + (inputs[row, np.uint64(nodes.input[at])] > nodes.threshold[at])  # type: ignore[no-any-return]


@kernel
def _add_leaves(nodes: Nodes, roots: Array, inputs: Array, reached: Array, sums: Array) -> None:
    for start in range(0, len(inputs), _ABREAST):
        count = min(_ABREAST, len(inputs) - start)
        for root in roots:
            for row in range(count):
                reached[row] = root
            for _ in range(DEPTH):
                for row in range(count):
                    reached[row] = _child(nodes, reached[row], inputs, start + row)
            for row in range(count):
                for output in range(sums.shape[1]):
                    sums[start + row, output] += nodes.value[reached[row], output]


def add_leaves(nodes: Nodes, roots: Array, inputs: Array, sums: Array) -> None:
    """Adds the value of the leaf that each row reaches in each tree."""
    _add_leaves(nodes, roots, inputs, np.empty(_ABREAST, np.int64), sums)


@kernel
def _credit(nodes: Nodes, roots: Array, inputs: Array, features: Array, changes: Array) -> None:
    """Each tree's change from a row to the last row goes to the feature at which their paths part."""
    for row in range(len(changes)):
        for root in roots:
            start = end = parting = root
            for _ in range(DEPTH):
                parting = start if start == end else parting
                start, end = _child(nodes, start, inputs, row), _child(nodes, end, inputs, len(changes))
            for output in range(changes.shape[2]):
                change = nodes.value[end, output] - nodes.value[start, output]
                changes[row, features[nodes.input[parting]], output] += change


class BoostedTrees(NamedTuple):
    """The sum of the leaves times `unit`, or for classes its softmax."""

    inputs: TreeInputs
    nodes: Nodes
    roots: Array
    constant: Array
    unit: float  # 0 for classes

    @property
    def n_leaves(self) -> int:
        """Of the largest tree."""
        return int(np.diff(self.roots, append=len(self.nodes.left)).max() + 1) // 2

    @property
    def memorises(self) -> bool:
        return True

    @property
    def extrapolates(self) -> bool:
        return False

    def _predict(self, X: Array) -> Array:
        sums = np.tile(self.constant, (len(X), 1))
        add_leaves(self.nodes, self.roots, self.inputs.transform(X), sums)
        return sums * self.unit if self.unit else softmax(sums)

    def predict(self, X: Array) -> Array:
        return np.concatenate(parallel_map(lambda span: self._predict(X[span]), batches(len(X), _ROWS_AT_ONCE)))

    def changes(self, starts: Array, end: Array) -> Array:
        changes = np.zeros((*starts.shape, len(self.constant)))
        _credit(self.nodes, self.roots, self.inputs.transform(np.vstack([starts, end])), self.inputs.features, changes)
        if self.unit:
            return changes * self.unit
        return probability_changes(changes, self._predict(starts), self._predict(end))

    def fits(self, dataset: Dataset) -> bool:
        nodes, count, outputs = self.nodes, len(self.nodes.left), dataset.n_classes or 1
        return (
            self.inputs.fits(dataset)
            and (nodes.threshold.shape, nodes.value.shape, self.constant.shape)
            == ((count,), (count, outputs), (outputs,))
            and are_indices(self.roots, count, len(self.roots))
            and are_indices(nodes.input, len(self.inputs.features), count)
            and are_indices(nodes.left, count, count)
            and are_indices(nodes.left + (nodes.threshold < np.inf), count, count)
        )
