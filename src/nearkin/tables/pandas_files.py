"""What pandas says about a file that it wrote."""

import json
from typing import Any

import polars as pl


def index_columns(parquet: Any) -> list[str]:
    """The columns of a Parquet file that hold a data frame's index."""
    about = json.loads(pl.read_parquet_metadata(parquet).get("pandas", "{}"))
    return [name for name in about.get("index_columns", ()) if isinstance(name, str)]
