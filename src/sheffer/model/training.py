"""Training on a table: the trainer for its kind of target, and the choice among what that finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from sheffer.data.dataset import Dataset
from sheffer.errors import CheckError
from sheffer.model.classifier.training import train_classifier
from sheffer.model.front import Point, Wishes, preferred
from sheffer.model.regressor.training import error_ceiling, train_regressor


def train_on(data: Dataset, wishes: Wishes, seed: int) -> tuple[list[Point], list[Point], list[dict[str, Any]]]:
    """Every model that was trained; those that may be used, in order of preference; and each quantity's law."""
    random, laws = np.random.default_rng(seed), list[dict[str, Any]]()
    with _repeatable(seed):
        if data.target.labels is None:
            points, laws = train_regressor(data, wishes, random)
        else:
            points = train_classifier(
                data, wishes.ports, wishes.max_luts, random, wishes.word, wishes.metric, wishes.scores
            )
    if wishes.has_budget:
        # A circuit that reads nothing fits any budget, and meets nobody's need.
        points = [point for point in points if point.design.used_inputs()] or points
    if order := preferred(points, wishes, error_ceiling(data, wishes.max_nrmse)):
        return points, order, laws
    quick = [point for point in points if point.delay_ns * wishes.slowness <= (wishes.max_latency_ns or np.inf)]
    raise CheckError(
        f"The budget of {wishes.max_luts} LUT4 cannot be met: the smallest design found is estimated at "
        f"{min(point.luts for point in quick):.0f}. Raise --max-luts."
        if quick
        else f"The budget of {wishes.max_latency_ns:g} ns cannot be met: the fastest design found is estimated at "
        f"{min(point.delay_ns for point in points) * wishes.slowness:.1f}. Raise --max-latency-ns."
    )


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
