"""Reading a table as people save it: any usual separator, decimal commas, titles, empty rows, stray spaces."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from sheffer.data.table import MISSING, NUMBER, Table
from sheffer.errors import InputError

_SEPARATORS = "\t;|,"
_HEAD_LINES = 200
_COMMA_THAT_CANNOT_GROUP = r"\d,(\d{1,2}|\d{4,})\b|\b0,\d"


def read_table(source: Any) -> Table:
    """A table from a CSV file, which may be gzipped, or from a pandas DataFrame."""
    if isinstance(source, pd.DataFrame):
        names = _distinct([str(name) for name in source.columns], "The DataFrame")
        return Table(source.set_axis(names, axis=1).reset_index(drop=True), "The DataFrame", "row")
    if not isinstance(source, str | Path):
        raise InputError(f"A table is the path of a CSV file or a pandas DataFrame, not a {type(source).__name__}.")
    try:
        with (gzip.open if str(source).lower().endswith(".gz") else open)(source, "rb") as file:
            content = file.read()
        if b"\0" in content:
            raise UnicodeError
        return _parse_csv(content, str(source))
    except UnicodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{source} is not a well-formed table: {str(error).split('error: ')[-1].strip()}.") from error


def _distinct(names: list[str], source: str) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}.")
    return names


@dataclass(frozen=True, order=True)
class _Layout:
    """The top of a file, as one separator reads it. Layouts that fit better sort later."""

    fit: tuple[bool, bool, int]
    separator: str
    header_line: int
    header: list[str]


def _layout(lines: list[str], separator: str) -> _Layout:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader if "".join(row).strip()]
    if not rows:
        return _Layout((False, False, 0), separator, 0, [])
    width, count = max(Counter(len(row) for _, row in rows).items(), key=lambda item: item[::-1])
    used = [sum(map(bool, row[1:])) + 1 for _, row in rows]  # an index column may have no name
    # A title is shorter than the rows, or is padded to their width with empty cells.
    widest = min(max(used), width)
    tops = (top for top, filled in zip(rows, used, strict=True) if len(top[1]) >= widest and 2 * filled > widest)
    line, header = next(tops)
    splits = min(width, len(header)) > 1 and 2 * count >= len(rows)
    named = not any(re.fullmatch(NUMBER, cell) for cell in header)
    return _Layout((splits and named, splits, count), separator, line, header)


def _text(content: bytes, skipped_lines: int = 0) -> TextIO:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    for _ in range(skipped_lines):
        text.readline()
    return text


def _parse_csv(content: bytes, source: str) -> Table:
    lines = list(islice(_text(content), _HEAD_LINES))
    layouts = [_layout(lines, separator) for separator in _SEPARATORS]
    # A file of one column has no separator, so its commas are decimal ones.
    layout = max(layouts) if max(layouts).fit[1] else layouts[0]
    if not layout.header:
        raise InputError(f"{source} is empty.")
    names = _distinct([cell or f"(column {place + 1})" for place, cell in enumerate(layout.header)], source)
    sample = "".join(lines[layout.header_line :])
    decimal_comma = layout.separator != "," and re.search(_COMMA_THAT_CANNOT_GROUP, sample)

    def read(dtype: dict[int, type] | None = None) -> pd.DataFrame:
        # A column of mixed types is read again as text, and a long row shows in the one spare column.
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                _text(content, layout.header_line),
                sep=layout.separator,
                names=range(len(names) + 1),
                index_col=False,
                dtype=dtype,
                decimal="," if decimal_comma else ".",
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
        return frame.set_axis(range(layout.header_line + 1, layout.header_line + 1 + len(frame)))

    try:
        frame = read()
    except pd.errors.ParserError:
        _filled_rows(content, layout, source)
        raise
    last = max(place for place, cell in enumerate(layout.header) if cell)
    if frame[last].isna().any() or frame[len(names)].notna().any():
        frame = frame[_filled_rows(content, layout, source)]
    kept = [place for place, cell in enumerate(layout.header) if cell or frame[place].notna().any()]
    as_typed = cache(lambda name: read({names.index(name): str})[names.index(name)])
    return Table(frame[kept].set_axis([names[place] for place in kept], axis=1), source, "line", as_typed)


def _filled_rows(content: bytes, layout: _Layout, source: str) -> list[bool]:
    """Which rows are not empty. pandas pads a short row with gaps, though its cells may have slipped, so look."""
    most, least = len(layout.header), max(place + 1 for place, cell in enumerate(layout.header) if cell)
    reader = csv.reader(_text(content, layout.header_line), delimiter=layout.separator, skipinitialspace=True)
    filled = []
    for row in reader:
        filled.append(bool("".join(row).strip()))
        if len(row) > most + 1 or (filled[-1] and (len(row) < least or "".join(row[most:]).strip())):
            line = layout.header_line + reader.line_num
            raise InputError(f"{source}, line {line}: {len(row)} cells, where the header has {most}.")
    return filled
