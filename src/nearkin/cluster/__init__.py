"""The same search over shards on a Dask cluster. Needs the extra: pip install "nearkin[cluster]"."""

from importlib.util import find_spec

from nearkin.errors import MissingExtra

if not (find_spec("dask") and find_spec("distributed")):
    raise MissingExtra('A cluster needs Dask. Install nearkin with its "cluster" extra: pip install ".[cluster]"')

from nearkin.cluster.sharded import ShardedIndex

__all__ = ["ShardedIndex"]
