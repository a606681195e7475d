"""Progress messages. The library only logs them; the command line draws them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("sheffer")


def working(message: str) -> None:
    """Say what is happening now. The next message replaces this one."""
    log.info(message, extra={"passing": True})


@contextmanager
def step(name: str) -> Iterator[None]:
    """Announce a step, and the time that it took if it succeeds."""
    working(f"{name}: starting")
    start = time.perf_counter()
    yield
    log.info(f"{name}: done in {time.perf_counter() - start:.1f} s")
