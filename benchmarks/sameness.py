"""Whether a found formula is the true one, by SymPy."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import sympy

_SECONDS = 10


@contextmanager
def _time_limit() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(_SECONDS)
    try:
        with suppress(TimeoutError):
            yield
    finally:
        signal.alarm(0)


def _rounded(found: sympy.Expr, truth: sympy.Expr, tolerance: float) -> sympy.Expr:
    """Each float becomes a small fraction of 1, or of a constant of the truth, if it is that near to one."""
    parts = {part.as_independent(*truth.free_symbols)[0] for part in sympy.preorder_traversal(sympy.expand(truth))}
    units = [sympy.Integer(1), *sorted((part for part in parts if part.is_number and part.is_real and part), key=str)]
    fractions = [sympy.Rational(a, b) for a, b in ((1, 1), (2, 1), (1, 2), (3, 1), (1, 3), (4, 1), (1, 4), (3, 2))]
    exact = [sign * fraction * unit for fraction in fractions for unit in units for sign in (1, -1)]

    def nearest(number: sympy.Float) -> sympy.Expr:
        best = min(exact, key=lambda option: abs(float(option) / number - 1))
        return best if abs(float(best) / number - 1) <= tolerance else 0 if abs(number) < 1e-6 else number

    return found.xreplace({number: nearest(number) for number in found.atoms(sympy.Float) if number})


def is_same(
    found: sympy.Expr, truth: sympy.Expr, symbols: Sequence[sympy.Symbol], x: np.ndarray, tolerance: float = 1e-6
) -> bool:
    """Whether the difference reduces to zero, once constants within ``tolerance`` of the true ones are made so."""
    with _time_limit(), np.errstate(all="ignore"):
        found = _rounded(found, truth, tolerance)
        wanted = sympy.lambdify(symbols, truth)(*x[:50].T)
        if not np.allclose(sympy.lambdify(symbols, found)(*x[:50].T), wanted, rtol=1e-9, atol=1e-9 * wanted.std()):
            return False
        # SymPy does not know the ranges, and so will not merge roots. The signs agree, as just seen.
        gaps = found - truth, found**2 - truth**2, sympy.exp(found) - sympy.exp(truth)
        return any(
            sympy.simplify(form(gap)) == 0
            for gap in gaps
            for form in (sympy.expand, lambda gap: gap.rewrite(sympy.exp), sympy.expand_trig)
        )
    return False


def has_structure(
    found: sympy.Expr, truth: sympy.Expr, symbols: Sequence[sympy.Symbol], x: np.ndarray, tolerance: float = 0.02
) -> bool:
    """The same, but each constant may be a little off, whether it was snapped or not."""
    numbers = {}
    for part in sympy.preorder_traversal(found):
        if part.is_Mul and (constant := part.as_independent(*symbols))[0] != 1:
            numbers[part] = sympy.N(constant[0]) * constant[1]
    return any(is_same(form, truth, symbols, x, tolerance) for form in (found, sympy.N(found), found.xreplace(numbers)))
