"""Whatever a reader is given, it gives a result or an InputError."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sheffer
from sheffer import CheckError, Design, InputError
from sheffer.data.dataset import split_table
from sheffer.data.reading import read_table
from sheffer.formula.calculator import FUNCTIONS
from sheffer.formula.compiler import ordered_ranges
from sheffer.formula.syntax import parse
from sheffer.formula.translate import translate
from sheffer.hdl.schedule import schedule
from sheffer.logic.knowledge import Knowledge, Known
from sheffer.logic.relations import knowledge_base, read_lines
from sheffer.logic.rows import satisfaction
from sheffer.logic.rulebook import Rulebook
from sheffer.project import Project, load_project
from sheffer.rule_options import RuleOptions

FIXTURES = Path(__file__).parent / "fixtures"
NUMBERS = ["0", "1", "2", "-1", "0.5", "1e308", "1e-320", "1e999", "9" * 30]
fuzzed = settings(suppress_health_check=list(HealthCheck))


def spoilt(texts):
    """Mostly well formed, and sometimes with a piece replaced by anything."""
    cuts = st.tuples(texts, st.integers(0, 40), st.integers(0, 3), st.text(max_size=3) | st.sampled_from("()`,:.'-"))
    return texts | cuts.map(lambda own: own[0][: own[1]] + own[3] + own[0][own[1] + own[2] :])


def grown(leaves, forms):
    def node(parts):
        return st.builds(str.format, st.sampled_from(forms), parts, parts, parts)

    return spoilt(st.recursive(st.sampled_from(leaves), node, max_leaves=12))


@fuzzed
@given(
    grown(
        ["x", "x", "x", "pi", *NUMBERS],
        [*(f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "/", "**", "<", "and"] * 6), "where({}, {}, {})"]
        + [f"{name}({words})" for name in FUNCTIONS for words in ("{}", "{}", "{}, {}")],
    ),
    st.sampled_from([(1, 2), (-1, 1), (0, 1e100), (1e-100, 1)]),
)
def test_formulas(text, ends):
    with suppress(InputError):
        formula = parse(text)
        assert translate(formula, ordered_ranges(formula, {"x": ends}))


RULE_FORMS = ["{} and {}", "({} or {})", "{} -> {}", "not {}", "({}) <-> {}", "{} xor {}", "forall x: {}"]
RULE_FORMS += ["exists y: {}", "{} < {}", "{} == {}", "{} + {}", "{} * {}", "{} / {}", "{} is {}", "{} in ({}, {})"]
COLUMNS = Known(name="a"), Known(name="site", labels=("n", "s")), Known(name="ok", labels=("0", "1"), is_output=True)


@fuzzed
@given(
    grown(["a", "a > 1", "site is n", "site", "n", "ok", "ok(x)", "a(y)", "x", "p", "missing", *NUMBERS], RULE_FORMS)
)
def test_rules(text):
    with suppress(InputError):
        book = Rulebook(Knowledge(rules=[text], predicates={"p": "a < 2"}, columns=COLUMNS))
        values = {"a": np.array([0, 3, np.nan]), "site": np.array([0, np.nan, 1]), "ok": np.array([0.0, 1, 1])}
        assert 0 <= satisfaction(book, book.formulas[0], values) <= 1


@fuzzed
@given(grown(["p(x, y)", "p(Ann, x)", "q(Bob)", "x", "Ann", "1", "'a b'"], [*RULE_FORMS, "p({}, {})", "{}. {}"]))
def test_facts(text):
    with suppress(InputError):
        assert knowledge_base(list(read_lines(["p(Ann, Bob)", text])), RuleOptions()).facts["p"].any()


def places(value):
    inner = value.items() if isinstance(value, dict) else enumerate(value[:12]) if isinstance(value, list) else ()
    return [(value, key) for key, _ in inner] + [
        place
        for own in (value.values() if isinstance(value, dict) else value if inner else ())
        for place in places(own)
    ]


ODD = st.sampled_from([None, True, "", "sum", [], {}, [0], [[]], [0, 0, 0], ["a"], -1, 0, 1, 2, 63, 0.5, 1e308, 10**30])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@fuzzed
@given(
    st.sampled_from(sorted(set(FIXTURES.glob("*-1.json")) - {FIXTURES / "relations-1.json"})),
    st.randoms(use_true_random=True),
    ODD,
)
def test_designs(tmp_path, path, pick, odd):
    fields = json.loads(path.read_bytes())
    holder, key = pick.choice(places(fields))
    holder[key] = odd
    if pick.random() < 0.15:
        del holder[key]
    (tmp_path / "design.json").write_text(json.dumps(fields))
    with suppress(InputError, CheckError):
        design = Design.load(tmp_path / "design.json")
        rows = pd.DataFrame({port.name: [port.labels[0] if port.labels else 1.0] for port in design.inputs})
        for engine in ("float", "integer"):
            assert len(sheffer.predict(tmp_path, rows, engine=engine)) == 1
        assert sheffer.explain(tmp_path, rows) and schedule(design, 10).latency


@fuzzed
@given(
    st.dictionaries(
        st.sampled_from([*Project.model_fields, "must"]),
        ODD | st.sampled_from([{"a": []}, {"a": {"b": 1}}, [{"a": 1}], "x=1:2"]),
        max_size=2,
    )
)
def test_project_files(tmp_path, fields):
    (tmp_path / "project.yaml").write_text(json.dumps({"data": "t.csv", "target": "y"} | fields))
    with suppress(InputError):
        assert load_project(tmp_path / "project.yaml").out


@fuzzed
@given(st.lists(st.tuples(st.integers(0, 200), st.sampled_from([*'",;\t\n\r 0e-?\0é', ",,,", "a,b,y\n"])), max_size=5))
def test_tables(tmp_path, changes):
    text = "a,b,y\n" + "".join(f"{k * 7 % 11}.5,{'uv'[k % 2]},{k % 3}\n" for k in range(24))
    for place, piece in changes:
        text = text[:place] + piece + text[place:]
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    for drop in (False, True):
        with suppress(InputError):
            assert len(split_table(read_table(tmp_path / "t.csv", drop), None, "y", None, (), 0)[0].train)
