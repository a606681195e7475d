"""A stock of small pieces of law, with their values on some rows, from which a residual picks what it resembles."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import ONE, Factor, Node, Term, group, nodes_of
from sheffer.laws.fitting import Sample

Monomial = tuple[Factor, ...]
Maker = Callable[[int], Monomial]

_MONOMIALS, _ARGUMENTS, _WAVES, _BENDS = 500, 70, 2400, 700


class Shelf:
    """Pieces, which are made only when they are asked for."""

    def __init__(self, parts: Sequence[tuple[Array, Array, Maker]]) -> None:
        """Each part has values, costs, and what makes its piece of a given number."""
        values = np.concatenate([part[0] for part in parts], dtype=np.float32)
        sizes = np.abs(values).max(axis=1, keepdims=True)
        usable = np.isfinite(sizes) & (sizes > 0)
        self.values, self.sizes = np.where(usable, values / sizes, np.float32(0)), sizes[:, 0]
        self.squares, self.costs = self.values**2, np.concatenate([part[1] for part in parts])
        self.ends, self._makers = np.cumsum([len(part[1]) for part in parts]), [part[2] for part in parts]

    def piece(self, number: int) -> Monomial:
        part = int(np.searchsorted(self.ends, number, "right"))
        return self._makers[part](number - (int(self.ends[part - 1]) if part else 0))

    def screened(self, gain: Array, basis: Array, residuals: Array) -> tuple[Array, Array]:
        """For each piece times ``gain``: the share of the residuals that it explains, and its weight.

        The residuals are orthogonal to the rows of ``basis``, which are what the fitted constants can already do.
        """
        size = np.abs(gain).max() + 1e-300
        gain = (gain / size).astype(np.float32)
        overlaps = self.values @ (np.vstack([residuals, basis]).astype(np.float32) * gain).T
        whole = self.squares @ gain**2
        new = np.maximum(whole - np.einsum("ij,ij->i", overlaps[:, 1:], overlaps[:, 1:]), 0) + 3e-6 * whole + 1e-30
        return overlaps[:, 0] ** 2 / new, overlaps[:, 0] / new / size


class Library:
    """``terms`` are to be added to a sum. ``factors`` are to be raised to a power, and their values are logarithms.

    ``motifs`` are products that have served well so far, and so are likely arguments.
    """

    def __init__(
        self, sample: Sample, columns: Sequence[int], motifs: Sequence[Monomial], random: np.random.Generator
    ) -> None:
        self.motifs = motifs
        self._sample, self._columns, self._random = sample, list(columns), random
        pairs = [(a, b, -1.0) for a, b in combinations(columns, 2)]
        pairs += [(a, b, 1.0) for a, b, _ in pairs if random.random() < 2 / len(columns)]
        self._joins = [group(Term(1.0, False, (Factor(a),)), Term(sign, False, (Factor(b),))) for a, b, sign in pairs]
        x = sample.columns[0]
        self._values = dict[object, Array](enumerate(x)) | {
            join: x[a] + sign * x[b] for join, (a, b, sign) in zip(self._joins, pairs, strict=True)
        }
        plain, arguments = [(), *self._drawn(_MONOMIALS, 0.35)], self._drawn(_ARGUMENTS, 0.08)
        self._values |= {a: sample.product(Factor(a)) for m in motifs for a, _, _ in m if a not in self._values}
        self._prices = np.array([*map(_price, arguments), *[1.0] * len(motifs)])
        self._arguments, plain = [*arguments, *motifs], [*plain, *motifs]
        self._inputs = self._products(self._arguments)
        prices = np.array([_price(monomial) for monomial in plain])
        waves, steady = self._waves(), self._bends(("exp", "bump", "tanh", "ln", "inverse"))
        products = self._products(plain), prices, plain.__getitem__
        self.monomials, self.terms = Shelf([products]), Shelf([products, waves, *steady])
        bases = [self._waves(_WAVES // 2), *self._bends(("inverse", "inverse"))]
        joins = [(Factor(join),) for join in self._joins]
        bases += [(self._products(joins), np.full(len(joins), 3.0), joins.__getitem__)] if joins else []
        self.factors = Shelf([(np.log(np.abs(values) + 1e-9), costs, make) for values, costs, make in bases])
        sample.meter.seconds += 0.012 + 9e-5 * len(sample)

    def _drawn(self, count: int, squares: float) -> list[Monomial]:
        """Every column, and random products of up to four, some with a difference of two among them."""
        found: dict[Monomial, None] = dict.fromkeys((Factor(column),) for column in self._columns)
        found |= dict.fromkeys((Factor(join, 1.0 + (squares > 0.2)),) for join in self._joins[: count // 4])
        draws = self._random.random((2 * count, 12)).tolist()
        for length, joined, pick, *rest in draws:
            chosen = {self._columns[int(u * len(self._columns))]: v for u, v in zip(rest[:4], rest[4:], strict=False)}
            factors = [
                Factor(
                    column,
                    (1.0 if v < 0.65 or column not in self._sample.positive else -1.0) * (1 + (v * 99 % 1 < squares)),
                )
                for column, v in sorted(list(chosen.items())[: 1 + int(3.6 * length)])
            ]
            if joined < 0.2 and self._joins:
                factors = [*factors[:1], Factor(self._joins[int(pick * len(self._joins))], 1.0 + (rest[8] < squares))]
            found[tuple(factors)] = None
            if len(found) >= count:
                break
        return list(found)

    def _products(self, monomials: Sequence[Monomial]) -> Array:
        values = np.ones((len(monomials), len(self._sample)))
        for row, monomial in zip(values, monomials, strict=True):
            for atom, power, _ in monomial:
                row *= self._values[atom] if power == 1 else self._values[atom] ** power
        return values

    def _picks(self, count: int) -> Array:
        """Numbers of arguments, the simpler ones more often."""
        odds = np.exp(-0.25 * self._prices)
        return self._random.choice(len(odds), count, p=odds / odds.sum())

    def _waves(self, count: int = _WAVES) -> tuple[Array, Array, Maker]:
        """Of any frequency, or of one that is a short number."""
        random, which = self._random, self._picks(count)
        fastest = min(max(6.0, 0.2 * count / len(self._arguments)), 0.5 * len(self._sample))
        deviations = self._inputs.std(axis=1)[which] + 1e-300
        rates = (0.2 + fastest * random.random(count) ** 1.5) / deviations
        short = random.choice([0.5, 1, 1, 1, 2, math.pi, 2 * math.pi], count)
        plain = (random.random(count) < 0.25) & (np.abs(np.log(short * deviations)) < 3)
        rates, cosine = np.where(plain, short, rates), random.random(count) < 0.5
        angles = (self._inputs[which] * rates[:, None] + cosine[:, None] * (math.pi / 2)).astype(np.float32)

        def make(k: int) -> Monomial:
            phase = (Term(1e-3),) * (random.random() < 0.6)
            return (
                Factor(Node("cos" if cosine[k] else "sin", (Term(rates[k], True, self._arguments[which[k]]), *phase))),
            )

        return np.sin(angles), self._prices[which] + np.where(plain, 4, 8), make

    def _bends(self, families: Sequence[str]) -> list[tuple[Array, Array, Maker]]:
        return [self._bend(family, _BENDS // 4) for family in families]

    def _bend(self, family: str, count: int) -> tuple[Array, Array, Maker]:
        random, which = self._random, self._picks(count)
        inputs = self._inputs[which]
        low, high = inputs.min(axis=1), inputs.max(axis=1)
        rates = np.exp(random.uniform(-1.5, 2.3, count)) / (inputs.std(axis=1) + 1e-300)
        centres = inputs[np.arange(count), random.integers(inputs.shape[1], size=count)]
        if family in ("ln", "inverse"):
            gaps = (high - low) * np.exp(random.uniform(-4, 1.5, count))
            centres = np.where(random.random(count) < 0.6, low - gaps, high + gaps)
            centres = np.where((low > 0) & (random.random(count) < 0.4) & (family == "ln"), 0, centres)
        elif family == "exp":
            rates, centres = rates * np.where(random.random(count) < 0.7, -1, 0.3), np.zeros(count)
        shifted = inputs - centres[:, None]
        scaled = (rates[:, None] * shifted).astype(np.float32)
        values = {
            "exp": lambda: np.exp(scaled),
            "bump": lambda: np.exp(-(scaled**2)),
            "tanh": lambda: np.tanh(scaled),
            "ln": lambda: np.log(np.abs(shifted)),
            "inverse": lambda: -centres[:, None] / shifted,
        }[family]()

        def make(k: int) -> Monomial:
            argument, rate, centre = self._arguments[which[k]], float(rates[k]), float(centres[k])
            distance = Term(1.0, False, argument), Term(-centre)
            match family:
                case "bump":
                    return (Factor(Node("exp", (Term(-(rate**2), True, (Factor(group(*distance), 2.0),)),))),)
                case "ln":
                    return (Factor(Node("ln", distance)),)
                case "inverse":
                    return (Factor(group(ONE, Term(-1 / (centre or 1e-9), True, argument)), -1.0),)
            return (Factor(Node(family, (Term(rate, True, argument), Term(-rate * centre)))),)

        return values, self._prices[which] + (12 if family in ("bump", "tanh") else 8), make


def _price(monomial: Monomial) -> float:
    return sum(1.5 + 0.5 * (abs(power) > 1) + 2 * isinstance(atom, Node) for atom, power, _ in monomial)


def motifs_of(laws: Iterable[Node], count: int = 6) -> list[Monomial]:
    """The commonest products of columns and differences inside those laws, with their powers made whole."""
    found = Counter[Monomial]()
    for node in (node for law in laws for node in nodes_of(law)[:-1]):
        for term in node.terms:
            own = [f for f in term.factors if abs(f.power) > 0.1 and (isinstance(f.atom, int) or _is_join(f.atom))]
            unit = min((abs(factor.power) for factor in own), default=1)
            if len(own) > 1 and max(abs(factor.power) for factor in own) < 3.5 * unit:
                found[tuple(Factor(atom, float(round(power / unit))) for atom, power, _ in own)] += 1
    return [motif for motif, _ in found.most_common(count)]


def _is_join(node: Node) -> bool:
    return node.function == "group" and all(
        not t.free and [type(f.atom) for f in t.factors] == [int] for t in node.terms
    )
