"""Finding inputs: codes that raise a small graph's output, and real values for codes."""

import math
from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.kinds import Array
from sheffer.errors import CheckError
from sheffer.logic.formulas import Formula, comparisons_of

_MOST_TRIES = 20_000
_SOLVER_EFFORT = 50_000_000  # in Z3's own count, so that the answer does not depend on the machine


def raising_codes(graph: Graph, code_ranges: Sequence[tuple[int, int]]) -> list[int] | None:
    """Input codes on which the output of a graph of sums, comparisons, gates and tables is 1, if there are any."""
    if isinstance(last := graph.cells[graph.outputs[0]], kinds.Const) and not last.value:
        return None
    import z3

    context = z3.Context()
    solver, codes = z3.Solver(ctx=context), [z3.Int(f"x{k}", context) for k in range(len(code_ranges))]
    solver.set(rlimit=_SOLVER_EFFORT)
    values: list[Any] = []
    for cell in graph.cells:
        read = [values[source] for source in cell.sources]
        match cell:
            case kinds.Input():
                value = codes[cell.port]
                solver.add(value >= code_ranges[cell.port][0], value <= code_ranges[cell.port][1])
            case kinds.Const():
                value = z3.IntVal(int(cell.value), context)
            case kinds.Sum():
                value = sum((int(w) * own for w, own in zip(cell.weights, read, strict=True)), int(cell.bias))
            case kinds.Compare():
                value = z3.If(read[0] >= int(cell.threshold), 1, 0)
            case kinds.Gate():
                truths = (own == int(not invert) for own, invert in zip(read, cell.invert, strict=True))
                value = z3.If({"and": z3.And, "or": z3.Or, "xor": z3.Xor}[cell.op](*truths), 1, 0)
            case kinds.Table():
                value = z3.If(z3.Or([read[0] == code for code, entry in enumerate(cell.entries) if entry]), 1, 0)
        values.append(value)
    verdict = solver.check(values[graph.outputs[0]] == 1)
    if verdict == z3.unknown:
        raise CheckError("The must-rules are too entangled to tell whether they contradict each other. Simplify them.")
    if verdict == z3.unsat:
        return None
    found = (solver.model()[code] for code in codes)
    return [low if code is None else code.as_long() for code, (low, _) in zip(found, code_ranges, strict=True)]


def witness(
    ports: Sequence[Port], codes: Sequence[int], formulas: Sequence[Formula], shows: Callable[[Array], Array]
) -> Array | None:
    """Values that encode to those codes, and that ``shows`` accepts. Short ones come first, and then thresholds."""
    choices = []
    for port, code in zip(ports, codes, strict=True):
        own = comparisons_of(port.name, formulas)
        values = [port.typical(code)]
        if own and code != port.missing_code:
            step, levels = port.step or 1, [atom.threshold for atom in own if len(atom.terms) == 1]
            values += [level + step * side for side in (0, 0.1, -0.1, 1e-6, -1e-6) for level in levels]
            values += [math.nextafter(level, side) for level in levels for side in (-math.inf, math.inf)]
            if len(levels) < len(own):
                values += port.value_at(code + np.array([-0.499, 0.499, -1e3, 1e3])).tolist()
            values = [v for v in values if port.encode(np.array(v)) == code and v not in (port.missing_values or ())]
        choices.append(list(dict.fromkeys(values)))
    rows = np.array(list(islice(product(*choices), _MOST_TRIES)), float)
    found = np.flatnonzero(shows(rows)) if len(rows) else rows
    return rows[found[0]] if len(found) else None
