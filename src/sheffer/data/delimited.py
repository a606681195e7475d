"""CSV as people save it: any usual separator, decimal commas, titles, empty rows, stray spaces."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import TextIO

import pandas as pd

from sheffer.data.table import MISSING, NUMBER, Table, check_size, fold, some_of
from sheffer.errors import InputError

_SEPARATORS = "\t;|,"
_HEAD_LINES = 200
_COMMA_THAT_CANNOT_GROUP = r"\d,(\d{1,2}|\d{4,})\b|\b0,\d"


def distinct(names: list[str], source: str) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}.")
    return names


@dataclass(frozen=True, order=True)
class _Layout:
    """The top of a file, as one separator reads it. Layouts that fit better sort later."""

    splits_with_names: bool
    splits: bool
    even_rows: int
    """How many have the commonest width."""
    separator: str
    header_line: int
    header: list[str]

    @property
    def named_width(self) -> int:
        """Up to the last column that has a name."""
        return max(place + 1 for place, cell in enumerate(self.header) if cell)


def _layout(lines: list[str], separator: str) -> _Layout:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader if "".join(row).strip()]
    if not rows:
        return _Layout(False, False, 0, separator, 0, [])
    width, count = max(Counter(len(row) for _, row in rows).items(), key=lambda item: item[::-1])
    used = [sum(map(bool, row[1:])) + 1 for _, row in rows]  # an index column may have no name
    # A title is shorter than the rows, or is padded to their width with empty cells.
    widest = min(max(used), width)
    tops = (top for top, filled in zip(rows, used, strict=True) if len(top[1]) >= widest and 2 * filled > widest)
    line, header = next(tops)
    splits = min(width, len(header)) > 1 and 2 * count >= len(rows)
    named = not any(re.fullmatch(NUMBER, cell) for cell in header)
    return _Layout(splits and named, splits, count, separator, line, header)


def _text(content: bytes, skipped_lines: int = 0) -> TextIO:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    for _ in range(skipped_lines):
        text.readline()
    return text


def _check_text(content: bytes, source: str) -> None:
    try:
        bad = content.find(b"\0") if content.isascii() or content.decode() else -1
    except UnicodeDecodeError as error:
        bad = error.start
    if bad >= 0:
        line = content.count(b"\n", 0, bad) + 1
        raise InputError(f"{source}, line {line}: this is not UTF-8 text. Save it as CSV in UTF-8, or as .xlsx.")


def _best_layout(head: list[str]) -> _Layout:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 22))  # Under a wrong separator, a whole line is one cell.
    layouts = [_layout(head, separator) for separator in _SEPARATORS]
    # A file of one column has no separator, so its commas are decimal ones.
    return max(layouts) if max(layouts).splits else layouts[0]


def parse_csv(content: bytes, source: str, drop_bad_rows: bool | None) -> Table:
    _check_text(content, source)
    head = list(islice(_text(content), _HEAD_LINES))
    layout = _best_layout(head)
    if not layout.header:
        raise InputError(f"{source} is empty.")
    check_size(source, content.count(b"\n") - layout.header_line, len(layout.header))
    names = distinct([cell or f"(column {place + 1})" for place, cell in enumerate(layout.header)], source)
    read = partial(_read, content, layout, _decimal_mark(layout, head))
    try:
        frame = read()
    except pd.errors.ParserError:
        if not (survey := _survey(content, layout, source, drop_bad_rows)).skipped:
            raise
        return _without_skipped(content, source, survey)
    lines: Sequence[int] = range(layout.header_line + 1, layout.header_line + 1 + len(frame))
    if not _is_plain(content, layout, frame):
        if (survey := _survey(content, layout, source, drop_bad_rows)).skipped:
            return _without_skipped(content, source, survey)
        if len(lines := survey.lines) != len(frame):
            raise InputError(f"{source} is not a well-formed table: its quotes do not pair up.")
    frame = _by_line(frame, lines)

    @cache
    def as_typed(name: str) -> pd.Series:
        place = names.index(name)
        return _by_line(read({place: str}), lines)[place]

    kept = [place for place, cell in enumerate(layout.header) if cell or frame[place].notna().any()]
    return Table(frame[kept].set_axis([names[place] for place in kept], axis=1), source, "line", as_typed)


def _decimal_mark(layout: _Layout, head: list[str]) -> str:
    sample = "".join(head[layout.header_line :])
    return "," if layout.separator != "," and re.search(_COMMA_THAT_CANNOT_GROUP, sample) else "."


def _read(content: bytes, layout: _Layout, decimal: str, dtype: dict[int, type] | None = None) -> pd.DataFrame:
    """Columns go by their places. There is one spare, in which a long row shows."""
    with warnings.catch_warnings(action="ignore"):  # A column of mixed types is read again as text.
        return pd.read_csv(
            _text(content, layout.header_line),
            sep=layout.separator,
            names=range(len(layout.header) + 1),
            index_col=False,
            dtype=dtype,
            decimal=decimal,
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )


def _is_plain(content: bytes, layout: _Layout, frame: pd.DataFrame) -> bool:
    """Whether each line is surely one whole row, which spares the slow survey."""
    last = layout.named_width - 1
    ends, spare = frame[last], frame[len(layout.header)]
    repeats_header = ends.dtype.kind == "O" and fold(layout.header[last]) in map(fold, map(str, ends.unique()))
    if repeats_header or ends.isna().any() or spare.notna().any():
        return False
    # A quoted cell may hold several lines.
    return b'"' not in content or content.count(b"\n") + (content[-1:] != b"\n") <= layout.header_line + len(frame)


def _by_line(frame: pd.DataFrame, lines: Sequence[int]) -> pd.DataFrame:
    """Without the empty rows, whose line is 0."""
    frame = frame.set_axis(lines)
    return frame[frame.index > 0] if 0 in lines else frame


def _without_skipped(content: bytes, source: str, survey: _Survey) -> Table:
    """Skipped lines are left empty, so that the others keep their numbers."""
    cleaned = "".join("\n" if k in survey.skipped else line for k, line in enumerate(_text(content), 1))
    return replace(parse_csv(cleaned.encode(), source, None), notes=survey.notes)


@dataclass(frozen=True)
class _Survey:
    lines: list[int]
    """Where each row starts, or 0 for an empty one."""
    skipped: set[int]
    notes: tuple[str, ...]


def _survey(content: bytes, layout: _Layout, source: str, drop_bad_rows: bool | None) -> _Survey:
    """pandas pads a short row with gaps, though its cells may have slipped, so look at each."""
    most, least = len(layout.header), layout.named_width
    reader = csv.reader(_text(content, layout.header_line), delimiter=layout.separator, skipinitialspace=True)
    header, first = list(map(fold, layout.header[:least])), layout.header_line + 1
    lines, skipped, titles, headings, bad = [], set[int](), list[range](), list[range](), dict[range, int]()
    for row in reader:
        span, first = range(first, layout.header_line + reader.line_num + 1), layout.header_line + reader.line_num + 1
        lines.append(span.start * bool("".join(row).strip()))
        if not lines[-1]:
            skipped.update(span if len(row) > most + 1 else ())
        elif len(row) >= least and fold(row[least - 1]) == header[-1] and list(map(fold, row[:least])) == header:
            headings, titles = [*headings, *titles, span], []
        else:
            is_title = most > 1 and not "".join(row[1:]).strip() and not re.fullmatch(NUMBER, row[0].strip())
            titles = [*titles[-2:], span] if is_title else []
            if not least <= len(row) <= most + 1 or "".join(row[most:]).strip():
                bad[span] = len(row)
    bad = {span: cells for span, cells in bad.items() if span not in headings}
    if bad and not drop_bad_rows:
        span, cells = next(iter(bad.items()))
        raise InputError(
            f"{source}, line {span.start}: {cells} cells, where the header has {most}."
            + f" {len(bad) - 1:,} more row(s) are like it." * (len(bad) > 1)
            + " Mend it, or leave such rows out with --drop-bad-rows." * (drop_bad_rows is not None)
        )
    notes = [
        f"Left out {len(spans):,} line(s) of {source}, for {fault}: {some_of([span.start for span in spans])}."
        for fault, spans in (
            ("repeating the header or being its title", headings),
            ("having too few or many cells", bad),
        )
        if spans
    ]
    return _Survey(lines, skipped.union(*headings, *bad), tuple(notes))
