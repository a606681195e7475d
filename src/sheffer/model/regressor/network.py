"""Any real graph as a torch module, which can train through the tables of its own circuit."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.kinds import Array
from sheffer.model.exact import as_rows, straight_through


class EmlNetwork(nn.Module):
    """Its output is the circuit's that ``quantiser`` makes of the graph, bit for bit, with the real graph's gradient.

    Its parameter is the change in each weight and bias of the graph's sums, in units that move the outputs by about
    one standard deviation on ``rows``. The tables are made again whenever that has changed.
    """

    def __init__(self, graph: Graph, quantiser: Callable[[Graph], Design], rows: Array) -> None:
        super().__init__()
        self.quantiser, self._first = quantiser, graph
        slopes = _slopes(graph, rows) / (graph.evaluate(rows).std(axis=0)[:, None] + 1e-150)
        sizes = np.sqrt(np.mean(slopes**2, axis=(0, 1)))
        self._units = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        self.changes = nn.Parameter(torch.zeros(len(sizes), dtype=torch.float64))
        self._design: Design | None = None

    def graph(self) -> Graph:
        """The real graph, in the user's units."""
        moves = zip(self.changes.tolist(), self._units.tolist(), strict=True)

        def moved(value: float) -> float:
            change, unit = next(moves)
            # With no more digits than matter, so that the formula stays short.
            return round(value + change * unit, 5 - math.floor(math.log10(unit))) if change and unit else value

        cells = (
            replace(cell, weights=tuple(map(moved, cell.weights)), bias=moved(cell.bias))
            if isinstance(cell, kinds.Sum)
            else cell
            for cell in self._first.cells
        )
        return replace(self._first, cells=tuple(cells))

    def design(self) -> Design:
        graph = self.graph()
        if self._design is None or self._design.real != graph:
            self._design = self.quantiser(graph)
        return self._design

    def forward(self, values: Tensor) -> Tensor:
        """With one target, one number for each row. With several, a last axis of them."""
        rows = as_rows(values)
        outputs = self.changes.new_tensor(self.design().predict(rows))
        if torch.is_grad_enabled():
            slopes = self.changes.new_tensor(_slopes(self.graph(), rows) * self._units)
            outputs = straight_through(outputs, slopes @ self.changes)
        return outputs.reshape(*values.shape[:-1], -1).squeeze(-1)


def _slopes(graph: Graph, rows: Array) -> Array:
    """[row, output, weight]. Each cell's own slope is a central difference, so that no cell needs a rule here."""
    values, effects, found = graph.trace(rows), dict[int, Array](), list[Array]()
    for number, output in enumerate(graph.outputs):
        effects[output] = effects.get(output, 0) + np.eye(len(graph.outputs))[:, [number]] * np.ones(len(rows))
    with np.errstate(all="ignore"):
        for place, cell in reversed(list(enumerate(graph.cells))):
            effect, read = (
                effects.get(place, np.zeros((len(graph.outputs), len(rows)))),
                [values[s] for s in cell.sources],
            )
            if isinstance(cell, kinds.Sum):
                found += [effect, *(effect * value for value in read[::-1])]
            for k, source in enumerate(
                () if isinstance(cell, kinds.Table | kinds.Compare | kinds.Gate) else cell.sources
            ):
                step = 1e-6 * np.abs(read[k]) + 1e-12 * np.abs(read[k]).mean()
                up, down = (cell.apply(*read[:k], read[k] + side * step, *read[k + 1 :]) for side in (1, -1))
                slope = cell.weights[k] if isinstance(cell, kinds.Sum) else (up - down) / (2 * step)
                effects[source] = effects.get(source, 0) + effect * slope
    slopes = np.reshape(found[::-1], (len(found), len(graph.outputs), len(rows))).T
    return np.nan_to_num(slopes, posinf=0, neginf=0).clip(-1e100, 1e100)
