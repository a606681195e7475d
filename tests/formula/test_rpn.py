import math

import pytest

from sheffer import InputError
from sheffer.formula.evaluation import outputs_at
from sheffer.formula.rpn import formula_of, rpn_lines
from sheffer.formula.syntax import parse

VALUES = {"x": 1.7, "z": 0.6, "exp": 2.5}


def value(rpn):
    return outputs_at(parse(formula_of(rpn)), VALUES)[-1]


def words(text):
    return " ".join(word for line in rpn_lines(parse(text)) for word in line.partition("#")[0].split())


def test_a_tree_of_eml_cells_has_one_instruction():
    assert words("eml(1, eml(eml(1, x), 1))") == "1 1 x eml 1 eml eml"
    assert value("1 1 x EML  # e - ln x\n 1 eml eml") == pytest.approx(math.log(1.7))


@pytest.mark.parametrize(
    "text",
    [
        "x - (z - 1) - 2",
        "x/(z*3)/2",
        "-x**2 + (-z)**2",
        "2**x**z",
        "(2**x)**z",
        "exp*exp(-x)",
        "+x*-z",
        "x",
        "max(z, 1, x)",
        "x if z < 1 and not x <= z or z > 2 else 3",
        "x if 1 < z < 2 else (z >= 0)",
    ],
)
def test_a_listing_reads_back_as_the_same_formula(text):
    expected = eval(text.replace("exp(", "math.exp("), {"math": math, **VALUES})
    assert value("\n".join(rpn_lines(parse(text)))) == pytest.approx(float(expected))


def test_named_outputs_and_odd_names_read_back():
    again = parse(formula_of("\n".join(rpn_lines(parse("u = `a #b` + 1; `v w` = 2*u")))))
    assert list(again) == ["u", "v w"] and outputs_at(again, {"a #b": 2.0}) == [3, 6]


def test_negative_numbers_are_words():
    assert value("-2 2 ^ -1e-1 -") == pytest.approx(4.1)


@pytest.mark.parametrize(
    ("rpn", "message"),
    [
        ("x eml", "Word 2.*takes 2.*holds 1"),
        ("x 1", "leaves 2"),
        ("", "leaves 0"),
        ("x 1+2 *", "Word 2.*not a number"),
        ("x) 1 +", "Word 1"),
    ],
)
def test_bad_rpn_is_refused_with_its_word(rpn, message):
    with pytest.raises(InputError, match=message):
        formula_of(rpn)


def test_eml_takes_two_arguments_and_the_others_one():
    for text in ("eml(x)", "exp(x, 1)"):
        with pytest.raises(InputError, match="argument"):
            parse(text)
