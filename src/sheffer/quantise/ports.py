"""The ports that the quantisers choose where the user left them free, and reading a port that has gaps."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sheffer.cells import IntegerBuilder, Port
from sheffer.cells.intervals import width
from sheffer.quantise.fixed import Fixed
from sheffer.quantise.wires import Variable, Wire

OPEN_BITS = 40  # a port starts this wide, and keeps the bits that something reads
_WIDE_EXP = 4  # in natural logarithms
SLIVER = 1e-12  # of a range's ends: a port's edge that is this near a threshold counts as on it


def open_port(variable: Variable, span: tuple[float, float] | None = None) -> Port:
    """Equal cells over the range or a wider span, so that dropping a low bit gives the same kind of port."""
    low, high = span or (variable.low, variable.high)
    step = (high - low) / 2**OPEN_BITS
    return Port(name=variable.name, bits=OPEN_BITS, offset=low + step / 2, step=step)


def aligned_port(variable: Variable, bits: int) -> Port:
    """A port whose values are whole steps from zero, as a multiplier needs. It has room for a missing code."""
    bits = max(bits, 2)
    step = (variable.high - variable.low) / (2**bits - 1 - variable.gaps)
    offset = (round(variable.low / step) - variable.gaps) * step
    return Port(name=variable.name, bits=bits, offset=offset, step=step, missing_code=0 if variable.gaps else None)


def output_port(builder: IntegerBuilder, name: str, value: Fixed) -> Port:
    """The narrowest port that carries a value as it is."""
    low, high = builder.ranges[value.place]
    return Port(name=name, bits=width(low, high), signed=low < 0, offset=value.offset, step=value.step)


def filled_input(builder: IntegerBuilder, number: int, port: Port, fill: float | None) -> int:
    """An input's code, with that of ``fill`` in place of the missing code."""
    code = builder.input(number)
    if fill is None or port.missing_code is None:
        return code
    stand_in = builder.const(int(port.encode(np.array(fill))))
    return builder.select(builder.compare(code, port.missing_code + 1), code, stand_in)


def repeating_span(wire: Wire, wires: Sequence[Wire]) -> tuple[float, float] | None:
    """A power of two of periods or of octaves, for an input that only waves or one wide exp read.

    The port's low bits are then the address of a table of one period or octave.
    """
    curves, extent = [reader.terms[wire] for reader in wires if wire in reader.terms], wire.high - wire.low
    period = max((curve.period or math.inf for curve in curves), default=math.inf)
    if extent >= 0.95 * period:
        start = curves[0].centre + period / 4 * math.floor((wire.low - curves[0].centre) / period * 4 + 1e-12)
    elif [curve.kind for curve in curves] == ["exp"] and abs(curves[0].rate) * extent > _WIDE_EXP:
        start, period = wire.low, math.log(2) / abs(curves[0].rate)
    else:
        return None
    return start, start + period * 2 ** math.ceil(math.log2((wire.high - start) / period) - 1e-12)


def threshold_span(low: float, high: float, thresholds: dict[float, bool], bits: int = 6) -> tuple[float, float]:
    """A little more than a range, whose halvings of at least ``bits`` levels meet the thresholds, or the first two.

    ``thresholds`` says for each whether it belongs with the values above it.
    """
    first, *others = thresholds
    ratios = [Fraction((other - first) / (others[0] - first)).limit_denominator(1000) for other in others]
    pitch = abs(others[0] - first) / math.lcm(*(ratio.denominator for ratio in ratios)) if others else high - low
    if any(
        abs(first + ratio * (others[0] - first) - other) > SLIVER / 8 * (high - low)
        for ratio, other in zip(ratios, others, strict=True)
    ):
        return threshold_span(low, high, {threshold: thresholds[threshold] for threshold in (first, others[0])}, bits)
    cells = 2 ** max(bits, math.ceil(math.log2((high - low) / pitch)) + 3)
    cell = pitch / math.floor(pitch * (cells - 2) / (high - low))
    ends = first - cell * math.ceil((first - low) / cell + 1e-6) + np.array([0, cells * cell])
    # Each edge moves off its threshold by a hair, so that the threshold itself gets the right side's code.
    hairs = SLIVER / 64 * max(abs(low), abs(high)) * np.where(list(thresholds.values()), -1, 1)
    return tuple(
        ends + np.polyval(np.polyfit(np.array(list(thresholds)) - first, hairs, min(len(others), 1)), ends - first)
    )


def thresholds_of(wire: Wire, wires: Sequence[Wire]) -> dict[float, bool]:
    tests = [
        (reader.bias, reader.terms[wire].gain) for reader in wires if reader.kind == "compare" and wire in reader.terms
    ]
    return {float(f"{-bias / gain:.15g}"): gain > 0 for bias, gain in tests}
