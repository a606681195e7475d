"""Functions of four truths, as 16-bit tables, and the shortest formula of gates for each."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from sheffer.cells.kinds import Array

TRUE = 0xFFFF
INPUTS = (0xAAAA, 0xCCCC, 0xF0F0, 0xFF00)


class Formulas(NamedTuple):
    """By table: how many times its formula names an input, and its last gate, with the tables that this reads."""

    length: Array
    op: Array
    parts: Array
    reads: Array  # a bit for each input that matters
    simple: Array  # the tables that name no input twice, the constants among them


@njit(inline="always")
def given(table: int, slot: int, truth: int) -> int:
    """The table with one input held."""
    half = (table >> (truth << slot)) & ~INPUTS[slot] & TRUE
    return half | half << (1 << slot)


@njit(inline="always")
def joined(if_false: int, if_true: int, slot: int) -> int:
    return (if_true & INPUTS[slot]) | (if_false & ~INPUTS[slot])


@cache
def formulas() -> Formulas:
    """Shorter ones first, and AND and OR before XOR. Inverting an input is free."""
    length, op, parts = np.full(TRUE + 1, -1, np.int8), np.zeros(TRUE + 1, np.int8), np.zeros((TRUE + 1, 2), np.uint16)
    levels = [np.array([0, TRUE], np.uint16), np.array([*INPUTS, *(TRUE ^ table for table in INPUTS)], np.uint16)]
    length[levels[0]], length[levels[1]] = 0, 1
    while (length < 0).any():
        size = len(levels)
        for number, gate in enumerate((np.bitwise_and, np.bitwise_or, np.bitwise_xor)):
            for left in range(1, size // 2 + 1):
                made = gate.outer(levels[left], levels[size - left])
                rows, columns = np.nonzero(length[made] < 0)
                new, first = np.unique(made[rows, columns], return_index=True)
                length[new], op[new] = size, number
                parts[new] = np.column_stack([levels[left][rows[first]], levels[size - left][columns[first]]])
        levels.append(np.flatnonzero(length == size).astype(np.uint16))
    tables = np.arange(TRUE + 1)
    reads = sum((given.py_func(tables, slot, 0) != given.py_func(tables, slot, 1)) << slot for slot in range(4))
    simple = np.flatnonzero(length == np.bitwise_count(reads))
    return Formulas(length, op, parts, np.asarray(reads, np.int8), simple.astype(np.uint16))
