"""From pure trees to real graphs. Each exp and ln that undo one another cancel, and constants fold.

What is left of a complex exp is a real one, a sine and a cosine. What is left of a ln is a real one and an angle.
"""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any

import mpmath

from sheffer.cells import Graph
from sheffer.cells.ports import point_text
from sheffer.errors import InputError
from sheffer.formula.algebra import Algebra, PoleError, Style
from sheffer.formula.monomials import Monomial
from sheffer.formula.pure import DIGITS, Trees, tidied
from sheffer.formula.translate import Ranges, algebra_for, in_each_style

Pair = tuple[Monomial, Monomial]
"""A real part and an imaginary one."""
_ZERO, _UNIT = Monomial(0.0), Monomial(1.0)


@dataclass(frozen=True, eq=False)
class _Atom:
    """An input's port, or the exp or ln of a form."""

    kind: str
    of: Any

    @cached_property
    def is_real(self) -> bool:
        return self.kind == "input" or (self.kind == "exp" and self.of.is_real)


@dataclass(frozen=True, eq=False)
class _Form:
    """``bias + Σ weight · atom``, in mpmath's complex numbers."""

    weights: dict[_Atom, Any]
    bias: Any

    @property
    def is_real(self) -> bool:
        return not self.bias.imag and all(atom.is_real and not weight.imag for atom, weight in self.weights.items())

    @property
    def exponent(self) -> _Form | None:
        """A logarithm of it, if it is a multiple of one exp."""
        if self.bias or [atom.kind for atom in self.weights] != ["exp"]:
            return None
        ((atom, weight),) = self.weights.items()
        return _sum([(atom.of, 1), (_Form({}, mpmath.log(weight)), 1)])


def _sum(parts: Iterable[tuple[_Form, Any]]) -> _Form:
    terms: dict[_Atom | None, list[Any]] = {}
    for form, factor in parts:
        for atom, weight in (*form.weights.items(), (None, form.bias)):
            terms.setdefault(atom, []).append(factor * weight)
    totals = {atom: tidied(mpmath.mpc(sum(each)), max(map(abs, each))) for atom, each in terms.items()}
    return _Form({atom: total for atom, total in totals.items() if atom and total}, totals[None])


def _whole(weight: Any) -> int:
    """The whole number that a weight is, or 0."""
    return (
        int(mpmath.nint(weight.real)) if abs(weight) < 1000 and abs(weight - mpmath.nint(weight.real)) < 1e-100 else 0
    )


class _Reducer:
    def __init__(self) -> None:
        self._atoms: dict[object, _Atom] = {}

    def atom(self, kind: str, of: Any) -> _Form:
        key = (
            of
            if kind == "input"
            else (
                frozenset((atom, mpmath.nstr(weight, 200)) for atom, weight in of.weights.items()),
                mpmath.nstr(of.bias, 200),
            )
        )
        return _Form({self._atoms.setdefault((kind, key), _Atom(kind, of)): mpmath.mpc(1)}, mpmath.mpc(0))

    def ln(self, v: _Form) -> _Form:
        if v.bias and not v.weights:
            return _Form({}, tidied(mpmath.log(v.bias), 1))
        return v.exponent if v.exponent and v.exponent.is_real else self.atom("ln", v)

    def exp(self, u: _Form) -> _Form:
        for atom, weight in u.weights.items():
            # Whole turns drop out of an exp, so here any logarithm will do.
            if atom.kind == "ln" and _whole(weight) and atom.of.exponent:
                return self.exp(_sum([(u, 1), (_Form({atom: weight}, 0), -1), (atom.of.exponent, weight)]))
        scale = mpmath.exp(u.bias)
        if not u.weights:
            return _Form({}, tidied(scale, abs(scale)))
        if [(atom.kind, _whole(weight)) for atom, weight in u.weights.items()] == [("ln", 1)]:
            return _sum([(next(iter(u.weights)).of, scale)])
        return self.atom("exp", u)


class _Parts:
    """The real and imaginary parts of forms, as cells."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.of_atom, self.angle = cache(self._of_atom), cache(self._angle)

    def of(self, form: _Form, side: int) -> Monomial:
        """Side 0 is the real part."""
        terms = [Monomial(float((form.bias.real, form.bias.imag)[side]))]
        for atom, weight in form.weights.items():
            factors = (weight.imag, weight.real) if side else (weight.real, -weight.imag)
            terms += [self.of_atom(atom, part).scaled(float(factor)) for part, factor in enumerate(factors) if factor]
        return self.algebra.sum(terms)

    def _of_atom(self, atom: _Atom, side: int) -> Monomial:
        if atom.kind == "input":
            return _ZERO if side else self.algebra.of(self.algebra.builder.input(atom.of))
        if atom.kind == "ln" and side:
            return self.angle(atom.of)
        if atom.kind == "ln":
            return self.of(atom.of.exponent, 0) if atom.of.exponent else self.algebra.ln(self._modulus(atom.of))
        factors, rest = self._factors(atom.of)
        sizes = (self._modulus(factor).to_the(2 * power) for factor, power in factors if power < 0)
        return reduce(Monomial.times, sizes, self._direction(factors, rest)[side].times(self._size(rest)))

    def _factors(self, exponent: _Form) -> tuple[list[tuple[_Form, int]], _Form]:
        """An exp as whole powers of forms, and the exp of the rest."""
        powers = {
            atom: _whole(weight) for atom, weight in exponent.weights.items() if atom.kind == "ln" and _whole(weight)
        }
        rest = {atom: weight for atom, weight in exponent.weights.items() if atom not in powers}
        return [(atom.of, power) for atom, power in powers.items()], _Form(rest, exponent.bias)

    def _direction(self, factors: Sequence[tuple[_Form, int]], rest: _Form) -> Pair:
        """A positive multiple of such an exp. A negative power is that of the conjugate."""
        turn, start = self.of(_Form(rest.weights, mpmath.mpc(0)), 1), cmath.exp(1j * float(rest.bias.imag))
        total = tuple(Monomial(part * (abs(part) > 1e-14)) for part in (start.real, start.imag))
        pairs = [(self.algebra.function("cos", turn), self.algebra.function("sin", turn))]
        for factor, power in factors:
            pairs += [(self.of(factor, 0), self.of(factor, 1).scaled(math.copysign(1, power)))] * abs(power)
        for c, d in pairs:
            a, b = total
            total = self.algebra.sum([a.times(c), b.times(d).scaled(-1)]), self.algebra.sum([a.times(d), b.times(c)])
        return total[0], total[1]

    def _size(self, exponent: _Form) -> Monomial:
        """The modulus of an exp. A logarithm in it is a power, and may be of zero."""
        logs = {atom: weight.real for atom, weight in exponent.weights.items() if atom.kind == "ln"}
        rest = _Form({atom: weight - logs.get(atom, 0) for atom, weight in exponent.weights.items()}, exponent.bias)
        powers = (self._modulus(atom.of).to_the(float(power)) for atom, power in logs.items() if power)
        return reduce(Monomial.times, powers, self.algebra.exp(self.of(rest, 0)))

    def _modulus(self, form: _Form) -> Monomial:
        if form.exponent:
            return self._size(form.exponent)
        real, imaginary = self.of(form, 0), self.of(form, 1)
        return (
            self.algebra.sum([real.to_the(2), imaginary.to_the(2)]).to_the(0.5) if imaginary.scale else real.magnitude()
        )

    def _angle(self, form: _Form) -> Monomial:
        if not form.exponent:
            return self.algebra.angle(self.of(form, 1), self.of(form, 0))
        factors, rest = self._factors(form.exponent)
        if not factors:
            turn = self.of(rest, 1)
            if all(abs(self.algebra.extreme(turn, largest).bound) < math.pi for largest in (False, True)):
                return turn
        return self.algebra.angle(*self._direction(factors, rest)[::-1])


def reduced(trees: Trees, roots: Sequence[int], ranges: Ranges) -> dict[Style, Graph]:
    """Real graphs for the trees' real parts."""
    reducer, algebra = _Reducer(), algebra_for(ranges)
    with mpmath.workdps(DIGITS):
        forms = dict(
            enumerate([_Form({}, mpmath.mpc(1)), *(reducer.atom("input", port) for port in range(len(ranges)))])
        )
        for tree, (u, v) in trees.needed(roots).items():
            forms[tree] = _sum([(reducer.exp(forms[u]), 1), (reducer.ln(forms[v]), -1)])
        try:
            return in_each_style(algebra, lambda: [algebra.cell(_Parts(algebra).of(forms[root], 0)) for root in roots])
        except PoleError as pole:
            place = point_text(ranges, pole.point)
            raise InputError(f"The pure tree is undefined on its ranges: it has a pole at {place}.") from None
