"""Running jobs side by side, in a way that a failure or Ctrl-C can stop."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event, local

from threadpoolctl import threadpool_limits

_thread = local()


def cores() -> int:
    return os.process_cpu_count() or 1


def is_stopping() -> bool:
    """Whether the job in this thread should give up."""
    return any(stop.is_set() for stop in getattr(_thread, "stops", ()))


def _start(stops: list[Event]) -> None:
    _thread.stops = stops
    threadpool_limits(1, "openmp")  # OpenMP's limit is a thread's own, and is not inherited.


def in_parallel[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], *, most: int | None = None
) -> list[Result]:
    """On at ``most`` so many threads, or one for each core. The first job runs in this one, where Ctrl-C reaches it."""
    if (helpers := min(most or cores(), len(jobs)) - 1) < 1:
        return [work(job) for job in jobs]
    stop = Event()
    with ThreadPoolExecutor(helpers, initializer=_start, initargs=([*getattr(_thread, "stops", ()), stop],)) as threads:
        try:
            waiting = {place: threads.submit(work, jobs[place]) for place in range(1, len(jobs))}
            done = {0: work(jobs[0])}
            done |= {place: work(jobs[place]) for place, future in waiting.items() if future.cancel()}
            return [done[place] if place in done else waiting[place].result() for place in range(len(jobs))]
        finally:
            stop.set()
            threads.shutdown(cancel_futures=True)
