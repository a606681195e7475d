"""Typesetting a report's formula as MathML, which browsers draw with no script. The text is parsed, and never run."""

import ast
import re

from markupsafe import Markup

_LONGEST = 3000
_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "−", ast.USub: "−", ast.UAdd: "+"}
_SIGNS |= {ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥"}
_JOINTS = {"And": "∧", "Or": "∨", "Eq": "="}
_SUM, _PRODUCT, _ATOM = range(3)


def typeset(formula: str, outputs: int) -> list[list[Markup]] | None:
    """For each output, its terms, between which a line may break. None if it is too long to be read that way."""
    if len(formula) > _LONGEST:
        return None
    try:
        whole = ast.parse(formula, mode="eval").body
        parts = whole.elts if isinstance(whole, ast.Tuple) else [whole]
        return [_terms(part) for part in parts] if len(parts) == outputs else None
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def _tag(name: str, *parts: str) -> Markup:
    """Parts that are not already markup are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(parts))


def _terms(node: ast.expr) -> list[Markup]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        sign = Markup('<mo form="infix">{}</mo>').format(_SIGNS[type(node.op)])
        return [*_terms(node.left), sign + _within(node.right, _PRODUCT)]
    return [_set(node)[0]]


def _fenced(inner: Markup, left: str = "(", right: str = ")") -> Markup:
    return _tag("mrow", _tag("mo", left), inner, _tag("mo", right))


def _within(node: ast.expr, tightness: int) -> Markup:
    markup, own = _set(node)
    return markup if own >= tightness else _fenced(markup)


def _set(node: ast.expr) -> tuple[Markup, int]:
    """One element, and how tightly it binds."""
    match node:
        case ast.Constant(value=bool()):
            return _tag("mtext", str(node.value).lower()), _ATOM
        case ast.Constant(value=int() | float() as number):
            if scientific := re.fullmatch(r"(.*)e\+?(-?)0*(\d+)", text := f"{number:.6g}"):
                power = _tag("msup", _tag("mn", "10"), _tag("mn", "−" * len(scientific[2]) + scientific[3]))
                return _tag("mrow", _tag("mn", scientific[1]), _tag("mo", "×"), power), _PRODUCT
            return _tag("mn", text), _ATOM
        case ast.Name(id="pi" | "E"):
            return Markup('<mi mathvariant="normal">{}</mi>').format("π" if node.id == "pi" else "e"), _ATOM
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant(value=str(name))]):
            return _tag("mi", name), _ATOM
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return _tag("mrow", *_terms(node)), _SUM
        case ast.BinOp(op=ast.Mult()):
            left = _within(node.left, _SUM if _starts_signed(node) else _PRODUCT)
            whole = _tag("mrow", left, _tag("mo", "·"), _within(node.right, _PRODUCT))
            return whole, _SUM if _starts_signed(node) else _PRODUCT
        case ast.BinOp(op=ast.Div()):
            return _tag("mfrac", _set(node.left)[0], _set(node.right)[0]), _PRODUCT
        case ast.BinOp(op=ast.Pow()):
            return _tag("msup", _within(node.left, _ATOM), _set(node.right)[0]), _PRODUCT
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return _tag("mrow", _tag("mo", _SIGNS[type(node.op)]), _within(node.operand, _PRODUCT)), _SUM
        case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as relation], comparators=[right]):
            return _fenced(_set(node.left)[0] + _tag("mo", _SIGNS[type(relation)]) + _set(right)[0]), _ATOM
        case ast.Call(func=ast.Name(id=name)):
            return _call(name, node.args), _PRODUCT
    raise ValueError(f"{type(node).__name__} is no part of a formula")


def _starts_signed(node: ast.expr) -> bool:
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        node = node.left
    return isinstance(node, ast.UnaryOp)


def _call(name: str, arguments: list[ast.expr]) -> Markup:
    if name == "Piecewise":
        return _tag("mrow", _tag("mo", "{"), _tag("mtable", *map(_case, arguments)))
    parts = [_set(argument)[0] for argument in arguments]
    if name == "sqrt":
        return _tag("msqrt", *parts)
    if name == "Abs":
        return _fenced(parts[0], "|", "|")
    if name in _JOINTS:
        return _fenced(_tag("mo", _JOINTS[name]).join(parts))
    title = "ln" if (name, len(parts)) == ("log", 1) else name.lower()
    return _tag("mrow", _tag("mi", title), _fenced(_tag("mo", ",").join(parts)))


def _case(pair: ast.expr) -> Markup:
    match pair:
        case ast.Tuple(elts=[value, ast.Constant(value=True)]):
            condition = _tag("mtext", "otherwise")
        case ast.Tuple(elts=[value, when]):
            condition = _tag("mtext", "if\N{NO-BREAK SPACE}") + _set(when)[0]
        case _:
            raise ValueError("a case is a value and a condition")
    return _tag("mtr", _tag("mtd", _set(value)[0]), _tag("mtd", condition))
