"""Must-rules on real values, against the same conditions written in NumPy."""

import math
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from support import plain_port

from sheffer import InputError
from sheffer.cells import Builder, Design, IntegerBuilder, Port, kinds
from sheffer.flow.ruling import ruling_for
from sheffer.flow.tables import split_for, tables_of
from sheffer.project import load_project

NAN = math.nan
LEVELS = (0.1, 0.3, 2.5, 4, 7.25, 8, 12)


def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(0, 10, (90, 3)).round(2), columns=["a", "b", "size"])
    frame.loc[::9, "b"] = NAN
    return frame.assign(site=["north", "south", "east"] * 30, state=["low"] * 30 + ["mid"] * 30 + ["top"] * 30)


def ruling(target="state", **options):
    project = load_project(table(), target=target, ignore="size" if target == "state" else "state", **options)
    return ruling_for(split_for(project, *tables_of(project))[0], project, {})


def ruled(scores, **options):
    """The must-rules around a model that gives the classes those scores."""
    own = ruling(**options)
    inputs = [own.ports.get(column.name) or plain_port(column.name, 4) for column in own.data.features]
    graphs = {}
    for name, builder in (("real", Builder()), ("integer", IntegerBuilder([port.code_range for port in inputs]))):
        some = builder.compare(builder.input(0), 1)
        graphs[name] = builder.graph([builder.add(kinds.Argmax(tuple(builder.sum([(some, 1)], s) for s in scores)))])
    return own.finish(Design(inputs=tuple(inputs), outputs=(Port.category("state", own.data.target.labels),), **graphs))


def hard_rows():
    near = [math.nextafter(level, level + side) for level in LEVELS for side in (-1, 0, 1)]
    values = [-1e9, -3, *near, *np.random.default_rng(1).uniform(-1, 13, 30), 1e9]
    return np.array(list(product(values, [*values, NAN], [0, 1, 2, NAN])))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("a >= 7.25", lambda a, b, site: a >= 7.25),
        ("a > 0.3", lambda a, b, site: a > 0.3),
        ("0.1 < a <= 0.3", lambda a, b, site: (a > 0.1) & (a <= 0.3)),
        ("a >= 12", lambda a, b, site: a >= 12),
        ("a == 4", lambda a, b, site: a == 4),
        ("b < 2.5", lambda a, b, site: b < 2.5),
        ("not b >= 2.5", lambda a, b, site: b < 2.5),
        ("b is missing or a > 8", lambda a, b, site: np.isnan(b) | (a > 8)),
        ("a > 4 xor b > 4", lambda a, b, site: ((a > 4) != (b > 4)) & ~np.isnan(b)),
        ("a - 2*b > 0.3", lambda a, b, site: a - 2 * b > 0.3),
        ("site is SOUTH and 8 <= a", lambda a, b, site: (site == "south") & (a >= 8)),
        ("site not in (north, east)", lambda a, b, site: site == "south"),
    ],
)
def test_a_must_rule_fires_on_every_value_that_meets_it(condition, holds, tmp_path):
    design, rows = ruled((5, 3, 1), must=f"{condition} -> top"), hard_rows()
    sites = np.array([*(design.inputs[2].labels or "abc"), ""])[np.nan_to_num(rows[:, 2], nan=3).astype(int)]
    rows[:, 2] = rows[:, 2] if design.inputs[2].labels else 0
    rows = rows if design.inputs[1].missing_code is not None else np.where(np.isnan(rows), [0, 0, NAN], rows)
    wanted, fired = holds(rows[:, 0], rows[:, 1], sites), design.predict(rows)[:, 0] == 2
    assert wanted.any() and fired[wanted].all()
    assert ((design.real.evaluate(rows)[:, 0] == 2) == wanted).all()
    usual = np.isin(rows[:, :2], [-1e9, 1e9, *(math.nextafter(v, v + s) for v in LEVELS for s in (-1, 0, 1))]).any(1)
    assert np.mean(fired[~wanted & ~usual]) < 0.05
    (tmp_path / "design.json").write_text(design.to_json())
    assert Design.load(tmp_path / "design.json") == design


def test_a_forbidden_class_gives_way_to_the_next_best():
    design = ruled((1, 5, 3), must="a > 4 -> not mid")
    assert design.predict(np.array([[4, 0, 0], [4.001, 0, 0]]))[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize("level", LEVELS)
def test_rules_that_only_touch_are_both_kept(level):
    design = ruled((1, 5, 3), must=[f"a >= {level} -> top", f"a < {level} -> low"])
    rows = np.array([[value, 0, 0] for value in (level - 1e-6, level, level + 1e-6)])
    assert design.predict(rows)[:, 0].tolist() == [0, 2, 2]


def test_a_contradiction_is_refused_with_an_input_that_shows_it():
    with pytest.raises(InputError, match="contradict") as refusal:
        ruling(must=["a >= 7 -> top", "site is east -> not low", "b < 2 and a <= 7 -> mid"])
    found = re.search(r"where a = (.*), b = (.*), no state", str(refusal.value))
    assert float(found[1]) == 7 and float(found[2]) < 2
    assert "east" not in str(refusal.value)


def test_a_quantity_moves_to_the_nearest_value_that_is_allowed():
    own = ruling("size", must=["size <= 8", "a > 4 -> size >= 2.5"])
    inputs = (own.ports["a"], plain_port("b", 4), plain_port("site", 2))
    graphs = [
        builder.graph([builder.input(1)]) for builder in (Builder(), IntegerBuilder([p.code_range for p in inputs]))
    ]
    model = Design(inputs=inputs, outputs=(plain_port("size", 4),), real=graphs[0], integer=graphs[1])
    rows = np.array([[4, 1, 0], [4.001, 1, 0], [9, 5, 0], [0, 15, 0]])
    assert own.finish(model).predict(rows)[:, 0].tolist() == [1, 3, 5, 8]
    assert own.finish(model).real.evaluate(rows)[:, 0].tolist() == [1, 2.5, 5, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "sute > 3 -> top"}, r"Did you mean site\?\n  sute > 3 -> top\n  \^\^\^\^$"),
        ({"rule": "a > 3 -> -> top"}, r"not expected here.\n  a > 3 -> -> top\n {11}\^\^$"),
        ({"rule": "a > 3 and"}, "ends too soon"),
        ({"rule": "a > 3,5 -> top"}, "Decimals take a point"),
        ({"rule": "hott -> top", "predicates": {"hot": "a > 3"}}, r"Did you mean hot\?"),
        ({"rule": "site is soth -> top"}, r"Did you mean south\?"),
        ({"rule": "a -> top"}, "not a column of yes and no"),
        ({"rule": "a * b > 1 -> top"}, "only be multiplied or divided by a number"),
        ({"rule": "__import__('os') -> top"}, "is not a predicate"),
        ({"rule": "(" * 3000 + "not " * 100 + "top" + ")" * 3000}, "nested"),
        ({"rule": "p -> top", "predicates": {"p": "q", "q": "p"}}, "defined by itself"),
        ({"must": "p -> top", "predicates": {"p": {"when": "a > 1", "trainable": True}}}, "trainable"),
        ({"must": "p -> top", "predicates": {"p": {"neural": "a"}}}, "learned"),
        ({"must": "exists x: top(x)"}, "several rows"),
        ({"must": "a > 1 -> b > 1"}, "one target"),
        ({"must": ["top", "low"]}, "contradict"),
        ({"rule": "top", "tnorm": "hamacher"}, "product"),
        ({"missing": "sizr=0"}, "size"),
    ],
)
def test_a_fault_is_named(options, message):
    with pytest.raises(InputError, match=message):
        ruling(**options)
