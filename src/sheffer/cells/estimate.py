"""The estimated area and delay of a whole circuit, without any FPGA tool."""

from sheffer.cells.cost import REGISTER_NS, WIRING, Cost, cell_cost
from sheffer.cells.design import Design
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Gate
from sheffer.cells.lowering import lower
from sheffer.cells.rewrites import CodeRanges

_CUTS_KEPT = 6


def cell_costs(lowered: Graph, code_ranges: CodeRanges) -> list[Cost]:
    """Each cell's cost. A gate that fits in the LUTs of the gates that read it costs nothing."""
    ranges = integer_ranges(lowered, code_ranges)
    cuts, needed = _best_cuts(lowered), set(lowered.outputs)
    for place in reversed(range(len(lowered.cells))):
        if place in needed:
            needed.update(cuts.get(place, lowered.cells[place].sources))
    return [
        cell_cost(cell, width(*ranges[place]), ranges) if place in needed else WIRING
        for place, cell in enumerate(lowered.cells)
    ]


def _best_cuts(graph: Graph) -> dict[int, frozenset[int]]:
    """For each gate, the inputs of the LUT4 that gives it for the least area, with a shared LUT split among readers."""
    readers, best = graph.readers(), dict[int, frozenset[int]]()
    choices: dict[int, list[frozenset[int]]] = {}
    shares = [0.0] * len(graph.cells)
    for place, cell in enumerate(graph.cells):
        if isinstance(cell, Gate):
            left, right = ([frozenset([source]), *choices.get(source, ())] for source in cell.sources)
            fitting = {cut for a in left for b in right if len(cut := a | b) <= 4}
            ranks = sorted((sum(shares[pin] for pin in cut), len(cut), sorted(cut), cut) for cut in fitting)
            choices[place], best[place] = [rank[-1] for rank in ranks[:_CUTS_KEPT]], ranks[0][-1]
            shares[place] = (1 + ranks[0][0]) / max(readers[place], 1)
    return best


def estimate(design: Design) -> Cost:
    """The design's LUT4s, and its latency in one stage."""
    lowered = lower(design.circuit, design.code_ranges)
    costs = cell_costs(lowered, design.code_ranges)
    arrivals: list[float] = []
    for cell, cost in zip(lowered.cells, costs, strict=True):
        arrivals.append(max((arrivals[source] for source in cell.sources), default=0) + cost.delay_ns)
    return Cost(sum(cost.luts for cost in costs), max(arrivals) + REGISTER_NS)
