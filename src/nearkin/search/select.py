"""Selection and sorting by counting in vectors, which is quicker than branching on unpredictable comparisons."""

import numpy as np

from nearkin.compiled.jit import Array, helper
from nearkin.compiled.vectors import (
    Vector,
    convert,
    count_true,
    greatest,
    item,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

LANES = 16  # arrays need this much room beyond their last value
_FEW = 96


@helper
def load_padded(values: Array, at: int, end: int) -> Vector:
    """The values from `at`, with NaN from `end` on."""
    return where(lane_numbers(LANES) < end - at, load(values, at, LANES), np.nan)


@helper
def kth_by_bisection(values: Array, start: int, end: int, k: int) -> np.float32:
    """The k-th smallest (from 1) of the finite float32 `values[start:end]`.

    Each pass counts the values up to a guess, and snaps the bracket to the values on either side of it.
    """
    below, above = splat(np.float32(-np.inf), LANES), splat(np.float32(np.inf), LANES)
    for at in range(start, end, LANES):
        some = load_padded(values, at, end)
        below, above = maximum(some, below), minimum(some, above)
    low, high, under, up_to = least(above), greatest(below), 0, end - start
    for _ in range(start, end):  # each pass rules out at least one value
        if not (low < high and up_to > k):
            break
        share = min(max(np.float32(k - under) / np.float32(up_to - under), np.float32(0.06)), np.float32(0.94))
        guess = low + (high - low) * share
        guess = guess if guess < high else low
        below, above, count = splat(low, LANES), splat(high, LANES), 0
        for at in range(start, end, LANES):
            some = load_padded(values, at, end)
            count += count_true(some <= guess)
            below = where(some <= guess, maximum(some, below), below)
            above = where(some > guess, minimum(some, above), above)
        if count >= k:
            high, up_to = greatest(below), count
        else:
            low, under = least(above), count
    return np.float32(high)


@helper
def kth_or_more(values: Array, start: int, end: int, k: int) -> np.float32:
    """The same or, where that is much quicker, a value a rank or two above it."""
    if end - start > _FEW or k > LANES - 4:
        return kth_by_bisection(values, start, end, k)
    # Only the smallest value of each lane is tried. At least k of them exist, so the largest qualifies.
    tried, ranks = splat(np.float32(np.inf), LANES), splat(np.int32(0), LANES)
    for at in range(start, end, LANES):
        tried = minimum(load_padded(values, at, end), tried)
    for at in range(start, end):
        ranks -= convert(tried < item(values, at), np.int32)
    return np.float32(least(where(ranks + (end - start) < k, splat(np.float32(np.inf), LANES), tried)))


@helper
def _merge_sort(distances: Array, rows: Array, source: int, target: int, count: int) -> int:
    """The pairs move between two places. Returns the one where they end."""
    for run in range(0, count, LANES):
        run_distances, run_rows = load_padded(distances, source + run, source + count), load(rows, source + run, LANES)
        for at in range(source + run, source + min(run + LANES, count)):
            distance, row = item(distances, at), item(rows, at)
            rank = count_true((run_distances < distance) | ((run_distances == distance) & (run_rows < row)))
            distances[np.uint64(target + run + rank)], rows[np.uint64(target + run + rank)] = distance, row
    size = LANES
    while size < count:
        source, target = target, source
        for run in range(0, count, 2 * size):
            left, middle, end = source + run, source + min(run + size, count), source + min(run + 2 * size, count)
            right = middle
            for at in range(target + run, target + end - source):
                a, b = distances[np.uint64(left)], distances[np.uint64(right)]
                before = (a < b) | ((a == b) & (rows[np.uint64(left)] < rows[np.uint64(right)]))
                first = (left < middle) & (before | (right >= end))
                taken = np.uint64(left if first else right)
                distances[np.uint64(at)], rows[np.uint64(at)] = distances[taken], rows[taken]
                left, right = left + first, right + 1 - first
        size *= 2
    return target


@helper
def _bucket(distance: float, low: float, scale: float, count: int) -> np.uint64:
    place = (distance - low) * scale
    return np.uint64(int(place) if place < count - 1 else count - 1)  # NaN comes only of the largest distance


@helper
def sort(distances: Array, rows: Array, starts: Array, start: int, count: int) -> int:
    """Sort `count` pairs by (distance, row). They move between the halves of the arrays; returns where they start.

    Many pairs are first spread over as many buckets of equal width. Each run of buckets that fits one vector is then
    sorted at once.
    """
    source, target, low, scale, spread = start, len(distances) // 2 - start, 0.0, 0.0, count > LANES
    if spread:
        lows, highs = splat(np.inf, LANES), splat(-np.inf, LANES)
        for at in range(0, count, LANES):
            some = load_padded(distances, source + at, source + count)
            lows, highs = minimum(some, lows), maximum(some, highs)
            store(starts, at, splat(np.int32(0), LANES))
        low, total = least(lows), 0
        scale = min(count / (greatest(highs) - low), 1e300)
        for at in range(source, source + count):
            starts[_bucket(item(distances, at), low, scale, count)] += 1
        for bucket in range(count):
            total += item(starts, bucket)
            starts[np.uint64(bucket)] = total
        for at in range(source, source + count):
            home = _bucket(item(distances, at), low, scale, count)
            starts[home] -= 1
            place = np.uint64(target + starts[home])
            distances[place], rows[place] = item(distances, at), item(rows, at)
        starts[count], source, target = count, target, source
    done = 0
    while done < count:
        end = count
        if done + LANES < count:
            home = _bucket(item(distances, source + done + LANES), low, scale, count)
            end = starts[home] if starts[home] > done else starts[home + np.uint64(1)]
        if _merge_sort(distances, rows, source + done, target + done, end - done) != target + done:
            for at in range(done, end):
                distances[np.uint64(target + at)] = item(distances, source + at)
                rows[np.uint64(target + at)] = item(rows, source + at)
        done = end
    return target
