"""From a table and a target to training, validation and test rows."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, train_test_split

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column, label_codes, labels_of, real_rows
from sheffer.data.features import column_of, features_of, holds_numbers
from sheffer.data.leaks import leaks
from sheffer.data.table import Table
from sheffer.errors import InputError

MIN_ROWS = 10
MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 32
_LEAK_ROWS = 5000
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
    others: tuple[Column, ...] = ()
    """Further quantities to predict. With any, y has a column for each target."""
    watched: tuple[Column, ...] = ()
    """Columns that only rules read. With any, x has them after the features."""
    unlabelled: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Rows with no target, which rules can still teach."""

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.features + self.watched

    def by_name(self, x: Array) -> dict[str, Array]:
        return {column.name: values for column, values in zip(self.inputs, x.T, strict=True)}

    def known_rows(self) -> Rows:
        """The training rows, and then the validation rows."""
        parts = self.train, self.validation
        return Rows(np.concatenate([own.x for own in parts]), np.concatenate([own.y for own in parts]))

    def features_only(self) -> Dataset:
        train, validation = (Rows(rows.x[:, : len(self.features)], rows.y) for rows in (self.train, self.validation))
        return replace(self, train=train, validation=validation, watched=())

    @property
    def targets(self) -> tuple[Column, ...]:
        return self.target, *self.others


def split_table(
    table: Table,
    test: Table | None,
    target: str | Sequence[str],
    task: Task | None,
    ignore: Sequence[str],
    seed: int,
    group: str | None = None,
    named: Mapping[str, bool] | None = None,
    fold: tuple[int, int] | None = None,
    keep: Sequence[str] = (),
) -> tuple[Dataset, Rows, list[str]]:
    """The dataset, the test rows, and notes on all that was guessed or left out. A ``group``'s rows stay together.

    ``named`` holds the names that rules use, and whether a must-rule does. A ``fold``, by its number and their count,
    takes the place of the test rows. Columns to ``keep`` are never taken for ids or dates.
    """
    notes = [*table.notes, *(test.notes if test else ())]
    whole = table
    names = list(dict.fromkeys(map(table.find, [target] if isinstance(target, str) else target)))
    for name in names:
        table = _with_target(table, name, [] if named else notes)
    if len(table.frame) < MIN_ROWS:
        raise InputError(f"{table.source} has {len(table.frame)} rows with a target; at least {MIN_ROWS} are needed.")
    if len(names) > 1 and (odd := [name for name in names if task == "classify" or not holds_numbers(table, name)]):
        raise InputError(f"Several targets must all be quantities, and {odd[0]!r} holds classes.")
    goals, ys = zip(
        *(_target(table, name, "regress" if len(names) > 1 else task, notes) for name in names), strict=True
    )
    goal, y = goals[0], np.column_stack(ys) if len(names) > 1 else ys[0]
    group = group and table.find(group)
    groups = _groups(table, test, group, names, notes) if group else None
    everything = np.arange(len(y))
    if fold:
        known, held_out = _fold(y, goal, groups, fold, seed)
    else:
        known, held_out = (
            (everything, everything[:0]) if test else _split(everything, y, goal, _TEST_SHARE, seed, groups)
        )
    train, validation = _split(known, y, goal, _VALIDATION_SHARE, seed, groups)
    for name, own in zip(names, ys, strict=True):
        if np.ptp(own[train]) == 0:
            raise InputError(f"The target {name!r} has one value in all the training rows; it needs more that differ.")

    left_out = {*names, group, *map(table.find, ignore)}
    layout = tuple(name for name in table.frame.columns if name not in left_out)
    columns = features_of(table, layout, train, set(map(table.find, keep)), bool(goal.labels), notes)
    if not columns:
        raise InputError(f"{table.source} has no column to learn {names[0]!r} from. {' '.join(notes)}".strip())
    count, unlabelled = len(columns), np.zeros((0, 0))
    if named:
        columns = _with_named(table, columns, named, names, train)
        others = replace(whole, frame=whole.frame.drop(table.frame.index))
        unlabelled = _unlabelled(others, columns, group, None if groups is None else groups[held_out], notes)
    x = real_rows(table, columns)
    test_rows = _test_rows(test, columns, goals, notes) if test else Rows(x[held_out], y[held_out])
    parts = Rows(x[train], y[train]), Rows(x[validation], y[validation])
    sample = np.random.default_rng(0).permutation(train)[:_LEAK_ROWS]
    notes += leaks(columns[:count], goals, x[sample, :count], y[sample])
    features, watched = tuple(columns[:count]), tuple(columns[count:])
    return Dataset(features, goal, *parts, layout, goals[1:], watched, unlabelled), test_rows, notes


def _with_named(
    table: Table, features: Sequence[Column], named: Mapping[str, bool], targets: Sequence[str], train: Array
) -> list[Column]:
    """Also the columns that only rules read. A must-rule's category gets a missing code, for labels that are unseen."""
    found: dict[str, bool] = {}
    for name in filter(table.has, sorted(named)):
        found[table.find(name)] = found.get(table.find(name), False) or named[name]
    others = found.keys() - {*targets, *(column.name for column in features)}
    columns = [*features, *(column_of(table, name, train) for name in table.frame.columns if name in others)]
    if empty := [own.name for own in columns if own.labels == ()]:
        raise InputError(f"A rule reads {empty[0]!r}, which is empty in the training rows.")
    return [replace(own, gaps=True) if own.labels and found.get(own.name) else own for own in columns]


def _unlabelled(
    table: Table, columns: Sequence[Column], group: str | None, test_groups: Array | None, notes: list[str]
) -> Array:
    """Of the rows with no target, those that are complete and in no group that is held out."""
    x = real_rows(table, columns)
    usable = _is_complete(x, columns)
    if group and test_groups is not None:
        usable &= ~np.isin(_group_keys(table, group), test_groups)
    if len(x):
        notes.append(f"{len(x)} row(s) of {table.source} have no target. Only soft rules learn from them.")
    return x[usable]


def _fold(y: Array, target: Column, groups: Array | None, fold: tuple[int, int], seed: int) -> tuple[Array, Array]:
    kinds = (StratifiedKFold, StratifiedGroupKFold) if target.labels else (KFold, GroupKFold)
    try:
        with warnings.catch_warnings(action="ignore"):  # A rare class is absent from some folds.
            folds = list(kinds[groups is not None](fold[1], shuffle=True, random_state=seed).split(y, y, groups))
    except ValueError:
        folds = []
    if min((len(held) for _, held in folds), default=0) < 2:
        raise InputError(f"There are too few {'rows' if groups is None else 'groups'} for {fold[1]} folds.")
    return folds[fold[0]]


def dataset_of(
    x: Array, y: Array, names: Sequence[str], targets: Sequence[Column], groups: Array | None, seed: int
) -> Dataset:
    """Of numbers that are already clean, with no test rows."""
    train, validation = _split(np.arange(len(y)), y, targets[0], _VALIDATION_SHARE, seed, groups)
    parts = Rows(x[train], y[train]), Rows(x[validation], y[validation])
    return Dataset(tuple(map(Column, names)), targets[0], *parts, tuple(names), tuple(targets[1:]))


def _groups(table: Table, test: Table | None, name: str, targets: Sequence[str], notes: list[str]) -> Array:
    if name in targets:
        raise InputError(f"{name!r} cannot be both the target and the --group.")
    keys = _group_keys(table, name)
    if (missing := np.flatnonzero(keys == "")).size:
        raise InputError(f"{table.where(int(missing[0]), name)}: the row has no group.")
    with suppress(InputError):  # A test table need not have the column.
        if test and (both := np.intersect1d(keys, _group_keys(test, test.find(name)))).size:
            notes.append(f"{len(both)} group(s) of {name!r} are in both tables, so the score may flatter the design.")
    return keys


def _group_keys(table: Table, name: str) -> Array:
    """Spellings of one label, or of one number, are one group. A missing one is empty."""
    values, bad = table.parse(name)
    if not bad.any():
        return np.where(np.isnan(values), "", values.astype(str))
    codes, texts = table.texts(name)
    return np.array([*(text.casefold() for text in texts), ""])[codes]


def _with_target(table: Table, target: str, notes: list[str]) -> Table:
    column = table.frame[target]
    present = column.notna().to_numpy() if column.dtype.kind in "fiu" else table.texts(target)[0] >= 0
    if not present.all():
        notes.append(f"Left out {np.count_nonzero(~present)} row(s) of {table.source} with no {target!r}.")
    return replace(table, frame=table.frame[present])


def _target(table: Table, name: str, task: Task | None, notes: list[str]) -> tuple[Column, Array]:
    if task == "regress" or (task is None and holds_numbers(table, name)):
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


def _split(rows: Array, y: Array, target: Column, share: float, seed: int, groups: Array | None) -> tuple[Array, Array]:
    """Split at random, class by class or group by group. A class with one row keeps it for training."""
    if groups is not None:
        return _split_groups(rows, y[rows] if target.labels else np.zeros(len(rows), int), groups[rows], share, seed)
    if target.labels is None:
        return tuple(train_test_split(rows, test_size=max(int(np.ceil(share * len(rows))), 2), random_state=seed))
    alone = np.bincount(y[rows])[y[rows]] < 2
    rest, classes = rows[~alone], y[rows[~alone]]
    if not len(rest):
        raise InputError(f"The classes of {target.name!r} have too few rows to hold any out.")
    size = max(int(np.ceil(share * len(rest))), len(np.unique(classes)))
    kept, held = train_test_split(rest, test_size=size, random_state=seed, stratify=classes)
    return np.concatenate([kept, rows[alone]]), held


def _split_groups(rows: Array, classes: Array, groups: Array, share: float, seed: int) -> tuple[Array, Array]:
    """Whole groups in random order, each held out if that comes nearer to the share of each class."""
    _, members = np.unique(groups, return_inverse=True)
    counts = np.zeros((members.max() + 1, classes.max() + 1))
    np.add.at(counts, (members, classes), 1)
    totals, held, taken = counts.sum(axis=0), np.zeros(len(counts), bool), np.zeros(counts.shape[1])
    for group in np.random.default_rng(seed).permutation(len(counts)):
        own = counts[group]
        nearer = own @ ((2 * share * totals - 2 * taken - own) / np.maximum(totals, 1)) > 0
        if (nearer or taken.sum() < 2) and (taken + own < totals)[own > 0].all():
            held[group], taken = True, taken + own
    if taken.sum() < 2:
        raise InputError(
            "There are too few groups to hold any out. --group needs three or more, and each class in two or more."
        )
    return rows[~held[members]], rows[held[members]]


def _is_complete(x: Array, columns: Sequence[Column]) -> Array:
    """Whether a row has gaps only in columns that may."""
    return ~(np.isnan(x) & ~np.array([column.gaps for column in columns])).any(axis=1)


def _test_rows(table: Table, columns: Sequence[Column], targets: Sequence[Column], notes: list[str]) -> Rows:
    target, names = targets[0], [table.find(target.name) for target in targets]
    for name in names:
        table = _with_target(table, name, notes)
    x = real_rows(table, columns)
    if target.labels is None:
        y = np.column_stack([table.numbers(name) for name in names]) if len(names) > 1 else table.numbers(name)
    else:
        codes, unseen = label_codes(table, name, target.labels)
        y = np.nan_to_num(codes, nan=-1).astype(np.int64)
        if unseen.any():
            notes.append(
                f"{np.count_nonzero(unseen)} test row(s) are of a class unseen in training, and count as wrong."
            )
    usable = _is_complete(x, columns)
    if not usable.all():
        notes.append(
            f"Left out {np.count_nonzero(~usable)} test row(s) with a gap in a column that had none in training."
        )
    if np.count_nonzero(usable) < 2:
        raise InputError(f"{table.source} needs at least two complete rows to test on.")
    return Rows(x[usable], y[usable])
