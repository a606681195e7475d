"""The inner loop of the classifier search: Gibbs steps on the exact integer model, in Numba.

A tree is three gates over four predicates, which is one LUT4, and votes 1, 2 or 4 for its class. Each step
redraws one predicate, or one gate with the vote and the bias, from all of its choices at once. A choice's
energy is its loss plus its LUTs at the going price.

With the other classes held still, a class's loss is a function of one margin for each row. Margins are
integers, in `FINE` steps to a vote, so that every loss comes from a table.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from sheffer.cells.kinds import Array

BINS = 128  # the values that a feature can take
FINE = 4
REACH = 160  # margins are clipped to this, either side of zero
VOTES = (1, 2, 4)
# A gate is its truth table, with bit a + 2b for inputs a and b. These ten depend on both.
GATES = (0b1000, 0b0100, 0b0010, 0b0001, 0b1110, 0b1101, 0b1011, 0b0111, 0b0110, 0b1001)
_AND, _XOR = 0b1000, 0b0110
_MOST = 4  # the largest vote, and the furthest that one step moves the bias
_OFFSETS = 3 * _MOST + 1
_PAD = 3 * _MOST * FINE
LOSS_ENTRIES = 2 * (REACH + _PAD) + 1


class Features(NamedTuple):
    """What predicates can test. Predicate (f, k) is ``values[f] >= k``, so k = 0 is always true."""

    values: Array  # [feature, row], uint8
    bins: Array  # [feature]: how many values it takes
    luts: Array  # [feature]: paid once if any predicate tests it
    predicate_luts: Array  # [feature, k]: paid once if any tree uses it
    uses: Array  # [feature, k]
    feature_uses: Array  # [feature]


class Forest(NamedTuple):
    """The trees. One with no vote is a free place."""

    feature: Array  # [tree, 4]
    threshold: Array  # [tree, 4]
    gates: Array  # [tree, 3]: left, right, top
    vote: Array  # [tree]
    owner: Array  # [tree]: the score that it adds to
    bias: Array  # [score]


class Goal(NamedTuple):
    """A row's loss is ``weight · losses[0, m] + target · losses[1, m]``, with zero margin m in the middle."""

    margins: Array  # these follow the search's changes
    weights: Array
    targets: Array
    losses: Array


class Settings(NamedTuple):
    price: float  # loss per LUT
    temperature: float
    vote_luts: float
    births: int  # free places tried for each class
    width: int  # features looked at in one step


@njit(cache=True, inline="always")
def _truth(left: int, right: int, top: int) -> int:
    table = 0
    for pattern in range(16):
        halves = (left >> (pattern & 3) & 1) + 2 * (right >> (pattern >> 2) & 1)
        table |= (top >> halves & 1) << pattern
    return table


@njit(cache=True, inline="always")
def inverted(gate: int, which: int) -> int:
    """The gate with its first or second input inverted."""
    return (gate >> 2 | gate << 2) & 15 if which else (gate >> 1 & 5) | (gate & 5) << 1


@njit(cache=True, nogil=True)
def _draw(energies: Array, temperature: float, random: np.random.Generator) -> int:
    best = energies.min()
    chosen, total = 0, 0.0
    for choice in range(len(energies)):
        if energies[choice] <= best + 10 * temperature:
            weight = np.exp((best - energies[choice]) / temperature)
            total += weight
            if random.random() * total <= weight:
                chosen = choice
    return chosen


@njit(cache=True, nogil=True)
def _count_use(features: Features, feature: int, threshold: int, change: int) -> float:
    """Change a predicate's count of uses, and return the LUTs that this adds."""
    if threshold == 0:
        return 0.0
    luts = 0.0
    features.uses[feature, threshold] += change
    features.feature_uses[feature] += change
    if features.uses[feature, threshold] == max(change, 0):
        luts += change * features.predicate_luts[feature, threshold]
    if features.feature_uses[feature] == max(change, 0):
        luts += change * features.luts[feature]
    return luts


@njit(cache=True, inline="always")
def _tree_luts(predicates: int, vote_luts: float) -> float:
    return (vote_luts if predicates else 0.0) + (1.0 if predicates > 1 else 0.0)


@njit(cache=True, nogil=True)
def _set_pattern_bit(pattern: Array, values: Array, threshold: int, slot: int) -> None:
    bit, least = np.uint8(1 << slot), np.uint8(threshold)
    for row in range(len(pattern)):
        pattern[row] = (pattern[row] | bit) if values[row] >= least else (pattern[row] & ~bit)


@njit(cache=True, nogil=True)
def read_pattern(features: Features, forest: Forest, tree: int, pattern: Array) -> None:
    for slot in range(4):
        _set_pattern_bit(pattern, features.values[forest.feature[tree, slot]], forest.threshold[tree, slot], slot)
    pattern &= np.uint8(15)


@njit(cache=True, nogil=True)
def add_votes(totals: Array, pattern: Array, gates: Array, vote: int, bias: int) -> None:
    truth, on, off = np.int32(_truth(gates[0], gates[1], gates[2])), np.int32(vote + bias), np.int32(bias)
    for row in range(len(totals)):
        totals[row] += on if truth >> np.int32(pattern[row]) & np.int32(1) else off


@njit(cache=True, nogil=True)
def scores_of(features: Features, forest: Forest, owner: int) -> Array:
    """One class's score on every row."""
    scores = np.full(features.values.shape[1], forest.bias[owner], np.int32)
    pattern = np.zeros(features.values.shape[1], np.uint8)
    for tree in np.flatnonzero((forest.vote > 0) & (forest.owner == owner)):
        read_pattern(features, forest, tree, pattern)
        add_votes(scores, pattern, forest.gates[tree], forest.vote[tree], 0)
    return scores


@njit(cache=True, nogil=True)
def recount(features: Features, forest: Forest, vote_luts: float) -> float:
    """Count the uses of every predicate afresh, and return the forest's LUTs."""
    features.uses[:] = 0
    features.feature_uses[:] = 0
    luts = 0.0
    for tree in np.flatnonzero(forest.vote):
        luts += _tree_luts(np.count_nonzero(forest.threshold[tree]), vote_luts)
        for slot in range(4):
            luts += _count_use(features, forest.feature[tree, slot], forest.threshold[tree, slot], 1)
    return luts


@njit(cache=True, nogil=True)
def _histograms(values: Array, chosen: Array, rows: Array, gains: Array, totals: Array) -> None:
    """Four features in each pass, which share the loads of the row and its gain."""
    totals[:] = 0
    for first in range(0, len(chosen), 4):
        a, b, c, d = (
            values[chosen[first]],
            values[chosen[first + 1]],
            values[chosen[first + 2]],
            values[chosen[first + 3]],
        )
        in_a, in_b, in_c, in_d = totals[first], totals[first + 1], totals[first + 2], totals[first + 3]
        for place in range(len(rows)):
            row, gain = rows[place], gains[place]
            in_a[a[row]] += gain
            in_b[b[row]] += gain
            in_c[c[row]] += gain
            in_d[d[row]] += gain


class _Scratch(NamedTuple):
    pattern: Array
    changes: Array
    rows: Array
    gains: Array
    totals: Array
    energies: Array
    tally: Array


@njit(cache=True, nogil=True)
def _draw_predicate(
    features: Features,
    forest: Forest,
    tree: int,
    slot: int,
    settings: Settings,
    scratch: _Scratch,
    random: np.random.Generator,
) -> None:
    """``scratch.changes`` holds each row's change of loss if the tree fires."""
    gates, pattern = forest.gates[tree], scratch.pattern
    truth = _truth(gates[0], gates[1], gates[2])
    effect = np.empty(16, np.float32)
    for code in range(16):
        effect[code] = (truth >> (code | 1 << slot) & 1) - (truth >> (code & ~(1 << slot)) & 1)
    count = 0
    for row in range(len(pattern)):
        gain = effect[pattern[row]] * scratch.changes[row]
        scratch.rows[np.uint32(count)], scratch.gains[np.uint32(count)] = row, gain
        count += abs(gain) > 2e-3

    old_feature, old_threshold = forest.feature[tree, slot], forest.threshold[tree, slot]
    _count_use(features, old_feature, old_threshold, -1)
    forest.threshold[tree, slot] = 0
    others = np.count_nonzero(forest.threshold[tree])
    joining = _tree_luts(others + 1, settings.vote_luts) - _tree_luts(others, settings.vote_luts)
    chosen = _choose_features(features, old_feature, settings.width, random)
    _histograms(features.values, chosen, scratch.rows[:count], scratch.gains[:count], scratch.totals)

    # Choice (place, k, inverted), where k = 0 makes the predicate a constant.
    energies = scratch.energies
    energies[:] = np.inf
    everything = scratch.totals[0].sum()
    energies[0], energies[1] = everything, 0.0
    for place, feature in enumerate(chosen):
        shared = joining + (features.luts[feature] if features.feature_uses[feature] == 0 else 0.0)
        above = 0.0
        for k in range(features.bins[feature] - 1, 0, -1):
            above += scratch.totals[place, k]
            luts = shared + (features.predicate_luts[feature, k] if features.uses[feature, k] == 0 else 0.0)
            energies[2 * (place * BINS + k)] = above + settings.price * luts
            energies[2 * (place * BINS + k) + 1] = everything - above + settings.price * luts
    choice = _draw(energies, settings.temperature, random)

    feature, threshold = chosen[choice // 2 // BINS], choice // 2 % BINS
    forest.feature[tree, slot], forest.threshold[tree, slot] = feature, threshold
    _count_use(features, feature, threshold, 1)
    if choice % 2:
        gates[slot // 2] = inverted(gates[slot // 2], slot % 2)
    if (feature, threshold) != (old_feature, old_threshold):
        _set_pattern_bit(pattern, features.values[feature], threshold, slot)


@njit(cache=True, nogil=True)
def _choose_features(features: Features, present: int, width: int, random: np.random.Generator) -> Array:
    """The present feature and others at random, which lean to those that are in use."""
    keys = random.random(len(features.bins))
    for feature in range(len(keys)):
        keys[feature] *= 0.5 if features.feature_uses[feature] else 1.0
    keys[present] = -1.0
    order = np.argsort(keys) if len(keys) < 8 * width else np.argpartition(keys, width)
    return order[np.arange(width) % len(order)]


@njit(cache=True, nogil=True)
def _draw_gates(
    features: Features,
    forest: Forest,
    tree: int,
    goal: Goal,
    settings: Settings,
    scratch: _Scratch,
    random: np.random.Generator,
) -> int:
    """Redraw each gate with the vote, or free the tree. Returns the change of the bias."""
    margins, weights, targets, losses = goal
    tally = scratch.tally  # [pattern, margin, (weights, targets)]
    tally[:] = 0
    for row in range(len(margins)):
        column = np.uint32(min(max(margins[row], -REACH), REACH) + REACH)
        tally[scratch.pattern[row], column, 0] += weights[row]
        tally[scratch.pattern[row], column, 1] += targets[row]
    by_pattern = np.zeros((16, _OFFSETS))
    for code in range(16):
        for margin in range(2 * REACH + 1):
            if tally[code, margin, 0]:
                for offset in range(_OFFSETS):
                    place = margin + _PAD + (offset - _MOST) * FINE
                    by_pattern[code, offset] += (
                        tally[code, margin, 0] * losses[0, place] + tally[code, margin, 1] * losses[1, place]
                    )
    everything = by_pattern.sum(axis=0)

    gates, shifts = forest.gates[tree], 2 * _MOST + 1
    energies = np.empty((len(GATES), len(VOTES), shifts))
    fired = np.empty(_OFFSETS)
    shift, energy = 0, 0.0
    for which in range(3):
        for option in range(len(GATES)):
            gates[which] = GATES[option]
            truth = _truth(gates[0], gates[1], gates[2])
            fired[:] = 0
            for code in range(16):
                if truth >> code & 1:
                    fired += by_pattern[code]
            for size in range(len(VOTES)):
                for at in range(shifts):
                    energies[option, size, at] = everything[at] - fired[at] + fired[at + VOTES[size]]
        choice = _draw(energies.ravel(), settings.temperature, random)
        gates[which], forest.vote[tree] = (
            GATES[choice // shifts // len(VOTES)],
            VOTES[choice // shifts % len(VOTES)],
        )
        shift, energy = choice % shifts - _MOST, energies.ravel()[choice]

    luts = _tree_luts(np.count_nonzero(forest.threshold[tree]), settings.vote_luts)
    for slot in range(4):
        luts -= _count_use(features, forest.feature[tree, slot], forest.threshold[tree, slot], -1)
    if everything.min() <= energy + settings.price * luts + 1e-6:
        forest.vote[tree] = 0
        return everything.argmin() - _MOST
    for slot in range(4):
        _count_use(features, forest.feature[tree, slot], forest.threshold[tree, slot], 1)
    return shift


@njit(cache=True, nogil=True)
def _conceive(features: Features, forest: Forest, tree: int, random: np.random.Generator) -> int:
    """Start a tree in a free place, and return how far to lower the bias to make room for its vote."""
    gates, kind = forest.gates[tree], int(random.random() * 3)
    forest.threshold[tree] = 0
    if kind < 2:
        # A constant, true or false, that each predicate can change.
        forest.vote[tree] = VOTES[int(random.random() * 2)]
        gates[0], gates[1], gates[2] = _AND, _AND, 15 - _AND if kind else _AND
        return 0 if kind else forest.vote[tree]
    # No part of a parity shows by itself, so guess all of its predicates but one.
    gates[:], forest.vote[tree] = _XOR, 2
    for slot in range(1, 2 + int(random.random() * 3)):
        feature = int(random.random() ** 2 * len(features.bins))  # leans to the plain columns, which come first
        threshold = max(features.values[feature, int(random.random() * features.values.shape[1])], 1)
        forest.feature[tree, slot], forest.threshold[tree, slot] = feature, threshold
        _count_use(features, feature, threshold, 1)
    return 1


@njit(cache=True, nogil=True)
def _visit(
    features: Features,
    forest: Forest,
    tree: int,
    goal: Goal,
    settings: Settings,
    scratch: _Scratch,
    random: np.random.Generator,
) -> None:
    margins, weights, targets, losses = goal
    gates, owner = forest.gates[tree], forest.owner[tree]
    newborn = forest.vote[tree] == 0
    lowered = _conceive(features, forest, tree, random) if newborn else 0
    forest.bias[owner] -= lowered
    read_pattern(features, forest, tree, scratch.pattern)
    add_votes(margins, scratch.pattern, gates, 0 if newborn else -FINE * forest.vote[tree], -FINE * lowered)

    step = FINE * forest.vote[tree]
    rises = losses[:, step:] - losses[:, :-step]
    for row in range(len(margins)):
        place = np.uint32(min(max(margins[row], -REACH), REACH) + REACH + _PAD)
        scratch.changes[row] = weights[row] * rises[0, place] + targets[row] * rises[1, place]
    # A newborn's predicates come cheap, because the first seldom pays for a vote without the others.
    offer = Settings(settings.price / 3, *settings[1:]) if newborn else settings
    for slot in range(4):
        _draw_predicate(features, forest, tree, slot, offer, scratch, random)
    shift = _draw_gates(features, forest, tree, goal, settings, scratch, random)
    forest.bias[owner] += shift
    add_votes(margins, scratch.pattern, gates, FINE * forest.vote[tree], FINE * shift)


@njit(cache=True, nogil=True)
def sweep_class(
    features: Features,
    forest: Forest,
    owner: int,
    goal: Goal,
    settings: Settings,
    random: np.random.Generator,
) -> None:
    """Visit each tree of one class, and some free places."""
    rows = len(goal.margins)
    scratch = _Scratch(
        np.zeros(rows, np.uint8),
        np.empty(rows, np.float32),
        np.empty(rows + 1, np.uint32),
        np.empty(rows + 1, np.float32),
        np.empty((settings.width, BINS), np.float32),
        np.empty(2 * settings.width * BINS, np.float32),
        np.empty((16, 2 * REACH + 1, 2), np.float32),
    )
    for tree in np.flatnonzero((forest.vote > 0) & (forest.owner == owner)):
        _visit(features, forest, tree, goal, settings, scratch, random)
    for tree in np.flatnonzero(forest.vote == 0)[: settings.births]:
        forest.owner[tree] = owner
        _visit(features, forest, tree, goal, settings, scratch, random)


@njit(cache=True, nogil=True)
def tally(margins: Array, targets: Array) -> Array:
    """What to multiply a table of losses by, to get the loss of those rows."""
    tallies = np.zeros((2, LOSS_ENTRIES))
    for row in range(len(margins)):
        place = min(max(margins[row], -REACH), REACH) + REACH + _PAD
        tallies[0, place] += 1
        tallies[1, place] += targets[row]
    return tallies


@njit(cache=True, nogil=True)
def thinned(
    features: Features,
    margins: Array,
    targets: Array,
    losses: Array,
    slope: float,
    random: np.random.Generator,
) -> tuple[Features, Goal]:
    """A weighted sample of the rows. It keeps all that are of the class or near it, and few that are far."""
    nearness = np.minimum(np.exp(slope / FINE * np.arange(-REACH, 1) + 4.0), 1.0)
    rows, weights = np.empty(len(margins), np.uint32), np.empty(len(margins), np.float32)
    count, credit = 0, random.random()
    for row in range(len(margins)):
        chance = min(nearness[min(max(margins[row], -REACH), 0) + REACH] + 20 * targets[row] + 0.06, 1.0)
        credit += chance
        if credit >= 1:
            rows[count], weights[count] = row, 1 / chance
            count, credit = count + 1, credit - 1
    rows, weights = rows[:count], weights[:count]
    values = np.empty((len(features.values), count), np.uint8)
    for feature in range(len(values)):
        for place in range(count):
            values[feature, place] = features.values[feature, rows[place]]
    return Features(values, *features[1:]), Goal(margins[rows], weights, targets[rows] * weights, losses)
