"""Sizes past which input is refused at once, well above real use."""

COLUMNS = 100_000
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 1 << 24
CLASSES = 10_000
UNPACKED_BYTES = 1 << 33
PACKING_RATIO = 500  # applies once more than PACKING_GRACE bytes are unpacked
PACKING_GRACE = 1 << 28
SHEET_CELLS = 100_000_000  # filled or not
SIMILAR_ROWS = 50_000_000  # held in memory by one call of `similar`


def unpacks_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(PACKING_GRACE, PACKING_RATIO * packed)
