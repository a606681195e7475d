"""What a regressor reads of the columns: values, logarithms and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sheffer.cells import Builder, Graph, kinds
from sheffer.cells.kinds import Array
from sheffer.data.columns import Column


@dataclass(frozen=True)
class Leaf:
    """A column's value, its logarithm, or whether it is ``label``."""

    column: int
    kind: Literal["value", "log", "label"]
    label: int = 0
    labels: int = 0
    fill: float | None = None
    """What stands in for a missing value."""

    def cell(self, builder: Builder) -> int:
        """The cell of a real graph that holds it."""
        value = builder.input(self.column)
        if self.kind == "label":
            return builder.table(value, (float(code == self.label) for code in range(self.labels + 1)))
        value = value if self.fill is None else builder.add(kinds.Fill((value,), self.fill))
        return builder.add(kinds.Ln((value,))) if self.kind == "log" else value


def leaf_graph(leaves: Sequence[Leaf]) -> Graph:
    builder = Builder()
    return builder.graph([leaf.cell(builder) for leaf in leaves])


def plain_leaves(features: Sequence[Column], x: Array) -> list[Leaf]:
    """Each number, and each label but one."""
    leaves = []
    for place, (column, values) in enumerate(zip(features, x.T, strict=True)):
        if column.labels is None:
            leaves.append(Leaf(place, "value", fill=float(np.nanmedian(values)) if column.gaps else None))
        else:
            count = len(column.labels)
            leaves += [Leaf(place, "label", label, count) for label in range(not column.gaps, count)]
    return leaves
