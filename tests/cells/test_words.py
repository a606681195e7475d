import hashlib

import mpmath
import numpy as np
import pytest
from support import builder_for, plain_port

from sheffer.cells import kinds
from sheffer.cells.lowering import lower
from sheffer.cells.words import Word, exp_lines, log_lines


@pytest.mark.parametrize("bits", [12, 13, 16, 17, 20, 24])
def test_exp_and_log_follow_mpmath_and_never_step_down(bits):
    word, random = Word(bits), np.random.default_rng(0)
    one, tolerance = 2**word.fraction_bits, 1.6 if bits == 16 else 3
    for power in random.integers(-word.largest - 1, word.largest, 300, endpoint=True):
        assert abs(word.exp2(np.array([power]))[0] - 2 ** (mpmath.mpf(int(power)) / one + word.unit_octave)) < tolerance
    for value in np.geomspace(1, word.largest, 300).astype(int):
        assert abs(word.log2(np.array([value]))[0] - (mpmath.log(int(value), 2) - word.unit_octave) * one) < tolerance
    # Every segment of both tables, and the joint between two octaves.
    for results in (
        word.exp2(np.arange(word.largest - one - 9, word.largest + 1)),
        word.log2(np.arange(word.largest // 2 - 9, word.largest + 1)),
    ):
        assert (np.diff(results) >= 0).all() and results.max() <= word.largest


def test_the_tables_are_those_that_stored_programs_were_made_for():
    tables = [lines(Word(bits)).tolist() for bits in range(12, 25) for lines in (exp_lines, log_lines)]
    assert hashlib.sha256(repr(tables).encode()).hexdigest()[:16] == "de049641d2f9e60a"


@pytest.mark.parametrize("bits", [12, 16, 17])
def test_the_pipeline_lowers_them_exactly(bits):
    port = plain_port("u", bits, signed=True)
    builder, (u,) = builder_for([port])
    positive = builder.clamp(u, 1, port.code_range[1], flagged=False)
    graph = builder.graph([builder.add(kinds.Exp2((u,), bits)), builder.add(kinds.Log2((positive,), bits))])
    codes = np.arange(port.code_range[0], port.code_range[1] + 1)[:, None]
    lowered = lower(graph, [port.code_range])
    assert not any(isinstance(cell, kinds.Exp2 | kinds.Log2) for cell in lowered.cells)
    assert np.array_equal(lowered.evaluate(codes), graph.evaluate(codes))


def test_a_logarithm_of_what_may_be_zero_is_refused():
    builder, (x,) = builder_for([plain_port("x", 8)])
    with pytest.raises(ValueError, match="log2 on 16 bits"):
        builder.add(kinds.Log2((x,), 16))
