"""How much an error on each wire matters, on each sample row."""

from collections.abc import Sequence

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.quantise.wires import Wire

_NEAR_SHARE = 0.01  # of the rows, which count as near a threshold
_UNTAKEN = 0.2  # the slope along a branch that is not taken, which a bound must allow for near the threshold
_FLIP_BUDGET = 0.25  # of the allowed mean squared error, for the rows that one comparison gets wrong


def weigh(wires: Sequence[Wire], outputs: Sequence[Wire], weights: Array, *, worst_case: bool) -> None:
    """Set each wire's importance. ``weights`` says what each output's squared error is worth on each row.

    For the ``worst_case``, both sides of a choice count.
    """
    for wire in wires:
        wire.importance = np.zeros(len(weights))
    for output, weight in zip(outputs, weights.T, strict=True):
        with np.errstate(all="ignore"):
            slopes = _slopes(wires, output, weight, worst_case)
            for wire in wires:
                wire.importance += weight * slopes[wire] ** 2


def _slopes(wires: Sequence[Wire], output: Wire, weight: Array, worst_case: bool) -> dict[Wire, Array]:
    """The output's slope along each wire. Along a truth, that is what the output changes by when it flips."""
    slopes = {wire: np.zeros(len(weight)) for wire in wires}
    slopes[output] += (output.values >= output.low) & (output.values <= output.high)
    for wire in reversed(wires):
        slope = slopes[wire] = np.nan_to_num(slopes[wire], posinf=0, neginf=0)
        values = [operand.values for operand in wire.operands]
        if wire.kind == "product":
            shares = values[::-1]
        elif wire.kind == "select":
            shares = [
                values[1] - values[2],
                *(np.maximum(taken, _UNTAKEN * worst_case) for taken in (values[0], 1 - values[0])),
            ]
        elif wire.gate:
            flipped = ([1 - values[0], values[1]], [values[0], 1 - values[1]])
            shares = [wire.gate.apply(*truths) != wire.values for truths in flipped]
        else:
            shares = []
        for operand, share in zip(wire.operands, shares, strict=True):
            slopes[operand] += slope * share
        for source, curve in wire.terms.items():
            if wire.kind == "compare":
                steepness = _steepness(source.values + wire.bias / curve.gain, slope, weight, worst_case)
                slopes[source] = np.copysign(np.hypot(slopes[source], steepness), slopes[source])
                continue
            nudge = 1e-7 * (source.high - source.low)
            above, below = (np.clip(source.values + d, source.low, source.high) for d in (nudge, -nudge))
            slopes[source] += slope * (curve(above) - curve(below)) / (above - below)
    return slopes


def _steepness(distances: Array, jumps: Array, weight: Array, worst_case: bool) -> Array:
    """A slope on the rows near a threshold that costs as much as the rows that an error there would flip.

    That cost grows with the error and not with its square, so the two are matched at the error that is affordable.
    """
    sizes = np.abs(np.nan_to_num(distances, posinf=0, neginf=0))
    band = max(np.quantile(sizes, _NEAR_SHARE), 1e-4 * sizes.max(), 1e-100)
    near = np.abs(distances) <= band
    cost_of_error = weight[near] @ jumps[near] ** 2 / (2 * band)
    importance = (
        (weight.sum() * np.mean(jumps[near] ** 2) * 3 / band**2) if worst_case else cost_of_error**2 / _FLIP_BUDGET
    )
    return near * np.sqrt(importance / weight[near].sum())
