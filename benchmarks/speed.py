"""The tool's own speed on generated tables, through the command line and from Python.

python benchmarks/speed.py
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import print_head, print_row
from measuring import sheffer as command

import sheffer

COLUMNS = [f"x{number}" for number in range(10)]
PREDICTED_ROWS = 4_000_000


def table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.uniform(1, 5, (rows, len(COLUMNS))).round(3), columns=COLUMNS)
    level = frame.x0 * frame.x1 / frame.x2 + np.sqrt(frame[COLUMNS[3:]].sum(axis=1) * frame.x3)
    return frame.assign(y=(level + random.normal(0, 0.3, rows)).round(3))


def main(folder: Path) -> None:
    print_head("Command", "Rows", "Time", "Memory")
    print_row("`--help`", "", f"{command('--help').seconds:.2f} s", "")
    for rows in (500, 20_000, 200_000):
        frame = table(rows)
        frame.to_csv(folder / "table.csv", index=False)
        run = command("train", folder / "table.csv", "--target", "y", "--max-luts", 300, "-o", folder / "regressor")
        print_row("`train`, regressor, 300 LUT4", f"{rows:,}", f"{run.seconds:.0f} s", f"{run.peak_mb:.0f} MB")
    frame = table(20_000)
    out = sheffer.train(
        frame.assign(y=frame.y > frame.y.median()), folder / "classifier", target="y", max_luts=300
    ).folder
    for step in ("export", "simulate", "synth", "report"):
        run = command(step, out)
        print_row(f"`{step}`, a classifier", "", f"{run.seconds:.1f} s", f"{run.peak_mb:.0f} MB")

    print()
    print_head("Engine", "Command line, rows/s", "Python, rows/s")
    frame = table(PREDICTED_ROWS).drop(columns="y")
    frame.to_csv(folder / "rows.csv", index=False)
    for engine in ("float", "integer", "rtl"):
        sheffer.predict(out, frame[:10], engine=engine)  # compiles the RTL
        start = time.perf_counter()
        sheffer.predict(out, frame, engine=engine)
        in_python = time.perf_counter() - start
        in_shell = command("predict", out, folder / "rows.csv", "--engine", engine).seconds
        print_row(engine, *(f"{PREDICTED_ROWS / seconds / 1e6:.1f} million" for seconds in (in_shell, in_python)))


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
