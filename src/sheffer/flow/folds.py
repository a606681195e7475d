"""Cross-validation: the whole of a table's training, again without each fold, and its scores on that fold."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Rows
from sheffer.flow.stages import Trained
from sheffer.metrics import Metric, best_threshold, class_scores
from sheffer.model.logic.guide import Guide
from sheffer.reporting import score
from sheffer.reporting.ballots import ballot_of


def circuit_scores(trained: Trained) -> dict[str, float | None]:
    design, rows, y = trained.design, trained.port_rows, trained.y
    assert y is not None
    found = score(design, rows, y)
    if not design.outputs[0].labels:
        return {"nrmse": found["fixed"], "r2": found["r2"]}
    answers, totals = design.predict(rows)[:, 0].astype(int), ballot_of(design).scores(design.encode(rows))
    leads = totals - np.sort(totals, axis=1)[:, -2:].mean(axis=1, keepdims=True)
    # An answer that a must-rule gave is as sure as any.
    overridden = np.flatnonzero(answers != totals.argmax(axis=1))
    leads[overridden] = (np.abs(leads).max() + 1) * (2 * np.eye(totals.shape[1])[answers[overridden]] - 1)
    return class_scores(answers, y, totals.shape[1]) | {"auc": _auc(leads, y)}


def guide_scores(guide: Guide, test: Rows, metric: Metric) -> dict[str, float | None]:
    """Of two classes, the probability that divides them is fitted on the training and validation rows."""
    opinions, data = guide(test.x), guide.data
    if not data.target.labels:
        y = test.y.reshape(len(test), -1)
        nrmse = float(np.max(np.sqrt(np.mean((opinions - y) ** 2, axis=0)) / (y.std(axis=0) + 1e-150)))
        return {"nrmse": nrmse, "r2": 1 - nrmse**2}
    answers = opinions.argmax(axis=1)
    if opinions.shape[1] == 2:
        known = data.known_rows()
        answers = (opinions[:, 1] >= best_threshold(metric, guide(known.x)[:, 1], known.y)).astype(int)
    return class_scores(answers, test.y, opinions.shape[1]) | {"auc": _auc(opinions, test.y)}


def _auc(sureness: Array, y: Array) -> float | None:
    """The mean over the classes that are there, of each against the rest."""
    present = [k for k in range(sureness.shape[1]) if 0 < np.count_nonzero(y == k) < len(y)]
    return float(np.mean([roc_auc_score(y == k, sureness[:, k]) for k in present])) if present else None


def over_folds(folds: list[dict[str, float | None]]) -> dict[str, Any]:
    """Each score's mean, standard deviation and values."""
    found = {}
    for name in folds[0]:
        if len(known := [fold[name] for fold in folds if fold[name] is not None]) > 1:
            values = np.array(known, float)
            found[name] = {"mean": float(values.mean()), "std": float(values.std(ddof=1)), "folds": known}
    return found
