"""How true a formula is, from 0 to 1. The same code runs on NumPy's arrays and, for training, on torch's."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np
from scipy.special import expit

from sheffer.cells.kinds import Array
from sheffer.logic.formulas import Atom, Formula, Joined, Quantified
from sheffer.rule_options import Logic

GROUNDINGS_AT_ONCE = 1 << 21
_LEAST_TRUTH = 1e-6  # keeps a harmonic mean finite

Truth = tuple[Any, Any]
"""The least and the most that it could be. They are one object unless a value is missing."""
Places = Mapping[str, Array]
"""Each variable's individuals, by number, along an axis of its own."""


class World(Protocol):
    xp: Any
    """numpy or torch."""

    def size(self, variable: str) -> int: ...
    def array(self, values: Array) -> Any: ...
    def truth(self, atom: Atom, at: Places) -> Truth: ...


def sigmoid(values: Any) -> Any:
    return values.sigmoid() if hasattr(values, "sigmoid") else expit(values)


def sure(truth: Any) -> Truth:
    return truth, truth


def _rising(function: Callable[..., Any], *truths: Truth) -> Truth:
    least = function(*(truth[0] for truth in truths))
    return sure(least) if all(low is high for low, high in truths) else (least, function(*(t[1] for t in truths)))


def _not(truth: Truth) -> Truth:
    return _rising(lambda value: 1 - value, truth[::-1])


def _connectives(tnorm: str, xp: Any) -> Sequence[Callable[[Any, Any], Any]]:
    """And, or, and implies."""
    if tnorm == "product":
        return (lambda a, b: a * b), (lambda a, b: a + b - a * b), (lambda a, b: 1 - a * (1 - b))
    if tnorm == "godel":
        return xp.minimum, xp.maximum, lambda a, b: xp.where(a <= b, 1.0, b)
    return (
        lambda a, b: xp.where(a + b > 1, a + b - 1, 0.0),
        lambda a, b: xp.where(a + b < 1, a + b, 1.0),
        lambda a, b: xp.where(a > b, 1 - a + b, 1.0),
    )


def _means(name: str, p: float) -> Sequence[Callable[[Any], Any]]:
    """What `forall` takes the mean or the least of, and the way back to a truth."""
    if name == "hmean":
        return (lambda t: 1 / (t + _LEAST_TRUTH)), (lambda mean: 1 / mean - _LEAST_TRUTH)
    if name == "pmean":
        return (lambda t: abs(1 - t) ** p), (lambda mean: 1 - (mean != 0) * (mean + (mean == 0)) ** (1 / p))
    return (lambda t: t), (lambda t: t)


def groundings(formula: Formula, size: Callable[[str], int]) -> int:
    """The most combinations of individuals that any atom is taken on."""
    if isinstance(formula, Quantified):
        return math.prod(map(size, formula.variables)) * groundings(formula.body, size)
    return max((groundings(part, size) for part in formula.parts), default=1) if isinstance(formula, Joined) else 1


def spread(at: Places, domains: Places) -> dict[str, Array]:
    """More variables, on new axes before the others."""
    places = dict(at)
    for name, domain in domains.items():
        places[name] = domain.reshape(-1, *[1] * len(places))
    return places


class Semantics:
    """A grounding that is too large to take at once is halved. With ``random``, a sample stands for it instead."""

    def __init__(
        self, world: World, logic: Logic, random: np.random.Generator | None = None, at_once: int = GROUNDINGS_AT_ONCE
    ) -> None:
        self.world, self.logic, self.random, self.at_once = world, logic, random, at_once
        self._and, self._or, self._implies = (partial(_rising, f) for f in _connectives(logic.tnorm, world.xp))

    def __call__(self, formula: Formula, at: Places | None = None) -> Any:
        """A missing value never counts against a formula."""
        return self.bounds(formula, at or {})[1]

    def bounds(self, formula: Formula, at: Places) -> Truth:
        if isinstance(formula, Quantified):
            return self._quantified(formula, at)
        if not isinstance(formula, Joined):
            return self.world.truth(formula, at)
        parts = [self.bounds(part, at) for part in formula.parts]
        if not parts:
            return sure(self.world.array(np.ones(())))
        if formula.op in ("not", "implies"):
            return _not(parts[0]) if formula.op == "not" else self._implies(parts[0][::-1], parts[1])
        joins: dict[str, Callable[[Truth, Truth], Truth]] = {"and": self._and, "or": self._or, "iff": self._iff}
        return reduce(joins.get(formula.op, lambda a, b: _not(self._iff(a, b))), parts)

    def _iff(self, a: Truth, b: Truth) -> Truth:
        return self._and(self._implies(a[::-1], b), self._implies(b[::-1], a))

    def of_all(self, truths: Sequence[Any], weights: Sequence[float]) -> Any:
        """Several rules as one truth: their weighted p-mean error."""
        into, back = _means("pmean", self.logic.p)
        return back(sum(weight * into(truth) for truth, weight in zip(truths, weights, strict=True)) / sum(weights))

    def _quantified(self, formula: Quantified, at: Places) -> Truth:
        name, xp = getattr(self.logic, formula.op), self.world.xp
        into, back = _means(name, self.logic.p)
        turned = _not if formula.op == "exists" else lambda truth: truth
        around = math.prod(places.size for places in at.values()) * groundings(formula.body, self.world.size)
        extreme, own = name in ("min", "max"), tuple(range(len(formula.variables)))

        def gathered(truth: Any) -> Any:
            truth = into(truth).reshape((1,) * (len(at) + len(own) - truth.ndim) + tuple(truth.shape))
            return xp.amin(truth, own) if extreme else truth.mean(own)

        def over(domains: dict[str, Array]) -> Truth:
            widest = max(domains, key=lambda variable: len(domains[variable]))
            whole = domains[widest]
            if len(whole) == 1 or around * math.prod(map(len, domains.values())) <= self.at_once:
                return _rising(gathered, turned(self.bounds(formula.body, spread(at, domains))))
            half = len(whole) // 2
            if self.random and not at:
                return over(domains | {widest: self.random.permutation(whole)[:half]})
            halves = (over(domains | {widest: part}) for part in (whole[:half], whole[half:]))
            return _rising(xp.minimum if extreme else lambda a, b: b + (a - b) * half / len(whole), *halves)

        return turned(_rising(back, over({v: np.arange(self.world.size(v)) for v in formula.variables})))
