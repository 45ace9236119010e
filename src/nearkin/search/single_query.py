"""One query at a time. Setting up a search costs ten times more than running it, so a thread keeps its last plan."""

import numpy as np

from nearkin.compiled.jit import Array, pinned
from nearkin.search.collect import Output, plan_collection
from nearkin.search.hits import Hits
from nearkin.search.metrics import Metric
from nearkin.search.rows import DenseRows, Rows, frozen
from nearkin.search.shortlist import OVERFLOWED, QuerySpec
from nearkin.search.sieves import Sieves, Work


class SingleQueryPlan:
    def __init__(self, metric: Metric, rows: Rows, sieves: Sieves, spec: QuerySpec, example: Array) -> None:
        self.spec, self.query, self._uses = spec, np.empty_like(example), 0
        count, queries = rows.shape[0], DenseRows(frozen(self.query))
        spec = spec._replace(k=min(spec.k, count))
        sieve, capacity = next(sieves.ladder(spec, slice(0, count), 1))
        self._plan = sieve.plan(queries, spec, capacity, slice(0, count))
        room = self._plan.shortlist.rows.shape[1] or (count if spec.ragged else spec.k)
        self._offsets = np.zeros(2, np.int64)
        self._found = Output(np.empty(room), np.empty(room, np.int64), np.empty(0, np.int64), self._offsets[1:])
        self._collect = plan_collection(
            metric.formula, rows, slice(0, count), queries, spec, self._plan.shortlist, self._found
        )

    def search(self, query: Array, work: Work) -> Hits | None:
        """None if the shortlist overflows."""
        self._uses += 1
        if self._uses == 8:  # pinning pays only for a plan that is used again and again
            self._plan.steps[:], self._collect = map(pinned, self._plan.steps), pinned(self._collect)
        self.query[...] = query
        work.sifted += self._plan.run()
        work.measured += self._collect()
        count = self._offsets.item(1)
        if count == OVERFLOWED:
            return None
        return Hits(self._offsets.copy(), self._found.rows[:count].copy(), self._found.distances[:count].copy())
