"""Fixed-point values under construction, and the trade of error against LUTs."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sheffer.cells import IntegerBuilder, cost
from sheffer.cells.intervals import MAX_BITS, TooWideError, width
from sheffer.cells.kinds import Array, Mul, Product, Table


@dataclass(frozen=True)
class Fixed:
    """An integer cell that stands for ``offset + step · code``. The step may be negative."""

    place: int
    offset: float
    step: float

    def codes(self, values: Any) -> Any:
        """The code, whole or not, that stands for each value."""
        return (values - self.offset) / self.step


@dataclass(frozen=True)
class Prices:
    """In LUTs: what one unit of mean squared error is worth, and the delay of one more operand in a sum."""

    error: float
    operand: float
    grain: float = 1.0
    """How many times more than other error a table's rounding is worth."""
    dsp: bool = False
    bram: bool = False
    """Whether the part's multipliers and block RAMs may be used."""

    def table_luts(self, entries: Any, changing_bits: Any, bits: Any) -> Any:
        """With what a large table's delay is worth."""
        logic = cost.rom_luts(entries, changing_bits) + self.delay_luts(cost.table_ns(np.log2(entries)) - cost.TABLE_NS)
        return (
            np.minimum(logic, cost.block_ram_luts(entries, bits) + self.delay_luts(cost.BLOCK_RAM_NS))
            if self.bram
            else logic
        )

    def delay_luts(self, nanoseconds: Any) -> Any:
        return self.operand * nanoseconds / cost.CARRY_NS

    def multiplier_luts(self, bits_a: Any, bits_b: Any) -> Any:
        return (cost.dsp_luts if self.dsp else cost.multiplier_luts)(bits_a, bits_b)


@dataclass(frozen=True)
class Choice:
    """One way to compute a value. ``cost`` is its LUTs plus its mean squared error at the going price."""

    cost: float
    build: Callable[[], Fixed]


def cheapest(choices: Iterable[Choice]) -> Choice:
    return min(choices, key=lambda choice: choice.cost if math.isfinite(choice.cost) else math.inf)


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


def folded(builder: IntegerBuilder, value: Fixed, centre: float, tolerance: float) -> tuple[int, Fixed]:
    """Whether a value is above ``centre``, and its distance from there. Inverting the bits below it needs no adder."""
    for spread in 2 ** np.arange(8):
        edge = value.codes(centre) * spread + 0.5
        if abs((edge - round(edge)) * value.step) / spread <= tolerance:
            break
    low, high = (end * int(spread) - round(edge) for end in builder.ranges[value.place])
    bits, step = max(high, ~low, 1).bit_length(), abs(value.step) / int(spread)
    code = builder.sum([(value.place, int(spread))], (1 << bits) - round(edge))
    upper, rest = builder.slice(code, bits), builder.slice(code, 0, bits)
    size = builder.select(upper, rest, builder.sum([(rest, -1)], (1 << bits) - 1))
    return upper if value.step > 0 else builder.negate(upper), Fixed(size, step / 2, step)


def stored(builder: IntegerBuilder, address: int, entries: Array, prices: Prices) -> int:
    """A table, in block RAM where that is allowed and cheaper."""
    if not np.abs(entries).max() < 2.0**MAX_BITS:
        raise TooWideError(f"a table's entries need over {MAX_BITS} bits")
    whole = tuple(map(int, entries))
    bits = width(min(whole), max(whole))
    block = prices.bram and cost.table_luts(whole, bits) > cost.block_ram_luts(len(whole), bits)
    return builder.add(Table((address,), whole, True if block else None))


def product(builder: IntegerBuilder, a: int, b: int, drop: int, *, dsp: bool) -> tuple[Fixed, float]:
    """``a · b`` without about ``drop`` low bits, and the most by which it is off."""

    def digits(place: int) -> int:
        low, high = builder.ranges[place]
        return (max(-3 * low, (3 * high + 1) // 2, 1).bit_length() + 1) // 2

    a, b = (b, a) if digits(a) < digits(b) else (a, b)
    drop = min(max(drop, 0), sum(width(*builder.ranges[factor]) for factor in (a, b)))
    if dsp or drop < 2 or builder.constant_value(b) is not None or builder.constant_value(a) is not None:
        lost = (2**drop - 1) / 2
        return Fixed(builder.slice(builder.add(Mul((a, b), dsp or None)), drop), lost, 2**drop), lost
    cell, random = Product((a, b), drop, digits(b)), np.random.default_rng(0)
    place = builder.add(cell)
    first, second = (random.integers(*builder.ranges[factor], 512, endpoint=True) for factor in (a, b))
    lost = float(np.mean(first * (second / 2**drop) - cell.apply(first, second))) * 2**drop
    return Fixed(place, lost, 2**drop), max(cell.digits * 2**drop - lost, lost)


def chosen(
    builder: IntegerBuilder, condition: int, if_true: Fixed, if_false: Fixed, wanted_step: float
) -> tuple[Fixed, float]:
    """One of two values whose steps differ by a power of two, and the most that it adds to their error.

    A branch that is a constant stays exact.
    """
    constants = [
        v.offset + v.step * code for v in (if_true, if_false) if (code := builder.constant_value(v.place)) is not None
    ]
    if len(constants) == 2:
        return Fixed(
            builder.sum([(condition, int(constants[0] != constants[1]))]),
            constants[1],
            constants[0] - constants[1] or 1,
        ), 0
    moving = [value for value in (if_true, if_false) if builder.constant_value(value.place) is None]
    extent = max(abs(value.step) * np.ptp(builder.ranges[value.place]) for value in moving)
    step = abs(moving[0].step) * 2.0 ** doublings(moving[0].step, min(wanted_step, extent))
    short = [
        truncated(builder, value, doublings(value.step, step)) if value in moving else value
        for value in (if_true, if_false)
    ]
    zero = constants[0] if constants else short[0].offset
    places, slip = [], 0.0
    for value, before in zip(short, (if_true, if_false), strict=True):
        bias, weight = round((value.offset - zero) / step), round(value.step / step)
        places.append(builder.sum([(value.place, weight)], bias) if before in moving else builder.const(0))
        lost = (
            abs(value.step - before.step) / 2
            + abs(zero + bias * step - value.offset)
            + abs(value.step - weight * step) * max(map(abs, builder.ranges[value.place]))
        )
        slip = max(slip, lost * (before in moving))
    return Fixed(builder.select(condition, *places), zero, step), slip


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
