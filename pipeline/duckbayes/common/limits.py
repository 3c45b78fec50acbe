"""Sizes past which input is refused at once. docs/reference.md lists them."""

COLUMNS = 10_000
CELL_BYTES = 1_000_000
CLASSES = 2_000
MODEL_CELLS = 50_000_000  # Feature values times classes, over all terms.
