"""A table's job: from its rows to a front of Designs, each with its part of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.names import module_name
from sheffer.cells.technology import technology_of
from sheffer.data.dataset import Dataset, Rows, split_table
from sheffer.data.features import without_bad_cells
from sheffer.data.reading import read_table
from sheffer.data.table import Table
from sheffer.errors import InputError
from sheffer.fabric import fits
from sheffer.flow.fronts import front_files, marked
from sheffer.flow.jobs import job_facts, output_port
from sheffer.flow.stages import Trained
from sheffer.formula.printing import graph_texts
from sheffer.logic.rulebook import names_in
from sheffer.parts import PARTS
from sheffer.progress import step
from sheffer.project import Project
from sheffer.reporting import rules_of

if TYPE_CHECKING:
    from sheffer.flow.ruling import Ruling
    from sheffer.model.front import Point

_ROOM_IN_A_PART = 0.8  # the rest is for a shell, and for an estimate that is low


def table_job(project: Project) -> list[Trained]:
    table, test_table = tables_of(project)
    choices = _split_and_trained(project, table, test_table)[0]
    if not project.folds:
        return choices
    from sheffer.flow.folds import circuit_scores, guide_scores, over_folds

    circuits, guides = [], []
    for fold in range(project.folds):
        with step(f"fold {fold + 1} of {project.folds}"):
            own, ruling, test = _split_and_trained(project, table, None, (fold, project.folds))
        circuits.append(circuit_scores(own[0]))
        guides += [guide_scores(ruling.guide, test, project.metric or "accuracy")] if ruling and ruling.guide else []
    folds = {"count": project.folds, "circuit": over_folds(circuits)} | (
        {"guide": over_folds(guides)} if guides else {}
    )
    return [replace(choice, facts=choice.facts | {"folds": folds}) for choice in choices]


def name_for(source: Any) -> str:
    """The module of a table's design, unless the user names it."""
    return module_name(Path(source).name.split(".")[0] if isinstance(source, str | Path) else "model")


def tables_of(project: Project) -> tuple[Table, Table | None]:
    def cleaned(source: Any, is_test: bool) -> Table:
        table = read_table(source, project.drop_bad_rows)
        table = table.with_missing(
            {name: own for name, own in project.missing.items() if table.has(name) or not is_test}
        )
        ignored = [table.find(name) for name in (*project.ignore, project.group or "") if table.has(name)]
        return without_bad_cells(table, ignored) if project.drop_bad_rows else table

    return cleaned(project.data, False), None if project.test is None else cleaned(project.test, True)


def split_for(
    project: Project, table: Table, test: Table | None, fold: tuple[int, int] | None = None
) -> tuple[Dataset, Rows, list[str]]:
    named = dict.fromkeys(names_in(project), False) | dict.fromkeys(names_in(project, must=True), True)
    return split_table(
        table,
        test,
        project.target or (),
        project.task,
        project.ignore,
        project.seed,
        project.group,
        named,
        fold,
        project.keep,
    )


def _split_and_trained(
    project: Project, table: Table, test_table: Table | None, fold: tuple[int, int] | None = None
) -> tuple[list[Trained], Ruling | None, Rows]:
    data, test, notes = split_for(project, table, test_table, fold)
    classes = data.target.labels is not None
    if classes and (project.max_nrmse or project.effort != 1):
        option = "--max-nrmse" if project.max_nrmse else "--effort"
        raise InputError(f"{option} is for a numeric target, and {data.target.name!r} holds classes.")
    if not classes and (project.metric or project.scores):
        raise InputError(f"--metric and --scores are for classes, and {data.target.name!r} is taken as a quantity.")
    fixed, ruling = _fixed_ports(project, table, data), None
    if project.rules or project.predicates or project.functions or project.missing:
        from sheffer.flow.ruling import ruling_for

        ruling = ruling_for(data, project, fixed)
        data, fixed = ruling.data, dict(ruling.ports)
        notes += ruling.notes()
    return trained_on(data, test, project, fixed, notes, ruling), ruling, test


def trained_on(
    data: Dataset,
    test: Rows,
    project: Project,
    fixed: Mapping[str, Port],
    notes: list[str],
    ruling: Ruling | None = None,
) -> list[Trained]:
    """The chosen design, then smaller ones to fall back on."""
    from sheffer.model.front import Wishes, worth_keeping
    from sheffer.model.training import train_on

    classes, metric = data.target.labels is not None, project.metric or "accuracy"
    wishes = Wishes(
        ports=fixed,
        max_luts=project.max_luts,
        max_latency_ns=project.max_latency_ns,
        max_nrmse=project.max_nrmse,
        word=project.grid.word if project.grid else None,
        metric=metric,
        scores=project.scores,
        effort=project.effort,
        technology=technology_of(project.part),
        device=project.device,
    )
    rules = (ruling.guide, ruling.finish, ruling.override_luts()) if ruling else ()
    points, order, laws = train_on(data, wishes, project.seed, *rules)
    notes += [
        f"{law['outliers']:,} row(s) are far from the law of {law['name']!r}, and played no part in training."
        for law in laws
        if law["outliers"]
    ]
    notes += [
        f"The law of {law['name']!r} has a pole among the rows, which no circuit can follow."
        for law in laws
        if not law["has_circuit"]
    ]
    if classes and (held := _held_by_hardware(points, order, project))[0] is not order[0]:
        room = "fabric" if project.grid else "part"
        notes.append(f"A design of about {order[0].luts:.0f} LUT4 scored better, but does not fit the {room}.")
        order = held
    name = project.name or name_for(project.data)
    sizes = {"train": len(data.train), "validation": len(data.validation), "test": len(test)}
    target = [column.name for column in data.targets] if data.others else data.target.name
    job = job_facts(project, "classify" if classes else "regress", target=target, rows=sizes)
    job |= ({"metric": metric} if classes else {}) | ({"group": project.group} if project.group else {})
    columns = tuple(column.name for column in data.inputs)

    def trained(point: Point) -> Trained:
        design = replace(point.design.without_unused_inputs(), name=name)
        extra = [] if design.inputs else ["No column beat a constant answer on the validation rows."]
        real, read = design.model().real, {port.name for port in design.inputs}
        if classes:
            model: dict[str, Any] = {"rules": rules_of(design.model())}
            model["rules"] += [f"must: {rule.title}" for rule in project.rules if rule.must]
        else:
            texts = graph_texts(real, design.inputs, _positive_cells(point.design.model().real, data))
            texts = [law or own for own, law in zip_longest(texts, point.texts)]
            model = {"formula": texts[0] if len(texts) == 1 else f"({', '.join(texts)})", "models": list(point.kinds)}
            fills = [(real.cells[c.sources[0]], c.value) for c in real.cells if isinstance(c, kinds.Fill)]
            extra += [
                f"A missing {design.inputs[i.port].name!r} is taken as {v:g}."
                for i, v in fills
                if isinstance(i, kinds.Input)
            ]
        model |= ruling.facts(design, test) if ruling else {}
        model["unread"] = {column.name: column.labels for column in data.inputs if column.name not in read}
        return Trained(design, {"notes": notes + extra, **model}, columns, test.x, test.y, point.module)

    kept = sorted(dict.fromkeys([*worth_keeping(points), *order]), key=lambda point: point.luts)
    made, front = [trained(point) for point in kept], _front(kept, data)
    files = front_files(made, [point.loss for point in kept])
    return [
        replace(
            made[place],
            facts={"job": job, **made[place].facts, **({"laws": laws} if laws else {}), "front": marked(front, place)},
            files=files,
        )
        for place in map(kept.index, order)
    ]


def _held_by_hardware(points: list[Point], order: list[Point], project: Project) -> list[Point]:
    """The order of preference among ever smaller points, until the first fits the fabric or the part."""
    from sheffer.model.front import ranked

    def held(point: Point) -> bool:
        if project.grid:
            return fits(point.design.without_unused_inputs(), project.grid)
        return bool(project.max_luts) or point.luts <= _ROOM_IN_A_PART * PARTS[project.part].luts

    while not held(order[0]):
        points = [point for point in points if point.luts < order[0].luts and point.design.used_inputs()]
        if not points:
            break
        order = ranked(points, project.max_luts)
    return order


def _fixed_ports(project: Project, table: Table, data: Dataset) -> dict[str, Port]:
    columns, ports = {column.name: column for column in (*data.inputs, *data.targets)}, {}
    for name, fixed in project.ports.items():
        column = columns.get(table.find(name))
        if column is None or column.labels is not None:
            raise InputError(f"ports: {name!r} is not a column of numbers that the model uses.")
        port = fixed.port(column.name)
        ports[column.name] = replace(port, missing_code=port.code_range[0]) if column.gaps else port
    for target in data.targets:
        output_port(ports.get(target.name))
    return ports


def _positive_cells(graph: Graph, data: Dataset) -> set[int]:
    """The cells of a real graph that are positive on every training row."""
    return {place for place, values in enumerate(graph.trace(data.train.x[:20_000])) if not (values <= 0).any()}


def _front(points: Sequence[Point], data: Dataset) -> list[dict[str, Any]]:
    errors = np.array([point.errors.mean() for point in points])
    scores = 1 - errors if data.target.labels else np.sqrt(errors)
    return [
        {"point": place + 1, "lut4": round(point.luts), "validation": float(scores[place])}
        | ({"model": ", ".join(dict.fromkeys(point.kinds))} if point.kinds else {})
        for place, point in enumerate(points)
    ]
