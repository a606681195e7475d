"""The estimated area and delay of a whole circuit, without any FPGA tool."""

from sheffer.cells.cost import REGISTER_NS, WIRING, Cost, cell_cost
from sheffer.cells.design import Design
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Gate
from sheffer.cells.lowering import lower
from sheffer.cells.rewrites import CodeRanges


def cell_costs(lowered: Graph, code_ranges: CodeRanges) -> list[Cost]:
    """Each cell's cost. A gate that fits in the LUT of the one gate that reads it costs nothing."""
    ranges = integer_ranges(lowered, code_ranges)
    costs = [cell_cost(cell, width(*ranges[place]), ranges) for place, cell in enumerate(lowered.cells)]
    readers = lowered.readers()
    pins: dict[int, set[int]] = {}
    for place, cell in enumerate(lowered.cells):
        if isinstance(cell, Gate):
            pins[place] = set(cell.sources)
            for source in cell.sources:
                merged = pins[place] - {source} | pins.get(source, set())
                if source in pins and readers[source] == 1 and len(merged) <= 4:
                    pins[place], costs[source] = merged, WIRING
    return costs


def estimate(design: Design) -> Cost:
    """The design's LUT4s, and its latency in one stage."""
    lowered = lower(design.circuit, design.code_ranges)
    costs = cell_costs(lowered, design.code_ranges)
    arrivals: list[float] = []
    for cell, cost in zip(lowered.cells, costs, strict=True):
        arrivals.append(max((arrivals[source] for source in cell.sources), default=0) + cost.delay_ns)
    return Cost(sum(cost.luts for cost in costs), max(arrivals) + REGISTER_NS)
