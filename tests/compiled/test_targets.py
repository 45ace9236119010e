"""The kernels on other CPUs than this one. `make test-arm` sets up the emulated ones."""

import json
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from awkward import KINDS, make
from digests import digests

from nearkin.compiled.target import FEATURES

TESTS = Path(__file__).parents[1]
SIEVES = ("euclidean", "tree"), ("euclidean", "scan")


def short_problems():
    kinds = ((kind, [values.astype(float) for values in make(kind, 3000, 21)]) for kind in KINDS)
    return {f"{kind} {sieve}": (*data, *sieve) for kind, data in kinds for sieve in SIEVES}


def wide_problems():
    X, Q = make("normal", 3000, 150)
    fading = 1 / np.arange(1, 151)
    return {
        "cascade": (X * fading, Q * fading, "euclidean", "cascade"),
        "bits": (X > 0, Q > 0, "jaccard", "auto"),
    }


def all_problems():
    problems = wide_problems()
    for kind in KINDS:
        for columns in 3, 21, 70:
            X, Q = make(kind, 2000, columns)
            for metric in "euclidean", "manhattan", "chebyshev", "cosine":
                problems |= {f"{kind} {columns} {metric} {way}": (X, Q, metric, way) for way in ("tree", "scan")}
        X, Q = (values.astype(float) for values in make(kind, 500, 21))
        problems |= {f"{kind} {metric}": (X, Q, metric, "auto") for metric in ("hamming", "canberra", "jaccard")}
        problems[f"{kind} sparse"] = scipy.sparse.csr_array(X * (X[0] < X)), Q, "cosine", "auto"
    return problems


def run(python, problems, **environment):
    command, settings = [*python, TESTS / "digests.py"], os.environ | environment
    done = subprocess.run(command, input=pickle.dumps(problems), env=settings, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64" or "avx2" not in FEATURES, reason="needs x86 with AVX2")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"), ("generic", "")])
def test_other_x86_targets_give_the_same_bits(cpu, features):
    problems = short_problems() | wide_problems() | {"manhattan": (*make("heavy tails", 3000, 21), "manhattan", "scan")}
    found = run([sys.executable], problems, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
    assert found["digests"] == digests(problems)


@pytest.mark.skipif("NEARKIN_ARM" not in os.environ, reason="run by make test-arm")
@pytest.mark.parametrize("cpu", ["graviton2", "graviton3"])
@pytest.mark.parametrize("make_problems", [short_problems, all_problems], ids=["short", "all"])
def test_arm_gives_the_same_bits_by_its_own_dot_product(cpu, make_problems):
    problems = make_problems()
    found = run([TESTS / "arm" / "run", os.environ["NEARKIN_ARM"], cpu], problems)
    assert found == {"digests": digests(problems), "byte_dot": "sdot", "sve": cpu == "graviton3"}
