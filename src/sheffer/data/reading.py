"""Reading a table as people save it: any usual separator, decimal commas, titles, empty rows, stray spaces."""

import csv
import difflib
import gzip
import io
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sheffer.cells.kinds import Array
from sheffer.errors import InputError

MISSING = ("", "?", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NULL", "null")
_SEPARATORS = "\t;|,"
_HEAD_LINES = 200
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{group} \u00a0\u202f']\d{{3}})+(?:[{point}]\d*)?"


def fold(text: str) -> str:
    """What is left of a name or label when letter case and stray spaces do not count."""
    return " ".join(text.split()).casefold()


@dataclass(frozen=True)
class Table:
    """Named columns. The frame's index is each row's line in the file, or its place in a DataFrame."""

    frame: pd.DataFrame
    source: str
    row_word: str = "line"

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
        places, cells = pd.factorize(self.frame[name])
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
        differ = np.flatnonzero(readings[0] != readings[1]) if read[0] == read[1] == len(cells) else []
        if len(differ):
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
                "Correct it, or leave the cell empty if the value is missing."
            )
        return values


def _numbers(texts: pd.Series, point: str, group: str) -> Array:
    grouped = texts.str.fullmatch(_GROUPED.format(group=group, point=point))
    texts = texts.mask(grouped, texts.str.replace(rf"[^-+\d{point}]", "", regex=True))
    texts = texts.str.replace(group, "x").str.replace(point, ".")
    return texts.where(texts.str.fullmatch(_NUMBER)).astype(float).to_numpy()


def read_table(source: Any) -> Table:
    """A table from a CSV file, which may be gzipped, or from a pandas DataFrame."""
    if isinstance(source, pd.DataFrame):
        frame = source.set_axis([str(name) for name in source.columns], axis=1).reset_index(drop=True)
        return _checked(Table(frame, "The DataFrame", "row"))
    if not isinstance(source, str | Path):
        raise InputError(f"A table is the path of a CSV file or a pandas DataFrame, not a {type(source).__name__}.")
    try:
        with (gzip.open if str(source).lower().endswith(".gz") else open)(source, "rt", encoding="utf-8-sig") as file:
            text = file.read()
        if "\0" in text:
            raise UnicodeError
        return _checked(Table(_parse_csv(text, str(source)), str(source)))
    except UnicodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{source} is not a well-formed table: {str(error).split('error: ')[-1].strip()}.") from error


def _checked(table: Table) -> Table:
    if repeated := [name for name, count in Counter(table.frame.columns).items() if count > 1]:
        raise InputError(f"{table.source} has more than one column named {repeated[0]!r}.")
    return table


def _parse_csv(text: str, source: str) -> pd.DataFrame:
    lines = list(islice(io.StringIO(text), _HEAD_LINES))
    separator, header_line, header = max((_layout(lines, mark) for mark in _SEPARATORS), key=lambda pair: pair[0])[1]
    if not header:
        raise InputError(f"{source} is empty.")
    names = [" ".join(cell.split()) or f"(column {place + 1})" for place, cell in enumerate(header)]
    body = "".join(lines[header_line:])
    decimal_comma = separator != "," and re.search(r"\d,(\d{1,2}|\d{4,})\b|\b0,\d", body)
    # One spare column shows rows that are too long, and lets rows end in a separator.
    frame = pd.read_csv(
        io.BytesIO(text.split("\n", header_line)[-1].encode() if text.count("\n") >= header_line else b""),
        sep=separator,
        header=None,
        names=range(len(names) + 1),
        decimal="," if decimal_comma else ".",
        na_values=MISSING,
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    if not isinstance(frame.index, pd.RangeIndex):
        raise InputError(f"{source}, line {header_line + 1}: more than the header's {len(names)} cells.")
    frame.index += header_line + 1
    if (spare := frame.pop(len(names))).notna().any():
        raise InputError(f"{source}, line {spare.first_valid_index()}: more than the header's {len(names)} cells.")
    frame.columns = names
    _refuse_short_rows(frame, text, separator, source)
    frame = frame.drop(
        columns=[n for n, cell in zip(names, header, strict=True) if not cell.strip() and frame[n].isna().all()]
    )
    return frame[frame.notna().any(axis=1) | _rows_of_gaps(frame, text, separator)]


def _layout(lines: list[str], separator: str) -> tuple[tuple[float, ...], tuple[str, int, list[str]]]:
    """How well a separator fits the top of a file; and with it, the header's last line and its cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    if not rows:
        return (0,), (separator, 0, [])
    width, count = max(Counter(len(row) for _, row in rows).items(), key=lambda item: (item[1], item[0]))
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    # A title fills few cells. A header fills nearly all, though an index column may have no name.
    enough = max(min(max(filled), width) - 1, 1) if width < 4 else max(filled) * 0.6
    starts = [place for place, (_, row) in enumerate(rows) if len(row) >= width - 1 and filled[place] >= enough]
    line, header = rows[starts[0] if starts else 0]
    if width in (2, 3) and len(starts) > 1 and filled[starts[0]] == 1 and header[0].strip() and max(filled) > 1:
        line, header = rows[next(place for place in starts if filled[place] > 1)]
    named = not any(re.fullmatch(_NUMBER, cell.strip()) for cell in header)
    return (width > 1 and len(header) > 1 and count > 0.5 * len(rows), named, count), (
        separator,
        line,
        header,
    )


def _cells_of_lines(text: str, numbers: Array, separator: str) -> list[list[str]]:
    lines = text.split("\n") if len(numbers) else []
    return [next(csv.reader([lines[number - 1]], delimiter=separator), []) for number in numbers]


def _refuse_short_rows(frame: pd.DataFrame, text: str, separator: str, source: str) -> None:
    """pandas pads a short row with gaps, although its cells may have slipped into the wrong columns."""
    suspects = frame.index[frame.iloc[:, -1].isna() & frame.notna().any(axis=1)].to_numpy()
    if len(suspects) and len(frame) + frame.index[0] - 1 < len(text.removesuffix("\n").split("\n")):
        return  # Some cell spans lines, so rows cannot be matched to them.
    named = sum(not name.startswith("(column ") or frame[name].notna().any() for name in dict.fromkeys(frame))
    for number, cells in zip(suspects, _cells_of_lines(text, suspects, separator), strict=True):
        if len(cells) < named:
            raise InputError(f"{source}, line {number}: {len(cells)} cells, where the header has {named}.")


def _rows_of_gaps(frame: pd.DataFrame, text: str, separator: str) -> Array:
    """Rows such as ``NA,NA``, which are not empty lines and so keep their place in a prediction."""
    gaps = frame.isna().all(axis=1).to_numpy().copy()
    gaps[gaps] = [
        bool("".join(cells).strip()) for cells in _cells_of_lines(text, frame.index[gaps].to_numpy(), separator)
    ]
    return gaps
