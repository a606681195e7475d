"""The float model against the circuit on stored test rows: a confusion matrix, or plots of the error."""

from collections import Counter
from typing import Any

import numpy as np

from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.reporting.charts import error_plot

_MOST_COUNTED, _MOST_PLOTTED = 20_000, 800
_MOST_CLASSES, _MOST_SLIPS, _MOST_PLOTS = 26, 20, 6


def compared(design: Design, rows: Array, truth: Array | None) -> dict[str, Any]:
    """With no ``truth``, the float model stands in for it."""
    labels = design.outputs[0].labels
    rows = rows[: _MOST_COUNTED if labels else _MOST_PLOTTED]
    real, circuit = design.real.evaluate(rows), design.predict(rows)
    reference = real if truth is None else truth[: len(rows)].reshape(len(rows), -1)
    found = {"rows": len(rows), "has_truth": truth is not None}
    if labels:
        return found | _confusion(labels, *(own[:, 0].astype(int).tolist() for own in (reference, real, circuit)))
    plots = []
    for place, port in enumerate(design.outputs[:_MOST_PLOTS]):
        wanted, engines = reference[:, place], {"circuit": circuit} | ({} if truth is None else {"float model": real})
        with np.errstate(all="ignore"):
            errors = {name: own[:, place] - wanted for name, own in engines.items()}
        plots.append((port.name, error_plot(wanted, errors, "float model" if truth is None else "true value")))
    return found | {"plots": plots}


def _confusion(labels: tuple[str, ...], wanted: list[int], real: list[int], circuit: list[int]) -> dict[str, Any]:
    """A class of -1 is one that training never saw."""
    by_real, by_circuit = (Counter(zip(wanted, answers, strict=True)) for answers in (real, circuit))
    names, totals = (*labels, "(unseen)"), Counter(wanted)
    if len(labels) > _MOST_CLASSES:
        slips = [(names[a], names[b], count, by_real[a, b]) for (a, b), count in by_circuit.most_common() if a != b]
        return {"slips": slips[:_MOST_SLIPS]}
    matrix = [
        (names[a], [(by_circuit[a, b], by_real[a, b], by_circuit[a, b] / (totals[a] or 1)) for b in range(len(labels))])
        for a in [*range(len(labels)), *[-1] * (-1 in totals)]
    ]
    return {"matrix": matrix}
