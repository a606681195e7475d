"""The pure form: a tree of nothing but the complex `eml`, 1 and the inputs.

A real value may pass through complex ones. The identities hold whichever side of the logarithm's cut rounding puts a
negative number on. They need ``ln 0 = -∞`` only where a term is exactly 0.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property, reduce
from typing import Any

import mpmath

from sheffer.errors import InputError
from sheffer.formula.calculator import DERIVED
from sheffer.formula.syntax import PARAMETERS, Expression, Formula, body_of, spelled

MAX_NODES = 200_000
DIGITS = 400  # exp and then ln keep a value of 1e-150 only with this many
ONE = 0


class Trees:
    """Trees that share their branches. A tree is a number: ONE, then the variables, then pairs of earlier trees."""

    def __init__(self, variables: Sequence[str]) -> None:
        self.leaves = ["1", *map(spelled, variables)]
        self.pairs: dict[int, tuple[int, int]] = {}
        self.sizes = [0] * len(self.leaves)
        self.eml, self._whole = cache(self._eml), cache(self._shortest_whole)
        self._kinked = False
        """Whether a term may be zero over a whole region, where the shortest quotient would need ln ln 0."""
        self.e, self.zero = self.exp(ONE), self.ln(ONE)

    def _eml(self, u: int, v: int) -> int:
        self.pairs[len(self.sizes)] = u, v
        self.sizes.append(1 + self.sizes[u] + self.sizes[v])
        if self.sizes[-1] > MAX_NODES:
            raise InputError(f"The pure form has over {MAX_NODES:,} nodes. Build the formula without --pure.")
        return len(self.sizes) - 1

    def needed(self, roots: Sequence[int]) -> dict[int, tuple[int, int]]:
        """The pairs that those trees hold, in order."""
        found = set(roots)
        for tree in reversed(self.pairs):
            found.update(self.pairs[tree] if tree in found else ())
        return {tree: pair for tree, pair in self.pairs.items() if tree in found}

    def written(self, roots: Sequence[int], pattern: str) -> list[str]:
        texts = dict(enumerate(self.leaves))
        for tree, (u, v) in self.needed(roots).items():
            texts[tree] = pattern.format(texts[u], texts[v])
        return [texts[root] for root in roots]

    def values(self, roots: Sequence[int], row: Sequence[float]) -> list[Any]:
        with mpmath.workdps(DIGITS):
            values = dict(enumerate(map(mpmath.mpf, (1, *row))))
            for tree, (u, v) in self.needed(roots).items():
                values[tree] = eml(values[u], values[v])
            return [values[root] for root in roots]

    def exp(self, z: int) -> int:
        inner = self.pairs.get(self._power_of(self.pairs[z][1])) if self.pairs.get(z, (None,))[0] == ONE else None
        return inner[1] if inner and inner[0] == ONE and inner[1] != ONE else self.eml(z, ONE)

    def ln(self, z: int) -> int:
        return self.eml(ONE, self.eml(self.eml(ONE, z), ONE))

    def _power_of(self, z: int) -> int:
        """What a tree is the exp of, or -1."""
        return self.pairs[z][0] if self.pairs.get(z, (0, -1))[1] == ONE else -1

    def _any_ln(self, z: int) -> int:
        """A logarithm that may be off by whole turns, which an exp will undo."""
        return self._power_of(z) if self._power_of(z) >= 0 else self.ln(z)

    def minus(self, a: int, b: int) -> int:
        """The imaginary part of b must lie within ±π."""
        return a if b == self.zero else self.negative(b) if a == self.zero else self.eml(self._any_ln(a), self.exp(b))

    def negative(self, z: int) -> int:
        return z if z == self.zero else self.minus(self.eml(ONE, self.exp(z)), self.e)

    def plus(self, a: int, b: int) -> int:
        return b if a == self.zero else self.minus(a, self.negative(b))

    def times(self, a: int, b: int) -> int:
        if {a, b} & {ONE, self.zero}:
            return self.zero if self.zero in (a, b) else a if b == ONE else b
        return self.exp(self.eml(ONE, self.exp(self.eml(self._any_ln(self.eml(ONE, a)), b))))

    def over(self, a: int, b: int) -> int:
        if a == self.zero or b == ONE:
            return a
        if self._kinked and a != ONE:
            return self.times(a, self.over(ONE, b))
        logarithm, b = (self.eml(ONE, b), self.exp(self.e)) if a == ONE else (self._any_ln(a), b)
        return self.exp(self.eml(self._any_ln(logarithm), b))

    def power(self, a: int, b: int) -> int:
        return self.exp(self.times(b, self.ln(a)))

    def half(self, z: int) -> int:
        return self.over(z, self._whole(2))

    def sqrt(self, z: int) -> int:
        return self.exp(self.half(self.ln(z)))

    def abs(self, z: int) -> int:
        self._kinked = True
        return self.sqrt(self.times(z, z))

    def larger(self, a: int, b: int, side: int = 1) -> int:
        return (self.plus if side > 0 else self.minus)(
            self.half(self.plus(a, b)), self.half(self.abs(self.minus(a, b)))
        )

    @cached_property
    def i(self) -> int:
        """Either root of -1. Each identity holds with both."""
        return self.sqrt(self.negative(ONE))

    def number(self, digits: str) -> int:
        shortest = Decimal(repr(float(digits)))
        if shortest.is_infinite():
            raise InputError(f"The formula has {digits}, which is too large for a floating-point number.")
        value, (_, figures, exponent) = Fraction(shortest), shortest.normalize().as_tuple()
        if max(abs(value.numerator), value.denominator) <= 1000:
            size = self.over(self._whole(abs(value.numerator)), self._whole(value.denominator))
        else:
            places = abs(int(exponent))
            scale = self._whole(10) if places == 1 else self.power(self._whole(10), self._whole(places))
            whole = self._whole(int("".join(map(str, figures))))
            size = (self.times if int(exponent) > 0 else self.over)(whole, scale) if exponent else whole
        return self.negative(size) if value < 0 else size

    def _shortest_whole(self, n: int) -> int:
        if n < 2:
            return ONE if n else self.zero
        ways = [
            self.times(self._whole(factor), self._whole(n // factor))
            for factor in range(2, min(n, 11))
            if not n % factor and (n < 1000 or factor == 10)
        ]
        rest = n % 10 if n > 1000 else 1
        ways += [self.plus(self._whole(n - rest), self._whole(rest))] if rest and not ways else []
        return min(ways, key=self.sizes.__getitem__)

    def function(self, name: str, x: int) -> int:
        exp, ln, minus, plus, times, over, i = self.exp, self.ln, self.minus, self.plus, self.times, self.over, self.i
        match name:
            case "exp" | "ln" | "sqrt" | "abs":
                return int(getattr(self, name)(x))
            case "sinh" | "cosh" | "sin" | "cos":
                up = exp(x if name.endswith("h") else times(i, x))
                both = self.half((plus if name.startswith("cos") else minus)(up, over(ONE, up)))
                return over(both, i) if name == "sin" else both
            case "tan" | "tanh":
                return over(self.function(name.replace("tan", "sin"), x), self.function(name.replace("tan", "cos"), x))
            case "asin":
                return over(ln(plus(times(i, x), self.sqrt(minus(ONE, times(x, x))))), i)
            case "acos":
                return minus(self.half(self.pi), self.function("asin", x))
            case "atan":
                return self.angle(x, ONE)
            case "asinh":
                return ln(plus(x, self.sqrt(plus(times(x, x), ONE))))
            case "acosh":
                return ln(plus(x, self.sqrt(minus(times(x, x), ONE))))
        return self.half(ln(over(plus(x, ONE), minus(ONE, x))))

    @cached_property
    def pi(self) -> int:
        return self.over(self.ln(self.negative(ONE)), self.i)

    def angle(self, y: int, x: int) -> int:
        z = self.plus(self.times(self.i, y), x)
        return self.over(self.ln(self.over(z, self.sqrt(self.plus(self.times(x, x), self.times(y, y))))), self.i)

    def of(self, formula: Formula, variables: Sequence[str]) -> list[int]:
        names, roots = {name: place for place, name in enumerate(variables, 1)}, []
        for name, node in formula.items():
            roots.append(self._tree(node, names))
            names.setdefault(name, roots[-1])
        return roots

    def _tree(self, node: Expression, names: Mapping[str, int]) -> int:
        """A condition's tree is positive where it holds."""
        trees = [self._tree(operand, names) for operand in node.operands]
        match node.kind, node.word:
            case "number", digits:
                return self.number(digits)
            case "name", name if name in names:
                return names[name]
            case "name", "e" | "E":
                return self.e
            case "name", name:
                return self.times(self._whole(2 if name == "tau" else 1), self.pi)
            case "sum" | "signed" | "product", signs:
                steps = {"+": self.plus, "-": self.minus, "*": self.times, "/": self.over}
                start = ONE if node.kind == "product" else self.zero
                return reduce(lambda total, step: steps[step[0]](total, step[1]), zip(signs, trees, strict=True), start)
            case "power", _:
                return self.power(*trees)
            case "comparison", relation:
                return self.minus(*(trees if relation[0] == ">" else trees[::-1]))
            case "inverse", _:
                return self.negative(trees[0])
            case ("any" | "all", _) | ("call", "max" | "min"):
                return reduce(
                    lambda a, b: self.larger(a, b, 1 if node.kind == "any" or node.word == "max" else -1), trees
                )
            case "call", "where":
                margin, yes, no = trees
                return self.half(
                    self.plus(self.plus(yes, no), self.times(self.over(margin, self.abs(margin)), self.minus(yes, no)))
                )
            case "call", "eml":
                return self.eml(*trees)
            case "call", "atan2":
                return self.angle(*trees)
            case "call", name if name in DERIVED:
                return self._tree(body_of(name), dict(zip(PARAMETERS, trees, strict=False)))
        return self.function(node.word, trees[0])


def tidied(z: Any, scale: Any) -> Any:
    """Without a real or imaginary part that is only rounding, for a value made of terms of that size."""
    real, imaginary = (
        part if abs(part) > scale * mpmath.mpf(10) ** (60 - DIGITS) or mpmath.isinf(part) else 0
        for part in (z.real, z.imag)
    )
    return mpmath.mpc(real, imaginary)


def eml(u: Any, v: Any) -> Any:
    """``exp(u) - ln(v)`` with the principal logarithm, where what rounds to near the cut is on it."""
    if abs(u.real) > 1e160 and mpmath.isfinite(u):
        raise InputError("A node of the pure tree is too large, even for its logarithm to be held.")
    raised = mpmath.exp(u) if mpmath.isfinite(u) else mpmath.exp(u.real) * mpmath.sign(mpmath.cos(u.imag))
    logarithm = mpmath.log(v)
    return tidied(
        raised - logarithm, max(abs(raised), abs(logarithm), v != 1) if mpmath.isfinite(raised - logarithm) else 0
    )
