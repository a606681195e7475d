"""The classification tables of a data folder, split as sheffer splits them."""

from pathlib import Path

import pandas as pd

from sheffer.data.dataset import Rows, split_table
from sheffer.data.reading import read_table


def target_of(path: Path) -> str:
    return pd.read_csv(path, nrows=0).columns[-1]


def split(path: Path, seed: int) -> dict[str, Rows]:
    data, test, _ = split_table(read_table(path), None, target_of(path), None, (), seed)
    return {"train": data.train, "validation": data.validation, "test": test}


def classification_tables(data: Path) -> list[Path]:
    """Each CSV file in ``data``/tabular has its target in the last column."""
    return [path for path in sorted(data.glob("tabular/*.csv")) if split(path, 0)["train"].y.dtype.kind == "i"]
