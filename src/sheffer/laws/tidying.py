"""Rewriting a law in its plainest form. A rewrite may be a little off, since every law is fitted again after it."""

import math
from collections.abc import Collection, Iterable

from sheffer.laws.expression import Atom, Factor, Node, Term
from sheffer.laws.numbers import powers, scales

_AT = {"exp": math.exp, "ln": lambda u: math.log(abs(u)), "asin": lambda u: math.asin(min(max(u, -1), 1))}
_ODD = ("sin", "tanh", "asin", "atan")


def tidy(law: Node, positive: Collection[int]) -> Node | None:
    """``positive`` are the columns that are never negative. None if a constant overflows."""
    try:
        return Node("group", _Tidier(positive).terms(law.terms))
    except OverflowError, ValueError, ZeroDivisionError:
        return None


def _order(factor: Factor) -> tuple[bool, object]:
    return type(factor.atom) is Node, factor.atom if type(factor.atom) is int else repr(factor.atom)


class _Tidier:
    def __init__(self, positive: Collection[int]) -> None:
        self.positive = positive

    def terms(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        merged: dict[tuple[Factor, ...], Term] = {}
        for term in terms:
            for part in self._flattened(self._term(term)) if term.scale else ():
                if same := merged.get(part.factors):
                    part = Term(same.scale + part.scale, same.free or part.free, part.factors)
                merged[part.factors] = part
        return tuple(
            Term(scale, free or scales().cost(scale) is None, factors)
            for scale, free, factors in merged.values()
            if scale
        )

    def _flattened(self, term: Term) -> list[Term]:
        if len(term.factors) == 1 and not term.free:
            ((atom, power, free),) = term.factors
            if type(atom) is Node and atom.function == "group" and power == 1 and not free:
                return [inner.scaled(term.scale) for inner in atom.terms]
        return [term]

    def _term(self, term: Term) -> Term:
        scale, free, exponent = term.scale, term.free, list[Term]()
        found: dict[Atom, Factor] = {}
        for factor in term.factors:
            if not factor.power:
                continue
            part = Term(1.0, False, (factor,)) if type(factor.atom) is int else self._raised(factor)
            scale, free = scale * part.scale, free or part.free
            for atom, power, loose in part.factors:
                if type(atom) is Node and atom.function == "exp":
                    exponent += [inner.scaled(power, loose) for inner in atom.terms]
                elif same := found.get(atom):
                    found[atom] = Factor(atom, same.power + power, same.free or loose)
                else:
                    found[atom] = Factor(atom, power, loose)
        factors = [Factor(a, p, loose or powers().cost(p) is None) for a, p, loose in found.values() if p]
        if rising := self.terms(exponent) if len(exponent) > 1 else tuple(exponent):
            factors.append(Factor(Node("exp", rising)))
        return Term(scale, free, tuple(sorted(factors, key=_order)))

    def _raised(self, factor: Factor) -> Term:
        """A node to a power, as a term."""
        assert isinstance(factor.atom, Node)
        base = self._node(factor.atom.function, self.terms(factor.atom.terms))
        whole = not factor.free and factor.power % 1 == 0
        factors = tuple(
            Factor(atom, power * factor.power, free or factor.free or (not whole and self._would_gain_sign(f, factor)))
            for f in base.factors
            for atom, power, free in (f,)
        )
        size = abs(base.scale) ** factor.power
        return Term(
            math.copysign(size, base.scale) if factor.keeps_sign else size,
            base.free or (factor.free and size != 1),
            factors,
        )

    def _would_gain_sign(self, inner: Factor, outer: Factor) -> bool:
        return inner.power * outer.power % 2 == 1 and inner.atom not in self.positive

    def _node(self, function: str, terms: tuple[Term, ...]) -> Term:
        constant = next((term for term in terms if not term.factors), Term(0.0, False))
        varying = tuple(term for term in terms if term.factors)
        if not varying:
            apply = _AT.get(function) or getattr(math, function, float)
            return Term(apply(constant.scale), constant.free)
        if function == "group":
            return terms[0] if len(terms) == 1 else self._group(terms)
        if function == "exp":
            return self._exp(constant, varying)
        if function == "ln":
            return self._ln(terms)
        sign = -1.0 if all(term.scale < 0 for term in varying) else 1.0
        varying, constant = tuple(term.scaled(sign) for term in varying), constant.scaled(sign)
        sign = sign if function in _ODD else 1.0
        if function in ("sin", "cos"):
            turns = round(constant.scale / (math.pi / 2))
            phase, turns = constant.scale - turns * math.pi / 2, turns + (function == "cos")
            constant = Term(phase if abs(phase) > 1e-14 else 0.0, constant.free)
            function, sign = ("sin", "cos")[turns % 2], sign * (1 if turns % 4 < 2 else -1)
        return Term(sign, False, (Factor(Node(function, varying + (constant,) * bool(constant.scale))),))

    def _group(self, terms: tuple[Term, ...]) -> Term:
        """One of its scales is 1, and it has no factor that all its terms share."""
        lead = min(terms, key=lambda term: (term.free, abs(term.scale) != 1, len(term.factors), term.scale < 0))
        size = abs(lead.scale) if any(not t.free or t.scale > 0 for t in terms) else lead.scale
        shared = tuple(f for f in lead.factors if not f.free and all(f in term.factors for term in terms))
        inner = tuple(
            Term(t.scale / size, t.free and t is not lead, tuple(f for f in t.factors if f not in shared))
            for t in terms
        )
        return Term(size, lead.free, (*shared, Factor(Node("group", inner))))

    def _exp(self, constant: Term, varying: tuple[Term, ...]) -> Term:
        factors, rest = [], []
        for term in varying:
            (atom, power, free), *others = term.factors
            if not others and type(atom) is Node and atom.function == "ln" and power == 1 and not free:
                inside = Term(1.0, False, (Factor(Node("group", atom.terms), term.scale, term.free),))
                factors.append(self._term(inside))
            else:
                rest.append(term)
        whole = Term(math.exp(constant.scale), constant.free, (Factor(Node("exp", tuple(rest))),) if rest else ())
        for part in factors:
            whole = whole.times(*part.factors).scaled(part.scale, part.free)
        return whole

    def _ln(self, terms: tuple[Term, ...]) -> Term:
        if len(terms) == 1:
            ((scale, free, factors),) = terms
            (atom, power, loose), *others = factors
            if not others and type(atom) is Node and atom.function == "exp":
                return self._node("group", self.terms([*atom.terms, Term(math.log(abs(scale)), free)]))
            if (abs(power) != 1 or loose) and all(f.free or abs(f.power) == abs(power) for f in others):
                rest = (Factor(f.atom, f.power / power, f.free) for f in others)
                inside = Term(abs(scale) ** (1 / power), free or (loose and abs(scale) != 1), (Factor(atom), *rest))
                return Term(power, loose, (Factor(Node("ln", self.terms([inside]))),))
        return Term(1.0, False, (Factor(Node("ln", terms)),))
