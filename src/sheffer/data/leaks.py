"""Pointing out columns that give the target away. They stay, since only the user knows when they are measured."""

from collections.abc import Sequence

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column
from sheffer.data.table import some_of

_FEWEST_ROWS, _MOST_TERMS, _MOST_COLUMNS = 30, 4, 200
_LUCK = 1e-9


def leaks(features: Sequence[Column], targets: Sequence[Column], x: Array, y: Array) -> list[str]:
    """Notes, from training rows in random order."""
    notes = []
    for target, own in zip(targets, y.reshape(len(y), -1).T, strict=True) if len(y) >= _FEWEST_ROWS else ():
        if not target.labels:
            how, places = "is exactly linear in", _exact_terms(x[:, :_MOST_COLUMNS], own)
        elif places := [k for k, values in enumerate(x.T) if _decides(values, own, features[k])]:
            how = "follows almost wholly from"
        else:
            how, places = "is certain on every row flagged in", [k for k, v in enumerate(x.T) if _is_telltale(v, own)]
        if places and len(features) > len(places):
            names = some_of([repr(features[place].name) for place in places])
            notes.append(
                f"{target.name!r} {how} {names}, which may give it away. "
                "--ignore what is not known when the circuit must answer."
            )
    return notes


def _decides(values: Array, y: Array, column: Column) -> bool:
    """Whether rows that are neighbours by this column alone nearly always share their class."""
    order = np.argsort(values, kind="stable")
    changes, by_chance = np.count_nonzero(np.diff(y[order])), len(y) * (1 - ((np.bincount(y) / len(y)) ** 2).sum())
    needed = len(column.labels or np.unique(y)) - 1
    return bool(changes - needed <= 0.01 * by_chance and by_chance > max(10, 4 * needed))


def _is_telltale(values: Array, y: Array) -> bool:
    """Whether it has two values, and the rarer comes only with one rare class, of which it marks a good share."""
    low, high = values.min(), values.max()
    if not (low < high and ((values == low) | (values == high)).all()):
        return False
    marked = min(y[values == low], y[values == high], key=len)
    share = np.mean(y == marked[0])
    return bool(
        (marked == marked[0]).all()
        and share < 0.5
        and share ** len(marked) < _LUCK
        and len(marked) > 0.05 * share * len(y)
    )


def _exact_terms(x: Array, y: Array) -> list[int]:
    """A few columns, if a line through them leaves nothing of the target."""
    usable = np.flatnonzero(np.isfinite(x).all(axis=0) & (np.ptp(x, axis=0) > 0))
    if not (0 < len(usable) < len(y) / 2 and np.ptp(y)):
        return []
    scaled = np.column_stack([x[:, usable], y])
    scaled = (scaled - scaled.min(axis=0)) / np.ptp(scaled, axis=0)
    scaled -= scaled.mean(axis=0)
    weights = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
    terms = np.flatnonzero(abs(weights) > 1e-3)
    exact = (scaled[:, :-1] @ weights - scaled[:, -1]).std() < 1e-3 * scaled[:, -1].std()
    return usable[terms].tolist() if exact and len(terms) <= _MOST_TERMS else []
