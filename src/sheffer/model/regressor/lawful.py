"""Laws as candidates: their real graphs, and their entry in the report."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import numpy as np
import sympy

from sheffer.cells import Graph, kinds
from sheffer.cells.elementary import FunctionName
from sheffer.cells.intervals import Extreme
from sheffer.cells.kinds import Array
from sheffer.data.columns import Column
from sheffer.data.dataset import Rows
from sheffer.formula.algebra import Algebra, PoleError
from sheffer.formula.monomials import Monomial
from sheffer.formula.printing import symbol
from sheffer.formula.survey import Survey
from sheffer.laws import Law, find_law
from sheffer.laws.expression import Atom, nodes_of
from sheffer.laws.patterns import strays
from sheffer.laws.pieces import Switch, find_pieces
from sheffer.model.regressor.candidates import Candidate
from sheffer.model.regressor.leaves import Leaf, leaf_graph

_ROWS = 8000
_MOST_LISTED = 12
_PIECE_EFFORT = 0.05
_CLEAR_NRMSE = 0.1  # in more noise than this, a pattern can hide


@dataclass(frozen=True)
class Account:
    """What the search for one target's law came to. The first candidate is the law itself, if it ``is_clear``."""

    facts: dict[str, Any]
    candidates: list[Candidate]
    is_clear: bool
    """Whether it has a circuit, and leaves nothing for another model to find."""
    outliers: tuple[Array, Array]
    """Among the training rows, and among the validation rows."""


def account(
    name: str, features: Sequence[Column], leaves: Sequence[Leaf], train: Rows, checks: Rows, effort: float, seed: int
) -> Account:
    x, check_x = (leaf_graph(leaves).evaluate(rows.x) for rows in (train, checks))
    finding = find_law(x, train.y, effort=effort, seed=seed)
    pieces = find_pieces(x, train.y, finding, _PIECE_EFFORT * effort, seed)
    best, fit = cast(tuple[Law | Switch, str], pieces or (finding.law, finding.fit))
    # What an approximation misses by far may be the truth.
    wild = strays(x, train.y, best(x)) & (fit != "approximation")
    both = np.concatenate([x[:_ROWS], check_x]), np.concatenate([train.y[:_ROWS], checks.y])
    odd = strays(*both, best(both[0]))[-len(checks) :] & wild.any()
    odd, deviation = odd & ~odd.all(), float(train.y[~wild].std()) or 1.0

    def nrmse(model: Law | Switch, rows: Array = check_x[~odd], y: Array = checks.y[~odd], spared: int = 0) -> float:
        misses = np.sort(np.nan_to_num(np.abs(model(rows) - y) / deviation, nan=np.inf).clip(max=1e6))
        return float(np.sqrt(np.mean(misses[: max(len(misses) - spared, 1)] ** 2)))

    # The verdict must hold on rows that the search never saw. A few may lie between a threshold and the truth.
    if nrmse(best, spared=bool(pieces) * (1 + len(checks) // 100)) > 3 * nrmse(best, x[~wild], train.y[~wild]) + 1e-9:
        fit = "approximation"
    symbols = [_symbol(leaf, features[leaf.column]) for leaf in leaves]
    shorter = [law for law in finding.front if law is not best and law.size < best.size]
    models = [best, *shorter[:: 1 + len(shorter) // _MOST_LISTED]]
    written = {model: model.expression([sign for sign, _ in symbols]) for model in models}
    texts = {model: sympy.sstr(expression, full_prec=False) for model, expression in written.items()}
    graphs = {model: real_graphs(model, leaves, train.x[~wild][:_ROWS]) for model in models}
    facts = {
        "name": name,
        "formula": texts[best],
        "latex": sympy.latex(written[best], symbol_names=dict(symbols)),
        "fit": fit,
        "validation": nrmse(best),
        "has_circuit": bool(graphs[best]),
        "outliers": int(wild.sum() + odd.sum()),
        "front": [
            {"size": round(model.size), "validation": nrmse(model), "formula": texts[model]}
            for model in sorted(models, key=lambda model: model.size)
        ],
    }
    candidates = [
        Candidate(own, _tables(own[0]), ("law" if isinstance(model, Law) else "pieces",), (texts[model],))
        for model, own in graphs.items()
        if own
    ]
    return Account(
        facts, candidates, bool(graphs[best]) and fit != "approximation" and nrmse(best) < _CLEAR_NRMSE, (wild, odd)
    )


def _symbol(leaf: Leaf, column: Column) -> tuple[sympy.Symbol, str]:
    """One that prints as text that SymPy reads back, and its LaTeX."""
    text = re.sub(r"[^\w .,()/+-]", " ", column.name).replace("_", r"\_")
    latex = text if len(text) == 1 and text.isalpha() else rf"\text{{{text}}}"
    if leaf.kind == "label":
        test = f"Piecewise((1, Eq({symbol(column.name)}, {leaf.label})), (0, True))"
        return sympy.Symbol(test), f"[{latex} = {leaf.label}]"
    return sympy.Symbol(symbol(column.name)), latex


def _tables(graph: Graph) -> float:
    """On the scale of `Net.size`."""
    return sum(
        0.7 * len(cell.sources) if isinstance(cell, kinds.Sum) else 3 * isinstance(cell, kinds.Mul) + 0.4
        for cell in graph.cells
    )


class _RowSurvey(Survey):
    """Columns go together, so a law need only be defined where there are rows, and not all over their box."""

    def _extreme(self, cell: int, largest: bool) -> Extreme:
        values = np.nan_to_num(self.values(cell, self.rows))
        row = values.argmax() if largest else values.argmin()
        return Extreme(float(values[row]), float(values[row]), self.rows[row])


def real_graphs(model: Law | Switch, leaves: Sequence[Leaf], rows: Array) -> tuple[Graph, ...]:
    """With products as sums of logarithms, and with multipliers. There is none if it has a pole among the rows."""
    algebra = Algebra(np.array([np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)]))
    builder, graphs = algebra.builder, dict[Graph, None]()

    def cell(part: Law | Switch, own: Array) -> int:
        if isinstance(part, Switch):
            tested = leaves[part.column].cell(builder)
            above = builder.graph([tested]).evaluate(own)[:, 0] >= part.threshold
            sides = (
                cell(side, own[taken] if taken.any() else own)
                for side, taken in ((part.above, above), (part.below, ~above))
            )
            return builder.select(builder.compare(tested, part.threshold), *sides)
        algebra.survey = _RowSurvey(builder, algebra.survey.box)
        algebra.survey.rows = own
        values: dict[Atom, Monomial] = {k: algebra.of(leaf.cell(builder)) for k, leaf in enumerate(leaves)}
        for node in nodes_of(part.tree):
            terms = (
                reduce(Monomial.times, (values[atom].to_the(power) for atom, power, _ in factors), Monomial(scale))
                for scale, _, factors in node.terms
            )
            total = algebra.sum(list(terms))
            plain = {"group": lambda value: value, "exp": algebra.exp, "ln": algebra.ln}.get(node.function)
            values[node] = plain(total) if plain else algebra.function(cast(FunctionName, node.function), total)
        return algebra.cell(values[part.tree])

    with np.errstate(all="ignore"):
        wanted = model(leaf_graph(leaves).evaluate(rows))
        for algebra.style in ("logs", "mixed"):
            with suppress(PoleError):
                graph = builder.graph([cell(model, rows)])
                if np.allclose(graph.evaluate(rows)[:, 0], wanted, rtol=1e-7, atol=1e-7 * wanted.std()):
                    graphs[graph] = None
    return tuple(graphs)
