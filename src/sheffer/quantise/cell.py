"""One bare EML cell between ports that the user chose."""

from dataclasses import replace

import numpy as np

from sheffer.cells import Builder, Design, Port
from sheffer.cells.kinds import Eml
from sheffer.quantise.circuit import build_design, parts_of
from sheffer.quantise.datapath import Datapath, Variable
from sheffer.quantise.fixed import Prices

_LUTS_PER_SQUARED_STEP = 30_000  # keeps the tables' error far below the output's own rounding


def eml_cell(u: Port, v: Port, y: Port, name: str = "eml") -> Design:
    """``y = exp(u) - ln|v|``, from tables. A result that ``y`` cannot hold is clamped, and raises `saturated`."""
    builder = Builder()
    graph = builder.graph([builder.add(Eml((builder.input(0), builder.input(1))))])
    random = np.random.default_rng(0)
    rows = np.column_stack([p.value_at(random.integers(*p.value_codes, 1 << 14, endpoint=True)) for p in (u, v)])
    ends = [p.value_at(np.array(p.value_codes)) for p in (u, v)]
    variables = [Variable(p.name, low, high, p) for p, (low, high) in zip((u, v), ends, strict=True)]
    datapath = Datapath(graph, variables, rows, output=y)
    unclamped = max(datapath.output.importance.sum(), 1e-3)
    prices = Prices(_LUTS_PER_SQUARED_STEP / (y.step or 1) ** 2 / unclamped, 4.0)
    return replace(build_design(datapath, y.name, dict.fromkeys(parts_of(datapath), prices)), name=name)
