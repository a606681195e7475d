"""The search's own model of a forest, against plain Python and against the circuit that is made from it."""

from collections import Counter

import numpy as np
import pytest
import torch
from support import by_the_printed_rules

from sheffer.cells import Design, IntegerBuilder, Port, kinds
from sheffer.cells.estimate import estimate
from sheffer.cells.lowering import lower
from sheffer.model.classifier.annealing import State, anneal
from sheffer.model.classifier.features import Pairs, single_candidates
from sheffer.model.classifier.forest import Forest, scores_of
from sheffer.model.classifier.lessons import Lessons
from sheffer.model.classifier.truth_tables import INPUTS, formulas
from sheffer.model.classifier.wiring import network_of
from sheffer.reporting import rules_of

PORTS = [
    Port(name=name, bits=bits, signed=name == "b", offset=0.0, step=1.0)
    for name, bits in zip("abc", (5, 7, 3), strict=True)
]


def test_every_table_has_a_formula_and_the_known_number_are_simple():
    known = formulas()
    tables, (a, b) = np.flatnonzero(known.length > 1), known.parts[known.length > 1].T
    assert (np.choose(known.op[tables], [a & b, a | b, a ^ b]) == tables).all()
    assert (known.length[tables] == known.length[a] + known.length[b]).all()
    # Knuth, The Art of Computer Programming 7.1.2, table 1: the functions of four variables by their length in gates.
    gates = Counter(np.maximum(known.length - 1, 0).tolist())
    assert [gates[count] for count in range(8)] == [10, 60, 456, 2474, 10624, 24184, 24640, 3088]
    assert known.reads[INPUTS[1] ^ INPUTS[3]] == 0b1010 and INPUTS[1] ^ INPUTS[3] in known.simple


def lessons_for(classes, pairs):
    generator = np.random.default_rng(classes)
    codes = np.column_stack(
        [generator.integers(low, high + 1, 4096) for low, high in (port.code_range for port in PORTS)]
    )
    y = (np.hypot(codes[:, 0] - 12, codes[:, 1] / 4) // 5 + (codes[:, 2] > 4)).astype(int) % classes
    singles, sums = single_candidates(PORTS, codes), Pairs(PORTS if pairs else (), codes, len(codes))
    sums.remember(slice(None), codes)
    values = np.array([candidate.values(codes) for candidate in singles], np.uint8)
    return Lessons(np.eye(classes, dtype=np.float32)[:, y].copy(), singles, values, sums), codes, y


def test_the_search_sees_a_pair_as_the_circuit_does():
    lessons, codes, _ = lessons_for(2, pairs=True)
    generator = np.random.default_rng(0)
    for candidate in (lessons.pairs.draw(generator) for _ in range(60)):
        assert (lessons.pairs.values(candidate) == candidate.values(codes)).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_an_annealed_forest_is_its_tables_its_module_its_design_and_its_rules(classes):
    lessons, codes, y = lessons_for(classes, pairs=False)
    state = anneal(lessons, State(Forest.empty(classes), tuple(lessons.singles)), 300, 40, 1.0, 0)
    forest, wanted = state.forest, np.tile(state.forest.bias[:, None], len(codes))
    for features, thresholds, tables, vote, owner in zip(*forest[:-1], strict=True):
        leaves = (lessons.values[features] >= thresholds[:, None]).reshape(4, 4, -1)
        branches = [table >> [1, 2, 4, 8] @ own & 1 for table, own in zip(tables, leaves, strict=False)]
        wanted[owner] += vote * (tables[4] >> [1, 2, 4, 8] @ np.array(branches) & 1)
    assert (np.count_nonzero(forest.threshold, axis=1) > 4).any() and (wanted.argmax(axis=0) == y).mean() > 0.85
    assert (scores_of(lessons.values, forest) == wanted).all()
    network = network_of(state, PORTS, Port.category("y", "pqrs"[:classes]))
    assert (wanted == network(torch.tensor(codes)).detach().numpy().T).all()
    design = network.design()
    assert (design.predict(codes * 1.0)[:, 0] == wanted.argmax(axis=0)).all()
    assert state.luts <= 300 and estimate(design).luts == pytest.approx(state.luts, rel=0.15)
    rules = rules_of(design)
    for row, answer in zip(codes[:60].tolist(), wanted.argmax(axis=0), strict=False):
        assert by_the_printed_rules(rules, dict(zip("abc", row, strict=True))) == "pqrs"[answer]


@pytest.mark.parametrize("classes", [3, 4, 5, 7, 26])
@pytest.mark.parametrize("bits", [1, 2, 4, 10])
def test_a_lowered_argmax_gives_ties_to_the_lowest_place(classes, bits):
    generator, ranges = np.random.default_rng(bits), [(0, 2**bits - 1)] * classes
    builder = IntegerBuilder(ranges)
    biases = [*generator.integers(-1, 2, classes - 1).tolist(), -5000 * (classes == 5)]  # one class can never win
    graph = builder.graph(
        [builder.add(kinds.Argmax(tuple(builder.sum([(builder.input(k), 1)], bias) for k, bias in enumerate(biases))))]
    )
    codes = generator.integers(0, 2**bits, (4000, classes))
    codes[::2] = np.clip(codes[::2, :1] + generator.integers(-1, 2, (2000, classes)), 0, 2**bits - 1)
    assert (lower(graph, ranges).evaluate(codes)[:, 0] == (codes + biases).argmax(axis=1)).all()


def test_gates_that_fit_one_lut_cost_one_although_a_gate_is_shared():
    ports = [Port(name=name, bits=1, offset=0.0, step=1.0) for name in "abcdef"]
    builder = IntegerBuilder([(0, 1)] * 6)
    a, b, c, d, e, f = map(builder.input, range(6))
    shared = builder.gate("and", a, b)
    graph = builder.graph([builder.gate("xor", shared, builder.gate("or", *pair)) for pair in ((c, d), (e, f))])
    design = Design(inputs=tuple(ports), outputs=tuple(ports[:2]), real=graph, integer=graph)
    assert round(estimate(design).luts) == 2
