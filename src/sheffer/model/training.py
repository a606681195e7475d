"""Training on a table: the trainer for its kind of target, and the choice among what that finds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from sheffer.cells import Port
from sheffer.cells.words import Word
from sheffer.data.dataset import Dataset
from sheffer.metrics import Metric
from sheffer.model.classifier.training import train_classifier
from sheffer.model.front import Point, ranked
from sheffer.model.regressor.training import error_ceiling, train_regressor


def train_on(
    data: Dataset,
    fixed: Mapping[str, Port],
    max_luts: int | None,
    max_nrmse: float | None,
    seed: int,
    word: Word | None = None,
    metric: Metric = "accuracy",
    scores: bool = False,
) -> tuple[list[Point], list[Point]]:
    """Every model that was trained, and those that may be used, in order of preference. ``word`` is the fabric's."""
    random = np.random.default_rng(seed)
    with _repeatable(seed):
        if data.target.labels is None:
            points = train_regressor(data, fixed, max_luts, max_nrmse, random, word)
        else:
            points = train_classifier(data, fixed, max_luts, random, word, metric, scores)
    if max_luts is not None:
        # A circuit that reads nothing fits any budget, and meets nobody's need.
        points = [point for point in points if point.design.used_inputs()] or points
    return points, ranked(points, max_luts, error_ceiling(data, max_nrmse))


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """Seed torch, and use one thread in each library, so that the number of cores cannot change a result."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), threadpool_limits(1):
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
