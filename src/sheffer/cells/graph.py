"""A flat, ordered, immutable graph of cells, and its evaluation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sheffer.cells.kinds import Array, Cell, Const, Input, Sum, Table

_VALUES_AT_ONCE = 1 << 22  # keeps memory level, however many rows there are


def renumbering(cells: Sequence[Cell], outputs: Sequence[int]) -> dict[int, int]:
    """The new place of each cell that the outputs need, once the others are gone."""
    found, waiting = set(outputs), list(outputs)
    while waiting:
        waiting += (fresh := set(cells[waiting.pop()].sources) - found)
        found |= fresh
    return {old: new for new, old in enumerate(sorted(found))}


@dataclass(frozen=True)
class Graph:
    """Cells whose sources point only backwards."""

    cells: tuple[Cell, ...]
    outputs: tuple[int, ...]
    origins: tuple[int | None, ...] = ()
    """For each cell of an integer graph, the cell of the real graph that it helps to compute."""

    def __post_init__(self) -> None:
        for place, cell in enumerate(self.cells):
            if not all(0 <= source < place for source in cell.sources):
                raise ValueError(f"cell {place} reads a cell that does not come before it")
            if (len(cell.sources) != cell.arity) if cell.arity is not None else not cell.sources:
                raise ValueError(f"cell {place} ({cell.kind}) cannot have {len(cell.sources)} sources")
            if isinstance(cell, Sum) and len(cell.weights) != len(cell.sources):
                raise ValueError(f"cell {place} needs one weight for each source")
            if isinstance(cell, Table) and not cell.entries:
                raise ValueError(f"cell {place} is a table with no entries")
        if not all(0 <= output < len(self.cells) for output in self.outputs):
            raise ValueError("an output names a cell that is not there")
        if self.origins and len(self.origins) != len(self.cells):
            raise ValueError("there must be one origin for each cell")

    @classmethod
    def pruned(cls, cells: Sequence[Cell], outputs: Sequence[int]) -> Graph:
        """The graph of those cells that the outputs need."""
        new = renumbering(cells, outputs)
        kept = (replace(cells[old], sources=tuple(new[source] for source in cells[old].sources)) for old in new)
        return cls(tuple(kept), tuple(new[output] for output in outputs))

    def origin(self, place: int) -> int | None:
        return self.origins[place] if self.origins else None

    def readers(self) -> Counter[int]:
        """How many times each cell is read, by other cells or as an output."""
        return Counter([*self.outputs, *(source for cell in self.cells for source in cell.sources)])

    def trace(self, rows: Array) -> list[Array]:
        """The value of every cell. ``rows`` has one column for each input port."""
        values: list[Array] = []
        with np.errstate(all="ignore"):
            for cell in self.cells:
                if isinstance(cell, Input):
                    values.append(np.ascontiguousarray(rows[:, cell.port]))
                elif isinstance(cell, Const):
                    values.append(np.full(len(rows), cell.value, rows.dtype))
                else:
                    values.append(cell.apply(*(values[source] for source in cell.sources)))
        return values

    def evaluate(self, rows: Array) -> Array:
        """One column for each output: of floats for rows of floats, of integers for rows of integers."""
        results = np.empty((len(rows), len(self.outputs)), rows.dtype)
        batch = min(max(_VALUES_AT_ONCE // len(self.cells), 1024), 16384)
        for start in range(0, len(rows), batch):
            values = self.trace(rows[start : start + batch])
            for column, output in enumerate(self.outputs):
                results[start : start + batch, column] = values[output]
        return results
