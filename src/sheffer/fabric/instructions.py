"""Instructions, and the nodes that are runs of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from sheffer.fabric.machine import B_DELAY, Join, Operation

A, B = 0, 1
"""A tile's two stores."""
PLAIN = Operation()
FIRST_HOLDS = 0b1010
"""The gate that is its first comparison. Bit ``first + 2 · second`` of a gate is its output."""


@dataclass(frozen=True)
class Instruction:
    """One term. ``a`` and ``b`` are the nodes that it reads.

    With a ``gate`` there is no operation: it tests ``a >= weight`` and ``b >= bias``, and the term is ``vote``
    where the joined truth holds.
    """

    a: int | None = None
    b: int | None = None
    weight: int = 0
    bias: int = 0
    operation: Operation = PLAIN
    gate: int = 0
    join: Join = Join.START
    vote: int = 0

    @property
    def operands(self) -> list[tuple[int, int]]:
        """Pairs of a node and the store that it is read from."""
        return [(node, store) for node, store in ((self.a, A), (self.b, B)) if node is not None]

    def swapped(self) -> Self:
        """The same term from the other stores, where there is one."""
        if self.gate:
            gate = self.gate & 0b1001 | (self.gate & 0b10) << 1 | (self.gate & 0b100) >> 1
            return replace(self, a=self.b, b=self.a, weight=self.bias, bias=self.weight, gate=gate)
        commutes = self.operation.times_b or (self.operation == Operation(plus_b=True) and self.weight == 1)
        return replace(self, a=self.b, b=self.a) if commutes else self


Run = tuple[Instruction, ...]


@dataclass(frozen=True)
class Node:
    """A word: the sum of a run of instructions on one tile, or else the code of input ``port``."""

    run: Run = ()
    port: int | None = None

    def reads(self) -> Iterator[tuple[int, int, int]]:
        """A node, its store, and the clock at which it is read, counted from the last instruction's issue."""
        for clock, instruction in enumerate(self.run, 1 - len(self.run)):
            for node, store in instruction.operands:
                yield node, store, clock + B_DELAY * store


@dataclass(frozen=True)
class Dataflow:
    """Nodes that read only earlier ones. ``flag`` is the node of `saturated`, if that can be raised."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    flag: int | None

    @property
    def results(self) -> tuple[int, ...]:
        return self.outputs if self.flag is None else (*self.outputs, self.flag)

    @property
    def instructions(self) -> int:
        return sum(len(node.run) for node in self.nodes)
