"""Run the benchmark and write docs/speed.md: run.py [SECTION...].

Each section's measurements are cached in the work directory, so naming sections measures only those again. The
page has the sections that have been measured.
"""

import pickle
import sys
from importlib import import_module

from harness import WORK
from page import SECTIONS, format_row, write_page

if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    cache_paths = {name: WORK / f"{name}.measurements" for name in SECTIONS}
    for name in sys.argv[1:] or SECTIONS:
        if name == "page":
            continue
        measurements = []
        for measurement in import_module(name).run_section():
            print(format_row(measurement), flush=True)
            measurements.append(measurement)
        cache_paths[name].write_bytes(pickle.dumps(measurements))
    write_page({name: pickle.loads(path.read_bytes()) for name, path in cache_paths.items() if path.exists()})
