"""Reading facts and axioms about named constants."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.data.table import fold
from sheffer.errors import InputError
from sheffer.files import limited_bytes
from sheffer.logic.formulas import Call, Constant, Formula, Quantified, atom_of, closed, resolved
from sheffer.logic.fuzzy import groundings
from sheffer.logic.knowledge import Relations
from sheffer.logic.syntax import Node, parse
from sheffer.rule_options import MOST_RULES, Predicate, Rule, RuleOptions, Symbol

MOST_ATOMS = 1 << 21
MOST_GROUNDINGS = 2_000_000_000
MOST_NESTED = 1 << 18
_MOST_FACTS = 200_000
_VARIABLE = r"[^\W\d_]\d*|\?\w+"
_TERMS = ("name", "text", "number")

Line = tuple[str, str]
"""A statement, and where it stands."""


@dataclass(frozen=True)
class KnowledgeBase:
    """``facts`` holds for each predicate a table over its constants: 1 if it is stated, -1 if denied, and else 0."""

    relations: Relations
    facts: dict[str, Array]
    axioms: list[Formula]


def _key(name: str) -> str:
    """Letter case tells only single letters apart."""
    return name if re.fullmatch(_VARIABLE, name) else fold(name)


def read_lines(source: Path | Sequence[str]) -> Iterator[Line]:
    """One statement on each line, or several that each end in a full stop. `#` and `%` start a comment."""
    if isinstance(source, Path):
        try:
            lines, where = limited_bytes(source, 20).decode("utf-8-sig").splitlines(), f"{source}, line"
        except UnicodeError as error:
            raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error
    else:
        lines, where = list(source), "Fact"
    if len(lines) > 2 * _MOST_FACTS:
        raise InputError(f"The facts have {len(lines):,} lines, and the limit is {2 * _MOST_FACTS:,}.")
    for number, line in enumerate(lines, 1):
        line = re.sub(r"""("[^"]*"|'[^']*'|`[^`]*`)|[#%].*|(?<=\))\s*[.;]""", lambda m: m[1] or "\n", line)
        yield from ((text, f"{where} {number}") for text in line.split("\n") if text.strip())


def _literal(node: Node) -> tuple[Node, int] | None:
    call, sign = (node.parts[0], -1) if node.kind == "not" else (node, 1)
    return (call, sign) if call.kind == "call" and all(part.kind in _TERMS for part in call.parts) else None


def knowledge_base(lines: Sequence[Line], options: RuleOptions) -> KnowledgeBase:
    """A statement of one predicate on constants is a fact, and brings in its constants. Any other is an axiom."""
    for name, symbol in (options.functions | options.predicates).items():
        if symbol.neural or getattr(symbol, "when", None):
            raise InputError(f"With facts, {name!r} takes only an `arity`. Say what it means in a rule.")
    if must := next((rule for rule in options.rules if rule.must), None):
        raise InputError(f"`{must.title}` cannot be a must-rule: those are for tables.")
    statements = [(Rule(rule=text), parse(text, where)) for text, where in lines]
    statements += [(rule, parse(rule.rule, f"Rule {k}")) for k, rule in enumerate(options.rules, 1)]
    constants: dict[str, str] = {}
    literals, axioms = [], []
    for rule, node in sorted(statements, key=lambda pair: pair[1].kind == "not"):
        literal = _literal(node)
        new = [part for part in literal[0].parts if _key(part.words[0]) not in constants] if literal else []
        if literal and not any(_is_variable(part) and (literal[1] < 0 or part.text[0] == "?") for part in new):
            literals.append(literal)
            constants |= {_key(part.words[0]): part.words[0] for part in reversed(new)}
        else:
            axioms.append((rule, node))
    if len(constants) < 2:
        raise InputError("The facts name fewer than two constants. A fact is a line such as `parent(Ann, Bob)`.")
    if len(axioms) > MOST_RULES:
        raise InputError(f"There are {len(axioms):,} axioms, and the limit is {MOST_RULES:,}.")
    calls = [call for call, _ in literals] + [call for _, node in axioms for call in _predicate_calls(node)]
    predicates = _predicates(calls, options.predicates)
    names = tuple(sorted(constants.values(), key=lambda name: (fold(name), name)))
    if (atoms := sum((1 << (len(names) - 1).bit_length()) ** own.arity for own in predicates.values())) > MOST_ATOMS:
        raise InputError(
            f"The circuit for {len(names):,} constants would hold {atoms:,} truths, and the limit is {MOST_ATOMS:,}. "
            "Use fewer constants, or predicates of fewer arguments."
        )
    fields = options.model_dump(include={"tnorm", "forall", "exists", "p", "functions"})
    rules = tuple(rule for rule, _ in axioms)
    relations = Relations.model_validate(fields | {"predicates": predicates, "rules": rules, "constants": names})
    vocabulary = Vocabulary(relations)
    facts = {name: np.zeros((len(names),) * own.arity, np.int8) for name, own in predicates.items()}
    for call, sign in literals:
        table, place = facts[vocabulary.predicate(call)], tuple(vocabulary.ids[_key(p.words[0])] for p in call.parts)
        if table[place] == -sign:
            raise call.error("this is both stated and denied.")
        table[place] = sign
    return KnowledgeBase(relations, facts, [vocabulary.axiom(node) for _, node in axioms])


def _is_variable(node: Node) -> bool:
    return node.kind == "name" and bool(re.fullmatch(_VARIABLE, node.text))


def _predicate_calls(node: Node) -> Iterator[Node]:
    if node.kind == "call":
        yield node
    elif node.kind != "comparison":
        for part in node.parts:
            yield from _predicate_calls(part)


def _predicates(calls: Sequence[Node], declared: Mapping[str, Predicate]) -> dict[str, Predicate]:
    """A name that is used once, and is nearly that of another, is taken for a slip unless it is declared."""
    found, uses = dict(declared), Counter(_key(call.words[0]) for call in calls)
    keys = set(map(_key, found))
    for call in calls:
        if (key := _key(call.words[0])) in keys:
            continue
        common = [*map(_key, declared), *(other for other, count in uses.items() if count > 1)]
        if uses[key] == 1 and (close := difflib.get_close_matches(key, common, 1, 0.82)):
            raise call.error(
                f"{call.words[0]!r} is used nowhere else. Did you mean {close[0]}? If not, list it under `predicates`."
            )
        if len(call.parts) > 3:
            raise call.error("a predicate takes 1 to 3 arguments.")
        found[call.words[0]] = Predicate(arity=len(call.parts))
        keys.add(key)
    return found


class Vocabulary:
    """Looks up the names in a formula. A free variable is a letter, with any digits, or starts with `?`."""

    def __init__(self, relations: Relations) -> None:
        self.relations = relations
        self.ids = {_key(name): place for place, name in enumerate(relations.constants)}

    def _symbol(self, node: Node, symbols: Mapping[str, Symbol], what: str) -> str:
        name = next((name for name in symbols if _key(name) == _key(node.words[0])), None)
        if name is None:
            raise node.unknown(what, symbols)
        if len(node.parts) != symbols[name].arity:
            raise node.error(f"{name} takes {symbols[name].arity} argument(s).")
        return name

    def predicate(self, node: Node) -> str:
        return self._symbol(node, self.relations.predicates, "a predicate")

    def open_formula(self, node: Node) -> tuple[Formula, list[str]]:
        """A formula, and its free variables."""
        free: dict[str, None] = {}

        def term(node: Node, bound: Collection[str]) -> str | Constant | Call:
            if node.kind == "call":
                name = self._symbol(node, self.relations.functions, "listed under `functions`")
                return Call(name, tuple(term(part, bound) for part in node.parts))
            if node.kind == "name" and node.words[0] in bound:
                return node.words[0]
            if node.kind in _TERMS and _key(node.words[0]) in self.ids:
                return Constant(self.relations.constants[self.ids[_key(node.words[0])]])
            if not _is_variable(node):
                raise node.unknown("a constant or a variable", [*bound, *self.relations.constants])
            free[node.words[0]] = None
            return node.words[0]

        formula = resolved(node, lambda part, bound: atom_of(part, self.predicate, lambda own: term(own, bound)))
        if (count := groundings(closed(formula, free), lambda _: len(self.ids))) > MOST_GROUNDINGS:
            raise node.error(f"it has {count:,} groundings, and the limit is {MOST_GROUNDINGS:,}. Use fewer variables.")
        return formula, list(free)

    def axiom(self, node: Node) -> Formula:
        bound = {word for own in node.nodes() if own.kind == "variables" for word in own.words}
        for own in node.nodes():
            if _is_variable(own) and own.text.islower() and own.text in self.ids.keys() - bound:
                raise own.error(f"{own.text} could be a variable or the constant. Bind it with `forall`, or quote it.")
        axiom = closed(*self.open_formula(node))
        inner = axiom.body if isinstance(axiom, Quantified) else axiom
        if (count := groundings(inner, lambda _: len(self.ids))) > MOST_NESTED:
            raise node.error(f"its inner quantifiers have {count:,} groundings, and the limit is {MOST_NESTED:,}.")
        return axiom
