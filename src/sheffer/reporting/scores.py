"""Scores on test rows, and how far the circuit is from the float model."""

from typing import Any

import numpy as np

from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.metrics import class_scores


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


def score(design: Design, rows: Array, truth: Array) -> dict[str, Any]:
    """Accuracy, or NRMSE against real-valued inputs, of the real graph and the circuit, for the worst output."""
    answers, truth = {"float": design.real.evaluate(rows), "fixed": design.predict(rows)}, truth.reshape(len(rows), -1)
    if design.outputs[0].labels:
        classes, y = len(design.outputs[0].labels), truth[:, 0].astype(int)
        others = class_scores(answers["fixed"][:, 0].astype(int), y, classes)
        return {
            "metric": "accuracy",
            **{engine: float(np.mean(found[:, 0] == y)) for engine, found in answers.items()},
            **{metric: others[metric] for metric in ("balanced_accuracy", "f1")},
            "rows": len(rows),
        }
    with np.errstate(all="ignore"):
        errors = {
            engine: np.max(np.sqrt(np.mean((y - truth) ** 2, axis=0)) / truth.std(axis=0))
            for engine, y in answers.items()
        }
    return {
        "metric": "nrmse",
        **{k: _finite(e) for k, e in errors.items()},
        "r2": _finite(1 - errors["fixed"] ** 2),
        "rows": len(rows),
    }


def against_float(design: Design, rows: Array, output_codes: Array) -> dict[str, Any]:
    """How the codes that came out of the circuit compare with the real graph on the same rows."""
    real, circuit = design.real.evaluate(rows), design.decode(output_codes)
    if design.outputs[0].labels:
        return {"rows": len(rows), "disagreements": int(np.count_nonzero(real[:, 0] != circuit[:, 0]))}
    with np.errstate(all="ignore"):
        errors = np.abs(circuit - real)
        return {
            "rows": len(rows),
            "rms_error": _finite(np.sqrt(np.mean(errors**2))),
            "max_abs_error": _finite(errors.max()),
        }
