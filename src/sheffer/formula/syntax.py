"""Reading a formula. The text is parsed, and never run as code."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from sheffer.errors import InputError
from sheffer.formula.calculator import DERIVED, FUNCTIONS, PRIMITIVES, function_named

MAX_LENGTH = 10_000
MAX_DEPTH = 150
MAX_PIECES = 64
DEFAULT_OUTPUT = "y"
PARAMETERS = "abc"
PLAIN_NAME = r"[^\W\d⁰¹²³⁴-⁹][^\W⁰¹²³⁴-⁹]*"

_PARSER = Lark(
    rf"""
    start: statement ((";" | ",") statement?)*
    ?statement: choice | NAME _IS choice -> definition
    ?choice: any | any _IF any _ELSE choice -> inline_if | any "?" choice ":" choice -> ternary
    ?any: all | all (_OR all)+
    ?all: negation | negation (_AND negation)+
    ?negation: comparison | _NOT negation -> inverse
    ?comparison: sum | sum (RELATION sum)+
    ?sum: product | product (ADD product)+
    ?product: signed | signed (MUL signed)+
    ?signed: power | ADD signed
    ?power: atom | atom _POWER signed | atom RAISED -> raised
    ?atom: NUMBER -> number | NAME -> name | NAME "(" choice ("," choice)* ")" -> call
        | "(" choice ")" -> group | "(" choice "," choice ")" -> pair
    _IS: /:?=(?!=)/
    _IF: /if\b/i
    _ELSE: /else\b/i
    _OR: /or\b|\|\|?/i
    _AND: /and\b|&&?/i
    _NOT.2: /not\b(?=\s*[\w(`])|!(?!=)|~/i
    RELATION: /[<>]=?|[=!]=|[≤≥]/
    ADD: "+" | "-" | "−"
    MUL: /\*(?!\*)/ | "/" | "·" | "×" | "÷"
    _POWER: "**" | "^"
    RAISED: /⁻?[⁰¹²³⁴-⁹]+/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    NAME: /`[^`]+`|((np|numpy|math|sympy)\.)?{PLAIN_NAME}/
    %ignore /\s+/
    """,
    parser="lalr",
    propagate_positions=True,
)
_PLAIN = str.maketrans("−·×÷⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-**/-0123456789") | str.maketrans({"≤": "<=", "≥": ">="})
_TRUTHS = ("comparison", "any", "all", "inverse")


@dataclass(frozen=True, eq=False)
class Expression:
    """One node of a formula, with the text that it came from.

    ``word`` is a name, a function, a number's digits, a relation, or one operator before each operand.
    """

    kind: str
    word: str
    operands: tuple[Expression, ...]
    text: str

    @property
    def is_truth(self) -> bool:
        return self.kind in _TRUTHS

    @cached_property
    def names(self) -> list[str]:
        """The names that it uses, in order of first use."""
        own = [self.word] if self.kind == "name" else []
        return list(dict.fromkeys(own + [name for operand in self.operands for name in operand.names]))

    def nodes(self) -> Iterator[Expression]:
        yield self
        for operand in self.operands:
            yield from operand.nodes()


Formula = dict[str, Expression]
"""The outputs by name, in order. One may use the names of those before it."""


@cache
def body_of(function: str) -> Expression:
    """A derived function, as a formula of PARAMETERS."""
    return parse(DERIVED[function])[DEFAULT_OUTPUT]


def arity(function: str) -> int | None:
    return PRIMITIVES[function].arity if function in PRIMITIVES else len(set(body_of(function).names) & set(PARAMETERS))


def spelled(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) and name.lower() != "not" else f"`{name}`"


def parse(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    # A definition starts a new statement, since YAML and shells fold the line ends between them.
    text = re.sub(
        rf"(?<=[\w)`.]) (?=(`[^`]+`|{PLAIN_NAME}) ?:?=(?!=))(?=([^`]*`[^`]*`)*[^`]*$)", "; ", " ".join(text.split())
    )
    try:
        statements: list[Any] = _PARSER.parse(text).children
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        problem = "it ends too soon" if ended else f"{text[place]!r} is not expected here"
        hint = ". Write * between factors" * bool(re.search(r"[\w)] ?[\w(]$", text[: place + 1]) and not ended)
        start = max(place - 60, 0)
        raise InputError(
            f"The formula does not parse: {problem}{hint}.\n  {text[start : place + 20]}\n  {' ' * (place - start)}^"
        ) from error
    formula: Formula = {}
    for statement in statements:
        name, tree = statement.children if statement.data == "definition" else (DEFAULT_OUTPUT, statement)
        if statement.data != "definition" and len(statements) > 1:
            raise InputError(
                "Each of several outputs needs a name, as in `u = a + b; v = a - b`. Decimals take a point."
            )
        if (name := _name(name)) in formula:
            raise InputError(f"The formula defines {name} twice.")
        formula[name] = _number(_expression(tree, text, 0))
    return formula


def _name(token: object) -> str:
    word = str(token)
    return word.strip("`") if word.startswith("`") else word.rpartition(".")[2]


def _number(node: Expression) -> Expression:
    """A condition that is used as a number is 1 or 0."""
    if node.kind == "pair":
        raise InputError(f"{node.text} is a pair, which only Piecewise takes. Decimals take a point.")
    digits = [Expression("number", digit, (), digit) for digit in "10"]
    return Expression("call", "where", (node, *digits), node.text) if node.is_truth else node


def _truth(node: Expression) -> Expression:
    if not node.is_truth:
        raise InputError(f"{node.text} stands where a condition must, such as {node.text} > 0.")
    return node


def _expression(tree: Tree, text: str, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise InputError(f"The formula is nested more than {MAX_DEPTH} levels deep.")
    operands = [_expression(child, text, depth + 1) for child in tree.children if isinstance(child, Tree)]
    words = [child for child in tree.children if isinstance(child, Token)]
    word, kind, own = "".join(words).translate(_PLAIN), str(tree.data), text[tree.meta.start_pos : tree.meta.end_pos]
    match kind:
        case "group":
            return operands[0]
        case "name":
            return Expression(kind, _name(words[0]), (), own)
        case "pair":
            return Expression(kind, "", tuple(operands), own)
        case "call":
            return _call(_name(words[0]), operands, own)
        case "inline_if" | "ternary":
            return _call("where", [operands[1], operands[0], operands[2]] if kind == "inline_if" else operands, own)
        case "any" | "all" | "inverse":
            return Expression(kind, "", tuple(map(_truth, operands)), own)
        case "comparison":
            if "==" in words or "!=" in words:
                raise InputError(f"{own} tests for equality, which rounded inputs cannot. Use abs(a - b) < tolerance.")
            sides = list(map(_number, operands))
            links = [Expression(kind, w.translate(_PLAIN), tuple(sides[k : k + 2]), own) for k, w in enumerate(words)]
            return links[0] if len(links) == 1 else Expression("all", "", tuple(links), own)
        case "raised":
            return Expression("power", "", (_number(operands[0]), Expression("number", word, (), word)), own)
    return Expression(kind, {"sum": "+", "product": "*"}.get(kind, "") + word, tuple(map(_number, operands)), own)


def _call(word: str, operands: Sequence[Expression], text: str) -> Expression:
    if word.lower() == "piecewise":
        return _piecewise(operands, text)
    function = function_named(word, len(operands))
    if function is None:
        close = difflib.get_close_matches(word.lower(), FUNCTIONS, 1, 0.7)
        hint = f"Did you mean {close[0]}?" if close else f"The functions are {', '.join(FUNCTIONS)}."
        raise InputError(
            f"The formula calls {word}, which is not a function. {hint} For a product, write {word}*(...)."
        )
    count = arity(function)
    if len(operands) != (count or max(len(operands), 2)):
        raise InputError(f"The formula gives {word} {len(operands)} argument(s), and it takes {count or '2 or more'}.")
    first = _truth(operands[0]) if function == "where" else _number(operands[0])
    return Expression("call", function, (first, *map(_number, operands[1:])), text)


def _piecewise(pairs: Sequence[Expression], text: str) -> Expression:
    if any(pair.kind != "pair" for pair in pairs) or pairs[-1].operands[1].text.lower() != "true":
        raise InputError(f"{text} needs pairs of (value, condition), and True as its last condition.")
    if len(pairs) > MAX_PIECES:
        raise InputError(f"The formula has a Piecewise of more than {MAX_PIECES} pieces.")
    result = _number(pairs[-1].operands[0])
    for pair in reversed(pairs[:-1]):
        result = _call("where", [pair.operands[1], pair.operands[0], result], text)
    return replace(result, text=text)
