"""A forest of predicate trees as arrays: what it computes, and what it costs.

A tree's root is one LUT4 over four branches, and each branch is one LUT4 over four predicates. A LUT with one input
is a wire. The tree gives its class a vote of 1, 2 or 4, which is one bit for the counters.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from sheffer.cells.cost import voting_luts
from sheffer.cells.kinds import Array
from sheffer.model.classifier.bits import WORD, add_where, at_least, kernel, look_up
from sheffer.model.classifier.truth_tables import TRUE, given

BINS = 128  # the values that a feature can take
VOTES = (1, 2, 4)
ROOT = 4
LEAVES = 16
# LUT k of a tree reads planes 4k to 4k + 3, and writes plane LEAVES + k.
FIRES = LEAVES + ROOT
# By inputs. A LUT is paid for in steps, so that the search can start one, and leaves no idle input on it.
LUT_COSTS = (0.0, 0.0, 0.7, 0.87, 1.04)
_VOTE_PRICE = 3.0  # its LUTs in the counters, and nearly as much again for the delay that it adds
_BLOCK_WORDS = 128


class Prices(NamedTuple):
    """What predicates cost. Predicate (f, k) is ``values[f] >= k``."""

    bins: Array  # [feature]: how many values it takes
    luts: Array  # [feature]: paid once if any predicate tests it
    predicate_luts: Array  # [feature, k]: paid once if any tree uses it
    uses: Array  # [feature, k]
    feature_uses: Array  # [feature]


class Forest(NamedTuple):
    """A tree with no vote is a free place, and a leaf with threshold 0 is empty. No table reads an empty input."""

    feature: Array  # [tree, leaf]
    threshold: Array  # [tree, leaf]
    tables: Array  # [tree, LUT]: four branches, then the root
    vote: Array  # [tree]
    owner: Array  # [tree]: the class that it votes for
    bias: Array  # [class]

    @classmethod
    def empty(cls, classes: int) -> Forest:
        return cls(*(np.zeros(shape, int) for shape in ((0, LEAVES), (0, LEAVES), (0, ROOT + 1), 0, 0, classes)))

    def with_room(self, free: int) -> Forest:
        """A copy with that many free places."""
        kept = (np.pad(array[self.vote > 0], [(0, free)] + [(0, 0)] * (array.ndim - 1)) for array in self[:-1])
        return Forest._make([*kept, self.bias.copy()])


@kernel
def filled(leaves: Array, lut: int) -> int:
    """A bit for each input of a LUT that is not empty, from its tree's thresholds."""
    inputs = 0
    for leaf in range(LEAVES):
        if leaves[leaf] and (lut == ROOT or leaf >> 2 == lut):
            inputs |= 1 << (leaf >> 2 if lut == ROOT else leaf & 3)
    return inputs


@kernel
def lut_cost(inputs: int) -> float:
    return LUT_COSTS[(inputs & 1) + (inputs >> 1 & 1) + (inputs >> 2 & 1) + (inputs >> 3)]


@njit(inline="always")
def feature_luts(prices: Prices, feature: int) -> float:
    """What the search charges for one more use of an adder. Later uses pay too, or none would ever be given up."""
    return prices.luts[feature] / (1 + prices.feature_uses[feature])


@njit(inline="always")
def predicate_luts(prices: Prices, feature: int, threshold: int) -> float:
    return 0.0 if prices.uses[feature, threshold] else prices.predicate_luts[feature, threshold]


@kernel
def count_uses(prices: Prices, forest: Forest, tree: int, first: int, last: int, change: int) -> float:
    """Change the counts of uses for a run of leaves. When they fall, it returns the LUTs that this saves."""
    luts = 0.0
    for leaf in range(first, last):
        feature, threshold = forest.feature[tree, leaf], forest.threshold[tree, leaf]
        if threshold:
            prices.uses[feature, threshold] += change
            prices.feature_uses[feature] += change
            luts += predicate_luts(prices, feature, threshold) + feature_luts(prices, feature)
    return luts


@kernel
def own_luts(leaves: Array) -> float:
    """A tree's cost without its predicates."""
    luts = _VOTE_PRICE
    for lut in range(ROOT + 1):
        luts += lut_cost(filled(leaves, lut))
    return luts


def recount(prices: Prices, forest: Forest) -> float:
    """Count the uses of every predicate afresh, and return the forest's LUTs."""
    leaves = (forest.threshold > 0) & (forest.vote > 0)[:, None]
    places = forest.feature[leaves] * BINS + forest.threshold[leaves]
    prices.uses[:] = np.bincount(places, minlength=prices.uses.size).reshape(prices.uses.shape)
    prices.feature_uses[:] = prices.uses.sum(axis=1)
    branches = leaves.reshape(-1, ROOT, 4).sum(axis=2)
    luts = np.count_nonzero(branches > 1) + np.count_nonzero((branches > 0).sum(axis=1) > 1)
    luts += prices.predicate_luts[prices.uses > 0].sum() + prices.luts[prices.feature_uses > 0].sum()
    classes = len(forest.bias)
    trees, totals = (np.bincount(forest.owner, weights, classes) for weights in (forest.vote > 0, forest.vote))
    return float(luts + voting_luts(trees, totals, forest.bias))


@kernel
def tidy(prices: Prices, forest: Forest, tree: int) -> None:
    """Empty the leaves that no longer matter, after a table has changed."""
    tables = forest.tables[tree]
    for branch in range(ROOT):
        if tables[branch] == 0 or tables[branch] == TRUE:
            tables[ROOT] = given(tables[ROOT], branch, tables[branch] & 1)
    for leaf in range(LEAVES):
        if forest.threshold[tree, leaf]:
            branch, slot = leaf >> 2, leaf & 3
            if given(tables[ROOT], branch, 0) == given(tables[ROOT], branch, 1):
                tables[branch] = 0
            if given(tables[branch], slot, 0) == given(tables[branch], slot, 1):
                count_uses(prices, forest, tree, leaf, leaf + 1, -1)
                forest.threshold[tree, leaf] = 0


@kernel
def read_leaf(values: Array, start: int, feature: int, threshold: int, plane: Array) -> None:
    start += feature * values.shape[1]
    for word in range(len(plane)):
        plane[word] = at_least(values, start + WORD * word, threshold)


@kernel
def read_tree(values: Array, start: int, forest: Forest, tree: int, planes: Array) -> None:
    """Every truth in a tree, on the rows from ``start``."""
    for leaf in range(LEAVES):
        if forest.threshold[tree, leaf]:
            read_leaf(values, start, forest.feature[tree, leaf], forest.threshold[tree, leaf], planes[leaf])
    for lut in range(ROOT + 1):
        if lut == ROOT or forest.tables[tree, lut]:
            look_up(planes, 4 * lut, forest.tables[tree, lut], LEAVES + lut)


@kernel
def score_class(values: Array, start: int, forest: Forest, owner: int, scores: Array) -> None:
    """Fill in one class's scores on the rows from ``start``, a block at a time so that they stay in the cache."""
    scores.fill(forest.bias[owner])
    for block in range(0, len(scores), WORD * _BLOCK_WORDS):
        planes = np.empty((FIRES + 1, min((len(scores) - block) // WORD, _BLOCK_WORDS)), np.int64)
        for tree in range(len(forest.vote)):
            if forest.vote[tree] and forest.owner[tree] == owner:
                read_tree(values, start + block, forest, tree, planes)
                vote, fires = forest.vote[tree], planes[FIRES]
                for word in range(len(fires)):
                    add_where(scores, block + WORD * word, vote, fires[word])


def scores_of(values: Array, forest: Forest, start: int = 0, count: int | None = None) -> Array:
    """[class, row], for whole words of rows."""
    scores = np.empty((len(forest.bias), count or values.shape[1]), np.int16)
    for owner, own in enumerate(scores):
        score_class(values, start, forest, owner, own)
    return scores
