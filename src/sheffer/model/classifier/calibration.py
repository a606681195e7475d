"""Turning a forest's scores into probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from sheffer.cells.kinds import Array
from sheffer.model.classifier.network import Calibration


def calibrated(scores: Array, truth: Array, class_weights: Array) -> Calibration:
    """The slope that best fits those rows. The offsets undo the class weights that the forest was trained for."""
    classes, rows = len(class_weights), len(truth)
    ties = np.array([0.5, 0]) if classes == 2 else np.zeros(classes)  # of two, the first wins a tie
    shifts = np.log(class_weights[0] / class_weights)
    # One more row, of every class, keeps the slope finite when no row is wrong.
    wanted = np.full((rows, classes), 1 / (classes * (rows + 1)))
    wanted[np.arange(rows), truth] += rows / (rows + 1)

    def loss(log_slope: float) -> float:
        return -float(np.vdot(wanted, log_softmax(np.exp(log_slope) * (scores + ties) + shifts, axis=1)))

    slope = float(f"{np.exp(minimize_scalar(loss, bounds=(-5, 3), options={'xatol': 0.01}).x):.3g}")
    return Calibration(slope, tuple(float(f"{offset:.4g}") for offset in slope * ties + shifts))


def brier(scores: Array, calibration: Calibration, truth: Array, class_weights: Array) -> float:
    """The squared error of the probabilities, in a world where the classes are as common as their weights say."""
    logits = calibration.slope * scores + calibration.offsets + np.log(class_weights)
    misses = np.exp(log_softmax(logits, axis=1))
    misses[np.arange(len(truth)), truth] -= 1
    return float(np.average((misses**2).sum(axis=1), weights=class_weights[truth]))
