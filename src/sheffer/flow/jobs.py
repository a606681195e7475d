"""The three kinds of job. Each ends in Designs, and in test rows that had no part in making them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from sheffer.cells import Design, Graph, Port, kinds
from sheffer.cells.names import module_name
from sheffer.errors import CheckError, InputError
from sheffer.fabric import fits
from sheffer.flow.fronts import front_files, marked
from sheffer.flow.stages import Trained, goal_of
from sheffer.formula.compiler import FormulaCompiler, ordered_ranges
from sheffer.formula.printing import formula_texts, graph_text
from sheffer.formula.rpn import formula_of, rpn_lines
from sheffer.formula.syntax import parse
from sheffer.parts import PARTS
from sheffer.progress import working
from sheffer.project import Project
from sheffer.quantise import Compiled, assessed
from sheffer.reporting import rules_of

if TYPE_CHECKING:
    from sheffer.data.dataset import Dataset
    from sheffer.data.table import Table
    from sheffer.model.front import Point

_FORMULA_TEST_ROWS = 1_000_000
_ROOM_IN_A_PART = 0.8  # the rest is for a shell, and for an estimate that is low


def run_job(project: Project, synthesized: Callable[[Design], int] | None = None) -> Iterator[Trained]:
    """The chosen design, then smaller ones to fall back on if it turns out to be over the budget."""
    if project.data is not None:
        return iter(_table_job(project))
    with threadpool_limits(1):  # so that the number of cores cannot change a sum's last digit
        found = _formula_job(project, synthesized)
        return chain([next(found)], found)


def _job(project: Project, kind: str, **facts: Any) -> dict[str, Any]:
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
        _output_port(ports.get(name))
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
    job = _job(project, "formula", ranges=ranges, **({"rpn": rpn_lines(formula), "pure": project.pure} if grid else {}))
    facts: dict[str, Any] = {"job": job, "formula": texts[0] if len(texts) == 1 else f"({', '.join(texts)})"}
    facts |= {"pure": compiler.pure_form()} if project.pure else {}

    def trained(compiled: Compiled) -> Trained:
        working("train: measuring and bounding the error")
        error = assessed(compiled, goal.tolerance, compiler.truth, x, y)
        return Trained(
            named(compiled.circuit.design), facts | {"error": error}, tuple(ranges), x, y if len(texts) > 1 else y[:, 0]
        )

    return map(trained, found)


def _output_port(port: Port | None) -> Port | None:
    if port and not port.is_linear:
        raise InputError(f"ports: the output {port.name!r} cannot be floating-point.")
    return port


def _table_job(project: Project) -> list[Trained]:
    from sheffer.data.dataset import split_table
    from sheffer.data.reading import read_table

    table, test_table = read_table(project.data), None if project.test is None else read_table(project.test)
    data, test, notes = split_table(table, test_table, project.target or "", project.task, project.ignore, project.seed)
    classes = data.target.labels is not None
    if classes and project.max_nrmse:
        raise InputError(f"--max-nrmse is for a numeric target, and {data.target.name!r} holds classes.")
    if not classes and (project.metric or project.scores):
        raise InputError(f"--metric and --scores are for classes, and {data.target.name!r} is taken as a quantity.")
    fixed = _fixed_ports(project, table, data)

    from sheffer.model.front import worth_keeping
    from sheffer.model.training import train_on

    word = project.grid.word if project.grid else None
    metric = project.metric or "accuracy"
    points, order = train_on(
        data, fixed, project.max_luts, project.max_nrmse, project.seed, word, metric, project.scores
    )
    if not order:
        smallest = min(point.luts for point in points)
        raise CheckError(
            f"The budget of {project.max_luts} LUT4 cannot be met: the smallest design found is estimated at "
            f"{smallest:.0f}. Raise --max-luts."
        )
    if classes and (held := _held_by_hardware(points, order, project))[0] is not order[0]:
        room = "fabric" if project.grid else "part"
        notes.append(f"A design of about {order[0].luts:.0f} LUT4 scored better, but does not fit the {room}.")
        order = held
    name = project.name or module_name(
        Path(project.data).name.split(".")[0] if isinstance(project.data, str | Path) else "model"
    )
    sizes = {"train": len(data.train), "validation": len(data.validation), "test": len(test)}
    job = _job(project, "classify" if classes else "regress", target=data.target.name, rows=sizes)
    job |= {"metric": metric} if classes else {}
    columns = tuple(column.name for column in data.features)

    def trained(point: "Point") -> Trained:
        design = replace(point.design.without_unused_inputs(), name=name)
        extra = [] if design.inputs else ["No column beat a constant answer on the validation rows."]
        if classes:
            model: dict[str, Any] = {"rules": rules_of(design)}
        else:
            model = {"formula": graph_text(design.real, design.inputs, _positive_cells(point.design.real, data))}
            fills = [(design.real.cells[c.sources[0]], c.value) for c in design.real.cells if isinstance(c, kinds.Fill)]
            extra += [
                f"A missing {design.inputs[i.port].name!r} is taken as {v:g}."
                for i, v in fills
                if isinstance(i, kinds.Input)
            ]
        return Trained(design, {"notes": notes + extra, **model}, columns, test.x, test.y, point.module)

    kept = sorted(dict.fromkeys([*worth_keeping(points), *order]), key=lambda point: point.luts)
    made, front = [trained(point) for point in kept], _front(kept, data)
    files = front_files(made, [point.loss for point in kept])
    return [
        replace(made[place], facts={"job": job, **made[place].facts, "front": marked(front, place)}, files=files)
        for place in map(kept.index, order)
    ]


def _held_by_hardware(points: list["Point"], order: list["Point"], project: Project) -> list["Point"]:
    """The order of preference among ever smaller points, until the first fits the fabric or the part."""
    from sheffer.model.front import ranked

    def held(point: "Point") -> bool:
        if project.grid:
            return fits(point.design.without_unused_inputs(), project.grid)
        return bool(project.max_luts) or point.luts <= _ROOM_IN_A_PART * PARTS[project.part].luts

    while not held(order[0]):
        points = [point for point in points if point.luts < order[0].luts and point.design.used_inputs()]
        if not points:
            break
        order = ranked(points, project.max_luts)
    return order


def _fixed_ports(project: Project, table: "Table", data: "Dataset") -> dict[str, Port]:
    columns, ports = {column.name: column for column in (*data.features, data.target)}, {}
    for name, fixed in project.ports.items():
        column = columns.get(table.find(name))
        if column is None or column.labels is not None:
            raise InputError(f"ports: {name!r} is not a column of numbers that the model uses.")
        port = fixed.port(column.name)
        ports[column.name] = replace(port, missing_code=port.code_range[0]) if column.gaps else port
    _output_port(ports.get(data.target.name))
    return ports


def _positive_cells(graph: Graph, data: "Dataset") -> set[int]:
    """The cells of a real graph that are positive on every training row."""
    return {place for place, values in enumerate(graph.trace(data.train.x[:20_000])) if not (values <= 0).any()}


def _front(points: Sequence["Point"], data: "Dataset") -> list[dict[str, Any]]:
    errors = np.array([point.errors.mean() for point in points])
    scores = 1 - errors if data.target.labels else np.sqrt(errors) / data.train.y.std()
    return [
        {"point": place + 1, "lut4": round(point.luts), "validation": float(scores[place])}
        for place, point in enumerate(points)
    ]
