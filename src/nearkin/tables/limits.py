"""Sizes past which input is refused at once, well above real use."""

from nearkin.errors import InputError

COLUMNS = 100_000
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 1 << 24
JSON_CHARACTERS = 100_000_000  # of one document, which is parsed whole
CLASSES = 10_000
MODEL_BYTES = 1 << 33
WORKBOOK_BYTES = 1 << 30  # unpacked
PACKING_RATIO = (
    500  # applies once more than PACKING_GRACE bytes are unpacked, or for Parquet and Feather, COLUMNAR_GRACE
)
PACKING_GRACE, COLUMNAR_GRACE = 1 << 25, 1 << 30
SHEET_CELLS = 25_000_000  # filled or not
SIMILAR_CELLS = 100_000_000  # held in memory by one call of `similar`


def unpacks_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(PACKING_GRACE, PACKING_RATIO * packed)


def is_mostly_empty(cells: int, given: int) -> bool:
    """Whether padding rows to one width would make far more cells than the source has."""
    return cells > 50 * max(given, 1 << 20)


def check_columns(count: int, origin: str) -> None:
    if count > COLUMNS:
        raise InputError(f"{origin} has {count:,} columns or more. The limit is {COLUMNS:,}.")
