"""A table from a file of any usual kind, or from a DataFrame. One that is too large is refused before it is loaded."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from sheffer.data.delimited import distinct, parse_csv
from sheffer.data.table import Table, check_size, fold
from sheffer.errors import InputError
from sheffer.files import split_sheet

_MOST_BYTES, _LONGEST_LINE = 2_000_000_000, 1 << 22
_MOST_SHEET_BYTES, _MOST_SHEET_CELLS = 500_000_000, 20_000_000


def read_table(source: Any, drop_bad_rows: bool | None = None) -> Table:
    """``drop_bad_rows`` is None for a command that has no such option."""
    if isinstance(source, pd.DataFrame):
        return _of_frame(source, "The DataFrame")
    if not isinstance(source, str | Path):
        raise InputError(f"A table is the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    try:
        if (book := split_sheet(source))[0].lower().endswith((".xlsx", ".xlsm")):
            return replace(parse_csv(_sheet(*book), str(source), drop_bad_rows), row_word="row")
        if Path(source).suffix.lower() in (".parquet", ".pq"):
            return _of_frame(_parquet(source), str(source))
        return parse_csv(_text_file(source), str(source), drop_bad_rows)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{source} is not a well-formed table: {str(error).split('error: ')[-1].strip()}.") from error


def _of_frame(frame: pd.DataFrame, source: str) -> Table:
    check_size(source, *frame.shape)
    names = distinct([str(name) for name in frame.columns], source)
    return Table(frame.set_axis(names, axis=1).reset_index(drop=True), source, "row")


def _text_file(source: str | Path) -> bytes:
    """A first pass keeps nothing, so that a file over the limits is refused without filling the memory."""
    opened: Callable[[], Any] = partial(gzip.open if str(source).lower().endswith(".gz") else open, source, "rb")
    if Path(source).is_file():  # A pipe can be read only once.
        with opened() as file:
            size = lines = 0
            while block := file.read(_LONGEST_LINE):
                size, lines = size + len(block), lines + (ends := block.count(b"\n") or block.count(b"\r"))
                check_size(source, lines - 1, 1)
                if size > _MOST_BYTES or (not ends and len(block) == _LONGEST_LINE):
                    raise InputError(
                        f"{source} is over the limit of 2 GB of text, or of 4 MB on a line. Take a sample."
                    )
    with opened() as file:
        return bytes(file.read())


def _sheet(path: str, wanted: str | None) -> bytes:
    """As CSV, so that its titles and empty rows are read as any others are."""
    from python_calamine import CalamineError

    _check_book(path)
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            sheets = _filled_sheets(book, wanted)
    except (CalamineError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from error
    chosen = [name for name in sheets if wanted is None or fold(name) == fold(wanted)]
    if len(chosen) != 1 and sheets:
        names = list(sheets)
        raise InputError(f"{path} has the sheets {', '.join(map(repr, names))}. Name one, as in {path}#{names[0]}.")
    return sheets[chosen[0]].to_csv(header=False, index=False, sep="\t").encode() if chosen else b""


def _filled_sheets(book: pd.ExcelFile, wanted: str | None) -> dict[str, pd.DataFrame]:
    """Only the ``wanted`` one, if it is there and holds something."""

    def filled(names: list[str]) -> dict[str, pd.DataFrame]:
        sheets = {name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False) for name in names}
        return {name: cells for name, cells in sheets.items() if not cells.empty}

    named = filled([name for name in book.sheet_names if wanted and fold(name) == fold(wanted)])
    return named if len(named) == 1 else filled(book.sheet_names)


def _check_book(path: str) -> None:
    """The reader fills the whole rectangle of a sheet, so one stray cell could take all the memory."""
    with zipfile.ZipFile(path) as book:
        if sum(part.file_size for part in book.infolist()) > _MOST_SHEET_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of 500 MB. Save the sheet as CSV.")
        for name in (own for own in book.namelist() if "worksheets/" in own):
            rows = columns = 0
            for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', book.read(name)):
                rows, columns = int(cell[2]), max(columns, _column_number(cell[1]))
            if rows * columns > _MOST_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {path} spans {rows:,} rows and {columns:,} columns, and the limit is "
                    f"{_MOST_SHEET_CELLS:,} cells. Clear any stray cells, or save it as CSV."
                )


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _parquet(source: str | Path) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        with open(source, "rb") as content:
            file = parquet.ParquetFile(content)
            check_size(source, file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas()
    except (ArrowException, ValueError) as error:
        raise InputError(f"Cannot read {source} as Parquet: {str(error).rstrip('.')}.") from error
    named = [name for name in frame.index.names if name and name not in frame]
    return frame.reset_index(named) if named else frame
