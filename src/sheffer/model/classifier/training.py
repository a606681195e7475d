"""Training a classifier: a gradient-trained start, then annealing at a ladder of sizes."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numpy as np
import torch

from sheffer.cells import Port
from sheffer.cells.estimate import estimate
from sheffer.cells.words import Word
from sheffer.data.dataset import Dataset
from sheffer.errors import CheckError
from sheffer.model.classifier.annealing import Lessons, State, anneal, pruned
from sheffer.model.classifier.descent import descend, network_of
from sheffer.model.classifier.features import Pairs, port_for, single_candidates
from sheffer.model.classifier.teacher import lessons as teacher_lessons
from sheffer.model.front import Point, as_good, ranked
from sheffer.progress import working

_RUNG = 1.6  # the ratio of neighbouring budgets
_MOST_LUTS = 6000  # where the ladder ends when there is no budget
_LUTS_PER_CLASS = 11  # its share of the argmax
# Effort is counted in LUTs times rows times sweeps, and never in seconds, so that a seed fixes the result.
_LADDER_WORK, _POLISH_WORK = 2.5e9, 2e10


@dataclass(frozen=True, eq=False)
class _Rung(Point):
    state: State
    budget: float


def train_classifier(
    data: Dataset,
    fixed: Mapping[str, Port],
    max_luts: int | None,
    random: np.random.Generator,
    word: Word | None = None,
) -> list[Point]:
    """Classifiers of many sizes. ``fixed`` holds the ports that the user fixed, by name."""
    return list(_Trainer(data, fixed, max_luts, random, word).points)


class _Trainer:
    def __init__(
        self,
        data: Dataset,
        fixed: Mapping[str, Port],
        max_luts: int | None,
        random: np.random.Generator,
        word: Word | None = None,
    ) -> None:
        classes = len(data.target.labels or ())
        scored = 1 if classes == 2 else classes
        overhead = _LUTS_PER_CLASS * (scored - 1)
        smallest = 4.0 * scored
        if max_luts is not None and max_luts < smallest:
            raise CheckError(
                f"The budget of {max_luts} LUT4 cannot be met: a classifier for {classes} classes takes "
                f"{smallest:.0f} or more. Raise --max-luts."
            )
        self.data, self.random, self.points = data, random, list[_Rung]()
        self.inputs = [
            fixed.get(c.name) or port_for(c, x, word) for c, x in zip(data.features, data.train.x.T, strict=True)
        ]
        self.fixed = {number for number, port in enumerate(self.inputs) if port.name in fixed}
        self.output = Port.category(data.target.name, data.target.labels or ())
        working("train: fitting a teacher")
        self.lessons = self._lessons(scored)

        largest = (
            max(_MOST_LUTS, 8 * smallest) if max_luts is None else max(max_luts - overhead, max_luts / 2, smallest)
        )
        budgets = [largest / _RUNG**k for k in range(int(math.log(largest / smallest, _RUNG)), -1, -1)]
        middle = min(int(np.searchsorted(budgets, 100 * math.sqrt(scored))), len(budgets) - 1)
        working("train: gradient descent on thresholds, gates and votes")
        self.start = descend(self.lessons, self.inputs, self.output, max(int(budgets[middle] / 8), scored), random)
        self._climb(budgets[middle::-1], budgets[middle + 1 :])
        self._polish(max_luts)

    def _lessons(self, scored: int) -> Lessons:
        rows, targets = teacher_lessons(self.data, self.random)
        codes = np.empty(rows.shape, np.int32 if max(port.bits for port in self.inputs) < 31 else np.int64, order="F")
        for number, port in enumerate(self.inputs):
            codes[:, number] = port.encode(rows[:, number])
        singles = single_candidates(self.inputs, codes)
        values = np.array([candidate.values(codes).astype(np.uint8) for candidate in singles])
        return Lessons(codes, np.ascontiguousarray(targets.T[-scored:]), singles, values, Pairs(self.inputs, codes))

    def _climb(self, down: list[float], up: list[float]) -> None:
        """Prune the start down the ladder, then grow it up the ladder while that still helps."""
        for first in range(0, len(down), 2):
            self._anneal(down[first : first + 2], _LADDER_WORK, 150, 1.0)
        for first in range(0, len(up), 2):
            *smaller, largest = sorted(self.points, key=lambda point: point.budget)
            saturated = largest.state.luts < 0.7 * largest.budget or not largest.errors.any()
            if saturated or (first and any(as_good(point.errors, largest.errors) for point in smaller[:-1])):
                break
            self._anneal(up[first : first + 2], _LADDER_WORK, 150, 0.7)

    def _polish(self, max_luts: int | None) -> None:
        """Spend most of the effort near the size that will be chosen."""
        chosen = (ranked(self.points, max_luts) or self.points[-1:])[0]
        if max_luts is None:
            self._anneal([chosen.budget, chosen.budget / math.sqrt(_RUNG)], _POLISH_WORK, 1500, 1.0)
            return
        largest = max(self.points, key=lambda point: point.budget)
        budget = largest.budget if largest.luts > 0.8 * max_luts else chosen.budget
        budget = min(budget, max(max_luts - (largest.luts - largest.state.luts), 3))
        self._anneal([budget, budget], _POLISH_WORK, 2500, 1.0)
        # Slightly smaller ones, in case the estimate was low.
        self._anneal([0.95 * budget, 0.87 * budget], _LADDER_WORK / 2, 100, 0.3)

    def _anneal(self, budgets: Sequence[float], work: float, most_sweeps: int, heat: float) -> None:
        """Anneal at each budget side by side, from the best of the nearest finished forests."""
        aside = " (the first search on a machine compiles its loops, which takes half a minute)"
        if self.points:
            aside = f"; validation accuracy so far {1 - min(point.errors.mean() for point in self.points):.1%}"
        working(f"train: searching at {' and '.join(f'{budget:.0f}' for budget in budgets)} LUTs{aside}")
        scored = len(self.lessons.targets)
        rows = len(self.lessons.codes) * (0.2 + 0.8 / scored) + 2000
        sweeps = int(np.clip(work / (rows * (max(budgets) + 30 * scored)), 30, most_sweeps))
        stop = Event()
        with ThreadPoolExecutor(len(budgets)) as threads:
            try:
                jobs = [
                    threads.submit(anneal, self.lessons, self._nearest(budget), budget, sweeps, heat, seed, stop)
                    for budget, seed in zip(budgets, self.random.integers(2**32, size=len(budgets)), strict=True)
                ]
                self.points += [self._rung(job.result(), budget) for job, budget in zip(jobs, budgets, strict=True)]
            finally:
                stop.set()

    def _nearest(self, budget: float) -> State:
        nearest = min(self.points, key=lambda p: (round(abs(math.log(p.budget / budget)), 1), p.loss), default=None)
        return nearest.state if nearest else self.start

    def _rung(self, state: State, budget: float) -> _Rung:
        network = network_of(pruned(self.lessons, state), self.inputs, self.output)
        design, rows = network.design(self.fixed), self.data.validation
        with torch.no_grad():
            scores = torch.cat([network(part) for part in torch.from_numpy(rows.x).split(2048)])
        errors = (scores.argmax(-1).numpy() != rows.y).astype(float)
        if scores.shape[1] == 2:
            scores[:, 0] += 0.5  # it wins ties
        chances = (state.slope * scores.double()).softmax(-1).numpy()[np.arange(len(rows)), rows.y]
        return _Rung(design, network, estimate(design).luts, errors, 1 - float(chances.mean()), state, budget)
