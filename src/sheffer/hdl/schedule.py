"""Placing registers: which stage of the pipeline computes each cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.estimate import Mapped, map_design
from sheffer.cells.lowering import Style
from sheffer.cells.technology import ECP5, Technology

_COMPRESSED_ROWS = (2, 4)
_MOST_RESTYLED_CELLS = 3000
_DOUBT = 1.12  # Synthesis copies logic in a compressor tree to speed it up, so those come out over their estimate.


@dataclass(frozen=True)
class Plan:
    """All that fixes a schedule. ``corrections`` are the `ratios` of each earlier cut."""

    rows: int | None
    stages: int
    corrections: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class Schedule:
    """A lowered graph, cut into stages. Each stage ends in registers. Delays are estimates."""

    plan: Plan
    mapped: Mapped
    delays: list[float]
    register_ns: float
    stages: tuple[int, ...]

    @property
    def graph(self) -> Graph:
        return self.mapped.graph

    @property
    def latency(self) -> int:
        return max(self.stages) + 1

    @property
    def period_ns(self) -> float:
        return max(self._arrivals()) + self.register_ns

    def _arrivals(self) -> list[float]:
        arrivals: list[float] = []
        for awaited, stage, delay in zip(self.mapped.awaited, self.stages, self.delays, strict=True):
            arrivals.append(delay + max((arrivals[own] for own in awaited if self.stages[own] == stage), default=0))
        return arrivals

    def longest_path(self, stage: int) -> list[int]:
        """The cells that take time on a stage's longest path, in order."""
        arrivals, path = self._arrivals(), []
        places = [place for place, own in enumerate(self.stages) if own == stage]
        while places:
            path.append(max(places, key=arrivals.__getitem__))
            places = [own for own in self.mapped.awaited[path[-1]] if self.stages[own] == stage]
        return [place for place in reversed(path) if self.delays[place]]

    def logic_ns(self) -> list[float]:
        """Of each stage."""
        longest = [0.0] * self.latency
        for stage, arrival in zip(self.stages, self._arrivals(), strict=True):
            longest[stage] = max(longest[stage], arrival)
        return longest

    def slowest_stage(self, routed_ns: Sequence[float]) -> int:
        """By each stage's routed period, if those are known."""
        periods = list(routed_ns) if len(routed_ns) == self.latency else self.logic_ns()
        return periods.index(max(periods))

    def ratios(self, routed_ns: Sequence[float]) -> tuple[float, ...]:
        """Each stage's routed logic delay over its estimate, from every stage's period or only the worst."""
        pairs = [(routed_ns[0], max(self.logic_ns()))] * self.latency
        if len(routed_ns) == self.latency:
            pairs = list(zip(routed_ns, self.logic_ns(), strict=True))
        ratios = ((routed - self.register_ns) / own if own else 1.0 for routed, own in pairs)
        return tuple(round(min(max(ratio, 0.7), 2.0), 3) for ratio in ratios)

    def corrected(self, ratios: tuple[float, ...]) -> Schedule:
        delays = [delay * ratios[stage] for delay, stage in zip(self.delays, self.stages, strict=True)]
        return replace(self, plan=replace(self.plan, corrections=(*self.plan.corrections, ratios)), delays=delays)

    def uncorrected(self, technology: Technology) -> Schedule:
        """The same stages, with the cost model's own delays."""
        return replace(self, delays=self.mapped.delays(technology))

    def fewest_stages(self, period_ns: float) -> int:
        """A cell that is slower than the period gets a stage to itself."""
        return max(self._earliest(max(period_ns - self.register_ns, *self.delays))) + 1

    def cut(self, count: int) -> Schedule:
        """Into at most so many stages, as even as they can be."""
        too_short, enough = max(self.delays), sum(self.delays) + 1
        stages = self._earliest(enough)
        while count > 1 and enough - too_short > 0.005:
            middle = math.sqrt(max(too_short, 0.001) * enough)
            if max(tried := self._earliest(middle)) < count:
                stages, enough = tried, middle
            else:
                too_short = middle
        return replace(self, plan=replace(self.plan, stages=max(stages) + 1), stages=self._delayed(stages, enough))

    def _earliest(self, limit: float) -> list[int]:
        stages, arrivals = list[int](), list[float]()
        for cell, awaited, delay in zip(self.graph.cells, self.mapped.awaited, self.delays, strict=True):
            stage = max((stages[source] for source in cell.sources), default=0)
            time = delay + max((arrivals[own] for own in awaited if stages[own] == stage), default=0)
            fits = time <= limit and not is_clocked(cell)
            stages.append(stage + (not fits))
            arrivals.append(time if fits else delay)
        return stages

    def _delayed(self, stages: list[int], limit: float) -> tuple[int, ...]:
        """Move a cell to its first reader's stage where there is time, and fewer bits then pass the registers."""
        cells, widths, last = self.graph.cells, self.mapped.widths, max(stages)
        first_read, last_read = dict.fromkeys(self.graph.outputs, last), dict.fromkeys(self.graph.outputs, last)
        tails: dict[tuple[int, int], float] = {}  # from a cell's value to the end of a stage
        for place, cell in reversed(list(enumerate(cells))):
            delay, later = self.delays[place], first_read[place]
            carried = sum(widths[own] for own in self.mapped.awaited[place] if last_read.get(own, 0) < later)
            saves = carried < widths[place] and delay + tails.get((place, later), 0) <= 0.9 * limit
            if cell.sources and (not delay or saves):
                stages[place] = later
            stage, tail = stages[place] - is_clocked(cell), delay + tails.get((place, stages[place]), 0)
            for source in cell.sources:
                first_read[source] = min(first_read.get(source, stage), stage)
                last_read[source] = max(last_read.get(source, stage), stage)
            for own in () if is_clocked(cell) else self.mapped.awaited[place]:
                tails[own, stage] = max(tails.get((own, stage), 0), tail)
        return tuple(stages)


def is_clocked(cell: kinds.Cell) -> bool:
    """Whether a cell reads its sources in the stage before its own, as a block RAM does."""
    return isinstance(cell, kinds.Table) and bool(cell.block)


def _uncut(design: Design, technology: Technology, rows: int | None) -> Schedule:
    mapped = map_design(design, Style(technology.lut_inputs, rows))
    return Schedule(Plan(rows, 1), mapped, mapped.delays(technology), technology.register_ns, ())


def schedule(design: Design, period_ns: float, technology: Technology = ECP5, max_luts: float = math.inf) -> Schedule:
    """The fewest stages whose estimated period is at most ``period_ns``.

    Sums become compressor trees if that saves a stage or is clearly better in area times delay, within ``max_luts``.
    """
    ways = [_uncut(design, technology, None)]
    cells = ways[0].graph.cells
    adders = [place for place, own in enumerate(ways[0].mapped.resources) if own == "adders" and ways[0].delays[place]]
    if len(cells) <= _MOST_RESTYLED_CELLS and len(adders) > 1:
        others = (_uncut(design, technology, rows) for rows in _COMPRESSED_ROWS)
        ways += [way for way in others if _DOUBT * way.mapped.luts(technology) <= max_luts]

    def merit(way: Schedule) -> tuple[float, int, float]:
        doubt = _DOUBT if way.plan.rows else 1
        return max(way.period_ns, period_ns), way.latency, doubt * way.mapped.luts(technology) * way.period_ns

    return min((way.cut(way.fewest_stages(period_ns)) for way in ways), key=merit)


def planned(design: Design, plan: Plan, technology: Technology) -> Schedule:
    found = _uncut(design, technology, plan.rows)
    for ratios in plan.corrections:
        found = found.cut(len(ratios)).corrected(ratios)
    return found.cut(plan.stages)
