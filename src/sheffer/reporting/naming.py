"""Short names for the cells of a model, in the user's own words."""

from collections.abc import Sequence

from sheffer.cells import Design, Graph, kinds
from sheffer.reporting.rules import readable_truths, truth_text

_LONGEST = 64
_MOST_LISTED = 3


def model_names(design: Design) -> list[str]:
    """One for each cell of the real graph. A cell too long to write out is named by the inputs that it reads."""
    labels, cells = design.outputs[0].labels or (), design.real.cells
    given = {design.integer.origin(place): truth_text(design, place) for place in sorted(readable_truths(design))}
    for place, cell in enumerate(cells):
        if isinstance(cell, kinds.Argmax) and len(cell.sources) == len(labels):
            given |= {source: f"score of {label}" for source, label in zip(cell.sources, labels, strict=True)}
            given[place] = "the highest score"
    names, pieces, reads = list[str](), list[str](), ports_read(design.real)
    for place, cell in enumerate(cells):
        if isinstance(cell, kinds.Input):
            text = design.inputs[cell.port].name
        else:
            parts = [pieces[source] for source in cell.sources]
            factors = [f"({pieces[own]})" if isinstance(cells[own], kinds.Sum) else pieces[own] for own in cell.sources]
            text = given.get(place) or _written(cell, parts, factors)
        is_whole = len(text) <= _LONGEST or not cell.sources or (place in given and not isinstance(cell, kinds.Gate))
        word = getattr(cell, "name", {"gate": "logic", "mul": "a product", "sum": "a sum"}.get(cell.kind, cell.kind))
        pieces.append(text if is_whole else "…")
        names.append(
            text if is_whole else f"{word}, from {listed([design.inputs[k].name for k in sorted(reads[place])])}"
        )
    for port, place in zip(design.outputs, design.real.outputs, strict=True):
        if cells[place].sources and place not in given:
            names[place] = f"{port.name} = {names[place]}"
    return names


def ports_read(graph: Graph) -> list[frozenset[int]]:
    """For each cell, the inputs that it depends on."""
    reads: list[frozenset[int]] = []
    for cell in graph.cells:
        own = [cell.port] if isinstance(cell, kinds.Input) else []
        reads.append(frozenset(own).union(*(reads[source] for source in cell.sources)))
    return reads


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:_MOST_LISTED])} and {rest} more"


def _written(cell: kinds.Cell, parts: list[str], factors: list[str]) -> str:
    match cell:
        case kinds.Const():
            return f"{cell.value:.5g}"
        case kinds.Sum():
            terms = [
                f"{'−+'[weight > 0]} {f'{abs(weight):.5g}·'.removeprefix('1·')}{factor}"
                for weight, factor in zip(cell.weights, factors, strict=True)
            ]
            terms += [f"{'−+'[cell.bias > 0]} {abs(cell.bias):.5g}"] * bool(cell.bias)
            return " ".join(terms).removeprefix("+ ")
        case kinds.Mul():
            return "·".join(factors)
        case kinds.Compare():
            return f"{parts[0]} >= {cell.threshold:.6g}"
        case kinds.Fill() | kinds.Limit():
            return factors[0]
    return f"{getattr(cell, 'name', getattr(cell, 'op', cell.kind))}({', '.join(parts)})"
