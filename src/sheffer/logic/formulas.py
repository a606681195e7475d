"""A rule whose names have been looked up: connectives and quantifiers over atoms."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from sheffer.logic.syntax import Node

MOST_VARIABLES = 8


@dataclass(frozen=True, eq=False)
class Joined:
    """``op`` is not, and, or, xor, implies or iff. An `and` of nothing is true."""

    op: str
    parts: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Quantified:
    op: str
    variables: tuple[str, ...]
    body: Formula


@dataclass(frozen=True)
class Constant:
    name: str


@dataclass(frozen=True)
class Call:
    """A learned predicate, or a function or column, of some terms. A plain string is a variable."""

    name: str
    terms: tuple[str | Constant | Call, ...]


@dataclass(frozen=True)
class Same:
    """Whether two variables or constants are one."""

    terms: tuple[str | Constant, ...]


@dataclass(frozen=True)
class AtLeast:
    """``Σ weight · value >= threshold``, or ``>`` if ``strict``. A trainable threshold has the ``key`` of its shift."""

    terms: tuple[tuple[Call, float], ...]
    threshold: float
    strict: bool = False
    key: str | None = None


@dataclass(frozen=True)
class Among:
    """Whether a column holds one of those labels, by their places."""

    value: Call
    labels: tuple[int, ...]


@dataclass(frozen=True)
class Missing:
    value: Call


Atom = Call | Same | AtLeast | Among | Missing
Formula = Joined | Quantified | Atom
TRUE = Joined("and", ())


def negated(formula: Formula) -> Joined:
    return Joined("not", (formula,))


def pieces(formula: Formula) -> Iterator[Formula]:
    yield formula
    if isinstance(formula, Joined | Quantified):
        for part in formula.parts if isinstance(formula, Joined) else (formula.body,):
            yield from pieces(part)


def comparisons_of(name: str, formulas: Iterable[Formula]) -> list[AtLeast]:
    """Those that read a column."""
    atoms = (piece for formula in formulas for piece in pieces(formula) if isinstance(piece, AtLeast))
    return [atom for atom in atoms if any(call.name == name for call, _ in atom.terms)]


def calls_in(formula: Formula) -> list[Call]:
    """The columns, functions and learned predicates that a formula's atoms read."""
    found: list[Call] = []
    for piece in pieces(formula):
        if isinstance(piece, AtLeast):
            found += [call for call, _ in piece.terms]
        elif isinstance(piece, Among | Missing | Call):
            found.append(piece if isinstance(piece, Call) else piece.value)
    return found


def closed(formula: Formula, free: Collection[str]) -> Formula:
    """Free variables are read as `forall`."""
    if not free:
        return formula
    if isinstance(formula, Quantified) and formula.op == "forall":
        return Quantified("forall", tuple(dict.fromkeys((*free, *formula.variables))), formula.body)
    return Quantified("forall", tuple(free), formula)


def resolved(node: Node, atom: Callable[[Node, tuple[str, ...]], Formula], bound: tuple[str, ...] = ()) -> Formula:
    """``atom`` looks up each piece that is no connective, given the variables that are bound there."""
    match node.kind:
        case "not" | "and" | "or" | "xor" | "implies" | "iff":
            return Joined(node.kind, tuple(resolved(part, atom, bound) for part in node.parts))
        case "forall" | "exists":
            variables = node.parts[0].words
            if len({*bound, *variables}) < len(bound) + len(variables):
                raise node.parts[0].error("a variable is bound twice.")
            if len(bound) + len(variables) > MOST_VARIABLES:
                raise node.parts[0].error(f"the limit is {MOST_VARIABLES} variables.")
            body = resolved(node.parts[1], atom, bound + variables)
            if isinstance(body, Quantified) and body.op == node.kind:
                return Quantified(node.kind, variables + body.variables, body.body)
            return Quantified(node.kind, variables, body)
    return atom(node, bound)


def atom_of(node: Node, predicate: Callable[[Node], str], term: Callable[[Node], str | Constant | Call]) -> Formula:
    """Among individuals, an atom is a predicate of some terms, or says whether two variables or constants are one."""
    if node.kind == "call":
        return Call(predicate(node), tuple(map(term, node.parts)))
    if node.kind == "comparison" and node.words in (("==",), ("!=",)):
        terms = tuple(own for own in map(term, node.parts) if not isinstance(own, Call))
        if len(terms) == 2:
            return Same(terms) if node.words == ("==",) else negated(Same(terms))
    raise node.error(f"{node.text} is neither a predicate of some terms, as in p(x, y), nor a test such as x != y.")
