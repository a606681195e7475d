import math

import pytest

from sheffer import InputError
from sheffer.formula.rpn import formula_of, rpn_lines
from sheffer.formula.syntax import parse

VALUES = {"x": 1.7, "z": 0.6, "exp": 2.5}


def words(text):
    return " ".join(word for line in rpn_lines(parse(text)) for word in line.partition("#")[0].split())


def test_a_tree_of_eml_cells_has_one_instruction():
    assert words("eml(1, eml(eml(1, x), 1))") == "1 1 x eml 1 eml eml"
    assert parse(formula_of("1 1 x EML  # e - ln x\n 1 eml eml")).value(VALUES) == pytest.approx(math.log(1.7))


@pytest.mark.parametrize(
    "text", ["x - (z - 1) - 2", "x/(z*3)/2", "-x**2 + (-z)**2", "2**x**z", "(2**x)**z", "exp*exp(-x)", "+x*-z", "x"]
)
def test_a_listing_reads_back_as_the_same_formula(text):
    again = parse(formula_of("\n".join(rpn_lines(parse(text)))))
    expected = eval(text.replace("exp(", "math.exp("), {"math": math, **VALUES})
    assert again.value(VALUES) == pytest.approx(expected)


def test_negative_numbers_are_words():
    assert parse(formula_of("-2 2 ^ -1e-1 -")).value({}) == pytest.approx(4.1)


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
