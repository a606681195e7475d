"""The range that a wire is built for, and the part of it that can change an output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sheffer.cells import Graph, kinds
from sheffer.cells.intervals import LARGEST, TooWideError, extreme
from sheffer.cells.kinds import Array

Span = tuple[float, float]
EVERYTHING = -math.inf, math.inf
_BOTTOMLESS, _SETTLED = 300, 20  # a logarithm that stands for that of zero, and one whose exp is as good as zero


@dataclass(frozen=True)
class Reach:
    """With ``held``, some inputs take the wire out of ``low..high``, where it saturates. It never leaves ``span``."""

    low: float
    high: float
    held: bool = False
    span: Span = EVERYTHING


def widest(low: float, high: float) -> Span:
    """An end that is undefined, as infinity less infinity is, could be anything."""
    return -math.inf if math.isnan(low) else float(low), math.inf if math.isnan(high) else float(high)


def reach_of(graph: Graph, place: int, values: Array, bounds: Span, box: Array, *, observed: bool) -> Reach:
    """Tighten a real cell's ``bounds``, given its ``values`` on sample rows.

    With ``observed``, the rows are measurements that cover only part of the inputs' box, and a wire whose range
    over the box is far wider than over the rows saturates.
    """
    # A logarithm that has a floor stands for one that has no end.
    floored = any(getattr(graph.cells[source], "floor", None) for source in graph.cells[place].sources)
    (low, high), seen = bounds, values[np.abs(values) < (_BOTTOMLESS if floored else math.inf)]
    seen = seen if len(seen) else np.zeros(1)
    least, most = float(seen.min()), float(seen.max())
    if max(-least, most) > LARGEST:
        raise TooWideError(f"a value inside the circuit passes {LARGEST:g}")
    if not observed and not high - low <= 1.2 * (most - least):
        low = max(low, extreme(graph, place, box, largest=False, zero_matters=True).bound)
        high = min(high, extreme(graph, place, box, largest=True, zero_matters=True).bound)
    span, held = (low, high), not high - low <= (4 if observed else 8 if floored else 1e4) * (most - least)
    room = max((most - least) / 2, _SETTLED * floored) if held else math.inf
    low, high = max(min(low, least), least - room), min(max(high, most), most + room)
    logged = any(isinstance(cell, kinds.Ln) and cell.sources == (place,) for cell in graph.cells)
    if observed and logged and least * most > 0 >= low * high:
        # Stop short of the logarithm's pole, which no row comes near.
        return Reach(least / 2, high, True) if least > 0 else Reach(low, most / 2, True)
    return Reach(low, high, held, span)


def telling_spans(graph: Graph, reaches: Sequence[Reach], outputs: Sequence[Span], octaves: int) -> list[Span]:
    """For each real cell, the span outside which its value may be clamped and no output would change.

    ``outputs`` are the spans that the ports can hold. An exp counts as zero from ``octaves`` below its largest value.
    """
    spans: list[Span] = [(math.inf, -math.inf)] * len(graph.cells)

    def widen(place: int, low: float, high: float) -> None:
        low, high = widest(low, high)
        spans[place] = min(spans[place][0], low), max(spans[place][1], high)

    for place, span in zip(graph.outputs, outputs, strict=True):
        widen(place, *span)
    for place, cell in reversed(list(enumerate(graph.cells))):
        low, high = spans[place]
        if isinstance(cell, kinds.Sum):
            ends = np.sort(
                [[w * reaches[s].low, w * reaches[s].high] for s, w in zip(cell.sources, cell.weights, strict=True)]
            )
            for term, (source, weight) in enumerate(zip(cell.sources, cell.weights, strict=True)):
                least, most = np.delete(ends, term, axis=0).sum(axis=0) + cell.bias
                widen(source, *sorted([(low - most) / weight, (high - least) / weight]))
        elif isinstance(cell, kinds.Exp):
            ceiling = math.log(high) if high > 0 else math.inf
            widen(cell.sources[0], min(ceiling, reaches[cell.sources[0]].high) - octaves * math.log(2), ceiling)
        else:
            for source in cell.sources:
                widen(source, *EVERYTHING)
    return spans
