"""Changes to a law's shape. Each gives a start, which is then fitted and pruned."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import ONE, Factor, Node, Term, columns_of, group, rebuilt, with_terms
from sheffer.laws.fitting import Fit, Program, Sample
from sheffer.laws.library import Library, Monomial, Shelf

Item = TypeVar("Item")
_WRAPPERS = ("exp", "exp", "ln", "ln", "sin", "cos", "tanh", "tanh", "asin", "atan", "cosh")
_OUTER_POWERS = (-2.0, -1.0, -1.0, -1.0, -0.5, 0.5, 0.5, 2.0)


class Moves:
    """The neighbours of one fit, on a few rows. New monomials read ``columns``."""

    def __init__(
        self, sample: Sample, fit: Fit, columns: Sequence[int], library: Library, random: np.random.Generator
    ) -> None:
        self.sample, self.law, self.library, self.random = sample, fit.law, library, random
        program = Program(fit.law, sample.width)
        self.nodes, self.trace = program.nodes, sample.trace(program, fit.relative, fit.spread)
        self.sites = [(node, place) for node in self.nodes for place in range(len(node.terms))]
        self.all_columns, self.own_columns = list(columns), columns_of(fit.law) or list(columns)

    def _pick(self, items: Sequence[Item]) -> Item:
        return items[int(self.random.random() * len(items))]

    def _chance(self, odds: float) -> bool:
        return self.random.random() < odds

    def _term_values(self, site: int) -> Array:
        node, place = self.sites[site]
        return node.terms[place].scale * self.trace.products[site]

    def _sum_values(self, node: Node) -> Array:
        return sum((self._term_values(k) for k, site in enumerate(self.sites) if site[0] is node), np.zeros(1))

    def _size(self, values: Array) -> float:
        return float(np.abs(values).mean()) + 1e-300

    def _loose(self, term: Term, columns: Sequence[int] = ()) -> Term:
        """With the powers of its positive columns free, and those of more columns."""
        positive, own = self.sample.positive, {factor.atom for factor in term.factors}
        factors = [Factor(atom, power, free or atom in positive) for atom, power, free in term.factors]
        factors += [
            Factor(column, 1e-6, True) for column in columns if column not in own and column in self.sample.logged
        ]
        return Term(term.scale, True, tuple(factors))

    def _monomial(self, size: float) -> Term:
        """A random one of about that size. It may be free in every column."""
        columns = self.own_columns if self._chance(0.6) else self.all_columns
        chosen = {self._pick(columns) for _ in range(self._pick((1, 1, 2, 2, 3, 4)))}
        options = (1.0, 1.0, 1.0, 2.0, -1.0, -1.0, -2.0)
        factors = tuple(
            Factor(c, self._pick(options if c in self.sample.logged else options[:4])) for c in sorted(chosen)
        )
        if self._chance(0.15) and (known := [t.factors for node in self.nodes for t in node.terms if t.factors]):
            factors = tuple(factor for factor in self._pick(known) if isinstance(factor.atom, int)) or factors
        if motif := bool(self.library.motifs) and self._chance(0.35):
            raised = self._pick((1.0, 1.0, -1.0, -1.0, 2.0, -2.0))
            factors = tuple(Factor(atom, power * raised) for atom, power, _ in self._pick(self.library.motifs))
        term = Term(size / self._size(self.sample.values(group(Term(1.0, False, factors)))), True, factors)
        if self._chance(0.2 if motif else 0.7):
            return self._loose(term, columns)
        return term

    def _random_size(self) -> float:
        return math.exp(self.random.uniform(-2, 0.8)) * self._pick((1, -1))

    def _replaced(self, site: int, *terms: Term) -> Node:
        node, place = self.sites[site]
        return with_terms(self.law, node, (*node.terms[:place], *terms, *node.terms[place + 1 :]))

    def _site(self) -> tuple[int, Term]:
        site = int(self.random.random() * len(self.sites))
        return site, self.sites[site][0].terms[self.sites[site][1]]

    def _times(self, site: int, term: Term, factor: Factor) -> Node:
        """The term times a factor, at the scale that changes it the least."""
        values, old = self.sample.values(group(Term(1.0, False, (factor,)))), self._term_values(site)
        if self._chance(0.5):
            return self._replaced(
                site, self._loose(term, self.own_columns).times(factor).scaled(1 / float(np.median(values)))
            )
        gain = float(old @ (old * values) / ((old * values) @ (old * values) + 1e-300))
        return self._replaced(site, self._loose(term, self.own_columns).times(factor).scaled(gain or 1.0))

    def added(self) -> Node:
        node = self._pick(self.nodes)
        size = 0.3 * self._random_size() * self._size(self._sum_values(node))
        if self._chance(0.2):
            term = Term(size)
        elif self._chance(0.5):
            term = self._monomial(size)
        else:
            change = self._monomial(0.3 * self._random_size())
            term = self._pick(node.terms).times(*change.factors).scaled(change.scale, True)
        terms = [self._loose(old, self.own_columns) if old.factors and self._chance(0.7) else old for old in node.terms]
        return with_terms(self.law, node, (*terms, term))

    def _new_factor(self) -> Factor:
        kind, argument = self.random.random(), self._monomial(self._random_size())
        power, free = self._pick(_OUTER_POWERS), self._chance(0.5)
        if kind < 0.4:
            bounded = argument if argument.scale > 0 else argument.scaled(0.2)
            more = (self._monomial(abs(self._random_size())),) * self._chance(0.2)
            return Factor(group(ONE, bounded, *more), power, free)
        if kind < 0.55:
            rising = Term(1.0, False, (Factor(Node("exp", (argument,))),))
            return Factor(group(rising, Term(self._pick((-1.0, -1.0, 1.0)), free)), self._pick((-1.0, 1.0)))
        function = self._pick(_WRAPPERS)
        shift = (Term(self.random.normal()),) * (function != "exp" and self._chance(0.25))
        inverse = function == "cosh" and self._chance(0.6)
        return Factor(
            Node(function, (argument.scaled(0.3 if function == "asin" else 1), *shift)), -1.0 if inverse else 1.0
        )

    def multiplied(self) -> Node:
        node, factor = self._pick(self.nodes), self._new_factor()
        if len(node.terms) == 1 or self._chance(0.5):
            return self._times(*self._site(), factor)
        gain = 1 / self._size(self.sample.values(group(Term(1.0, False, (factor,)))))
        return with_terms(
            self.law, node, [self._loose(Term(gain), self.own_columns).times(Factor(group(*node.terms)), factor)]
        )

    def wrapped(self) -> Node:
        """A function or a power of a sum, or of a term, that starts close to what it replaces."""
        site, term = self._site()
        node = self.sites[site][0]
        terms, values = (
            (node.terms, self._sum_values(node)) if self._chance(0.6) else ((term,), self._term_values(site))
        )
        largest, mean = float(np.abs(values).max()) + 1e-300, float(values.mean())
        rate = self.random.uniform(0.2, 0.95) / largest
        kind = self._pick(("power", "power", "exp", "ln", "ln", "sin", "tanh", "asin", "atan"))
        inner = [(self._loose(t) if self._chance(0.5) else t).scaled(rate, True) for t in terms]
        if kind == "power":
            power = self._pick(_OUTER_POWERS)
            inner = [t.scaled(1 / power) for t in inner] + [Term(1 - rate * mean / power)]
            made = [Term(mean or largest, True, (Factor(group(*inner), power, self._chance(0.5)),))]
            made = [made[0]._replace(scale=1 / rate), Term(mean - 1 / rate)] if self._chance(0.5) else made
        else:
            sign = self._pick((1.0, -1.0))
            inner = [t.scaled(sign) for t in inner] + [Term(1.0)] * (kind == "ln")
            made = [Term(sign / rate, True, (Factor(Node(kind, tuple(inner))),))] + [Term(-sign / rate)] * (
                kind == "exp"
            )
        if self._chance(0.4):
            made[0] = self._loose(made[0], self.own_columns)
        return with_terms(self.law, node, made) if len(terms) > 1 else self._replaced(site, *made)

    def swapped(self) -> Node:
        """Another function of the same argument, or another power of the same atom."""
        site, term = self._site()
        places = [k for k, factor in enumerate(term.factors) if factor.atom not in self.sample.logged]
        if not places:
            return self.multiplied()
        place = self._pick(places)
        (atom, power, _), rest = term.factors[place], term.factors[:place] + term.factors[place + 1 :]
        if isinstance(atom, Node) and atom.function != "group" and self._chance(0.2):
            return self._replaced(site, Term(term.scale, True, (*rest, Factor(group(*atom.terms), power))))
        if isinstance(atom, int) or self._chance(0.3):
            new = (
                Factor(atom, power, True) if self._chance(0.5) else Factor(atom, round(power) + self._pick((-1.0, 1.0)))
            )
            return self._replaced(site, Term(term.scale, True, (*rest, new)))
        varying = [self._loose(t) if self._chance(0.5) else t.scaled(1, True) for t in atom.terms if t.factors]
        varying = [t.scaled(gain) for gain in [self._pick((1.0, 1.0, -1.0, 0.5, 2.0))] for t in varying]
        function = self._pick((*_WRAPPERS, "group", "group", "group", "group"))
        shift = (ONE,) if function == "group" else (Term(1.0),) * (function == "ln" or self._chance(0.2))
        raised = self._pick(_OUTER_POWERS if function == "group" else (1.0, 1.0, 1.0, -1.0, 2.0))
        new = Factor(Node(function, (*varying, *shift)), raised, function == "group")
        values, old = self.sample.values(group(Term(1.0, False, (new,)))), self.trace.atoms[atom]
        gain = self._size(np.abs(old) ** power) / self._size(values) * math.copysign(1, values.mean())
        return self._replaced(site, self._loose(Term(term.scale * gain, True, (*rest, new))))

    def removed(self) -> Node:
        site, term = self._site()
        if len(self.sites[site][0].terms) > 1 and (self._chance(0.5) or not term.factors):
            return self.released(self._replaced(site))
        if not term.factors:
            return self.added()
        gone = self._pick([f for f in term.factors if isinstance(f.atom, Node)] or term.factors)
        values = self.trace.atoms[gone.atom]
        typical = float(np.median(values**gone.power if gone.keeps_sign else np.abs(values) ** gone.power))
        rest = Term(term.scale * typical, True, tuple(factor for factor in term.factors if factor is not gone))
        return self._replaced(site, self._loose(rest, self.own_columns))

    def released(self, law: Node | None = None) -> Node:
        columns = self.all_columns if self._chance(0.4) else ()
        return rebuilt(
            law or self.law,
            lambda _, terms: (self._loose(t, columns) if t.factors else t.scaled(1, True) for t in terms),
        )

    def shifted(self) -> Node:
        """A column, less a constant, or times a column that may be negative."""
        site, term = self._site()
        if (signed := [c for c in self.all_columns if c not in self.sample.logged]) and self._chance(0.7):
            return self._times(site, term, Factor(self._pick(signed)))
        columns = [factor for factor in term.factors if isinstance(factor.atom, int)]
        if not columns:
            return self.multiplied()
        old = self._pick(columns)
        offset = Term(0.2 * self._random_size() * self._size(self.trace.atoms[old.atom]))
        new = old._replace(atom=group(Term(1.0, False, (Factor(old.atom),)), offset))
        return self._replaced(site, Term(term.scale, True, tuple(new if f is old else f for f in term.factors)))

    def regrouped(self) -> Node:
        """The same function, with a bracket opened, closed, or multiplied through."""
        site, term = self._site()
        node = self.sites[site][0]
        groups = [f for f in term.factors if isinstance(f.atom, Node) and f.atom.function == "group"]
        if not groups or (len(node.terms) > 1 and self._chance(0.3)):
            chosen = [t for t in node.terms if t is term or self._chance(0.75)]
            common = tuple(
                f for f in term.factors if self._chance(0.7) and any(f in t.factors for t in chosen if t is not term)
            )
            inner = (t.times(*_inverse(common)).scaled(1 / term.scale, t is not term) for t in chosen)
            whole = Term(term.scale, True, (*common, Factor(group(*inner))))
            return with_terms(self.law, node, [*(t for t in node.terms if t not in chosen), whole])
        factor = self._pick(groups)
        assert isinstance(factor.atom, Node)
        rest = Term(term.scale, term.free, tuple(f for f in term.factors if f is not factor))
        if factor.power in (1, 2) and not factor.free and self._chance(0.5):
            rest = rest.times(Factor(factor.atom)) if factor.power == 2 else rest
            return self._replaced(site, *(rest.times(*t.factors).scaled(t.scale, t.free) for t in factor.atom.terms))
        lead = self._pick(factor.atom.terms)
        if self._chance(0.3):
            pulled = tuple(
                Factor(f.atom, -f.power / factor.power, f.free or factor.free)
                for f in rest.factors
                if f.atom in self.sample.logged
            )
            lead = Term(1.0, False, pulled)
        through = lead.factors if self._chance(0.7) else tuple(f for f in lead.factors if self._chance(0.5))
        inner = (
            t.times(*_inverse(through)).scaled(1 / abs(lead.scale), lead.free and t is not lead)
            for t in factor.atom.terms
        )
        outside = tuple(Factor(f.atom, f.power * factor.power, f.free or factor.free) for f in through)
        whole = rest.times(*outside, factor._replace(atom=group(*inner))).scaled(abs(lead.scale) ** factor.power, True)
        return self._replaced(site, whole)

    def drawn(self, count: int, *, shorter: bool = False) -> Iterator[Node]:
        """Random changes. With ``shorter``, only those that may shorten a law that already fits."""
        kinds: list[Callable[[], Node]] = [self.regrouped, self.removed, self.swapped]
        kinds += [self.regrouped] if shorter else [self.added, self.multiplied, self.wrapped] * 2
        kinds += [] if shorter else [self.multiplied, self.shifted, self.swapped, self.released]
        for _ in range(count):
            try:
                yield self._pick(kinds)()
            except OverflowError, ValueError, ZeroDivisionError:
                continue

    def _unexplained(self) -> tuple[Array, Array, float]:
        """What the fitted constants can do, the residuals that they cannot, and the length of those."""
        jacobian = np.nan_to_num(self.trace.jacobian, posinf=0, neginf=0)
        jacobian = jacobian / (np.abs(jacobian).max(axis=1, keepdims=True, initial=0) + 1e-300)
        basis = np.linalg.qr(jacobian.T)[0].T
        residuals = self.trace.residuals - (basis @ self.trace.residuals) @ basis
        length = math.sqrt(residuals @ residuals) + 1e-300
        return basis, residuals, length

    def pursued(self) -> Iterator[Node]:
        """One more term in the whole sum: the likeliest of each family of pieces."""
        (basis, residuals, length), shelf = self._unexplained(), self.library.terms
        shares, weights = shelf.screened(self.trace.effects[-1], basis, residuals / length)
        for start, end in pairwise([0, *shelf.ends.tolist()]):
            number = start + int(np.nan_to_num(shares[start:end]).argmax())
            new = Term(length * float(weights[number] / shelf.sizes[number]), True, shelf.piece(number))
            yield group(*(term.scaled(1, True) for term in self.law.terms), new)

    def screened(self, sites: int, each: int) -> Iterator[Node]:
        """The pieces of the library that would explain the most of the residuals, at a few places in the law."""
        basis, residuals, length = self._unexplained()
        for _ in range(sites):
            site, term = self._site()
            node = self.sites[site][0]
            effect, kind = self.trace.effects[self.nodes.index(node)], self.random.random()
            if kind < 0.35:
                term, gain = Term(1.0), effect
            elif kind < 0.7 or len(node.terms) == 1:
                gain = effect * self._term_values(site)
            else:
                term, gain = Term(1.0, True, (Factor(group(*node.terms)),)), effect * self._sum_values(node)
            raising = kind >= 0.35 and self._chance(0.4)
            shelf = self.library.factors if raising else self.library.terms
            for piece, weight in self._likeliest(shelf, gain, basis, residuals / length, each):
                weight *= length
                others = [t for t in node.terms if t is not term] if term in node.terms else []
                loose = self._chance(0.5)
                if raising:
                    powers = (self._pick((1.0, 2.0)) * math.copysign(1, weight), False) if loose else (weight, True)
                    raised = (Factor(atom, power * powers[0], powers[1]) for atom, power, _ in piece)
                    yield with_terms(self.law, node, [*others, self._loose(term, self.own_columns).times(*raised)])
                else:
                    new = term.times(*piece).scaled(weight, True)
                    terms = [self._loose(t) if loose else t for t in (*node.terms, new)]
                    yield with_terms(self.law, node, terms)

    def _likeliest(
        self, shelf: Shelf, gain: Array, basis: Array, residuals: Array, count: int
    ) -> Iterator[tuple[Monomial, float]]:
        self.sample.meter.seconds += 2e-4 + shelf.values.size * (3e-10 + 4e-11 * len(basis))
        shares, weights = shelf.screened(gain, basis, residuals)
        worth = np.nan_to_num(-np.log1p(-np.minimum(shares, 0.9999))) * self._pick((8, 20, 60)) - shelf.costs
        for number in np.argpartition(-worth, count)[:count].tolist():
            if math.isfinite(weight := float(weights[number] / shelf.sizes[number])) and weight:
                yield shelf.piece(number), weight


def _inverse(factors: Monomial) -> Monomial:
    return tuple(Factor(atom, -power, free) for atom, power, free in factors)
