"""Stochastic gradient boosting (Friedman, 2002), on squared error or on the log loss of a softmax.

A category enters as its levels' shrunken mean targets (Micci-Barreca, 2001) and, if it is large, as their counts.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.splines import MOST_LEVELS
from nearkin.learn.trends.growing import TreeGrower
from nearkin.learn.trends.softmax import softmax
from nearkin.learn.trends.trees import BoostedTrees, Nodes, TreeInputs, add_leaves

_LEARNING_RATE, _ROW_SHARE, _INPUT_SHARE = 0.1, 0.85, 0.6
_LEAVES, _FEW_LEAVES = 31, 6
_SOON = 60  # trees. Stopping so soon means that there is little to find, which smaller trees may find more surely.
_MOST_TREES, _PATIENCE = 260, 15
_LEAST_GAIN = 5e-4  # of the loss; a smaller one does not renew the patience
_PRIOR_ROWS, _STATISTIC_FOLDS, _STATISTIC_CLASSES = 5, 5, 4


def _level_means(levels: Array, n_levels: int, target: Array) -> Array:
    mean = target.mean()
    means: Array = np.bincount(levels, target - mean, n_levels) / (np.bincount(levels, None, n_levels) + _PRIOR_ROWS)
    return means


def _inputs(dataset: Dataset, features: Array, targets: Array) -> tuple[TreeInputs, Array]:
    """Also the rows' own inputs, in which a large category's means come from the other folds, or they would leak."""
    columns: list[tuple[int, Array, Array]] = []
    folds = np.arange(len(targets)) % _STATISTIC_FOLDS
    commonest = np.argsort(-targets.sum(axis=0), kind="stable")[: min(max(targets.shape[1] - 1, 1), _STATISTIC_CLASSES)]
    for feature in features.tolist():
        values, n_levels = dataset.X[:, feature], dataset.n_levels[feature] + 2
        if not dataset.n_levels[feature]:
            columns.append((feature, np.empty(0), np.where(np.isnan(values), -np.inf, values)))
            continue
        levels, large = values.astype(int) % n_levels, dataset.n_levels[feature] > MOST_LEVELS
        for target in targets.T[commonest]:
            own = (means := _level_means(levels, n_levels, target))[levels]
            for held in (folds == fold for fold in range(_STATISTIC_FOLDS * large)):
                own[held] = _level_means(levels[~held], n_levels, target[~held])[levels[held]]
            columns.append((feature, means, own))
        if large:
            counts = np.bincount(levels, None, n_levels).astype(float)
            columns.append((feature, counts, counts[levels]))
    sources, statistics, inputs = zip(*columns, strict=True)
    fill = np.array(
        [-np.inf if values.min() == -np.inf else np.quantile(values, 0.5, method="lower") for values in inputs]
    )
    return TreeInputs(np.array(sources), statistics, fill), np.column_stack(inputs)


def _rounds(inputs: Array, targets: Array, constant: Array, count: int, n_leaves: int) -> Iterator[tuple[Nodes, float]]:
    """Trees grown on the first `count` rows, each with the loss on the other rows once it is added."""
    outputs, width = targets.shape[1], inputs.shape[1]
    grower = TreeGrower(inputs[:count], outputs, n_leaves)
    random = np.random.default_rng(0)
    sums = np.tile(constant, (len(inputs), 1))
    ones, tree = np.ones((len(inputs), 1)), None
    for _ in range(_MOST_TREES + 1):
        predicted = softmax(sums) if outputs > 1 else sums
        errors = predicted - targets
        if tree:
            yield tree, float((errors[count:] ** 2).sum())
        hessians = predicted * (1 - predicted) if outputs > 1 else ones
        rows = np.flatnonzero(random.random(count) < _ROW_SHARE)
        some = np.sort(random.permutation(width)[: max(round(width * _INPUT_SHARE), min(width, 3))])
        tree = grower.grow(errors[:count], hessians[:count], rows, some)
        tree.value[:] = (tree.value * _LEARNING_RATE).astype(np.float32)
        add_leaves(tree, np.zeros(1, np.int64), inputs, sums)


def _until_stopped(rounds: Iterator[tuple[Nodes, float]]) -> tuple[float, list[Nodes]]:
    """The least loss, and the trees up to it."""
    trees, least, kept = [], np.inf, 0
    for tree, loss in rounds:
        trees.append(tree)
        if loss < least * (1 - _LEAST_GAIN):
            least, kept = loss, len(trees)
        if len(trees) == kept + _PATIENCE:
            break
    return least, trees[:kept]


def fit_trees(
    dataset: Dataset, features: Array, n_trees: int | None = None, n_leaves: int = _LEAVES, n_stopping: int = 0
) -> BoostedTrees:
    """On these features, and rows in canonical order. Without `n_trees`, the last `n_stopping` choose both numbers."""
    mean, unit = (0.0, 0.0) if dataset.n_classes else moments(dataset.y)
    targets, order = dataset.target_matrix(), dataset.class_order()
    # Amounts are rounded, so that their unit cannot steer a split.
    targets = (((targets - mean) / unit).astype(np.float32) if unit else targets[:, order]).astype(float, order="C")
    constant = np.zeros(1) if unit else np.log((targets.sum(axis=0) + 1) / len(targets))
    inputs, values = _inputs(dataset, features, targets)
    rounds = partial(_rounds, values, targets, constant, len(targets) - n_stopping)
    if n_trees:
        trees = [tree for tree, _ in islice(rounds(n_leaves), n_trees)]
    else:
        loss, trees = _until_stopped(rounds(n_leaves))
        if len(trees) < _SOON and (smaller := _until_stopped(rounds(_FEW_LEAVES)))[0] < loss:
            trees = smaller[1]
    sizes, back = np.array([len(tree.left) for tree in trees]), order.argsort()
    roots, nodes = np.cumsum(sizes) - sizes, Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    nodes = nodes._replace(left=nodes.left + np.repeat(roots, sizes), value=np.ascontiguousarray(nodes.value[:, back]))
    return BoostedTrees(inputs, nodes, roots, constant[back] + (mean / unit if unit else 0), unit)
