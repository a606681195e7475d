"""Training a classifier: a teacher, then annealing up a ladder of sizes, which gives the front."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from sheffer.cells import Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.ports import encoded
from sheffer.cells.words import Word
from sheffer.data.dataset import Dataset
from sheffer.errors import CheckError
from sheffer.metrics import Metric, row_errors
from sheffer.model.classifier.annealing import Effort, State, anneal
from sheffer.model.classifier.bits import padded
from sheffer.model.classifier.calibration import brier, calibrated
from sheffer.model.classifier.features import port_for
from sheffer.model.classifier.forest import Forest, scores_of
from sheffer.model.classifier.lessons import lessons_from
from sheffer.model.classifier.network import Calibration
from sheffer.model.classifier.teacher import fit_teacher
from sheffer.model.classifier.wiring import network_of
from sheffer.model.front import Point, worth_keeping
from sheffer.model.logic.advice import Advice
from sheffer.model.logic.guide import Guide
from sheffer.progress import working
from sheffer.threads import side_by_side

_MOST_LUTS = 5000  # where the ladder ends when there is no budget
_FEWEST_SWEEPS, _MOST_SWEEPS = 20, 600
_BELOW_BUDGET = (0.98, 0.95)  # the last rung of each chain, as a share of the user's budget


@dataclass(frozen=True, eq=False)
class _Rung:
    state: State
    calibration: Calibration
    luts: float
    errors: Array
    loss: float


def train_classifier(
    data: Dataset,
    fixed: Mapping[str, Port],
    max_luts: int | None,
    random: np.random.Generator,
    word: Word | None,
    metric: Metric,
    scores: bool,
    guide: Guide | None = None,
) -> list[Point]:
    """Classifiers of many sizes. ``fixed`` holds the ports that the user fixed, by name."""
    labels = data.target.labels or ()
    smallest = 3 if len(labels) == 2 else 4 * len(labels)
    if max_luts is not None and max_luts < smallest:
        raise CheckError(
            f"The budget of {max_luts} LUT4 cannot be met: a classifier for {len(labels)} classes takes "
            f"{smallest} or more. Raise --max-luts."
        )
    ports = [fixed.get(c.name) or port_for(c, x, word) for c, x in zip(data.features, data.train.x.T, strict=True)]
    ladder = _Ladder(data, ports, metric, word is None, random, guide)
    rungs = ladder.climb(smallest, max_luts, random)

    working("train: making the circuits")
    points, output = [], Port.category(data.target.name, labels)
    unchanged = {number for number, port in enumerate(ports) if port.name in fixed}
    for rung in worth_keeping(rungs):
        network = network_of(rung.state, ports, output)
        network.fixed = unchanged
        design = network.design(rung.calibration if scores else None)
        points.append(Point(design, network, estimate(design).luts, rung.errors, rung.loss))
    return points


def _best_for_f1(opinions: Array, balance: Array, random: np.random.Generator) -> Array:
    """Class weights, as a power of rarity. Labels are drawn from the teacher, since a rare class has few real ones."""
    opinions = np.tile(opinions, (max(200_000 // opinions.size, 1), 1))
    drawn = (opinions.cumsum(axis=1)[:, :-1] < random.random((len(opinions), 1))).sum(axis=1)
    return min(
        (balance**power for power in np.linspace(0, 1, 11)),
        key=lambda weights: row_errors("f1", (opinions * weights).argmax(axis=1), drawn, len(balance)).mean(),
    )


class _Ladder:
    def __init__(
        self,
        data: Dataset,
        ports: Sequence[Port],
        metric: Metric,
        deep: bool,
        random: np.random.Generator,
        guide: Guide | None,
    ) -> None:
        self.data, self.metric, self.classes = data, metric, len(data.target.labels or ())
        counts = np.bincount(data.train.y, minlength=self.classes) + 1.0
        balance = counts.max() / counts
        working("train: fitting a teacher")
        teacher = fit_teacher(data, balance ** (metric != "accuracy"), random)
        self.class_weights = balance ** (metric == "balanced_accuracy")
        if metric == "f1":
            self.class_weights = _best_for_f1(teacher(data.validation.x[:2000]), balance, random)
        working("train: making rows for the circuit to learn from")
        advice = Advice(guide, teacher) if guide else None
        self.lessons = lessons_from(teacher, data, ports, self.class_weights, random, advice)
        self.start = State(Forest.empty(self.classes), tuple(self.lessons.singles), deep=deep)
        checks = [data.validation, advice.checks(random)] if advice else [data.validation]
        self.checks = encoded(ports, np.vstack([rows.x for rows in checks]))
        self.truth = np.concatenate([rows.y for rows in checks])

    def climb(self, smallest: int, max_luts: int | None, random: np.random.Generator) -> list[_Rung]:
        """Two chains take alternate rungs, each from its last forest. They never meet, so a seed fixes the result."""
        rows, columns = self.data.train.x.shape
        top = max(min(1200 * math.sqrt(self.lessons.scored), rows / 2, _MOST_LUTS), 6 * smallest)
        # A budget far above what the rows can fill would only draw effort away from the sizes that they can.
        aimed = max_luts is not None and max_luts <= 4 * top
        ends = [(max_luts or 0) * share for share in _BELOW_BUDGET] if aimed else [top, 0.7 * top]
        budgets = [max(end, smallest) for end in ends]
        while budgets[-1] > smallest:
            # Large forests are dear, and differ little.
            budgets.append(max(budgets[-1] / (1.16 + 0.08 * math.log2(1 + budgets[-1] / 150)) - 0.5, smallest))
        seconds = 30 * (min(rows, 100_000) / 13_000) ** 0.7 * max(columns / 16, 1) ** 0.4
        working("train: searching (the first search on a machine compiles its loops, which takes half a minute)")
        chains = [
            partial(self._chain, budgets[first::2][::-1], seconds, aimed, own)
            for first, own in enumerate(random.spawn(2))
        ]
        return [rung for chain in side_by_side(chains) for rung in chain]

    def _chain(
        self, budgets: Sequence[float], seconds: float, aimed: bool, random: np.random.Generator, stop: Event
    ) -> list[_Rung]:
        """``seconds`` is by Effort's model. A chain that is ``aimed`` at a budget spends half of them there."""
        costs = np.array([Effort.at(budget, self.lessons).sweep_ns / 1e9 for budget in budgets])
        sweeps = np.clip(seconds / (1 + aimed) * costs**-0.25 / (costs**0.75).sum(), _FEWEST_SWEEPS, _MOST_SWEEPS)
        sweeps[-1] = max(sweeps[-1], aimed * min(seconds / 2 / costs[-1], 5 * _MOST_SWEEPS))
        rungs = []

        def annealed(state: State, budget: float, count: float, heat: float = 1.0) -> State:
            state = anneal(self.lessons, state, budget, int(count), heat, int(random.integers(2**32)), stop)
            rungs.append(self._rung(state))
            working(f"train: {state.luts:.0f} LUTs reach {1 - rungs[-1].errors.mean():.1%} on the validation rows")
            return state

        # A small forest is best cut down from one with room for every class.
        middle = min(int(np.searchsorted(budgets, 10 + 18 * self.lessons.scored)), len(budgets) - 1)
        large = small = annealed(self.start, budgets[middle], sweeps[middle])
        for place in reversed(range(middle)):
            small = annealed(small, budgets[place], sweeps[place])
        for place in range(middle + 1, len(budgets)):
            if large.luts < 0.6 * budgets[place - 1] or not (aimed or all(rung.errors.any() for rung in rungs)):
                break
            large = annealed(large, budgets[place], sweeps[place])
        for _ in range(2 * aimed):  # slightly smaller ones, in case the estimate is low
            large = annealed(large, max(0.93 * large.luts, 3), max(sweeps[-1] / 10, 8), 0.2)
        return rungs

    def _errors(self, scores: Array) -> Array:
        return row_errors(self.metric, scores.argmax(axis=1), self.truth, self.classes)

    def _rung(self, state: State) -> _Rung:
        values, truth = np.array([c.values(self.checks) for c in state.candidates], np.uint8), self.truth
        scores = scores_of(padded(values), state.forest).T[: len(truth)]
        calibration = calibrated(scores[: len(self.data.validation)], self.data.validation.y, self.class_weights)
        loss = brier(scores, calibration, truth, self.class_weights)
        return _Rung(state, calibration, state.luts, self._errors(scores), loss)
