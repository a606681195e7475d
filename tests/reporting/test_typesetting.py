import math
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sheffer.reporting.mathml import typeset

NAMES = {"a": 1.3, "b": 0.7, "pi": math.pi, "sin": math.sin, "sqrt": lambda x: x**0.5, "Abs": abs}
FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "2", "0.25", "pi", "3e-07"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({}) + ({})", "({}) - ({})", "({})*({})", "({})/({})", "({})**2", "-({})", "sqrt({})"]),
        inner,
        inner,
    ),
    max_leaves=8,
)


def as_read(element):
    """What a reader sees: only a fraction's bar, a root's and an exponent group without brackets."""
    parts = [as_read(own) for own in element]
    shapes = {"mfrac": "(({})/({}))", "msup": "{}**({})", "msqrt": "sqrt({})"}
    text = (element.text or "").translate(str.maketrans({"−": "-", "·": "*", "×": "*", "π": "pi"}))
    return shapes[element.tag].format(*parts) if element.tag in shapes else text + "".join(parts)


@given(FORMULAS)
def test_what_is_typeset_reads_as_the_same_number(formula):
    (terms,) = typeset(formula, 1)
    read = as_read(ElementTree.fromstring(f"<math>{''.join(terms)}</math>"))
    try:
        expected = eval(formula, NAMES)
    except ZeroDivisionError:
        return
    assert abs(eval(read, NAMES)) == pytest.approx(abs(expected)) and (
        isinstance(expected, complex) or eval(read, NAMES) == pytest.approx(expected)
    )


def test_names_stay_text_and_cases_are_rows():
    first, second = typeset("(Symbol('<b>&')**2, Piecewise((1, And(a < 2, b >= 1)), (Abs(a), True)))", 2)
    assert ElementTree.fromstring(first[0]).find("mi").text == "<b>&"
    rows = ["".join(row.itertext()) for row in ElementTree.fromstring(second[0]).iter("mtr")]
    assert rows == ["1if\xa0((a<2)∧(b≥1))", "|a|otherwise"]


@pytest.mark.parametrize("text", ["a +", "__import__('os').getpid()", "-" * 2900 + "a", "a + " * 1000 + "a", "(a, b)"])
def test_anything_else_is_left_as_text(text):
    assert typeset(text, 1) is None
