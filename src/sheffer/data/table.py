"""A table whose cells can be read as numbers or as text, with errors that name their place."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sheffer.cells.kinds import Array
from sheffer.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 20_000_000, 20_000, 600_000_000
MISSING = ("", "?", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NULL", "null")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+(?:[{point}]\d*)?"


def fold(text: str) -> str:
    """What is left of a name or label when letter case, Unicode's spellings and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def check_size(source: object, rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{source} has more than the limit of {limit:,} {what}. Take a sample of them.")


def some_of(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:8])) + ", ..." * (len(items) > 8)


@dataclass(frozen=True)
class Table:
    """Named columns. The frame's index is each row's line in the file, or its place in a DataFrame."""

    frame: pd.DataFrame
    source: str
    row_word: str
    as_typed: Callable[[str], pd.Series] | None = None
    """Gives a column's own text, where the frame holds numbers or truths that were read from it."""
    declared: Mapping[str, tuple[float | str, ...]] = field(default_factory=dict)
    """For some columns, the values that were declared to mean a missing one. The frame has gaps for them."""
    notes: tuple[str, ...] = ()
    """On the lines that were left out."""

    def has(self, name: str) -> bool:
        return name in self.frame or fold(name) in self._by_folded_name

    def with_missing(self, declared: Mapping[str, Sequence[float | str]]) -> Table:
        if not declared:
            return self
        masks, kept, typed = {}, dict[str, tuple[float | str, ...]](), self.as_typed
        for name, values in ((self.find(name), values) for name, values in declared.items()):
            numbers = [float(text) for text in map(str, values) if re.fullmatch(NUMBER, text)]
            words = [fold(text) for text in map(str, values) if not re.fullmatch(NUMBER, text)]
            places, texts = self.texts(name) if words else (np.full(len(self.frame), -1), [])
            named = np.array([fold(text) in words for text in texts] + [False])[places]
            masks[name], kept[name] = named | np.isin(self.parse(name)[0], numbers), (*numbers, *words)
        frame = self.frame.copy(deep=False)
        for name, mask in masks.items():
            frame[name] = frame[name].mask(mask)

        def as_typed(name: str) -> pd.Series:
            assert typed
            return typed(name).loc[frame.index].mask(masks[name]) if name in masks else typed(name)

        return replace(self, frame=frame, as_typed=typed and as_typed, declared=kept)

    def find(self, name: str) -> str:
        """The column of that name, allowing for letter case and spaces."""
        matches = [name] if name in self.frame else self._by_folded_name.get(fold(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{self.source} has more than one column named {name!r}.")
        names = list(self.frame.columns)
        close = difflib.get_close_matches(name, names, 1)
        listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
        hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are: {listed}."
        raise InputError(f"{self.source} has no column {name!r}. {hint}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.frame.columns:
            names.setdefault(fold(name), []).append(name)
        return names

    def where(self, row: int, name: str) -> str:
        return f"{self.source}, {self.row_word} {self.frame.index[row]}, column {name!r}"

    def texts(self, name: str) -> tuple[Array, list[str]]:
        """A column's distinct cells as tidy text, and each row's place among them, or -1 if it is missing."""
        column = self.frame[name]
        if self.as_typed and not isinstance(column.dtype, pd.StringDtype):
            column = self.as_typed(name).loc[column.index]
        if column.dtype == object:  # It may hold lists.
            column = column.map(lambda cell: cell if isinstance(cell, Hashable) else str(cell))
        places, cells = pd.factorize(column)
        texts = [
            str(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split()) for cell in cells
        ]
        present = np.array([text not in MISSING for text in texts] + [False])
        return np.where(present, np.cumsum(present) - 1, -1)[places], [t for t in texts if t not in MISSING]

    def parse(self, name: str) -> tuple[Array, Array]:
        """A column as floats, with NaN where a cell is missing, and which rows hold something else."""
        column = self.frame[name]
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
            return values, np.isinf(values)
        places, cells = self.texts(name)
        texts = pd.Series(cells, dtype=str).str.replace("−", "-")
        readings = np.array([_numbers(texts, *marks) for marks in (".,", ",.")])
        read = np.isfinite(readings).sum(axis=1)
        differ = np.flatnonzero(readings[0] != readings[1])
        if read[0] == read[1] == len(cells) and len(differ):
            raise InputError(
                f"{self.where(int(np.argmax(places == differ[0])), name)}: {cells[differ[0]]!r} could be "
                f"{readings[0, differ[0]]:g} or {readings[1, differ[0]]:g}. Save it without thousands separators."
            )
        values = np.append(readings[read.argmax()], np.nan)[places]
        return values, (places >= 0) & ~np.isfinite(values)

    def numbers(self, name: str) -> Array:
        """A column that must hold numbers, with NaN where a cell is missing."""
        values, bad = self.parse(name)
        if bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"{self.where(row, name)}: {str(self.frame[name].iloc[row]).strip()!r} is not a finite number. "
                "Write it as a plain number, or leave the cell empty if the value is missing. Training can also "
                "declare it --missing, --drop-bad-rows, or --ignore the column."
            )
        return values


def _numbers(texts: pd.Series, point: str, group: str) -> Array:
    grouped = texts.str.fullmatch(_GROUPED.format(group=group, point=point))
    texts = texts.mask(grouped, texts.str.replace(rf"[^-+\d{point}]", "", regex=True))
    texts = texts.str.replace(group, "x").str.replace(point, ".")
    return texts.where(texts.str.fullmatch(NUMBER)).astype(float).to_numpy()
