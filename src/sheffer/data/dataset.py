"""From a table and a target to training, validation and test rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.model_selection import train_test_split

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column, label_codes, labels_of, real_rows
from sheffer.data.table import Table
from sheffer.errors import InputError

MIN_ROWS = 10
MAX_CLASSES = 1000
MAX_CATEGORIES = 64
_MOST_NUMBERED_CLASSES = 32
_DRESSED_NUMBER = r"[-+($€£ ]*\d[\d.,]*\D{0,8}"  # with a unit, a currency, brackets or a sign at the end
_MOST_DRESSED_LABELS = 12  # a few, such as 1st and 2nd, are categories
_ID_NAME = r"(?i)^\(column |^unnamed|\b(u?id|udi|idx|index|row|no|nr|number|serial|sample)\b|#"
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.15

Task = Literal["classify", "regress"]


@dataclass(frozen=True)
class Rows:
    """Real values, one column for each feature, and the target: a number, or a class's place."""

    x: Array
    y: Array

    def __len__(self) -> int:
        return len(self.y)


@dataclass(frozen=True)
class Dataset:
    """What a trainer may see. The test rows are kept apart from it."""

    features: tuple[Column, ...]
    target: Column
    train: Rows
    validation: Rows
    layout: tuple[str, ...] = ()
    """The features' names in their order, with those of the columns that could not be features."""


def split_table(
    table: Table, test: Table | None, target: str, task: Task | None, ignore: Sequence[str], seed: int
) -> tuple[Dataset, Rows, list[str]]:
    """The dataset, the test rows, and notes on all that was guessed or left out."""
    notes: list[str] = []
    target = table.find(target)
    table = _with_target(table, target, notes)
    if len(table.frame) < MIN_ROWS:
        raise InputError(f"{table.source} has {len(table.frame)} rows with a target; at least {MIN_ROWS} are needed.")
    goal, y = _target(table, target, task, notes)
    everything = np.arange(len(y))
    known, held_out = (everything, everything[:0]) if test else _split(everything, y, goal, _TEST_SHARE, seed)
    train, validation = _split(known, y, goal, _VALIDATION_SHARE, seed)
    if np.ptp(y[train]) == 0:
        raise InputError(f"The target {target!r} has one value in all the training rows; it needs more that differ.")

    left_out = {target, *map(table.find, ignore)}
    layout = tuple(name for name in table.frame.columns if name not in left_out)
    columns = _features(table, layout, train, notes)
    if not columns:
        raise InputError(f"{table.source} has no column to learn {target!r} from. {' '.join(notes)}".strip())
    x = real_rows(table, columns)
    test_rows = _test_rows(test, columns, goal, notes) if test else Rows(x[held_out], y[held_out])
    return (
        Dataset(tuple(columns), goal, Rows(x[train], y[train]), Rows(x[validation], y[validation]), layout),
        test_rows,
        notes,
    )


def _with_target(table: Table, target: str, notes: list[str]) -> Table:
    column = table.frame[target]
    present = column.notna().to_numpy() if column.dtype.kind in "fiu" else table.texts(target)[0] >= 0
    if not present.all():
        notes.append(f"Left out {np.count_nonzero(~present)} row(s) of {table.source} with no {target!r}.")
    return replace(table, frame=table.frame[present])


def _holds_numbers(table: Table, name: str) -> bool:
    """Whether most cells are numbers. A few that are not are then an error, and never a category."""
    values, bad = table.parse(name)
    if np.isfinite(values).sum() > bad.sum():
        return True
    texts = table.texts(name)[1]
    dressed = sum(bool(re.fullmatch(_DRESSED_NUMBER, text)) for text in texts)
    return dressed > max(len(texts) / 2, _MOST_DRESSED_LABELS)


def _target(table: Table, name: str, task: Task | None, notes: list[str]) -> tuple[Column, Array]:
    if task == "regress" or (task is None and _holds_numbers(table, name)):
        values = table.numbers(name)
        distinct = np.unique(values)
        few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(values) / 5) and (distinct % 1 == 0).all()
        if len(distinct) > 1 and (task == "regress" or not (few or len(distinct) == 2)):
            return Column(name), values
        if len(distinct) > 2:
            notes.append(
                f"{name!r} holds {len(distinct)} whole numbers, taken as classes; --task regress changes that."
            )
    counts = labels_of(table, name)
    labels = tuple(counts)
    if lonely := [repr(label) for label, count in counts.items() if count == 1]:
        notes.append(f"Only one row has the class {', '.join(lonely[:5])}. Check that it is not a slip.")
    if len(labels) == 1:
        raise InputError(f"The target {name!r} has only one value, {labels[0]!r}, so there is nothing to learn.")
    if len(labels) > min(MAX_CLASSES, len(table.frame) / 2):
        raise InputError(
            f"The target {name!r} has {len(labels):,} classes in {len(table.frame):,} rows. The limit is "
            f"{MAX_CLASSES:,} classes, with two rows each on average. For a quantity, use --task regress."
        )
    return Column(name, labels), label_codes(table, name, labels)[0].astype(np.int64)


def _split(rows: Array, y: Array, target: Column, share: float, seed: int) -> tuple[Array, Array]:
    """Split at random, class by class. A class with one row keeps it for training."""
    if target.labels is None:
        return tuple(train_test_split(rows, test_size=max(int(np.ceil(share * len(rows))), 2), random_state=seed))
    alone = np.bincount(y[rows])[y[rows]] < 2
    rest, classes = rows[~alone], y[rows[~alone]]
    if not len(rest):
        raise InputError(f"The classes of {target.name!r} have too few rows to hold any out.")
    size = max(int(np.ceil(share * len(rest))), len(np.unique(classes)))
    kept, held = train_test_split(rest, test_size=size, random_state=seed, stratify=classes)
    return np.concatenate([kept, rows[alone]]), held


def _features(table: Table, names: Sequence[str], train: Array, notes: list[str]) -> list[Column]:
    """The columns that can be features. Only their kinds and their gaps come from all rows."""
    columns = []
    faults: dict[str, list[str]] = {}
    for name in names:
        if _holds_numbers(table, name):
            values = table.numbers(name)
            column = Column(name, gaps=bool(np.isnan(values).any()))
            levels = len(np.unique(values[train][~np.isnan(values[train])]))
            counting = bool((np.diff(values) == 1).all())
            fault = "numbering the rows" if counting and re.search(_ID_NAME, name.replace("_", " ")) else None
            if counting and not fault:
                notes.append(f"{name!r} counts up from row to row. If it only numbers them, --ignore it.")
        else:
            counts = labels_of(table, name, train)
            labels = tuple(sorted(counts, key=lambda label: -counts[label]))
            column, levels = Column(name, labels, gaps=bool((table.texts(name)[0] < 0).any())), len(labels)
            fault = "holding too many different texts" if levels > min(MAX_CATEGORIES, len(train) / 2) else None
        if fault or levels < 2:
            faults.setdefault(fault or "being constant", []).append(repr(name))
        else:
            columns.append(column)
    for fault, dropped in faults.items():
        listed = ", ".join(dropped[:8]) + ", ..." * (len(dropped) > 8)
        notes.append(f"Left out {len(dropped)} column(s), for {fault}: {listed}.")
    return columns


def _test_rows(table: Table, columns: Sequence[Column], target: Column, notes: list[str]) -> Rows:
    name = table.find(target.name)
    table = _with_target(table, name, notes)
    x = real_rows(table, columns)
    if target.labels is None:
        y = table.numbers(name)
    else:
        codes, unseen = label_codes(table, name, target.labels)
        y = np.nan_to_num(codes, nan=-1).astype(np.int64)
        if unseen.any():
            notes.append(
                f"{np.count_nonzero(unseen)} test row(s) are of a class unseen in training, and count as wrong."
            )
    usable = ~(np.isnan(x) & ~np.array([column.gaps for column in columns])).any(axis=1)
    if not usable.all():
        notes.append(
            f"Left out {np.count_nonzero(~usable)} test row(s) with a gap in a column that had none in training."
        )
    if np.count_nonzero(usable) < 2:
        raise InputError(f"{table.source} needs at least two complete rows to test on.")
    return Rows(x[usable], y[usable])
