"""Fixed-point values under construction, and the trade of error against LUTs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sheffer.cells import IntegerBuilder


@dataclass(frozen=True)
class Fixed:
    """An integer cell that stands for ``offset + step · code``. The step may be negative."""

    place: int
    offset: float
    step: float


@dataclass(frozen=True)
class Prices:
    """In LUTs: what one unit of mean squared error is worth, and the delay of one more operand in a sum."""

    error: float
    operand: float


@dataclass(frozen=True)
class Choice:
    """One way to compute a value. ``cost`` is its LUTs plus its mean squared error at the going price."""

    cost: float
    build: Callable[[], Fixed]


def worthwhile_step(importance: float, price: float, luts_per_bit: float) -> float:
    """The rounding step at which one more bit would just pay for itself."""
    return math.sqrt(6 * luts_per_bit / (max(price * importance, 1e-300) * math.log(2)))


def doublings(step: float, wanted: float) -> int:
    """How many times to double a step to come nearest to ``wanted``."""
    return round(math.log2(wanted) - math.log2(abs(step)))


def truncated(builder: IntegerBuilder, value: Fixed, drop: int) -> Fixed:
    """Drop low bits for nothing: the offset moves to the middle of what was dropped."""
    low, high = builder.ranges[value.place]
    drop = min(max(drop, 0), max(abs(low), abs(high)).bit_length())
    return Fixed(builder.slice(value.place, drop), value.offset + value.step * (2**drop - 1) / 2, value.step * 2**drop)


def rounded(builder: IntegerBuilder, value: Fixed, zero: float, drop: int) -> Fixed:
    """Round half up to a code that counts from ``zero``. A negative ``drop`` adds low bits."""
    short = truncated(builder, value, drop - 3)
    left = drop - doublings(value.step, abs(short.step))
    spread = 2 ** max(-left, 0)
    counted = builder.sum([(short.place, spread)], round((short.offset - zero) / short.step * spread))
    return Fixed(builder.round(counted, max(left, 0)), zero, value.step * 2.0**drop)


def counted_from(builder: IntegerBuilder, value: Fixed, zero: float, wanted_step: float) -> Fixed:
    """The value as a code that counts from ``zero``, in steps of about ``wanted_step`` or its own."""
    drop = max(doublings(value.step, wanted_step), 0)
    short = truncated(builder, value, drop)
    for spare in range(1 if drop else 8):
        steps = (short.offset - zero) / short.step * 2**spare
        if abs((steps - round(steps)) * short.step) / 2**spare <= wanted_step / 8:
            return rounded(builder, short, zero, -spare)
    return rounded(builder, value, zero, drop or -8)


def total(builder: IntegerBuilder, terms: Sequence[Fixed], bias: float, unit: float) -> Fixed:
    """The sum of values whose steps are all ``unit`` times a power of two, of either sign."""
    constants = [(term, builder.constant_value(term.place)) for term in terms]
    offset = bias + sum(term.offset + term.step * (value or 0) for term, value in constants)
    terms = [term for term, value in constants if value is None]
    step = math.copysign(min((abs(term.step) for term in terms), default=unit), unit)
    weights = [(term.place, round(term.step / step)) for term in terms]
    # Inverting the bits is free, where negating them is not.
    ones = (1 << builder.ranges[terms[0].place][1].bit_length()) - 1 if [w for _, w in weights] == [-1] else 0
    return Fixed(builder.sum(weights, ones), offset - ones * step, step)
