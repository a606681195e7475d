"""A classifier's scores as its circuit adds them up, before any must-rule."""

from dataclasses import dataclass, replace

import numpy as np

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.kinds import Array


@dataclass(frozen=True)
class Ballot:
    """For each class, its starting score, and its votes: a cell of ``graph`` and a weight."""

    graph: Graph
    starts: list[int]
    votes: list[list[tuple[int, int]]]

    def scores(self, codes: Array) -> Array:
        winner = self.graph.cells[self.graph.outputs[0]]
        if isinstance(winner, kinds.Argmax) and len(winner.sources) == len(self.starts):
            return replace(self.graph, outputs=winner.sources).evaluate(codes)
        return np.eye(len(self.starts), dtype=int)[self.graph.evaluate(codes)[:, 0]]


def terms_of(graph: Graph, place: int) -> tuple[float, list[tuple[int, float]]]:
    """Any cell as a constant, and other cells with their weights."""
    cell = graph.cells[place]
    if isinstance(cell, kinds.Sum):
        return cell.bias, list(zip(cell.sources, cell.weights, strict=True))
    return (cell.value, []) if isinstance(cell, kinds.Const) else (0, [(place, 1)])


def ballot_of(design: Design) -> Ballot:
    """A design that has no argmax gives one vote to its answer."""
    graph, classes = design.model().integer, len(design.outputs[0].labels or ())
    winner = graph.cells[graph.outputs[0]]
    is_vote = isinstance(winner, kinds.Argmax) and len(winner.sources) == classes
    terms = [terms_of(graph, source) for source in winner.sources] if is_vote else [(0, [])] * classes
    return Ballot(graph, [int(start) for start, _ in terms], [[(s, int(w)) for s, w in own] for _, own in terms])
