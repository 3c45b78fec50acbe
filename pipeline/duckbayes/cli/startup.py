"""Settings for a process that runs one command and ends. A library must not make them for its host."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from threading import Thread

Task = Callable[[], object]

is_standalone = False


def configure_process() -> None:
    global is_standalone
    is_standalone = True
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Nor is there any point in collecting on the way out.
    sys.setswitchinterval(0.0002)  # DuckDB takes the GIL between statements, and would wait 5 ms for it each time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and the work has threads of its own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop cleans up as Ctrl-C does.


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def load_arrow() -> None:
    """Import Arrow with pandas hidden. Arrow would import pandas only to check whether a list is a Series."""
    sys.meta_path.insert(0, _NoPandas())  # type: ignore[arg-type,unused-ignore]
    try:
        import pyarrow

        pyarrow.array([0]).to_numpy()
    finally:
        del sys.meta_path[0]


def run_in_background(tasks: Iterable[Task]) -> None:
    """Run `tasks` in order on another thread. They only fill caches, so the command itself reports any error."""

    def run_tasks() -> None:
        with suppress(Exception):
            for task in tasks:
                task()

    if is_standalone:
        Thread(target=run_tasks).start()


def preload_modules(*names: str) -> None:
    """Import the modules `names` in the background, which proceeds while this thread waits for DuckDB."""
    run_in_background([lambda: list(map(import_module, names))])
