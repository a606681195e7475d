"""Choosing among trained designs, on validation rows alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from torch import nn

from sheffer.cells import Design, Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.technology import ECP5, Technology
from sheffer.cells.words import Word
from sheffer.metrics import Metric


@dataclass(frozen=True)
class Wishes:
    """What the user asks of training. ``ports`` are those that they fixed, by name, and ``word`` is the fabric's."""

    ports: Mapping[str, Port] = field(default_factory=dict)
    max_luts: int | None = None
    max_latency_ns: float | None = None
    max_nrmse: float | None = None
    word: Word | None = None
    metric: Metric = "accuracy"
    scores: bool = False
    effort: float = 1.0
    technology: Technology = ECP5
    device: str = "cpu"

    @property
    def has_budget(self) -> bool:
        return bool(self.max_luts or self.max_latency_ns)


@dataclass(frozen=True, eq=False)
class Point:
    """A trained model, as a Design and as a torch module that agree bit for bit."""

    design: Design
    module: nn.Module
    luts: float
    """Estimated."""
    errors: Array
    """For each validation row: its part in a classifier's metric, as `row_errors` gives it, or its squared error."""
    loss: float
    """A steadier measure than the mean error, for choosing within a budget."""
    kinds: tuple[str, ...] = ()
    """Each quantity's model: law, pieces, network or hybrid."""
    texts: tuple[str | None, ...] = ()
    """Each quantity's formula, where that is a law's."""

    def delay_ns(self, technology: Technology) -> float:
        """Estimated, in one stage."""
        return estimate(self.design, technology).delay_ns


class Judged(Protocol):
    """What choosing needs of a Point, which is known before its Design is made."""

    @property
    def luts(self) -> float: ...
    @property
    def errors(self) -> Array: ...
    @property
    def loss(self) -> float: ...


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def as_good(errors: Array, best: Array) -> bool:
    """Whether a mean error is within one paired standard error of the best."""
    return bool((errors - best).mean() <= _standard_error(errors - best))


def worth_keeping[AnyPoint: Judged](points: Sequence[AnyPoint]) -> list[AnyPoint]:
    """The front, by size: each point that beats all smaller ones on its loss or on its mean error."""
    front, least_loss, least_error = [], math.inf, math.inf
    for point in sorted(points, key=lambda point: (point.luts, point.loss)):
        if point.loss < least_loss or point.errors.mean() < least_error:
            front.append(point)
        least_loss, least_error = min(least_loss, point.loss), min(least_error, point.errors.mean())
    return front


def preferred(points: Sequence[Point], wishes: Wishes, ceiling: float | None) -> list[Point]:
    """As `ranked`, among those that are quick enough. Smaller ones follow, in case routing finds it too slow."""
    if wishes.max_latency_ns is None:
        return ranked(points, wishes.max_luts, ceiling)
    quick = [point for point in points if point.delay_ns(wishes.technology) <= wishes.max_latency_ns]
    if not quick:
        return []
    return ranked(quick, wishes.max_luts or math.ceil(ranked(quick, None, ceiling)[0].luts), ceiling)


def ranked[AnyPoint: Judged](
    points: Sequence[AnyPoint], max_luts: int | None, ceiling: float | None = None
) -> list[AnyPoint]:
    """The chosen point, then ever smaller ones to fall back on if synthesis finds it over the budget.

    With no budget, the choice is the smallest that is as good as the best. With one, it is the best that fits.
    With a ``ceiling`` on the mean error, it is the smallest that is safely under it, if any is.
    """
    if ceiling is not None:
        under = [p for p in points if p.errors.mean() + 2 * _standard_error(p.errors) <= ceiling]
        points = [min(under, key=lambda point: point.luts) if under else min(points, key=lambda point: point.loss)]
    if max_luts is None:
        best = min(points, key=lambda point: (point.errors.mean(), point.luts))
        return [min((p for p in points if as_good(p.errors, best.errors)), key=lambda p: (p.luts, p.loss))]
    order: list[AnyPoint] = []
    limit = float(max_luts)
    while fitting := [point for point in points if round(point.luts) <= limit]:
        order.append(min(fitting, key=lambda point: (point.loss, point.luts)))
        limit = round(order[-1].luts) - 1
    return order
