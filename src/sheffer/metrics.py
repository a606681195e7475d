"""A classifier's metrics, row by row, so that two designs can be compared with a paired standard error."""

from typing import Literal, get_args

import numpy as np

from sheffer.cells.kinds import Array

Metric = Literal["accuracy", "balanced_accuracy", "f1"]


def row_errors(metric: Metric, answers: Array, truth: Array, classes: int) -> Array:
    """Each row's influence on the metric, such that their mean is 1 less the metric.

    F1 is the rarer class's if there are two, and else the mean over classes. A true class of -1 is one never seen.
    """
    right = answers == truth
    if metric == "accuracy":
        return 1.0 - right
    truth = np.where(truth < 0, classes, truth)
    true_shares, answered_shares, hit_shares = (
        np.bincount(rows, minlength=classes + 1) / len(truth) for rows in (truth, answers, truth[right])
    )
    if metric == "balanced_accuracy":
        return ~right / (true_shares[truth] * np.count_nonzero(true_shares))
    sizes = true_shares + answered_shares
    counted = np.arange(3) == int(true_shares[1] <= true_shares[0]) if classes == 2 else sizes > 0
    scales = counted / np.maximum(sizes, 1e-12) / counted.sum()
    each = 2 * hit_shares * scales
    slopes = each / np.maximum(sizes, 1e-12)
    return 1 - each.sum() - 2 * right * scales[truth] + slopes[truth] + slopes[answers]


def class_scores(answers: Array, truth: Array, classes: int) -> dict[str, float | None]:
    return {metric: 1 - float(row_errors(metric, answers, truth, classes).mean()) for metric in get_args(Metric)}


def best_threshold(metric: Metric, chances: Array, truth: Array) -> float:
    """The least chance of the second class that should answer it. The nearest to a half wins a tie."""
    levels = sorted({0.5, *np.quantile(chances, np.linspace(0.005, 0.995, 100)).tolist()}, key=lambda v: abs(v - 0.5))
    return min(levels, key=lambda level: row_errors(metric, (chances >= level).astype(int), truth, 2).mean())
