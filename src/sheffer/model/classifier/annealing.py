"""Annealing a forest of predicate trees at a budget of LUTs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sheffer.model.classifier.bits import WORD
from sheffer.model.classifier.features import Candidate
from sheffer.model.classifier.forest import BINS, Forest, Prices, recount, scores_of
from sheffer.model.classifier.gibbs import NOISE, Settings
from sheffer.model.classifier.lessons import Lessons
from sheffer.model.classifier.sweeping import UNIT, Window, loss_in, sweep
from sheffer.model.classifier.truth_tables import formulas
from sheffer.threads import is_stopping

_HOT, _COLD = 0.7, 0.07  # temperatures, in LUTs
_FEWEST_VISITS = 8  # to the trees of a class, for each sample that is drawn
_SPARE_PAIRS = 16  # on offer at any time, beside those in use
_SWEEPS_A_WINDOW = 6
_LEAST_PRICE = 0.3  # in rows of the lessons, for a LUT: any lower, and the forest would fit their noise
_JUDGED_ROWS = 1000 * WORD
_RETURN = 0.45  # regret falls about as this power of the LUTs
_SHARPER = 3.0  # times the slope, which brings the loss near to a count of wrong answers
_OVERTIME = 100  # sweeps, for a forest that is still over its budget


@dataclass(frozen=True)
class State:
    """A forest, the candidates that its feature numbers mean, and where its annealing stood."""

    forest: Forest
    candidates: tuple[Candidate, ...]
    slope: float = 1.0
    """Logits per vote."""
    price: float = 0.01
    """Mean loss per LUT."""
    luts: float = 0.0
    deep: bool = True
    """A fabric spends an instruction on each step of a deep tree, but only two on a tree of four predicates."""
    regret: float = 1.0
    """How much less likely its answers are than the best ones, by the lessons."""

    @property
    def merit(self) -> float:
        """Lower is better. It compares forests of about one size."""
        return (self.regret + 1e-5) * max(self.luts, 1) ** _RETURN


@dataclass(frozen=True)
class Effort:
    """``rows`` are scored in each sweep, and ``sample`` of them teach each class. Both grow as the forest cools."""

    rows: int
    sample: int
    sweep_ns: float
    """A model of one sweep's time. Effort is never measured by the clock, so that a seed fixes the result."""

    @classmethod
    def at(cls, budget: float, lessons: Lessons) -> Effort:
        classes, features = lessons.scored, len(lessons.singles) + _SPARE_PAIRS
        rows = min(int(2500 * math.sqrt(budget) * max(features / 100, 1) ** 0.4), lessons.targets.shape[1])
        sample = min(int(600 * math.sqrt(budget / classes) * max(features / 100, 1) ** 0.2), rows // 4) + 500
        visits = max(budget / 6, _FEWEST_VISITS * classes) + 3 * classes
        per_row = classes * 14 + budget * 0.035 + classes * features * 0.02
        return cls(
            rows,
            sample,
            1.2 * rows * per_row + 1.7 * sample * (12 * visits + classes * (features + 30) * 0.6) + 3e4 * visits + 4e5,
        )


def anneal(lessons: Lessons, start: State, budget: float, sweeps: int, heat: float, seed: int) -> State:
    """The best forest within the budget. ``heat`` is the share of the full schedule to go back."""
    chain, effort = _Chain(lessons, start, budget, np.random.default_rng(seed)), Effort.at(budget, lessons)
    best, least, final = None, np.inf, int(0.8 * sweeps)
    for number in range(sweeps + _OVERTIME):
        if is_stopping() or (number >= sweeps and best):
            break
        if number == final or (number < final and number % _SWEEPS_A_WINDOW == 0):
            chain.look_at(effort.rows * (3 if number == final else 1))
        done = min(number / (0.9 * sweeps), 1)
        temperature = _COLD * (_HOT / _COLD) ** (heat * (1 - done))
        chain.sweep(temperature, int(effort.sample * 3**done**2 * (2 if done == 1 else 1)))
        luts = recount(chain.prices, chain.forest)
        if luts <= budget and number >= final and (loss := loss_in(chain.window, chain.slope)) < least:
            best, least = chain.state(luts), loss
        # The price of a LUT moves until the forest just fills the budget.
        excess = np.clip(np.log(max(luts, 1) / budget) + (0.1 if number >= sweeps else 0.01), -0.5, 0.5)
        chain.price = max(
            chain.price * np.exp(min(0.4 + 30 / sweeps, 1.2) * excess), _LEAST_PRICE / lessons.targets.shape[1]
        )
    empty = State(Forest.empty(len(lessons.targets)), start.candidates, price=chain.price, deep=start.deep)
    return judged(lessons, best or empty)


def sharpened(lessons: Lessons, start: State, budget: float, sweeps: int, seed: int) -> State:
    """The forest, moved from good probabilities towards right answers. With few votes, those are not the same."""
    chain, effort = _Chain(lessons, start, start.luts + 1, np.random.default_rng(seed)), Effort.at(budget, lessons)
    chain.look_at(3 * effort.rows)
    best = start
    for number in reversed(range(sweeps)):
        if is_stopping():
            break
        chain.slope = _SHARPER * start.slope
        chain.sweep(_COLD, 6 * effort.sample)
        if (luts := recount(chain.prices, chain.forest)) <= budget and number % 2 == 0:
            best = min(best, judged(lessons, chain.state(luts)), key=lambda state: state.merit)
    return best


def judged(lessons: Lessons, state: State) -> State:
    forest, singles = state.forest, len(lessons.singles)
    targets = lessons.targets[:, :_JUDGED_ROWS]
    values = np.zeros((len(state.candidates), targets.shape[1]), np.uint8)
    for place in np.unique(forest.feature[forest.threshold > 0]):
        own = lessons.values[place] if place < singles else lessons.pairs.values(state.candidates[place])
        values[place] = own[:_JUDGED_ROWS]
    answers = scores_of(values, forest).argmax(axis=0)
    return replace(state, regret=float((targets.max(axis=0) - targets[answers, np.arange(len(answers))]).mean()))


class _Chain:
    def __init__(self, lessons: Lessons, start: State, budget: float, random: np.random.Generator) -> None:
        self.lessons, self.random, self.deep = lessons, random, start.deep
        self.slope, self.price = start.slope, start.price * (max(start.luts, 4) / budget) ** 1.5
        self.forest = start.forest.with_room(max(int(budget / 3) - len(start.forest.vote), 0) + 8)
        singles = len(lessons.singles)
        count = max(singles + (_SPARE_PAIRS + int(budget / 60)) * lessons.pairs.exist, len(start.candidates))
        self.candidates = [
            *start.candidates,
            *(lessons.pairs.draw(random) for _ in range(count - len(start.candidates))),
        ]
        self.values = np.pad(lessons.values, [(0, count - singles), (0, 0)]) if count > singles else lessons.values
        uses = np.zeros((count, BINS), np.int32)
        self.prices = Prices(np.zeros(count, int), np.zeros(count), np.zeros((count, BINS)), uses, uses[:, 0].copy())
        for place, candidate in enumerate(self.candidates):
            self._offer(place, candidate)
        recount(self.prices, self.forest)
        self.noise = -random.gumbel(size=NOISE + len(formulas().simple) + 4 * BINS).astype(np.float32)

    def _offer(self, place: int, candidate: Candidate) -> None:
        self.candidates[place] = candidate
        if place >= len(self.lessons.singles):
            self.values[place] = self.lessons.pairs.values(candidate)
        self.prices.bins[place], self.prices.luts[place] = len(candidate.thresholds), candidate.luts
        self.prices.predicate_luts[place, : len(candidate.thresholds)] = candidate.predicate_luts

    def state(self, luts: float) -> State:
        return State(self.forest.with_room(0), tuple(self.candidates), self.slope, self.price, luts, self.deep)

    def look_at(self, rows: int) -> None:
        total = self.values.shape[1]
        count = min(rows, total) // WORD * WORD
        start = int(self.random.integers(total - count + 1))
        self.window = Window(
            self.values, self.lessons.targets, start, scores_of(self.values, self.forest, start, count)
        )

    def _revive(self) -> None:
        """A class with no trees sinks to where no vote could lift it, so bring it back within one."""
        forest, scores = self.forest, self.window.scores
        if self.lessons.scored > 1:
            for owner in np.flatnonzero(np.bincount(forest.owner, forest.vote, len(scores)) == 0):
                scores[owner] = forest.bias[owner] = max(
                    forest.bias[owner], int(np.median(scores[:, :512].max(axis=0))) - 3
                )

    def sweep(self, temperature: float, sample: int) -> None:
        """Visit every tree, refit the slope, and offer some other pairs. The temperature is in LUTs."""
        trees = np.count_nonzero(self.forest.vote) / self.lessons.scored
        price = self.price * self.window.scores.shape[1] * UNIT
        settings = Settings(price, price * temperature, math.exp(self.slope / 2), self.deep, self.noise)
        self._revive()
        births = int(1.5 + trees / 10)
        passes = max(int(_FEWEST_VISITS / (trees + births)), 1)
        derivative = sweep(
            self.window, self.prices, self.forest, formulas(), settings, sample, passes, births, self.random
        )
        # Many trees do better with fine votes, and few with coarse ones, whose scores take fewer bits.
        steepest = float(np.clip(3.5 / math.sqrt(trees + 1), 0.6, 2.5))
        self.slope = min(self.slope * 1.03 ** -np.sign(derivative), steepest)
        unused = np.flatnonzero(self.prices.feature_uses[len(self.lessons.singles) :] == 0)
        for place in self.random.permutation(unused)[: 2 + self.lessons.scored // 2]:
            self._offer(len(self.lessons.singles) + place, self.lessons.pairs.draw(self.random))
