"""A table's rules around its training: their ports and overrides, and what the report says of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sheffer.cells import Builder, Design, IntegerBuilder, Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.words import Word
from sheffer.data.columns import Column
from sheffer.data.dataset import Dataset, Rows
from sheffer.logic.formulas import AtLeast, Formula, Missing, calls_in, comparisons_of, pieces
from sheffer.logic.knowledge import Knowledge, Known
from sheffer.logic.overrides import needed_slack, overridden
from sheffer.logic.ports import SLACK, dividing_port
from sheffer.logic.rows import deviation_of, first_weights, is_broken, satisfaction
from sheffer.logic.rulebook import Rulebook
from sheffer.model.classifier.features import port_for
from sheffer.model.logic.guide import Guide, fit_guide
from sheffer.project import Project
from sheffer.rule_options import RuleOptions

_QUANTITY_BITS, _MOST_BITS = 14, 24


@dataclass(frozen=True)
class Ruling:
    """``ports`` are those that the user or the rules fixed. ``before`` has the thresholds as they were written."""

    data: Dataset
    before: Rulebook
    book: Rulebook
    ports: Mapping[str, Port]
    guide: Guide | None

    def finish(self, design: Design) -> Design:
        """A trainer's design, with the columns that only rules read, the declared missing values, and the rules."""
        ports = design.inputs + tuple(self.ports[column.name] for column in self.data.watched)
        inputs = (replace(p, missing_values=c.missing or None) for p, c in zip(ports, self.data.inputs, strict=True))
        design, knowledge = replace(design, inputs=tuple(inputs)), self.book.knowledge
        return overridden(design, self.book, list(self.ports)) if knowledge.rules or knowledge.predicates else design

    def notes(self) -> list[str]:
        book = self.book
        idle = [
            rule.title
            for rule, own in zip(book.knowledge.rules, book.formulas, strict=True)
            if not book.outputs_in(own) and not book.learns(own)
        ]
        notes = [f"The rule `{title}` names no target and nothing trainable, so it is only measured." for title in idle]
        touching = f"Must-rules touch, so a value within {SLACK:g} of a port's step of a threshold counts as on it."
        return notes + [touching] * bool(book.knowledge.slack)

    def override_luts(self) -> int:
        """About what the must-rules add to any design. It also refuses those that no design could hold."""
        if not self.book.musts():
            return 0
        plain = [self.ports.get(c.name) or Port.category(c.name, ("",)) for c in self.data.features]
        outputs = tuple(self.ports.get(c.name) or _stand_in(self.book.columns[c.name]) for c in self.data.targets)
        real, integer = (own.graph([own.const(0)] * len(outputs)) for own in (Builder(), IntegerBuilder([])))
        constant = Design(inputs=tuple(plain), outputs=outputs, real=real, integer=integer)
        return math.ceil(estimate(self.finish(constant)).luts) + 1

    def facts(self, design: Design, test: Rows) -> dict[str, Any]:
        """Each rule's satisfaction on the test rows: as written, by their labels, and as trained, by the circuit."""
        book, data, knowledge = self.book, self.data, self.book.knowledge
        if not knowledge.rules:
            return {}
        inputs = data.by_name(test.x)
        rows = np.array([inputs[port.name] for port in design.inputs]).reshape(-1, len(test)).T
        labelled, answered, unruled = (
            inputs | {target.name: own.astype(float) for target, own in zip(data.targets, y.T, strict=False)}
            for y in (test.y.reshape(len(test), -1), design.predict(rows), design.model().predict(rows))
        )
        rules = [
            {"rule": rule.title, "must": rule.must}
            | {"before": satisfaction(self.before, formula, labelled)}
            | {"after": satisfaction(book, formula, answered)}
            | ({"overrides": int(is_broken(book, book.exact(formula, ""), unruled).sum())} if rule.must else {})
            for rule, formula in zip(knowledge.rules, book.formulas, strict=True)
        ]
        return {"logic": {"rules": rules, "thresholds": thresholds_of(book)}}


def thresholds_of(book: Rulebook) -> list[dict[str, Any]]:
    shifts = book.knowledge.arrays()
    return [
        {"predicate": name, "condition": text, "before": atom.threshold}
        | {"after": atom.threshold + float(shifts[key]) * deviation_of(book, atom)}
        for key, (name, text, atom) in book.thresholds.items()
    ]


def _stand_in(known: Known) -> Port:
    if known.labels:
        return Port.category(known.name, known.labels)
    return Port(name=known.name, bits=8, signed=True, offset=known.mean, step=known.deviation / 32)


def rulebook_for(data: Dataset, options: RuleOptions) -> Rulebook:
    def known(column: Column, values: Array, is_output: bool) -> Known:
        seen, fields = values[~np.isnan(values)], dict[str, Any]()
        if len(seen) and not column.labels:
            fields = {"mean": float(seen.mean()), "deviation": float(seen.std() or abs(seen[0]) or 1)}
            fields["is_flag"] = bool(np.isin(seen, (0, 1)).all())
        return Known(name=column.name, labels=column.labels, is_output=is_output, missing=column.missing, **fields)

    targets = data.train.y.reshape(len(data.train), -1).T
    columns = [known(column, values, False) for column, values in zip(data.inputs, data.train.x.T, strict=True)]
    columns += [known(column, values, True) for column, values in zip(data.targets, targets, strict=True)]
    fields = {name: getattr(options, name) for name in RuleOptions.model_fields}
    book = Rulebook(Knowledge(**fields, columns=tuple(columns)))
    return Rulebook(book.knowledge.with_weights(first_weights(book, np.random.default_rng(0))))


def ruling_for(data: Dataset, project: Project, fixed: Mapping[str, Port]) -> Ruling:
    """Contradictions are refused before any training."""
    before = rulebook_for(data, project)
    musts = [rule for _, rule in before.musts()]
    asked = {piece.value.name for rule in musts for piece in pieces(rule) if isinstance(piece, Missing)}
    columns = tuple(replace(own, gaps=True) if own.name in asked else own for own in data.inputs)
    data = replace(data, features=columns[: len(data.features)], watched=columns[len(data.features) :])
    ports = dict(fixed)
    for column, values in zip(data.inputs, data.train.x.T, strict=True):
        if port := ports.get(column.name):
            ports[column.name] = replace(port, missing_code=port.code_range[0]) if column.gaps else port
        elif port := _port(data, before, column, values, project.grid.word if project.grid else None):
            ports[column.name] = port
    slack = needed_slack(before, [ports[column.name] for column in data.inputs if column.name in ports])
    before = Rulebook(before.knowledge.model_copy(update={"slack": slack}))
    ruling = Ruling(data, before, before, ports, None)
    ruling.override_luts()
    if all(rule.must for rule in project.rules):
        return ruling
    guide = fit_guide(data, before, project.seed, project.device)
    return replace(ruling, book=guide.book, guide=guide)


def _port(data: Dataset, book: Rulebook, column: Column, values: Array, word: Word | None) -> Port | None:
    """For a column that a must-rule reads, or that a soft rule tests beyond its values."""

    def tests(rules: list[Formula]) -> list[AtLeast]:
        return list(dict.fromkeys(atom for atom in comparisons_of(column.name, rules) if len(atom.terms) == 1))

    musts, seen = [rule for _, rule in book.musts()], values[~np.isnan(values)]
    is_read = column in data.watched or any(call.name == column.name for rule in musts for call in calls_in(rule))
    if column.labels:
        return Port.category(column.name, column.labels, gaps=column.gaps) if is_read else None
    if book.columns[column.name].is_flag and {a.threshold for a in tests(musts)} <= {0.5} and is_read:
        gaps = column.gaps
        return Port(name=column.name, bits=1 + gaps, offset=-1.0 * gaps, step=1.0, missing_code=0 if gaps else None)
    seen = seen if len(seen) else np.zeros(1)
    levels = [atom.threshold for atom in tests(book.formulas)]
    beyond = [level for level in levels if not seen.min() <= level <= seen.max()]
    if not is_read and not (beyond and data.target.labels):
        return None
    low, high = min([seen.min(), *levels]), max([seen.max(), *levels])
    if seen.min() == seen.max():
        step = (high - low or abs(high) or 1) / 16
    elif data.target.labels:
        own = port_for(column, values, word)
        ends, step = own.value_range, own.step or 1
        low, high = min([max(ends[0], low), *levels]), max([min(ends[1], high), *levels])
    else:
        room = (high - low) * min(0.03 + 20 / len(seen), 1)
        low, high, step = low - room, high + room, (high - low) / 2**_QUANTITY_BITS
    most_bits = word.bits - 1 if word else _MOST_BITS
    span = float(low), float(high)
    return dividing_port(column.name, span, float(step), tests(musts), gaps=column.gaps, most_bits=most_bits)
