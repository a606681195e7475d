"""Word-length search: the prices at which the cheapest circuit just meets an error target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sheffer.cells import Design
from sheffer.cells.cost import CARRY_NS, Cost
from sheffer.cells.estimate import estimate
from sheffer.cells.intervals import TooWideError
from sheffer.quantise.circuit import Part, build_design, parts_of
from sheffer.quantise.datapath import Datapath
from sheffer.quantise.fixed import Prices

_BISECTIONS = 3
_EXCHANGE = 0.6  # area times latency grows about as the error to the minus this


@dataclass(frozen=True)
class Candidate:
    """A circuit, its measured error, its estimated cost, and the prices that give it."""

    design: Design
    error: float
    cost: Cost
    prices: dict[Part, Prices]
    merit: float
    """Lower is better."""


class Search:
    """Looks for the cheapest circuit whose ``measure``, a root mean squared error, is at most ``allowed``."""

    def __init__(
        self,
        datapath: Datapath,
        name: str,
        measure: Callable[[Design], float],
        allowed: float,
        max_luts: int | None = None,
    ) -> None:
        self._datapath, self._name, self._measure, self._allowed = datapath, name, measure, allowed
        self._max_luts = max_luts or math.inf
        self._parts = parts_of(datapath)
        self._tried: dict[Design, Candidate] = {}
        self._settle(dict.fromkeys(self._parts, Prices(30 * len(self._parts) / allowed**2, 4.0)))

    @property
    def best(self) -> Candidate | None:
        """The cheapest that meets the target or, if none does, the most accurate."""
        return min(self._tried.values(), key=lambda c: (max(c.error, self._allowed), c.merit), default=None)

    def smaller_than(self, candidate: Candidate) -> list[Candidate]:
        """A few that meet the target too, each clearly smaller than the one before."""
        limit = 0.97 * candidate.cost.luts
        fitting = [other for other in self._tried.values() if other.error <= self._allowed and other.cost.luts < limit]
        following = min(fitting, key=lambda other: other.merit, default=None)
        return [following, *self.smaller_than(following)] if following else []

    def refine(self, tries: int) -> None:
        """Use the slack that whole bits and whole levels of adders leave, by changing single prices."""
        present = self.best
        if present is None or present.error > self._allowed or not self._parts:
            return
        level = present.cost.luts * CARRY_NS / present.cost.delay_ns
        level *= present.cost.luts <= self._max_luts  # over the budget, delay is worth nothing
        self._settle({p: Prices(old.error, level / max(len(p[0].terms), 1)) for p, old in present.prices.items()})
        present = self.best or present
        random = np.random.default_rng(0)
        for _ in range(tries):
            # Steer the error back to the target, wherever the last moves left it.
            steer = min(max(present.error / self._allowed, 0.8), 1.25) ** random.uniform(0, 4)
            prices = _scaled(present.prices, steer)
            for choice in random.integers(len(self._parts), size=random.integers(1, 3)):
                old, (error, operand) = prices[self._parts[choice]], np.exp(random.normal(0, (0.6, 0.8)))
                prices[self._parts[choice]] = Prices(old.error * error, old.operand * operand)
            found = self._attempt(prices)
            if found and self._promise(found) < self._promise(present) * (1 + 0.01 * random.exponential()):
                present = found

    def _promise(self, candidate: Candidate) -> float:
        """The merit that a circuit like this would have on the target. Straying from it counts against it."""
        miss = math.log(max(candidate.error / self._allowed, 1e-9))
        return candidate.merit * math.exp(_EXCHANGE * miss + 0.3 * abs(miss))

    def _attempt(self, prices: dict[Part, Prices]) -> Candidate | None:
        try:
            design = build_design(self._datapath, self._name, prices)
            if design not in self._tried:
                error, cost = self._measure(design), estimate(design)
                # Area times latency, with narrow ports to break ties, and a steep charge for passing the budget.
                merit = (cost.luts + 0.01 * sum(port.bits for port in design.inputs)) * cost.delay_ns
                if cost.luts > self._max_luts:
                    merit *= 2 * (cost.luts / self._max_luts) ** 4
                self._tried[design] = Candidate(design, error if error >= 0 else math.inf, cost, prices, merit)
        except TooWideError:
            return None
        return replace(self._tried[design], prices=prices)

    def _settle(self, prices: dict[Part, Prices]) -> None:
        """Scale all prices of error together. Error falls about as their square root: bracket, then bisect."""
        factor, too_low, enough, bisections = 1.0, 0.0, math.inf, 0
        for _ in range(14):
            found = self._attempt(_scaled(prices, factor))
            ratio = 0.25 if found is None else min(found.error / self._allowed, 8)
            too_low, enough = (too_low, factor) if ratio <= 1 else (factor, enough)
            if too_low and enough < math.inf:
                factor, bisections = math.sqrt(too_low * enough), bisections + 1
                if bisections > _BISECTIONS:
                    return
            else:
                factor *= min(max(ratio**2, 1 / 64), 1 / 1.5) if ratio <= 1 else max(ratio**2, 1.5)


def _scaled(prices: dict[Part, Prices], factor: float) -> dict[Part, Prices]:
    return {part: Prices(old.error * factor, old.operand) for part, old in prices.items()}
