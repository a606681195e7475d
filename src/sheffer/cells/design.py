"""The Design: a model in real numbers, the integer circuit made from it, and design.json."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from sheffer.cells.graph import Graph
from sheffer.cells.intervals import integer_ranges
from sheffer.cells.kinds import Array, Cell, Compare, Const, Gate, Input, Select, Sum, Table
from sheffer.cells.names import is_module_name
from sheffer.cells.ports import Port, encoded
from sheffer.cells.rewrites import with_saturation
from sheffer.errors import InputError
from sheffer.files import limited_bytes

FORMAT = 1
MAX_CELLS, MAX_NUMBERS, _MOST_MB = 2_000_000, 16_000_000, 250


@dataclass(frozen=True)
class Unruled:
    """A design's own answer, before its must-rules override it."""

    outputs: tuple[Port, ...]
    real: Graph
    integer: Graph


@dataclass(frozen=True, kw_only=True)
class Design:
    """Two graphs over the same ports. Only the step from ``real`` to ``integer`` approximates."""

    name: str = "top"
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    real: Graph
    integer: Graph
    knowledge: dict[str, Any] | None = field(default=None, hash=False)
    """The rules or relations that it was trained with, as `sheffer.logic` keeps them."""
    unruled: Unruled | None = None

    def __post_init__(self) -> None:
        self.model()  # It is checked as any design is.
        if not is_module_name(self.name):
            raise ValueError(f"{self.name!r} cannot name a Verilog module")
        for kind, graph in (("real", self.real), ("integer", self.integer)):
            if len(graph.outputs) != len(self.outputs):
                raise ValueError(f"the {kind} graph needs one output for each output port")
            for place, cell in enumerate(graph.cells):
                if kind not in cell.graphs:
                    raise ValueError(f"the {kind} graph cannot hold cell {place} ({cell.kind})")
                if isinstance(cell, Input) and not 0 <= cell.port < len(self.inputs):
                    raise ValueError(f"cell {place} of the {kind} graph reads a port that is not there")
        ranges = integer_ranges(self.integer, self.code_ranges)
        for place, cell in enumerate(self.integer.cells):
            if not all(isinstance(number, int) for number in _numbers(cell)):
                raise ValueError(f"cell {place} of the integer graph holds a fraction")
            truths = cell.sources[: 2 if isinstance(cell, Gate) else isinstance(cell, Select)]
            if any(ranges[source][0] < 0 or ranges[source][1] > 1 for source in truths):
                raise ValueError(f"cell {place} of the integer graph takes a number for a truth")
        for port, output in zip(self.outputs, self.integer.outputs, strict=True):
            if ranges[output][0] < port.value_codes[0] or ranges[output][1] > port.value_codes[1]:
                raise ValueError(f"output {port.name!r} does not fit its port")

    def _repr_html_(self) -> str:
        from sheffer.flow.pages import notebook_html  # Only a notebook calls this, so no room depends on the last.

        return notebook_html(self, {})

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """The plain repr holds every cell, since fingerprints are made from it."""
        printer.text(f"<Design {self.name}: {len(self.inputs)} input(s), {len(self.integer.cells):,} cells>")

    def model(self) -> Self:
        """The design without its must-rules' overrides."""
        return replace(self, unruled=None, **vars(self.unruled)) if self.unruled else self

    @property
    def code_ranges(self) -> list[tuple[int, int]]:
        return [port.code_range for port in self.inputs]

    @cached_property
    def circuit(self) -> Graph:
        """The integer graph with `saturated` as one more output: all that the hardware computes."""
        return with_saturation(self.integer, self.code_ranges)

    def encode(self, rows: Array) -> Array:
        """Input codes for rows of real values, with one column for each input port."""
        return encoded(self.inputs, rows)

    def decode(self, codes: Array) -> Array:
        """Real values for output codes. A class is its place in the port's labels."""
        return np.column_stack([port.decode(codes[:, column]) for column, port in enumerate(self.outputs)])

    def predict(self, rows: Array) -> Array:
        """The circuit's outputs, as real values, for rows of real values."""
        return self.decode(self.integer.evaluate(self.encode(rows)))

    def used_inputs(self) -> list[int]:
        cells = self.real.cells + self.integer.cells
        cells += self.unruled.real.cells + self.unruled.integer.cells if self.unruled else ()
        return sorted({cell.port for cell in cells if isinstance(cell, Input)})

    def without_unused_inputs(self) -> Self:
        new = {old: port for port, old in enumerate(self.used_inputs())}

        def renumbered(graph: Graph) -> Graph:
            cells = (Input((), new[cell.port]) if isinstance(cell, Input) else cell for cell in graph.cells)
            return replace(graph, cells=tuple(cells))

        inputs = tuple(self.inputs[old] for old in new)
        own = self.unruled and Unruled(
            self.unruled.outputs, *map(renumbered, (self.unruled.real, self.unruled.integer))
        )
        return replace(self, inputs=inputs, real=renumbered(self.real), integer=renumbered(self.integer), unruled=own)

    def to_json(self) -> str:
        """The text of design.json, with one port or cell on each line."""
        fields = _ADAPTER.dump_python(self, mode="json", exclude_none=True)

        def lines(items: list[dict[str, object]]) -> str:
            ordered = ({"kind": item["kind"], **item} if "kind" in item else item for item in items)
            return "[" + ",".join(f"\n  {json.dumps(item, allow_nan=False)}" for item in ordered) + "]"

        parts = [f'"format": {FORMAT}', f'"name": {json.dumps(self.name)}']
        parts += [f'"{side}": {lines(fields[side])}' for side in ("inputs", "outputs")]
        for kind in ("real", "integer"):
            cells = lines(fields[kind].pop("cells"))
            parts.append(f'"{kind}": {json.dumps(fields[kind])[:-1]}, "cells": {cells}}}')
        parts += [f'"{key}": {json.dumps(fields[key])}' for key in ("knowledge", "unruled") if key in fields]
        return "{" + ",\n ".join(parts) + "}\n"

    @classmethod
    def load(cls, path: str | Path) -> Design:
        """Read a design.json, and check it whole."""
        content = limited_bytes(path, _MOST_MB)
        if content.count(b"{") > MAX_CELLS or content.count(b",") > MAX_NUMBERS:
            raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells or {MAX_NUMBERS:,} numbers.")
        try:
            fields = json.loads(content, parse_constant=_refuse_constant, parse_int=_whole, parse_float=_finite)
            version = fields.get("format") if isinstance(fields, dict) else None
            if version != FORMAT:
                remedy = ". Upgrade sheffer" * (isinstance(version, int) and version > FORMAT)
                raise ValueError(f"its format is {version!r}, and this sheffer reads format {FORMAT}{remedy}")
            return _ADAPTER.validate_python(fields)
        except ValidationError as error:
            first = error.errors()[0]
            reason = " ".join([".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")])
            raise InputError(f"{path} is damaged: {reason.strip()}.") from error
        except (ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"{path} cannot be opened: {error}.") from error


def _whole(digits: str) -> int | float:
    """One that no wire could hold is a real number."""
    return number if abs(number := int(digits)) < 1 << 63 else float(number)


def _finite(digits: str) -> float:
    return number if math.isfinite(number := float(digits)) else _refuse_constant(digits)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"it holds {word}, which is not a finite number")


def _numbers(cell: Cell) -> tuple[int | float, ...]:
    match cell:
        case Const():
            return (cell.value,)
        case Sum():
            return (*cell.weights, cell.bias)
        case Compare():
            return (cell.threshold,)
        case Table():
            return cell.entries
    return ()


_ADAPTER = TypeAdapter(Design)
