"""Changes to a law that its residuals suggest: the library's pieces that explain what its constants cannot."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import Factor, Node, Term, group, with_terms
from sheffer.laws.library import Monomial, Shelf
from sheffer.laws.moves import Moves


def _unexplained(moves: Moves) -> tuple[Array, Array, float]:
    """What the fitted constants can do, the residuals that they cannot, and the length of those."""
    jacobian = np.nan_to_num(moves.trace.jacobian, posinf=0, neginf=0)
    jacobian = jacobian / (np.abs(jacobian).max(axis=1, keepdims=True, initial=0) + 1e-300)
    basis = np.linalg.qr(jacobian.T)[0].T
    residuals = moves.trace.residuals - (basis @ moves.trace.residuals) @ basis
    length = math.sqrt(residuals @ residuals) + 1e-300
    return basis, residuals, length


def pursued(moves: Moves) -> Iterator[Node]:
    """One more term in the whole sum: the likeliest of each family of pieces."""
    (basis, residuals, length), shelf = _unexplained(moves), moves.library.terms
    shares, weights = shelf.screened(moves.trace.effects[-1], basis, residuals / length)
    for start, end in pairwise([0, *shelf.ends.tolist()]):
        number = start + int(np.nan_to_num(shares[start:end]).argmax())
        new = Term(length * float(weights[number] / shelf.sizes[number]), True, shelf.piece(number))
        yield group(*(term.scaled(1, True) for term in moves.law.terms), new)


def screened(moves: Moves, sites: int, each: int) -> Iterator[Node]:
    """The pieces of the library that would explain the most of the residuals, at a few places in the law."""
    basis, residuals, length = _unexplained(moves)
    for _ in range(sites):
        site, term = moves.random_site()
        node = moves.sites[site][0]
        effect, kind = moves.trace.effects[moves.nodes.index(node)], moves.random.random()
        if kind < 0.35:
            term, gain = Term(1.0), effect
        elif kind < 0.7 or len(node.terms) == 1:
            gain = effect * moves.term_values(site)
        else:
            term, gain = Term(1.0, True, (Factor(group(*node.terms)),)), effect * moves.sum_values(node)
        raising = kind >= 0.35 and moves.chance(0.4)
        shelf = moves.library.factors if raising else moves.library.terms
        for piece, weight in _likeliest(moves, shelf, gain, basis, residuals / length, each):
            weight *= length
            others = [t for t in node.terms if t is not term] if term in node.terms else []
            loose = moves.chance(0.5)
            if raising:
                powers = (moves.pick((1.0, 2.0)) * math.copysign(1, weight), False) if loose else (weight, True)
                raised = (Factor(atom, power * powers[0], powers[1]) for atom, power, _ in piece)
                yield with_terms(moves.law, node, [*others, moves.loosened(term, moves.own_columns).times(*raised)])
            else:
                new = term.times(*piece).scaled(weight, True)
                terms = [moves.loosened(t) if loose else t for t in (*node.terms, new)]
                yield with_terms(moves.law, node, terms)


def _likeliest(
    moves: Moves, shelf: Shelf, gain: Array, basis: Array, residuals: Array, count: int
) -> Iterator[tuple[Monomial, float]]:
    moves.sample.meter.seconds += 2e-4 + shelf.values.size * (3e-10 + 4e-11 * len(basis))
    shares, weights = shelf.screened(gain, basis, residuals)
    worth = np.nan_to_num(-np.log1p(-np.minimum(shares, 0.9999))) * moves.pick((8, 20, 60)) - shelf.costs
    for number in np.argpartition(-worth, count)[:count].tolist():
        if math.isfinite(weight := float(weights[number] / shelf.sizes[number])) and weight:
            yield shelf.piece(number), weight
