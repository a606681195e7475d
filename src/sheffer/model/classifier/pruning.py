"""Removing the trees and predicates that only make a forest more confident, and never change its answer."""

import numpy as np
from numba import njit

from sheffer.cells.kinds import Array
from sheffer.model.classifier.gibbs import Features, Forest, add_votes, inverted, read_pattern, scores_of

_NEGLIGIBLE = 1e-5  # of the rows


def prune(features: Features, forest: Forest, targets: Array) -> None:
    """Remove each part without which the forest agrees with the targets just as often."""
    scores = np.array([scores_of(features, forest, owner) for owner in range(len(targets))])
    if len(targets) == 1:
        scores, targets = np.vstack([scores * 0, scores]), np.vstack([1 - targets, targets])
    rows = np.arange(scores.shape[1])
    for owner in range(len(forest.bias)):
        own = owner + len(scores) - len(forest.bias)
        scores[own] = np.iinfo(np.int32).min
        rivals = scores.argmax(axis=0)
        to_win = scores[rivals, rows] + (rivals < own)
        gains = targets[own] - targets[rivals, rows]
        scores[own] = _prune_class(features, forest, owner, to_win, gains, _NEGLIGIBLE * len(rows))


@njit(cache=True, nogil=True)
def _worth(scores: Array, to_win: Array, gains: Array, shift: int) -> float:
    total = 0.0
    for row in range(len(scores)):
        total += gains[row] * (scores[row] + shift >= to_win[row])
    return total


@njit(cache=True, nogil=True)
def _prune_class(features: Features, forest: Forest, owner: int, to_win: Array, gains: Array, slack: float) -> Array:
    scores = scores_of(features, forest, owner)
    enough = _worth(scores, to_win, gains, 0) - slack
    pattern = np.zeros(len(scores), np.uint8)
    for tree in np.flatnonzero((forest.vote > 0) & (forest.owner == owner)):
        gates, vote = forest.gates[tree], forest.vote[tree]
        read_pattern(features, forest, tree, pattern)
        add_votes(scores, pattern, gates, -vote, 0)
        worths = np.array([_worth(scores, to_win, gains, shift) for shift in range(vote + 1)])
        if worths.max() >= enough:
            forest.vote[tree] = 0
            forest.bias[owner] += worths.argmax()
            scores += np.int32(worths.argmax())
            continue
        for slot in np.flatnonzero(forest.threshold[tree]):
            for _ in range(2):  # as a true constant, then as a false one
                tried = scores.copy()
                add_votes(tried, pattern | np.uint8(1 << slot), gates, vote, 0)
                if _worth(tried, to_win, gains, 0) >= enough:
                    forest.threshold[tree, slot] = 0
                    pattern |= np.uint8(1 << slot)
                    break
                gates[slot // 2] = inverted(gates[slot // 2], slot % 2)
        add_votes(scores, pattern, gates, vote, 0)
    return scores
