"""Ports for the columns that rules read, whose codes divide where the rules do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sheffer.cells import Port
from sheffer.logic.formulas import AtLeast
from sheffer.logic.gates import dividing_codes, least_true

SLACK = 1e-7  # of a step
_SPARE_BITS = 5  # that it is worth to meet every threshold


def dividing_port(
    name: str, span: tuple[float, float], step: float, atoms: Sequence[AtLeast], *, gaps: bool, most_bits: int
) -> Port:
    """A port over a span and some thresholds, with about that step or a finer one.

    Its end codes, which reach to infinity, lie beyond both. As many thresholds as can be lie between two codes:
    to the last digit of a double if possible, and else within SLACK.
    """
    levels = [atom.threshold for atom in atoms]
    low, high = min([span[0], *levels]), max([span[1], *levels])
    finest = max((high - low) / (2**most_bits - 5), 2**12 * math.ulp(max(-low, high)))

    def merit(port: Port) -> tuple[int, ...]:
        met = (
            [first > last for first, last in (dividing_codes(port, a, slack) for a in atoms)] for slack in (SLACK, 0)
        )
        return *map(sum, met), -port.bits

    steps = [own for own in _steps(levels, max(step, 2 * finest)) if own >= finest]
    return max((port for own in steps for port in _ports(name, low, high, own, atoms, gaps)), key=merit)


def _steps(levels: Sequence[float], wanted: float) -> Iterator[float]:
    """Powers of two, whose sums are exact, and what divides the distances between the thresholds."""
    power = 2.0 ** math.floor(math.log2(wanted))
    yield from (power / 2**finer for finer in range(_SPARE_BITS))
    distances = [Fraction(repr(level)) - Fraction(repr(levels[0])) for level in levels]
    scale = math.lcm(*(distance.denominator for distance in distances))
    pitch = math.gcd(*(int(distance * scale) for distance in distances)) / scale
    if pitch >= wanted / 2**_SPARE_BITS:
        yield pitch / 2 ** max(math.ceil(math.log2(pitch / wanted)), 0)


def _ports(name: str, low: float, high: float, step: float, atoms: Sequence[AtLeast], gaps: bool) -> Iterator[Port]:
    edges = [least_true(atom) for atom in atoms] or [low]
    below = math.ceil((edges[0] - low) / step - 1e-6) + 1 + gaps
    bits = (below + math.floor((high - edges[0]) / step + 1e-6) + 1).bit_length()
    port = Port(
        name=name, bits=bits, offset=edges[0] - step * (below - 0.5), step=step, missing_code=0 if gaps else None
    )
    yield port
    # A hair puts each threshold itself on its own side. Where the sides differ, a tilt may.
    sides = {
        (edge - (port.offset or 0)) / step: 1 if atom.strict else -1 for edge, atom in zip(edges, atoms, strict=False)
    }
    turns = [(a + b) / 2 for a, b in zip(sorted(sides), sorted(sides)[1:], strict=False) if sides[a] != sides[b]]
    if sides:
        hair, last = SLACK / 8, sides[max(sides)]
        tilt = hair * last / np.ptp(list(sides)) if turns else 0.0
        shift = -tilt * turns[0] if turns else hair * last
        yield replace(port, offset=(port.offset or 0) + step * float(shift), step=step * float(1 + tilt))
