"""Lowering an Argmax to a tournament. The later half must win outright, so that ties go to the lowest place."""

import math
from collections.abc import Sequence

from sheffer.cells.builder import IntegerBuilder
from sheffer.cells.intervals import width

_MOST_GATED_BITS = 9  # wider scores are compared in carry chains
_LUTS_PER_CELL = 0.75
_NOT_SECOND = (False, True)

Bits = list[int]


def argmax(builder: IntegerBuilder, sources: Sequence[int]) -> int:
    # Scores that start at zero need no sign, and counters take a positive constant for nothing.
    # One that can never win need not widen the others.
    surest = max(builder.ranges[score][0] for score in sources)
    sources = [score if builder.ranges[score][1] >= surest else builder.const(surest - 1) for score in sources]
    least = min(builder.ranges[score][0] for score in sources)
    scores = [builder.sum([(score, 1)], -least) for score in sources]
    bits = max(width(*builder.ranges[score]) for score in scores)
    if len(scores) <= 2 or bits > _MOST_GATED_BITS:
        return _by_words(builder, [(score, builder.const(place)) for place, score in enumerate(scores)])[1]
    entrants = [[builder.slice(score, bit, 1) for bit in range(bits)] for score in scores]
    size = _group_size(len(scores), bits, len(builder.cells))
    index = _by_bits(builder, entrants)[1] if 2 * size >= len(scores) else _final(builder, entrants, size)
    return builder.sum((bit, 1 << place) for place, bit in enumerate(index))


def _group_size(count: int, bits: int, cells_before: int) -> int:
    """A final among many takes a comparator for each pair, and saves rounds. This is the best in area times delay."""

    def merit(rounds: int) -> float:
        finalists = -(-count >> rounds)
        pairs = finalists * (finalists - 1) / 2
        luts = _LUTS_PER_CELL * cells_before + bits * (0.9 * pairs + 2.2 * (count - finalists))
        return luts * (2.5 + 0.9 * bits + 1.3 * rounds + 0.5 * math.log2(finalists - 1))

    return 1 << min(range((count - 1).bit_length()), key=merit)


def _half(count: int) -> int:
    return 1 << (count - 1).bit_length() - 1


def _by_words(builder: IntegerBuilder, entrants: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The winner's score and index."""
    if len(entrants) == 1:
        return entrants[0]
    half = _half(len(entrants))
    early, late = _by_words(builder, entrants[:half]), _by_words(builder, entrants[half:])
    if (score := builder.constant_value(early[0])) is not None:
        stays = builder.negate(builder.compare(late[0], score + 1))
    else:
        stays = builder.compare(builder.sum([(early[0], 1), (late[0], -1)]), 0)
    return builder.select(stays, early[0], late[0]), builder.select(stays, early[1], late[1])


def _by_bits(builder: IntegerBuilder, scores: Sequence[Bits]) -> tuple[Bits, Bits]:
    """The bits of the winner's score and index, lowest first.

    A counter's low bits come first, so the first round compares upwards. Later rounds go down from the top bit, and
    each can start before the one before it ends: the depth is bits plus rounds, not bits times rounds.
    """
    if len(scores) == 1:
        return scores[0], []
    gate, half = builder.gate, _half(len(scores))
    (early, early_index), (late, late_index) = _by_bits(builder, scores[:half]), _by_bits(builder, scores[half:])

    def chosen(if_early: int, if_late: int) -> int:
        return gate("or", gate("and", if_early, stays), gate("and", if_late, stays, _NOT_SECOND))

    stays = rival = builder.const(1)
    if len(scores) == 2:
        stays = _at_least(builder, early, late)
        best = [*map(chosen, early[:-1], late[:-1]), gate("or", early[-1], late[-1])]
    else:
        best = []
        for a, b in zip(early[::-1], late[::-1], strict=True):
            live_a, live_b = gate("and", a, stays), gate("and", b, rival)
            best.insert(0, gate("or", live_a, live_b))
            stays = gate("and", stays, gate("or", a, live_b, _NOT_SECOND))
            rival = gate("and", rival, gate("or", b, live_a, _NOT_SECOND))
    late_index = late_index + [builder.const(0)] * (len(early_index) - len(late_index))
    return best, [*map(chosen, early_index, late_index), builder.negate(stays)]


def _at_least(builder: IntegerBuilder, first: Bits, second: Bits) -> int:
    gate, holds = builder.gate, builder.const(1)
    for a, b in zip(first, second, strict=True):
        holds = gate("or", gate("and", a, b, _NOT_SECOND), gate("and", gate("or", a, b, _NOT_SECOND), holds))
    return holds


def _final(builder: IntegerBuilder, scores: Sequence[Bits], size: int) -> Bits:
    """The winner's index, where the winners of groups of that size each meet every other at once."""
    groups = [_by_bits(builder, scores[first : first + size]) for first in range(0, len(scores), size)]
    inner_bits = size.bit_length() - 1
    choices: list[Bits] = [[] for _ in range((len(scores) - 1).bit_length())]
    for place, (score, inner) in enumerate(groups):
        beaten = [builder.negate(_at_least(builder, other, score)) for other, _ in groups[:place]]
        wins = builder.joined("and", beaten + [_at_least(builder, score, other) for other, _ in groups[place + 1 :]])
        for own, bit in zip(choices, inner, strict=False):
            own.append(builder.gate("and", wins, bit))
        for power, own in enumerate(choices[inner_bits:]):
            own += [wins] * (place >> power & 1)
    return [builder.joined("or", own) for own in choices]
