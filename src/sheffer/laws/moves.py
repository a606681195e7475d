"""Random changes to a law's shape. Each gives a start, which is then fitted and pruned."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import ONE, Factor, Node, Term, columns_of, group, rebuilt, with_terms
from sheffer.laws.fitting import Fit, Program, Sample
from sheffer.laws.library import Library, Monomial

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

    def pick[Item](self, items: Sequence[Item]) -> Item:
        return items[int(self.random.random() * len(items))]

    def chance(self, odds: float) -> bool:
        return self.random.random() < odds

    def term_values(self, site: int) -> Array:
        node, place = self.sites[site]
        return node.terms[place].scale * self.trace.products[site]

    def sum_values(self, node: Node) -> Array:
        return sum((self.term_values(k) for k, site in enumerate(self.sites) if site[0] is node), np.zeros(1))

    def _size(self, values: Array) -> float:
        return float(np.abs(values).mean()) + 1e-300

    def loosened(self, term: Term, columns: Sequence[int] = ()) -> Term:
        """With the powers of its positive columns free, and those of more columns."""
        positive, own = self.sample.positive, {factor.atom for factor in term.factors}
        factors = [Factor(atom, power, free or atom in positive) for atom, power, free in term.factors]
        factors += [
            Factor(column, 1e-6, True) for column in columns if column not in own and column in self.sample.logged
        ]
        return Term(term.scale, True, tuple(factors))

    def _monomial(self, size: float) -> Term:
        """A random one of about that size. It may be free in every column."""
        columns = self.own_columns if self.chance(0.6) else self.all_columns
        chosen = {self.pick(columns) for _ in range(self.pick((1, 1, 2, 2, 3, 4)))}
        options = (1.0, 1.0, 1.0, 2.0, -1.0, -1.0, -2.0)
        factors = tuple(
            Factor(c, self.pick(options if c in self.sample.logged else options[:4])) for c in sorted(chosen)
        )
        if self.chance(0.15) and (known := [t.factors for node in self.nodes for t in node.terms if t.factors]):
            factors = tuple(factor for factor in self.pick(known) if isinstance(factor.atom, int)) or factors
        if motif := bool(self.library.motifs) and self.chance(0.35):
            raised = self.pick((1.0, 1.0, -1.0, -1.0, 2.0, -2.0))
            factors = tuple(Factor(atom, power * raised) for atom, power, _ in self.pick(self.library.motifs))
        term = Term(size / self._size(self.sample.product(*factors)), True, factors)
        if self.chance(0.2 if motif else 0.7):
            return self.loosened(term, columns)
        return term

    def _random_size(self) -> float:
        return math.exp(self.random.uniform(-2, 0.8)) * self.pick((1, -1))

    def _replaced(self, site: int, *terms: Term) -> Node:
        node, place = self.sites[site]
        return with_terms(self.law, node, (*node.terms[:place], *terms, *node.terms[place + 1 :]))

    def random_site(self) -> tuple[int, Term]:
        site = int(self.random.random() * len(self.sites))
        return site, self.sites[site][0].terms[self.sites[site][1]]

    def _times(self, site: int, term: Term, factor: Factor) -> Node:
        """The term times a factor, at the scale that changes it the least."""
        values, old = self.sample.product(factor), self.term_values(site)
        if self.chance(0.5):
            return self._replaced(
                site, self.loosened(term, self.own_columns).times(factor).scaled(1 / float(np.median(values)))
            )
        gain = float(old @ (old * values) / ((old * values) @ (old * values) + 1e-300))
        return self._replaced(site, self.loosened(term, self.own_columns).times(factor).scaled(gain or 1.0))

    def added(self) -> Node:
        node = self.pick(self.nodes)
        size = 0.3 * self._random_size() * self._size(self.sum_values(node))
        if self.chance(0.2):
            term = Term(size)
        elif self.chance(0.5):
            term = self._monomial(size)
        else:
            change = self._monomial(0.3 * self._random_size())
            term = self.pick(node.terms).times(*change.factors).scaled(change.scale, True)
        terms = [
            self.loosened(old, self.own_columns) if old.factors and self.chance(0.7) else old for old in node.terms
        ]
        return with_terms(self.law, node, (*terms, term))

    def _new_factor(self) -> Factor:
        kind, argument = self.random.random(), self._monomial(self._random_size())
        power, free = self.pick(_OUTER_POWERS), self.chance(0.5)
        if kind < 0.4:
            bounded = argument if argument.scale > 0 else argument.scaled(0.2)
            more = (self._monomial(abs(self._random_size())),) * self.chance(0.2)
            return Factor(group(ONE, bounded, *more), power, free)
        if kind < 0.55:
            rising = Term(1.0, False, (Factor(Node("exp", (argument,))),))
            return Factor(group(rising, Term(self.pick((-1.0, -1.0, 1.0)), free)), self.pick((-1.0, 1.0)))
        function = self.pick(_WRAPPERS)
        shift = (Term(self.random.normal()),) * (function != "exp" and self.chance(0.25))
        inverse = function == "cosh" and self.chance(0.6)
        return Factor(
            Node(function, (argument.scaled(0.3 if function == "asin" else 1), *shift)), -1.0 if inverse else 1.0
        )

    def multiplied(self) -> Node:
        node, factor = self.pick(self.nodes), self._new_factor()
        if len(node.terms) == 1 or self.chance(0.5):
            return self._times(*self.random_site(), factor)
        gain = 1 / self._size(self.sample.product(factor))
        return with_terms(
            self.law, node, [self.loosened(Term(gain), self.own_columns).times(Factor(group(*node.terms)), factor)]
        )

    def wrapped(self) -> Node:
        """A function or a power of a sum, or of a term, that starts close to what it replaces."""
        site, term = self.random_site()
        node = self.sites[site][0]
        terms, values = (node.terms, self.sum_values(node)) if self.chance(0.6) else ((term,), self.term_values(site))
        largest, mean = float(np.abs(values).max()) + 1e-300, float(values.mean())
        rate = self.random.uniform(0.2, 0.95) / largest
        kind = self.pick(("power", "power", "exp", "ln", "ln", "sin", "tanh", "asin", "atan"))
        inner = [(self.loosened(t) if self.chance(0.5) else t).scaled(rate, True) for t in terms]
        if kind == "power":
            power = self.pick(_OUTER_POWERS)
            inner = [t.scaled(1 / power) for t in inner] + [Term(1 - rate * mean / power)]
            made = [Term(mean or largest, True, (Factor(group(*inner), power, self.chance(0.5)),))]
            made = [made[0]._replace(scale=1 / rate), Term(mean - 1 / rate)] if self.chance(0.5) else made
        else:
            sign = self.pick((1.0, -1.0))
            inner = [t.scaled(sign) for t in inner] + [Term(1.0)] * (kind == "ln")
            made = [Term(sign / rate, True, (Factor(Node(kind, tuple(inner))),))] + [Term(-sign / rate)] * (
                kind == "exp"
            )
        if self.chance(0.4):
            made[0] = self.loosened(made[0], self.own_columns)
        return with_terms(self.law, node, made) if len(terms) > 1 else self._replaced(site, *made)

    def swapped(self) -> Node:
        """Another function of the same argument, or another power of the same atom."""
        site, term = self.random_site()
        places = [k for k, factor in enumerate(term.factors) if factor.atom not in self.sample.logged]
        if not places:
            return self.multiplied()
        place = self.pick(places)
        (atom, power, _), rest = term.factors[place], term.factors[:place] + term.factors[place + 1 :]
        if isinstance(atom, Node) and atom.function != "group" and self.chance(0.2):
            return self._replaced(site, Term(term.scale, True, (*rest, Factor(group(*atom.terms), power))))
        if isinstance(atom, int) or self.chance(0.3):
            new = Factor(atom, power, True) if self.chance(0.5) else Factor(atom, round(power) + self.pick((-1.0, 1.0)))
            return self._replaced(site, Term(term.scale, True, (*rest, new)))
        varying = [self.loosened(t) if self.chance(0.5) else t.scaled(1, True) for t in atom.terms if t.factors]
        varying = [t.scaled(gain) for gain in [self.pick((1.0, 1.0, -1.0, 0.5, 2.0))] for t in varying]
        function = self.pick((*_WRAPPERS, "group", "group", "group", "group"))
        shift = (ONE,) if function == "group" else (Term(1.0),) * (function == "ln" or self.chance(0.2))
        raised = self.pick(_OUTER_POWERS if function == "group" else (1.0, 1.0, 1.0, -1.0, 2.0))
        new = Factor(Node(function, (*varying, *shift)), raised, function == "group")
        values, old = self.sample.product(new), self.trace.atoms[atom]
        gain = self._size(np.abs(old) ** power) / self._size(values) * math.copysign(1, values.mean())
        return self._replaced(site, self.loosened(Term(term.scale * gain, True, (*rest, new))))

    def removed(self) -> Node:
        site, term = self.random_site()
        if len(self.sites[site][0].terms) > 1 and (self.chance(0.5) or not term.factors):
            return self.released(self._replaced(site))
        if not term.factors:
            return self.added()
        gone = self.pick([f for f in term.factors if isinstance(f.atom, Node)] or term.factors)
        values = self.trace.atoms[gone.atom]
        typical = float(np.median(values**gone.power if gone.keeps_sign else np.abs(values) ** gone.power))
        rest = Term(term.scale * typical, True, tuple(factor for factor in term.factors if factor is not gone))
        return self._replaced(site, self.loosened(rest, self.own_columns))

    def released(self, law: Node | None = None) -> Node:
        columns = self.all_columns if self.chance(0.4) else ()
        return rebuilt(
            law or self.law,
            lambda _, terms: (self.loosened(t, columns) if t.factors else t.scaled(1, True) for t in terms),
        )

    def shifted(self) -> Node:
        """A column, less a constant, or times a column that may be negative."""
        site, term = self.random_site()
        if (signed := [c for c in self.all_columns if c not in self.sample.logged]) and self.chance(0.7):
            return self._times(site, term, Factor(self.pick(signed)))
        columns = [factor for factor in term.factors if isinstance(factor.atom, int)]
        if not columns:
            return self.multiplied()
        old = self.pick(columns)
        offset = Term(0.2 * self._random_size() * self._size(self.trace.atoms[old.atom]))
        new = old._replace(atom=group(Term(1.0, False, (Factor(old.atom),)), offset))
        return self._replaced(site, Term(term.scale, True, tuple(new if f is old else f for f in term.factors)))

    def regrouped(self) -> Node:
        """The same function, with a bracket opened, closed, or multiplied through."""
        site, term = self.random_site()
        node = self.sites[site][0]
        groups = [f for f in term.factors if isinstance(f.atom, Node) and f.atom.function == "group"]
        if not groups or (len(node.terms) > 1 and self.chance(0.3)):
            chosen = [t for t in node.terms if t is term or self.chance(0.75)]
            common = tuple(
                f for f in term.factors if self.chance(0.7) and any(f in t.factors for t in chosen if t is not term)
            )
            inner = (t.times(*_inverse(common)).scaled(1 / term.scale, t is not term) for t in chosen)
            whole = Term(term.scale, True, (*common, Factor(group(*inner))))
            return with_terms(self.law, node, [*(t for t in node.terms if t not in chosen), whole])
        factor = self.pick(groups)
        assert isinstance(factor.atom, Node)
        rest = Term(term.scale, term.free, tuple(f for f in term.factors if f is not factor))
        if factor.power in (1, 2) and not factor.free and self.chance(0.5):
            rest = rest.times(Factor(factor.atom)) if factor.power == 2 else rest
            return self._replaced(site, *(rest.times(*t.factors).scaled(t.scale, t.free) for t in factor.atom.terms))
        lead = self.pick(factor.atom.terms)
        if self.chance(0.3):
            pulled = tuple(
                Factor(f.atom, -f.power / factor.power, f.free or factor.free)
                for f in rest.factors
                if f.atom in self.sample.logged
            )
            lead = Term(1.0, False, pulled)
        through = lead.factors if self.chance(0.7) else tuple(f for f in lead.factors if self.chance(0.5))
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
                yield self.pick(kinds)()
            except OverflowError, ValueError, ZeroDivisionError:
                continue


def _inverse(factors: Monomial) -> Monomial:
    return tuple(Factor(atom, -power, free) for atom, power, free in factors)
