"""Running a stored design on new rows."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, Literal

import numpy as np
import pandas as pd

from sheffer.cells import Design, Port
from sheffer.cells.kinds import Array
from sheffer.cells.ports import with_gaps
from sheffer.data.columns import Column, real_values
from sheffer.data.reading import read_table
from sheffer.data.table import Table
from sheffer.errors import InputError
from sheffer.progress import log
from sheffer.threads import in_parallel

_BLOCK_ROWS = 1 << 16  # small enough to stay in the processor's cache
_INTERPRETED_WORK = 20_000_000  # rows times cells. Below it, NumPy is done before Numba has loaded.
_PLAIN_TYPES = (np.float64, np.float32, np.int64, np.int32, np.int16, np.uint8)

type Engine = Callable[[Array], Array]
type Answers = Callable[[slice], tuple[Sequence[Array], int]]
"""For some rows: each output's values, or a label's codes; and how many raised `saturated`."""


def predictions(design: Design, source: Any, engine: Literal["float", "integer"] | Engine) -> pd.DataFrame:
    """One column for each output. An ``engine`` that is a function maps input codes to output codes and `saturated`.

    A classifier's scores are logits, and give a column of probabilities each.
    """
    table = read_table(source).with_missing({p.name: p.missing_values for p in design.inputs if p.missing_values})
    count, clipped = len(table.frame), np.zeros(len(design.inputs), int)
    if engine == "integer" and count * (len(design.integer.cells) + 10) >= _INTERPRETED_WORK:
        answers = _interpreted(design, table, clipped)
    else:
        answers = _evaluated(design, table, design.circuit.evaluate if engine == "integer" else engine)
    found = [np.empty(count, np.int32 if port.labels else float) for port in design.outputs]

    def answer(start: int) -> int:
        outputs, saturated = answers(rows := slice(start, min(start + _BLOCK_ROWS, count)))
        for column, values in zip(found, outputs, strict=True):
            column[rows] = values
        return saturated

    saturated = sum(in_parallel(answer, range(0, count, _BLOCK_ROWS)))
    for port, own in zip(design.inputs, clipped.tolist(), strict=True):
        _warn_of_clipping(port, own)
    if saturated:
        log.warning(f"{saturated:,} row(s) raised `saturated`: they were clamped inside the circuit.")
    columns = {
        port.name: pd.Categorical.from_codes(values, port.labels) if port.labels else values
        for port, values in zip(design.outputs, found, strict=True)
    }
    if (labels := design.outputs[0].labels) and len(design.outputs) == len(labels) + 1:
        odds = np.exp(np.array(found[1:]) - np.max(found[1:], axis=0))
        columns |= {f"P({label})": own for label, own in zip(labels, odds / odds.sum(axis=0), strict=True)}
    return pd.DataFrame(columns, index=source.index if isinstance(source, pd.DataFrame) else None, copy=False)


def _evaluated(design: Design, table: Table, engine: Literal["float"] | Engine) -> Answers:
    inputs = [input_values(table, port, clips=engine != "float") for port in design.inputs]

    def answers(rows: slice) -> tuple[Sequence[Array], int]:
        values = np.array([own[rows] for own in inputs]).reshape(-1, rows.stop - rows.start).T
        if engine == "float":
            return list(design.real.evaluate(values).T), 0
        return _decoded(design, engine(design.encode(values)).T)

    return answers


def _interpreted(design: Design, table: Table, clipped: Array) -> Answers:
    """Plain columns of numbers are checked as they are encoded. What is clipped in those is added to ``clipped``."""
    from sheffer.interpreter import Interpreter, encode_into

    interpreter, lock = Interpreter(design), Lock()
    columns = [table.frame[table.find(port.name)] for port in design.inputs]
    are_plain = [
        port.is_linear and port.missing_code is None and port.bits < 32 and column.dtype in _PLAIN_TYPES
        for port, column in zip(design.inputs, columns, strict=True)
    ]
    inputs = [
        column.to_numpy() if is_plain else input_values(table, port, clips=True)
        for port, column, is_plain in zip(design.inputs, columns, are_plain, strict=True)
    ]

    def answers(rows: slice) -> tuple[Sequence[Array], int]:
        codes, counts = np.empty((len(inputs), rows.stop - rows.start), interpreter.kind), np.zeros_like(clipped)
        for place, (port, values) in enumerate(zip(design.inputs, inputs, strict=True)):
            if not are_plain[place]:
                codes[place] = port.encode(with_gaps(port, values[rows]))
                continue
            counts[place], odd = encode_into(codes[place], port, values[rows])
            if odd:
                input_values(table, port, clips=False)  # It refuses the value, and names its place.
        with lock:
            clipped[:] += counts
        return _decoded(design, interpreter(codes))

    return answers


def _decoded(design: Design, codes: Array) -> tuple[Sequence[Array], int]:
    outputs = [own if port.labels else port.decode(own) for port, own in zip(design.outputs, codes, strict=False)]
    return outputs, int(np.count_nonzero(codes[-1]))


def input_values(table: Table, port: Port, *, clips: bool) -> Array:
    """A port's column, with a warning for all that the port cannot carry as it is."""
    values, unseen = real_values(table, Column(port.name, port.labels, port.missing_code is not None))
    if port.missing_code is None and np.isnan(values).any():
        where = table.where(int(np.isnan(values).argmax()), port.name)
        raise InputError(f"{where}: the value is missing, and this design was made with no gaps in that column.")
    if port.labels and unseen:
        taken = "missing" if port.missing_code is not None else repr(port.labels[0])
        log.warning(f"{unseen:,} value(s) of {port.name!r} are unseen categories, taken as {taken}.")
    if clips:
        _warn_of_clipping(port, int(np.count_nonzero(port.clipped(values))))
    return values


def _warn_of_clipping(port: Port, count: int) -> None:
    if count:
        low, high = port.span
        log.warning(f"{count:,} value(s) of {port.name!r} are outside {low:.6g} to {high:.6g}, and were clipped.")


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
