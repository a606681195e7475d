"""Running the command line as a user would, with its time and memory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Targets = Iterator[tuple[str, bool]]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of the largest single process."""


def sheffer(*words: object) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "sheffer", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"sheffer {words[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024)


def report_in(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "report.json").read_bytes())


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
