"""One tile of the fabric. fabric/machine.py states its instructions and their timing."""

from amaranth import Cat, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sheffer.fabric import machine
from sheffer.fabric.machine import CONTROL_BITS, SLOTS, STORE_BITS, Grid
from sheffer.hdl.registers import NO_COLLISIONS, register
from sheffer.hdl.unit import SLOT_BITS, Unit, wrapping_sum


def chain_layout(grid: Grid) -> data.StructLayout:
    """What passes from tile to tile: the slot that runs or is written, and the entry to write."""
    return data.StructLayout(
        {
            "slot": SLOT_BITS,
            "period": STORE_BITS,
            "entry": max(CONTROL_BITS, 2 * grid.word_bits),
            "turn": range(grid.tiles),
            "write_control": 1,
            "write_constants": 1,
        }
    )


class Tile(wiring.Component):
    """Starts one instruction on every clock, and has its result ``RESULT_DELAY`` clocks later. It never stalls.

    Store a takes words from the west or from the result, and store b from the north or the result. Their
    addresses move on by one in each period, so rows that are in the tile together keep apart.
    """

    def __init__(self, grid: Grid, turn: int) -> None:
        self._word, self._turn = grid.word, turn
        links = {"west": In, "north": In, "east": Out, "south": Out}
        super().__init__(
            {name: flow(grid.word_bits) for name, flow in links.items()}
            | {"chain_in": In(chain_layout(grid)), "chain_out": Out(chain_layout(grid)), "takes_lane": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        chain = self.chain_out
        m.d.comb += chain.eq(register(m, "chain", self.chain_in.as_value()))
        mine = self.chain_in.turn == self._turn

        m.submodules.program = program = Memory(shape=CONTROL_BITS, depth=SLOTS, init=[], attrs=NO_COLLISIONS)
        write, fetch = program.write_port(), program.read_port()
        m.d.comb += [
            write.en.eq(register(m, "writes_control", mine & self.chain_in.write_control)),
            write.addr.eq(chain.slot),
            write.data.eq(chain.entry),
            fetch.addr.eq(chain.slot),
        ]
        control = data.View(data.StructLayout(machine.CONTROL_FIELDS), register(m, "control", fetch.data))

        m.submodules.unit = unit = Unit(self._word)
        m.d.comb += [
            unit.instruction.eq(Cat(control.gate, control.code, control.keep)),
            unit.slot.eq(chain.slot),
            unit.write.eq(register(m, "writes_constants", mine & self.chain_in.write_constants)),
            unit.constants.eq(chain.entry),
            self.takes_lane.eq(control.takes_lane),
        ]
        for name, link in (("a", self.west), ("b", self.north)):
            m.submodules[f"store_{name}"] = store = Memory(
                shape=self._word.bits, depth=machine.STORE_WORDS, init=[], attrs=NO_COLLISIONS
            )
            write, read = store.write_port(), store.read_port()
            m.d.comb += [
                write.en.eq(1),
                write.addr.eq(register(m, f"write_{name}", wrapping_sum(control[f"write_{name}"], chain.period))),
                write.data.eq(Mux(control[f"{name}_takes_result"], unit.result, link)),
                read.addr.eq(register(m, f"read_{name}", wrapping_sum(control[f"read_{name}"], chain.period))),
                getattr(unit, name).eq(read.data),
            ]
        for name in ("east", "south"):
            chosen = Mux(control[name][1], unit.result, Mux(control[name][0], self.north, self.west))
            m.d.comb += getattr(self, name).eq(register(m, f"to_{name}", chosen))
        return m
