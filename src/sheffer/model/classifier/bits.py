"""Rows packed 64 to a word, for Numba. The two conversions are LLVM vector code, so they suit any processor."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from sheffer.cells.kinds import Array

WORD = 64
# Without forceinline, a first run calls other copies of the kernels than a cached run does. Under fastmath those
# round differently, and the same seed would give another design.
kernel = njit(cache=True, forceinline=True, nogil=True, fastmath=True, error_model="numpy")


def _lanes(context: Any, builder: Any, kind: Any, array: Any, start: Any, number: Any) -> tuple[Any, Any]:
    """A pointer to 64 items of a contiguous array, and a number repeated as often in their type."""
    item = context.get_data_type(kind.dtype)
    vector = ir.VectorType(item, WORD)
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    first = builder.insert_element(vector(ir.Undefined), builder.trunc(number, item), ir.IntType(32)(0))
    repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORD)(None))
    return builder.bitcast(address, vector.as_pointer()), repeated


@intrinsic
def at_least(_: Any, array: Any, start: Any, least: Any) -> Any:
    """A word whose bit k is ``array.flat[start + k] >= least``, for bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, bound = _lanes(context, builder, signature.args[0], *arguments)
        return builder.bitcast(builder.icmp_unsigned(">=", builder.load(pointer, align=1), bound), ir.IntType(WORD))

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def add_where(_: Any, array: Any, start: Any, amount: Any, word: Any) -> Any:
    """Add ``amount`` to ``array.flat[start + k]`` for each bit k of the word, for bytes or short integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, step = _lanes(context, builder, signature.args[0], *arguments[:3])
        chosen = builder.sext(builder.bitcast(arguments[3], ir.VectorType(ir.IntType(1), WORD)), step.type)
        builder.store(builder.add(builder.load(pointer, align=1), builder.and_(chosen, step)), pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, types.int64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest 1, in a word that has one."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(1))


@njit(inline="always")
def _choose(select: int, if_false: int, if_true: int) -> int:
    return if_false ^ (select & (if_false ^ if_true))


@njit(inline="always")
def _quarter(table: int, a: int, b: int) -> int:
    low, high = _choose(a, -(table & 1), -(table >> 1 & 1)), _choose(a, -(table >> 2 & 1), -(table >> 3 & 1))
    return _choose(b, low, high)


@kernel
def look_up(planes: Array, first: int, table: int, result: int) -> None:
    """A truth table of the four planes from ``first``, into plane ``result``."""
    to, one, two, three, four = planes[result], planes[first], planes[first + 1], planes[first + 2], planes[first + 3]
    for word in range(len(to)):
        a, b, c = one[word], two[word], three[word]
        low = _choose(c, _quarter(table, a, b), _quarter(table >> 4, a, b))
        high = _choose(c, _quarter(table >> 8, a, b), _quarter(table >> 12, a, b))
        to[word] = _choose(four[word], low, high)


def padded(rows: Array) -> Array:
    """Whole words of rows, which are along the last axis."""
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % WORD)])
