"""Reading a file that must not be too large."""

import re
from pathlib import Path

from sheffer.errors import InputError


def limited_bytes(path: str | Path, most_mb: int) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(most_mb * 10**6 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > most_mb * 10**6:
        raise InputError(f"{path} is larger than the limit of {most_mb} MB.")
    return content


def split_sheet(source: str | Path) -> tuple[str, str | None]:
    """A table's file, and the sheet that follows a # after a workbook's name."""
    book = re.fullmatch(r"(?is)(.*\.xls[xm])#(.+)", str(source))
    return (book[1], book[2]) if book else (str(source), None)
