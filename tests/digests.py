"""Prints a digest of the answers to pickled problems, so that other CPUs can be held to this one's bits.

The problems are made once and sent along, since NumPy's random numbers can differ in the last bit between CPUs.
"""

import hashlib
import json
import pickle
import sys

import numpy as np
from awkward import cascading

from nearkin import Index
from nearkin.compiled import selfcheck
from nearkin.compiled.target import BYTE_DOT, FEATURES


def digest(X, Q, metric, method):
    index = cascading(Index(X, metric, "scan"), np.eye(12)) if method == "cascade" else Index(X, metric, method)
    distances, rows = index.query(Q, 70)
    arrays = distances, rows, *index.query(Q, 5), *index.within(Q, distances[4, 9])
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def digests(problems):
    return {name: digest(*problem) for name, problem in problems.items()}


if __name__ == "__main__":
    selfcheck.check_vector_operations()
    found = digests(pickle.load(sys.stdin.buffer))
    print(json.dumps({"digests": found, "byte_dot": BYTE_DOT.instruction, "sve": "sve" in FEATURES}))
