"""Time whole processes in turns. Each section has a `run_section()` that yields its measurements.

A section does no heavy work in this process, because a child's peak memory starts at its parent's.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
WORK = Path(os.environ.get("BENCH_WORK", BENCH / "work"))
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
SCALE = float(os.environ.get("BENCH_SCALE", "1"))  # Below 1, for a quick trial.

# All run as they would for a user: with cached bytecode, and the BLAS kernels that suit this processor.
_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "PYTHONDONTWRITEBYTECODE"))
}


@dataclass(frozen=True)
class Cost:
    """Wall time and peak resident memory. The sum of two is one step after the other."""

    seconds: float
    megabytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


@dataclass(frozen=True)
class Measurement:
    """One row of the speed page: the cost of a task in duckbayes, and in the peer if there is one."""

    task: str
    cost: Cost
    peer_name: str = ""
    peer_cost: Cost | None = None


def scale_rows(rows: int) -> int:
    return max(min(rows, 1_000), int(rows * SCALE))


def run_python(*arguments: object, use_printed_time: bool = False) -> Cost:
    """Run Python in the work directory. With `use_printed_time`, the time is the seconds that it prints last."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=WORK, env=_ENVIRONMENT, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Cost(float(output.read().split()[-1]) if use_printed_time else seconds, megabytes)


def run_duckbayes(*arguments: object) -> Cost:
    return run_python("-m", "duckbayes", *arguments)


def measure_in_turns(steps: Mapping[str, Callable[[], Cost]], rounds: int = ROUNDS) -> dict[str, Cost]:
    """Return each step's median time and highest memory, over rounds in which all steps run in order."""
    runs = [{name: step() for name, step in steps.items()} for _ in range(rounds)]
    return {
        name: Cost(statistics.median(run[name].seconds for run in runs), max(run[name].megabytes for run in runs))
        for name in steps
    }


def get_workload(rows: int, suffix: str = "parquet", features: int = 20, classes: int = 4) -> Path:
    """Return the path of a file of make_workload.py, which is written on first use. Its label is `class`."""
    path = WORK / f"workload-{scale_rows(rows)}-{features}-{classes}.{suffix}"
    if not path.exists():
        temporary_path = path.with_name(f"partial-{os.getpid()}.{suffix}")
        run_python(BENCH / "make_workload.py", temporary_path, scale_rows(rows), features, classes)
        temporary_path.rename(path)
    return path


def get_shape(shape: str, rows: int) -> Path:
    """Return the path of a workload of make_shape.py, which is written on first use."""
    path = WORK / f"{shape}-{scale_rows(rows)}{'' if shape == 'small_files' else '.parquet'}"
    if not path.exists():
        run_python(BENCH / "make_shape.py", shape, path, scale_rows(rows))
    return path


def clear_path(name: str) -> Path:
    """Delete the file `name` in the work directory, if it exists, and return its path."""
    (WORK / name).unlink(missing_ok=True)
    return WORK / name
