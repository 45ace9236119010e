"""An index whose rows stay on the workers."""

import functools
import glob
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import delayed

from nearkin.cluster import shards
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.search.arrays import read_rows
from nearkin.search.bits import Bits
from nearkin.search.filters import NO_FILTER, Before, Filter, Other, Same, read_filter
from nearkin.search.grouped import TIE
from nearkin.search.hits import Hits, check_forecast, check_size, concatenate
from nearkin.search.index import check_k, check_radius, whole_count
from nearkin.search.metrics import allows_nan
from nearkin.search.shortlist import ALL, QuerySpec
from nearkin.tables.cells import listing
from nearkin.vote.aggregate import ClassVote, WeightedMean
from nearkin.vote.neighbourhoods import HITS_AT_ONCE, Neighbourhoods, WeightedIndex
from nearkin.vote.weights import WEIGHT_KERNELS, VoteRule, weigh

_BLOCK = 2048  # queries in one task
_WAVE_BYTES = 1 << 23  # of queries sent from the client at once
_FAN = 8  # results merged by one task


def _sources(data: Any) -> tuple[list[Any], list[str]]:
    """What each shard is read from, and the columns' names if they have any."""
    if isinstance(data, dask.array.Array):
        if data.ndim != 2:
            raise InputError(f"The array must have two dimensions (rows, columns), not {data.ndim}.")
        return list(data.rechunk({1: -1}).to_delayed().ravel()), []
    if isinstance(data, str | os.PathLike):
        pattern = os.path.join(glob.escape(os.fspath(data)), "*.*") if os.path.isdir(data) else os.fspath(data)  # noqa: PTH112, PTH118
        found = [path for path in glob.glob(pattern) if path.endswith((".npy", ".parquet"))]  # noqa: PTH207
        data = sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    if not (isinstance(data, Sequence) and data and all(isinstance(path, str | os.PathLike) for path in data)):
        raise InputError(
            "Found no shards. Give a Dask array, or .npy or Parquet files as a list, a folder or a pattern."
        )
    files = dask.compute(*(delayed(shards.pieces_of)(Path(path).absolute()) for path in data))
    pieces = [piece for file in files for piece in file]
    tables = [piece for piece in pieces if len(piece.names) > 1]  # a lone column needs no name to be matched
    if odd := next((piece for piece in tables if set(piece.names) != set(tables[0].names)), None):
        differing = sorted(set(odd.names) ^ set(tables[0].names))
        raise InputError(
            f"{odd.path} and {tables[0].path} differ in the columns {listing(differing)}. Make them agree."
        )
    names = tables[0].names if tables else []
    return [replace(piece, names=names) if len(piece.names) > 1 else piece for piece in pieces], names


class ShardedIndex:
    """`Index` over shards, with the same answers bit for bit. Rows are numbered through the shards in order.

    It runs on the current Dask client, or with none, on this process's threads. A shard that is lost with its worker
    is built again from its source.

    Args:
        data: A Dask array, whose chunks of rows are the shards; or .npy or Parquet files that every worker can read, as
            a list, a folder or a pattern. Files that are found are taken in natural order: 2 before 10. Either
            may be wrapped in `Bits`, if its rows are packed.
        metric: As for `Index`, on each shard. So are `method`, `threads` and the parameters.
    """

    def __init__(
        self, data: Any, metric: Any = "euclidean", method: str = "auto", threads: int | None = None, **parameters: Any
    ) -> None:
        if metric in ("seuclidean", "mahalanobis") and not parameters:
            raise InputError(f"Pass {'V' if metric == 'seuclidean' else 'VI'}: each shard would estimate its own.")
        settings = {"metric": metric, "method": method, "threads": threads, **parameters}
        bits, self._signed = Bits(None, data.width) if isinstance(data, Bits) else None, metric == "inner_product"
        sources, self._names = _sources(data.packed if bits else data)
        built = dask.persist(*(delayed(shards.Shard)(source, settings, bits) for source in sources))
        facts = dask.compute(*map(delayed(shards.facts_of), built))
        self._shards = [shard for shard, fact in zip(built, facts, strict=True) if fact.rows]
        self._counts, widths = [fact.rows for fact in facts if fact.rows], {fact.columns for fact in facts if fact.rows}
        if len(widths) != 1:
            raise InputError(
                f"The shards must all have one number of columns, not {sorted(widths)}."
                if widths
                else "The shards are all empty."
            )
        self._width, self._reading = widths.pop(), {"allow_nan": allows_nan(metric), "keep_type": callable(metric)}

    def __len__(self) -> int:
        return sum(self._counts)

    def query(self, Q: Any, k: int = 1, lazy: bool = False, *, among: Any = None) -> tuple[Any, Any]:
        """As `Index.query`, with a mask as `among`. For Dask queries, or if `lazy`, the results are Dask arrays."""
        k = check_k(k, len(self), Q is None) if among is None else whole_count("k", k)
        spec = QuerySpec(k, among=self._mask(among))
        if not (lazy or isinstance(Q, dask.array.Array)):
            return self._gather(Q, spec).padded(k)
        blocks = list(self._plan(Q, spec))

        def column(field: int, dtype: type) -> Any:
            parts = [(delayed(shards.column_of)(hits, field, k), (count, k), dtype) for hits, count in blocks]
            return dask.array.concatenate([dask.array.from_delayed(*part) for part in parts])

        return column(0, np.float64), column(1, np.int64)

    def within(self, Q: Any, radius: float | Array, lazy: bool = False, *, among: Any = None) -> Any:
        """As `Index.within`. The result is a `dask.delayed` one if the queries are a Dask array, or if `lazy`."""
        queries = None if Q is None else self._checked(Q)
        count = len(self) if queries is None else queries.shape[0]
        spec = QuerySpec(ALL, check_radius(radius, count, self._signed), among=self._mask(among))
        if lazy or isinstance(Q, dask.array.Array):
            return delayed(concatenate)([hits for hits, _ in self._plan(queries, spec)])

        def count_hits(picks: Array) -> Array:
            some = self.stored(picks) if queries is None else queries[picks]
            return np.diff(self._gather(some, spec.take(picks)).offsets)

        check_forecast(count_hits, count, len(self))
        return self._gather(queries, spec)

    def classify(self, Q: Any, labels: Any, k: int = 5, weights: str = "uniform") -> Array:
        """Each query's class by a vote of the stored rows' `labels`, under the tie rules of `nearkin.fit`."""
        classes, codes = np.unique(self._targets(labels), return_inverse=True)
        aggregator = ClassVote(self._weighted, codes, len(classes))
        winners = np.concatenate(
            [
                aggregator.winners(found, rule, aggregator.shares(found, weigh(found, rule)))
                for whole, rule in self._neighbourhoods(Q, k, weights)
                for found in whole.blocks(1 + HITS_AT_ONCE // len(classes))
            ]
        )
        if (winners < 0).any():
            raise InputError(f"Query {np.argmax(winners < 0)} can be compared with no stored row.")
        found: Array = classes[winners]
        return found

    def regress(self, Q: Any, values: Any, k: int = 5, weights: str = "uniform") -> Array:
        """The mean of the nearest stored rows' `values`, for each query."""
        values = self._targets(values).astype(np.float64)
        aggregator = WeightedMean(self._weighted, values.reshape(len(values), -1))
        means = np.concatenate(
            [aggregator.means(found, weigh(found, rule)) for found, rule in self._neighbourhoods(Q, k, weights)]
        )
        return means.reshape(-1, *values.shape[1:])

    def groups(self) -> Array:
        """The group of equal rows, within its shard, that each row is in."""
        return np.concatenate([groups.astype(np.int64) + first for groups, first in zip(*self._groups, strict=False)])

    def neighbourhoods(self, Q: Any, k: int = ALL, radius: float = math.inf) -> Hits:
        """As `GroupedSearch.neighbourhoods`, of each shard, together."""
        return self._gather(Q, QuerySpec(k, radius, 1 + TIE))

    def stored(self, rows: Array) -> Array:
        """A few rows, fetched from the workers."""
        firsts = np.cumsum([0, *self._counts])
        homes = np.searchsorted(firsts, rows, "right") - 1
        parts = (
            delayed(shards.rows_of)(self._shards[home], rows[homes == home] - firsts[home]) for home in np.unique(homes)
        )
        found: Array = np.concatenate(dask.compute(*parts))[np.argsort(np.argsort(homes, kind="stable"))]
        return found

    @functools.cached_property
    def _groups(self) -> tuple[Sequence[Array], list[int]]:
        groups = dask.compute(*map(delayed(shards.groups_of), self._shards))
        return groups, list(accumulate((int(part.max()) + 1 for part in groups), initial=0))

    @functools.cached_property
    def _weighted(self) -> WeightedIndex:
        return WeightedIndex(self)

    def _mask(self, among: Any) -> Filter:
        if isinstance(among, Same | Other | Before):
            raise InputError("On shards, among must be a boolean for each row.")
        return read_filter(among, len(self), 0)

    def _targets(self, targets: Any) -> Array:
        if len(values := np.asarray(targets)) != len(self):
            raise InputError(f"There are {len(values):,} targets for {len(self):,} rows.")
        return values

    def _neighbourhoods(self, Q: Any, k: int, weights: str) -> Iterator[tuple[Neighbourhoods, VoteRule]]:
        if weights not in WEIGHT_KERNELS:
            raise InputError(f"weights must be one of {', '.join(WEIGHT_KERNELS)}, not {weights!r}.")
        rule = VoteRule(float(check_k(k, len(self), False)), kernel=weights)
        queries = Q if isinstance(Q, dask.array.Array) else self._checked(Q)
        for span in batches(len(queries), 16 * _BLOCK) or [slice(0)]:
            yield self._weighted.search(queries[span], rule.k), rule

    def _checked(self, Q: Any) -> Any:
        if self._names and hasattr(Q, "columns"):
            if lacking := [name for name in self._names if name not in Q.columns]:
                raise InputError(f"Q lacks the shards' column {listing(lacking)}. Add it, or pass an array.")
            Q = Q[self._names]
        queries = (
            Q if isinstance(Q, dask.array.Array) else read_rows(Q, "Q", own=False, threads=1, **self._reading).dense()
        )
        if queries.shape[1:] != (self._width,):
            raise InputError(f"Q has the shape {queries.shape}, but the index has {self._width} columns.")
        return queries

    def _blocks(self, Q: Any) -> Iterator[tuple[Any, Any]]:
        """Delayed blocks of queries, and the length of each."""
        if Q is None:
            for shard, count in zip(self._shards, self._counts, strict=True):
                yield from (
                    (delayed(shards.rows_of)(shard, span), span.stop - span.start) for span in batches(count, _BLOCK)
                )
        elif isinstance(queries := self._checked(Q), dask.array.Array):
            queries = queries.rechunk({1: -1} if np.isnan(queries.shape[0]) else (_BLOCK, -1))
            yield from zip(queries.to_delayed().ravel(), queries.chunks[0], strict=True)
        else:
            parts = [queries[span] for span in batches(len(queries), _BLOCK)] or [queries]
            yield from ((delayed(part, traverse=False), len(part)) for part in parts)

    def _plan(self, Q: Any, spec: QuerySpec) -> Iterator[tuple[Any, Any]]:
        """Each block's delayed hits: it visits every shard, and the results merge in the shards' order."""
        firsts, done = self._groups[1] if spec.ties else list(accumulate(self._counts, initial=0)), 0
        asked = spec._replace(k=spec.k + (Q is None), among=NO_FILTER)
        masks = [
            delayed(part, traverse=False) if len(part) else None for part in np.split(spec.among.keys, firsts[1:-1])
        ]
        for block, count in self._blocks(Q):
            parts = [
                delayed(shards.search)(shard, first, block, asked.take(slice(done, done + count)), mask)
                for shard, first, mask in zip(self._shards, firsts, masks, strict=False)
            ]
            while len(parts) > 1:
                parts = [
                    delayed(shards.combine)(parts[span], ALL if spec.ties else asked.k)
                    for span in batches(len(parts), _FAN)
                ]
            yield delayed(shards.others)(parts[0], done, spec.k) if Q is None else parts[0], count
            done += count

    def _gather(self, Q: Any, spec: QuerySpec) -> Hits:
        blocks = [hits for hits, _ in self._plan(Q, spec)]
        wave = max(_WAVE_BYTES // (8 * _BLOCK * self._width), 1) if isinstance(Q, np.ndarray | list) else len(blocks)
        found: list[Hits] = []
        for span in batches(len(blocks), wave):
            found += dask.compute(*blocks[span])
            check_size(sum(len(hits.rows) for hits in found))
        return concatenate(found)
