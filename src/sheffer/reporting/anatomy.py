"""A pipeline's hardware as people speak of it: what each piece is, what it computes, and its estimated cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.estimate import Mapped
from sheffer.cells.technology import Technology
from sheffer.reporting.naming import model_names, ports_read
from sheffer.reporting.rules import has_rules

_BY_HARDWARE = {"sum": "adders", "compare": "thresholds", "table": "tables", "shift": "shifters", "select": "selectors"}
_BY_HARDWARE |= {"mul": "multipliers", "row": "multipliers", "gate": "gates"}


@dataclass(frozen=True)
class Piece:
    """One LUT, adder, table or the like. ``inputs`` are ports' numbers, and ``sources`` other pieces' places."""

    kind: str
    hardware: str
    origin: int | None
    name: str
    stage: int
    luts: float
    ns: float
    inputs: frozenset[int]
    sources: frozenset[int]


@dataclass(frozen=True)
class Anatomy:
    """``pieces`` are by their place in the lowered graph. ``outputs`` holds what each output port reads."""

    design: Design
    pieces: dict[int, Piece]
    outputs: list[tuple[frozenset[int], frozenset[int]]]

    def area_by_kind(self) -> list[tuple[str, int, float]]:
        """Each kind's count and LUTs, the largest first."""
        counts, luts = Counter[str](), dict[str, float]()
        for piece in self.pieces.values():
            counts[piece.kind] += 1
            luts[piece.kind] = luts.get(piece.kind, 0) + piece.luts
        return sorted(((kind, counts[kind], own) for kind, own in luts.items()), key=lambda row: -row[2])

    def steps(self, path: Sequence[int]) -> list[dict[str, object]]:
        """A path, with each run of pieces that serve the same cell of the model as one step."""
        pieces = [self.pieces[place] for place in path if place in self.pieces]
        runs = (list(run) for _, run in groupby(pieces, lambda piece: (piece.name, piece.kind)))
        return [
            {"name": run[0].name, "kind": run[0].kind, "ns": sum(piece.ns for piece in run)}
            | {"hardware": counted([piece.hardware for piece in run])}
            for run in runs
        ]


def anatomy_of(design: Design, mapped: Mapped, stages: Sequence[int], technology: Technology) -> Anatomy:
    names, delays, graph = model_names(design), mapped.delays(technology), mapped.graph
    origins, counts = _origins(design, graph), has_rules(design.model())
    pieces, reads = dict[int, Piece](), list[tuple[frozenset[int], frozenset[int]]]()
    for place, (cell, cost) in enumerate(zip(graph.cells, mapped.costs, strict=True)):
        inputs, sources = (frozenset().union(*(reads[own][side] for own in mapped.awaited[place])) for side in (0, 1))
        if not (cost.luts or cost.delay_ns):
            reads.append((frozenset([cell.port]) if isinstance(cell, kinds.Input) else inputs, sources))
            continue
        origin = origins[place]
        served = None if origin is None else design.real.cells[origin]
        kind = _kind(cell, mapped.resources[place] == "gates", served, counts=counts)
        luts = cost.luts * getattr(technology.area, mapped.resources[place])
        name = "" if origin is None else names[origin]
        pieces[place] = Piece(
            kind, hardware_of(mapped, place), origin, name, stages[place], luts, delays[place], inputs, sources
        )
        reads.append((frozenset(), frozenset([place])))
    return Anatomy(design, pieces, [reads[place] for place in graph.outputs[: len(design.outputs)]])


def _origins(design: Design, lowered: Graph) -> list[int | None]:
    """The real cell that each lowered one serves, more closely than the graph records it."""
    origins = [lowered.origin(place) for place in range(len(lowered.cells))]
    origins = [own if own is not None and 0 <= own < len(design.real.cells) else None for own in origins]
    if not design.outputs[0].labels:
        return _with_terms(design.real, lowered, origins)
    return _with_scores(design.real, lowered, origins) if len(design.outputs[0].labels) > 2 else origins


def _with_terms(real: Graph, lowered: Graph, origins: list[int | None]) -> list[int | None]:
    """A sum's tables are made for the sum. One that reads only what a single term reads is that term's."""
    found, real_reads = list(origins), ports_read(real)
    for place, (origin, reads) in enumerate(zip(origins, ports_read(lowered), strict=True)):
        if origin is not None and isinstance(real.cells[origin], kinds.Sum) and reads != real_reads[origin]:
            terms = [own for own in real.cells[origin].sources if real_reads[own] == reads and real.cells[own].sources]
            found[place] = terms[0] if len(terms) == 1 else origin
    return found


def _with_scores(real: Graph, lowered: Graph, origins: list[int | None]) -> list[int | None]:
    """Lowering merges the scores into the argmax. What reads the votes of one class alone is that class's score."""
    found, voted = list(origins), dict[int | None, set[int]]()
    for score in (own for cell in real.cells if isinstance(cell, kinds.Argmax) for own in cell.sources):
        for voter in (score, *real.cells[score].sources):
            voted.setdefault(voter, set()).add(score)
    scores: list[set[int] | None] = []
    for place, (cell, origin) in enumerate(zip(lowered.cells, origins, strict=True)):
        if origin is None or not isinstance(real.cells[origin], kinds.Argmax):
            scores.append(voted.get(origin) if cell.sources else None)
            continue
        known = [own for source in cell.sources if (own := scores[source]) is not None]
        scores.append(common := set.intersection(*known) if known else None)
        found[place] = min(common) if common and len(common) == 1 else origin
    return found


def _kind(cell: kinds.Cell, is_packed: bool, served: kinds.Cell | None, *, counts: bool) -> str:
    """Only a design of rules ``counts`` votes."""
    if isinstance(served, kinds.Argmax):
        return "argmax" if len(served.sources) > 2 or not counts else "counters"  # Of two classes, one count decides.
    if is_packed:
        return {"sum": "counters" if counts else "gates", "compare": "thresholds"}.get(
            served.kind if served else "", "gates"
        )
    return _BY_HARDWARE[cell.kind]


def hardware_of(mapped: Mapped, place: int) -> str:
    cell, bits = mapped.graph.cells[place], mapped.widths[place]
    if mapped.resources[place] == "gates":
        return "a LUT"
    if isinstance(cell, kinds.Table):
        return f"a {'block RAM' if cell.block else 'table'} of {len(cell.entries):,} entries"
    if isinstance(cell, kinds.Compare):
        return f"a comparison of {mapped.widths[cell.sources[0]]} bits"
    names = {"sum": "an adder", "mul": "a DSP product", "shift": "a shifter", "row": "a multiplier's row"}
    return f"{names.get(cell.kind, 'a choice')} of {bits} bit{'s' * (bits > 1)}"


def counted(things: Sequence[str]) -> str:
    return ", ".join(own if count == 1 else f"{own} ({count} times)" for own, count in Counter(things).items())
