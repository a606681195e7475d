"""The smallest change of one input that changes a classifier's answer."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from sheffer.cells import Design, Port, kinds
from sheffer.cells.kinds import Array

_MOST_CODES = 1 << 12
_ROWS_AT_ONCE = 1 << 14


def flips(design: Design, rows: Array) -> list[dict[str, Any] | None]:
    """Size is a share of the port's span. Another label, or a value for a missing one, counts as all of it."""
    codes, least = design.encode(rows), np.full(len(rows), np.inf)
    answers, best = design.integer.evaluate(codes)[:, 0], np.zeros((len(rows), 3), int)
    graph = replace(design.integer, outputs=design.integer.outputs[:1])
    tries = list(map(_tries, design.inputs, _readers(design)))
    owners = np.repeat(np.arange(len(tries)), list(map(len, tries)))
    tried = np.concatenate([*tries, []]).astype(int)
    step = max(_ROWS_AT_ONCE * 64 // max(len(tried), 1), 1)
    for start in range(0, len(rows) * bool(len(tried)), step):
        part = np.arange(start, min(start + step, len(rows)))
        sizes = np.hstack(
            [
                _sizes(port, own, rows[part, k], codes[part, k])
                for k, (port, own) in enumerate(zip(design.inputs, tries, strict=True))
            ]
        )
        order = sizes.argsort(axis=1, kind="stable")
        # The smallest changes go first, and a row that has flipped tries no more.
        waiting, done = np.arange(len(part)), 0
        while len(waiting) and done < len(tried):
            picks = order[waiting, done : done + max(min(_ROWS_AT_ONCE, 4_000_000 // len(tries)) // len(waiting), 1)]
            changed = np.repeat(codes[part[waiting]], picks.shape[1], axis=0)
            changed[np.arange(picks.size), owners[picks].ravel()] = tried[picks].ravel()
            results = graph.evaluate(changed).reshape(picks.shape)
            differs = results != answers[part[waiting], None]
            flipped, first = differs.any(axis=1), differs.argmax(axis=1)
            pick, own = picks[flipped, first[flipped]], waiting[flipped]
            least[part[own]] = sizes[own, pick]
            best[part[own]] = np.column_stack([owners[pick], tried[pick], results[flipped, first[flipped]]])
            waiting, done = waiting[~flipped], done + picks.shape[1]
    words = cache(partial(_change, design))
    return [
        words(number, code, answer, bool(code > own[number])) | {"size": size} if size < np.inf else None
        for (number, code, answer), own, size in zip(best.tolist(), codes, least.tolist(), strict=True)
    ]


def _readers(design: Design) -> list[list[kinds.Cell]]:
    """The cells that read each input."""
    cells, found = design.integer.cells, [list[kinds.Cell]() for _ in design.inputs]
    for cell in cells:
        for source in cell.sources:
            if isinstance(read := cells[source], kinds.Input):
                found[read.port].append(cell)
    return found


def _tries(port: Port, readers: list[kinds.Cell]) -> Array:
    """The codes on both sides of every place where something that reads an input can change."""
    low, high = port.value_codes
    if port.labels:
        return np.arange(high + 1)
    edges = {low + 1, *(int(cell.threshold) for cell in readers if isinstance(cell, kinds.Compare))}
    if drops := [getattr(cell, "low", 0) * isinstance(cell, kinds.Slice) for cell in readers if cell.kind != "compare"]:
        pitch = max(1 << min(drops), (1 << port.bits) // _MOST_CODES)
        edges |= set(range(port.code_range[0], high + 1, pitch))
    return np.unique(np.clip([[edge - 1, edge] for edge in edges], low, high))


def _sizes(port: Port, tries: Array, values: Array, codes: Array) -> Array:
    """[row, try]: the distance from a value to the near edge of each code."""
    if port.labels:
        return np.ones((len(codes), len(tries)))
    edges = port.value_at(tries + np.where(tries > codes[:, None], -0.5, 0.5))
    span = np.ptp(port.value_at(np.array(port.code_range) + np.array([-0.5, 0.5])))
    return np.where((codes == port.missing_code)[:, None], 1.0, np.abs(edges - values[:, None]) / span)


def _change(design: Design, number: int, code: int, answer: int, rising: bool) -> dict[str, Any]:
    """``to`` is a value that does it, and ``edge`` the threshold that it passes."""
    port = design.inputs[number]
    change: dict[str, Any] = {"input": port.name, "answer": (design.outputs[0].labels or ())[answer]}
    if port.labels:
        return change | {"to": port.labels[code]}
    edge = {"relation": ">=" if rising else "<", "edge": port.edge(code + (not rising))}
    return change | {"to": port.typical(code)} | (edge if not rising or code > port.value_codes[0] else {})
