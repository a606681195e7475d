"""Word-length search: the prices at which the cheapest circuit just meets an error target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sheffer.cells import Design
from sheffer.cells.cost import CARRY_NS, Cost
from sheffer.cells.estimate import estimate
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.cells.technology import ECP5, Technology
from sheffer.quantise.circuit import Stages, build_circuit, parts_of
from sheffer.quantise.datapath import Datapath
from sheffer.quantise.fixed import Prices
from sheffer.quantise.record import Circuit, Part

_BISECTIONS = 3
_CHANGES = (
    *(("error", factor) for factor in (0.2, 0.5, 2, 5)),
    ("operand", 0.2),
    ("operand", 4),
    ("grain", 0.2),
    ("grain", 4),
)
_MOST_ROUNDS, _MOST_SETS, _SETS_TRIED = 12, 400, 12
_FUTILE = 2000  # times the price of error, by which the error must have fallen if it ever will
_NEAR = 1.12  # times the best merit, within which synthesis could reverse the order
_EXCHANGE = 0.6  # area times latency grows about as the error to the minus this

Move = tuple[tuple[Part, ...], tuple[str, float]]
"""One price of some parts, and what it is multiplied by."""


@dataclass(frozen=True)
class Candidate:
    """A circuit, its measured error, its estimated cost, and the prices that give it."""

    circuit: Circuit
    error: float
    cost: Cost
    prices: dict[Part, Prices]
    merit: float
    """Lower is better."""


class Search:
    """Looks for the cheapest circuit whose error, by ``measure``, is at most ``allowed``."""

    def __init__(
        self,
        datapath: Datapath,
        measure: Callable[[Circuit], float],
        allowed: float,
        max_luts: int | None = None,
        *,
        dsp: bool = False,
        bram: bool = False,
        technology: Technology = ECP5,
    ) -> None:
        self.datapath, self._measure, self._allowed = datapath, measure, allowed
        self._max_luts, self._technology = max_luts or math.inf, technology
        self._parts = parts_of(datapath)
        sums = (tuple((wire, source) for source in wire.terms) for wire in datapath.wires if len(wire.terms) > 1)
        self._groups = [*((part,) for part in self._parts), *sums]
        self._tried: dict[Design, Candidate] = {}
        self._made: Stages = {}
        self.latest: Candidate | None = None
        self.settled = self.stuck = False
        self._work = 0.0
        self._floor = math.inf, math.inf
        """The error that a higher price last brought clearly down to, and that price."""
        price = (300 if datapath.worst_case else 30) * len(self._parts) / allowed**2
        self._prices = dict.fromkeys(self._parts, Prices(price, 4.0, dsp=dsp, bram=bram))

    @property
    def promise(self) -> float:
        """The merit that it can be expected to reach on the target."""
        return min(map(self._promise, self._tried.values()), default=math.inf)

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._tried.values())

    def reweigh(self, weights: Array) -> None:
        """Go on with other weights for the rows and outputs."""
        self.datapath.reweigh(weights)
        self._made.clear()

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

    def rivals(self, count: int) -> list[Candidate]:
        """The best that meet the target, with those so near it that synthesis could reverse their order."""
        fitting = sorted(
            (tried for tried in self._tried.values() if tried.error <= self._allowed), key=lambda tried: tried.merit
        )
        distinct = {(round(tried.cost.luts), round(tried.cost.delay_ns, 1)): tried for tried in reversed(fitting)}
        return sorted(
            (tried for tried in distinct.values() if tried.merit < _NEAR * fitting[0].merit),
            key=lambda tried: tried.merit,
        )[:count]

    def refine(self, tries: int) -> None:
        """Use the slack that whole bits and whole levels of adders leave, by changing single prices."""
        present = self.best
        if present is None or present.error > self._allowed or not self._parts or not tries:
            return
        level = present.cost.luts * CARRY_NS * self._technology.delay.adders / present.cost.delay_ns
        level *= present.cost.luts <= self._max_luts  # over the budget, delay is worth nothing
        self._prices = {p: replace(old, operand=level / max(len(p[0].terms), 1)) for p, old in present.prices.items()}
        last, random = self._work + tries, np.random.default_rng(0)
        self.settle(min(tries, 14))
        for _ in range(_MOST_ROUNDS):
            if (left := round(last - self._work)) <= 0:
                return
            present = min(
                self._tried.values(), key=lambda tried: self._promise(tried) * (1 + 0.01 * random.exponential())
            )
            moves = [(group, change) for group in self._groups for change in _CHANGES]
            picks = sorted(random.permutation(len(moves))[: max(left * 3 // 4, 1)])
            for prices in self._combined(present, [moves[pick] for pick in picks], random)[: max(left // 4, 1)]:
                self._attempt(prices)

    def _combined(self, start: Candidate, moves: list[Move], random: np.random.Generator) -> list[dict[Part, Prices]]:
        """Try each move alone. Then give the most promising sets of them, as if their effects added up."""
        effects: dict[tuple[Part, ...], dict[tuple[float, float], Move]] = {}
        for group, (name, factor) in moves:
            move = group, (name, factor * random.uniform(0.8, 1.25))
            if (found := self._attempt(_moved(start.prices, [move]))) and found.error < math.inf:
                effect = found.error**2 - start.error**2, math.log(found.merit / start.merit)
                effects.setdefault(group, {})[effect] = move
        sets: list[tuple[float, float, list[Move]]] = [(start.error**2, 0.0, [])]
        for options in effects.values():
            sets += [
                (square + more, merit + dearer, [*made, move])
                for square, merit, made in sets
                for (more, dearer), move in options.items()
            ]
            # Keep those that no other beats on both error and merit, with a few near misses.
            kept, least = sets[:0], math.inf
            for entry in sorted(sets, key=lambda entry: entry[:2]):
                if entry[1] < least + 0.005 and (not kept or entry[:2] != kept[-1][:2]):
                    kept.append(entry)
                least = min(least, entry[1])
            sets = kept[:: 1 + len(kept) // _MOST_SETS]
        fitting = sorted(
            (entry for entry in sets if entry[0] <= (1.02 * self._allowed) ** 2), key=lambda entry: entry[1]
        )
        return [_moved(start.prices, made) for *_, made in fitting[:_SETS_TRIED]]

    def _promise(self, candidate: Candidate) -> float:
        """The merit that a circuit like this would have on the target. Straying from it counts against it."""
        miss = math.log(max(candidate.error / self._allowed, 1e-9))
        return candidate.merit * math.exp(_EXCHANGE * miss + 0.3 * abs(miss))

    def _attempt(self, prices: dict[Part, Prices]) -> Candidate | None:
        try:
            circuit = build_circuit(self.datapath, prices, self._made)
            self._work += 0.5 if circuit.design in self._tried else 1
            if (design := circuit.design) not in self._tried:
                error, cost = self._measure(circuit), estimate(design, self._technology)
                # Area times latency, with narrow ports to break ties, and a steep charge for passing the budget.
                merit = (cost.luts + 0.05 * sum(port.bits for port in design.inputs + design.outputs)) * cost.delay_ns
                if cost.luts > self._max_luts:
                    merit *= 2 * (cost.luts / self._max_luts) ** 4
                self._tried[design] = Candidate(circuit, error if error >= 0 else math.inf, cost, prices, merit)
        except TooWideError:
            return None
        self.latest = replace(self._tried[design], prices=prices)
        return self.latest

    def settle(self, tries: int = 14) -> None:
        """Scale all prices of error together. Error falls about as their square root: bracket, then bisect."""
        prices, factor, too_low, enough, bisections = self._prices, 1.0, 0.0, math.inf, 0
        for _ in range(0 if self.stuck else tries):
            found = self._attempt(self._prices)
            ratio = 0.25 if found is None else min(found.error / self._allowed, 8)
            if found and found.error > self._allowed and not enough < math.inf:
                # Something else sets the error, such as a fixed port, if a far higher price leaves it where it was.
                stalled, price = found.error >= 0.9 * self._floor[0], sum(part.error for part in self._prices.values())
                if stalled and price > _FUTILE * self._floor[1]:
                    self.stuck = True
                    return
                self._floor = self._floor if stalled and self._floor[1] < math.inf else (found.error, price)
            too_low, enough = (too_low, factor) if ratio <= 1 else (factor, enough)
            if too_low and enough < math.inf:
                factor, bisections = math.sqrt(too_low * enough), bisections + 1
            else:
                factor *= min(max(ratio**2, 1 / 64), 1 / 1.5) if ratio <= 1 else max(ratio**2, 1.5)
            self._prices = _scaled(prices, factor)
            if bisections > _BISECTIONS:
                return


def _moved(prices: dict[Part, Prices], moves: list[Move]) -> dict[Part, Prices]:
    for group, (name, factor) in moves:
        prices = prices | {
            part: replace(prices[part], **{name: getattr(prices[part], name) * factor}) for part in group
        }
    return prices


def _scaled(prices: dict[Part, Prices], factor: float) -> dict[Part, Prices]:
    return {part: replace(old, error=old.error * factor) for part, old in prices.items()}
