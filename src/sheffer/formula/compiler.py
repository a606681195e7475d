"""Compiling a formula: the cheapest circuit that meets an error target."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from sheffer.cells import Design, Port
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.cells.words import MOST_WORD_BITS, Word
from sheffer.errors import CheckError, InputError
from sheffer.formula.syntax import CONSTANTS, Expression
from sheffer.formula.translate import translate
from sheffer.progress import working
from sheffer.quantise import Datapath, Search, Variable, word_design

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


class FormulaCompiler:
    """Makes designs whose NRMSE, on inputs that are uniform over their ranges, is at most ``max_nrmse``.

    ``ports`` and ``output`` are the formats that the user fixed.
    """

    def __init__(
        self,
        formula: Expression,
        ranges: Ranges,
        ports: Mapping[str, Port],
        output: Port | None,
        max_nrmse: float,
        random: np.random.Generator,
    ) -> None:
        self._output, self._max_nrmse = output, max_nrmse
        self._remedy = "widen the fixed ports" if ports or output else "narrow the ranges"
        self._graphs = list(dict.fromkeys(translate(formula, ranges, multiply=multiply) for multiply in (False, True)))
        self._variables = [_variable(name, *ends, ports.get(name)) for name, ends in ranges.items()]
        self._design_rows = _weighted_rows(ranges, _DESIGN_ROWS, random)
        self._rows, self._weights = rows, weights = _weighted_rows(ranges, _CHECK_ROWS, random)
        self._truth = truth = self._graphs[0].evaluate(rows)[:, 0]
        self._deviation = math.sqrt(weights @ (truth - weights @ truth) ** 2)
        if not self._deviation > 1e-12 * np.abs(truth).max() or self._deviation < 1e-100:
            raise InputError(f"The formula is {truth[0]:.6g} all over its ranges, so there is no circuit to build.")
        self._spreads = (truth - weights @ truth) ** 2 / self._deviation**2

    def _error(self, design: Design) -> float:
        """The error, raised by three standard errors of its ratio to the deviation, here and on their rows."""
        weights, variance = self._weights, self._deviation**2
        squares = (design.predict(self._rows)[:, 0] - self._truth) ** 2
        mean = weights @ squares
        luck = (weights * (weights + 1 / _OTHERS_ROWS)) @ (squares / variance - mean / variance * self._spreads) ** 2
        return math.sqrt(mean + 3 * variance * math.sqrt(luck))

    def _missed(self, error: float, remedy: str) -> CheckError:
        reached = (
            f"the best circuit reaches {error / self._deviation:.2g}" if error < math.inf else "its wires grow too wide"
        )
        return CheckError(
            f"The error target of {self._max_nrmse:g} cannot be met: {reached}. Raise --max-nrmse, or {remedy}."
        )

    def for_pipeline(self, max_luts: int | None) -> list[Design]:
        """The best design, then ever smaller ones, to fall back on if it is over the budget."""
        allowed = self._max_nrmse * self._deviation

        def rank(search: Search) -> tuple[float, float]:
            return (max(search.best.error, allowed), search.best.merit) if search.best else (math.inf, 0)

        working("train: choosing word lengths and tables")
        try:
            paths = [
                Datapath(graph, self._variables, *self._design_rows, output=self._output) for graph in self._graphs
            ]
        except TooWideError as error:
            raise InputError(f"The formula cannot be built on these ranges: {error}.") from error
        search = min((Search(path, OUTPUT, self._error, allowed, max_luts) for path in paths), key=rank)
        if search.best:
            search.refine(min(_REFINING_WORK // len(search.best.design.integer.cells), _MOST_REFINEMENTS))
        found = search.best
        if found is None or found.error > allowed:
            raise self._missed(found.error if found else math.inf, self._remedy)
        return [candidate.design.without_unused_inputs() for candidate in (found, *search.smaller_than(found))]

    def for_fabric(self, word: Word) -> Design:
        """The design with the fewest cells on those words. If none will do, the error names a word that would."""
        allowed = self._max_nrmse * self._deviation
        error, design = self._on_words(word, allowed)
        if design and error <= allowed:
            return design.without_unused_inputs()
        wider = range(word.bits + 1, MOST_WORD_BITS + 1)
        enough = next((bits for bits in wider if self._on_words(Word(bits), allowed)[0] <= allowed), None)
        raise self._missed(error, f"set --word-bits {enough}" if enough else f"{self._remedy}, or use the pipeline")

    def _on_words(self, word: Word, allowed: float) -> tuple[float, Design | None]:
        found = []
        for graph in self._graphs:
            with suppress(TooWideError):
                design = word_design(graph, self._variables, self._design_rows[0], [self._output or OUTPUT], word)
                found.append((self._error(design), design))
        return min(
            found, key=lambda pair: (max(pair[0], allowed), len(pair[1].integer.cells)), default=(math.inf, None)
        )


def _variable(name: str, low: float, high: float, port: Port | None) -> Variable:
    if port is not None and port.clipped(np.array([low, high])).any():
        first, last = port.value_at(np.array(port.value_codes))
        raise InputError(f"The port of {name} spans {first:g} to {last:g}, less than its range of {low:g} to {high:g}.")
    return Variable(name, low, high, port)
