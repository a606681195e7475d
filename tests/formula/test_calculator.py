"""Every function, against mpmath: as a real graph, on both back ends, and as a pure tree."""

import cmath
import re

import mpmath as mp
import numpy as np
import pytest
import sympy
from support import on_fabric, on_pipeline, random_codes

import sheffer
from sheffer import InputError
from sheffer.fabric import Grid
from sheffer.formula.calculator import FUNCTIONS
from sheffer.formula.compiler import FormulaCompiler
from sheffer.formula.printing import formula_texts
from sheffer.formula.pure import Trees
from sheffer.formula.reduction import reduced
from sheffer.formula.syntax import parse
from sheffer.formula.translate import translate
from sheffer.quantise import Goal

pytestmark = pytest.mark.usefixtures("little_refining")

WIDE, UNIT, ABOVE, POSITIVE = (-7, 9), (-1, 1), (1.05, 9), (0.2, 9)
BY_NAME = {
    **dict.fromkeys(
        ["sin", "cos", "atan", "tanh", "asinh", "sinc", "sech", "sigmoid", "degrees", "radians", "sign"], WIDE
    ),
    **dict.fromkeys(["sinh", "cosh", "exp", "expm1"], (-3, 4)),
    **dict.fromkeys(["asin", "acos"], UNIT),
    **dict.fromkeys(["acosh", "asec", "acsc", "acoth"], ABOVE),
    **dict.fromkeys(["ln", "log10", "log1p", "sqrt", "csch", "coth", "acot", "acsch"], POSITIVE),
    **dict.fromkeys(["tan", "sec"], (-1.3, 1.2)),
    **dict.fromkeys(["cot", "csc"], (0.3, 2.9)),
    "atanh": (-0.98, 0.9),
    "asech": (0.1, 1),
}
CALCULATOR = {f"{name}(x)": (getattr(mp, name), [ends]) for name, ends in BY_NAME.items()} | {
    "abs(x)": (abs, [WIDE]),
    "log2(x)": (lambda x: mp.log(x, 2), [POSITIVE]),
    "exp2(x)": (lambda x: 2**x, [WIDE]),
    "exp10(x)": (lambda x: 10**x, [UNIT]),
    "square(x)": (lambda x: x * x, [WIDE]),
    "cbrt(x)": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [WIDE]),
    "relu(x)": (lambda x: max(x, 0), [WIDE]),
    "clip(x, -1, 2.5)": (lambda x: sorted([-1, x, 2.5])[1], [WIDE]),
    "root(x, 5)": (lambda x: mp.root(x, 5), [POSITIVE]),
    "logb(x, y)": (mp.log, [POSITIVE, ABOVE]),
    "pow(x, y)": (mp.power, [POSITIVE, UNIT]),
    "hypot(x, y)": (mp.hypot, [WIDE, UNIT]),
    "atan2(x, y)": (mp.atan2, [UNIT, UNIT]),
    "min(x, y, 0.5)": (lambda x, y: min(x, y, 0.5), [UNIT, UNIT]),
    "max(x, y)": (max, [UNIT, UNIT]),
    "eml(x, y)": (lambda x, y: mp.exp(x) - mp.log(y), [UNIT, POSITIVE]),
    "where(x < y or not x < 0.5, x - y, x*y)": (lambda x, y: x - y if x < y or x >= 0.5 else x * y, [UNIT, UNIT]),
    "-x**3/y + pi*e - 6.674e-3*1250": (lambda x, y: -(x**3) / y + mp.pi * mp.e - 8.3425, [WIDE, (-3, -1)]),
}
ON_CIRCUITS = [text for text in CALCULATOR if re.match(r"(a?(sin|cos|tan)h?|abs|sinc|cbrt|clip|atan2|where)\(", text)]


def case(text, count):
    function, ends = CALCULATOR[text]
    rows = np.random.default_rng(3).uniform(*np.array(ends, float).T, (count, len(ends)))
    return dict(zip("xy", ends, strict=False)), rows, np.array([float(function(*row)) for row in rows.tolist()])


def run_rpn(rpn, names):
    """A stack machine whose one instruction is the complex cell."""
    stack = []
    for word in rpn.split():
        stack.append(mp.exp(stack.pop(-2)) - mp.log(stack.pop()) if word == "eml" else (names | {"1": 1})[word])
    return complex(*stack)


def test_no_function_is_left_out():
    assert set(FUNCTIONS) <= {text.partition("(")[0] for text in CALCULATOR}


@pytest.mark.parametrize("text", CALCULATOR)
def test_each_function_has_its_graphs_its_text_and_its_pure_identity(text):
    ranges, rows, wanted = case(text, 12)
    trees = Trees(list(ranges))
    roots = trees.of(parse(text), list(ranges))
    for graph in (*translate(parse(text), ranges).values(), *reduced(trees, roots, ranges).values()):
        assert graph.evaluate(rows)[:, 0] == pytest.approx(wanted, rel=1e-9, abs=1e-9)
    written, (rpn,) = sympy.sympify(formula_texts(parse(text), ranges)[0]), trees.written(roots, "{} {} eml")
    for row, value in zip(rows[:3].tolist(), wanted, strict=False):
        assert float(written.subs(dict(zip(ranges, row, strict=True)))) == pytest.approx(value)
        with mp.workdps(40):
            assert run_rpn(rpn, dict(zip(ranges, row, strict=True))) == pytest.approx(value, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("tiles", [None, "2x2"])
@pytest.mark.parametrize("text", ON_CIRCUITS)
def test_functions_meet_their_target_on_both_back_ends(text, tiles, tmp_path):
    (ranges, rows, wanted), target = case(text, 3000), 4e-2 if text.startswith(("atan2", "where")) else 3e-3
    design = sheffer.train(formula=text, ranges=ranges, max_nrmse=target, tiles=tiles, out=tmp_path).design
    results = design.circuit.evaluate(design.encode(rows))
    assert np.std(design.decode(results)[:, 0] - wanted) < 1.5 * target * wanted.std() and not results[:, -1].any()
    if tiles:
        assert np.array_equal(on_fabric(design, Grid(2, 2), design.encode(rows[:300])), results[:300])


@pytest.mark.parametrize(
    ("text", "ranges", "row", "limit"),
    [
        ("sin(x)/x", {"x": (-10, 10)}, [0], 1),
        ("(1 - cos(x))/x**2", {"x": (-1, 2)}, [0], 0.5),
        ("(1 - cos(x))/x**2", {"x": (-1, 2)}, [1e-9], 0.5),
        ("x/(exp(x) - 1)", {"x": (0, 5)}, [0], 1),
        ("(x**2 - 1)/(x - 1)", {"x": (0, 3)}, [1], 2),
        ("1/x - 1/(exp(x) - 1)", {"x": (-1, 1)}, [0], 0.5),
        ("sin(5*x)/sin(x)", {"x": (-4, 4)}, [np.pi], 5),
        ("tan(x)*cos(x)", {"x": (0, 3)}, [np.pi / 2], 1),
        ("sin(y*x)/x", {"x": (-1, 1), "y": (1, 2)}, [0, 1.5], 1.5),
        ("sin(2*y - 2*x)/(x - y)", {"x": (0, 1), "y": (0, 1)}, [0.3, 0.3], -2),
        ("log(1 + x)/x", {"x": (-0.5, 4)}, [0], 1),
        ("x*(1 - log(x))", {"x": (0, 2)}, [0], 0),
        ("x**x", {"x": (0, 2)}, [0], 1),
    ],
)
def test_a_removable_singularity_gets_its_limit(text, ranges, row, limit):
    for graph in translate(parse(text), ranges).values():
        assert graph.evaluate(np.array([row], float))[0, 0] == pytest.approx(limit, abs=1e-10)


def test_the_pure_form_as_text_as_rpn_and_as_a_circuit(tmp_path):
    job = {"ranges": "x=-2:2 y=1:3", "max_nrmse": 0.01, "pure": True}
    result = sheffer.train(formula="y*sin(x)", out=tmp_path / "a", **job)
    text, rpn = ((tmp_path / "a" / name).read_text() for name in ("pure.txt", "pure.rpn"))
    assert set(re.findall(r"[^(),\s]+", text)) == set(rpn.split()) == {"eml", "1", "x", "y"}
    assert text.count("eml") == result.report["pure"][0]["nodes"]
    value = eval(text, {"eml": lambda u, v: cmath.exp(u) - cmath.log(v), "x": -0.7, "y": 2.2})
    assert value == pytest.approx(2.2 * np.sin(-0.7))
    assert result.design.predict(np.array([[-0.7, 2.2]]))[0, 0] == pytest.approx(value.real, abs=0.06)
    codes = random_codes(result.design.inputs, 1000)
    assert np.array_equal(on_pipeline(result.design, codes), result.design.circuit.evaluate(codes))
    assert sheffer.train(rpn=rpn, out=tmp_path / "b", **job).design == result.design


@pytest.mark.parametrize(
    ("text", "pure", "wanted"), [("atan2(max(x**2, y - 0.5), relu(x))", False, np.pi / 2), ("relu(x)/y + y", True, 1.5)]
)
def test_terms_that_are_exactly_zero_are_no_fault(text, pure, wanted, tmp_path):
    design = sheffer.train(formula=text, ranges="x=-1:1 y=0.5:2", max_nrmse=0.02, pure=pure, out=tmp_path).design
    results = design.circuit.evaluate(design.encode(np.array([[-0.2, 1.5]])))
    assert design.decode(results)[0, 0] == pytest.approx(wanted, abs=0.03) and not results[0, 1]


def test_the_shortest_known_trees_are_found():
    trees = Trees(["x", "y"])
    assert [trees.sizes[root] for root in trees.of(parse("a = exp(x); b = ln(x); c = x*y"), ["x", "y"])] == [1, 3, 8]


def test_eml_is_complex_only_in_a_pure_tree(tmp_path):
    job = {"formula": "x*eml(eml(0, -1), 1)", "ranges": "x=1:2", "max_nrmse": 0.1, "out": tmp_path}
    values = [sheffer.train(**job, pure=pure).design.real.evaluate(np.ones((1, 1)))[0, 0] for pure in (False, True)]
    assert values == pytest.approx([np.e, -np.e])
    with pytest.raises(InputError, match="not real at x = "):
        sheffer.train(formula="eml(1, x)", ranges="x=-2:-1", pure=True, out=tmp_path)


@pytest.mark.parametrize("zero", ["0", "x - x", "relu(x)"])
def test_sinc_of_what_is_always_zero_is_one(zero):
    for graph in translate(parse(f"x + sinc({zero})"), {"x": (-3, -1)}).values():
        assert graph.evaluate(np.array([[-2.5]]))[0, 0] == -1.5


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("x + where(sinc(0) > 0.5, 1, 0)", [0.5, 1.5]),
        ("sinc(relu(x))", [1, 2 * np.sin(0.5)]),
        ("x + relu(x)/relu(x)", [0.5, 1.5]),
        ("relu(x)*log(relu(x))", [0, np.log(0.5) / 2]),
        ("x + max(sqrt(sin(x)**2 + cos(x)**2 - 1), 0.25)", [-0.25, 0.75]),
    ],
)
def test_a_term_that_is_zero_over_a_whole_region_passes_the_check_against_mpmath(text, wanted):
    compiler = FormulaCompiler(parse(text), {"x": (-1, 1)}, {}, Goal(0.01), np.random.default_rng(0))
    assert compiler.truth(np.array([[-0.5], [0.5]]))[:, 0] == pytest.approx(wanted)


def test_a_pure_tree_refuses_a_number_beyond_floating_point(tmp_path):
    with pytest.raises(InputError, match="1e999, which is too large"):
        sheffer.train(formula="eml(x, 1e999)", ranges="x=0:1", pure=True, out=tmp_path)


@pytest.mark.parametrize(("text", "at_two"), [("sinc(min(x, 1.5))", np.sin(1.5) / 1.5), ("clip(x, -1, 1)/x", 0.5)])
def test_a_zero_that_cancels_keeps_a_kink_further_on(text, at_two):
    for graph in translate(parse(text), {"x": (-1.9, 2)}).values():
        assert abs(graph.evaluate(np.array([[0.0], [2]]))[:, 0]) == pytest.approx([1, at_two], abs=1e-9)
