"""Running a stored design on new rows."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.data.columns import Column, real_rows
from sheffer.data.reading import read_table
from sheffer.errors import InputError
from sheffer.progress import log


def predictions(design: Design, source: Any, circuit: Callable[[Array], Array] | None) -> pd.DataFrame:
    """One column for each output. ``circuit`` maps input codes to output codes and `saturated`.

    Without it, the real graph answers.
    """
    table = read_table(source)
    rows, unseen = real_rows(table, [Column(p.name, p.labels, p.missing_code is not None) for p in design.inputs])
    for port, values, strangers in zip(design.inputs, rows.T, unseen.T, strict=True):
        if port.missing_code is None and np.isnan(values).any():
            where = table.where(int(np.isnan(values).argmax()), port.name)
            raise InputError(f"{where}: the value is missing, and this design was made with no gaps in that column.")
        if port.labels and strangers.any():
            taken = "missing" if port.missing_code is not None else repr(port.labels[0])
            log.warning(f"{strangers.sum():,} value(s) of {port.name!r} are unseen categories, taken as {taken}.")
        if circuit and (clipped := np.count_nonzero(port.clipped(values))):
            low, high = port.value_at(np.array(port.value_codes) + np.array([-0.5, 0.5]))
            log.warning(f"{clipped:,} value(s) of {port.name!r} are outside {low:.6g} to {high:.6g}, and were clipped.")
    if circuit is None:
        answers = design.real.evaluate(rows)
    else:
        codes = circuit(design.encode(rows))
        answers = design.decode(codes)
        if saturated := np.count_nonzero(codes[:, -1]):
            log.warning(f"{saturated:,} row(s) raised `saturated`: they were clamped inside the circuit.")
    columns = {
        port.name: pd.Categorical.from_codes(values.astype(int), port.labels) if port.labels else values
        for port, values in zip(design.outputs, answers.T, strict=True)
    }
    return pd.DataFrame(columns, index=source.index if isinstance(source, pd.DataFrame) else None)


def csv_text(frame: pd.DataFrame) -> str:
    """The frame as CSV. A circuit has few distinct outputs, so each is formatted once."""
    columns = []
    for name in frame.columns:
        places, distinct = pd.factorize(frame[name], use_na_sentinel=False)
        cells = map(repr if frame[name].dtype.kind == "f" else _text_cell, distinct.tolist())
        columns.append([_text_cell(name), *np.array(list(cells), object)[places]])
    return "\n".join(columns[0] if len(columns) == 1 else map(",".join, zip(*columns, strict=True))) + "\n"


def _text_cell(text: str) -> str:
    """A quoted cell. One that a spreadsheet would run as a formula starts with an apostrophe."""
    runs = re.match(r"[=@].|[-+].*[(|!]|[-+][\d.]+[-+*/^]", text)
    cell = io.StringIO()
    csv.writer(cell).writerow([f"'{text}" if runs else text])
    return cell.getvalue().removesuffix("\r\n")
