"""Rewrites: pure functions from graph to graph.

Those on a real graph keep its meaning, up to floating point. Those on an integer graph are bit-exact.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.graph import Graph
from sheffer.cells.identities import RealBuilder
from sheffer.cells.kinds import Cell, Clamp, Compare, ComplexEml, Eml, Input, Limit, Ln, Number, Select, Slice, Sum
from sheffer.cells.ports import Port

CodeRanges = Sequence[tuple[int, int]]


def split_eml(graph: Graph) -> Graph:
    """Write each Eml as its halves, so that an unused half folds away, and cancel ``ln(exp(u))``."""
    builder = RealBuilder()

    def rule(place: int, cell: Cell) -> int | None:
        builder.origin = place
        if isinstance(cell, Eml):
            return builder.sum([(builder.exp(cell.sources[0]), 1), (builder.ln(cell.sources[1]), -1)])
        if isinstance(cell, ComplexEml):
            u_real, u_imaginary, v_real, v_imaginary = cell.sources
            wave = builder.function("cos" if cell.part == "real" else "sin", u_imaginary)
            logarithm = (builder.ln_modulus if cell.part == "real" else builder.angle)(v_imaginary, v_real)
            return builder.sum([(builder.times(builder.exp(u_real), wave), 1), (logarithm, -1)])
        return builder.ln(cell.sources[0], cell.floor) if isinstance(cell, Ln) else None

    return builder.graph(builder.copy(graph, rule))


def between(cells: Sequence[Cell], start: int, ends: Sequence[int]) -> Graph:
    """Some cells as functions of cell ``start``, through which all of their inputs pass."""
    return Graph.pruned((*cells[:start], Input((), 0), *cells[start + 1 :]), ends)


def outside_limits(graph: Graph) -> set[int]:
    """The cells that the outputs need, if each Limit is taken as a function of its second source."""
    needed = set(graph.outputs)
    for place, cell in reversed(list(enumerate(graph.cells))):
        if place in needed:
            needed.update(cell.sources[isinstance(cell, Limit) :])
    return needed


def merge_sums(graph: Graph, code_ranges: CodeRanges) -> Graph:
    """Fold a Sum that only one other Sum reads into it, so that one adder tree serves both."""
    builder = IntegerBuilder(code_ranges)
    readers = graph.readers()

    def rule(place: int, cell: Cell) -> int | None:
        if not isinstance(cell, Sum):
            return None
        terms: list[tuple[int, Number]] = []
        bias = cell.bias
        for old, source, weight in zip(graph.cells[place].sources, cell.sources, cell.weights, strict=True):
            inner = builder.cells[source]
            if isinstance(inner, Sum) and readers[old] == 1:
                terms += [(s, weight * w) for s, w in zip(inner.sources, inner.weights, strict=True)]
                bias += weight * inner.bias
            else:
                terms.append((source, weight))
        return builder.sum(terms, bias)

    return builder.graph(builder.copy(graph, rule))


def narrow_inputs(graph: Graph, ports: Sequence[Port], fixed: Collection[int]) -> tuple[Graph, list[Port]]:
    """Drop the low bits that nothing reads from each linear port whose number is not in ``fixed``."""
    drops = [
        port.bits - 1 if port.is_linear and port.missing_code is None and number not in fixed else 0
        for number, port in enumerate(ports)
    ]
    reads = [(source, _unread_bits(cell)) for cell in graph.cells for source in cell.sources]
    for source, unread in reads + [(output, 0) for output in graph.outputs]:
        if isinstance(read := graph.cells[source], Input):
            drops[read.port] = min(drops[read.port], unread)
    narrowed = [port.narrowed(drop) if drop else port for port, drop in zip(ports, drops, strict=True)]
    builder = IntegerBuilder([port.code_range for port in narrowed])

    def rule(place: int, cell: Cell) -> int | None:
        read = graph.cells[graph.cells[place].sources[0]] if cell.sources else None
        if isinstance(read, Input) and isinstance(cell, Slice):
            return builder.add(replace(cell, low=cell.low - drops[read.port]))
        if isinstance(read, Input) and isinstance(cell, Compare):
            return builder.add(replace(cell, threshold=int(cell.threshold) >> drops[read.port]))
        return None

    return builder.graph(builder.copy(graph, rule)), narrowed


def trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else 64


def _unread_bits(cell: Cell) -> int:
    if isinstance(cell, Compare):
        return trailing_zeros(int(cell.threshold))
    return cell.low if isinstance(cell, Slice) else 0


def with_saturation(graph: Graph, code_ranges: CodeRanges) -> Graph:
    """Add a last output that is 1 where a flagged Clamp acted on the way to an output.

    A Clamp in a branch that Select did not take does not count.
    """
    builder = IntegerBuilder(code_ranges)
    flags: list[frozenset[int]] = []

    def any_of(truths: Collection[int]) -> int:
        return builder.joined("or", sorted(truths))

    def rule(place: int, cell: Cell) -> None:
        inherited = [flags[source] for source in graph.cells[place].sources]
        if isinstance(cell, Select) and inherited[1] != inherited[2]:
            inherited[1:] = [frozenset([builder.select(cell.sources[0], *map(any_of, inherited[1:]))])]
        if isinstance(cell, Clamp) and cell.flagged:
            above_low, above_high = (builder.compare(cell.sources[0], k) for k in (cell.low, cell.high + 1))
            inherited.append(frozenset([builder.gate("or", above_low, above_high, (True, False))]))
        flags.append(frozenset().union(*inherited))

    outputs = builder.copy(graph, rule)
    return builder.graph([*outputs, any_of(frozenset().union(*(flags[out] for out in graph.outputs)))])
