"""Giving a stored design the other back end, or another word, with no new training."""

from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells import Design, kinds
from sheffer.cells.intervals import TooWideError
from sheffer.cells.words import Word
from sheffer.errors import CheckError
from sheffer.fabric.lowering import lower
from sheffer.flow.stages import TEST_ROWS, TEST_TARGETS, TRAINED_DESIGN, check_error, goal_of, stored_array
from sheffer.logic.knowledge import Knowledge, stored_in
from sheffer.project import Hardware
from sheffer.quantise import Circuit, Compiled, Variable, assessed, word_circuit, word_design
from sheffer.reporting import score
from sheffer.workspace import Workspace

_SAMPLE_ROWS = 1 << 14
_FORMULA_ROWS = 10_000
_SCORED_KEYS = ("score", "error", "tried", "estimate")


def retarget(space: Workspace, options: Hardware) -> None:
    """Make design.json suit the back end. The trained design is kept beside it, and is always the start."""
    report, name = space.report, space.design.name
    trained = Design.load(space.folder / TRAINED_DESIGN) if space.has(TRAINED_DESIGN) else space.design
    grid = options.grid
    if not grid or _suits(trained, grid.word, report.get("job", {}).get("word_bits")):
        if space.has(TRAINED_DESIGN):
            space.replace_design(replace(trained, name=name))
            space.discard(TRAINED_DESIGN)
            for key in _SCORED_KEYS:
                report.pop(key, None)
            report |= report.pop("trained", {})
        return
    rows, targets = (stored_array(space, file) for file in (TEST_ROWS, TEST_TARGETS))
    try:
        made = _requantised(trained.model(), grid.word, report.get("job", {}), options.seed)
        if not isinstance(made, Circuit) and (knowledge := stored_in(trained, Knowledge)):
            # These bring in pandas, which a plain export does without.
            from sheffer.logic.overrides import overridden
            from sheffer.logic.rulebook import Rulebook

            made = overridden(
                made,
                Rulebook(knowledge),
                [
                    port.name
                    for port in trained.outputs
                    if port.name.casefold() in map(str.casefold, report.get("job", {}).get("ports", {}))
                ],
            )
    except TooWideError as error:
        raise CheckError(
            f"The design does not fit words of {grid.word_bits} bits: {error}. Raise --word-bits, or train it with "
            "--backend fabric."
        ) from error
    if not space.has(TRAINED_DESIGN):
        space.write(TRAINED_DESIGN, trained.to_json())
        report["trained"] = {key: report[key] for key in _SCORED_KEYS if key in report}
    for key in _SCORED_KEYS:
        report.pop(key, None)
    design = replace(made.design if isinstance(made, Circuit) else made, name=name)
    space.replace_design(design)
    if isinstance(made, Circuit):
        x = (
            np.random.default_rng(options.seed).uniform(made.box[0], made.box[1], (_FORMULA_ROWS, len(design.inputs)))
            if rows is None
            else rows
        )
        report["error"] = assessed(
            Compiled(made, None), goal_of(report["job"]).tolerance, design.real.evaluate, x, design.real.evaluate(x)
        )
    if rows is not None and targets is not None:
        report["score"] = score(design, rows, targets)
    check_error(report, "--word-bits")


def _suits(design: Design, word: Word, trained_bits: int | None) -> bool:
    """Whether the integer graph should run as it is. A pipeline's tables could, but at two slots for each entry."""
    if (
        not any(
            isinstance(cell, kinds.Exp | kinds.Ln | kinds.Eml | kinds.Mul | kinds.Function)
            for cell in design.real.cells
        )
        and design.outputs[0].labels
    ):
        return True
    tables = [sum(isinstance(cell, kinds.Table) for cell in graph.cells) for graph in (design.real, design.integer)]
    try:
        lower(design, word, 1)
    except TooWideError:
        return False
    return trained_bits in (None, word.bits) and tables[1] <= tables[0]


def _requantised(design: Design, word: Word, job: dict[str, Any], seed: int) -> Design | Circuit:
    """The design's real graph on the fabric's words, with the same input ports."""
    random, ranges = np.random.default_rng(seed), job.get("ranges", {})
    spans = [ranges.get(port.name) or port.value_range for port in design.inputs]
    variables = [Variable(port.name, low, high, port) for port, (low, high) in zip(design.inputs, spans, strict=True)]
    rows = random.uniform([v.low for v in variables], [v.high for v in variables], (_SAMPLE_ROWS, len(spans)))
    rows = np.where([port.labels is not None for port in design.inputs], rows.round(), rows)
    # The training rows are gone, and test rows may shape nothing. The old circuit still knows which rows are odd.
    ordinary = design.circuit.evaluate(design.encode(rows))[:, -1] == 0
    observed = not ranges and ordinary.sum() >= 100
    fixed = {name.casefold() for name in job.get("ports", {})}
    outputs = [port if port.labels or port.name.casefold() in fixed else port.name for port in design.outputs]
    if ranges:
        return word_circuit(design.real, variables, rows, outputs, word)
    return word_design(design.real, variables, rows[ordinary] if observed else rows, outputs, word, observed=observed)
