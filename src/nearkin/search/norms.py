"""The norms under which a sieve compares rounded rows.

A norm is one step per column, which builds a key, and the map between keys and distances. Distances to points and to
boxes both follow from it. A gap of NaN gives a key of NaN, which no test admits: that is how padding stays out.
"""

import math
from typing import NamedTuple

from nearkin.compiled.jit import method
from nearkin.compiled.vectors import Vector, magnitude, maximum, multiply_add, square_root


class L1(NamedTuple):
    p: float = 1.0

    @method
    def step(self, key: Vector, diff: Vector) -> Vector:
        return key + magnitude(diff)

    @method
    def key(self, distance: Vector) -> Vector:
        return distance

    @method
    def root(self, key: Vector) -> Vector:
        return key


class L2(NamedTuple):
    p: float = 2.0

    @method
    def step(self, key: Vector, diff: Vector) -> Vector:
        return multiply_add(diff, diff, key)

    @method
    def key(self, distance: Vector) -> Vector:
        return distance * distance

    @method
    def root(self, key: Vector) -> Vector:
        return square_root(maximum(key, 0))


class LInfinity(NamedTuple):
    p: float = math.inf

    @method
    def step(self, key: Vector, diff: Vector) -> Vector:
        return maximum(key, magnitude(diff))

    @method
    def key(self, distance: Vector) -> Vector:
        return distance

    @method
    def root(self, key: Vector) -> Vector:
        return key


type Norm = L1 | L2 | LInfinity
