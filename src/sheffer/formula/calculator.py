"""The functions and constants that a formula may use."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from sheffer.cells.elementary import ELEMENTARY

CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
CONSTANTS = {"pi": math.pi, "π": math.pi, "Pi": math.pi, "PI": math.pi, "tau": math.tau, "e": math.e, "E": math.e}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Primitive:
    """A function on arrays of floats, and on one mpmath number. An ``arity`` of None is two or more."""

    floats: Callable[..., Any]
    exact: Callable[..., Any]
    arity: int | None = 1


PRIMITIVES = {
    **{name: Primitive(ELEMENTARY[name], getattr(mpmath, name)) for name in CIRCULAR},
    "sqrt": Primitive(np.sqrt, mpmath.sqrt),
    "exp": Primitive(np.exp, mpmath.exp),
    "ln": Primitive(np.log, mpmath.log),
    "abs": Primitive(np.abs, abs),
    "min": Primitive(lambda *values: reduce(np.minimum, values), min, None),
    "max": Primitive(lambda *values: reduce(np.maximum, values), max, None),
    "atan2": Primitive(lambda y, x: np.arctan2(y + 0.0, x), mpmath.atan2, 2),
    "eml": Primitive(lambda u, v: np.exp(u) - np.log(np.abs(v)), lambda u, v: mpmath.exp(u) - mpmath.log(abs(v)), 2),
    "where": Primitive(np.where, lambda holds, yes, no: yes if holds else no, 3),
}

# The other functions, as formulas of their arguments a, b and c.
DERIVED = {
    "log2": "ln(a)/ln(2)",
    "log10": "ln(a)/ln(10)",
    "logb": "ln(a)/ln(b)",
    "log1p": "ln(1 + a)",
    "exp2": "2**a",
    "exp10": "10**a",
    "expm1": "exp(a) - 1",
    "pow": "a**b",
    "square": "a**2",
    "root": "a**(1/b)",
    "cbrt": "where(a >= 0, abs(a)**(1/3), -abs(a)**(1/3))",
    "hypot": "sqrt(a**2 + b**2)",
    "sec": "1/cos(a)",
    "csc": "1/sin(a)",
    "cot": "cos(a)/sin(a)",
    "sech": "1/cosh(a)",
    "csch": "1/sinh(a)",
    "coth": "1/tanh(a)",
    "asec": "acos(1/a)",
    "acsc": "asin(1/a)",
    "acot": "atan(1/a)",
    "asech": "acosh(1/a)",
    "acsch": "asinh(1/a)",
    "acoth": "atanh(1/a)",
    "sinc": "sin(a)/a",
    "sigmoid": "(1 + tanh(a/2))/2",
    "relu": "max(a, 0)",
    "clip": "min(max(a, b), c)",
    "sign": "where(a > 0, 1, where(a < 0, -1, 0))",
    "degrees": "a*180/pi",
    "radians": "a*pi/180",
}
_SPELLINGS = {
    "log": "ln",
    "lg": "log10",
    "fabs": "abs",
    "minimum": "min",
    "maximum": "max",
    "fmin": "min",
    "fmax": "max",
    "power": "pow",
    "if": "where",
    "ifelse": "where",
    "cosec": "csc",
    "logistic": "sigmoid",
    "clamp": "clip",
    "sgn": "sign",
    "arctan2": "atan2",
}
FUNCTIONS = (*PRIMITIVES, *DERIVED)


def function_named(word: str, arguments: int = 1) -> str | None:
    """The function that people mean by a spelling, such as ArcSin or arsinh."""
    word = word.lower()
    if word == "log" and arguments == 2:
        return "logb"
    inverses = ("a" + word.removeprefix(prefix) for prefix in ("arc", "ar") if word.startswith(prefix))
    return next((name for name in (_SPELLINGS.get(word, word), *inverses) if name in FUNCTIONS), None)
