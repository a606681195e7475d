"""One point of a sweep: a whole `build` in a process of its own. All that it needs and makes travels as bytes."""

import json
import math
import signal
import sys
from asyncio import CancelledError
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sheffer.errors import InputError, ShefferError
from sheffer.extras import require
from sheffer.processes import finished
from sheffer.progress import working
from sheffer.tools import scratch

Files = Mapping[str, bytes]
_JOB, _OUT, _FAULT = "job.json", "out", "fault.txt"
_CONNECT_S = 15


@dataclass(frozen=True)
class Task:
    """``job`` is the options as JSON. ``start`` is the folder of a point whose training this one can use."""

    job: bytes
    start: Files = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    files: Files = field(default_factory=dict)
    error: str | None = None
    is_bad_input: bool = False


def built(task: Task, sources: Files) -> Outcome:
    given = {_JOB: task.job, **sources} | {f"{_OUT}/{name}": content for name, content in task.start.items()}
    try:
        with scratch(given) as folder:
            status, printed = finished([sys.executable, "-P", "-m", "sheffer.flow.points"], folder, None, math.inf)
            if status == 0:
                made = (path for path in (folder / _OUT).rglob("*") if path.is_file())
                return Outcome({str(path.relative_to(folder / _OUT)): path.read_bytes() for path in made})
            if (folder / _FAULT).exists():
                fault = (folder / _FAULT).read_text(encoding="utf-8")
                return Outcome(error=fault, is_bad_input=status == InputError.exit_status)
    except OSError as error:
        return Outcome(error=f"{error}.")
    if status is None or status < 0:
        return Outcome(error=f"Its process was stopped{f' ({signal.strsignal(-status)})' if status else ''}.")
    return Outcome(error=f"Its process failed: {printed.strip().rpartition('\n')[2]}")


def on_cluster(address: str, tasks: Sequence[Task], sources: Files) -> Iterator[tuple[int, Outcome]]:
    """Each task's place and outcome, as it ends. Dask gives a lost worker's task to another."""
    require("cluster", "--scheduler")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from error
    with client:
        working(f"sweep: {len(tasks)} point(s) for the {len(client.nthreads())} worker(s) at {address}")
        # As a task's result, and not scattered, the sources outlive the workers that hold them.
        shared: Any = client.submit(dict, list(sources.items()))
        places = {client.submit(built, task, shared, pure=False): place for place, task in enumerate(tasks)}
        for future in distributed.as_completed(places, loop=client.loop):
            try:
                outcome = future.result()
            except (Exception, CancelledError) as error:
                outcome = Outcome(error=f"The cluster could not build it: {error or type(error).__name__}")
            yield places.pop(future), outcome


def _main() -> int:
    from sheffer.flow.steps import build

    try:
        build(**json.loads(Path(_JOB).read_bytes()), out=_OUT)
    except ShefferError as error:
        Path(_FAULT).write_text(str(error), encoding="utf-8")
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(_main())
