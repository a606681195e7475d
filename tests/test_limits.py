"""Past a limit, a command refuses within 2 GB."""

import gzip
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook


def many_rows(path):
    path.write_bytes(gzip.compress(b"a,y\n") + gzip.compress(b"1,2\n" * 10**6) * 2000)


def one_line(path):
    path.write_bytes(gzip.compress(b"1" * 10**7) * 1000)


def stray_cell(path):
    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = "y", 1
    book.save(path)


def long_parquet(path):
    pd.DataFrame({"y": np.zeros(20_000_001, bool)}).to_parquet(path)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{k}: &a{k} [*a{k - 1}, *a{k - 1}]\n" for k in range(1, 60))
FORMULA = "ranges: {x: 1:2}\nformula: "
FILES = {
    "rows.csv.gz": (many_rows, "20,000,000 rows"),
    "line.csv.gz": (one_line, "4 MB on a line"),
    "columns.csv": (",".join(f"c{k}" for k in range(30_000)) + "\n" + "1," * 29_999 + "1\n", "20,000 columns"),
    "classes.csv": ("a,y\n" + "".join(f"{k},c{k % 1001}\n" for k in range(5000)), "1,000 classes"),
    "stray.xlsx": (stray_cell, "stray cells"),
    "rows.parquet": (long_parquet, "20,000,000 rows"),
    "aliases.yaml": (ALIASES, "aliases written out"),
    "loop.yaml": ("ignore: &a [*a]", "aliases written out"),
    "deep.yaml": ("ignore: " + "[" * 5000, "not valid YAML"),
    "long.yaml": (FORMULA + "x+" * 6000 + "x", "10,000"),
    "nested.yaml": (FORMULA + "sin(" * 1000 + "x" + ")" * 1000, "150"),
    "power.yaml": (FORMULA + "x**(9**9**9)", "too large|1,000"),
    "design.json": ('{"format": 1, "cells": [' + "{}," * 2_000_001, "2,000,000 cells"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_job_past_a_limit_is_refused(name, tmp_path):
    (content, limit), path = FILES[name], tmp_path / name
    content(path) if callable(content) else path.write_text(content)
    words = ["export", "."] if name == "design.json" else ["train", name, *["--target", "y"] * (".yaml" not in name)]
    done = subprocess.run(
        [sys.executable, "-m", "sheffer", *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
    )
    assert done.returncode == 2 and any(own in done.stderr for own in limit.split("|")), done.stderr
