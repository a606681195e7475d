"""A design, with each step at which a value was approximated: what it takes to bound its error."""

from dataclasses import dataclass, field

from sheffer.cells import Design, Graph
from sheffer.cells.kinds import Array
from sheffer.quantise.curves import Curve
from sheffer.quantise.fixed import Fixed
from sheffer.quantise.ranges import Span
from sheffer.quantise.wires import Wire

Part = tuple[Wire, Wire]
"""A wire, and one wire that it reads: the unit in which error is traded for LUTs."""


@dataclass(frozen=True, eq=False)
class Stage:
    """An integer graph that takes the ``codes`` of ``source`` to ``result``, which is about ``curve`` of it."""

    graph: Graph
    source: Fixed
    codes: tuple[int, int]
    result: Fixed
    curve: Curve


@dataclass
class Circuit:
    """``wires`` carry cells of the real ``graph``, whose inputs lie in ``box``."""

    graph: Graph
    box: Array
    wires: list[Wire]
    outputs: list[Wire]
    design: Design = field(init=False)
    stages: dict[Part, Stage] = field(default_factory=dict)
    """Of terms, factors, and an output's rounding, whose key is its wire twice. A term with none is an exact line."""
    slips: dict[Wire, float] = field(default_factory=dict)
    """The most that rounding a wire adds to its error."""
    clamps: dict[Wire, Span] = field(default_factory=dict)
    edges: dict[Wire, float] = field(default_factory=dict)
    """For each comparison, the value of its source at which the circuit's answer changes."""
