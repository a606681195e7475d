"""Random designs and formulas, through every rewrite and both back ends.

`pytest tests/test_random.py --hypothesis-profile=long --hypothesis-show-statistics` runs 2,100 designs.
"""

import math
import operator
import random
from itertools import product
from tempfile import TemporaryDirectory

import mpmath as mp
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st
from support import WIDE, by_hand, in_icarus, lint, on_fabric, random_codes, random_design

import sheffer
from sheffer import CheckError, InputError
from sheffer.cells.intervals import integer_ranges
from sheffer.cells.lowering import lower
from sheffer.cells.rewrites import merge_sums, split_eml
from sheffer.formula.syntax import parse
from sheffer.formula.translate import translate
from sheffer.hdl import Pipeline, describe_ports, to_verilog


def share(of_examples):
    count = math.ceil(of_examples * settings().max_examples)
    return settings(max_examples=count, suppress_health_check=list(HealthCheck), phases=[Phase.generate])


def check_back_ends(design, period_ns, grid):
    codes = random_codes(design.inputs, 60)
    wanted = [by_hand(design.integer, row) for row in codes]
    for graph in (design.circuit, *(rewrite(design.circuit, design.code_ranges) for rewrite in (merge_sums, lower))):
        assert graph.evaluate(codes).tolist() == wanted
        for values, (low, high) in zip(graph.trace(codes), integer_ranges(graph, design.code_ranges), strict=True):
            assert low <= values.min() and values.max() <= high
    core = Pipeline(design, period_ns=period_ns)
    lint(verilog := to_verilog(core))
    assert in_icarus(verilog, describe_ports(core), codes) == wanted
    if grid:
        try:
            assert on_fabric(design, grid, codes).tolist() == wanted
            event("ran on the fabric")
        except CheckError as error:
            assert "fit" in str(error)
            event("did not fit the fabric")


@share(0.15)
@given(
    st.randoms(use_true_random=True) | st.randoms(),
    st.integers(1, 16),
    st.sampled_from([1.5, 4, 1000]),
    st.integers(0, 3),
)
def test_the_model_its_rewrites_and_both_back_ends_agree(pick, cells, period_ns, for_fabric):
    design = random_design(pick, cells * (1 if for_fabric else 3), bool(for_fabric), WIDE.word_bits)
    check_back_ends(design, period_ns, WIDE if for_fabric else None)


# Each is defined, and continuous, wherever its arguments are.
FORMS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / (2 + cos({})))": lambda a, b: a / (2 + mp.cos(b)),
    "({} / (0.5 + {}**2))": lambda a, b: a / (0.5 + b**2),
    "(1 + abs({}))**tanh({})": lambda a, b: (1 + abs(a)) ** mp.tanh(b),
    "eml(sin({}), 1 + {}**2)": lambda a, b: mp.exp(mp.sin(a)) - mp.log(1 + b**2),
    "max({}, {})": max,
    "min({}, {})": min,
    "hypot({}, {})": mp.hypot,
    "exp(-abs({}))": lambda a: mp.exp(-abs(a)),
    "sqrt(1 + {}**2)": lambda a: mp.sqrt(1 + a**2),
    "ln(0.1 + abs({}))": lambda a: mp.log(0.1 + abs(a)),
    "({}**3)": lambda a: a**3,
    "(-{})": operator.neg,
    "sinc(2*{})": lambda a: mp.sinc(2 * a),
    "clip({}, -1, 1.5)": lambda a: min(max(a, -1), 1.5),
    "relu({})": lambda a: max(a, 0),
    **{f"{name}({{}})": getattr(mp, name) for name in ("sin", "cos", "atan", "tanh", "asinh", "sinc", "sigmoid")},
}


@st.composite
def formulas(draw):
    """The text, its function in mpmath, and its ranges."""
    pick, ranges = random.Random(draw(st.uuids()).int), {}

    def made(depth):
        if depth == 0:
            name = pick.choice("xyzxyz123" if ranges else "x")
            if name.isdigit():
                return f"{int(name) * 0.75}", lambda row: mp.mpf(int(name) * 0.75)
            ranges.setdefault(name, pick.choice([(-2, 2), (0, 1), (1, 5), (-3, -0.5), (-0.1, 4)]))
            return name, lambda row: mp.mpf(row[name])
        form = pick.choice([*FORMS, *list(FORMS)[:3] * 3])
        texts, parts = zip(*(made(pick.randrange(depth)) for _ in range(form.count("{}"))), strict=True)
        return "(" + form.format(*texts) + ")", lambda row: FORMS[form](*(part(row) for part in parts))

    return *made(draw(st.integers(2, 5))), ranges


def sampled(function, ranges):
    ends = np.array(list(ranges.values()), float)
    rows = np.vstack([list(product(*ends)), np.random.default_rng(0).uniform(*ends.T, (100, len(ends)))])
    return rows, np.array([float(function(dict(zip(ranges, row, strict=True)))) for row in rows.tolist()])


@share(0.3)
@given(formulas())
def test_every_real_graph_of_a_formula_keeps_its_meaning(formula):
    text, function, ranges = formula
    rows, exact = sampled(function, ranges)
    for graph in translate(parse(text), ranges).values():
        for own in (graph, split_eml(graph)):
            assert own.evaluate(rows)[:, 0] == pytest.approx(exact, rel=1e-7, abs=1e-7), text


@share(0.02)
@given(formulas(), st.booleans())
def test_a_formula_keeps_its_bound_on_both_back_ends(little_refining, formula, for_fabric):
    text, function, ranges = formula
    rows, exact = sampled(function, ranges)
    allowed, fabric = (
        0.02 * np.ptp(exact) + 1e-3,
        {"tiles": WIDE.size, "word_bits": WIDE.word_bits} if for_fabric else {},
    )
    try:
        with TemporaryDirectory() as out:
            design = sheffer.train(formula=text, ranges=ranges, max_abs_error=allowed, out=out, **fabric).design
    except (InputError, CheckError) as error:
        assert "all over its ranges" in str(error) or "cannot be met" in str(error), (text, ranges)
        event(f"refused: {text} on {ranges}, {fabric}: {error}")
        return
    used = [list(ranges).index(port.name) for port in design.inputs]
    assert abs(design.predict(rows[:, used])[:, 0] - exact).max() <= allowed, (text, ranges)
    check_back_ends(design, 5, WIDE if for_fabric else None)
