"""A formula's value, worked out as it is written: the truth that a circuit is scored against."""

import operator
from collections import ChainMap
from collections.abc import Mapping
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from sheffer.formula.calculator import COMPARISONS, CONSTANTS, PRIMITIVES
from sheffer.formula.syntax import PARAMETERS, Expression, Formula, body_of

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_REAL_ONLY = ("min", "max", "atan2")


def outputs_at(formula: Formula, variables: Mapping[str, Any], *, exact: bool = False) -> list[Any]:
    """For arrays of floats or, if ``exact``, for mpmath numbers at its working precision."""
    outputs: dict[str, Any] = {}
    with np.errstate(all="ignore"):
        for name, node in formula.items():
            outputs[name] = _value(node, ChainMap(dict(variables), outputs), exact)
    return list(outputs.values())


def _value(node: Expression, names: Mapping[str, Any], exact: bool) -> Any:
    number = mpmath.mpf if exact else np.float64
    if exact and node.kind == "call" and node.word == "where":
        return _value(node.operands[1 if _value(node.operands[0], names, exact) else 2], names, exact)
    operands = [_value(operand, names, exact) for operand in node.operands]
    if exact and (node.kind == "comparison" or node.word in _REAL_ONLY):
        # Where rounding takes a value just out of a function's domain, mpmath's result is just off the real line.
        operands = [operand.real for operand in operands]
    match node.kind:
        case "number":
            return number(float(node.word))
        case "name":
            return names[node.word] if node.word in names else number(CONSTANTS[node.word])
        case "call" if node.word == "sinc":
            return mpmath.sinc(*operands) if exact else np.where(operands[0] == 0, 1, np.sin(*operands) / operands[0])
        case "call" if function := PRIMITIVES.get(node.word):
            return (function.exact if exact else function.floats)(*operands)
        case "call":
            return _value(body_of(node.word), dict(zip(PARAMETERS, operands, strict=False)), exact)
        case "power":
            return operands[0] ** operands[1]
        case "comparison":
            return COMPARISONS[node.word](*operands)
        case "any" | "all":
            return reduce(operator.or_ if node.kind == "any" else operator.and_, operands)
        case "inverse":
            return operands[0] ^ True
    total = number(int(node.kind == "product"))
    for sign, operand in zip(node.word, operands, strict=True):
        total = _OPERATORS[sign](total, operand)
    return total
