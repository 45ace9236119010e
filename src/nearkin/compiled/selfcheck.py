"""Holds the vector operations against NumPy before any kernel is compiled for a CPU.

A compiler's fault in one of them would give wrong neighbours in silence, and such faults exist: LLVM 22 misorders the
lanes of a 16-lane `vector.compress` on Arm CPUs with SVE.
"""

import functools
from typing import NamedTuple

import llvmlite.binding
import numba
import numpy as np

from nearkin.compiled import vectors as v
from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.target import BYTE_DOT
from nearkin.errors import MiscompileError

_WIDE, _NARROW, _DOUBLES = 64, 16, 8  # the lane counts that kernels use
_TRIALS = 48


class _Inputs(NamedTuple):
    """Each has a row for each trial. Floats are small multiples of 1/4, so that all their arithmetic is exact."""

    a: Array
    b: Array
    words: Array  # four bytes of a row
    query: Array  # four bytes of a query
    used: Array  # lanes of a partial load or store


@kernel
def _run(given: _Inputs, floats: Array, integers: Array) -> None:
    """Writes the result of each operation in `_expected` to one row of `floats` or of `integers`."""
    step = len(given.a) * _WIDE
    for trial in range(len(given.a)):
        at, count = trial * _WIDE, v.item(given.used, trial)
        a, b, words = v.load(given.a, at, _WIDE), v.load(given.b, at, _WIDE), v.load(given.words, at, _WIDE)
        x, y = v.load(given.a, at, _NARROW), v.load(given.b, at, _NARROW)
        v.store(floats, at, v.multiply_add(a, b, a - b) / 2)
        v.store(floats, step + at, v.where(a > b, v.minimum(a, 1), v.maximum(v.square_root(b * b), v.magnitude(a))))
        v.store_compressed(floats, 2 * step + at, a, a <= b)
        v.store_compressed(floats, 3 * step + at, x, x < y)
        v.store(floats, 4 * step + at, v.load_some(given.a, at, count, _NARROW))
        doubles = v.convert(v.load_some(given.b, at, count, _DOUBLES), np.float64)
        v.store_some(floats, 5 * step + at, count, v.convert(doubles * doubles + 1, np.float32))
        v.store(floats, 6 * step + at, v.splat(np.float32(v.least(a) + 64 * v.greatest(y)), 1))
        v.store(floats, 7 * step + at, v.splat(np.float32(v.sum_lanes(doubles)), 1))
        v.store(integers, at, v.byte_dot(v.convert(a, np.int32), words, v.item(given.query, trial)))
        v.store(integers, step + at, v.count_ones(words ^ 5) + ((words >> 8 & 255) | v.reinterpret(a, np.int32)))
        v.store_compressed(integers, 2 * step + at, v.lane_numbers(_NARROW), x != y)
        v.store(integers, 3 * step + at, v.reinterpret(v.splat(v.bits(a < b), 1), np.int32))
        counts = v.count_true(a == b) + 100 * v.lowest_bit(v.bits(x < y) | 1 << _NARROW)
        counts += 10_000 * v.sum_lanes(v.count_ones(v.reinterpret(a, np.int64)))
        v.store(integers, 4 * step + at, v.splat(np.int32(counts), 1))


def _expected(a: Array, b: Array, words: Array, query: int, count: int) -> tuple[dict[str, Array], dict[str, Array]]:
    x, y, doubles = a[:_NARROW], b[:_NARROW], b[: min(count, _DOUBLES)]
    row_bytes = words.view(np.uint8 if BYTE_DOT.row_offset else np.int8).reshape(-1, 4)
    floats = {
        "arithmetic": (a * b + a - b) / 2,
        "where, minimum and maximum": np.where(a > b, np.minimum(a, 1), np.maximum(abs(a), abs(b))),
        "store_compressed of 64 lanes": a[a <= b],
        "store_compressed of 16 lanes": x[x < y],
        "load_some": x * (np.arange(_NARROW) < count),
        "store_some": np.append(doubles * doubles + 1, 0),
        "least and greatest": np.array([a.min() + 64 * y.max()]),
        "sum_lanes": doubles.sum(keepdims=True),
    }
    integers = {
        "byte_dot": np.rint(a) + row_bytes.astype(int) @ np.array([query], np.int32).view(np.int8),
        "bitwise operators": np.bitwise_count((words ^ 5).view(np.uint32)) + ((words >> 8 & 255) | a.view(np.int32)),
        "store_compressed of integers": np.flatnonzero(x != y),
        "bits": np.packbits(a < b, bitorder="little").view(np.int32),
        "count_true, lowest_bit and count_ones": np.array(
            [
                (a == b).sum()
                + 100 * np.append(x < y, True).argmax()
                + 10_000 * int(np.bitwise_count(a.view(np.uint8)).sum())
            ]
        ),
    }
    return floats, integers


@functools.cache
def check_vector_operations() -> None:
    random, levels = np.random.default_rng(0), BYTE_DOT.query_levels
    a, b = (random.integers(-12, 13, (2, _TRIALS, _WIDE)) / 4).astype(np.float32)
    b += np.linspace(-6, 6, _TRIALS, dtype=np.float32).round()[:, None]  # masks from empty to full
    words = random.integers(256, size=(_TRIALS, 4 * _WIDE), dtype=np.uint8).view(np.int32)
    query = random.integers(-levels, levels + 1, 4 * _TRIALS, np.int8).view(np.int32)
    given = _Inputs(a, b, words, query, np.arange(_TRIALS) % (_NARROW + 2))
    expected = [_expected(*trial) for trial in zip(*given, strict=True)]
    floats = np.zeros((len(expected[0][0]), _TRIALS, _WIDE), np.float32)
    integers = np.zeros((len(expected[0][1]), _TRIALS, _WIDE), np.int32)
    _run(given, floats, integers)
    for trial, (on_floats, on_integers) in enumerate(expected):
        results = *floats[:, trial], *integers[:, trial]
        for (operation, right), found in zip((on_floats | on_integers).items(), results, strict=True):
            if not np.array_equal(found[: len(right)], right):
                cpu = llvmlite.binding.get_host_cpu_name()
                raise MiscompileError(
                    f"Numba {numba.__version__} makes wrong code for this CPU ({cpu}): "
                    f"{operation} differs from NumPy. nearkin will not search with it. Set the environment variable "
                    "NUMBA_CPU_NAME=generic to use plain instructions, and please report this."
                )
