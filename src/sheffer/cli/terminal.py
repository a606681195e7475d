"""What the command line shows: progress on standard error, and a summary on standard output."""

import json
import logging
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from sheffer.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from sheffer.flow.steps import Result
    from sheffer.flow.sweeping import Sweep

_QUIET_S = 3  # between passing messages, where they cannot replace each other


class _Handler(logging.Handler):
    def __init__(self, show_passing: Callable[[str], None] | None) -> None:
        super().__init__()
        self._show_passing, self._last = show_passing, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        passing = getattr(record, "passing", False)
        if passing and self._show_passing:
            self._show_passing(record.getMessage())
        elif not passing or time.monotonic() - self._last > _QUIET_S:
            print(record.getMessage(), file=sys.stderr, flush=True)
            self._last = time.monotonic() if passing else -_QUIET_S


@contextmanager
def progress_shown() -> Iterator[None]:
    """Show the library's messages: under a spinner on a terminal, and as plain lines anywhere else."""
    with ExitStack() as stack:
        handler = _Handler(None)
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

            columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
            spinner = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
            task = spinner.add_task("starting", total=None)
            handler = _Handler(lambda message: spinner.update(task, description=message))
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        yield


def show_json(value: Mapping[str, object]) -> None:
    """Every object that --json prints has a line to itself."""
    print(json.dumps(value), flush=True)


def show_table(frame: pd.DataFrame, as_json: bool) -> None:
    from sheffer.prediction import csv_text

    if not as_json:
        return print(csv_text(frame), end="")
    rows = frame.astype(object).where(frame.notna() & ~frame.isin([math.inf, -math.inf]), None).to_dict("records")
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def show_until_stopped(service: AbstractContextManager[str], key: str, as_json: bool) -> None:
    """Start something, print where it is, and keep it going."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        with progress_shown():
            place = stack.enter_context(service)
        log.addHandler(logging.NullHandler())  # The page shows its own warnings.
        print(json.dumps({key: place}) if as_json else place, flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        while True:
            signal.pause()


def show_summary(result: Result, as_json: bool) -> None:
    from sheffer.reporting import printable, summary

    if as_json:
        return show_json({"folder": str(result.folder), **result.report})
    lines = summary(result.report)
    laws = [law["formula"] for law in result.report.get("laws", [])]
    if (formula := result.report.get("formula")) and formula not in (*laws, f"({', '.join(laws)})"):
        lines["Formula"] = formula if len(formula) < 200 else formula[:200] + " ... (the rest is in the report)"
    notes = [("Note", note) for note in result.report.get("notes", [])]
    lines["Files"] = str(result.folder)
    lines |= {"Report": str(page)} if (page := result.folder / "report.html").is_file() else {}
    for heading, line in [*notes, *lines.items()]:
        print(f"{heading:15} {printable(line)}")


def show_sweep(result: Sweep, as_json: bool) -> None:
    from sheffer.flow.sweeping import AXES
    from sheffer.reporting import printable

    if as_json:
        return show_json({"folder": str(result.folder), "points": result.points})
    table = result.table()
    done = table[table["error"].isna()].drop(columns=["error", *AXES], errors="ignore").dropna(axis=1, how="all")
    if len(done):
        done["front"] = done["front"].map({True: "*", False: ""})
        print(done.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    for point in result.points:
        if point["error"]:
            print(f"{point['point']} failed: {printable(point['error'])}")
    print(f"Files: {printable(str(result.folder))}")
