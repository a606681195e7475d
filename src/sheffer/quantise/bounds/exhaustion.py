"""A circuit's error on every code of its inputs, and between them."""

import math
from collections.abc import Sequence

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.cells.slopes import enclosures
from sheffer.quantise.bounds.tolerance import ROUNDING, Tolerance
from sheffer.quantise.ports import SLIVER
from sheffer.quantise.record import Circuit

_BATCH = 1 << 14


def exhausted(circuit: Circuit, tolerances: Sequence[Tolerance], most_bits: int) -> Array | None:
    """For each tolerance and output, the largest share that the error takes. None if there are too many codes.

    The tolerances must be for the same inputs.
    """
    design, (least, most), tolerance = circuit.design, circuit.box, tolerances[0]
    firsts, lasts = design.encode(circuit.box)
    count, worst = math.prod((lasts - firsts + 1).tolist()), np.zeros((len(tolerances), len(design.outputs)))
    if count > 1 << most_bits:
        return None
    # The code on one side of a threshold stands for the threshold too. The other stops a sliver short of it.
    slivers = SLIVER * np.abs(circuit.box).max(axis=0)
    tests = [
        (source.port, -wire.bias / curve.gain, curve.gain)
        for wire in circuit.edges
        for source, curve in wire.terms.items()
        if source.kind == "input"
    ]
    for start in range(0, count, _BATCH):
        codes = (
            np.column_stack(np.unravel_index(np.arange(start, min(start + _BATCH, count)), lasts - firsts + 1)) + firsts
        )
        lows, highs = (
            np.column_stack(
                [port.value_at(column + side / 2) for port, column in zip(design.inputs, codes.T, strict=True)]
            )
            for side in ((0, 0) if tolerance.on_codes else (-1, 1))
        )
        for axis, threshold, gain in tests:
            for ends, side in ((lows[:, axis], 1), (highs[:, axis], -1)):
                ends[np.abs(ends - threshold) < slivers[axis]] = threshold + side * slivers[axis] * (side * gain < 0)
        inside = ((highs >= least) & (lows <= most)).all(axis=1)
        lows, highs = lows[inside].clip(least, most), highs[inside].clip(least, most)
        answers = design.decode(design.integer.evaluate(codes[inside])).T
        truths = (
            [(y, y) for y in circuit.graph.evaluate(lows).T]
            if tolerance.on_codes
            else enclosures(circuit.graph, lows, highs)
        )
        for number, (port, answer, (low, high)) in enumerate(zip(design.outputs, answers, truths, strict=True)):
            for y in (low, high, np.clip(0, low, high)):
                y = y.clip(*port.value_range) if tolerance.saturating else y
                with np.errstate(all="ignore"):
                    found = np.where(answer == y, 0, np.abs(answer - y) / [each.allowed(y) for each in tolerances])
                worst[:, number] = np.maximum(
                    worst[:, number], np.nan_to_num(found, nan=np.inf, posinf=np.inf).max(axis=1, initial=0)
                )
    return ROUNDING * worst
