"""Packing gates, counters and short comparisons into LUTs, to foresee what synthesis will make of them."""

from sheffer.cells.cost import Ranges, is_wiring, read_bits
from sheffer.cells.graph import Graph
from sheffer.cells.kinds import Cell, Compare, Gate, Sum, Table

_CUTS_KEPT = 6
_LEVEL_LUTS = 0.5  # what a level of delay weighs against area

Pin = tuple[int, int]
"""A cell's place, and one of its bits."""
Cut = frozenset[Pin]


def _pins(cell: Cell, place: int, graph: Graph, ranges: Ranges) -> list[Pin] | None:
    """The bits that a cell reads, if it gives one bit."""
    if ranges[place] != (0, 1) or not isinstance(cell, Gate | Sum | Table | Compare):
        return None
    source = cell.sources[0]
    if isinstance(cell, Compare):
        return [(source, bit) for bit in read_bits(cell, ranges)]
    address, bits = graph.cells[source], cell.sources
    if isinstance(cell, Table) and isinstance(address, Sum) and is_wiring(address, ranges):
        bits = address.sources
    return [(bit, 0) for bit in bits] if all(ranges[bit] == (0, 1) for bit in bits) else None


def packed(graph: Graph, ranges: Ranges, lut_inputs: int) -> dict[int, Cut]:
    """For each cell that one LUT can give, the inputs of the best such LUT. A shared LUT's area is split."""
    readers, best = graph.readers(), dict[int, Cut]()
    choices: dict[Pin, list[Cut]] = {}
    shares: dict[Pin, float] = {}
    levels: dict[Pin, int] = {}

    def rank(cut: Cut) -> tuple[float, int, list[Pin]]:
        depth = max(levels.get(pin, 0) for pin in cut)
        return sum(shares.get(pin, 0) for pin in cut) + _LEVEL_LUTS * depth, len(cut), sorted(cut)

    for place, cell in enumerate(graph.cells):
        own, pins = (place, 0), _pins(cell, place, graph, ranges)
        if pins is None or len(pins) > lut_inputs:
            levels[own] = max((levels.get((source, 0), 0) for source in cell.sources), default=0) + 2 * bool(pins)
            continue
        cuts = {Cut()}
        for pin in pins:
            options = [Cut([pin]), *choices.get(pin, ())]
            cuts = {cut for old in cuts for new in options if len(cut := old | new) <= lut_inputs}
        choices[own] = sorted(cuts, key=rank)[:_CUTS_KEPT]
        best[place] = cut = choices[own][0]
        is_lut = len(cut) > 1
        shares[own] = (is_lut + sum(shares.get(pin, 0) for pin in cut)) / max(readers[place], 1)
        levels[own] = is_lut + max(levels.get(pin, 0) for pin in cut)
    return best
