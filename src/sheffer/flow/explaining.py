"""The explain step: for each row, what its answer is made of, how it meets the rules, and what would change it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells import Design, Graph, IntegerBuilder, kinds
from sheffer.cells.kinds import Array
from sheffer.cells.ports import described
from sheffer.data.columns import Column, real_values
from sheffer.data.reading import read_table
from sheffer.data.table import Table
from sheffer.errors import InputError
from sheffer.formula.printing import graph_texts
from sheffer.logic.formulas import Formula, calls_in
from sheffer.logic.gates import CodeGates, Wire
from sheffer.logic.knowledge import Knowledge, stored_in
from sheffer.logic.rows import first_weights, row_truths
from sheffer.logic.rulebook import Rulebook
from sheffer.prediction import input_values
from sheffer.reporting.ballots import ballot_of, terms_of
from sheffer.reporting.flips import flips
from sheffer.reporting.naming import model_names
from sheffer.reporting.rules import readable_truths, truth_text

MOST_ROWS = 100_000
_ROWS_AT_ONCE = 2048
_MOST_WRITTEN_CELLS = 200_000

Explanation = dict[str, Any]


def read_rows(design: Design, source: Any) -> Table:
    """With gaps for the values that the design or its rules declare missing."""
    table = read_table(source)
    if len(table.frame) > MOST_ROWS:
        raise InputError(f"{table.source} has {len(table.frame):,} rows, and `explain` takes {MOST_ROWS:,} at most.")
    knowledge = stored_in(design, Knowledge)
    declared = {own.name: own.missing for own in (knowledge.columns if knowledge else ()) if table.has(own.name)}
    declared |= {port.name: port.missing_values or () for port in design.inputs}
    return table.with_missing({name: values for name, values in declared.items() if values})


def port_rows(design: Design, table: Table) -> Array:
    columns = [input_values(table, port, clips=True) for port in design.inputs]
    return np.array(columns).reshape(len(columns), len(table.frame)).T


def explanations(design: Design, source: Any) -> list[Explanation]:
    table, knowledge = read_rows(design, source), stored_in(design, Knowledge)
    rows = port_rows(design, table)
    codes, answers = design.encode(rows), design.predict(rows)
    found = [
        {"row": number, "inputs": described(design.inputs, row), "outputs": described(design.outputs, answer)}
        for number, (row, answer) in enumerate(zip(rows, answers, strict=True), 1)
    ]
    parts: list[Iterator[Explanation]] = []
    if design.outputs[0].labels:
        parts.append(_votes(design, codes))
        parts.append({"flip": flip} for flip in flips(design, rows))
    else:
        parts.append(_terms(design, rows))
    if knowledge:
        book = Rulebook(knowledge)
        knowledge.check_weights(first_weights(book, np.random.default_rng(0)))
        parts += [_overrides(design, book, codes), _truths(design, book, table, rows, answers)]
    for part in parts:
        for whole, piece in zip(found, part, strict=True):
            whole |= piece
    return found


def _votes(design: Design, codes: Array) -> Iterator[Explanation]:
    """Read from the integer graph, so that they add up to the circuit's own scores."""
    model, ballot, labels = design.model(), ballot_of(design), design.outputs[0].labels or ()
    graph, texts, tests = ballot.graph, dict[int, str](), dict[int, str]()
    truths_in_words, voters = readable_truths(model), [place for own in ballot.votes for place, _ in own]
    readable = bool(voters) and truths_in_words.issuperset(voters)
    if readable:
        texts = {place: truth_text(model, place) for place in voters}
        read = {source for cell in graph.cells if isinstance(cell, kinds.Gate) for source in cell.sources}
        leaves = (place for place in sorted({*voters, *read}) if not isinstance(graph.cells[place], kinds.Gate))
        tests = {place: truth_text(model, place) for place in leaves if place in truths_in_words}
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        block = codes[start : start + _ROWS_AT_ONCE]
        values = graph.trace(block)
        truths = {place: values[place].tolist() for place in texts | tests}
        for row, scores in enumerate(ballot.scores(block).tolist()):
            own: Explanation = {"scores": dict(zip(labels, scores, strict=True))} if voters else {}
            if readable:
                own["starts"] = dict(zip(labels, ballot.starts, strict=True))
                own["votes"] = [
                    {"class": label, "vote": vote, "rule": texts[place]}
                    for label, votes in zip(labels, ballot.votes, strict=True)
                    for place, vote in votes
                    if truths[place][row]
                ]
                own["fired"] = [text for place, text in tests.items() if truths[place][row]]
            yield own


def _terms(design: Design, rows: Array) -> Iterator[Explanation]:
    """Each output's terms, and what rounding adds to them. A lone term that is a product has its factors."""
    model, graph = design.model(), design.model().real
    values, answers = graph.trace(rows), model.predict(rows)
    texts = _cell_texts(model)

    def named(place: int, weight: float) -> str:
        text = f"({texts[place]})" if isinstance(graph.cells[place], kinds.Sum) else texts[place]
        return f"{weight:.6g}*{text}".removeprefix("1*")

    outputs = {}
    for port, place, answer in zip(design.outputs, graph.outputs, answers.T, strict=True):
        bias, weighted = terms_of(graph, place)
        terms = {"constant": np.full(len(rows), bias)} if bias else {}
        terms |= {named(source, weight): weight * values[source] for source, weight in weighted}
        with np.errstate(all="ignore"):
            terms["rounding"] = answer - sum(terms.values())
            factors = dict(_factors(graph, weighted[0][0], texts, values)) if len(weighted) == 1 else {}
        outputs[port.name] = terms, factors if len(factors) > 1 else {}
    for row in range(len(rows)):
        yield {
            key: {
                name: {text: _finite(own[row]) for text, own in sides[side].items()} for name, sides in outputs.items()
            }
            for side, key in enumerate(("terms", "factors"))
        }


def _cell_texts(design: Design) -> list[str]:
    """Written out, a network's cells grow with the product of its layers' widths. It then gets short names."""
    graph, sizes = design.real, list[int]()
    for cell in graph.cells:
        sizes.append(1 + sum(sizes[source] for source in cell.sources))
    if sum(sizes) <= _MOST_WRITTEN_CELLS:
        with suppress(ValueError):  # A gate has no formula.
            return graph_texts(replace(graph, outputs=tuple(range(len(graph.cells)))), design.inputs, ())
    return [f"cell {place} [{name}]" for place, name in enumerate(model_names(design))]


def _factors(graph: Graph, place: int, texts: list[str], values: list[Array]) -> Iterator[tuple[str, Array]]:
    cell = graph.cells[place]
    if isinstance(cell, kinds.Mul) and len(set(cell.sources)) == 2:
        for source in cell.sources:
            yield from _factors(graph, source, texts, values)
    elif isinstance(cell, kinds.Exp):
        bias, weighted = terms_of(graph, cell.sources[0])
        yield from [("constant", np.full(len(values[place]), np.exp(bias)))] * bool(bias)
        for source, weight in weighted:
            inner = graph.cells[source]
            power = f"|{texts[inner.sources[0]]}|**{weight:.6g}" if isinstance(inner, kinds.Ln) else None
            yield power or f"exp({weight:.6g}*({texts[source]}))", np.exp(weight * values[source])
    else:
        yield texts[place], values[place]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _overrides(design: Design, book: Rulebook, codes: Array) -> Iterator[Explanation]:
    """Where the model's own answer was changed, and the must-rules that it could have broken on those codes."""
    model, musts = design.model(), book.musts()
    own_codes = model.integer.evaluate(codes)
    before, after = model.decode(own_codes), design.decode(design.integer.evaluate(codes))
    ports = design.inputs + model.outputs
    builder = IntegerBuilder([port.code_range for port in ports])
    wires = {port.name: Wire(builder.input(k), port, k >= len(design.inputs)) for k, port in enumerate(ports)}
    gates, read = CodeGates(builder, wires, slack=book.knowledge.slack), {port.name for port in ports}
    # A rule that can never be broken may read a column that the circuit does not.
    musts = [(title, rule) for title, rule in musts if {call.name for call in calls_in(rule)} <= read]
    outputs = [gates.broken(rule) for _, rule in musts] or [builder.const(0)]
    broken = builder.graph(outputs).evaluate(np.hstack([codes, own_codes]))
    for old, new, flags in zip(before, after, broken, strict=True):
        changes = zip(described(model.outputs, old).items(), described(design.outputs, new).values(), strict=True)
        yield {
            "overrides": [
                {"output": name, "from": was, "to": now}
                | {
                    "rules": [
                        t
                        for (t, rule), flag in zip(musts, flags, strict=False)
                        if flag and name in book.outputs_in(rule)
                    ]
                }
                for (name, was), now in changes
                if was != now
            ]
        }


def _truths(design: Design, book: Rulebook, table: Table, rows: Array, answers: Array) -> Iterator[Explanation]:
    """A rule or predicate that reads a column that the table lacks has none."""
    values = {port.name: own for port, own in zip(design.inputs + design.outputs, [*rows.T, *answers.T], strict=True)}

    def truths(formula: Formula, side: int) -> list[float | None]:
        names = [call.name for call in calls_in(formula)]
        names = [own for name in names for own in (book.learned[name].neural if name in book.learned else [name])]
        for name in set(names) - values.keys():
            if not table.has(name):
                return [None] * len(rows)
            values[name] = real_values(table, Column(name, book.columns[name].labels, True))[0]
        return row_truths(book, formula, values)[side].tolist()

    predicates = {name: truths(formula, 0) for name, formula in book.predicates.items()}
    rules = {rule.title: truths(own, 1) for rule, own in zip(book.knowledge.rules, book.formulas, strict=True)}
    for row in range(len(rows)):
        yield {
            "predicates": {name: own[row] for name, own in predicates.items()},
            "satisfaction": {title: own[row] for title, own in rules.items()},
        }
