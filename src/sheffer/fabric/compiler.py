"""Compiling a Design for a grid: the search for the shortest interval, and for the smallest grid."""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, islice
from typing import Any

from sheffer.cells import Design
from sheffer.cells.intervals import TooWideError
from sheffer.errors import CheckError
from sheffer.fabric.encoding import encode
from sheffer.fabric.instructions import Dataflow
from sheffer.fabric.lowering import lower
from sheffer.fabric.machine import MAX_SIDE, SLOTS, Grid
from sheffer.fabric.placing import Links, Placer
from sheffer.fabric.program import Program
from sheffer.fabric.timing import Schedule, allocate, schedule

_LONGEST_RUN = 8
_SPREADS = (6.0, 2.0, 16.0, 0.7)
_WORK = 50_000  # instructions times tiles, over the tries at one interval; counted, so that a result repeats
_MOST_TRIES = 300
_CHOICES = 8


@dataclass(frozen=True)
class Compiled:
    """A Design as a program, with the schedule that it came from."""

    design: Design
    program: Program
    schedule: Schedule

    @property
    def input_places(self) -> list[tuple[int, int]]:
        """The lane and the slot of each input."""
        plan, first_entry = self.schedule, Links(self.program.grid).entries[0]
        places = {
            node.port: (next(iter(route.links)) - first_entry, time)
            for node, route, time in zip(plan.dataflow.nodes, plan.routes, plan.times, strict=True)
            if not node.run
        }
        return [places[port] for port in range(len(places))]

    @property
    def output_places(self) -> list[tuple[int, int]]:
        plan, exits = self.schedule, Links(self.program.grid).exits
        return [
            (exits.index(plan.routes[node].exit or 0), plan.arrival(node) - self.program.first_out)
            for node in plan.dataflow.outputs
        ]

    def use(self) -> dict[str, Any]:
        """What the report says of the program."""
        grid, plan = self.program.grid, self.schedule
        counts = [0] * grid.tiles
        for node, route in zip(plan.dataflow.nodes, plan.routes, strict=True):
            counts[route.tile or 0] += len(node.run)
        return {
            "tiles": grid.size,
            "word_bits": grid.word_bits,
            "interval_cycles": plan.interval,
            "latency_cycles": self.program.latency,
            "places_in": self.input_places,
            "places_out": self.output_places,
            "instructions": sum(counts),
            "tiles_used": sum(map(bool, counts)),
            "slot_use": sum(counts) / (grid.tiles * plan.interval),
            "instructions_by_tile": [
                counts[start : start + grid.columns] for start in range(0, grid.tiles, grid.columns)
            ],
        }


def compile_design(design: Design, grid: Grid) -> Compiled:
    """Place, route and schedule a Design, at the shortest interval that is found. The result always repeats."""
    compiler = _Compiler(design, grid)
    try:
        found = compiler.fastest()
    except TooWideError as error:
        raise CheckError(
            f"The design does not fit words of {grid.word_bits} bits: {error}. Raise --word-bits."
        ) from error
    if found:
        return found
    larger = compiler.smallest_grid()
    remedy = (
        f"The smallest grid found for it is --tiles {larger.size}."
        if larger
        else "No grid holds it. Set a lower --max-luts, or `sheffer pick` a smaller design."
    )
    raise CheckError(
        f"The design does not fit {grid.size} tiles: it has {compiler.dataflow(_LONGEST_RUN).instructions:,} "
        f"instructions and {len(design.inputs):,} inputs. {remedy}"
    )


def fits(design: Design, grid: Grid) -> bool:
    try:
        return _Compiler(design, grid).fastest() is not None
    except TooWideError:
        return False


class _Compiler:
    def __init__(self, design: Design, grid: Grid) -> None:
        self.design, self.grid = design, grid
        self.dataflow = cache(partial(lower, design, grid.word))

    def fastest(self) -> Compiled | None:
        """Go up from the bound in growing steps, and then bisect."""
        too_short = self._least_interval(self.grid, self.dataflow(_LONGEST_RUN)) - 1
        step, found = 1.0, None
        while not found and too_short < SLOTS:
            interval = min(too_short + int(step), SLOTS)
            if not (found := self.at(self.grid, interval)):
                too_short, step = interval, max(1.4 * step, interval / 8)
        while found and found.program.interval - too_short > max(too_short // 24, 1):
            interval = (too_short + found.program.interval) // 2
            if shorter := self.at(self.grid, interval):
                found = shorter
            else:
                too_short = interval
        return found

    def smallest_grid(self) -> Grid | None:
        """By bisection, among grids that are nearly square."""
        sides = [(rows, columns) for rows in range(1, MAX_SIDE + 1) for columns in range(max(rows - 1, 1), rows + 1)]
        grids = [replace(self.grid, rows=rows, columns=columns) for rows, columns in sides]
        grids = [grid for grid in grids if self._least_interval(grid, self.dataflow(_LONGEST_RUN)) <= SLOTS]
        # The first few are the likeliest, and the quickest to try.
        fits = cache(lambda grid: bool(self.at(grid, SLOTS)))
        first = next(filter(fits, grids[:4]), None)
        place = bisect_left(grids, True, min(4, len(grids)), key=fits) if first is None else grids.index(first)
        return grids[place] if place < len(grids) else None

    def _least_interval(self, grid: Grid, dataflow: Dataflow) -> int:
        words = max(len(self.design.inputs), len(self.design.outputs))
        return max(math.ceil(dataflow.instructions / grid.tiles), math.ceil(words / grid.rows))

    def at(self, grid: Grid, interval: int) -> Compiled | None:
        """The program with the least latency among the first few that random tries give."""
        return min(islice(self._tries(grid, interval), _CHOICES), key=lambda found: found.program.latency, default=None)

    def _tries(self, grid: Grid, interval: int) -> Iterator[Compiled]:
        dataflow = self.dataflow(min(interval, _LONGEST_RUN))
        if self._least_interval(grid, dataflow) > interval:
            return
        tries = min(max(_WORK // (dataflow.instructions * (grid.tiles + 8)), 2), _MOST_TRIES)
        chance = random.Random(0)
        placer = Placer(dataflow, grid, interval, chance)
        for spread in islice(cycle(_SPREADS), tries):
            placed = placer.attempt(spread)
            plan = placed and schedule(*placed, grid, interval, chance)
            if plan and (writes := allocate(plan)) is not None:
                program = encode(plan, writes)
                if program.out_periods < grid.rows_in_flight:
                    yield Compiled(self.design, program, plan)
