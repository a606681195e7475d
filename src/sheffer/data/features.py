"""What kind each column is, and which ones can be features."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column, labels_of
from sheffer.data.table import Table, some_of

MAX_CATEGORIES = 64
_DRESSED_NUMBER = r"[-+($€£ ]*\d[\d.,]*\D{0,8}"  # with a unit, a currency, brackets or a sign at the end
_MOST_DRESSED_LABELS = 12  # a few, such as 1st and 2nd, are categories
_ID_NAME = r"^\(column |^unnamed|^index$|\b(u{0,2}id|udi|idx|serial)\b"
_COUNTER_NAME = r"\b(index|row|no|nr|number|sample)\b|#"
_DATE = r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\3(\d\d){1,2})([ T].*)?"
_IS_ID, _IS_DATE = "being an id or a row number", "holding dates"


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most cells are numbers. A few that are not are then an error, and never a category."""
    values, bad = table.parse(name)
    if np.isfinite(values).sum() > bad.sum():
        return True
    texts = table.texts(name)[1]
    dressed = sum(bool(re.fullmatch(_DRESSED_NUMBER, text)) for text in texts)
    return dressed > max(len(texts) / 2, _MOST_DRESSED_LABELS)


def column_of(table: Table, name: str, train: Array) -> Column:
    missing = table.declared.get(name, ())
    if holds_numbers(table, name):
        return Column(name, None, bool(missing or np.isnan(table.numbers(name)).any()), missing)
    counts = labels_of(table, name, train)
    labels = tuple(sorted(counts, key=lambda label: -counts[label]))
    return Column(name, labels, bool(missing or (table.texts(name)[0] < 0).any()), missing)


def without_bad_cells(table: Table, ignored: Collection[str]) -> Table:
    """Without the rows that hold something else in a column of numbers."""
    names = [name for name in table.frame.columns if name not in ignored and holds_numbers(table, name)]
    masks = {name: bad for name in names if (bad := table.parse(name)[1]).any()}
    notes = [
        f"Left out {bad.sum():,} {table.row_word}(s) of {table.source}, where {name!r} is not a number: "
        f"{some_of(table.frame.index[bad].tolist())}."
        for name, bad in masks.items()
    ]
    frame = table.frame[~np.any(list(masks.values()), axis=0)] if masks else table.frame
    return replace(table, frame=frame, notes=(*table.notes, *notes))


def features_of(
    table: Table, names: Sequence[str], train: Array, kept: Collection[str], for_classes: bool, notes: list[str]
) -> list[Column]:
    """Only their kinds, their gaps and whether they number the rows come from all rows."""
    columns = []
    faults: dict[str, list[str]] = {}
    for name in names:
        column = column_of(table, name, train)
        if column.labels is None:
            values = table.numbers(name)
            levels = len(np.unique(values[train][~np.isnan(values[train])]))
            counting = bool((np.diff(values) == 1).all())
            # To a law, a count may be the time. In a sorted table of classes, it gives the answer away.
            is_id = _is_id(name, values) or (counting and for_classes and values[0] in (0, 1) and len(names) > 1)
            fault = _IS_ID if is_id and name not in kept else None
            if counting and not is_id:
                notes.append(f"{name!r} counts up from row to row. If it only numbers them, --ignore it.")
        else:
            levels = len(column.labels)
            fault = "holding too many different texts" if levels > min(MAX_CATEGORIES, len(train) / 2) else None
            if not fault and levels > 1 and name not in kept and all(re.fullmatch(_DATE, own) for own in column.labels):
                fault = _IS_DATE
        if fault or levels < 2:
            faults.setdefault("being constant" if levels < 2 else str(fault), []).append(repr(name))
        else:
            columns.append(column)
    for fault, dropped in faults.items():
        remedy = " --keep takes one back." * (fault in (_IS_ID, _IS_DATE))
        notes.append(f"Left out {len(dropped)} column(s), for {fault}: {some_of(dropped)}.{remedy}")
    return columns


def _is_id(name: str, values: Array) -> bool:
    """Whole numbers under such a name, which mostly count up or, for an id, mostly differ."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
    if not re.search(f"{_ID_NAME}|{_COUNTER_NAME}", words) or (values % 1 > 0).any():
        return False
    differ = bool(re.search(_ID_NAME, words)) and len(np.unique(values)) > 0.9 * len(values)
    return differ or bool(np.mean(np.diff(values) == 1) > 0.8)
