"""One sweep of a forest: each class in turn learns from a sample of the rows that are near its boundary.

The loss is ``-Σ target · sqrt(probability)`` over a softmax of the scores. Unlike cross-entropy it is bounded, so a
small circuit gives up on rows that it cannot get right, and spends its LUTs where they change answers.
"""

from typing import NamedTuple

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.model.classifier.bits import WORD, kernel
from sheffer.model.classifier.forest import Forest, Prices, score_class
from sheffer.model.classifier.gibbs import Sample, Settings, loss_of, scratch_for, visit
from sheffer.model.classifier.truth_tables import Formulas

UNIT = 2.0**16  # a row's whole loss, so that sums of it can be integers
_REACH = 255  # votes, either side of a row's best score
_PANEL_WORDS, _MOST_PANEL_WORDS = 3, 15


class Window(NamedTuple):
    """The rows from ``start`` that the forest is now scored on."""

    values: Array  # [feature, row], of all rows
    targets: Array  # [class, row], of all rows
    start: int
    scores: Array  # [class, row]


class _Softmax(NamedTuple):
    top: Array
    total: Array  # Σ root²
    merit: Array  # Σ target · root
    powers: Array  # the root of the odds, by votes above the top


@kernel
def _roots(window: Window, owner: int, softmax: _Softmax, roots: Array) -> None:
    # Of two classes the first wins a tie, which is worth half a vote.
    lead = np.float32(np.sqrt(softmax.powers[_REACH + 1]) if len(window.scores) == 2 and owner == 0 else 1.0)
    scores, top, powers = window.scores[owner], softmax.top, softmax.powers
    for row in range(len(roots)):
        roots[row] = lead * powers[np.uint32(min(max(scores[row] - top[row], -_REACH), _REACH) + _REACH)]


@kernel
def _softmax(window: Window, slope: float) -> tuple[_Softmax, float, float]:
    """With the mean loss, and its derivative by the slope."""
    classes, count = window.scores.shape
    powers = np.empty(2 * _REACH + 1, np.float32)
    for place in range(len(powers)):
        powers[place] = np.exp(min(max(slope / 2 * (place - _REACH), -12.0), 12.0))
    softmax = _Softmax(window.scores[0].copy(), np.zeros(count), np.zeros(count), powers)
    top, total, merit = softmax.top, softmax.total, softmax.merit
    for owner in range(classes):
        scores = window.scores[owner]
        for row in range(count):
            top[row] = max(top[row], scores[row])
    roots, mean, aimed = np.empty(count, np.float32), np.zeros(count, np.float32), np.zeros(count, np.float32)
    for owner in range(classes):
        _roots(window, owner, softmax, roots)
        scores, targets = window.scores[owner], window.targets[owner, window.start : window.start + count]
        lead = np.float32(0.5 if classes == 2 and owner == 0 else 0.0)
        for row in range(count):
            root, votes = roots[row], np.float32(scores[row] - top[row]) + lead
            total[row] += root * root
            merit[row] += targets[row] * root
            mean[row] += root * root * votes
            aimed[row] += targets[row] * root * votes
    loss = derivative = 0.0
    for row in range(count):
        scale = 1 / np.sqrt(total[row])
        loss += 1 - merit[row] * scale
        derivative -= (aimed[row] - merit[row] * mean[row] * scale * scale) * scale
    return softmax, loss / count, derivative / count


def loss_in(window: Window, slope: float) -> float:
    return _softmax(window, slope)[1]


@kernel
def _panel(values: Array, prices: Prices, random: np.random.Generator) -> tuple[Array, Array]:
    """A few cheap predicates on each feature, as bits by row."""
    features, rows = values.shape
    words = min(max(-(-features // WORD), _PANEL_WORDS), _MOST_PANEL_WORDS)
    order = np.arange(features)
    for place in range(features):
        other = int(random.random() * (place + 1))
        order[place], order[other] = order[other], order[place]
    listed, panel, byte = (
        np.empty(words * WORD, np.int64),
        np.empty((rows, 8 * words), np.uint8),
        np.empty(rows, np.uint8),
    )
    for column in range(8 * words):
        byte.fill(0)
        for bit in range(8):
            place = 8 * column + bit
            feature = listed[place] = order[place * min(features, len(listed)) // len(listed)]
            own, low, high = values[feature], 0, prices.bins[feature] - 1
            if 2 * features <= len(listed):
                a, b = own[int(random.random() * rows)] & 255, own[int(random.random() * rows)] & 255
                low, high = (min(a, b), max(a, b)) if a != b else (max(a - 1, 0), min(a + 1, high))
            least, threshold = np.inf, np.uint8(high)
            for k in range(low + 1, high + 1):
                luts = (0.3 if prices.uses[feature, k] else prices.predicate_luts[feature, k]) + random.random() / 2
                if luts < least:
                    least, threshold = luts, np.uint8(k)
            mark = np.uint8(1 << bit)
            for row in range(rows):
                byte[row] |= mark if own[row] >= threshold else np.uint8(0)
        for row in range(rows):
            panel[row, column] = byte[row]
    return panel.view(np.int64), listed


@kernel
def _sample(
    window: Window,
    roots: Array,
    own: Array,
    rest: Array,
    prices: Prices,
    size: int,
    reach: float,
    random: np.random.Generator,
) -> Sample:
    """About ``size`` rows, each as likely as a change of its odds would matter, and weighted to make up for that."""
    count, up, down = len(roots), np.float32(reach), np.float32(1 / reach)
    chances, total = np.empty(count, np.float32), np.float32(0)
    for row in range(count):
        root, a, b = roots[row], own[row], rest[row]
        now = loss_of(root, a, b)
        chances[row] = abs(loss_of(root * up, a, b) - now) + abs(loss_of(root * down, a, b) - now) + np.float32(2e-3)
        total += chances[row]
    scale = np.float32(min(size / float(total), 25.0))
    rows, reached = np.zeros(count + WORD, np.uint32), int(random.random() * 65536)
    for row in range(count):
        rows[np.uint64(reached >> 16)] = row
        reached += int(min(chances[row] * scale, np.float32(1)) * np.float32(65536))
    taken = reached >> 16
    room = (taken // WORD + 1) * WORD
    kept = np.zeros((3, room), np.float32)
    for place in range(taken):
        row = rows[place]
        weight = UNIT / min(max(chances[row] * scale, 1e-3), 1.0)
        kept[0, place], kept[1, place], kept[2, place] = roots[row], own[row] * weight, rest[row] * weight
    values = np.empty((len(window.values), room), np.uint8)
    for feature in range(len(values)):
        source, to = window.values[feature, window.start :], values[feature]
        for place in range(room):
            to[place] = source[rows[place]]
    panel, listed = _panel(values, prices, random)
    return Sample(values, kept[0], kept[1], kept[2], panel, listed)


@kernel
def sweep(
    window: Window,
    prices: Prices,
    forest: Forest,
    known: Formulas,
    settings: Settings,
    size: int,
    passes: int,
    births: int,
    random: np.random.Generator,
) -> float:
    """Visit each tree ``passes`` times, and some free places. Returns the derivative of the loss by the slope."""
    classes, count = window.scores.shape
    softmax, _, derivative = _softmax(window, 2 * np.log(settings.step))
    total, merit = softmax.total, softmax.merit
    roots, own_roots, rest = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for owner in range(int(classes == 2), classes):
        targets = window.targets[owner, window.start : window.start + count]
        _roots(window, owner, softmax, roots)
        for row in range(count):
            root = roots[row]
            total[row] = max(total[row] - root * root, 1e-11)
            merit[row] -= targets[row] * root
            scale = np.float32(1) / np.sqrt(np.float32(total[row]))
            own_roots[row] = min(root * scale, np.float32(1e4))
            rest[row] = min(max(np.float32(merit[row]) * scale, np.float32(0)), np.float32(1))
        sample = _sample(window, own_roots, targets, rest, prices, size, settings.step**3, random)
        scratch = scratch_for(sample)
        for _ in range(passes):
            tries = births
            for tree in range(len(forest.vote)):
                if forest.vote[tree] == 0 and tries:
                    forest.owner[tree], tries = owner, tries - 1
                elif forest.vote[tree] == 0 or forest.owner[tree] != owner:
                    continue
                visit(sample, prices, forest, tree, known, settings, scratch, random)
        score_class(window.values, window.start, forest, owner, window.scores[owner])
        _roots(window, owner, softmax, roots)
        for row in range(count):
            total[row] += roots[row] * roots[row]
            merit[row] += targets[row] * roots[row]
    return derivative
