import numpy as np
import pytest
import sympy
from support import in_verilator, random_codes

import sheffer
from sheffer import CheckError, InputError
from sheffer.formula import compiler
from sheffer.formula.printing import expression_text
from sheffer.formula.syntax import parse
from sheffer.formula.translate import translate
from sheffer.project import load_project

FORMULAS = [
    ("a*b**2/(3*c)", "a=1:5 b=0.5:2 c=1:3", 1e-2),
    ("a*b**2/(3*c)", "a=1:5 b=0.5:2 c=1:3", 1e-5),
    ("a*b - c", "a=-1:1 b=-2:3 c=0:1", 1e-3),
    ("a/b", "a=-5:5 b=-3:-0.1", 1e-3),
    ("a**3 - 2*a + 1", "a=-2:2", 1e-6),
    ("sqrt(a**2 + b**2)", "a=-1:1 b=-1:1", 1e-4),
    ("sqrt(9 - a**2)", "a=0:3", 1e-3),
    ("sqrt(log(a))", "a=1:5", 1e-5),
    ("sqrt(a)", "a=1:1000", 1e-5),
    ("log(a)", "a=0.001:1000", 1e-4),
    ("exp(-a/b)*c", "a=0:500 b=0.5:2 c=0:1", 1e-2),
    ("a**b", "a=0:2 b=1:3", 1e-2),
    ("1/(a*a - 2*a*b + b*b + 0.1)", "a=0:2 b=0:2", 1e-2),
    ("6.674e-11*a*b/c**2", "a=1:100 b=1e22:6e24 c=6e6:4e7", 1e-3),
    ("-a", "a=1e6:1000001", 1e-3),
    ("2**a - (-b)**3", "a=-3:3 b=1:2", 1e-3),
]


def numpy_function(text, names):
    return sympy.lambdify(sympy.symbols(list(names)), sympy.sympify(text), "numpy")


def nrmse(design, text, ranges):
    generator = np.random.default_rng(5)
    rows = np.column_stack([generator.uniform(*ranges[port.name], 300_000) for port in design.inputs])
    truth = numpy_function(text, [port.name for port in design.inputs])(*rows.T)
    assert design.real.evaluate(rows)[:, 0] == pytest.approx(truth, rel=1e-8, abs=1e-8 * truth.std())
    return np.sqrt(np.mean((design.predict(rows)[:, 0] - truth) ** 2)) / truth.std()


@pytest.fixture(autouse=True)
def _little_refining(monkeypatch):
    monkeypatch.setattr(compiler, "_REFINING_WORK", 200)
    monkeypatch.setattr(compiler, "_MOST_REFINEMENTS", 5)


@pytest.mark.parametrize(("text", "ranges", "target"), FORMULAS)
def test_a_formula_meets_its_target_and_its_rtl_matches(text, ranges, target, tmp_path):
    design = sheffer.train(formula=text, ranges=ranges, max_nrmse=target, out=tmp_path).design
    assert target / 3 < nrmse(design, text, load_project(formula=text, ranges=ranges).ranges) <= target
    codes = random_codes(design.inputs, 3000)
    assert (in_verilator(design, codes) == design.circuit.evaluate(codes)).all()


def test_a_long_product_is_a_sum_of_logarithms(tmp_path):
    design = sheffer.train(formula="a*b/(c*d)", ranges="a=1:5 b=1:5 c=1:5 d=1:5", max_nrmse=1e-2, out=tmp_path).design
    assert {cell.kind for cell in design.real.cells} == {"input", "ln", "sum", "exp"}
    assert "mul" not in {cell.kind for cell in design.integer.cells}
    assert all(origin in range(len(design.real.cells)) for origin in design.integer.origins)


def test_a_budget_trades_latency_for_area(tmp_path):
    job = {"formula": "sqrt(a)", "ranges": "a=0:1", "max_nrmse": 0.01, "out": tmp_path}
    fastest = sheffer.train(**job).report["estimate"]["lut4"]
    report = sheffer.build(**job, max_luts=int(0.7 * fastest)).report
    assert report["area"]["lut4"] <= 0.7 * fastest and report["score"]["fixed"] <= 0.01


def test_fixed_ports_are_kept(tmp_path):
    ports = {
        "a": {"bits": 12, "step": 0.001},
        "b": {"bits": 12, "mantissa_bits": 8, "step": 1e-4},
        "y": {"bits": 16, "signed": True, "step": 1 / 512},
    }
    ranges = {"a": (0.5, 4), "b": (0.05, 700)}
    design = sheffer.train(formula="a*log(b)", ranges=ranges, ports=ports, max_nrmse=2e-3, out=tmp_path).design
    assert [(p.bits, p.offset, p.step) for p in design.inputs + design.outputs] == [
        (12, 0, 0.001),
        (12, 0, 1e-4),
        (16, 0, 1 / 512),
    ]
    assert nrmse(design, "a*log(b)", ranges) <= 2e-3


def test_a_fixed_port_flags_codes_beyond_the_range(tmp_path):
    ports = {"a": {"bits": 10, "step": 0.01}}
    design = sheffer.train(formula="1/a", ranges="a=1:5", ports=ports, max_nrmse=0.02, out=tmp_path).design
    rows = np.array([[0.2], [1], [3], [5], [9]])
    assert design.circuit.evaluate(design.encode(rows))[:, 1].tolist() == [1, 0, 0, 0, 1]
    assert design.predict(rows)[:, 0] == pytest.approx([1, 1, 1 / 3, 0.2, 0.2], abs=0.03)


def test_a_target_that_the_ports_rule_out_fails(tmp_path):
    with pytest.raises(CheckError, match=r"error target of 0\.001 cannot be met"):
        sheffer.train(formula="exp(a)", ranges="a=0:3", ports={"a": {"bits": 4, "step": 0.2}}, out=tmp_path)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("-2**2*a", -12),
        ("2^3^2/a", 512 / 3),
        ("2**-1*a", 1.5),
        ("a-1-1", 1),
        ("12/a/2", 2),
        ("LN(e)*a + log10(100)", 5),
        ("a × 2 − log2(8)", 3),
    ],
)
def test_precedence_and_spellings(text, wanted):
    formula = parse(text)
    assert translate(formula, {"a": (1, 4)}).evaluate(np.array([[3.0]]))[0, 0] == pytest.approx(wanted)
    assert formula.value({"a": 3.0}) == pytest.approx(wanted)
    assert float(sympy.sympify(expression_text(formula, ["a"])).subs("a", 3)) == pytest.approx(wanted)


def test_names_that_sympy_knows_stay_variables():
    names = ["I", "E", "lambda", "gamma", "Größe", "pi"]
    text = expression_text(parse("I*E + lambda/gamma - Größe**pi"), names)
    assert {symbol.name for symbol in sympy.sympify(text).free_symbols} == set(names)


@pytest.mark.parametrize(
    ("text", "ranges", "message"),
    [
        ("a +* 2", "a=1:2", "does not parse: '\\*' is not expected"),
        ("(a + 2", "a=1:2", "ends too soon"),
        ("", "a=1:2", "ends too soon"),
        ("__import__('os').system('true')", "a=1:2", "does not parse"),
        ("sin(a)", "a=1:2", "calls sin"),
        ("a*b", "a=1:2", "b without a range"),
        ("a", "a=1:2 b=1:2", "range for b"),
        ("a", "a=2:1", "LOW below HIGH"),
        ("a", "a=1..2", "a=LOW:HIGH"),
        ("a - a", "a=1:2", "is 0 all over"),
        ("1/a", "a=-1:2", "a is a divisor and reaches zero at a = 0$"),
        ("a/a", "a=0:2", "reaches zero at a = 0"),
        ("b/(a - 1.3)**2", "a=0:2 b=1:2", "at a = 1.3$"),
        ("1/(a*a - 2*a + 1)", "a=0:3", "reaches zero at a = (1|0.99)"),
        ("a/0", "a=1:2", "0 is a divisor"),
        ("log(a)", "a=0:1", "inside a logarithm and reaches zero"),
        ("log(a - b)", "a=1:2 b=0:3", "a - b is inside a logarithm and is -2 at a = 1, b = 3"),
        ("sqrt(a)**2", "a=-1:1", "under a root"),
        ("a**b", "a=-1:1 b=1:2", "variable power"),
        ("exp(exp(a))", "a=0:10", "passes 1e\\+150"),
        ("a*9**9**9", "a=0:1", "too large"),
        ("(" * 500 + "a" + ")" * 500, "a=0:1", "nested"),
    ],
)
def test_a_bad_formula_gets_one_clear_message(text, ranges, message, tmp_path):
    with pytest.raises(InputError, match=message.replace("$", r"\.$")):
        sheffer.train(formula=text, ranges=ranges, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
