"""What runs on the workers. Each keeps an ordinary `Index` for each of its shards."""

import contextlib
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet
from dask.sizeof import sizeof

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.search import Bits, Hits, Index
from nearkin.search.grouped import GroupedSearch
from nearkin.search.hits import merge, without_own
from nearkin.search.shortlist import QuerySpec
from nearkin.tables.arrow import index_columns

# Dask counts the pages of a mapped file as the worker's own, so a shard maps no more than this, and only while in use.
_MAPPED_BYTES = 1 << 27


@dataclass(frozen=True)
class Piece:
    """Rows of a file. A Parquet file's columns have `names`."""

    path: Path
    rows: slice
    names: list[str]


class Facts(NamedTuple):
    rows: int
    columns: int


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"A worker cannot read {path} as .npy or Parquet: {error}") from None


def pieces_of(path: Path) -> list[Piece]:
    """The shards of one file."""
    with _reading(path):
        if path.suffix != ".npy":
            schema = pyarrow.parquet.read_schema(path)
            return [Piece(path, slice(None), [name for name in schema.names if name not in index_columns(schema)])]
        rows = np.load(path, mmap_mode="r")
    if rows.ndim != 2:
        raise InputError(f"{path} must have two dimensions, but its shape is {rows.shape}.")
    count = max(-(-rows.nbytes // _MAPPED_BYTES), 1)
    return [Piece(path, span, []) for span in batches(len(rows), -(-len(rows) // count) or 1)]


def _read(piece: Piece) -> Any:
    with _reading(piece.path):
        if not piece.names:
            return np.load(piece.path, mmap_mode="r")[piece.rows]
        frame = pl.read_parquet(piece.path, glob=False)[piece.names]
        if frame.width == 1 and frame.dtypes[0] == pl.List and len(frame):  # one column of vectors
            frame = frame.select(pl.all().list.to_array(len(frame[0, 0])))
        return frame.to_series().to_numpy() if frame.dtypes[0] == pl.Array else frame


class Shard:
    def __init__(self, source: Any, settings: dict[str, Any], bits: Bits | None = None) -> None:
        """With `bits`, the source's rows are packed to that width."""
        rows = _read(source) if isinstance(source, Piece) else source
        width = rows.shape[1] if bits is None else bits.width or 8 * rows.shape[1]
        self.facts, self._recipe, self._mapped = Facts(rows.shape[0], width), None, None
        if isinstance(source, Piece) and isinstance(rows, np.memmap):
            self._recipe, self._mapped = (source, settings, bits), rows
        self._index = Index(Bits(rows, width) if bits else rows, **settings) if rows.shape[0] else None
        self._release()

    @contextlib.contextmanager
    def opened(self) -> Iterator[Index]:
        assert self._index
        try:
            yield self._index
        finally:
            self._release()

    def _release(self) -> None:
        """Unmap the pages that were read. They stay in the system's cache, so reading them again is cheap."""
        base: Any = self._mapped
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            base.madvise(mmap.MADV_DONTNEED)

    def size(self) -> int:
        """From this the scheduler learns to bring queries to a shard, and not the reverse, and when to spill it."""
        return self.facts.rows * ((1 if self._recipe else 5) * self.facts.columns + 12)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A mapped shard that is moved or spilled is opened again, and not copied."""
        return (Shard, self._recipe) if self._recipe else super().__reduce_ex__(protocol)


sizeof.register(Shard)(Shard.size)


def facts_of(shard: Shard) -> Facts:
    return shard.facts


def groups_of(shard: Shard) -> Array:
    with shard.opened() as index:
        groups = GroupedSearch(index).groups()
    return np.arange(shard.facts.rows, dtype=np.int32) if groups is None else groups


def rows_of(shard: Shard, rows: Array | slice) -> Array:
    with shard.opened() as index:
        return index._segments.take(np.r_[rows]).dense()


def search(shard: Shard, first: int, queries: Array, spec: QuerySpec, mask: Array | None) -> Hits:
    """Hits numbered from `first`: rows, or if ties are wanted, groups of equal rows."""
    with shard.opened() as index:
        if spec.ties:
            hits = GroupedSearch(index).neighbourhoods(queries, spec.k, float(spec.radius))
        elif spec.everything:
            hits = index.within(queries, spec.radius, among=mask)
        else:
            hits = Hits.of(*index.query(queries, min(spec.k, shard.facts.rows), among=mask))
            hits = hits if mask is None else hits.filter(hits.rows >= 0)
    return hits.numbered_from(first)


def combine(parts: list[Hits], most: int) -> Hits:
    return merge([Hits(*map(np.array, part)) for part in parts], most)  # what came over the network may be read-only


def others(hits: Hits, first: int, most: int) -> Hits:
    """For queries that are the stored rows from `first` on."""
    return without_own(Hits(*map(np.array, hits)), most, first + np.arange(len(hits.offsets) - 1))


def column_of(hits: Hits, field: int, k: int) -> Array:
    """The distances, or the rows."""
    return hits.padded(k)[field]
