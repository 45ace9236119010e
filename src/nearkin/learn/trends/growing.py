"""Grows one regression tree, best leaf first, from histograms of the gradients (Ke et al., 2017).

A leaf holds a value for every class, so a round of boosting is one tree (Iosipoi and Vakhrushev, 2022). The splits use
one Hessian for all classes, and each leaf's values use the class's own.
"""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import greatest, item, lane_numbers, load, maximum, splat, store, where
from nearkin.learn.trends.trees import DEPTH, Nodes

BINS = 256
_LEAST_ROWS = 10  # of a leaf
_L2 = 1.0
_ROUNDING = 1e-6  # gains within this ratio are equal, and the first wins
_LANES, _BIN_LANES = 4, 8  # channels, and bins, in one vector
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
    below: Array  # room for one input's running sums, as (channels, bins), and for their gains
    gains: Array


class _Sample(NamedTuple):
    bins: Array  # (rows, inputs)
    n_bins: Array
    channels: Array  # (rows, channels)
    rows: Array
    inputs: Array


@helper
def _fill(sample: _Sample, leaves: _Leaves, leaf: int) -> None:
    histogram, width = leaves.histogram, sample.channels.shape[1]
    first = leaf * histogram.shape[1]
    for at in sample.inputs:
        for cell in range((first + at) * BINS * width, ((first + at) * BINS + sample.n_bins[at]) * width, _LANES):
            store(histogram, cell, splat(0.0, _LANES))
    for channel in range(0, width, _LANES):
        for place in range(leaves.start[leaf], leaves.end[leaf]):
            row = item(sample.rows, place)
            some = load(sample.channels, row * width + channel, _LANES)
            for at in sample.inputs:
                cell = ((first + at) * BINS + item(sample.bins, row * sample.bins.shape[1] + at)) * width + channel
                store(histogram, cell, load(histogram, cell, _LANES) + some)


@helper
def _subtract(sample: _Sample, histogram: Array, leaf: int, part: int) -> None:
    size = BINS * histogram.shape[3]
    for at in sample.inputs:
        ours, theirs = (leaf * histogram.shape[1] + at) * size, (part * histogram.shape[1] + at) * size
        for cell in range(0, sample.n_bins[at] * histogram.shape[3], _LANES):
            store(histogram, ours + cell, load(histogram, ours + cell, _LANES) - load(histogram, theirs + cell, _LANES))


@helper
def _find_split(sample: _Sample, leaves: _Leaves, leaf: int) -> None:
    """For each input: the running sums over its bins, then every bin's gain, then the first bin with the largest."""
    histogram, below, gains, width = leaves.histogram, leaves.below, leaves.gains, sample.channels.shape[1]
    leaves.gain[leaf] = 0
    if leaves.depth[leaf] >= DEPTH or leaves.end[leaf] - leaves.start[leaf] < 2 * _LEAST_ROWS:
        return
    for at in sample.inputs:
        n_bins, first = sample.n_bins[at], (leaf * histogram.shape[1] + at) * BINS * width
        for channel in range(0, width, _LANES):
            a = b = c = d = 0.0
            for bin_ in range(np.uint64(n_bins)):
                cell = first + np.int64(bin_) * width + channel
                a, b = a + item(histogram, cell), b + item(histogram, cell + 1)
                c, d = c + item(histogram, cell + 2), d + item(histogram, cell + 3)
                for step, total in enumerate((a, b, c, d)):
                    below[np.uint64(channel + step), bin_] = total
        count, hessian, unsplit = below[_COUNT, n_bins - 1], below[_HESSIAN, n_bins - 1], 0.0
        for channel in range(_GRADIENTS, width):
            unsplit += below[channel, n_bins - 1] ** 2 / (hessian + _L2)
        most = splat(0.0, _BIN_LANES)
        for bin_ in range(0, n_bins, _BIN_LANES):
            left = right = splat(0.0, _BIN_LANES)
            for channel in range(_GRADIENTS, width):
                gradients = load(below, channel * BINS + bin_, _BIN_LANES)
                rest = gradients - item(below, channel * BINS + n_bins - 1)
                left, right = left + gradients * gradients, right + rest * rest
            counts, hessians = load(below, bin_, _BIN_LANES), load(below, _HESSIAN * BINS + bin_, _BIN_LANES)
            gain = left / (hessians + _L2) + right / (hessians * -1.0 + (hessian + _L2)) - unsplit
            fine = (
                (counts > _LEAST_ROWS - 1)
                & (counts <= count - _LEAST_ROWS)
                & (lane_numbers(_BIN_LANES) < n_bins - bin_)
            )
            store(gains, bin_, where(fine, gain, 0))
            most = maximum(where(fine, gain, 0), most)
        best = greatest(most)
        if best > leaves.gain[leaf] * (1 + _ROUNDING) + 1e-9:
            place = 0
            while gains[place] < best * (1 - _ROUNDING):
                place += 1
            leaves.gain[leaf], leaves.input[leaf], leaves.bin[leaf] = best, at, place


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
    while count < len(leaves.gain):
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

    def __init__(self, inputs: Array, outputs: int, n_leaves: int) -> None:
        count, width = inputs.shape
        self._edges, self._bins = np.full((width, BINS), np.inf), np.empty((count, width), np.uint8)
        for at, values in enumerate(inputs.T):
            edges = np.unique(ordered := np.sort(values))
            if len(edges) > BINS:
                edges = np.unique(ordered[np.arange(BINS) * (count - 1) // (BINS - 1)])
            self._edges[at, : len(edges)], self._bins[:, at] = edges, np.searchsorted(edges, values)
        self._n_bins = self._bins.max(axis=0).astype(np.int64) + 1
        channels = -(-(_GRADIENTS + outputs) // _LANES) * _LANES
        self._channels = np.zeros((count, channels))
        self._channels[:, _COUNT] = 1
        node, depth, start, end, input_, bin_ = np.zeros((6, n_leaves), np.int64)
        histogram, room = np.empty((n_leaves, width, BINS, channels)), (np.zeros((channels, BINS)), np.zeros(BINS))
        self._leaves = _Leaves(node, depth, start, end, histogram, np.zeros(n_leaves), input_, bin_, *room)

    def grow(self, gradients: Array, hessians: Array, rows: Array, inputs: Array) -> Nodes:
        """The Newton step on these rows and inputs. Its root is node 0."""
        size, outputs = 2 * len(self._leaves.gain) - 1, gradients.shape[1]
        nodes = Nodes(np.zeros(size, np.int64), np.full(size, np.inf), np.arange(size), np.zeros((size, outputs)))
        self._channels[:, _HESSIAN] = np.einsum("ij->i", hessians) / outputs
        self._channels[:, _GRADIENTS : _GRADIENTS + outputs] = gradients
        sample = _Sample(self._bins, self._n_bins, self._channels, rows, inputs)
        count = _grow(sample, self._edges, hessians, self._leaves, nodes)
        return Nodes(*(part[:count] for part in nodes))
