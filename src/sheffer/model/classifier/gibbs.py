"""The inner loop of the classifier search: Gibbs steps on one tree of the exact integer model, in Numba.

Each step redraws one predicate, one truth table, or the vote with the bias, from many choices at once. A choice's
energy is its loss plus its LUTs at the going price. Only the rows on which a part decides its tree are looked at.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from sheffer.cells.kinds import Array
from sheffer.model.classifier.bits import WORD, add_where, kernel, look_up, lowest_bit
from sheffer.model.classifier.forest import (
    BINS,
    FIRES,
    LEAVES,
    ROOT,
    VOTES,
    Forest,
    Prices,
    count_uses,
    feature_luts,
    filled,
    lut_cost,
    own_luts,
    predicate_luts,
    read_leaf,
    read_tree,
    tidy,
)
from sheffer.model.classifier.truth_tables import INPUTS, TRUE, Formulas, given, joined

NOISE = 1 << 14
_SCREEN_ROWS = 254  # so that a byte can count them
_WIDTH = 4  # features whose every threshold is scored in one step
_REPEAT_LUTS = 0.2  # for naming an input once more in a LUT's formula, so that rules stay short
_DECIDES, _SPARE = FIRES + 1, FIRES + 2  # planes
_LOWEST, _OFFSETS = -3, 9  # the changes of a score that are weighed


class Sample(NamedTuple):
    """The rows that one class learns from, with the other classes held still.

    A row's loss is ``-(own · root + rest) / sqrt(1 + root²)``, where ``root`` is the square root of the class's odds.
    """

    values: Array  # [feature, row]
    roots: Array  # these follow the search's changes
    own: Array
    rest: Array
    panel: Array  # [row, word]: a bit for each of some predicates, which screen the features
    panel_features: Array


class Settings(NamedTuple):
    price: float  # loss per LUT
    temperature: float
    step: float  # what one vote multiplies a root by
    deep: bool  # whether a branch may hold several predicates, and a formula name one twice
    noise: Array  # Gumbel noise, so that the least energy is a draw


class Scratch(NamedTuple):
    planes: Array
    changes: Array  # [row]: of the loss, if the tree fires
    rows: Array
    gains: Array
    marks: Array  # a byte for each row
    picks: Array
    counts: Array
    chosen: Array
    totals: Array
    sums: Array


@kernel
def scratch_for(sample: Sample) -> Scratch:
    rows = len(sample.roots)
    return Scratch(
        np.zeros((_SPARE + 1, rows // WORD), np.int64),
        np.empty(rows, np.int32),
        np.empty(rows, np.uint32),
        np.empty(rows, np.int32),
        np.empty(rows, np.uint8),
        np.empty(_SCREEN_ROWS + 2, np.uint32),
        np.empty(len(sample.panel_features), np.uint8),
        np.empty(_WIDTH, np.int64),
        np.empty((_WIDTH, BINS), np.int64),
        np.empty((3, 256), np.float32),
    )


@njit(inline="always")
def _below(random: np.random.Generator, count: int) -> int:
    return int(random.random() * count)


@njit(inline="always")
def loss_of(root: float, own: float, rest: float) -> float:
    """Less the loss at odds of zero, which keeps the digits of the many rows that are near there."""
    return rest - (own * root + rest) / np.sqrt(np.float32(1) + root * root)


@kernel
def _list_decided(tables: Array, plane: int, scratch: Scratch) -> int:
    """List the rows on which a plane decides the tree, each with the change of loss if that plane is true."""
    planes, changes, rows, gains = scratch.planes, scratch.changes, scratch.rows, scratch.gains
    branch = plane >> 2 if plane < LEAVES else plane - LEAVES
    look_up(planes, LEAVES, given(tables[ROOT], branch, 0) ^ given(tables[ROOT], branch, 1), _DECIDES)
    table = given(tables[branch], plane & 3, 0) ^ given(tables[branch], plane & 3, 1) if plane < LEAVES else TRUE
    look_up(planes, 4 * branch, table, _SPARE)
    count = np.uint64(0)
    for word in range(planes.shape[1]):
        left, against = planes[_DECIDES, word] & planes[_SPARE, word], planes[FIRES, word] ^ planes[plane, word]
        while left:
            bit = lowest_bit(left)
            row, flip = np.uint32(WORD * word + bit), -(against >> bit & 1)
            rows[count], gains[count] = row, (changes[row] ^ flip) - flip
            count, left = count + np.uint64(1), left & (left - 1)
    return int(count)


@kernel
def _screen(sample: Sample, prices: Prices, count: int, price: float, scratch: Scratch, chance: float) -> None:
    """Choose the features that do best on a few of the listed rows, which are drawn by their gains."""
    gains, picks, counts, panel = scratch.gains, scratch.picks, scratch.counts, sample.panel
    total = 1
    for place in range(count):
        total += abs(gains[place])
    step = total // _SCREEN_ROWS + 1
    scale, reached = (1 << 40) // step, int(chance * step)
    for place in range(count):
        picks[np.uint64(reached * scale >> 40)] = place
        reached += min(abs(gains[place]), step)
    picked = reached * scale >> 40
    counts.fill(0)
    for pick in range(picked):
        row, flip = scratch.rows[picks[pick]], -np.int64(gains[picks[pick]] < 0)
        for word in range(panel.shape[1]):
            add_where(counts, WORD * word, 1, panel[row, word] ^ flip)
    part = len(counts) // (_WIDTH - 1)
    for group in range(_WIDTH - 1):
        best, scratch.chosen[group + 1] = -np.inf, sample.panel_features[group * part]
        for place in range(group * part, group * part + part):
            merit = abs(2 * np.int64(counts[place]) - picked)
            if merit > best:
                feature = sample.panel_features[place]
                net = merit - price / step * feature_luts(prices, feature)
                if net > best and feature != scratch.chosen[0]:
                    best, scratch.chosen[group + 1] = net, feature


@kernel
def _histograms(values: Array, count: int, scratch: Scratch) -> None:
    chosen, totals, rows, gains = scratch.chosen, scratch.totals, scratch.rows, scratch.gains
    totals.fill(0)
    a, b, c, d = values[chosen[0]], values[chosen[1]], values[chosen[2]], values[chosen[3]]
    for place in range(count):
        row, gain = rows[place], gains[place]
        totals[0, a[row]] += gain
        totals[1, b[row]] += gain
        totals[2, c[row]] += gain
        totals[3, d[row]] += gain


@kernel
def _refresh(tables: Array, lut: int, planes: Array) -> None:
    if lut != ROOT:
        look_up(planes, 4 * lut, tables[lut], LEAVES + lut)
    look_up(planes, LEAVES, tables[ROOT], FIRES)


@kernel
def _offer_slot(table: int, inputs: int, slot: int, random: np.random.Generator) -> int:
    """The table with a gate for one more input, at its output or at another input. If that is true, nothing changes."""
    other, kind = _below(random, 8), random.random()
    if inputs == 0 or kind < 0.04:
        return joined(TRUE ^ table, table, slot)
    if other < 4 and inputs >> other & 1:
        return joined(given(table, other, int(kind < 0.52)), table, slot)
    return joined(TRUE if kind < 0.52 else 0, table, slot)


@kernel
def _draw_predicate(
    sample: Sample,
    prices: Prices,
    forest: Forest,
    tree: int,
    leaf: int,
    settings: Settings,
    scratch: Scratch,
    random: np.random.Generator,
) -> None:
    tables, leaves, branch, slot = forest.tables[tree], forest.threshold[tree], leaf >> 2, leaf & 3
    feature, threshold = forest.feature[tree, leaf], leaves[leaf]
    count_uses(prices, forest, tree, leaf, leaf + 1, -1)
    leaves[leaf] = 0
    beside = filled(leaves, branch)
    lut, place = (branch, slot) if beside else (ROOT, branch)
    others = filled(leaves, lut)
    joining = lut_cost(others | 1 << place) - lut_cost(others)
    if not threshold:
        tables[branch] = INPUTS[slot] if not beside else tables[branch]
        tables[lut] = _offer_slot(tables[lut], others, place, random)
        scratch.planes[leaf].fill(-1)
        _refresh(tables, branch, scratch.planes)
    count = _list_decided(tables, leaf, scratch)
    scratch.chosen[0] = feature if threshold else _below(random, len(prices.bins))
    _screen(sample, prices, count, settings.price, scratch, random.random())
    _histograms(sample.values, count, scratch)

    everything = scratch.totals[0].sum()
    noise, heat = settings.noise[_below(random, NOISE) :], settings.temperature
    # A threshold of 0 is always true, and empties the leaf.
    least, new_feature, new_threshold, invert = everything + heat * noise[0], 0, 0, False
    if heat * noise[1] < least:
        least, invert = heat * noise[1], True
    for rank in range(_WIDTH):
        tried, above = scratch.chosen[rank], 0
        shared = joining + feature_luts(prices, tried)
        for k in range(prices.bins[tried] - 1, 0, -1):
            above += scratch.totals[rank, k]
            luts = shared + predicate_luts(prices, tried, k)
            energy = min(above, everything - above) + settings.price * luts + heat * noise[rank * BINS + k + 1]
            if energy < least:
                least, new_feature, new_threshold, invert = energy, tried, k, everything - above < above

    forest.feature[tree, leaf], leaves[leaf] = new_feature, new_threshold
    count_uses(prices, forest, tree, leaf, leaf + 1, 1)
    if invert:
        tables[branch] = joined(given(tables[branch], slot, 1), given(tables[branch], slot, 0), slot)
    if not new_threshold:
        tables[branch] = given(tables[branch], slot, 1)
        tidy(prices, forest, tree)
    elif (new_feature, new_threshold, invert) == (feature, threshold, False):
        return
    read_leaf(sample.values, 0, new_feature, new_threshold, scratch.planes[leaf])
    _refresh(tables, branch, scratch.planes)


@kernel
def _draw_table(
    prices: Prices,
    forest: Forest,
    tree: int,
    lut: int,
    known: Formulas,
    settings: Settings,
    scratch: Scratch,
    random: np.random.Generator,
) -> None:
    """From the simple tables, those that differ from the present one in one entry, and the best of all."""
    tables, planes, marks, totals, sums = (
        forest.tables[tree],
        scratch.planes,
        scratch.marks,
        scratch.totals,
        scratch.sums,
    )
    inputs = filled(forest.threshold[tree], lut)
    marks.fill(0)
    for slot in range(4):
        if inputs >> slot & 1:
            for word in range(planes.shape[1]):
                add_where(marks, WORD * word, 1 << slot, planes[4 * lut + slot, word])
    totals.fill(0)
    if lut == ROOT:
        for row in range(len(marks)):
            totals[row & 3, marks[row]] += scratch.changes[row]
    else:
        for place in range(_list_decided(tables, LEAVES + lut, scratch)):
            totals[place & 3, marks[scratch.rows[place]]] += scratch.gains[place]
    best = 0
    sums[0, 0] = sums[1, 0] = 0
    for pattern in range(16):
        gain = totals[0, pattern] + totals[1, pattern] + totals[2, pattern] + totals[3, pattern]
        best |= (int(gain < 0) if gain else tables[lut] >> pattern & 1) << pattern
        for part in range(1 << (pattern & 7)):
            sums[pattern >> 3, part | 1 << (pattern & 7)] = sums[pattern >> 3, part] + gain
    for reads in range(16):
        sums[2, reads] = 1e30 if reads & ~inputs else settings.price * lut_cost(reads)
    for slot in range(4):
        first, size = (4 * slot, 4) if lut == ROOT else (4 * lut + slot, 1)
        luts = count_uses(prices, forest, tree, first, first + size, -1)
        count_uses(prices, forest, tree, first, first + size, 1)
        luts += lut_cost(filled(forest.threshold[tree], slot)) if lut == ROOT else 0.0
        for reads in range(16):
            sums[2, reads] += settings.price * luts * (reads >> slot & 1)

    noise, least, chosen = settings.noise[_below(random, NOISE) :], 1e38, tables[lut]
    for choice in range(len(known.simple) + 18 * settings.deep):
        if choice < len(known.simple):
            table, repeats = int(known.simple[choice]) & TRUE, 0
        else:
            near = choice - len(known.simple)
            table = best if near == 17 else (tables[lut] ^ 1 << near) & TRUE
            for slot in range(4):
                table = table if inputs >> slot & 1 else given(table, slot, 0)
            repeats = known.length[table]
            for slot in range(4):
                repeats -= known.reads[table] >> slot & 1
        energy = sums[0, table & 255] + sums[1, table >> 8] + sums[2, known.reads[table]]
        energy += settings.price * _REPEAT_LUTS * repeats + settings.temperature * noise[choice]
        if energy < least:
            least, chosen = energy, table
    if chosen != tables[lut]:
        tables[lut] = chosen
        tidy(prices, forest, tree)
        _refresh(tables, lut, planes)


@kernel
def _mark_fired(scratch: Scratch) -> None:
    scratch.marks.fill(0)
    for word in range(scratch.planes.shape[1]):
        add_where(scratch.marks, WORD * word, 1, scratch.planes[FIRES, word])


@kernel
def _move(roots: Array, marks: Array, step: float, shift: int, vote: int) -> None:
    off, on = np.float32(step**shift), np.float32(step ** (shift + vote))
    for row in range(len(roots)):
        roots[row] = min(roots[row] * (on if marks[row] else off), np.float32(1e9))  # so that its square is finite


@kernel
def _draw_vote(
    sample: Sample,
    prices: Prices,
    forest: Forest,
    tree: int,
    settings: Settings,
    scratch: Scratch,
    random: np.random.Generator,
) -> int:
    """Redraw the vote, or free the tree. Returns the change of the bias."""
    roots, own, rest, marks, sums = sample.roots, sample.own, sample.rest, scratch.marks, scratch.sums
    for offset in range(_OFFSETS):
        factor, on, off = np.float32(settings.step ** (offset + _LOWEST)), np.float32(0), np.float32(0)
        for row in range(len(roots)):
            root = roots[row]
            change = loss_of(root * factor, own[row], rest[row]) + (own[row] - rest[row]) * np.float32(root > 1)
            on += change if marks[row] else np.float32(0)
            off += np.float32(0) if marks[row] else change
        sums[0, offset], sums[1, offset] = off, on
    luts = own_luts(forest.threshold[tree]) + count_uses(prices, forest, tree, 0, LEAVES, -1)
    noise, least, shift = settings.noise[_below(random, NOISE) :], 1e38, 0
    useful = filled(forest.threshold[tree], ROOT) != 0
    for offset in range(_OFFSETS):
        for size in range(len(VOTES) + 1):
            vote = VOTES[size - 1] if size else 0
            if offset + vote < _OFFSETS and (useful or not vote):
                energy = sums[0, offset] + sums[1, offset + vote] + (settings.price * luts if vote else 0.0)
                energy += settings.temperature * noise[4 * offset + size]
                if energy < least:
                    least, shift, forest.vote[tree] = energy, offset + _LOWEST, vote
    if forest.vote[tree]:
        count_uses(prices, forest, tree, 0, LEAVES, 1)
    return shift


@kernel
def _conceive(values: Array, prices: Prices, forest: Forest, tree: int, random: np.random.Generator) -> int:
    """Start a tree in a free place, and return how far to move the bias to make room for its vote."""
    tables, kind = forest.tables[tree], random.random()
    forest.threshold[tree].fill(0)
    tables.fill(0)
    forest.vote[tree] = VOTES[_below(random, len(VOTES))]
    if kind < 0.8:
        tables[ROOT] = TRUE if kind < 0.4 else 0
        return -forest.vote[tree] if kind < 0.4 else 0
    # No part of a parity shows by itself, so guess all of its predicates but one.
    forest.vote[tree] = 2
    for branch in range(1, 2 + _below(random, 3)):
        feature = int(random.random() ** 2 * len(values))  # leans to the plain columns, which come first
        forest.feature[tree, 4 * branch] = feature
        forest.threshold[tree, 4 * branch] = max(values[feature, _below(random, values.shape[1])], 1)
        tables[branch], tables[ROOT] = INPUTS[0], tables[ROOT] ^ INPUTS[branch]
    forest.feature[tree, 0], forest.threshold[tree, 0] = 0, 1
    tables[0], tables[ROOT] = INPUTS[0], tables[ROOT] ^ INPUTS[0]
    count_uses(prices, forest, tree, 0, LEAVES, 1)
    return -1


@kernel
def visit(
    sample: Sample,
    prices: Prices,
    forest: Forest,
    tree: int,
    known: Formulas,
    settings: Settings,
    scratch: Scratch,
    random: np.random.Generator,
) -> None:
    """Redraw each part of a tree once, or try a new one in a free place."""
    roots, own, rest, leaves = sample.roots, sample.own, sample.rest, forest.threshold[tree]
    newborn = forest.vote[tree] == 0
    shift = _conceive(sample.values, prices, forest, tree, random) if newborn else 0
    read_tree(sample.values, 0, forest, tree, scratch.planes)
    _mark_fired(scratch)
    _move(roots, scratch.marks, settings.step, shift, 0 if newborn else -forest.vote[tree])
    factor, changes = np.float32(settings.step ** forest.vote[tree]), scratch.changes
    for row in range(len(roots)):
        changes[row] = loss_of(roots[row] * factor, own[row], rest[row]) - loss_of(roots[row], own[row], rest[row])

    # A newborn's predicates come cheap, because the first seldom pays for a vote without the others.
    offer = Settings(settings.price / 3, *settings[1:]) if newborn else settings
    for _ in range(1 + newborn):
        for branch in range(ROOT):
            inputs, offered = filled(leaves, branch), False
            grows = inputs == 0 or (settings.deep and (lut_cost(inputs) > 0 or random.random() < 0.3))
            for slot in range(4):
                if leaves[4 * branch + slot] or (grows and not offered and not inputs >> slot & 1):
                    offered |= leaves[4 * branch + slot] == 0
                    _draw_predicate(sample, prices, forest, tree, 4 * branch + slot, offer, scratch, random)
            if lut_cost(filled(leaves, branch)) and random.random() < 0.5:
                _draw_table(prices, forest, tree, branch, known, settings, scratch, random)
        offer = settings
    _draw_table(prices, forest, tree, ROOT, known, settings, scratch, random)
    _mark_fired(scratch)
    moved = 0
    if newborn or random.random() < 0.4 or not filled(leaves, ROOT):
        moved = _draw_vote(sample, prices, forest, tree, settings, scratch, random)
    forest.bias[forest.owner[tree]] += shift + moved
    _move(roots, scratch.marks, settings.step, moved, forest.vote[tree])
