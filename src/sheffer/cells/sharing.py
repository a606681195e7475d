"""Constant multipliers as shifts and adds, with each adder made once for all the sums that need it."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.lowering import signed_digits

Sum = tuple[list[tuple[int, int]], int]
"""Pairs of cell and weight, and a bias."""
_Digit = tuple[int, int]  # a cell, and a signed power of two
_Adder = tuple[int, int, int, int]  # two cells, and their weights, of which one is ±1 and the first is positive

_MOST_PAIRS = 400_000
_BLOCK = 64  # digits of one sum that are paired, where there would be more pairs than that


def shared_sums(builder: IntegerBuilder, sums: Sequence[Sum]) -> list[int]:
    """Greedily, the commonest pair of digits becomes an adder (Hartley's method). The sums keep their exact values."""
    digits = [sorted((cell, digit) for cell, weight in terms for digit in signed_digits(weight)) for terms, _ in sums]
    if sum(len(own) ** 2 for own in digits) <= 2 * _MOST_PAIRS:
        rows = _shared(builder, digits)
    else:
        cells = sorted({cell for own in digits for cell, _ in own})
        span = max(_BLOCK * len(cells) // max(map(len, digits)), 1)
        blocks = [set(cells[start : start + span]) for start in range(0, len(cells), span)]
        parts = [_shared(builder, [[d for d in own if d[0] in block] for own in digits]) for block in blocks]
        rows = [[digit for part in own for digit in part] for own in zip(*parts, strict=True)]
    return [builder.sum(own, bias) for own, (_, bias) in zip(rows, sums, strict=True)]


def _adder(a: _Digit, b: _Digit) -> tuple[_Adder, int]:
    """And the power of two that it is multiplied by."""
    a, b = sorted((a, b), key=lambda digit: (digit[0], abs(digit[1])))
    common = min(abs(a[1]), abs(b[1])) * (1 if a[1] > 0 else -1)
    return (a[0], b[0], a[1] // common, b[1] // common), common


def _shared(builder: IntegerBuilder, digits: list[list[_Digit]]) -> list[list[_Digit]]:
    rows, uses = [set(own) for own in digits], defaultdict[_Adder, list[tuple[int, _Digit, _Digit]]](list)
    if any(len(row) < len(own) for row, own in zip(rows, digits, strict=True)):
        return digits
    for number, own in enumerate(digits):
        for a, b in combinations(own, 2):
            uses[_adder(a, b)[0]].append((number, a, b))
    waiting = [(-len(own), adder) for adder, own in uses.items() if len(own) > 1]
    heapq.heapify(waiting)
    while waiting:
        count, adder = heapq.heappop(waiting)
        live, taken = [], set[tuple[int, _Digit]]()
        for number, a, b in uses[adder]:
            if a in rows[number] and b in rows[number] and not {(number, a), (number, b)} & taken:
                live.append((number, a, b))
                taken |= {(number, a), (number, b)}
        if len(live) < -count:
            if len(live) > 1:
                heapq.heappush(waiting, (-len(live), adder))
            continue
        cell, fresh = builder.sum([(adder[0], adder[2]), (adder[1], adder[3])]), set[_Adder]()
        for number, a, b in live:
            if (digit := (cell, _adder(a, b)[1])) not in rows[number]:
                rows[number] -= {a, b}
                for other in sorted(rows[number]):
                    fresh.add(new := _adder(digit, other)[0])
                    uses[new].append((number, digit, other))
                rows[number].add(digit)
        for new in sorted(fresh):
            if len(uses[new]) > 1:
                heapq.heappush(waiting, (-len(uses[new]), new))
    return [sorted(row) for row in rows]
