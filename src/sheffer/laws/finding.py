"""From rows to a law, with a verdict on how well it fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import sympy
from threadpoolctl import threadpool_limits

from sheffer.cells.kinds import Array
from sheffer.errors import InputError
from sheffer.laws.expression import Atom, Node, constants_in
from sheffer.laws.fitting import Fit, Meter, Program, Sample
from sheffer.laws.patterns import pattern_in, strays
from sheffer.laws.search import Search
from sheffer.laws.writing import expression_of

SECONDS = 70.0
"""Of counted work, at an effort of 1. The count runs ahead of a fast core's clock."""
_ROUNDING, _MOST_ROUNDING = 1e-13, 2e-5  # of NRMSE: what floats leave, and what six written digits can
_NORMAL_TAILS = 1e6

Verdict = Literal["exact", "noise", "approximation"]


@dataclass(frozen=True, eq=False)
class Law:
    """One formula. ``size`` is the length of its description, in nats, and ``nrmse`` its error on the fitted rows."""

    tree: Node
    size: float
    nrmse: float
    values: dict[Atom, Array] = field(repr=False)
    """Each atom's, on those rows."""

    def __call__(self, x: Array) -> Array:
        x, width = np.asarray(x, float), sum(isinstance(atom, int) for atom in self.values)
        x = x[:, None] if x.ndim == 1 == width else x
        if x.shape[1:] != (width,):  # The kernels do not check their indices.
            raise InputError(f"This law takes rows of {width} number(s), not an array of shape {x.shape}.")
        if not len(x):
            return np.zeros(0)
        blocks = np.array_split(x, 1 + len(x) // 20_000)
        with np.errstate(all="ignore"):
            return np.concatenate([Sample(rows, np.ones(len(rows)), Meter()).values(self.tree) for rows in blocks])

    def expression(self, symbols: Sequence[str | sympy.Expr]) -> sympy.Expr:
        """With a name, or an expression, for each column."""
        named = [sympy.Symbol(symbol) if isinstance(symbol, str) else symbol for symbol in symbols]
        with np.errstate(all="ignore"):
            return expression_of(self.tree, named, self.values)


@dataclass(frozen=True)
class Finding:
    """The law with the shortest description of the rows, and the front of error against size that it is on.

    ``fit`` is "exact" if only rounding is left, "noise" if what is left has no pattern, and else "approximation".
    ``outliers`` marks the rows that were set aside.
    """

    law: Law
    fit: Verdict
    front: tuple[Law, ...]
    outliers: Array = field(repr=False)
    length: float = field(repr=False)
    """Of the description, for each row."""


def find_law(x: Any, y: Any, *, effort: float = 1.0, seed: int = 0) -> Finding:
    """Search for ``y = f(x)``, where x has a column for each input. It takes up to a minute times ``effort``."""
    try:
        x, y = np.array(x, float), np.array(y, float)
        x = x.reshape(len(y), -1) if y.ndim == 1 and len(x) == len(y) >= 3 else np.zeros(0)
    except (TypeError, ValueError) as error:
        raise InputError(f"A law needs rows of numbers: {error}.") from error
    if not (x.size and np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("A law needs at least three rows, each with finite inputs and one finite target.")
    with np.errstate(all="ignore"), threadpool_limits(1):
        search = Search(x, y, np.random.default_rng(seed), SECONDS * effort)
        fits = search.run()
        rows = len(search.all)
        best = min(fits, key=lambda fit: _merit(fit, rows))
        # The tails that kept the search safe from outliers cost a little accuracy, once those are known.
        kept = search.all.part(np.flatnonzero(~strays(search.all.x, search.all.y, search.all.values(best.law))))
        laws = {}
        for fit in fits:
            tree = kept.fit(fit.law, False, 300, _NORMAL_TAILS).law
            nrmse = float(np.sqrt(np.mean((kept.values(tree) - kept.y) ** 2)) / (kept.y.std() or 1))
            if np.isfinite(nrmse):
                tree = _shortened(kept, tree, nrmse)
                laws[fit] = Law(tree, fit.cost, nrmse, kept.trace(Program(tree, kept.width)).atoms)
        law = laws[min(laws, key=lambda fit: _merit(fit, rows))]
        patterned = law.nrmse > _ROUNDING and pattern_in(kept.x, kept.y - kept.values(law.tree))
        verdict: Verdict = "approximation" if patterned else "exact" if law.nrmse < _MOST_ROUNDING else "noise"
        return Finding(law, verdict, tuple(laws.values()), strays(x, y, law(x)), best.length(rows) / rows)


def _merit(fit: Fit, rows: int) -> float:
    """Its length, where a few rows count as more: the costs suit thousands, and would refuse terms that help.

    The fit then flatters by the constants that it spent, which Akaike's final prediction error makes up for.
    """
    worth, spent = rows * (1 + 100 / (rows + 50)), min(constants_in(fit.law), rows - 1)
    return fit.length(worth) + worth / 2 * math.log((rows + spent) / (rows - spent))


def _shortened(sample: Sample, tree: Node, nrmse: float) -> Node:
    """With the fewest digits in its fitted constants that add next to nothing to the error."""
    program = Program(tree, sample.width)
    exact, allowed = sample.values(tree), sample.y.std() * max(0.02 * nrmse, 5e-15)
    for digits in range(3, 17):
        short = program.constants.copy()
        short[program.free] = [float(f"{value:.{digits}g}") for value in short[program.free]]
        if np.sqrt(np.mean((sample.values(program.law(short)) - exact) ** 2)) <= allowed:
            return program.law(short)
    return tree
