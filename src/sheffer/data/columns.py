"""A table's columns as rows of real values: numbers as they are, and a category as its label's place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.data.table import Table, fold


@dataclass(frozen=True)
class Column:
    name: str
    labels: tuple[str, ...] | None = None
    gaps: bool = False
    missing: tuple[float | str, ...] = ()
    """The values that were declared to mean a missing one."""


def label_key(text: str) -> str:
    """The same for all spellings of one label, such as ``Yes`` and ``yes``, or ``1`` and ``1.0``."""
    return re.sub(r"^\+?(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2", fold(text))


def labels_of(table: Table, name: str, rows: Array | None = None) -> dict[str, int]:
    """Each label that those rows of a column hold, in its most common spelling, with its count.

    Numbers come in their order, and words in the alphabet's. Letter case tells labels apart only when
    they are single letters, as in a table of handwriting.
    """
    places, texts = table.texts(name)
    places = places if rows is None else places[rows]
    counts = np.bincount(places[places >= 0], minlength=len(texts))
    letters = all(len(text) == 1 for text in texts)
    groups: dict[str, list[tuple[int, str]]] = {}
    for count, text in zip(counts.tolist(), texts, strict=True):
        if count:
            groups.setdefault(text if letters else label_key(text), []).append((count, text))
    numeric = all(re.fullmatch(r"-?\d+(\.\d+)?", key) for key in groups)
    order = sorted(groups, key=float) if numeric else sorted(groups)
    return {max(groups[key])[1]: sum(count for count, _ in groups[key]) for key in order}


def label_codes(table: Table, name: str, labels: Sequence[str]) -> tuple[Array, Array]:
    """Each row's place in ``labels``, or NaN; and which rows hold a label that is not among them."""
    places, texts = table.texts(name)
    exact = {label: code for code, label in enumerate(labels)}
    loose = {label_key(label): code for label, code in exact.items()}
    codes = np.array([exact.get(text, loose.get(label_key(text), np.nan)) for text in texts] + [np.nan])[places]
    return codes, (places >= 0) & np.isnan(codes)


def real_values(table: Table, column: Column) -> tuple[Array, int]:
    """The column of that name, with NaN for what is missing or an unseen label; and how many are unseen.

    An unseen label in a column that has no gaps becomes the first label, which is the most common one.
    """
    name = table.find(column.name)
    if column.labels is None:
        return table.numbers(name), 0
    codes, unseen = label_codes(table, name, column.labels)
    return codes if column.gaps else np.where(unseen, 0, codes), int(unseen.sum())


def real_rows(table: Table, columns: Sequence[Column]) -> Array:
    return np.array([real_values(table, column)[0] for column in columns]).T
