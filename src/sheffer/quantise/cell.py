"""Bare cells between the user's ports. A result that its port cannot hold is clamped, and raises `saturated`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

import numpy as np

from sheffer.cells import Builder, Design, Graph, Port, kinds
from sheffer.cells.intervals import TooWideError
from sheffer.cells.words import Word
from sheffer.errors import CheckError
from sheffer.quantise.bounds import Prover, Tolerance, exhausted
from sheffer.quantise.datapath import Datapath
from sheffer.quantise.record import Circuit
from sheffer.quantise.search import Search
from sheffer.quantise.wires import Variable, box_of
from sheffer.quantise.word_record import word_circuit

_ROWS = 1 << 14
_FAITHFUL = 0.999  # steps
_SAMPLED = 0.85  # steps, which leaves room for the codes that were not tried
_EXHAUSTIVE_BITS = 16
_SETTLING_TRIES, _REFINING_TRIES = 20, 12


class Options(TypedDict, total=False):
    """What a pipeline may use, or the word of the fabric that the cell is for."""

    dsp: bool
    bram: bool
    word_bits: int


def exp_cell(u: Port, y: Port, name: str = "exp", **options: Unpack[Options]) -> Design:
    """``y = exp(u)``, proved to be within one step on every code."""
    return _bare([kinds.Exp((0,))], [u], [y], name, options)


def ln_cell(v: Port, y: Port, name: str = "ln", **options: Unpack[Options]) -> Design:
    """``y = ln|v|``, proved to be within one step on every code."""
    return _bare([kinds.Ln((0,))], [v], [y], name, options)


def eml_cell(u: Port, v: Port, y: Port, name: str = "eml", **options: Unpack[Options]) -> Design:
    """``y = exp(u) - ln|v|``, within one step on the codes that were tried."""
    return _bare([kinds.Eml((0, 1))], [u, v], [y], name, options)


def complex_eml_cell(
    u: Sequence[Port], v: Sequence[Port], y: Sequence[Port], name: str = "eml", **options: Unpack[Options]
) -> Design:
    """``y = exp(u) - ln(v)``, likewise, on pairs of real and imaginary ports. On its cut, ln has the angle π."""
    return _bare(
        [kinds.ComplexEml((0, 1, 2, 3), "real"), kinds.ComplexEml((0, 1, 2, 3), "imaginary")],
        [*u, *v],
        y,
        name,
        options,
    )


def _graph(cells: Sequence[kinds.Cell]) -> Graph:
    builder = Builder()
    for port in cells[0].sources:
        builder.input(port)
    return builder.graph([builder.add(cell) for cell in cells])


def _bare(
    cells: Sequence[kinds.Cell], inputs: Sequence[Port], outputs: Sequence[Port], name: str, options: Options
) -> Design:
    graph, random = _graph(cells), np.random.default_rng(0)
    variables = [Variable(port.name, *port.value_range, port) for port in inputs]
    steps = np.array([port.step or 1 for port in outputs])
    ends = np.array([port.value_range for port in outputs]).T
    rows, checks = (np.column_stack([_drawn(port, count, random) for port in inputs]) for count in (_ROWS, 8 * _ROWS))
    # The logarithm of zero must raise `saturated`, and has no angle.
    poles = checks[~np.isfinite(graph.evaluate(checks)).all(axis=1)][:64]
    checks = checks[np.isfinite(graph.evaluate(checks)).all(axis=1) | (len(outputs) == 1)]
    truth = graph.evaluate(checks).clip(*ends)
    tolerance = Tolerance(steps[0], on_codes=True, saturating=True)
    prover = Prover(box_of(variables), tolerance)

    def measure(circuit: Circuit) -> float:
        """The last rounding takes half a step whatever the tables do, so only the rest is counted."""
        if len(inputs) > 1:
            worst, allowed = np.nanmax(np.abs(circuit.design.predict(checks) - truth) / steps), _SAMPLED
        else:
            tried = exhausted(circuit, [tolerance], _EXHAUSTIVE_BITS)
            worst, allowed = (prover.bound(circuit, 30) if tried is None else tried).max(), _FAITHFUL
        if not circuit.design.circuit.evaluate(circuit.design.encode(poles))[:, -1].all():
            return 2.0
        return max(float(worst) - 0.5, 0.05) / (allowed - 0.5)

    try:
        if "word_bits" in options:
            circuit = word_circuit(graph, variables, rows, outputs, Word(options["word_bits"]))
            if measure(circuit) <= 1:
                return replace(circuit.design, name=name)
        else:
            with np.errstate(all="ignore"):
                weights = np.ones((_ROWS, 1)) / steps**2 / _ROWS
                datapath = Datapath(graph, variables, rows, outputs, weights, worst_case=True, share=True)
            search = Search(datapath, measure, 1.0, dsp=options.get("dsp", False), bram=options.get("bram", False))
            search.settle(_SETTLING_TRIES)
            search.refine(_REFINING_TRIES)
            if search.best and search.best.error <= 1:
                return replace(search.best.circuit.design, name=name)
    except TooWideError as error:
        raise CheckError(f"No cell fits those ports: {error}.") from error
    raise CheckError("No cell is within one step of those outputs. Give them a larger step, or narrow the inputs.")


def _drawn(port: Port, count: int, random: np.random.Generator) -> kinds.Array:
    """Half of the values are uniform, and half lie ever nearer to zero, where ln is steep."""
    values = port.value_at(random.integers(*port.value_codes, count, endpoint=True))
    return port.value_at(
        port.encode(values * 0.5 ** (random.integers(port.bits, size=count) * random.integers(2, size=count)))
    )
