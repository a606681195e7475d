"""A law: sums of monomials, whose factors are columns or functions of further such sums.

A monomial is the exp of a sum of logarithms, so this is a network of EML cells with affine leaves. A power that is
free, or not a whole number, is that of the magnitude; so is a logarithm.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

FUNCTIONS = ("group", "exp", "ln", "sin", "cos", "tanh", "asin", "atan", "cosh")
"""A group is a sum in brackets."""


class Factor(NamedTuple):
    atom: Atom
    power: float = 1.0
    free: bool = False
    """Whether the power is fitted. If not, it is a short number."""

    @property
    def keeps_sign(self) -> bool:
        return not self.free and self.power % 2 == 1


class Term(NamedTuple):
    scale: float
    free: bool = True
    factors: tuple[Factor, ...] = ()

    def times(self, *factors: Factor) -> Term:
        return Term(self.scale, self.free, self.factors + factors)

    def scaled(self, gain: float, free: bool = False) -> Term:
        return Term(self.scale * gain, self.free or free, self.factors)


class Node(NamedTuple):
    """A function of a sum. Equal nodes are one node, and share their constants when they are fitted."""

    function: str
    terms: tuple[Term, ...]


type Atom = int | Node
"""A column's number, or a node."""

ONE = Term(1.0, False)


def group(*terms: Term) -> Node:
    return Node("group", terms)


def nodes_of(law: Node) -> list[Node]:
    """Each once, after those that it reads."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        for term in node.terms:
            for atom, _, _ in term.factors:
                if type(atom) is Node and atom not in found:
                    visit(atom)
        found[node] = None

    visit(law)
    return list(found)


def factors_of(law: Node) -> Iterator[Factor]:
    return (factor for node in nodes_of(law) for term in node.terms for factor in term.factors)


def columns_of(law: Node) -> list[int]:
    return sorted({atom for atom, _, _ in factors_of(law) if isinstance(atom, int)})


def constants_in(law: Node) -> int:
    """Every scale but ±1, and every power that is not a whole number, whether it was snapped or not."""
    terms = [term for node in nodes_of(law) for term in node.terms]
    return sum((abs(term.scale) != 1) + sum(factor.power % 1 != 0 for factor in term.factors) for term in terms)


def rebuilt(law: Node, change: Callable[[Node, tuple[Term, ...]], Iterable[Term]]) -> Node:
    """From the inside out. ``change`` gets each node as it was, and its terms with their atoms already rebuilt."""
    made: dict[Atom, Node] = {}
    for node in nodes_of(law):
        terms = tuple(
            Term(scale, free, tuple(f if type(f.atom) is int else Factor(made[f.atom], *f[1:]) for f in factors))
            for scale, free, factors in node.terms
        )
        made[node] = Node(node.function, tuple(change(node, terms)))
    return made[law]


def with_terms(law: Node, site: Node, terms: Iterable[Term]) -> Node:
    return rebuilt(law, lambda node, own: terms if node == site else own)


def renumbered(law: Node, columns: list[int]) -> Node:
    def moved(factor: Factor) -> Factor:
        return factor._replace(atom=columns[factor.atom]) if isinstance(factor.atom, int) else factor

    return rebuilt(law, lambda _, terms: (t._replace(factors=tuple(map(moved, t.factors))) for t in terms))


def outline(atom: Atom) -> str:
    """A text that laws share if they differ only in fitted constants and in order."""
    if isinstance(atom, int):
        return str(atom)
    terms = (
        ("?" if free else f"{scale:.6g}")
        + "".join(sorted(f"*{outline(f.atom)}^{'?' if f.free else f.power}" for f in factors))
        for scale, free, factors in atom.terms
    )
    return f"{atom.function}({'+'.join(sorted(terms))})"
