"""L-BFGS for small smooth problems. SciPy's takes longer to import, and to step, than these take to solve."""

from collections import deque
from collections.abc import Callable

import numpy as np

from nearkin.compiled.jit import Array

_MEMORY = 10


def minimise(loss: Callable[[Array], tuple[float, Array]], size: int, steps: int) -> Array:
    """From zero. `loss` gives the value and the gradient."""
    point, history = np.zeros(size), deque[tuple[Array, Array, float]](maxlen=_MEMORY)
    value, grad = loss(point)
    for _ in range(steps):
        direction, weights = -grad, []
        for move, change, curvature in reversed(history):
            weights.append(move @ direction / curvature)
            direction = direction - weights[-1] * change
        direction = direction * (
            history[-1][2] / (history[-1][1] @ history[-1][1]) if history else 1 / (1 + np.linalg.norm(grad))
        )
        for (move, change, curvature), weight in zip(history, reversed(weights), strict=True):
            direction = direction + (weight - change @ direction / curvature) * move
        for _ in range(12):  # halve the step until the loss falls enough
            with np.errstate(all="ignore"):
                next_value, next_grad = loss(point + direction)
            if next_value < value + 1e-4 * (grad @ direction):
                break
            direction = direction / 2
        else:
            break
        if (curvature := float(direction @ (next_grad - grad))) > 1e-12:
            history.append((direction, next_grad - grad, curvature))
        point, grad, gain, value = point + direction, next_grad, value - next_value, next_value
        if gain < 1e-6 * abs(value):
            break
    return point
