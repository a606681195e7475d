"""Keeping every point of a table's front in the output folder, so that another can be taken with no new training."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells import Design
from sheffer.errors import CheckError, InputError
from sheffer.flow.stages import FRONT, MOST_TEST_ROWS, Trained
from sheffer.workspace import Workspace

_FACTS, _ROWS = f"{FRONT}facts.json", f"{FRONT}test_rows.npz"


def front_files(points: Sequence[Trained], losses: Sequence[float]) -> dict[str, bytes]:
    """Each point's design and its own facts, and the test rows of the columns that any of them reads."""
    first, rows, most = points[0], io.BytesIO(), MOST_TEST_ROWS["classify"]
    assert first.y is not None
    columns = sorted({port.name for point in points for port in point.design.inputs}, key=first.columns.index)
    np.savez_compressed(rows, x=first.x[:most, [first.columns.index(name) for name in columns]], y=first.y[:most])
    facts = {"columns": columns, "losses": list(losses), "facts": [point.facts for point in points]}
    designs = {f"{FRONT}{number}.json": point.design.to_json().encode() for number, point in enumerate(points, 1)}
    return designs | {_FACTS: json.dumps(facts).encode(), _ROWS: rows.getvalue()}


def marked(front: Sequence[dict[str, Any]], place: int) -> list[dict[str, Any]]:
    return [entry | {"chosen": other == place} for other, entry in enumerate(front)]


def stored_points(space: Workspace, point: int | None, max_luts: int | None) -> Iterator[Trained]:
    """That point; or the best that fits the budget by estimate, and then ever smaller ones to fall back on."""
    report, name = space.report, space.design.name
    if (point is None) == (max_luts is None):
        raise InputError("Give either --point or --max-luts.")
    if not space.has(_FACTS) or report.get("design_sha256") != space.design_digest():
        raise InputError(f"{space.folder} holds no front of its design.json. Training on a table writes one.")
    front = report["front"]
    for file in (_FACTS, _ROWS, *(f"{FRONT}{number + 1}.json" for number in range(len(front)))):
        if not space.is_intact(file):
            raise InputError(f"{space.folder / file} is missing or has been changed. Train again.")
    files = {file: space.read(file) for file in space.names(FRONT)}
    stored, rows = json.loads(files[_FACTS]), dict(np.load(io.BytesIO(files[_ROWS]), allow_pickle=False))
    if point is not None and not 1 <= point <= len(front):
        raise InputError(f"--point is from 1 to {len(front)}, not {point}.")

    def design_at(place: int) -> Design:
        return Design.load(space.folder / f"{FRONT}{place + 1}.json")

    places, limit, usable = [] if point is None else [point - 1], max_luts or 0, list(range(len(front)))
    if max_luts and len(front) > 1 and not design_at(0).inputs:
        del usable[0]  # A circuit that reads nothing fits any budget, and meets nobody's need.
    while max_luts and (fitting := [place for place in usable if front[place]["lut4"] <= limit]):
        places.append(min(fitting, key=stored["losses"].__getitem__))
        limit = front[places[-1]]["lut4"] - 1
    if not places:
        smallest = front[usable[0]]["lut4"]
        raise CheckError(f"The budget of {max_luts} LUT4 cannot be met: the smallest point is estimated at {smallest}.")

    def trained(place: int) -> Trained:
        design = replace(design_at(place), name=name)
        shared = {"job": report["job"] | {"max_nrmse": None}, "front": marked(front, place), "tools": report["tools"]}
        shared |= {key: report[key] for key in ("laws", "recipe") if key in report}
        return Trained(
            design, stored["facts"][place] | shared, tuple(stored["columns"]), rows["x"], rows["y"], files=files
        )

    return map(trained, places)
