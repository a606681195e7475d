import numpy as np
import pytest
import sympy

from sheffer import InputError
from sheffer.laws import find_law
from sheffer.laws.expression import FUNCTIONS, ONE, Factor, Node, Term, group
from sheffer.laws.fitting import Meter, Program, Sample
from sheffer.laws.pieces import find_pieces
from sheffer.laws.tidying import tidy
from sheffer.laws.writing import expression_of

a, b, c = SYMBOLS = sympy.symbols("a b c", real=True)


def rows_of(truth, low=1, count=600, columns=3):
    x = np.random.default_rng(0).uniform(low, 3, (count, columns))
    return x, sympy.lambdify(SYMBOLS, truth)(*x.T[:3])


@pytest.mark.parametrize(
    ("truth", "low"),
    [
        (3 * a**2 / (4 * sympy.pi * sympy.sqrt(b)), 1),
        (sympy.E * a * sympy.sin(b), 1),
        (a * b * c - b**2 / 2, -3),
        (sympy.E - sympy.log(sympy.exp(b) - sympy.log(a)), 1),
    ],
    ids=str,
)
def test_a_law_comes_back_with_exact_constants(truth, low):
    finding = find_law(*rows_of(truth, low), effort=3)
    assert sympy.simplify(finding.law.expression(SYMBOLS) - truth) == 0
    assert finding.fit == "exact" and not finding.outliers.any()
    assert [law.size for law in finding.front] == sorted(law.size for law in finding.front)


def test_a_constant_near_a_short_number_snaps_only_if_the_data_agree():
    x, y = rows_of(a * b)
    noise = 1e-3 * np.random.default_rng(1).normal(size=len(y))
    assert find_law(x, np.pi * y + noise, effort=0.02).law.expression(SYMBOLS) == sympy.pi * a * b
    scale, rest = find_law(x, 3.1405 * y + noise, effort=0.02).law.expression(SYMBOLS).as_coeff_Mul()
    assert rest == a * b and scale == pytest.approx(3.1405, abs=5e-5)


def test_noise_outliers_and_idle_columns_leave_the_law_as_it_is():
    x, y = rows_of(a**2 / b, columns=16)
    random = np.random.default_rng(1)
    y += 0.01 * y.std() * random.normal(size=len(y))
    y[::25] += random.choice([-40, 25], len(y[::25]))
    finding = find_law(x, y, effort=0.1)
    assert finding.law.expression([*SYMBOLS, *map(str, range(13))]) == a**2 / b and finding.fit == "noise"
    assert np.flatnonzero(finding.outliers).tolist() == list(range(0, len(y), 25))


def test_a_jump_is_an_approximation_until_it_is_cut_into_pieces():
    truth = sympy.Piecewise((a * b, c >= 2.5), (b / a, True))
    x, y = rows_of(truth)
    whole = find_law(x, y, effort=0.01)
    assert whole.fit == "approximation" and not whole.outliers.any()
    switch, fit = find_pieces(x, y, whole, 0.02, 0)
    assert fit == "exact" and switch.expression(SYMBOLS) == truth


def test_a_law_takes_rows_like_those_that_it_was_found_on():
    x = np.linspace(1, 3, 50)
    law = find_law(x, 3 * x**2, effort=0.01).law
    assert law([2, 5]) == pytest.approx([12, 75]) and law([[2]]) == pytest.approx([12]) and not len(law([]))
    for rows in (np.ones((4, 2)), np.ones((4, 0)), 2.0):
        with pytest.raises(InputError, match="takes rows of 1 number"):
            law(rows)


@pytest.mark.parametrize(("x", "y"), [(1, 2), ([1, 2], [1, 2]), ([1, 2, 3], [1, 2, np.nan]), (["a"] * 3, [1, 2, 3])])
def test_rows_that_hold_no_law_are_refused(x, y):
    with pytest.raises(InputError, match="A law needs"):
        find_law(x, y)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_slopes_and_tidying_agree_with_sympy(function):
    inner = Node(function, (Term(-0.11, True, (Factor(0, 1.3, True), Factor(1, -1.0))), Term(-0.35)))
    law = group(Term(2.2, True, (Factor(inner, 3.0), Factor(group(ONE, Term(0.7, True, (Factor(2),))), 0.6, True))))
    x, y = rows_of(a, count=20)
    sample, program = Sample(x, y, Meter()), Program(law, 3)
    trace = sample.trace(program)

    def by_sympy(tree):
        atoms = sample.trace(Program(tree, 3)).atoms
        return sympy.lambdify(SYMBOLS, expression_of(tree, SYMBOLS, atoms))(*x.T)

    assert trace.atoms[law] == pytest.approx(by_sympy(law), rel=1e-12)
    assert by_sympy(tidy(law, sample.positive)) == pytest.approx(by_sympy(law), rel=1e-9)
    for slopes, place in zip(trace.jacobian, program.free, strict=True):
        if place < program.terms:
            moved = program.law(program.constants + 1e-7 * (np.arange(len(program.constants)) == place))
            assert (by_sympy(moved) - by_sympy(law)) / 1e-7 == pytest.approx(slopes, rel=1e-4, abs=1e-7)
