"""What the CPU that Numba compiles for can do, and the vector sizes that suit it."""

from typing import NamedTuple

import numpy as np
from numba.core import codegen, config


def _features() -> frozenset[str]:
    listed = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    simd = np.show_config("dicts").get("SIMD Extensions", {})
    # LLVM does not report Arm's dot product on Linux, so NumPy is asked.
    if config.CPU_FEATURES is None and "ASIMDDP" in (*simd.get("baseline", ()), *simd.get("found", ())):
        features.add("dotprod")
    return frozenset(features)


FEATURES = _features()


class ByteDot(NamedTuple):
    """An instruction that sums four byte products into each 32-bit lane, and the bytes that it takes."""

    instruction: str | None
    lanes: int
    row_offset: int  # x86 wants one unsigned operand
    query_levels: int  # pmaddubsw saturates unless 2 * 255 * levels fits 16 bits


_BYTE_DOTS = {
    "avx512vnni": ByteDot("llvm.x86.avx512.vpdpbusd.512", 16, 128, 127),
    "avx512bw": ByteDot("llvm.x86.avx512.pmaddubs.w.512", 16, 128, 63),
    "avxvnni": ByteDot("llvm.x86.avx512.vpdpbusd.256", 8, 128, 127),
    "avx2": ByteDot("llvm.x86.avx2.pmadd.ub.sw", 8, 128, 63),
    "dotprod": ByteDot("sdot", 4, 0, 127),
}


BYTE_DOT = next((dot for feature, dot in _BYTE_DOTS.items() if feature in FEATURES), ByteDot(None, 4, 0, 127))

# Rows that a scan compares at once with four queries, so that the sums fill half of the vector registers.
PANEL = 64 if "avx512f" in FEATURES else 16
