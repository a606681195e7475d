import re

import numpy as np
import pytest
from support import (
    WIDE,
    builder_for,
    by_hand,
    design_of,
    formula_on_words,
    on_fabric,
    plain_port,
    random_codes,
    random_design,
    rule_design,
)

from sheffer import CheckError
from sheffer.cells import kinds
from sheffer.cells.words import Word
from sheffer.fabric import Grid, compile_design, listing


def forest(trees, classes=2, inputs=8, seed=0):
    """Votes of gate trees over thresholds, as a trained classifier has them."""
    random, ports = np.random.default_rng(seed), [plain_port(f"x{k}", 7) for k in range(inputs)]
    builder, codes = builder_for(ports)

    def tree(depth):
        if not depth:
            return builder.compare(int(random.choice(codes)), int(random.integers(1, 128)))
        op, inversions = str(random.choice(["and", "or", "xor"])), tuple((random.random(2) < 0.5).tolist())
        return builder.gate(op, tree(depth - 1), tree(depth - 1), inversions)

    votes = [[(tree(2), int(random.choice([-4, -1, 1, 2]))) for _ in range(trees // classes)] for _ in range(classes)]
    return design_of(builder, ports, [builder.add(kinds.Argmax(tuple(map(builder.sum, votes))))])


def agrees(design, grid, count=150):
    codes = random_codes(design.inputs, count)
    return on_fabric(design, grid, codes).tolist() == [by_hand(design.integer, row) for row in codes]


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 6, 7, 8, 9, 169, 178])
def test_every_kind_of_cell_runs_bit_for_bit(seed):
    assert agrees(random_design(seed, 3 + seed % 12, for_fabric=True), WIDE)


@pytest.mark.parametrize(("trees", "classes", "grid"), [(24, 2, Grid(1, 1)), (30, 3, Grid(2, 2)), (130, 26, WIDE)])
def test_classifiers_run_with_their_ties(trees, classes, grid):
    assert agrees(forest(trees, classes), grid, 400)


@pytest.mark.parametrize("grid", [Grid(1, 1), WIDE])
def test_the_tiles_exp_and_log_match_the_model_on_every_segment(grid):
    word, port = grid.word, plain_port("u", grid.word_bits, signed=True)
    builder, (u,) = builder_for([port])
    positive = builder.sum([(builder.slice(u, 2), 1)], 1 + (1 << word.bits - 3))
    doubled = builder.sum([(positive, 2)], -1)
    halves = [builder.add(kinds.Exp2((u,), word.bits)), builder.add(kinds.Log2((doubled,), word.bits))]
    design = design_of(builder, [port], [*halves, builder.sum([(builder.slice(halves[0], 1), -1)])])
    codes = np.arange(port.code_range[0], port.code_range[1] + 1, 1 if word.bits == 16 else 331)[:, None]
    assert np.array_equal(on_fabric(design, grid, codes), design.circuit.evaluate(codes))


def test_unsigned_words_and_constants_at_their_limits():
    ports = [plain_port("u", 16), plain_port("s", 16, signed=True), plain_port("unread", 3)]
    builder, (u, s, _) = builder_for(ports)
    tests = [builder.compare(u, 65535), builder.compare(u, 1), builder.compare(s, -32767), builder.compare(s, 32767)]
    design = design_of(
        builder, ports, [*tests, u, s, builder.slice(u, 15), builder.slice(s, 3, 5), builder.const(-32768)]
    )
    codes = [[u, s, 0] for u in (0, 1, 32767, 32768, 65534, 65535) for s in (-32768, -32767, -1, 0, 32766, 32767)]
    assert on_fabric(design, Grid(2, 2), codes).tolist() == [by_hand(design.integer, row) for row in codes]


def test_a_design_that_fits_takes_a_row_on_every_clock_and_a_larger_one_folds():
    product = formula_on_words("a*b", {"a": (1, 5), "b": (1, 5)}, Word(16))
    assert compile_design(product, Grid(2, 2)).program.interval == 1
    codes = random_codes(product.inputs, 300)
    assert np.array_equal(on_fabric(product, Grid(2, 2), codes), product.circuit.evaluate(codes))
    uses = [compile_design(forest(40), Grid(side, side)).use() for side in (1, 2, 4)]
    assert uses[0]["interval_cycles"] == uses[0]["instructions"] < 100
    assert uses[0]["interval_cycles"] > 3 * uses[1]["interval_cycles"] > 3 * uses[2]["interval_cycles"]
    assert uses[2]["interval_cycles"] <= 16


def test_a_design_that_cannot_fit_is_given_a_grid_that_does():
    design = forest(240, 4)
    with pytest.raises(CheckError, match="does not fit 1x1 tiles") as refusal:
        compile_design(design, Grid(1, 1))
    grid = Grid.parse(re.search(r"--tiles (\d+x\d+)", str(refusal.value))[1])
    assert compile_design(design, grid).use()["instructions"] > 192 * (grid.tiles - 2)


def test_a_wire_that_is_too_wide_is_refused_and_never_wraps():
    ports = [plain_port("a", 12), plain_port("b", 12)]
    builder, factors = builder_for(ports)
    design = design_of(builder, ports, [builder.compare(builder.add(kinds.Mul(tuple(factors))), 5000)])
    with pytest.raises(CheckError, match=r"words of 16 bits.*--word-bits"):
        compile_design(design, Grid(2, 2))
    assert agrees(design, WIDE)


def test_the_same_design_gives_the_same_program():
    assert compile_design(forest(30), Grid(3, 3)).program == compile_design(forest(30), Grid(3, 3)).program


@pytest.mark.parametrize("design", [forest(20, 3), rule_design(), random_design(3, 10, for_fabric=True)])
def test_the_listing_means_what_it_says(design):
    text = listing(compile_design(design, WIDE))
    runs = []
    for line in re.findall(r"(?m)^ *\d+  ([tw].*)$", text):
        if made := re.search(r"w(\d+) =", line):
            runs.append((int(made[1]), []))
        runs[-1][1].append(re.sub(r"^t = ([^;]*)", lambda test: f"t = ({test[1].replace(' xor ', ') != (')})", line))
    results = dict(re.findall(r'(?m)^ *\d+  "?(y\d+|saturated)"? = (w\d+)', text))
    for row in random_codes(design.inputs, 20).tolist():
        values = {f"x{port}": code for port, code in enumerate(row)}
        exec("\n".join(line for _, run in sorted(runs) for line in run), values)
        got = [values[results[port.name]] for port in design.outputs] + [values.get(results.get("saturated"), 0)]
        assert got == by_hand(design.integer, row)
