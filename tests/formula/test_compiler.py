import math

import numpy as np
import pandas as pd
import pytest
import sympy
from support import on_pipeline, random_codes

import sheffer
from sheffer import CheckError, InputError
from sheffer.formula.evaluation import outputs_at
from sheffer.formula.printing import formula_texts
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
    ("a*sin(b)*cos(3*b)", "a=1:5 b=-20:30", 1e-3),
    ("asin(a*sin(b))", "a=0:1 b=1:5", 1e-4),
    ("Piecewise((exp(a), a < 5), (100, True))", "a=0:100", 1e-3),
    ("Piecewise((1/a, Abs(a) > 0.1), (0, True))", "a=-1:1", 1e-2),
    ("atan2(b, a)", "a=-1:1 b=-1:1", 1e-2),
    ("sin(sqrt(a**2 + b**2))/sqrt(a**2 + b**2)", "a=-5:5 b=-5:5", 1e-2),
]


def numpy_function(text, names):
    return sympy.lambdify(sympy.symbols(list(names)), sympy.sympify(text), "numpy")


def nrmse(design, text, ranges):
    generator = np.random.default_rng(5)
    rows = np.column_stack([generator.uniform(*ranges[port.name], 300_000) for port in design.inputs])
    with np.errstate(all="ignore"):
        truth = numpy_function(text, [port.name for port in design.inputs])(*rows.T)
    assert design.real.evaluate(rows)[:, 0] == pytest.approx(truth, rel=1e-8, abs=1e-8 * truth.std())
    return np.sqrt(np.mean((design.predict(rows)[:, 0] - truth) ** 2)) / truth.std()


pytestmark = pytest.mark.usefixtures("little_refining")


@pytest.mark.parametrize(("text", "ranges", "target"), FORMULAS)
def test_a_formula_meets_its_target_and_its_rtl_matches(text, ranges, target, tmp_path):
    design = sheffer.train(formula=text, ranges=ranges, max_nrmse=target, out=tmp_path).design
    assert target / 3 < nrmse(design, text, load_project(formula=text, ranges=ranges).ranges) <= target
    codes = random_codes(design.inputs, 300)
    assert (on_pipeline(design, codes) == design.circuit.evaluate(codes)).all()


def test_a_long_product_is_a_sum_of_logarithms(tmp_path):
    design = sheffer.train(formula="a*b/(c*d)", ranges="a=1:5 b=1:5 c=1:5 d=1:5", max_nrmse=1e-2, out=tmp_path).design
    assert {cell.kind for cell in design.real.cells} == {"input", "ln", "sum", "exp"}
    assert not {"mul", "product"} & {cell.kind for cell in design.integer.cells}
    assert all(origin in range(len(design.real.cells)) for origin in design.integer.origins)


def test_a_budget_trades_latency_for_area(tmp_path):
    job = {"formula": "log(a)", "ranges": "a=1:9", "max_nrmse": 0.005, "out": tmp_path}
    fastest = sheffer.train(**job).report["estimate"]["lut4"]
    report = sheffer.build(**job, max_luts=int(0.85 * fastest)).report
    assert report["area"]["lut4"] <= 0.85 * fastest and report["score"]["fixed"] <= 0.005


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
        ("12/-(a*2) + 4/+(a/3)", 2),
        ("LN(e)*a + log10(100)", 5),
        ("a × 2 − log2(8)", 3),
        ("a² ÷ 2 + np.Abs(-a)⁻¹", 4.5 + 1 / 3),
        ("ArcSin(a/6) + arsinh(0) + log(9*a, 3)", math.pi / 6 + 3),
        ("1 if a > 2 and not a >= 4 else 2", 1),
        ("a < 2 || a ≥ 3 ? 5 : 1 < a < 2 ? 6 : 7", 5),
        ("IF((a > 1) & (a < 3), 1, 0) + (a <= 3)*10", 10),
        ("Piecewise((1, a < 2), (2*a, a < 3.5), (0, True))", 6),
    ],
)
def test_precedence_and_spellings(text, wanted):
    formula = parse(text)
    assert translate(formula, {"a": (1, 4)})["logs"].evaluate(np.array([[3.0]]))[0, 0] == pytest.approx(wanted)
    assert outputs_at(formula, {"a": 3.0})[0] == pytest.approx(wanted)
    assert float(sympy.sympify(formula_texts(formula, ["a"])[0]).subs("a", 3)) == pytest.approx(wanted)


def test_names_that_sympy_knows_stay_variables():
    names = ["I", "E", "lambda", "gamma", "Größe", "pi"]
    (text,) = formula_texts(parse("I*E + lambda/gamma - Größe**pi"), names)
    assert {symbol.name for symbol in sympy.sympify(text).free_symbols} == set(names)


@pytest.mark.parametrize(
    ("text", "ranges", "message"),
    [
        ("a +* 2", "a=1:2", "does not parse: '\\*' is not expected"),
        ("(a + 2", "a=1:2", "ends too soon"),
        ("", "a=1:2", "ends too soon"),
        ("__import__('os').system('true')", "a=1:2", "does not parse"),
        ("sine(a)", "a=1:2", "calls sine.*Did you mean sin"),
        ("2a", "a=1:2", "Write \\* between factors"),
        ("0,5*a", "a=1:2", "Decimals take a point"),
        ("u = a; u = 2*a", "a=1:2", "defines u twice"),
        ("u = v; v = a", "a=1:2", "v without a range"),
        ("where(a == 1, 0, a)", "a=0:2", "tests for equality"),
        ("where(a, 0, 1)", "a=0:2", "a stands where a condition must"),
        ("Piecewise((a, a < 1))", "a=0:2", "True as its last"),
        ("max(a)", "a=0:2", "takes 2 or more"),
        ("tan(a)", "a=0:2", r"tan\(a\) has a pole at a = 1.5708$"),
        ("2 + cot(a)", "a=1:4", r"cot\(a\) has a pole at a = 3.14159$"),
        ("asin(a*b)", "a=0:1 b=0:1.5", r"a\*b is inside asin and is 1.5 at a = 1, b = 1.5"),
        ("acosh(a)", "a=0.5:2", "inside acosh and is 0.5"),
        ("atanh(a)", "a=0:1", "inside atanh and is 1 "),
        ("log10(a)", "a=-1:1", r"log10\(a\) has no real value at a = -1"),
        ("where(a > 0, log(a), 0)", "a=-1:1", "inside a logarithm and reaches zero"),
        ("where(a > -0.5, sqrt(a), 0)", "a=-1:1", "under a root"),
        ("cos(a)/a", "a=-1:1", "a is a divisor and reaches zero at a = 0$"),
        ("sin(a)/a**2", "a=-1:1", "reaches zero at a = 0$"),
        ("(a - 1.001)/(a - 1)", "a=0:2", "reaches zero at a = 1$"),
        ("sin(2*a)/sin(3*a)", "a=-0.5:1.5", "reaches zero at a = 1.0472$"),
        ("1/a + b", "a=0:1 b=0:1", "a is a divisor"),
        ("b*log(a)", "a=0:1 b=0:1", "inside a logarithm and reaches zero"),
        ("a*b", "a=1:2", "b without a range"),
        ("a", "a=1:2 b=1:2", "range for b"),
        ("a", "a=2:1", "LOW below HIGH"),
        ("a", "a=1..2", "a=LOW:HIGH"),
        ("a - a", "a=1:2", "is 0 all over"),
        ("1/a", "a=-1:2", "a is a divisor and reaches zero at a = 0$"),
        ("a/a", "a=0:2", "is 1 all over"),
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


def test_several_outputs_share_their_terms(tmp_path):
    job = {"ranges": "a=1:4 b=1:4", "max_nrmse": 1e-4, "out": tmp_path}
    apart = sum(
        sheffer.train(formula=text, **job).report["estimate"]["lut4"]
        for text in ("sqrt(a**3 + b)", "a - sqrt(a**3 + b)/4")
    )
    both = sheffer.train(formula="root = sqrt(a**3 + b)\nrest = a - root/4", **job)
    assert both.report["estimate"]["lut4"] < 0.8 * apart
    answers = sheffer.predict(both, pd.DataFrame({"b": [1.0], "a": [2.0]}))
    assert answers.to_dict("records") == [pytest.approx({"root": 3, "rest": 1.25}, abs=2e-3)]
    assert [float(part.subs({"a": 2, "b": 1})) for part in sympy.sympify(both.report["formula"])] == [3, 1.25]
    assert [output["nrmse"] <= 1e-4 for output in both.report["error"]] == [True, True]


def test_any_name_can_be_a_variable(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "formula:\n  net flow: '`flow in` - if*sin(sin) + `not`'\n"
        "ranges: '`flow in` = 0:1, if=1:2 sin=-pi/2:pi `not`=0:1'\nmax_nrmse: 0.01"
    )
    result = sheffer.train(tmp_path / "job.yaml", out=tmp_path / "out")
    rows = pd.DataFrame({"flow in": [0.5], "if": [2.0], "sin": [math.pi / 6], "not": [0.25]})
    assert sheffer.predict(result, rows, engine="float")["net flow"][0] == pytest.approx(-0.25)


def test_block_ram_and_dsps_are_used_only_where_allowed(tmp_path):
    job = {"formula": "b*atan(a)", "ranges": "a=0:9 b=-1:1", "max_nrmse": 1e-4, "out": tmp_path}
    plain = sheffer.train(**job)
    assert not any(getattr(cell, "dsp", None) or getattr(cell, "block", None) for cell in plain.design.integer.cells)
    report = sheffer.build(**job, dsp=True, bram=True).report
    assert report["area"]["dsp"] and report["area"]["bram"] and not report["simulation"]["mismatches"]
    assert report["area"]["lut4"] < plain.report["estimate"]["lut4"] / 2


def test_multipliers_are_chosen_where_they_beat_logarithms(tmp_path):
    design = sheffer.train(formula="a*b + c", ranges="a=1:2 b=1:2 c=0:1", max_nrmse=1e-5, out=tmp_path).design
    assert "table" not in {cell.kind for cell in design.integer.cells}


def test_a_design_far_beyond_the_part_is_refused_with_its_size(tmp_path):
    with pytest.raises(CheckError, match=r"about \d+ LUT4.*has 1280.*--part"):
        sheffer.build(
            formula="exp(a)*sin(b)/c", ranges="a=0:2 b=0:3 c=1:2", max_nrmse=1e-7, part="ice40-hx1k", out=tmp_path
        )
