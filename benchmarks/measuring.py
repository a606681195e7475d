"""Running the command line as a user would, with its time and memory."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))
