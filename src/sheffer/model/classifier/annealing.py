"""Annealing a forest of predicate trees at a budget of LUTs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from sheffer.cells.cost import LUTS_PER_VOTE
from sheffer.cells.kinds import Array
from sheffer.model.classifier import gibbs
from sheffer.model.classifier.features import Candidate, Pairs
from sheffer.model.classifier.gibbs import BINS, FINE, Features, Forest, Goal, Settings
from sheffer.model.classifier.pruning import prune

_SPARE_PAIRS = 24  # on offer at any time, beside those in use
_FRESH_PAIRS = 6  # replaced after each sweep
_WIDTH = 12
_HOT, _COLD = 1.5, 0.15  # temperatures, as multiples of the price of a LUT
_STEEPEST = 2.0  # logits per vote
_MARGINS = (np.arange(gibbs.LOSS_ENTRIES) - gibbs.LOSS_ENTRIES // 2) / FINE


@dataclass(frozen=True)
class Lessons:
    """What the search learns from. ``targets`` has a row of probabilities for each class that is scored."""

    codes: Array
    targets: Array
    singles: Sequence[Candidate]
    single_values: Array
    pairs: Pairs


@dataclass(frozen=True)
class State:
    """A forest, the candidates that its feature numbers mean, and where its annealing stood."""

    forest: Forest
    candidates: tuple[Candidate, ...]
    slope: float
    """Logits per vote."""
    price: float
    luts: float


def _loss_table(slope: float) -> Array:
    """Cross-entropy."""
    return np.array([np.logaddexp(0, slope * _MARGINS), -slope * _MARGINS], np.float32)


def anneal(lessons: Lessons, start: State, budget: float, sweeps: int, heat: float, seed: int, stop: Event) -> State:
    """The forest of least loss within the budget. ``heat`` is the share of the full schedule to go back."""
    chain = _Chain(lessons, start, budget, np.random.default_rng(seed))
    best, least = None, np.inf
    for sweep in range(sweeps + 200):
        if stop.is_set() or (sweep >= sweeps and best):
            break
        loss = chain.sweep(_COLD * (_HOT / _COLD) ** (heat * max(1 - sweep / (0.95 * sweeps), 0)))
        luts = gibbs.recount(chain.features, chain.forest, LUTS_PER_VOTE)
        if luts <= budget and loss < least and sweep >= 0.7 * sweeps:
            forest = Forest(*(array.copy() for array in chain.forest))
            best, least = State(forest, tuple(chain.candidates), chain.slope, chain.price, luts), loss
        # The price of a LUT moves until the forest just fills the budget, but never so low as to fit noise.
        excess = np.clip(np.log(max(luts, 1) / budget) + (0.1 if sweep >= sweeps else 0.005), -0.7, 0.7)
        chain.price = max(chain.price * np.exp(0.4 * excess), 0.02)
    return best or replace(start, forest=start.forest._replace(vote=start.forest.vote * 0), luts=0)


def pruned(lessons: Lessons, state: State) -> State:
    """The forest without the parts that do not improve its answers."""
    chain = _Chain(lessons, state, max(state.luts, 1), np.random.default_rng(0))
    prune(chain.features, chain.forest, lessons.targets)
    return replace(state, forest=chain.forest, luts=gibbs.recount(chain.features, chain.forest, LUTS_PER_VOTE))


class _Chain:
    def __init__(self, lessons: Lessons, start: State, budget: float, random: np.random.Generator) -> None:
        self.lessons, self.random = lessons, random
        self.slope, self.price = start.slope, start.price * (max(start.luts, 4) / budget) ** 1.5
        room = max(int(budget / 4) + 4 * len(lessons.targets) - len(start.forest.vote), 0)
        grown = [np.pad(array, [(0, room)] + [(0, 0)] * (array.ndim - 1)) for array in start.forest[:-1]]
        self.forest = Forest._make([*grown, start.forest.bias.copy()])

        singles = len(lessons.singles)
        count = max(singles + (_SPARE_PAIRS + int(budget / 20)) * lessons.pairs.exist, len(start.candidates))
        self.candidates = [
            *start.candidates,
            *(lessons.pairs.draw(random) for _ in range(count - len(start.candidates))),
        ]
        values = np.empty((count, len(lessons.codes)), np.uint8)
        values[:singles] = lessons.single_values
        uses = np.zeros((count, BINS), np.int32)
        self.features = Features(
            values, np.zeros(count, int), np.zeros(count), np.zeros((count, BINS)), uses, uses[:, 0].copy()
        )
        for place, candidate in enumerate(self.candidates):
            self._offer(place, candidate)
        gibbs.recount(self.features, self.forest, LUTS_PER_VOTE)
        self.scores = np.array([gibbs.scores_of(self.features, self.forest, k) for k in range(len(lessons.targets))])

    def _offer(self, place: int, candidate: Candidate) -> None:
        self.candidates[place] = candidate
        if place >= len(self.lessons.singles):
            self.features.values[place] = candidate.values(self.lessons.codes)
        self.features.bins[place], self.features.luts[place] = len(candidate.thresholds), candidate.luts
        self.features.predicate_luts[place, : len(candidate.thresholds)] = candidate.predicate_luts

    def sweep(self, temperature: float) -> float:
        """Visit every tree once, refit the slope, and return the loss."""
        settings = Settings(
            self.price, self.price * temperature, LUTS_PER_VOTE, 3 if len(self.scores) == 1 else 2, _WIDTH
        )
        losses = _loss_table(self.slope)
        if len(self.scores) == 1:
            margins = FINE * self.scores[0] - FINE // 2  # a tie goes to the other class
            goal = Goal(margins, np.ones(len(margins), np.float32), self.lessons.targets[0], losses)
            gibbs.sweep_class(self.features, self.forest, 0, goal, settings, self.random)
            self.scores[0] = (margins + FINE // 2) // FINE
            tallies = gibbs.tally(margins, goal.targets)
        else:
            tallies = self._sweep_classes(losses, settings)
        slopes = [self.slope / 1.03, self.slope, min(self.slope * 1.03, _STEEPEST)]
        loss, self.slope = min((float((_loss_table(slope) * tallies).sum()), slope) for slope in slopes)

        unused = np.flatnonzero(self.features.feature_uses[len(self.lessons.singles) :] == 0)
        for place in self.random.permutation(unused)[: _FRESH_PAIRS + len(self.scores)]:
            self._offer(len(self.lessons.singles) + place, self.lessons.pairs.draw(self.random))
        return loss

    def _sweep_classes(self, losses: Array, settings: Settings) -> Array:
        """Each class against the softmax of the rest, on a sample that thins out the rows that are easy for it."""
        tallies = np.zeros((2, gibbs.LOSS_ENTRIES))
        odds = np.exp(self.slope * (self.scores - self.scores.max(axis=0)), dtype=np.float64)
        top, total = self.scores.max(axis=0), odds.sum(axis=0)
        for owner, targets in enumerate(self.lessons.targets):
            others = np.maximum(total - odds[owner], 1e-12)
            rivals = np.round(FINE * (top + np.log(others) / self.slope)).astype(np.int32)
            margins = FINE * self.scores[owner] - rivals
            features, goal = gibbs.thinned(self.features, margins, targets, losses, self.slope, self.random)
            gibbs.sweep_class(features, self.forest, owner, goal, settings, self.random)
            self.scores[owner] = gibbs.scores_of(self.features, self.forest, owner)
            odds[owner] = np.exp(self.slope * (self.scores[owner] - top))
            total = others + odds[owner]
            tallies += gibbs.tally(FINE * self.scores[owner] - rivals, targets)
        return tallies
