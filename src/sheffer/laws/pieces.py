"""Where one law will not do: thresholds on columns that switch between several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from sheffer.cells.kinds import Array
from sheffer.cells.ports import decimal_between
from sheffer.laws.finding import Finding, Law, find_law
from sheffer.laws.patterns import telling_columns

_FEWEST_ROWS, _MOST_ROWS = 40, 8000  # in a piece, and in all
_DEEPEST = 2
_CUTS = 48
_PROMISE = 0.35  # of the error of the best cut's rivals, which a cut must get under


@dataclass(frozen=True, eq=False)
class Switch:
    """``above`` where the column is at least the threshold, and else ``below``."""

    column: int
    threshold: float
    below: Law | Switch
    above: Law | Switch

    def __call__(self, x: Array) -> Array:
        return np.where(x[:, self.column] >= self.threshold, self.above(x), self.below(x))

    @property
    def size(self) -> float:
        return self.below.size + self.above.size + 12

    def expression(self, symbols: Sequence[sympy.Expr]) -> sympy.Expr:
        test = symbols[self.column] >= self.threshold
        return sympy.Piecewise((self.above.expression(symbols), test), (self.below.expression(symbols), True))


def find_pieces(x: Array, y: Array, whole: Finding, effort: float, seed: int) -> tuple[Switch, str] | None:
    """Up to four pieces and their worst verdict, if they describe the rows in clearly less than the one law does."""
    x, y = x[:_MOST_ROWS], y[:_MOST_ROWS]

    def split(rows: Array, one: Finding, depth: int) -> tuple[Law | Switch, float, set[str]]:
        unsplit = one.law, one.length, {str(one.fit)}
        cut = _likely_cut(x[rows], y[rows], one.law) if one.fit == "approximation" and depth < _DEEPEST else None
        if cut is None:
            return unsplit
        column, threshold = cut
        sides = rows[x[rows, column] < threshold], rows[x[rows, column] >= threshold]
        findings = [find_law(x[side], y[side], effort=effort / (1 + depth), seed=seed) for side in sides]
        (below, above), lengths, verdicts = zip(
            *(split(side, found, depth + 1) for side, found in zip(sides, findings, strict=True)), strict=True
        )
        length = float(np.average(lengths, weights=[len(side) for side in sides]))
        if length > one.length - 0.05:
            return unsplit
        switch = Switch(column, _best_threshold(x[rows], y[rows], column, below, above), below, above)
        return switch, length, set().union(*verdicts)

    with np.errstate(all="ignore"):
        model, _, verdicts = split(np.arange(len(y)), whole, 0)
    worst = next(verdict for verdict in ("approximation", "noise", "exact") if verdict in verdicts)
    return (model, worst) if isinstance(model, Switch) else None


def _likely_cut(x: Array, y: Array, law: Law) -> tuple[int, float] | None:
    """Where two quadratics fit far better than one. A smooth bend gains about as much from a cut anywhere near."""
    columns = telling_columns(x, y, most=6)
    scaled = np.column_stack(
        [np.ones(len(y)), (x[:, columns] - x[:, columns].mean(axis=0)) / x[:, columns].std(axis=0)]
    )
    left, right = np.triu_indices(scaled.shape[1])
    design = np.nan_to_num(np.column_stack([scaled[:, left] * scaled[:, right], (y - y.mean()) / y.std()]))
    whole, fewest = design.T @ design, max(_FEWEST_ROWS, 2 * design.shape[1])

    def error(gram: Array) -> float:
        return float(
            gram[-1, -1] - gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1] + 1e-7 * np.eye(len(gram) - 1), gram[-1, :-1])
        )

    def cuts(column: int, low: int, high: int) -> Iterator[tuple[float, int, int]]:
        order = np.argsort(x[:, column], kind="stable")
        values, gram, done = x[order, column], 0 * whole, 0
        for count in np.unique(np.searchsorted(values, values[np.linspace(low, high, _CUTS).astype(int)])).tolist():
            if fewest <= count <= len(y) - fewest:
                gram, done = gram + design[order[done:count]].T @ design[order[done:count]], count
                yield error(gram) + error(whole - gram), column, count

    best = min((cut for column in columns for cut in cuts(column, 0, len(y) - 1)), default=None)
    for reach in (len(y) // _CUTS + 1, _CUTS // 2):
        if best:
            best = min([best, *cuts(best[1], max(best[2] - reach, 0), min(best[2] + reach, len(y) - 1))])
    unexplained = min(error(whole), 30 * float(np.sum((law(x) - y) ** 2)) / y.var())
    if best is None or not best[0] < (1 - _PROMISE) * unexplained:
        return None
    return best[1], float(np.sort(x[:, best[1]])[best[2]])


def _best_threshold(x: Array, y: Array, column: int, below: Law | Switch, above: Law | Switch) -> float:
    """The shortest number between the rows at which one law takes over from the other."""
    order = np.argsort(x[:, column], kind="stable")
    values = x[order, column]
    misses = [np.log(np.nan_to_num(np.abs(law(x) - y), nan=1e300)[order] + 1e-12 * y.std()) for law in (below, above)]
    edges = np.flatnonzero(np.diff(values))
    last = edges[np.cumsum(misses[0] - misses[1])[edges].argmin()]
    return decimal_between(*values[last : last + 2])
