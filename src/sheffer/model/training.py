"""Training on a table: the trainer for its kind of target, and the choice among what that finds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells import Design
from sheffer.cells.estimate import estimate
from sheffer.data.dataset import Dataset
from sheffer.errors import CheckError
from sheffer.metrics import row_errors
from sheffer.model.classifier.training import train_classifier
from sheffer.model.front import Point, Wishes, preferred
from sheffer.model.logic.guide import Guide
from sheffer.model.logic.ruled import RuledNetwork
from sheffer.model.regressor.training import error_ceiling, train_regressor
from sheffer.model.repeating import check_device, repeatable


def train_on(
    data: Dataset,
    wishes: Wishes,
    seed: int,
    guide: Guide | None = None,
    finish: Callable[[Design], Design] | None = None,
    spared_luts: int = 0,
) -> tuple[list[Point], list[Point], list[dict[str, Any]]]:
    """Every model that was trained; those that may be used, in order of preference; and each quantity's law.

    ``finish`` adds the rules to a design, which takes about ``spared_luts`` of the budget.
    """
    plain, budget = data.features_only(), wishes.max_luts and max(wishes.max_luts - spared_luts, wishes.max_luts // 2)
    random, laws = np.random.default_rng(seed), list[dict[str, Any]]()
    check_device(wishes.device)
    with repeatable(seed):
        if data.target.labels is None:
            points, laws = train_regressor(plain, replace(wishes, max_luts=budget), random, guide)
        else:
            points = train_classifier(plain, replace(wishes, max_luts=budget), random, guide)
    if wishes.has_budget:
        # A circuit that reads nothing fits any budget, and meets nobody's need.
        points = [point for point in points if point.design.used_inputs()] or points
    if finish:
        points = [_with_rules(point, data, wishes, finish) for point in points]
    if order := preferred(points, wishes, error_ceiling(data, wishes.max_nrmse)):
        return points, order, laws
    quick = [point for point in points if point.delay_ns(wishes.technology) <= (wishes.max_latency_ns or np.inf)]
    raise CheckError(
        f"The budget of {wishes.max_luts} LUT4 cannot be met: the smallest design found is estimated at "
        f"{min(point.luts for point in quick):.0f}. Raise --max-luts."
        if quick
        else f"The budget of {wishes.max_latency_ns:g} ns cannot be met: the fastest design found is estimated at "
        f"{min(point.delay_ns(wishes.technology) for point in points):.1f}. Raise --max-latency-ns."
    )


def _with_rules(point: Point, data: Dataset, wishes: Wishes, finish: Callable[[Design], Design]) -> Point:
    design, checks = finish(point.design), data.validation
    point = replace(point, design=design, module=RuledNetwork(point.module, len(data.features), finish).eval())
    if not design.unruled:
        return point
    ruled, plain = (estimate(own, wishes.technology).luts for own in (design, design.model()))
    point = replace(point, luts=point.luts + ruled - plain)
    if not data.target.labels:
        return point
    answers = design.predict(checks.x)[:, 0].astype(int)
    errors = row_errors(wishes.metric, answers, checks.y, len(data.target.labels))
    return replace(point, errors=np.concatenate([errors, point.errors[len(errors) :]]))
