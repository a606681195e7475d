"""A formula's circuit against the truth: the errors that were measured, and the bounds that are guaranteed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.errors import CheckError
from sheffer.quantise.bounds import Prover, Tolerance, exhausted
from sheffer.quantise.bounds.propagation import Analyses
from sheffer.quantise.compiler import Compiled
from sheffer.quantise.record import Circuit

EXHAUSTIVE_BITS = 20
_ROUNDS = 30
_CLIMBERS = 256
_ROUNDING = 1e-13  # of an output's largest value, by which the truth itself may be off

Truth = Callable[[Array], Array]


def assessed(
    compiled: Compiled, tolerance: Tolerance | None, truth: Truth, rows: Array, values: Array
) -> list[dict[str, Any]]:
    """One entry for each output. ``values`` are the truth on the test ``rows``."""
    circuit, design = compiled.circuit, compiled.circuit.design
    errors, entries = np.abs(design.predict(rows) - values), []
    kinds = {"abs_error": Tolerance(absolute=1)} | ({"share_of_target": tolerance} if tolerance else {})
    if ((values > 0).all(axis=0) | (values < 0).all(axis=0)).any():
        kinds["rel_error"] = Tolerance(relative=1)
    analyses = Analyses()
    bounds = _bounds(circuit, kinds, analyses, compiled.proved)
    on_codes = _bounds(circuit, {key: replace(kind, on_codes=True) for key, kind in kinds.items()}, analyses, None)
    for number, (port, error, y) in enumerate(zip(design.outputs, errors.T, values.T, strict=True)):
        worst = _climbed(circuit, number, truth, rows[np.argsort(-error)[:_CLIMBERS]])
        with np.errstate(all="ignore"):
            relative = np.where(error == 0, 0, error / np.abs(y))
            nrmse = np.sqrt(np.mean(error**2)) / y.std()
            median, tail, most = np.quantile(relative, [0.5, 0.99, 1], method="higher")
        if worst["abs_error"] > bounds[number]["abs_error"] + _ROUNDING * np.abs(y).max():
            raise CheckError(
                f"{port.name} is off by {worst['abs_error']:.6g} at {worst['at']}, which is beyond its bound. "
                "This is a fault in sheffer."
            )
        measured = {"nrmse": nrmse, "median_rel_error": median, "p99_rel_error": tail, "max_rel_error": most}
        on_codes[number] |= {key: min(on_codes[number][key], bounds[number][key]) for key in kinds}
        entries.append(
            {
                "name": port.name,
                **_finite(measured),
                "worst": worst,
                "bound": _finite(bounds[number]),
                "bound_on_codes": _finite(on_codes[number]),
            }
        )
    return entries


def _finite(figures: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value if isinstance(value, str) else float(value) if np.isfinite(value) else None
        for key, value in figures.items()
    }


def _bounds(
    circuit: Circuit, kinds: dict[str, Tolerance], analyses: Analyses, proved: Array | None
) -> Sequence[dict[str, Any]]:
    """By exhaustion, unless there are too many codes, or interval arithmetic does clearly better."""
    by_intervals = {key: Prover(circuit.box, kind, analyses).bound(circuit, _ROUNDS) for key, kind in kinds.items()}
    tried = exhausted(circuit, list(kinds.values()), EXHAUSTIVE_BITS)
    found = (
        by_intervals
        if tried is None
        else {key: np.minimum(by_intervals[key], row) for key, row in zip(kinds, tried, strict=True)}
    )
    if proved is not None:
        target = kinds["share_of_target"]
        found["share_of_target"] = share = np.minimum(found["share_of_target"], proved)
        if not (target.absolute and target.relative):
            key = "abs_error" if target.absolute else "rel_error"
            found[key] = np.minimum(found[key], share * (target.absolute + target.relative))
    methods = np.where(
        tried is not None and tried[0] <= 1.001 * found["abs_error"], "exhaustion", "interval arithmetic"
    )
    return [
        {"method": str(method), **{key: found[key][number] for key in kinds}}
        for number, method in enumerate(np.broadcast_to(methods, len(circuit.outputs)))
    ]


def _climbed(circuit: Circuit, output: int, truth: Truth, rows: Array) -> dict[str, Any]:
    """The worst input near those rows or in a corner. The search is random, so it is measured and no bound."""
    design, box, random = circuit.design, circuit.box, np.random.default_rng(0)
    rows = np.concatenate([rows, np.where(random.random((_CLIMBERS, box.shape[1])) < 0.5, *box)])
    for reach in 0.5 ** np.arange(4, 28):
        nearby = (
            np.tile(rows, (4, 1)) + reach * np.ptp(box, axis=0) * random.normal(size=(4 * len(rows), box.shape[1]))
        ).clip(*box)
        rows = np.concatenate([rows, nearby])
        errors = np.abs(design.predict(rows) - truth(rows))[:, output]
        rows = rows[np.argsort(-np.nan_to_num(errors, posinf=0), kind="stable")[:_CLIMBERS]]
    wanted, got = float(truth(rows[:1])[0, output]), float(design.predict(rows[:1])[0, output])
    at = {port.name: float(value) for port, value in zip(design.inputs, rows[0], strict=True)}
    return {"abs_error": abs(got - wanted), "at": at, "true": wanted, "circuit": got}
