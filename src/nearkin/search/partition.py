"""Orders points so that each leaf-sized run, and each run of 16 such runs, and so on up, is one cell of a k-d split."""

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import parallel_map
from nearkin.compiled.vectors import (
    bits,
    convert,
    count_true,
    greatest,
    item,
    lane_numbers,
    load,
    load_some,
    lowest_bit,
    multiply_add,
    splat,
    store,
    store_compressed,
    where,
)
from nearkin.search.select import LANES, kth_by_bisection, load_padded

LEAF, FAN = 64, 16
_TASK = 1 << 15  # points that one thread orders alone


@helper
def _middle(start: int, end: int, leaf: int) -> int:
    """The boundary between whole subtrees that is nearest the middle."""
    subtree = leaf
    while subtree * FAN < end - start:
        subtree *= FAN
    return start + ((end - start - 1) // subtree + 2) // 2 * subtree


@helper
def _widest(points: Array, order: Array, start: int, end: int) -> int:
    """The column of the largest variance in a sample."""
    width, count = points.shape[1], min(16 + (end - start) // 64, 128)
    step, widest, best = (end - start) // count, 0, np.float32(-1)
    for at in range(0, width, LANES):
        origin = load_some(points, item(order, start) * width + at, width - at, LANES)
        sums = squares = splat(np.float32(0), LANES)
        for taken in range(1, count):
            diff = load_some(points, item(order, start + taken * step) * width + at, width - at, LANES) - origin
            sums, squares = sums + diff, multiply_add(diff, diff, squares)
        variance = where(lane_numbers(LANES) < width - at, squares - sums * (sums / count), -np.inf)
        if greatest(variance) > best:
            best = greatest(variance)
            widest = at + lowest_bit(bits(variance == best))
    return widest


@kernel
def _split(points: Array, order: Array, keys: Array, spare: Array, stack: Array, leaf: int, finish: bool) -> None:
    """Split the cell `stack[:2]` in two, and if `finish`, its parts down to leaves. `spare` is `keys` as integers."""
    width, top = points.shape[1], 2
    while top:
        top -= 2
        start, end = stack[top], stack[top + 1]
        if end - start <= leaf:
            continue
        middle, column = _middle(start, end, leaf), _widest(points, order, start, end)
        for at in range(np.uint64(start), np.uint64(end)):
            keys[at] = item(points, item(order, at) * width + column)
        median = kth_by_bisection(keys, start, end, middle - start)
        ties = middle - start  # the points equal to the median that go left
        for at in range(start, end, LANES):
            ties -= count_true(load_padded(keys, at, end) < median)
        # The left part moves down within `order`. The right part waits in the keys that have been read.
        left = right = start
        for at in range(start, end, LANES):
            some, rows = load_padded(keys, at, end), load(order, at, LANES)
            tied = bits(some == median)
            for _ in range(count_true(some == median) - ties):
                tied &= tied - 1
            lower = (some < median) | (((splat(np.int32(tied), LANES) >> lane_numbers(LANES)) & 1) == 1)
            upper = (convert(lower, np.int32) == 0) & (some == some)
            ties -= count_true(lower & (some == median))
            store_compressed(order, left, rows, lower)
            store_compressed(spare, right, rows, upper)
            left, right = left + count_true(lower), right + count_true(upper)
        for at in range(0, end - middle, LANES):
            store(order, middle + at, load(spare, start + at, LANES))
        stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = middle, end, start, middle
        top += 4 * finish


def partition(points: Array, threads: int, leaf: int) -> Array:
    """The int32 order of the points, padded to whole leaves."""
    count = len(points)
    order, keys = np.arange(-(-count // LEAF) * LEAF, dtype=np.int32), np.empty(count + LEAF, np.float32)

    def split(cell: tuple[int, int]) -> list[tuple[int, int]]:
        stack = np.empty(256, np.int64)
        stack[:2] = start, end = cell
        finish = end - start <= max(_TASK, min(count // (4 * threads), 32 * _TASK))
        _split(points, order, keys, keys.view(np.int32), stack, leaf, finish)
        return [] if finish else [(start, int(stack[0])), (int(stack[0]), end)]

    cells = [(0, count)]
    while cells:
        cells = [cell for halves in parallel_map(split, cells, threads) for cell in halves]
    return order
