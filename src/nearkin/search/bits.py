"""Rows of booleans that the user has packed already."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search.rows import BitRows, Rows, frozen


@dataclass(frozen=True)
class Bits:
    """Rows of booleans, eight to a byte, as `numpy.packbits(rows, axis=1)` gives them.

    Args:
        packed: A two-dimensional array of uint8.
        width: The booleans in a row, if they do not fill its last byte.

    >>> from nearkin import Index
    >>> Index(Bits(np.uint8([[0b1100], [0b0111]])), "hamming").query(Bits(np.uint8([[0b0011]])))
    (array([[0.125]]), array([[1]]))
    """

    packed: Any
    width: int | None = None


def read_bits(bits: Bits, name: str, borrow: bool) -> BitRows:
    packed = np.asanyarray(bits.packed)
    if packed.ndim != 2 or packed.dtype != np.uint8:
        raise InputError(f"{name}'s bits must be rows of uint8, not {packed.dtype} of the shape {packed.shape}.")
    width = 8 * packed.shape[1] if bits.width is None else bits.width
    if not isinstance(width, int | np.integer) or -(-width // 8) != packed.shape[1]:
        raise InputError(f"{name} has {packed.shape[1]} bytes a row, which {width!r} bits do not pack into.")
    spare = np.uint8((1 << -width % 8) - 1)
    if not (borrow and packed.flags.c_contiguous) or (spare and (packed[:, -1] & spare).any()):
        packed = np.array(packed, order="C")
        packed[:, -1:] &= ~spare
    return BitRows(frozen(np.asarray(packed)), int(width))


def pack(booleans: Array) -> BitRows:
    return BitRows(frozen(np.ascontiguousarray(np.packbits(booleans, axis=1))), booleans.shape[1])


def as_bits(rows: Rows, name: str, only_binary: bool) -> BitRows:
    """Nonzero is true. With `only_binary`, as for Hamming's distance, other values than 1 would be misread."""
    if isinstance(rows, BitRows):
        return rows
    values = rows.dense()
    if only_binary and ((values != 0) & (values != 1)).any():
        raise InputError(f"{name} must hold only 0 and 1, as the index holds booleans. Packed rows go in nearkin.Bits.")
    return pack(values != 0)
