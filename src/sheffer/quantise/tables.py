"""Any smooth function of a code, from look-up tables: direct, multipartite or with a polynomial.

Each generator prices all of its shapes from the function's slopes, and builds only the one that is chosen.
Outputs count in ``unit`` times a power of two, so that the terms of a sum line up.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.polynomial.polynomial import polyval

from sheffer.cells import IntegerBuilder
from sheffer.cells.cost import adder_luts
from sheffer.cells.kinds import Array
from sheffer.quantise.fixed import Choice, Fixed, Prices, doublings, product, stored, worthwhile_step
from sheffer.quantise.targets import GRID_BITS, MAX_ADDRESS_BITS, PROBES, Target, bits_for, changing_bits

_WIDEST_CHUNK = 4
_GAUSS = {degree: (leggauss(degree + 1)[0] + 1) / 2 for degree in (1, 2, 3)}  # nodes, between 0 and 1


def table_choices(target: Target, unit: float, prices: Prices) -> Iterator[Choice]:
    yield (plain := _multipartite(target, unit, prices))
    bits, least = bits_for(np.ptp(target.grid), target.output_steps(unit, prices.error)[2]), plain.cost
    for degree in (1, 2, 3) if target.bits > 2 else ():
        if least < degree * (prices.multiplier_luts(8, 8) + 8 * prices.operand) + 50:
            return
        # The cost falls with the error and then rises with the tables, so walk downhill from a guess.
        priced, most = cache(partial(_polynomial, target, unit, prices, degree)), min(target.bits - 2, GRID_BITS)
        here = int(np.clip(np.nan_to_num(bits) // (degree + 1) - 1, 1, most))
        for way in (1, -1):
            while 1 <= here + way <= most and not priced(here + way).cost >= priced(here).cost:
                here += way
        yield priced(here)
        if degree > 1 and priced(here).cost > least:
            return
        least = min(least, priced(here).cost)


def direct_choice(target: Target, unit: float, prices: Prices) -> Choice:
    """One entry for every code, for a function that is not smooth."""
    values = target.at(np.arange(target.top + 1.0))
    importance, price = target.importance.sum(), prices.error
    steps = unit * 2.0 ** (doublings(unit, worthwhile_step(importance, price, 1 + target.top / 16)))
    bits = bits_for(np.ptp(values), steps)
    cost = prices.table_luts(target.top + 1, bits, bits) + price * importance * steps**2 / 12
    return Choice(float(cost), partial(_assemble, target, target.bits, steps, prices, None))


def _multipartite(target: Target, unit: float, prices: Prices) -> Choice:
    """A table on the top bits, plus a slope table for each chunk of the bits below them.

    The best chunks for the bits from each position down come from dynamic programming.
    """
    n, price = target.bits, prices.error
    steps = target.output_steps(unit, price)
    rounding = prices.grain * price * target.weights.sum() * steps**2 / 12
    bends = (2 * (target.grid[0] - 2 * target.grid[1] + target.grid[2]) / target.windows(target.grid_bits)[1]) ** 2
    means = [target.mean_slopes(bits) for bits in range(target.grid_bits + 1)]
    spread = np.array([target.weights @ (target.slopes - np.repeat(m, len(bends) // len(m))) ** 2 for m in means])
    spread += target.weights @ bends / 3
    steepest = np.array([np.abs(m).max() for m in means])

    stopping = price * target.truncation_error(np.arange(n + 1))
    deepest = max(min(n, int(np.argmax(stopping < 1))), 1)
    best = np.repeat(stopping[: deepest + 1, None], len(steps), axis=1)  # [position, step]
    picks = np.zeros((*best.shape, 2), int)  # the chunk's width, or 0 to stop, and its segment bits
    for position in range(deepest - 1, 0, -1):
        chunk = np.arange(1, min(_WIDEST_CHUNK, deepest - position) + 1)[:, None, None]
        segments = np.arange(min(position, target.grid_bits) + 1)[None, :, None]
        reach = 2.0 ** (n - position)
        bits = bits_for(steepest[segments] * reach * (1 - 0.5**chunk), steps)
        rises = target.typical_slopes[segments] * (reach * (1 - 0.5**chunk))[..., None]
        changing = np.minimum(changing_bits(rises, steps), bits)
        luts = (
            prices.table_luts(target.entries(segments) * 2**chunk, changing, bits)
            + adder_luts(bits + 1)
            + prices.operand
        )
        error = price * spread[segments] * reach**2 * (1 - 0.25**chunk) / 12
        costs = (luts + error + rounding + best[position + chunk[:, 0]]).reshape(-1, len(steps))
        better = costs.min(axis=0) < best[position]
        best[position, better] = costs.min(axis=0)[better]
        chunk_places, segment_bits = divmod(costs.argmin(axis=0), segments.size)
        picks[position, better] = np.column_stack([chunk_places + 1, segment_bits])[better]

    address = np.arange(1, min(deepest, MAX_ADDRESS_BITS) + 1)[:, None]
    bits = bits_for(np.ptp(target.grid), steps)
    costs = target.main_table_luts(address, steps, prices) + adder_luts(bits) + rounding + best[address[:, 0]]
    row, column = np.unravel_index(costs.argmin(), costs.shape)

    def build() -> Fixed:
        rest = IntegerBuilder([(0, target.top)])
        code, tables, position = rest.input(0), [], int(row) + 1
        while picks[position, column, 0]:
            chunk, segments = map(int, picks[position, column])
            low = n - position - chunk
            rises = np.outer(means[segments], np.arange(1 << chunk) * 2.0**low) / steps[column]
            centred = rises - rises.mean(axis=1, keepdims=True)
            # Each segment starts from its own zero where the main table can make up for that.
            entries = np.round(rises - rises.min(axis=1, keepdims=True) if segments <= row + 1 else centred)
            entries -= entries.min()
            address = rest.sum([(rest.slice(code, n - segments), 1 << chunk), (rest.slice(code, low, chunk), 1)])
            tables.append(stored(rest, address, entries.ravel()[: rest.ranges[address][1] + 1], prices))
            position += chunk
        return _assemble(
            target, int(row) + 1, float(steps[column]), prices, (rest, rest.sum((table, 1) for table in tables))
        )

    return Choice(float(costs.min()), build)


def _polynomial(target: Target, unit: float, prices: Prices, degree: int, address_bits: int) -> Choice:
    """Horner's rule on each segment, with coefficients that match the function at Gauss's nodes."""
    low_bits = target.bits - address_bits
    starts, length = target.windows(address_bits)
    used = int(target.entries(address_bits))
    origins = np.arange(used) * 2.0**low_bits - 0.5
    matters = (origins + 2.0**low_bits > target.first) & (origins <= target.last)
    # A Product's digits run from -1 to 2, so bits that count from a third of the segment need no adder.
    shifted = not prices.dsp
    origins += 0.5 + shifted * (2 ** (low_bits + low_bits % 2) // 3) / (1 + low_bits % 2)

    def sampled(fractions: Array) -> tuple[Array, Array]:
        codes = starts[:used, None] + length[:used, None] * fractions
        within = np.where(matters[:, None], (codes - origins[:, None]) / 2.0**low_bits, fractions)
        return within[:, :, None] ** np.arange(degree + 1), target.at(codes) * matters[:, None]

    powers, values = sampled(_GAUSS[degree])
    coefficients = np.linalg.solve(powers, values[:, :, None])
    powers, values = sampled(PROBES[1::3])
    misfit = (((powers @ coefficients)[:, :, 0] - values) ** 2).mean(axis=1)
    weights = target.weights.reshape(1 << address_bits, -1)[:used]
    error = weights.sum(axis=1) @ misfit
    if weights.shape[1] > 8:
        # A few probes in a long segment can miss a spike, which the grid does not.
        codes = target.windows(target.grid_bits)[0].reshape(1 << address_bits, -1)[:used]
        fitted = polyval((codes - origins[:, None]) / 2.0**low_bits, coefficients.transpose(1, 0, 2), tensor=False)
        error = np.sum(weights * (fitted - target.grid[0].reshape(1 << address_bits, -1)[:used]) ** 2)

    steps = target.output_steps(unit, prices.error)
    largest = np.abs(coefficients[:, :, 0]).max(axis=0)
    bits = bits_for(np.append(np.ptp(target.grid), largest[1:])[:, None], steps)
    kept = np.minimum(bits[1:] + bits[1:] % 2 + 2 * (bits[1:] == 0), low_bits + low_bits % 2)
    luts = prices.table_luts(used, bits[1:], bits[1:]) + adder_luts(bits[:-1]) + prices.multiplier_luts(bits[1:], kept)
    luts = luts.sum(axis=0) + target.main_table_luts(address_bits, steps, prices) + 8 * prices.operand * degree
    # Each row of a multiplier rounds, and what an inner one loses is scaled down by those after it.
    roundings = 1 + 0.3 ** np.arange(degree) @ (0.6 + (1 + 0 * kept if prices.dsp else 0.7 * kept))
    costs = luts + prices.error * (error + target.weights.sum() * steps**2 / 12 * roundings)
    column = int(costs.argmin())

    def build() -> Fixed:
        rest = IntegerBuilder([(0, target.top)])
        code, carried = rest.input(0), Fixed(rest.const(0), 0, 1)
        for power in range(degree, 0, -1):
            entries = np.round(coefficients[:, power, 0] / steps[column] + carried.offset / carried.step)
            factor = rest.sum([(stored(rest, rest.slice(code, low_bits), entries, prices), 1), (carried.place, 1)])
            read = int(kept[power - 1, column])
            top = rest.slice(code, max(low_bits - read, 0), min(read, low_bits))
            fraction = rest.sum([(top, 1 << max(read - low_bits, 0))], -((1 << read) // 3) * shifted)
            carried = product(rest, factor, fraction, read, dsp=prices.dsp)[0]
        return _assemble(target, address_bits, steps[column], prices, (rest, carried.place))

    return Choice(float(costs.min()), build)


def _assemble(
    target: Target, address_bits: int, step: float, prices: Prices, rest: tuple[IntegerBuilder, int] | None
) -> Fixed:
    """Fit the main table to what ``rest`` leaves of the function, which also takes out its rounding bias."""
    builder, low_bits = target.builder, target.bits - address_bits
    starts = np.arange(int(target.entries(address_bits))) * 2.0**low_bits
    ends = np.minimum(starts + 2.0**low_bits - 1, target.top)
    firsts, lasts = (np.clip(np.round(code), starts, ends) for code in (target.first, target.last))
    codes = np.floor(firsts[:, None] + (lasts - firsts + 1)[:, None] * PROBES)
    wanted = target.at(codes) / step
    terms = []
    if rest is not None:
        graph = rest[0].graph([rest[1]])
        wanted -= graph.evaluate(codes.astype(np.int64).reshape(-1, 1)).reshape(codes.shape)
        terms = builder.call(graph, target.place)
    means, lift = wanted.mean(axis=1), 0.0
    if target.has_free_offset:
        # The wire's offset is a real number, so it can go where the entries that matter round best.
        weights = target.weights[(codes // 2.0 ** (target.bits - target.grid_bits)).astype(int)]
        lifts = np.arange(16) / 16
        misses = (means - lifts[:, None] + 0.5) % 1 - 0.5
        lift = lifts[(misses**2 @ weights.sum(axis=1)).argmin()]
    entries = np.floor(means - lift + 0.5)
    least = entries.min()
    terms.append(stored(builder, builder.slice(target.place, low_bits), entries - least, prices))
    return Fixed(builder.sum((term, 1) for term in terms), float(step * (least + lift)), float(step))
