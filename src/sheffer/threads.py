"""Running jobs side by side, in a way that Ctrl-C can stop."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


def side_by_side(jobs: Sequence[Callable[[Event], Result]]) -> list[Result]:
    """Each job is given an event that asks it to give up. The last runs in this thread."""
    stop = Event()
    # OpenMP's limit is a thread's own, and is not inherited.
    with ThreadPoolExecutor(len(jobs), initializer=threadpool_limits, initargs=(1, "openmp")) as threads:
        try:
            others = [threads.submit(job, stop) for job in jobs[:-1]]
            last = jobs[-1](stop)
            return [*(job.result() for job in others), last]
        finally:
            stop.set()
