"""Compiling a formula: the cheapest circuit that meets an error target."""

import math
from collections.abc import Mapping

import numpy as np

from sheffer.cells import Design, Port
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.errors import CheckError, InputError
from sheffer.formula.syntax import CONSTANTS, Expression
from sheffer.formula.translate import translate
from sheffer.progress import working
from sheffer.quantise import Datapath, Search, Variable

OUTPUT = "y"
_DESIGN_ROWS = 1 << 14
_CHECK_ROWS = 1 << 17
_REFINING_WORK = 20_000  # tries times cells, which takes a few seconds
_MOST_REFINEMENTS = 400
_OTHERS_ROWS = 100_000  # the target should hold for someone who checks it on this many rows of their own

Ranges = Mapping[str, tuple[float, float]]


def ordered_ranges(formula: Expression, ranges: Ranges) -> dict[str, tuple[float, float]]:
    """The range of each of the formula's variables, in the user's order."""
    names = formula.names()
    if missing := [name for name in names if name not in ranges and name not in CONSTANTS]:
        raise InputError(f"The formula uses {', '.join(missing)} without a range. Add --range {missing[0]}=LOW:HIGH.")
    if unused := [name for name in ranges if name not in names]:
        raise InputError(f"There is a range for {', '.join(unused)}, which the formula does not use.")
    if not ranges:
        raise InputError("The formula has no variable, so there is no circuit to build.")
    return dict(ranges)


def uniform_rows(ranges: Ranges, count: int, random: np.random.Generator) -> Array:
    low, high = np.array(list(ranges.values())).T
    return (low[:, None] + (high - low)[:, None] * random.random((len(low), count))).T


def _weighted_rows(ranges: Ranges, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Rows that lean to the ends of the ranges, where tails are, and weights that make them uniform."""
    low, high = np.array(list(ranges.values())).T
    fractions = random.random((len(low), count))
    fractions[:, ::2] = np.sin(fractions[:, ::2] * np.pi / 2) ** 2
    density = np.exp(-np.log(np.pi * np.sqrt(fractions * (1 - fractions)) + 1e-30).sum(axis=0).clip(-300))
    weights = 1 / (1 + density)
    return (low[:, None] + (high - low)[:, None] * fractions).T, weights / weights.sum()


def compile_formula(
    formula: Expression,
    ranges: Ranges,
    ports: Mapping[str, Port],
    output: Port | None,
    max_nrmse: float,
    max_luts: int | None,
    random: np.random.Generator,
) -> list[Design]:
    """Designs whose NRMSE, on inputs that are uniform over their ranges, is at most ``max_nrmse``.

    The first is the best, and the others are ever smaller, to fall back on if it is over the budget.
    ``ports`` and ``output`` are the formats that the user fixed.
    """
    graphs = list(dict.fromkeys(translate(formula, ranges, multiply=multiply) for multiply in (False, True)))
    variables = [_variable(name, *ends, ports.get(name)) for name, ends in ranges.items()]
    design_rows = _weighted_rows(ranges, _DESIGN_ROWS, random)
    rows, weights = _weighted_rows(ranges, _CHECK_ROWS, random)
    truth = graphs[0].evaluate(rows)[:, 0]
    deviation = math.sqrt(weights @ (truth - weights @ truth) ** 2)
    if not deviation > 1e-12 * np.abs(truth).max() or deviation < 1e-100:
        raise InputError(f"The formula is {truth[0]:.6g} all over its ranges, so there is no circuit to build.")
    spreads = (truth - weights @ truth) ** 2 / deviation**2

    def measure(design: Design) -> float:
        """The error, raised by three standard errors of its ratio to the deviation, here and on their rows."""
        squares = (design.predict(rows)[:, 0] - truth) ** 2
        mean = weights @ squares
        luck = (weights * (weights + 1 / _OTHERS_ROWS)) @ (squares / deviation**2 - mean / deviation**2 * spreads) ** 2
        return math.sqrt(mean + 3 * deviation**2 * math.sqrt(luck))

    def rank(search: Search) -> tuple[float, float]:
        return (max(search.best.error / deviation, max_nrmse), search.best.merit) if search.best else (math.inf, 0)

    working("train: choosing word lengths and tables")
    try:
        datapaths = [Datapath(graph, variables, *design_rows, output=output) for graph in graphs]
    except TooWideError as error:
        raise InputError(f"The formula cannot be built on these ranges: {error}.") from error
    search = min((Search(path, OUTPUT, measure, max_nrmse * deviation, max_luts) for path in datapaths), key=rank)
    if search.best:
        search.refine(min(_REFINING_WORK // len(search.best.design.integer.cells), _MOST_REFINEMENTS))
    found = search.best
    if found is None or found.error > max_nrmse * deviation:
        reached = f"the best circuit reaches {found.error / deviation:.2g}" if found else "its wires grow too wide"
        remedy = (
            "Raise --max-nrmse, or widen the fixed ports."
            if ports or output
            else "Raise --max-nrmse, or narrow the ranges."
        )
        raise CheckError(f"The error target of {max_nrmse:g} cannot be met: {reached}. {remedy}")
    return [candidate.design.without_unused_inputs() for candidate in (found, *search.smaller_than(found))]


def _variable(name: str, low: float, high: float, port: Port | None) -> Variable:
    if port is not None and port.clipped(np.array([low, high])).any():
        first, last = port.value_at(np.array(port.value_codes))
        raise InputError(f"The port of {name} spans {first:g} to {last:g}, less than its range of {low:g} to {high:g}.")
    return Variable(name, low, high, port)
