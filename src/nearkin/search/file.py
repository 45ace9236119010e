"""The index file: the rows that were not removed, their numbers, and the settings. Sieves are built anew."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin import container
from nearkin.compiled.jit import Array
from nearkin.search.bits import Bits
from nearkin.search.rows import BitRows, Rows, SmallRows, SparseRows

_FORMAT = container.Format(b"\x89nearidx", "index", "Index.save", "build the index anew", 1 << 60)


class Contents(NamedTuple):
    rows: Any  # as `Index` takes them, but sparse ones as their CSR arrays. They come first, so that they are aligned.
    form: str  # "dense", "sparse" or "bits"
    width: int
    numbers: Array
    end: int
    metric: str
    parameters: tuple[tuple[str, Any], ...]
    method: str
    names: tuple[Any, ...]

    def given_rows(self) -> Any:
        if self.form == "sparse":
            from scipy.sparse import csr_array

            (matrix := csr_array(self.rows, (len(self.numbers), self.width))).check_format()
            return matrix
        return Bits(self.rows, self.width) if self.form == "bits" else self.rows


def stored_rows(rows: Rows) -> tuple[Any, str, int]:
    """The first three fields."""
    if isinstance(rows, SparseRows):
        return (rows.values, rows.columns, rows.offsets), "sparse", rows.width
    values = rows.original() if isinstance(rows, SmallRows) else rows.values
    return values, "bits" if isinstance(rows, BitRows) else "dense", rows.shape[1]


def write(contents: Contents, path: Path) -> None:
    def describe(value: Any) -> tuple[str, dict[str, Any]] | None:
        return ("index", value._asdict()) if isinstance(value, Contents) else None

    container.write(_FORMAT, contents, 1, describe, path)


@contextlib.contextmanager
def read(path: Path, mmap: bool) -> Iterator[Contents]:
    """Any failure while the contents are put to use, too, is reported as damage."""
    with container.read(_FORMAT, path, {1: {"index": Contents}}, mmap) as contents:
        numbers = contents.numbers
        if numbers.dtype != np.int64 or (np.diff(numbers, prepend=-1, append=contents.end) <= 0).any():
            raise ValueError("the row numbers do not rise")
        yield contents
