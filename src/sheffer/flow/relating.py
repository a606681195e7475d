"""A knowledge base's job, from its facts and axioms to a Design; and queries of what it learned."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.cells.names import module_name
from sheffer.errors import InputError
from sheffer.flow.stages import Trained
from sheffer.logic.formulas import Formula
from sheffer.logic.fuzzy import GROUNDINGS_AT_ONCE, Semantics, groundings, spread
from sheffer.logic.knowledge import Relations, stored_in
from sheffer.logic.relations import MOST_ATOMS, Vocabulary, knowledge_base, read_lines
from sheffer.logic.syntax import found_name, parse, suggestion
from sheffer.logic.tensors import TensorWorld, circuit_of, first_weights
from sheffer.progress import working
from sheffer.project import Project
from sheffer.rule_options import Logic

if TYPE_CHECKING:
    import pandas as pd

_CRISP = Logic(tnorm="godel", forall="min", exists="max")
_TEST_ROWS = 4096


def relations_job(project: Project) -> Trained:
    assert project.facts is not None
    options = project if "forall" in project.model_fields_set else project.model_copy(update={"forall": "mean"})
    base = knowledge_base(list(read_lines(project.facts)), options)
    predicates = list(base.relations.predicates)
    for name in project.target or ():
        if not found_name(name, predicates):
            raise InputError(f"--target: {name!r} is not a predicate. {suggestion(name, predicates)}")
    from sheffer.model.logic.relations import train_relations

    relations = train_relations(base, project.closed_world, project.effort, project.seed, project.device)
    working("train: taking each axiom on all its groundings")
    world = TensorWorld(relations)
    soft, crisp = Semantics(world, relations), Semantics(world.crisp(), _CRISP)
    rules = [
        {"rule": rule.title, "after": float(np.clip(soft(axiom), 0, 1)), "holds": bool(crisp(axiom) >= 0.5)}
        for rule, axiom in zip(relations.rules, base.axioms, strict=True)
    ]
    counts = {
        name: {
            "stated": int(np.count_nonzero(facts > 0)),
            "inferred": int(np.count_nonzero((world.logits[name] >= 0) & (facts == 0))),
            "contradicted": int(np.count_nonzero((facts != 0) & ((world.logits[name] >= 0) != (facts > 0)))),
        }
        for name, facts in base.facts.items()
    }
    notes = [f"{n} fact(s) of {name} came out the other way." for name in counts if (n := counts[name]["contradicted"])]
    notes += [f"The axiom `{rule['rule']}` does not hold for all constants." for rule in rules if not rule["holds"]]
    notes += ["Look for statements that conflict, or raise --effort."] * bool(notes)
    chosen = list(dict.fromkeys(found_name(name, predicates) for name in project.target or predicates))
    name = project.name or module_name(project.facts.stem if isinstance(project.facts, Path) else "relations")
    design = replace(circuit_of(relations, chosen), name=name)
    rows = np.random.default_rng(project.seed).integers(len(relations.constants), size=(_TEST_ROWS, len(design.inputs)))
    job = {"kind": "relations", "constants": len(relations.constants), "closed_world": project.closed_world}
    facts = {"job": job, "notes": notes, "relations": counts, "logic": {"rules": rules, "thresholds": []}}
    return Trained(design, facts, tuple(port.name for port in design.inputs), rows.astype(float), None)


def answers(design: Design, text: str, everything: bool) -> pd.DataFrame:
    import pandas as pd

    if not (relations := stored_in(design, Relations)):
        raise InputError("This design was not trained on --facts. For a rule about its inputs, use `sheffer prove`.")
    relations.check_weights(first_weights(relations, True, np.random.default_rng(0)))
    node, count = parse(text, "The query"), len(relations.constants)
    formula, free = Vocabulary(relations).open_formula(node)
    if count ** len(free) > 4 * MOST_ATOMS:
        raise node.error(f"it has {count ** len(free):,} answers, and the limit is {4 * MOST_ATOMS:,}.")
    world = TensorWorld(relations)
    truths, holds = (_table(Semantics(*own), formula, free) for own in ((world, relations), (world.crisp(), _CRISP)))
    kept = np.argwhere((holds >= 0.5) | everything | (not free))
    frame = pd.DataFrame({name: np.array(relations.constants)[ids] for name, ids in zip(free, kept.T, strict=True)})
    places = tuple(kept.T)
    frame["truth"] = np.atleast_1d(truths[places]).clip(0, 1).round(6)
    frame["holds"] = np.atleast_1d(holds[places] >= 0.5)
    return frame


def _table(semantics: Semantics, formula: Formula, free: list[str]) -> Array:
    """The truth for each constant in each free variable, a slice at a time."""
    size = semantics.world.size
    if not free:
        return np.asarray(semantics(formula))
    everyone, shape = np.arange(size("")), (size(""),) * len(free)
    slices = min(1 + size("") ** len(free) * groundings(formula, size) // GROUNDINGS_AT_ONCE, size(""))
    parts = []
    for part in np.array_split(everyone, slices):
        at = spread({}, dict.fromkeys(free[:0:-1], everyone) | {free[0]: part})
        parts.append(np.broadcast_to(semantics(formula, at), (len(part), *shape[1:])))
    return np.concatenate(parts)
