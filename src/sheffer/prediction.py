"""Running a stored design on new rows."""

import csv
import io
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from sheffer.cells import Design, Port
from sheffer.cells.kinds import Array
from sheffer.data.columns import Column, real_values
from sheffer.data.reading import read_table
from sheffer.data.table import Table
from sheffer.errors import InputError
from sheffer.progress import log

_BLOCK_ROWS = 1 << 15  # small enough to stay in the processor's cache


def predictions(design: Design, source: Any, circuit: Callable[[Array], Array] | None) -> pd.DataFrame:
    """One column for each output. ``circuit`` maps input codes to output codes and `saturated`.

    Without it, the real graph answers. A classifier's scores are logits, and give a column of probabilities each.
    """
    table = read_table(source).with_missing({p.name: p.missing_values for p in design.inputs if p.missing_values})
    inputs = [input_values(table, port, clips=circuit is not None) for port in design.inputs]
    answers = np.empty((len(table.frame), len(design.outputs)))

    def answer(start: int) -> int:
        block = answers[start : start + _BLOCK_ROWS]
        rows = np.array([values[start : start + _BLOCK_ROWS] for values in inputs]).reshape(-1, len(block)).T
        if circuit is None:
            block[:] = design.real.evaluate(rows)
            return 0
        codes = circuit(design.encode(rows))
        block[:] = design.decode(codes)
        return int(codes[:, -1].sum())

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        if saturated := sum(threads.map(answer, range(0, len(answers), _BLOCK_ROWS))):
            log.warning(f"{saturated:,} row(s) raised `saturated`: they were clamped inside the circuit.")
    columns = {
        port.name: pd.Categorical.from_codes(values.astype(int), port.labels) if port.labels else values
        for port, values in zip(design.outputs, answers.T, strict=True)
    }
    if (labels := design.outputs[0].labels) and len(design.outputs) == len(labels) + 1:
        odds = np.exp(answers[:, 1:] - answers[:, 1:].max(axis=1, keepdims=True))
        columns |= {f"P({label})": own for label, own in zip(labels, odds.T / odds.sum(axis=1), strict=True)}
    return pd.DataFrame(columns, index=source.index if isinstance(source, pd.DataFrame) else None)


def input_values(table: Table, port: Port, *, clips: bool) -> Array:
    """A port's column, with a warning for all that the port cannot carry as it is."""
    values, unseen = real_values(table, Column(port.name, port.labels, port.missing_code is not None))
    if port.missing_code is None and np.isnan(values).any():
        where = table.where(int(np.isnan(values).argmax()), port.name)
        raise InputError(f"{where}: the value is missing, and this design was made with no gaps in that column.")
    if port.labels and unseen:
        taken = "missing" if port.missing_code is not None else repr(port.labels[0])
        log.warning(f"{unseen:,} value(s) of {port.name!r} are unseen categories, taken as {taken}.")
    if clips and (clipped := np.count_nonzero(port.clipped(values))):
        low, high = port.value_at(np.array(port.value_codes) + np.array([-0.5, 0.5]))
        log.warning(f"{clipped:,} value(s) of {port.name!r} are outside {low:.6g} to {high:.6g}, and were clipped.")
    return values


def csv_text(frame: pd.DataFrame) -> str:
    """The frame as CSV. A circuit has few distinct outputs, so each is formatted once."""
    columns = []
    for name in frame.columns:
        places, distinct = pd.factorize(frame[name], use_na_sentinel=False)
        cells = map(repr if frame[name].dtype.kind in "fb" else _text_cell, distinct.tolist())
        columns.append([_text_cell(name), *np.array(list(cells), object)[places]])
    return "\n".join(columns[0] if len(columns) == 1 else map(",".join, zip(*columns, strict=True))) + "\n"


def _text_cell(text: str) -> str:
    """A quoted cell. One that a spreadsheet would run as a formula starts with an apostrophe."""
    runs = re.match(r"[=@].|[-+].*[(|!]|[-+][\d.]+[-+*/^]", text)
    cell = io.StringIO()
    csv.writer(cell).writerow([f"'{text}" if runs else text])
    return cell.getvalue().removesuffix("\r\n")
