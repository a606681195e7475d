"""Reading a formula. The text is parsed, and never run as code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from sheffer.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 150

_PARSER = Lark(
    r"""
    ?sum: product | product (ADD product)+
    ?product: signed | signed (MUL signed)+
    ?signed: power | ADD signed
    ?power: atom | atom _POWER signed
    ?atom: NUMBER -> number | NAME -> name | NAME "(" sum ("," sum)* ")" -> call | "(" sum ")" -> group
    ADD: "+" | "-" | "−"
    MUL: /\*(?!\*)/ | "/" | "·" | "×"
    _POWER: "**" | "^"
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    NAME: /[^\W\d]\w*/
    %ignore /\s+/
    """,
    start="sum",
    parser="lalr",
    propagate_positions=True,
)

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e, "E": math.e}
FUNCTIONS: dict[str, Any] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "ln": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "eml": lambda u, v: np.exp(u) - np.log(np.abs(v)),
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class Expression:
    """One node of a formula, with the text that it came from.

    ``word`` is a name, a function, a number's digits, or one operator before each operand.
    """

    kind: str
    word: str
    operands: tuple["Expression", ...]
    text: str

    def names(self) -> list[str]:
        """The names that it uses, in order of first use."""
        own = [self.word] if self.kind == "name" else []
        return list(dict.fromkeys(own + [name for operand in self.operands for name in operand.names()]))

    def value(self, variables: Mapping[str, Any]) -> Any:
        """Its value, worked out as it is written: the truth that a circuit is scored against."""
        operands = [operand.value(variables) for operand in self.operands]
        match self.kind:
            case "number":
                return np.float64(self.word)
            case "name":
                return variables[self.word] if self.word in variables else CONSTANTS[self.word]
            case "call":
                return FUNCTIONS[self.word](*operands)
            case "power":
                return np.power(operands[0], operands[1])
        total = float(self.kind == "product")
        for operator, operand in zip(self.word, operands, strict=True):
            total = _OPERATORS[operator](total, operand)
        return total


def arity(function: str) -> int:
    return 2 if function == "eml" else 1


def parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    text = " ".join(text.split())
    try:
        tree = _PARSER.parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        problem = "it ends too soon" if ended else f"{text[place]!r} is not expected here"
        start = max(place - 60, 0)
        raise InputError(
            f"The formula does not parse: {problem}.\n  {text[start : place + 20]}\n  {' ' * (place - start)}^"
        ) from error
    return _expression(tree, text, 0)


def _expression(tree: Tree, text: str, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise InputError(f"The formula is nested more than {MAX_DEPTH} levels deep.")
    operands = tuple(_expression(child, text, depth + 1) for child in tree.children if isinstance(child, Tree))
    word = "".join(child for child in tree.children if isinstance(child, Token))
    if tree.data == "group":
        return operands[0]
    if tree.data == "call":
        word = word.lower()
        if word not in FUNCTIONS:
            raise InputError(f"The formula calls {word}, which is not one of {', '.join(FUNCTIONS)}.")
        if len(operands) != arity(word):
            raise InputError(f"The formula gives {word} {len(operands)} argument(s), and it takes {arity(word)}.")
    if tree.data in ("sum", "product", "signed"):
        word = {"sum": "+", "product": "*", "signed": ""}[tree.data] + word.translate(str.maketrans("−·×", "-**"))
    return Expression(str(tree.data), word, operands, text[tree.meta.start_pos : tree.meta.end_pos])
