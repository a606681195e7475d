"""Running a job, and a formula's job. Each ends in Designs, and in test rows that had no part in making them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sheffer.cells import Design, Port
from sheffer.cells.technology import technology_of
from sheffer.errors import InputError
from sheffer.flow.stages import Trained, goal_of
from sheffer.formula.compiler import FormulaCompiler, ordered_ranges
from sheffer.formula.printing import formula_texts
from sheffer.formula.rpn import formula_of, rpn_lines
from sheffer.formula.syntax import parse
from sheffer.progress import working
from sheffer.project import Project
from sheffer.quantise import Compiled, assessed

_FORMULA_TEST_ROWS = 1_000_000


def run_job(project: Project, synthesized: Callable[[Design], int] | None = None) -> Iterator[Trained]:
    """The chosen design, then smaller ones to fall back on if it turns out to be over the budget."""
    if project.data is not None:
        from sheffer.flow.tables import table_job

        return iter(table_job(project))
    if project.facts is not None:
        from sheffer.flow.relating import relations_job

        with threadpool_limits(1):
            return iter([relations_job(project)])
    with threadpool_limits(1):  # so that the number of cores cannot change a sum's last digit
        found = _formula_job(project, synthesized)
        return chain([next(found)], found)


def job_facts(project: Project, kind: str, **facts: Any) -> dict[str, Any]:
    ports = {name: fixed.model_dump(exclude_defaults=True) for name, fixed in project.ports.items()}
    word_bits = project.grid.word_bits if project.grid else None
    return {"kind": kind, **facts, **project.targets, "ports": ports, "word_bits": word_bits}


def _formula_job(project: Project, synthesized: Callable[[Design], int] | None) -> Iterator[Trained]:
    formula = parse(project.formula or "" if project.rpn is None else formula_of(project.rpn))
    ranges = ordered_ranges(formula, project.ranges)
    if unknown := set(project.ports) - {*ranges, *formula}:
        raise InputError(
            f"ports: {min(unknown)!r} is neither a variable of the formula nor its output, {', '.join(formula)}."
        )
    ports = {name: fixed.port(name) for name, fixed in project.ports.items()}
    for name in formula.keys() - ranges:
        output_port(ports.get(name))
    texts = formula_texts(formula, ranges)
    designing, testing = np.random.default_rng(project.seed).spawn(2)
    goal = goal_of(project.targets)
    compiler = FormulaCompiler(formula, ranges, ports, goal, designing, pure=project.pure)
    grid = project.grid

    def named(design: Design) -> Design:
        return replace(design.without_unused_inputs(), name=project.name or "formula")

    found = (
        [compiler.for_fabric(grid.word)]
        if grid
        else compiler.for_pipeline(
            project.max_luts,
            dsp=project.dsp,
            bram=project.bram,
            technology=technology_of(project.part),
            synthesized=synthesized and (lambda design: synthesized(named(design))),
        )
    )
    x = np.asfortranarray(
        testing.uniform(
            compiler.judge.box[0],
            compiler.judge.box[1],
            (min(_FORMULA_TEST_ROWS, 32_000_000 // len(ranges)), len(ranges)),
        )
    )
    y = compiler.truth(x)
    job = job_facts(
        project, "formula", ranges=ranges, **({"rpn": rpn_lines(formula), "pure": project.pure} if grid else {})
    )
    facts: dict[str, Any] = {"job": job, "formula": texts[0] if len(texts) == 1 else f"({', '.join(texts)})"}
    facts |= {"pure": compiler.pure_form()} if project.pure else {}

    def trained(compiled: Compiled) -> Trained:
        working("train: measuring and bounding the error")
        error = assessed(compiled, goal.tolerance, compiler.truth, x, y)
        own = {"error": error} | ({"tried": list(compiled.tried)} if compiled.tried else {})
        return Trained(named(compiled.circuit.design), facts | own, tuple(ranges), x, y if len(texts) > 1 else y[:, 0])

    return map(trained, found)


def output_port(port: Port | None) -> Port | None:
    if port and not port.is_linear:
        raise InputError(f"ports: the output {port.name!r} cannot be floating-point.")
    return port
