"""Formulas in reverse Polish notation. For a tree of EML cells, `eml` is the only instruction."""

from collections.abc import Iterator

from sheffer.errors import InputError
from sheffer.formula.syntax import FUNCTIONS, MAX_LENGTH, Expression, arity, parse

_NEGATE = "+/-"
_OPERATORS = {"+": 0, "-": 0, "*": 1, "/": 1, "^": 2, "**": 2}  # and how tightly each binds
_LONGEST_REMARK = 60


def rpn_lines(formula: Expression) -> list[str]:
    """A line for each operation, with the operands pushed for it and a remark on what it leaves on top."""
    lines, pushed = [], []
    for word, result in _words(formula):
        pushed.append(word)
        if result is not None:
            lines.append(
                f"{' '.join(pushed):24}  # {result}" if 0 < len(result) <= _LONGEST_REMARK else " ".join(pushed)
            )
            pushed = []
    return lines + pushed


def _words(node: Expression) -> Iterator[tuple[str, str | None]]:
    if not node.operands:
        # A variable may have a function's name, which a quote sets apart.
        yield "'" * (node.word.lower() in FUNCTIONS) + node.word, None
    for count, operand in enumerate(node.operands):
        yield from _words(operand)
        if node.kind in ("sum", "product") and count:
            yield node.word[count], node.text if count == len(node.operands) - 1 else ""
    if node.kind in ("call", "power") or (node.kind, node.word) == ("signed", "-"):
        yield {"call": node.word, "power": "^", "signed": _NEGATE}[node.kind], node.text


def formula_of(rpn: str) -> str:
    """The usual spelling of a formula in RPN, where # starts a remark."""
    words = [word for line in rpn.splitlines() for word in line.partition("#")[0].split()]
    if len(words) > MAX_LENGTH:
        raise InputError(f"The RPN has {len(words):,} words, and the limit is {MAX_LENGTH:,}.")
    stack: list[tuple[str, int]] = []  # with how tightly each holds together
    for number, word in enumerate(words, 1):
        name = word.lower()
        count = 2 if name in _OPERATORS else arity(name) if name in FUNCTIONS or name == _NEGATE else 0
        if count > len(stack):
            raise InputError(
                f"Word {number} of the RPN, {word}, takes {count} value(s), and the stack holds {len(stack)}."
            )
        operands = [stack.pop() for _ in range(count)][::-1]
        if name in _OPERATORS:
            binding = _OPERATORS[name]
            least = (binding + (binding == 2), binding + 1)
            texts = [
                text if holds >= needed else f"({text})" for (text, holds), needed in zip(operands, least, strict=True)
            ]
            stack.append((name.join(texts), binding))
        elif count:
            texts = [text for text, _ in operands]
            stack.append((f"(-({texts[0]}))" if name == _NEGATE else f"{name}({', '.join(texts)})", 3))
        else:
            stack.append((_value(word.removeprefix("'"), number), 3))
    if len(stack) != 1:
        raise InputError(f"The RPN leaves {len(stack)} values on the stack, and must leave one.")
    return stack[0][0]


def _value(word: str, number: int) -> str:
    try:
        if not parse(word.removeprefix("-")).operands:
            return f"({word})" if word.startswith("-") else word
    except InputError:
        pass
    raise InputError(f"Word {number} of the RPN, {word[:40]!r}, is not a number, a name or an operation.")
