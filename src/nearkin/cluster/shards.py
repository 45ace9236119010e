"""What runs on the workers. Each keeps an ordinary `Index` for each of its shards."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from dask.sizeof import sizeof

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search import Hits, Index
from nearkin.search.hits import merge, without_own
from nearkin.search.shortlist import Wanted


class Facts(NamedTuple):
    rows: int
    columns: int


class Shard:
    def __init__(self, source: Any, settings: dict[str, Any]) -> None:
        rows = _read(Path(source)) if isinstance(source, str | Path) else source
        self.facts = Facts(*rows.shape)
        self.index = Index(rows, **settings) if rows.shape[0] else None


@sizeof.register(Shard)  # type: ignore[untyped-decorator]
def _size(shard: Shard) -> int:
    """From this the scheduler learns to bring queries to a shard, and not the reverse."""
    return 5 * shard.facts.rows * shard.facts.columns


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".npy":
            rows = np.load(path, mmap_mode="r")
        else:
            frame = pl.read_parquet(path, glob=False)
            if frame.width == 1 and frame.dtypes[0] == pl.List and len(frame):  # one column of vectors
                frame = frame.select(pl.all().list.to_array(len(frame[0, 0])))
            rows = frame.to_series().to_numpy() if frame.dtypes[0] == pl.Array else frame.to_numpy()
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"A worker cannot read {path} as .npy or Parquet: {error}") from None
    if rows.ndim != 2:
        raise InputError(f"{path} must have two dimensions, but its shape is {rows.shape}.")
    return rows


def facts_of(shard: Shard) -> Facts:
    return shard.facts


def groups_of(shard: Shard) -> Array:
    assert shard.index
    groups = shard.index.groups()
    return np.arange(shard.facts.rows, dtype=np.int32) if groups is None else groups


def rows_of(shard: Shard, span: slice) -> Array:
    assert shard.index
    return shard.index.stored(span).dense()


def search(shard: Shard, first: int, queries: Array, wanted: Wanted) -> Hits:
    """Hits numbered from `first`: rows, or if ties are wanted, groups of equal rows."""
    assert shard.index
    if wanted.ties:
        hits = shard.index.neighbourhoods(queries, wanted.k, wanted.radius)
    elif wanted.everything:
        hits = shard.index.within(queries, wanted.radius)
    else:
        hits = Hits.of(*shard.index.query(queries, min(wanted.k, shard.facts.rows)))
    return hits._replace(rows=hits.rows + first)


def combine(parts: list[Hits], most: int) -> Hits:
    return merge([Hits(*map(np.array, part)) for part in parts], most)  # what came over the network may be read-only


def others(hits: Hits, first: int, most: int) -> Hits:
    """For queries that are the stored rows from `first` on."""
    return without_own(Hits(*map(np.array, hits)), most, first + np.arange(len(hits.offsets) - 1))


def column_of(hits: Hits, field: str, k: int) -> Array:
    values: Array = getattr(hits, field)
    return values.reshape(-1, k)
