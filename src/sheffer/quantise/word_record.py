"""Where a design on the fabric's words approximates, in the form that error bounds read."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.intervals import extreme, real_bounds
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import between, outside_limits
from sheffer.cells.words import Word
from sheffer.quantise.affine import Affine, History, Rounded
from sheffer.quantise.curves import Curve, curve_of, line
from sheffer.quantise.fixed import Fixed
from sheffer.quantise.record import Circuit, Stage
from sheffer.quantise.wires import Variable, Wire
from sheffer.quantise.words import WordQuantiser, quantised_on_words

_NO_ROWS = np.zeros(0)


def word_circuit(
    real: Graph, variables: Sequence[Variable], rows: Array, outputs: Sequence[Port | str], word: Word
) -> Circuit:
    """As `word_design`, for the graph of a formula."""
    design, quantiser = quantised_on_words(real, variables, rows, outputs, word, observed=False)
    with np.errstate(all="ignore"):
        circuit = _Recorder(quantiser).circuit
    circuit.design = design
    return circuit


class _Recorder:
    def __init__(self, quantiser: WordQuantiser) -> None:
        self.quantiser, self.graph = quantiser, quantiser.graph
        self.circuit = Circuit(self.graph, quantiser.box, [], [])
        self.spans = [
            (float(low[0]), float(high[0]))
            for low, high in real_bounds(self.graph, quantiser.box[:1], quantiser.box[1:])
        ]
        self.wires: dict[int, Wire] = {}
        self.codes: dict[int, Wire] = {}
        for place in sorted(outside_limits(self.graph)):
            self.wires[place] = self._wire(place, self.graph.cells[place])
        for place, history in zip(self.graph.outputs, quantiser.output_histories, strict=True):
            self.circuit.outputs.append(self._after(self.wires[place], (*history, 0.0)))

    def _added(self, place: int, kind: str, **fields: object) -> Wire:
        reach = self.quantiser.reaches[place]
        self.circuit.wires.append(Wire(kind, place, _NO_ROWS, reach.low, reach.high, span=self.spans[place], **fields))  # type: ignore[arg-type]
        return self.circuit.wires[-1]

    def _after(self, wire: Wire, history: History) -> Wire:
        for event in history:
            wire = self._added(wire.place, "sum", terms={wire: line(1.0)})
            if isinstance(event, tuple):
                self.circuit.clamps[wire] = event
            else:
                self.circuit.slips[wire] = event
        return wire

    def _wire(self, place: int, cell: kinds.Cell) -> Wire:
        quantiser, form = self.quantiser, self.quantiser.forms[place]
        sources = cell.sources[1:] if isinstance(cell, kinds.Select | kinds.Limit) else cell.sources
        words = quantiser.operands.get(place, ())
        operands = [self._after(self.wires[source], word.history) for source, word in zip(sources, words, strict=False)]
        match cell:
            case kinds.Input():
                wire, port = self._added(place, "input", port=cell.port), quantiser.ports[cell.port]
                if port.is_linear:
                    return self._after(wire, form.history)
                wire.low, wire.high = wire.span = tuple(
                    port.encode(quantiser.box[:, cell.port]) + np.array([-0.5, 0.5])
                )
                self.codes[place] = wire
                return self._staged(
                    place, wire, Rounded(quantiser.builder.input(cell.port), 0, 1), curve_of(port.value_at), form
                )
            case kinds.Const():
                return self._added(place, "sum", bias=cell.value)
            case kinds.Sum():
                return self._added(
                    place,
                    "sum",
                    terms={self.wires[s]: line(w) for s, w in zip(sources, cell.weights, strict=True)},
                    bias=cell.bias,
                )
            case kinds.Mul():
                return self._after(self._added(place, "product", operands=tuple(operands)), form.history)
            case kinds.Select():
                return self._after(
                    self._added(place, "select", operands=(self.wires[cell.sources[0]], *operands)), form.history
                )
            case kinds.Gate():
                return self._added(place, "gate", operands=tuple(self.wires[source] for source in sources), gate=cell)
            case kinds.Compare():
                wire = self._added(place, "compare", terms={operands[0]: line(1.0)}, bias=-cell.threshold)
                self.circuit.edges[wire] = (
                    words[0].offset + (math.ceil(words[0].codes(cell.threshold) - 1e-9) - 0.5) * words[0].step
                )
                return wire
        if not operands:
            code = self.codes[sources[0]]
            curve = curve_of(quantiser.ports[code.port].value_at).through(cell, 0, code.span)
            return self._staged(place, code, Rounded(quantiser.builder.input(code.port), 0, 1), curve, form)
        ends = (
            extreme(self.graph, sources[0], quantiser.box, largest=largest, zero_matters=True).bound
            for largest in (False, True)
        )
        source = self._after(operands[0], (0.0,))
        source.span = tuple(np.clip(list(ends), *source.span))
        source.low, source.high = np.clip([source.low, source.high], *source.span)
        curve = (
            Curve(between(self.graph.cells, sources[0], [place]))
            if isinstance(cell, kinds.Limit)
            else line(1.0).through(cell, 0, source.span)
        )
        return self._staged(place, source, words[0], curve, form)

    def _staged(self, place: int, source: Wire, word: Fixed, curve: Curve, form: Affine) -> Wire:
        builder, wire = self.quantiser.builder, self._added(place, "sum", terms={source: curve})
        terms = form.terms or {word.place: 0.0}
        graph = between(builder.cells, word.place, list(terms))
        sizes = {term: self.quantiser.words.size(term) for term in terms}
        # The largest term's weight is made whole. What rounding does to the others is a slip.
        largest = max(terms, key=lambda term: abs(terms[term]) * sizes[term])
        step = abs(terms[largest]) / 2 ** (50 - sizes[largest].bit_length()) or 1.0
        total = kinds.Sum(graph.outputs, tuple(round(weight / step) for weight in terms.values()), 0)
        self.circuit.slips[wire] = sum(abs(math.remainder(terms[term], step)) * sizes[term] for term in terms)
        graph = replace(graph, cells=(*graph.cells, total), outputs=(len(graph.cells),))
        self.circuit.stages[wire, source] = Stage(
            graph, word, builder.ranges[word.place], Fixed(0, form.bias, step), curve
        )
        return wire
