"""The estimated area and delay of a whole circuit, without any FPGA tool."""

from dataclasses import dataclass

from sheffer.cells.cost import GATE_NS, WIRING, Cost, cell_cost, resource_of
from sheffer.cells.design import Design
from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges, live_widths
from sheffer.cells.lowering import Style, lower
from sheffer.cells.packing import packed
from sheffer.cells.rewrites import CodeRanges
from sheffer.cells.technology import ECP5, Resource, Technology

_USUAL_LUTS = 200


@dataclass(frozen=True)
class Mapped:
    """A lowered graph as LUTs, in the cost model's own figures. A gate inside its readers' LUTs costs nothing."""

    graph: Graph
    costs: list[Cost]
    resources: list[Resource]
    awaited: list[tuple[int, ...]]
    """The cells whose values each cell's hardware reads."""
    widths: list[int]

    def luts(self, technology: Technology) -> float:
        return sum(
            cost.luts * getattr(technology.area, own) for cost, own in zip(self.costs, self.resources, strict=True)
        )

    def delays(self, technology: Technology) -> list[float]:
        wires = (max(self.luts(technology), 8) / _USUAL_LUTS) ** technology.spread
        return [
            wires * cost.delay_ns * getattr(technology.delay, own)
            for cost, own in zip(self.costs, self.resources, strict=True)
        ]

    def cost(self, technology: Technology) -> Cost:
        """The LUTs, and the latency in one stage."""
        arrivals: list[float] = []
        for awaited, delay in zip(self.awaited, self.delays(technology), strict=True):
            arrivals.append(max((arrivals[place] for place in awaited), default=0) + delay)
        return Cost(self.luts(technology), max(arrivals) + technology.register_ns)


def mapped(graph: Graph, code_ranges: CodeRanges, lut_inputs: int) -> Mapped:
    ranges = integer_ranges(graph, code_ranges)
    cuts, widths, needed = packed(graph, ranges, lut_inputs), live_widths(graph, ranges), set(graph.outputs)
    awaited = [
        tuple(sorted({source for source, _ in cuts[place]})) if place in cuts else cell.sources
        for place, cell in enumerate(graph.cells)
    ]
    for place in reversed(range(len(graph.cells))):
        if place in needed:
            needed.update(awaited[place])
    costs, resources = [], list[Resource]()
    for place, cell in enumerate(graph.cells):
        if place not in needed or (place in cuts and len(cuts[place]) == 1):
            costs.append(WIRING)
        else:
            costs.append(Cost(1, GATE_NS) if place in cuts else cell_cost(cell, widths[place], ranges, lut_inputs))
        resources.append("gates" if place in cuts else resource_of(cell))
    return Mapped(graph, costs, resources, awaited, widths)


def map_design(design: Design, style: Style) -> Mapped:
    return mapped(lower(design.circuit, design.code_ranges, style), design.code_ranges, style.lut_inputs)


def estimate(design: Design, technology: Technology = ECP5) -> Cost:
    """The design's LUTs, and its latency in one stage."""
    return map_design(design, Style(technology.lut_inputs)).cost(technology)
