"""Fault simulation: on which rows a wrong value in one cell of an integer graph would reach an output."""

import numpy as np

from sheffer.cells import Graph, kinds
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import CodeRanges, trailing_zeros

KINDS = {"table": "table_entries", "compare": "thresholds", "gate": "gates", "select": "selects"}
_MOST_WORK, _FEW_TRIALS = 100_000_000, 1000
_CASES = {"gate": 4, "select": 2}


class Faults:
    """A fault is a wrong value in one case of one cell. They are numbered cell by cell, from ``first[place]``.

    The cases are each table entry, too high and too low; the code on each side of a threshold, and those above it
    that only one of its bits decides; each pair of a gate's inputs; and each branch of a select.
    """

    def __init__(self, graph: Graph, code_ranges: CodeRanges) -> None:
        self.graph, self.ranges = graph, integer_ranges(graph, code_ranges)
        possible = [self._possible(place) for place in range(len(graph.cells))]
        self.first = np.cumsum([0, *map(len, possible)])
        self.possible = np.concatenate(possible)
        self.places = np.repeat(np.arange(len(possible)), np.diff(self.first))
        self.work = 0
        """How many values have been computed for trials."""

    def _possible(self, place: int) -> Array:
        cell = self.graph.cells[place]
        if isinstance(cell, kinds.Compare):
            return np.ones(len(self.telling_codes(cell)), bool)
        if not isinstance(cell, kinds.Table):
            return np.ones(_CASES.get(cell.kind, 0), bool)
        (first, last), (low, high) = self.ranges[cell.sources[0]], self.ranges[place]
        entries = np.array(cell.entries[first : last + 1])
        return np.column_stack([entries < high, entries > low]).ravel()

    def telling_codes(self, cell: kinds.Compare) -> list[int]:
        """Below the threshold, on it, and with each of its inner zero bits set."""
        (low, high), level = self.ranges[cell.sources[0]], int(cell.threshold)
        bits = range(trailing_zeros(level), width(low, high))
        return [level - 1, level, *(code for bit in bits if level < (code := level | 1 << bit) <= high)]

    def met(self, place: int, values: list[Array], random: np.random.Generator) -> tuple[Array, Array, Array]:
        """The rows that are in some case of that cell; each one's fault; and whether it makes the value too high."""
        cell, own = self.graph.cells[place], values[place]
        read, rows, (low, high) = values[cell.sources[0]], np.arange(len(own)), self.ranges[place]
        rising = (own == low) | ((own < high) & (random.random(len(own)) < 0.5)) if high > low + 1 else own == low
        if isinstance(cell, kinds.Table):
            cases = 2 * (read - self.ranges[cell.sources[0]][0]) + ~rising
        elif isinstance(cell, kinds.Compare):
            rows, cases = np.nonzero(read[:, None] == np.array(self.telling_codes(cell)))
            rising = rising[rows]
        else:
            cases = 2 * read + values[cell.sources[1]] if isinstance(cell, kinds.Gate) else (read != 0) * 1
        return rows, self.first[place] + cases, rising

    def shown(self, values: list[Array], rows: Array, faults: Array, errors: Array) -> Array:
        """For each trial of an error at a fault's cell, on one row of a trace: whether some output changes.

        Trials are in the order of their cells. Each cell is computed only for those that have changed a source.
        Where faults never fade, as in a deep chain of XORs, most trials are given up, and count as not shown.
        """
        ends = np.searchsorted(self.places[faults], np.arange(len(values) + 1)).tolist()
        changes: dict[int, tuple[Array, Array]] = {}
        readers, given_up, most_work = self.graph.readers(), np.zeros(len(rows), bool), self.work + _MOST_WORK
        for place, cell in enumerate(self.graph.cells):
            trials = np.arange(ends[place], ends[place + 1])
            wrong = values[place][rows[trials]] + errors[trials]
            if changed := [changes[source][0] for source in cell.sources if source in changes]:
                reached = changed[0] if len(changed) == 1 else _union(changed)
                sources = [values[source][rows[reached]] for source in cell.sources]
                for source, own in zip(cell.sources, sources, strict=True):
                    if source in changes:
                        own[np.searchsorted(reached, changes[source][0])] = changes[source][1]
                trials, wrong = np.concatenate([reached, trials]), np.concatenate([cell.apply(*sources), wrong])
                self.work += len(reached)
            if self.work > most_work:
                kept = np.flatnonzero(~given_up[trials])[:_FEW_TRIALS]
                given_up[trials], given_up[trials[kept]] = True, False
                trials, wrong = trials[kept], wrong[kept]
            if len(trials):
                wrong = wrong.clip(*self.ranges[place])
                if (differs := wrong != values[place][rows[trials]]).any():
                    changes[place] = trials[differs], wrong[differs]
            for source in cell.sources:
                readers[source] -= 1
                if not readers[source]:
                    changes.pop(source, None)
        shown = np.zeros(len(rows), bool)
        for trials, _ in changes.values():  # Only the outputs' are left.
            shown[trials] = True
        return shown & ~given_up

    def coverage(self, shown: Array) -> dict[str, dict[str, int]]:
        """For each kind of cell, how many faults it has, and how many of them were ``shown``."""
        kind_of = np.array([cell.kind for cell in self.graph.cells])[self.places]
        return {
            name: {"shown": int(shown[own].sum()), "faults": int(own.sum())}
            for kind, name in KINDS.items()
            if (own := self.possible & (kind_of == kind)).any()
        }


def _union(parts: list[Array]) -> Array:
    merged = np.sort(np.concatenate(parts), kind="stable")  # which merges sorted runs
    return merged[np.append(True, merged[1:] != merged[:-1])]
