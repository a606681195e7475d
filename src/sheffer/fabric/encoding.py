"""From a schedule to the words of a program."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from sheffer.fabric import machine
from sheffer.fabric.machine import CONTROL_FIELDS, OPERATIONS, RESULT_DELAY, STORE_WORDS, VOTES, Source
from sheffer.fabric.placing import Links
from sheffer.fabric.program import NO_FLAG, Program
from sheffer.fabric.timing import Schedule, Store, Write

_FIELD_STARTS = dict(zip(CONTROL_FIELDS, accumulate(CONTROL_FIELDS.values(), initial=0), strict=False))


def encode(plan: Schedule, writes: Mapping[Store, Sequence[Write]]) -> Program:
    grid, interval, links = plan.grid, plan.interval, Links(plan.grid)
    entries = [0] * (2 * grid.tiles * interval)

    def slot(tile: int, clock: int) -> tuple[int, int]:
        """The period and the slot that a tile sees in that clock."""
        return divmod(clock - machine.FIRST_TILE_LAG - grid.turn(tile), interval)

    def control(tile: int, clock: int, name: str, value: int) -> None:
        place = grid.turn(tile) * interval + slot(tile, clock - machine.FETCH_DELAY)[1]
        entries[2 * place] |= value << _FIELD_STARTS[name]

    def address(tile: int, clock: int, name: str, word: int) -> None:
        control(tile, clock, name, (word - slot(tile, clock)[0]) % STORE_WORDS)

    words = {}
    for (tile, store), written in writes.items():
        for clock, word, writer in written:
            words[tile, store, writer] = word
            address(tile, clock - 1, f"write_{'ab'[store]}", word)
            control(tile, clock, f"{'ab'[store]}_takes_result", writer is not None and plan.routes[writer].tile == tile)

    mask = (1 << grid.word_bits) - 1
    for node, route, time in zip(plan.dataflow.nodes, plan.routes, plan.times, strict=True):
        for link, (before, delay) in route.links.items():
            if link in links.entries:
                control((link - links.entries[0]) * grid.columns, time + delay, "takes_lane", before is None)
                continue
            side, tile = divmod(link, grid.tiles)
            source = Source.RESULT if before is None else links.feeding[tile].index(before)
            control(tile, time + delay, ("east", "south")[side], source)
        for count, instruction in enumerate(node.run):
            assert route.tile is not None
            tile, issue = route.tile, time - RESULT_DELAY - len(node.run) + 1 + count
            for source, store in instruction.operands:
                address(tile, issue + machine.B_DELAY * store, f"read_{'ab'[store]}", words[tile, store, source])
            code = OPERATIONS.index(instruction.operation)
            weight, bias = instruction.weight, instruction.bias
            if instruction.gate:
                code, weight, bias = instruction.join | VOTES.index(instruction.vote) << 2, -weight, -bias
            for name, value in (("gate", instruction.gate), ("code", code), ("keep", count > 0)):
                control(tile, issue + machine.OPERATION_DELAY, name, value)
            place = grid.turn(tile) * interval + slot(tile, issue + machine.CONSTANTS_DELAY)[1]
            entries[2 * place + 1] = weight & mask | (bias & mask) << grid.word_bits

    arrivals = [plan.arrival(result) for result in plan.dataflow.results]
    first = min(arrivals)
    slots_in = [time for node, time in zip(plan.dataflow.nodes, plan.times, strict=True) if not node.run]
    flag_beat = NO_FLAG if plan.dataflow.flag is None else arrivals[-1] - first
    beats_in = max(slots_in, default=0) + 1
    # An input that nothing reads may come late. A result still ends after its row does, as the wrappers need.
    beats_out = max(*arrivals, beats_in + 2) - first + 1
    return Program(grid, interval, beats_in, beats_out, first, flag_beat, tuple(entries))
