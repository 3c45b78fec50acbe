"""The floor: start Python, decode every cell of a Parquet or CSV file with Polars, and do nothing with them."""

import sys

from peer_polars import scan_source

for _ in scan_source(sys.argv[1]).collect_batches():
    pass
