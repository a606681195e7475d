"""Word-length search: the price of error at which the cheapest circuit just meets a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sheffer.cells import Design
from sheffer.cells.cost import Cost
from sheffer.cells.estimate import estimate
from sheffer.cells.intervals import TooWideError
from sheffer.quantise.circuit import Part, build_design, parts_of
from sheffer.quantise.datapath import Datapath

_BISECTIONS = 4


@dataclass(frozen=True)
class Candidate:
    """A circuit, its measured error, its estimated cost, and the prices that give it."""

    design: Design
    error: float
    cost: Cost
    prices: dict[Part, float]

    @property
    def merit(self) -> float:
        """Area times latency: lower is better."""
        return max(self.cost.luts, 1) * self.cost.delay_ns


def cheapest_circuit(
    datapath: Datapath, name: str, measure: Callable[[Design], float], allowed: float, *, trims: int
) -> Candidate | None:
    """The cheapest circuit whose ``measure``, a root mean squared error, is at most ``allowed``.

    If there is none, the most accurate one. After one price has been found for all parts, up to ``trims``
    tries lower the price of single parts, to use up the slack that whole bits leave.
    """
    parts = parts_of(datapath)
    tried: dict[Design, Candidate] = {}

    def attempt(prices: dict[Part, float]) -> Candidate | None:
        try:
            design = build_design(datapath, name, prices)
            if design not in tried:
                tried[design] = Candidate(design, measure(design), estimate(design), prices)
        except TooWideError:
            return None
        return tried[design]

    def best() -> Candidate | None:
        passing = [candidate for candidate in tried.values() if candidate.error <= allowed]
        return min(passing, key=lambda c: c.merit, default=min(tried.values(), key=lambda c: c.error, default=None))

    # Error falls about as the square root of the price. Bracket the target with that, then bisect.
    price, too_low, enough = 30 * len(parts) / allowed**2, 0.0, math.inf
    bisections = 0
    for _ in range(14):
        found = attempt(dict.fromkeys(parts, price))
        ratio = 0.25 if found is None else found.error / allowed
        too_low, enough = (too_low, price) if ratio <= 1 else (price, enough)
        if too_low and enough < math.inf:
            price, bisections = math.sqrt(too_low * enough), bisections + 1
            if bisections > _BISECTIONS:
                break
        else:
            price *= min(max(ratio**2, 1 / 64), 1 / 1.5) if ratio <= 1 else min(max(ratio**2, 1.5), 64)

    moves = [(part, factor) for factor in (0.5, 0.25, 2.0, 0.5, 0.35, 0.7) for part in parts]
    for part, factor in moves[:trims]:
        leader = best()
        if leader is None or leader.error > allowed:
            break
        attempt(leader.prices | {part: leader.prices[part] * factor})
    return best()
