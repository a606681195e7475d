"""Reading a rule. The text is parsed, and never run as code."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from lark import Lark, Token, Tree, UnexpectedInput

from sheffer.data.table import fold
from sheffer.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 60
_KEYWORDS = "not|and|or|xor|implies|iff|if|then|forall|exists|is|in"
_PLAIN_NAME = r"[^\W\d]\w*"

_PARSER = Lark(
    rf"""
    ?start: iff "."?
    ?iff: implies | implies _IFF iff
    ?implies: or | or _IMPLIES implies | _IF iff _THEN implies
    ?or: xor | xor (_OR xor)+
    ?xor: and | and (_XOR and)+
    ?and: not | not (_AND not)+
    ?not: comparison | _NOT not -> not | _FORALL variables iff -> forall | _EXISTS variables iff -> exists
    variables: NAME (","? NAME)* (":" | ".")
    ?comparison: sum | sum (RELATION sum)+
        | sum _IS signed -> is | sum _IS _NOT signed -> is_not | sum _IN list -> is | sum _NOT _IN list -> is_not
    list: ("(" | "[" | "{{") signed ("," signed)* (")" | "]" | "}}")
    ?sum: product | product (ADD product)+
    ?product: signed | signed (MUL signed)+
    ?signed: atom | ADD atom
    ?atom: NUMBER -> number | TEXT -> text | NAME -> name | NAME "(" iff ("," iff)* ")" -> call | "(" iff ")"
    _IFF.3: /<-+>|<=+>|↔|⇔|iff\b/i
    _IMPLIES.2: /-+>|=+>|→|⇒|implies\b/i
    _IF.2: /if\b/i
    _THEN.2: /then\b/i
    _OR.2: /or\b|\|\|?|∨/i
    _XOR.2: /xor\b|\^|⊕/i
    _AND.2: /and\b|&&?|∧/i
    _NOT.2: /not\b|!(?!=)|~|¬/i
    _FORALL.2: /for ?all\b|∀/i
    _EXISTS.2: /exists\b|∃/i
    _IS.2: /is\b/i
    _IN.2: /in\b/i
    RELATION: /[<>]=?|!=|==?|[≤≥≠]/
    ADD: "+" | "-" | "−"
    MUL: "*" | "/" | "·" | "×"
    NUMBER: /([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{{1,3}})?(?!\w)/
    TEXT: /"[^"]*"|'[^']*'/
    NAME: /`[^`]+`|\??{_PLAIN_NAME}/
    %ignore /\s+/
    """,
    parser="lalr",
    lexer="basic",
    propagate_positions=True,
)
_PLAIN = {"−": "-", "·": "*", "×": "*", "≤": "<=", "≥": ">=", "≠": "!=", "=": "=="}


@dataclass(frozen=True)
class Node:
    """A piece of a rule. ``words`` are its name, digits or operators. It lies at ``start:end`` of ``source``."""

    kind: str
    words: tuple[str, ...]
    parts: tuple[Node, ...]
    source: str
    where: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def nodes(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.nodes()

    def error(self, problem: str) -> InputError:
        return _error(self.where, problem, self.source, self.start, self.end)

    def unknown(self, what: str, known: Iterable[str]) -> InputError:
        name = self.words[0] if self.kind in ("name", "call", "text") else self.text
        return self.error(f"{name!r} is not {what}. {suggestion(name, known)}".strip())


def _error(where: str, problem: str, source: str, start: int, end: int) -> InputError:
    first = max(start - 60, 0)
    marks = " " * (start - first) + "^" * min(max(end - start, 1), 40)
    return InputError(f"{where}: {problem}\n  {source[first : start + 60]}\n  {marks}")


def found_name(name: str, known: Collection[str]) -> str:
    """The known name that is meant, allowing for letter case and spaces, or nothing."""
    matches = [name] if name in known else [other for other in known if fold(other) == fold(name)]
    return matches[0] if len(matches) == 1 else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    names = {fold(other): other for other in known}
    if close := difflib.get_close_matches(fold(name), names, 1):
        return f"Did you mean {spelled(names[close[0]])}?"
    listed = ", ".join(map(spelled, list(names.values())[:12])) + ", ..." * (len(names) > 12)
    return f"There are: {listed}." if names else ""


def spelled(name: str) -> str:
    plain = re.fullmatch(_PLAIN_NAME, name) and not re.fullmatch(_KEYWORDS, name, re.IGNORECASE)
    return name if plain else f"`{name}`"


def parse(text: str, where: str) -> Node:
    """``where`` names the rule in messages."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{where} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    source = " ".join(text.split())
    try:
        tree = _PARSER.parse(source)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if getattr(token, "type", "") == "$END":
            raise _error(where, "it ends too soon.", source, len(source), len(source)) from error
        start = error.pos_in_stream or 0
        found = str(token or source[start])
        hint = " A name or label with spaces or signs goes in `backticks`." * (getattr(token, "type", "NAME") == "NAME")
        hint += " Decimals take a point." * bool(re.fullmatch(r"\d,\d", source[start - 1 : start + 2]))
        raise _error(where, f"{found!r} is not expected here.{hint}", source, start, start + len(found)) from error

    def node(tree: Tree, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(f"{where} is nested more than {MAX_DEPTH} levels deep.")
        parts = tuple(node(child, depth + 1) for child in tree.children if isinstance(child, Tree))
        tokens = [child for child in tree.children if isinstance(child, Token)]
        words = tuple(word[1:-1] if word[0] in "`'\"" else _PLAIN.get(word, str(word)) for word in tokens)
        start, end = (tokens[0].start_pos, tokens[0].end_pos) if len(tree.children) == len(tokens) == 1 else (None,) * 2
        start, end = tree.meta.start_pos if start is None else start, tree.meta.end_pos if end is None else end
        return Node(str(tree.data), words, parts, source, where, start, end)

    return node(tree, 0)
