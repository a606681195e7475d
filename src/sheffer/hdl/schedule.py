"""Placing registers: which stage of the pipeline computes each cell."""

from dataclasses import dataclass

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.cost import REGISTER_NS
from sheffer.cells.estimate import cell_costs
from sheffer.cells.lowering import lower


@dataclass(frozen=True)
class Schedule:
    """A lowered graph, cut into stages. Each stage ends in registers."""

    graph: Graph
    stages: tuple[int, ...]
    period_ns: float
    """Estimated, on the default part."""

    @property
    def latency(self) -> int:
        return max(self.stages) + 1


def is_clocked(cell: kinds.Cell) -> bool:
    """Whether a cell reads its sources in the stage before its own, as a block RAM does."""
    return isinstance(cell, kinds.Table) and bool(cell.block)


def schedule(design: Design, period_ns: float) -> Schedule:
    """The fewest stages whose estimated period is at most ``period_ns``, made as even as they can be.

    A cell that is slower than the period gets a stage to itself.
    """
    graph = lower(design.circuit, design.code_ranges)
    delays = [cost.delay_ns for cost in cell_costs(graph, design.code_ranges)]
    too_short, enough = max(delays), max(period_ns - REGISTER_NS, *delays)
    stages = _earliest_stages(graph, delays, enough)
    for _ in range(12):
        middle = (too_short + enough) / 2
        tried = _earliest_stages(graph, delays, middle)
        if max(tried) <= max(stages):
            stages, enough = tried, middle
        else:
            too_short = middle
    # Wiring, and gates that share a LUT with their reader, belong on the reader's side of a register.
    first_read = dict.fromkeys(graph.outputs, max(stages))
    for place in reversed(range(len(graph.cells))):
        if delays[place] == 0 and graph.cells[place].sources:
            stages[place] = first_read[place]
        for source in graph.cells[place].sources:
            read_in = stages[place] - is_clocked(graph.cells[place])
            first_read[source] = min(first_read.get(source, read_in), read_in)
    return Schedule(graph, tuple(stages), enough + REGISTER_NS)


def _earliest_stages(graph: Graph, delays: list[float], limit: float) -> list[int]:
    ready: list[tuple[int, float]] = []
    for cell, delay in zip(graph.cells, delays, strict=True):
        stage, time = max((ready[source] for source in cell.sources), default=(0, 0.0))
        ready.append((stage, time + delay) if time + delay <= limit and not is_clocked(cell) else (stage + 1, delay))
    return [stage for stage, _ in ready]
