"""Running the command line as a user would, with its time and memory."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Targets = Iterator[tuple[str, bool]]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of the largest single process."""
    processor_seconds: float


def sheffer(*words: object) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "sheffer", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"sheffer {words[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def report_in(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "report.json").read_bytes())


def kept(path: Path, job: Callable[..., Any], *arguments: Any) -> Any:
    """The job's result, from the file if it has run before."""
    if not path.exists():
        result = json.dumps(job(*arguments))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(result)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_bytes())


def run_parts(*parts: Callable[[argparse.Namespace], Targets]) -> int:
    """A script's command line: a data folder, a work folder, and the names of some parts."""
    named, parser = {part.__name__: part for part in parts}, argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", choices=list(named))
    parser.add_argument("--peer-python", type=Path)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_intermixed_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    return verdicts(partial(named[name], arguments) for name in arguments.parts or named)


def verdicts(parts: Iterable[Callable[[], Targets]]) -> int:
    """Run a benchmark's parts, list their targets, and return the exit status."""
    targets = {}
    for part in parts:
        targets |= dict(part())
        print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':8}{target}")
    return 0 if all(targets.values()) else 1


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))
