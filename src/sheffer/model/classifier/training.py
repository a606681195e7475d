"""Training a classifier: a teacher, then annealing up a ladder of sizes, which gives the front."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call

import numpy as np

from sheffer.cells import Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.ports import encoded
from sheffer.data.dataset import Dataset
from sheffer.errors import CheckError
from sheffer.metrics import row_errors
from sheffer.model.classifier.annealing import Effort, State, anneal, sharpened
from sheffer.model.classifier.bits import padded
from sheffer.model.classifier.calibration import brier, calibrated
from sheffer.model.classifier.features import port_for
from sheffer.model.classifier.forest import Forest, scores_of
from sheffer.model.classifier.lessons import lessons_from
from sheffer.model.classifier.network import Calibration
from sheffer.model.classifier.teacher import fit_teacher
from sheffer.model.classifier.truth_tables import formulas
from sheffer.model.classifier.wiring import network_of
from sheffer.model.front import Point, Wishes, worth_keeping
from sheffer.model.logic.advice import Advice
from sheffer.model.logic.guide import Guide
from sheffer.progress import working
from sheffer.threads import in_parallel

_MOST_LUTS = 5000  # where the ladder ends when there is no budget
_FEWEST_SWEEPS, _MOST_SWEEPS = 20, 600
_CHAINS_SHARE = 0.7  # of the effort. The rest goes to second tries, which all run at once
_MOST_SHARPENED_VOTES = 16  # for each class
_BRIER_WEIGHT = 0.3
_SIZE_WEIGHT = 0.002  # so that twice the LUTs must gain a seventh of a point
_FEW_ROWS = 800  # Below this, the teacher limits a circuit more than the search does.
_EXACT_LUTS = 10  # a budget this small needs no margin
_BELOW_BUDGET = (0.98, 0.95)  # the last rung of each chain, as a share of the user's budget


@dataclass(frozen=True, eq=False)
class _Rung:
    state: State
    calibration: Calibration
    luts: float
    errors: Array
    loss: float


@dataclass(frozen=True)
class _Step:
    """A chain's forest for one budget. ``is_aim`` if that is the user's."""

    budget: float
    sweeps_left: int
    rung: _Rung
    is_aim: bool


def train_classifier(data: Dataset, wishes: Wishes, random: np.random.Generator, guide: Guide | None) -> list[Point]:
    """Classifiers of many sizes."""
    fixed, max_luts = wishes.ports, wishes.max_luts
    labels = data.target.labels or ()
    smallest = 1 if len(labels) == 2 else 4 * len(labels)
    if max_luts is not None and max_luts < smallest:
        raise CheckError(
            f"The budget of {max_luts} LUT4 cannot be met: a classifier for {len(labels)} classes takes "
            f"{smallest} or more. Raise --max-luts."
        )
    ports = [
        fixed.get(c.name) or port_for(c, x, wishes.word) for c, x in zip(data.features, data.train.x.T, strict=True)
    ]
    ladder = _Ladder(data, ports, wishes, random, guide)
    rungs = ladder.climb(smallest, max_luts and max_luts / wishes.technology.area.gates, random)

    working("train: making the circuits")
    points, output = [], Port.category(data.target.name, labels)
    unchanged = {number for number, port in enumerate(ports) if port.name in fixed}
    for rung in worth_keeping(rungs):
        network = network_of(rung.state, ports, output)
        network.fixed = unchanged
        design = network.design(rung.calibration if wishes.scores else None)
        points.append(Point(design, network, estimate(design, wishes.technology).luts, rung.errors, rung.loss))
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
        wishes: Wishes,
        random: np.random.Generator,
        guide: Guide | None,
    ) -> None:
        self.data, self.wishes, self.classes, metric = data, wishes, len(data.target.labels or ()), wishes.metric
        counts = np.bincount(data.train.y, minlength=self.classes) + 1.0
        balance = counts.max() / counts
        working("train: fitting a teacher")
        teacher = fit_teacher(data, balance ** (metric != "accuracy"), random, wishes.device)
        self.class_weights = balance ** (metric == "balanced_accuracy")
        if metric == "f1":
            self.class_weights = _best_for_f1(teacher(data.validation.x[:2000]), balance, random)
        working("train: making rows for the circuit to learn from")
        advice = Advice(guide, teacher) if guide else None
        self.lessons = lessons_from(teacher, data, ports, self.class_weights, random, advice)
        self.start = State(Forest.empty(self.classes), tuple(self.lessons.singles), deep=wishes.word is None)
        checks = [data.validation, advice.checks(random)] if advice else [data.validation]
        self.checks = encoded(ports, np.vstack([rows.x for rows in checks]))
        self.truth = np.concatenate([rows.y for rows in checks])

    def climb(self, smallest: int, max_luts: float | None, random: np.random.Generator) -> list[_Rung]:
        """Two chains take alternate rungs. Each rung then has a second try, from the best forest near it."""
        rows, columns = self.data.train.x.shape
        top = max(min(1200 * math.sqrt(self.lessons.scored), rows / 2, _MOST_LUTS), 6 * smallest, 18)
        # A budget far above what the rows can fill would only draw effort away from the sizes that they can.
        aimed = max_luts is not None and max_luts <= 4 * top
        aim = max_luts or 0
        ends = (
            [max(aim * share, min(round(aim), _EXACT_LUTS)) for share in _BELOW_BUDGET] if aimed else [top, 0.7 * top]
        )
        budgets = [max(end, smallest) for end in ends]
        while budgets[-1] > smallest:
            # Large forests are dear, and differ little.
            budgets.append(max(budgets[-1] / (1.16 + 0.08 * math.log2(1 + budgets[-1] / 150)) - 0.5, smallest))
        seconds = 30 * (min(rows, 100_000) / 13_000) ** 0.7 * max(columns / 16, 1) ** 0.4
        seconds *= np.clip(rows / _FEW_ROWS, 0.4, 1)
        working("train: searching (the first search on a machine compiles its loops, which takes half a minute)")
        formulas()  # Once, or each chain would work them out.
        chains = [budgets[first::2][::-1] for first in range(2)]
        started = in_parallel(
            lambda job: self._chain(*job, seconds, aimed), list(zip(chains, random.spawn(2), strict=True))
        )
        branches = [chain[side] for side in range(2) for chain in started]
        steps = sorted((step for branch in in_parallel(call, branches) for step in branch), key=lambda s: -s.budget)
        retried = in_parallel(
            lambda job: self._retried(*job, steps), list(zip(steps, random.spawn(len(steps)), strict=True))
        )
        return [rung for rungs in retried for rung in rungs]

    def _chain(
        self, budgets: Sequence[float], random: np.random.Generator, seconds: float, aimed: bool
    ) -> list[Callable[[], list[_Step]]]:
        """Anneal a middling forest, and give the jobs that grow it and cut it down.

        ``seconds`` is by Effort's model. A chain that is ``aimed`` at a budget spends half of them there.
        """
        costs = np.array([Effort.at(budget, self.lessons).sweep_ns / 1e9 for budget in budgets])
        sweeps = np.clip(seconds / (1 + aimed) * costs**-0.25 / (costs**0.75).sum(), _FEWEST_SWEEPS, _MOST_SWEEPS)
        sweeps[-1] = max(sweeps[-1], aimed * min(seconds / 2 / costs[-1], 5 * _MOST_SWEEPS))
        firsts, seeds = np.maximum(_CHAINS_SHARE * sweeps, _FEWEST_SWEEPS), random.integers(2**32, size=len(budgets))

        def annealed(start: State, place: int) -> _Step:
            state = anneal(self.lessons, start, budgets[place], int(firsts[place]), 1.0, int(seeds[place]))
            rung = self._rung(state)
            working(f"train: {state.luts:.0f} LUTs reach {1 - rung.errors.mean():.1%} on the validation rows")
            return _Step(budgets[place], int(sweeps[place] - firsts[place]), rung, aimed and place == len(budgets) - 1)

        # A small forest is best cut down from one with room for every class.
        middle = min(int(np.searchsorted(budgets, 10 + 18 * self.lessons.scored)), len(budgets) - 1)
        first = annealed(self.start, middle)

        def grown() -> list[_Step]:
            steps = [first]
            for place in range(middle + 1, len(budgets)):
                last = steps[-1].rung
                if last.luts < 0.6 * budgets[place - 1] or not (aimed or last.errors.any()):
                    break
                steps.append(annealed(last.state, place))
            return steps

        def cut_down() -> list[_Step]:
            steps = [first]
            for place in reversed(range(middle)):
                steps.append(annealed(steps[-1].rung.state, place))
            return steps[1:]

        return [grown, cut_down]

    def _retried(self, step: _Step, random: np.random.Generator, steps: Sequence[_Step]) -> list[_Rung]:
        state, seeds = step.rung.state, iter(random.integers(2**32, size=4).tolist())
        if step.sweeps_left >= _FEWEST_SWEEPS / 2:
            near = [other.rung.state for other in steps if 0.8 <= other.budget / step.budget <= 1.5]
            start = min(near, key=lambda own: own.merit)
            again = anneal(self.lessons, start, step.budget, step.sweeps_left, 0.7, next(seeds))
            state = min(state, again, key=lambda own: own.regret if step.is_aim else own.merit)
        states = [state]
        for _ in range(2 * step.is_aim):  # slightly smaller ones, in case the estimate is low
            budget = max(0.93 * states[-1].luts, 1)
            states.append(anneal(self.lessons, states[-1], budget, max(step.sweeps_left // 3, 8), 0.2, next(seeds)))
        if (
            not self.wishes.scores
            and np.count_nonzero(state.forest.vote) <= _MOST_SHARPENED_VOTES * self.lessons.scored
        ):
            sweeps = int(np.clip(step.sweeps_left / 3, 3, 12))
            states[0] = sharpened(self.lessons, state, step.budget, sweeps, next(seeds))
        return [step.rung, *map(self._rung, states)]

    def _errors(self, scores: Array) -> Array:
        return row_errors(self.wishes.metric, scores.argmax(axis=1), self.truth, self.classes)

    def _rung(self, state: State) -> _Rung:
        values, truth = np.array([c.values(self.checks) for c in state.candidates], np.uint8), self.truth
        scores = scores_of(padded(values), state.forest).T[: len(truth)]
        calibration = calibrated(scores[: len(self.data.validation)], self.data.validation.y, self.class_weights)
        loss = brier(scores, calibration, truth, self.class_weights)
        if not self.wishes.scores:
            # The lessons are far more than the validation rows, and tell near neighbours apart where those cannot.
            loss = state.regret + _BRIER_WEIGHT * loss
            # Or a budget would be filled with the teacher's noise.
            loss += _SIZE_WEIGHT * math.log1p(state.luts) * bool(self.wishes.max_luts)
        return _Rung(state, calibration, state.luts, self._errors(scores), loss)
