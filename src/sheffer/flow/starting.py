"""Starting a project file from a table: its commented options, and rules that the rows suggest."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jinja2 import Environment, PackageLoader

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column
from sheffer.data.reading import read_table
from sheffer.data.table import some_of
from sheffer.errors import InputError
from sheffer.flow.tables import name_for, split_for, tables_of
from sheffer.logic.proposing import proposals
from sheffer.project import is_project_file, load_project
from sheffer.reporting import printable

_MOST_LISTED = 40
_ADC_BITS = 12


def init(source: str | Path, out: str | Path = "project.yaml", *, target: str | None = None, **options: Any) -> Path:
    """Write a project file for a table, whose last column is the ``target`` unless you name one.

    It replaces no file. ``options`` are ``task``, ``ignore``, ``missing`` and ``drop_bad_rows``.
    """
    path = Path(out)
    if not isinstance(source, str | Path) or is_project_file(source):
        raise InputError("`init` takes the file of a table, such as data.csv.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"A project file's name ends in .yaml, and {path} does not.")
    if os.path.lexists(path):
        raise InputError(f"{path} is there already, and it stays. Name another file with -o.")
    guess = None if target else read_table(source, bool(options.get("drop_bad_rows"))).frame.columns[-1]
    project = load_project(source, target=target or guess, **options)
    try:
        data, _, notes = split_for(project, *tables_of(project))
    except InputError as error:
        hint = f" With no --target, the last column, {guess!r}, was taken for it." * (guess is not None)
        raise InputError(f"{error}{hint}") from error
    columns = list(zip(data.features, data.train.x.T, strict=True))
    numbers = [(column.name, values) for column, values in columns if not column.labels]
    environment = Environment(loader=PackageLoader("sheffer.flow"), trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"scalar": _scalar, "remark": printable}
    text = environment.get_template("project.yaml.j2").render(
        table=os.path.relpath(Path(source).parent.resolve() / Path(source).name, path.parent.resolve()),
        name=name_for(source),
        target=data.target,
        is_guess=guess is not None,
        given=project.model_dump(mode="json", include=set(options), exclude_defaults=True),
        columns=[(column.name, _held(column, values)) for column, values in columns[:_MOST_LISTED]],
        unlisted=len(columns[_MOST_LISTED:]),
        target_holds=_held(data.target, data.train.y),
        notes=notes,
        example=_example(*numbers[0], data.target, data.train.y) if numbers else None,
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _scalar(value: Any) -> str:
    """As YAML on one line."""
    style = '"' if printable(value) != str(value) or not isinstance(value, str) else None
    return yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=1e9)[1:-2]


def _held(column: Column, values: Array) -> str:
    text = some_of(column.labels) if column.labels else f"{np.nanmin(values):.6g} to {np.nanmax(values):.6g}"
    return text + "; with gaps" * column.gaps


def _example(name: str, values: Array, target: Column, y: Array) -> dict[str, Any]:
    """A port and a rule for one column of numbers. The rule shows the syntax, and is no advice."""
    threshold = np.nanquantile(values, 0.95)
    beyond = y[values >= threshold]
    answer = f">= {beyond.min():.4g}"
    if target.labels:
        answer = f"is {json.dumps(target.labels[np.bincount(beyond).argmax()], ensure_ascii=False)}"
    return {
        "name": name,
        "bits": _ADC_BITS,
        "offset": f"{np.nanmin(values):.12g}",
        "step": f"{(np.nanmax(values) - np.nanmin(values)) / ((1 << _ADC_BITS) - 1):.4g}",
        "rule": f"`{name}` >= {threshold:.6g} -> `{target.name}` {answer}",
    }


def propose(source: Any = None, *, count: int = 8, **options: Any) -> str:
    """Rules that a table's training rows suggest, as YAML for a project file. It takes the arguments of `train`."""
    project = load_project(source, **options)
    if project.data is None or len(project.target or ()) != 1 or count < 1:
        raise InputError("`propose` takes a table, one --target, and a --count of 1 or more.")
    data = split_for(project, *tables_of(project))[0].features_only()
    return proposals(data, count, project.seed, [*project.predicates, *project.functions])
