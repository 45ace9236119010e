"""Grows one regression tree, best leaf first, from histograms of the gradients (Ke et al., 2017).

A leaf holds a value for every class, so a round of boosting is one tree (Iosipoi and Vakhrushev, 2022). The splits use
one Hessian for all classes, and each leaf's values use the class's own.
"""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.learn.trends.trees import DEPTH, Nodes

BINS, _LEAVES = 256, 31
_LEAST_ROWS = 10  # of a leaf
_L2 = 1.0
_COUNT, _HESSIAN, _GRADIENTS = range(3)  # the channels of a histogram


class _Leaves(NamedTuple):
    """Each leaf's node and depth, its run of the rows, its histogram, and its best split."""

    node: Array
    depth: Array
    start: Array
    end: Array
    histogram: Array  # (leaves, inputs, bins, channels)
    gain: Array
    input: Array
    bin: Array
    sums: Array  # room for two sets of channels


class _Sample(NamedTuple):
    bins: Array  # (rows, inputs)
    n_bins: Array
    channels: Array  # (rows, channels)
    rows: Array
    inputs: Array


@helper
def _fill(sample: _Sample, leaves: _Leaves, leaf: int) -> None:
    histogram, width = leaves.histogram, sample.channels.shape[1]
    for at in sample.inputs:
        for bin_ in range(sample.n_bins[at]):
            for channel in range(width):
                histogram[leaf, at, bin_, channel] = 0
    for place in range(leaves.start[leaf], leaves.end[leaf]):
        row = np.uint64(sample.rows[place])
        for at in sample.inputs:
            bin_ = sample.bins[row, np.uint64(at)]
            for channel in range(width):
                histogram[leaf, np.uint64(at), bin_, np.uint64(channel)] += sample.channels[row, np.uint64(channel)]


@helper
def _subtract(sample: _Sample, histogram: Array, leaf: int, part: int) -> None:
    for at in sample.inputs:
        for bin_ in range(sample.n_bins[at]):
            for channel in range(histogram.shape[3]):
                histogram[leaf, at, bin_, channel] -= histogram[part, at, bin_, channel]


@helper
def _find_split(sample: _Sample, leaves: _Leaves, leaf: int) -> None:
    histogram, sums, width = leaves.histogram, leaves.sums, sample.channels.shape[1]
    whole, below, unsplit = 0, 1, 0.0
    for channel in range(width):
        sums[whole, channel] = 0
        for bin_ in range(sample.n_bins[sample.inputs[0]]):
            sums[whole, channel] += histogram[leaf, sample.inputs[0], bin_, channel]
        unsplit += (channel >= _GRADIENTS) * sums[whole, channel] ** 2
    unsplit /= sums[whole, _HESSIAN] + _L2
    leaves.gain[leaf] = 0
    for at in sample.inputs:
        for channel in range(width):
            sums[below, channel] = 0
        for bin_ in range(sample.n_bins[at] if leaves.depth[leaf] < DEPTH else 0):
            if histogram[leaf, at, bin_, _COUNT] == 0:
                continue
            for channel in range(width):
                sums[below, channel] += histogram[leaf, at, bin_, channel]
            if min(sums[below, _COUNT], sums[whole, _COUNT] - sums[below, _COUNT]) < _LEAST_ROWS:
                continue
            left = right = 0.0
            for channel in range(_GRADIENTS, width):
                left += sums[below, channel] ** 2
                right += (sums[whole, channel] - sums[below, channel]) ** 2
            hessian = sums[below, _HESSIAN]
            gain = left / (hessian + _L2) + right / (sums[whole, _HESSIAN] - hessian + _L2) - unsplit
            if gain > leaves.gain[leaf] * (1 + 1e-6) + 1e-9:  # so that rounding does not choose between equals
                leaves.gain[leaf], leaves.input[leaf], leaves.bin[leaf] = gain, at, bin_


@helper
def _partition(sample: _Sample, leaves: _Leaves, leaf: int) -> int:
    """Puts the leaf's rows that go left first, and gives the place of the first that does not."""
    rows, middle, at, bin_ = sample.rows, leaves.start[leaf], leaves.input[leaf], leaves.bin[leaf]
    for place in range(leaves.start[leaf], leaves.end[leaf]):
        row = rows[place]
        rows[place], rows[middle] = rows[middle], row
        middle += sample.bins[row, at] <= bin_
    return int(middle)


@kernel
def _grow(sample: _Sample, edges: Array, hessians: Array, leaves: _Leaves, nodes: Nodes) -> int:
    """Gives the number of nodes."""
    leaves.node[0] = leaves.depth[0] = leaves.start[0] = 0
    leaves.end[0], count = len(sample.rows), 1
    _fill(sample, leaves, 0)
    _find_split(sample, leaves, 0)
    while count < _LEAVES:
        leaf = 0
        for other in range(count):
            leaf = other if leaves.gain[other] > leaves.gain[leaf] else leaf
        if leaves.gain[leaf] == 0:
            break
        node, left, at = leaves.node[leaf], 2 * count - 1, leaves.input[leaf]
        nodes.input[node], nodes.threshold[node], nodes.left[node] = at, edges[at, leaves.bin[leaf]], left
        start, middle, end = leaves.start[leaf], _partition(sample, leaves, leaf), leaves.end[leaf]
        # The larger side takes over the parent's histogram, less that of the smaller.
        lower, upper = (count, leaf) if middle - start < end - middle else (leaf, count)
        leaves.node[lower], leaves.start[lower], leaves.end[lower] = left, start, middle
        leaves.node[upper], leaves.start[upper], leaves.end[upper] = left + 1, middle, end
        leaves.depth[count] = leaves.depth[leaf] = leaves.depth[leaf] + 1
        _fill(sample, leaves, count)
        _subtract(sample, leaves.histogram, leaf, count)
        for side in leaf, count:
            _find_split(sample, leaves, side)
        count += 1
    for leaf in range(count):
        for output in range(hessians.shape[1]):
            gradient, hessian = 0.0, _L2
            for place in range(leaves.start[leaf], leaves.end[leaf]):
                gradient += sample.channels[sample.rows[place], _GRADIENTS + output]
                hessian += hessians[sample.rows[place], output]
            nodes.value[leaves.node[leaf], output] = -gradient / hessian
    return 2 * count - 1


class TreeGrower:
    """Holds the rows in bins, whose edges are values of the rows, so that no change of unit moves a row across one."""

    def __init__(self, inputs: Array, outputs: int) -> None:
        count, width = inputs.shape
        self._edges, self._bins = np.full((width, BINS), np.inf), np.empty((count, width), np.uint8)
        for at, values in enumerate(inputs.T):
            edges = np.unique(ordered := np.sort(values))
            if len(edges) > BINS:
                edges = np.unique(ordered[np.arange(BINS) * (count - 1) // (BINS - 1)])
            self._edges[at, : len(edges)], self._bins[:, at] = edges, np.searchsorted(edges, values)
        self._n_bins = self._bins.max(axis=0).astype(np.int64) + 1
        self._channels = np.ones((count, _GRADIENTS + outputs))
        node, depth, start, end, input_, bin_ = np.zeros((6, _LEAVES), np.int64)
        histogram, sums = np.empty((_LEAVES, width, BINS, _GRADIENTS + outputs)), np.empty((2, _GRADIENTS + outputs))
        self._leaves = _Leaves(node, depth, start, end, histogram, np.zeros(_LEAVES), input_, bin_, sums)

    def grow(self, gradients: Array, hessians: Array, rows: Array, inputs: Array) -> Nodes:
        """The Newton step on these rows and inputs. Its root is node 0."""
        size, outputs = 2 * _LEAVES - 1, gradients.shape[1]
        nodes = Nodes(np.zeros(size, np.int64), np.full(size, np.inf), np.arange(size), np.zeros((size, outputs)))
        self._channels[:, _HESSIAN], self._channels[:, _GRADIENTS:] = np.einsum("ij->i", hessians) / outputs, gradients
        sample = _Sample(self._bins, self._n_bins, self._channels, rows, inputs)
        count = _grow(sample, self._edges, hessians, self._leaves, nodes)
        return Nodes(*(part[:count] for part in nodes))
