"""Measure the gates' false stops and missed faults: gates.py [--slices N] [--trials N] [DATASET...].

Each data set is replayed in file order. Each fault is injected on random nights, into a copy of the database.
"""

import argparse
import logging
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from replays import COLUMN_FAULTS, LABEL_FAULTS, REPLAYS, Replay, ReplayData, inject_fault  # noqa: E402

DATASETS = Path(os.environ.get("DUCKBAYES_DATASETS", ROOT.parent / "shared" / "datasets"))
FAULTS = (*LABEL_FAULTS, *COLUMN_FAULTS)


def measure_replay(data: ReplayData, slice_count: int, trial_count: int) -> list[str]:
    """Return the cells of one table row. Each wrong decision is printed to standard error."""
    generator, nights, counts = np.random.default_rng(0), range(slice_count - 1), Counter()
    fault_nights = {fault: generator.choice(nights[1:], trial_count, replace=False) for fault in FAULTS}

    def count_mistake(kind: str, record: dict) -> None:
        counts[kind] += 1
        print(f"{data.path} {record['night']} {kind}: {record['error'] or record['note']}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as directory:
        replay = Replay(directory, DATASETS / data.path, slice_count)
        for night in nights:
            for fault in (fault for fault in FAULTS if night in fault_nights[fault]):
                labelled, expected_text = inject_fault(replay.slices[night], fault, data, generator)
                incoming = inject_fault(replay.slices[night + 1], fault, data, generator)[0]
                record = replay.run_trial(night, labelled, incoming if fault in COLUMN_FAULTS else None)
                if night + 1 not in record["quarantined"] or expected_text not in record["note"]:
                    count_mistake(fault, record)
                if fault in COLUMN_FAULTS and record["rows_out"]:
                    count_mistake("scored", record)
            record = replay.run_night(night)
            if not record["rows_out"]:
                count_mistake("refused", record)
            if night + 1 in record["quarantined"]:
                count_mistake("quarantined", record)
            if record["promoted"] is False:
                count_mistake("held", record)
    return [
        *(f"{counts[kind]} of {len(nights)}" for kind in ("refused", "quarantined", "held")),
        *(f"{counts[fault]} of {trial_count}" for fault in FAULTS),
        f"{counts['scored']} of {trial_count * len(COLUMN_FAULTS)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(REPLAYS), help="a replay's name, or with --trials 0 a path")
    parser.add_argument("--slices", type=int, default=20)
    parser.add_argument("--trials", type=int, default=2)
    arguments = parser.parse_args()
    logging.disable()
    columns = ["Data", "Scores refused", "Quarantined", "Not promoted", *FAULTS, "recoded or swapped, scored"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in arguments.names:
        data = REPLAYS.get(name) or ReplayData(name, "", ("", ""))
        print(f"| {name} | {' | '.join(measure_replay(data, arguments.slices, arguments.trials))} |", flush=True)


if __name__ == "__main__":
    main()
