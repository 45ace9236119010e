"""An array that grows at its end, so that adding rows costs time in step with those rows."""

import numpy as np

from nearkin.compiled.jit import Array


class Growing:
    def __init__(self) -> None:
        self._room: Array = np.empty(0)
        self._size = 0

    @property
    def values(self) -> Array:
        return self._room[: self._size]

    def write(self, start: int, tail: Array) -> Array:
        """Put `tail` in place of everything from `start` on, and return the values. The type widens to suit both."""
        end = start + len(tail)
        if not start:
            self._room = tail
        else:
            dtype = np.result_type(self._room, tail)
            if end > len(self._room) or dtype != self._room.dtype or not self._room.flags.writeable:
                earlier, self._room = self._room[:start], np.zeros((2 * end, *tail.shape[1:]), dtype)
                self._room[:start] = earlier
            self._room[start:end] = tail
        self._size = end
        return self.values
