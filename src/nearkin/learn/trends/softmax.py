"""From sums to class probabilities, and from changes in the one to changes in the other."""

import numpy as np

from nearkin.compiled.jit import Array


def softmax(sums: Array) -> Array:
    powers: Array = np.exp(sums - sums.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def logarithmic_mean(before: Array, after: Array) -> Array:
    """The change in a quantity, over the change in its logarithm."""
    before, after = before.clip(1e-300), after.clip(1e-300)
    logs = np.log(after) - np.log(before)
    mean: Array = np.divide(after - before, logs, out=before.copy(), where=np.abs(logs) > 1e-9)
    return mean


def probability_changes(changes: Array, before: Array, after: Array) -> Array:
    """Splits `after - before` exactly, given the changes in the sums as (rows, features, classes)."""
    mean = logarithmic_mean(before, after)[:, None]
    split: Array = mean * (changes - (mean * changes).sum(axis=2, keepdims=True) / mean.sum(axis=2, keepdims=True))
    return split
