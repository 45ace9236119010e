"""The kernels on other CPUs than this one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin.compiled.target import FEATURES

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64" or "avx2" not in FEATURES, reason="needs x86 with AVX2")

ANSWERS = """
import hashlib, awkward, nearkin
digest = hashlib.sha256()
for kind in "normal", "ties", "heavy tails", "far queries":
    X, Q = (values.astype(float) for values in awkward.make(kind, 3000, 21))
    for metric, method in ("euclidean", "tree"), ("euclidean", "scan"), ("manhattan", "scan"):
        for array in nearkin.Index(X, metric, method).query(Q, 70):
            digest.update(array)
print(digest.hexdigest())
"""
# Builds the scan's IR with Arm's choices, stops before the host's code generator, and hands it to Arm's instead.
ARM = """
import sys, numpy as np
from llvmlite import binding
from nearkin.compiled import target
target.FEATURES, target.PANEL = frozenset(sys.argv[1:]), 16
target.BYTE_DOT = target.byte_dot_for(target.FEATURES)
from numba.core import codegen
from nearkin.compiled import vectors
binding.initialize_all_targets(), binding.initialize_all_asmprinters()
arm = binding.Target.from_triple("aarch64-linux-gnu")
machine = arm.create_target_machine(features=",".join("+" + f for f in sys.argv[1:]))
def finalize(library):
    module = library._final_module.clone()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    print(machine.emit_assembly(module))
    library._finalized = True
codegen.CPUCodeLibrary._finalize_final_module = finalize
from numba.core import cpu, dispatcher
cpu.CPUContext.get_executable = lambda *_: [].copy
from nearkin.search import distances, panels, scan, shortlist, tree, norms
import numba
f, i = np.zeros(1, np.float32), np.zeros(1, np.int32)
lists = shortlist.every_row(shortlist.Wanted(1), 1)
def bytes_of(ndim): return panels.BytePanels(norms.L2(), i.reshape([1] * ndim), f, f, f, i)
nodes = tree._Nodes(norms.L2(), f.reshape(1, 1, 1), i, f.reshape(1, 1, 1), i)
build = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, error_model="numpy")
build(scan._scan.py_func).compile(tuple(map(numba.typeof, (bytes_of(3), bytes_of(2), lists, (0, 0, 0), f))))
build(tree._walk.py_func).compile(tuple(map(numba.typeof, (nodes, f[None], lists, i))))
"""


def run(code, *arguments, **environment):
    settings = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], env=settings, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def answers():
    return run(ANSWERS)


@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"), ("generic", "")])
def test_other_x86_targets_give_the_same_bits(cpu, features, answers):
    assert run(ANSWERS, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features) == answers


@pytest.mark.parametrize("features", [["neon"], ["neon", "dotprod"]])
def test_the_sieves_compile_for_arm_with_only_its_instructions(features):
    assembly = run(ARM, *features, NUMBA_CPU_NAME="generic")
    assert "fmla" in assembly
    assert ("sdot" in assembly) == ("dotprod" in features)
