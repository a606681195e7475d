"""Past a limit, a job is refused within 2 GB."""

import gzip
import json
import re
import resource
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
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


EACH = """
import json, sys
from sheffer import InputError, export, train
messages = {}
for name in sys.argv[1:]:
    try:
        export(".") if name == "design.json" else train(name, target=None if ".yaml" in name else "y")
    except InputError as error:
        messages[name] = str(error)
print(json.dumps(messages))
"""


def test_a_job_past_a_limit_is_refused(tmp_path):
    for name, (content, _) in FILES.items():
        content(tmp_path / name) if callable(content) else (tmp_path / name).write_text(content)
    capped = partial(resource.setrlimit, resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    messages = json.loads(
        subprocess.check_output([sys.executable, "-c", EACH, *FILES], cwd=tmp_path, preexec_fn=capped)
    )
    for name, (_, limit) in FILES.items():
        assert re.search(limit, messages[name]), name
