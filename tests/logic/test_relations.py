"""Learned relations, against closures taken with sets."""

from itertools import product

import pandas as pd
import pytest
from support import cli

import sheffer
from sheffer import InputError

PARENTS = {("Ada", "Bea"), ("Ada", "Cal"), ("Bea", "Dot"), ("Dot", "Eli"), ("Cal", "Fay"), ("Gus", "Hal")}
PEOPLE = sorted({name for pair in PARENTS for name in pair})
FACTS = [f"parent({a}, {b})" for a, b in sorted(PARENTS)]
AXIOMS = [
    "parent(x, y) -> ancestor(x, y)",
    "forall x, y, z: ancestor(x, y) and ancestor(y, z) -> ancestor(x, z)",
    "parent(x, y) and parent(y, z) -> line(x, y, z)",
    "parent(x, y) -> child(y)",
]


def ancestors():
    found = set(PARENTS)
    for _ in PEOPLE:
        found |= {(a, d) for (a, b), (c, d) in product(found, found) if b == c}
    return found


def holding(out, formula):
    return set(map(tuple, sheffer.query(out, formula).iloc[:, :-2].to_numpy()))


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    (folder / "family.txt").write_text("\r\n".join(["% who is whose", *FACTS, "", *AXIOMS]), encoding="utf-8-sig")
    return sheffer.train(facts=folder / "family.txt", out=folder / "out")


def test_training_finds_the_closure_at_each_arity(family):
    assert holding(family, "ancestor(x, y)") == ancestors()
    assert holding(family, "child(x)") == {(b,) for _, b in PARENTS}
    assert holding(family, "line(x, y, z)") == {(a, b, d) for (a, b), (c, d) in product(PARENTS, PARENTS) if b == c}
    assert family.report["relations"]["ancestor"] == {"stated": 0, "inferred": len(ancestors()), "contradicted": 0}


def test_a_new_formula_is_answered(family):
    assert holding(family, "exists p: parent(p, x) and parent(p, bea) and x != Bea") == {("Cal",)}
    header, line = cli("query", family.folder, "forall x: not ancestor(x, x)").stdout.splitlines()
    assert header == "truth,holds" and line.endswith(",True")
    assert not sheffer.query(family, "ancestor(Gus, Eli)").holds[0]


def test_the_circuit_gives_the_relation(family):
    rows = pd.DataFrame(product(PEOPLE, PEOPLE, PEOPLE[:1]), columns=["first", "second", "third"])
    answers = sheffer.predict(sheffer.export(family), rows, engine="rtl")
    assert set(zip(*(rows[answers.ancestor == "true"][own] for own in ("first", "second")), strict=True)) == ancestors()


def test_an_open_world_keeps_the_closure_and_may_add_to_it(tmp_path):
    result = sheffer.train(facts=FACTS + AXIOMS[:2], closed_world=False, out=tmp_path)
    assert holding(result, "ancestor(x, y)") > ancestors()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["parnet(Ada, Hal)"], r"Fact 7.*Did you mean parent\?"),
        (["parent(Ada)"], "takes 2 argument"),
        (["not parent(Ada, Bea)"], "both stated and denied"),
        (["parent(x, Adda) -> old(x)"], r"Did you mean Ada\?"),
        (["parent(Ada, Hal"], "ends too soon"),
        ([f"meets(n{k}, n{k}, n{k})" for k in range(200)], "the limit is"),
        ([*(f"parent(n{k}, Ada)" for k in range(100)), "parent(a, b) and parent(c, d) -> parent(e, f)"], "groundings"),
    ],
)
def test_a_fault_is_named(more, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sheffer.train(facts=FACTS + more, out=tmp_path)
