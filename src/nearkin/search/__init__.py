"""Exact neighbour search on arrays.

A search has two halves. A *sieve* (such as `tree`, `scan` or `postings`) compares a query with a rounded copy of the
rows and writes a `shortlist` that provably holds every row of the answer. Then `collect` measures those few rows
with the metric's one float64 function (`distances`) and orders them. A sieve knows no metric, only the norm that
`metrics` maps it to; the collector knows no sieve. So every method reports the same bits, and a sieve can only ever
cost time.

`segment` joins the halves: it spreads blocks of queries over threads, and retries a query whose shortlist overflows
with more room or more precision. `segments` adds and removes rows, `filters` and `narrowing` limit those that a query
may find, and `file` saves them. docs/search.md proves the bounds.
"""

from nearkin.search.bits import Bits
from nearkin.search.filters import Before, Other, Same
from nearkin.search.hits import Hits
from nearkin.search.index import Index

__all__ = ["Before", "Bits", "Hits", "Index", "Other", "Same"]
