"""Where a search begins: laws that linear algebra finds, once an outer function is undone."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import ONE, Factor, Node, Term, group
from sheffer.laws.fitting import Sample
from sheffer.laws.library import Library, Shelf

_MOST_TERMS = 7
_SMALL_SHELF = 1000


def monomial(sample: Sample, columns: Sequence[int]) -> Term:
    """By regression on the logarithms of magnitudes. A column that changes sign gets a whole power."""
    logs, usable = sample.columns[1, columns].T, (sample.y != 0) & (sample.columns[1, columns] > -200).all(axis=0)
    if usable.sum() <= len(columns) + 1:
        return Term(float(np.median(sample.y)) or 1.0)
    design = np.column_stack([logs[usable] - logs[usable].mean(axis=0), np.ones(usable.sum())])
    powers = np.linalg.lstsq(design, np.log(np.abs(sample.y[usable])), rcond=1e-9)[0][:-1].clip(-8, 8).tolist()
    factors = tuple(
        Factor(column, power, True) if column in sample.positive else Factor(column, float(round(power)))
        for column, power in zip(columns, powers, strict=True)
    )
    values = sample.product(*factors)
    return Term(float(np.nan_to_num(np.median(sample.y[usable] / values[usable]))) or 1.0, True, factors)


def plain_starts(sample: Sample, columns: Sequence[int]) -> Iterator[Node]:
    """A constant, a monomial, a plane, and for one column a few ratios of polynomials and sums of decays."""
    yield group(Term(float(np.median(sample.y)) or 1.0))
    yield group(product := monomial(sample, columns))
    yield group(product, Term(1e-3 * float(np.median(sample.y))))
    yield group(*(Term(sample.floor, True, (Factor(column),)) for column in columns), Term(sample.floor))
    for degree in (1, 2, 3) if len(columns) == 1 else ():
        yield _rational(sample, columns[0], degree)
        yield _decays(sample, columns[0], degree)


def _decays(sample: Sample, column: int, count: int) -> Node:
    x = sample.columns[0, column]
    rates = -(2.5 ** np.arange(count)) / (np.abs(x).max() + 1e-300)
    # Equal shares, since shares of opposite signs tend to end as two terms with one rate.
    total = np.exp(np.outer(x, rates)).sum(axis=1)
    scale = float(total @ sample.y / (total @ total))
    decays = (Factor(Node("exp", (Term(rate, True, (Factor(column),)),))) for rate in rates.tolist())
    return group(*(Term(scale, True, (decay,)) for decay in decays))


def _rational(sample: Sample, column: int, degree: int) -> Node:
    """``y · below = above`` is linear. Weighting it by the last denominator tends to the true fit."""
    size = np.abs(sample.columns[0, column]).max()
    rising, below = (sample.columns[0, column, :, None] / size) ** np.arange(degree + 1), np.ones(len(sample))
    for _ in range(6):
        design = np.hstack([rising, -sample.y[:, None] * rising[:, 1:]]) / below[:, None]
        found = np.linalg.lstsq(np.nan_to_num(design), np.nan_to_num(sample.y / below), rcond=1e-13)[0]
        below = np.abs(1 + rising[:, 1:] @ found[degree + 1 :]) + 1e-6
    powers = [*range(degree + 1), *range(1, degree + 1)]
    terms = [Term(float(c / size**k), True, (Factor(column, float(k)),)) for c, k in zip(found, powers, strict=True)]
    return group(
        Term(1.0, False, (Factor(group(*terms[: degree + 1])), Factor(group(ONE, *terms[degree + 1 :]), -1.0)))
    )


def peeled_starts(sample: Sample, product: Term, library: Library, random: np.random.Generator) -> Iterator[Node]:
    """For each outer function, a sum of pieces that fits what is under it, after any factors of ``product``."""
    tolerance = random.choice([0.01, 0.04, 0.15])
    kept = tuple(
        Factor(atom, whole)
        for atom, power, _ in product.factors
        if isinstance(atom, int)
        and (whole := float(round(power)))
        and abs(power - whole) < tolerance
        and random.random() < 0.85
    )
    for front in dict.fromkeys([(), kept]):
        y = sample.y / sample.product(*front)
        sign = math.copysign(1, np.median(y))
        outers: list[tuple[Array, Array, Callable[[tuple[Term, ...]], Factor]]] = [
            (sign * y, np.ones(len(y)), lambda terms: Factor(group(*terms))),
            (y**2, 1 / y, lambda terms: Factor(group(*terms), 0.5)),
            (sign / y, y**2, lambda terms: Factor(group(*terms), -1.0)),
            (y**-2, y**3, lambda terms: Factor(group(*terms), -0.5)),
            (np.log(np.abs(y)), y, lambda terms: Factor(Node("exp", terms))),
            (np.exp(sign * y), np.exp(-sign * y), lambda terms: Factor(Node("ln", terms))),
            (np.exp(-sign * y), np.exp(sign * y), lambda terms: Factor(Node("ln", terms), 1.0)),
            (np.sin(y), np.ones(len(y)), lambda terms: Factor(Node("asin", terms))),
        ]
        for inside, slopes, outer in outers:
            weights = np.abs(slopes) ** random.choice([0, 0.5, 1])
            shelf = library.terms if outer is outers[0][2] or random.random() < 0.35 else library.monomials
            if np.isfinite(inside * weights).all() and (terms := _selected(sample, shelf, inside, weights)):
                factors = (*front, outer(terms))
                values = sample.product(*factors)
                yield group(Term(float(np.nan_to_num(np.median(sample.y / values))) or 1.0, True, factors))


def exponential_start(sample: Sample, columns: Sequence[int], shelf: Shelf) -> Node:
    """A monomial times the exp of a sum."""
    positive = [column for column in columns if column in sample.logged]
    sizes, weights = np.log(np.abs(sample.y) + sample.floor), np.ones(len(sample))
    rising = Factor(Node("exp", _selected(sample, shelf, sizes, weights, sample.columns[1, positive])))
    rest = Sample(sample.x, np.nan_to_num(sample.y / sample.product(rising)), sample.meter)
    return group(monomial(rest, positive).times(rising))


def _selected(
    sample: Sample, shelf: Shelf, target: Array, weights: Array, given: Array | None = None
) -> tuple[Term, ...]:
    """Forward selection, beside the ``given`` rows, while a piece pays for itself. Earlier ones are chosen again."""
    given = np.zeros((0, len(sample))) if given is None else given
    weights = weights / (weights.max() + 1e-300)
    size = np.abs(target * weights).max() + 1e-300
    wanted = target * weights / size

    def next_to(others: list[int]) -> int | None:
        basis = np.linalg.qr((np.vstack([shelf.values[others], given]) * weights).T)[0].T
        residuals = wanted - (basis @ wanted) @ basis
        if (length := np.linalg.norm(residuals)) < 1e-5:
            return None
        sample.meter.seconds += 1e-4 + shelf.values.size * 3e-10
        shares = np.nan_to_num(shelf.screened(weights, basis, residuals / length)[0])
        worth = -30 * np.log1p(-np.minimum(shares, 0.9999)) - 1.5 * shelf.costs
        worth[others] = 0
        return int(worth.argmax()) if worth.max() > 0 else None

    chosen = [0]
    for _ in range(min(_MOST_TERMS, len(sample) // 3)):
        if (new := next_to(chosen)) is None:
            break
        chosen.append(new)
        for old in chosen[1:-1] if len(shelf.costs) < _SMALL_SHELF else ():
            chosen.remove(old)
            chosen += [] if (new := next_to(chosen)) is None else [new]
    found = np.linalg.lstsq((np.vstack([shelf.values[chosen], given]) * weights).T, wanted, rcond=1e-7)[0]
    found = found[: len(chosen)] * size / shelf.sizes[chosen]
    return tuple(Term(float(scale), True, shelf.piece(k)) for scale, k in zip(found, chosen, strict=True))
