"""Formulas in reverse Polish notation. For a tree of EML cells, `eml` is the only instruction."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sheffer.errors import InputError
from sheffer.formula.calculator import function_named
from sheffer.formula.syntax import DEFAULT_OUTPUT, MAX_LENGTH, Expression, Formula, arity, parse, spelled

_PREFIXES = {"+/-": "-", "not": "not "}
_OPERATORS = {"or": 0, "and": 1, "<": 2, "<=": 2, ">": 2, ">=": 2, "+": 3, "-": 3, "*": 4, "/": 4, "^": 5, "**": 5}
_ATOM = 6  # binds more tightly than any operator
_STORE = "->"
_LONGEST_REMARK = 60


def rpn_lines(formula: Formula) -> list[str]:
    """A line for each operation, with the operands pushed for it and a remark on what it leaves on top."""
    lines, pushed = [], []
    for name, node in formula.items():
        store = [(_STORE + spelled(name), "")] * (list(formula) != [DEFAULT_OUTPUT])
        for word, result in (*_words(node), *store):
            pushed.append(word)
            if result is not None:
                lines.append(
                    f"{' '.join(pushed):24}  # {result}" if 0 < len(result) <= _LONGEST_REMARK else " ".join(pushed)
                )
                pushed = []
    return lines + pushed


def _words(node: Expression) -> Iterator[tuple[str, str | None]]:
    if node.kind == "number":
        yield node.word, None
    elif node.kind == "name":
        # A variable may have a function's name, which a quote sets apart.
        yield "'" * bool(_operands(node.word)) + spelled(node.word), None
    chained = {"any": "or", "all": "and"}.get(node.kind) or (node.kind == "call" and not arity(node.word) and node.word)
    for count, operand in enumerate(node.operands):
        yield from _words(operand)
        if count and (chained or node.kind in ("sum", "product")):
            yield chained or node.word[count], node.text if count == len(node.operands) - 1 else ""
    closing = {
        "call": node.word,
        "comparison": node.word,
        "power": "^",
        "inverse": "not",
        "signed": "+/-" * (node.word == "-"),
    }
    if closing.get(node.kind) and not chained:
        yield closing[node.kind], node.text


def _operands(word: str) -> int:
    if function := function_named(word):
        return arity(function) or 2
    return 2 if word.lower() in _OPERATORS else int(word.lower() in _PREFIXES or word.startswith(_STORE))


def formula_of(rpn: str) -> str:
    """The usual spelling of a formula in RPN, where # starts a remark."""
    words = [word for word in re.findall(r"#.*|(?:`[^`]*`|[^\s#])+", rpn) if not word.startswith("#")]
    if len(words) > MAX_LENGTH:
        raise InputError(f"The RPN has {len(words):,} words, and the limit is {MAX_LENGTH:,}.")
    stack: list[tuple[str, int]] = []  # with how tightly each holds together
    definitions = []
    for number, word in enumerate(words, 1):
        name, count = word.lower(), _operands(word)
        if count > len(stack):
            raise InputError(
                f"Word {number} of the RPN, {word}, takes {count} value(s), and the stack holds {len(stack)}."
            )
        operands = [stack.pop() for _ in range(count)][::-1]
        texts = [text for text, _ in operands]
        if name in _OPERATORS:
            binding = _OPERATORS[name]
            # Comparisons and powers do not chain, so their left side needs brackets too.
            least = (binding + (binding in (2, 5)), binding + 1)
            texts = [
                text if holds >= needed else f"({text})" for (text, holds), needed in zip(operands, least, strict=True)
            ]
            stack.append(((f" {name} " if binding < 3 else name).join(texts), binding))
        elif name.startswith(_STORE):
            definitions.append(f"{_value(word.removeprefix(_STORE), number)} = {texts[0]}")
        elif count:
            stack.append(
                (f"({_PREFIXES[name]}({texts[0]}))" if name in _PREFIXES else f"{name}({', '.join(texts)})", _ATOM)
            )
        else:
            stack.append((_value(word.removeprefix("'"), number), _ATOM))
    if len(stack) != (not definitions):
        raise InputError(
            f"The RPN leaves {len(stack)} values on the stack, and must leave {'none' if definitions else 'one'}."
        )
    return "; ".join(definitions) or stack[0][0]


def _value(word: str, number: int) -> str:
    plain = word.removeprefix("-")
    with suppress(InputError):
        node = parse(plain).get(DEFAULT_OUTPUT)
        if node and node.text == plain and not node.operands:
            return f"({word})" if word.startswith("-") else word
    raise InputError(f"Word {number} of the RPN, {word[:40]!r}, is not a number, a name or an operation.")
