"""An ordered parallel map in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def get_thread_count() -> int:
    """Return the number of worker threads: Arrow's setting, which `--threads` changes."""
    import pyarrow

    return int(pyarrow.cpu_count() or os.cpu_count() or 1)


def set_thread_count(thread_count: int) -> None:
    """Set the number of worker threads for the whole process."""
    import pyarrow

    pyarrow.set_cpu_count(thread_count)


def start_task(function: Callable[[], Result]) -> Future[Result]:
    """Call `function` on a new thread."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function` of each of `items` in order, with at most one more item in flight than there are threads."""
    if isinstance(items, Sequence) and len(items) == 1:  # Starting threads would take longer than a small item.
        yield function(items[0])
        return
    threads = get_thread_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
