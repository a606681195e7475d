"""The fabric's configuration port, which checks a program as it writes it into the tiles."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from sheffer.fabric.machine import RESULT_DELAY, SLOTS, Grid
from sheffer.fabric.program import SETTING_FIELDS, entry_bytes, signature
from sheffer.hdl.registers import register
from sheffer.hdl.tile import chain_layout

SETTINGS = data.StructLayout(SETTING_FIELDS)
_CHECKSUM_BYTES = 4


def settling_clocks(grid: Grid) -> int:
    """The most clocks from a program's last byte until the fabric has taken or refused it."""
    return grid.tiles + RESULT_DELAY + 8


class Loader(wiring.Component):
    """Takes the bytes of a program, the first with ``start``. ``loaded`` is high only once all of it was right.

    ``writes`` goes down the chain of tiles until ``runs`` rises, which leads ``loaded`` so that every tile is
    running before the first row comes.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        super().__init__(
            {"data": In(8), "valid": In(1), "start": In(1), "writes": Out(chain_layout(grid))}
            | {"settings": Out(SETTINGS), "runs": Out(1), "loaded": Out(1), "refused": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grid, writes, expected = self._grid, self.writes, signature(self._grid)
        byte, starts, valid = register(m, "byte", self.data), Signal(), Signal()
        m.d.sync += [valid.eq(self.valid), starts.eq(self.valid & self.start)]
        m.submodules.checksum = crc = CRC32_ISO_HDLC(data_width=8).create()
        m.d.comb += [crc.data.eq(byte), crc.valid.eq(valid), crc.start.eq(starts)]

        count = Signal(range(settling_clocks(grid)), reset_less=True)
        entry, settings = Signal(8 * entry_bytes(grid), reset_less=True), Signal(SETTINGS.size, reset_less=True)
        slot, turn, second = (
            Signal.like(like, reset_less=True) for like in (writes.slot, writes.turn, writes.write_control)
        )
        m.d.comb += [writes.entry.eq(entry), self.settings.eq(settings)]
        m.d.sync += [
            writes.slot.eq(slot),
            writes.turn.eq(turn),
            writes.write_control.eq(0),
            writes.write_constants.eq(0),
        ]
        with m.If(valid):
            m.d.sync += [entry.eq(Cat(entry[8:], byte)), count.eq(count + 1)]
        # Every slot has many bytes, so these are settled in time.
        last_slot = register(m, "last_slot", slot == self.settings.last_slot)
        last_turn = register(m, "last_turn", turn == grid.tiles - 1)

        phases = ("signature", "settings", "entries", "checksum", "verdict", "settling")
        phase = Signal(data.StructLayout(dict.fromkeys(phases, 1)))

        def enter(name: str | None) -> None:
            m.d.sync += [phase.eq(phase.shape().const({name: 1} if name else {})), count.eq(0)]

        def refuse() -> None:
            enter(None)
            m.d.sync += self.refused.eq(1)

        with m.If(phase.signature & valid):
            with m.If(byte != Const(int.from_bytes(expected, "little")).word_select(count[:3], 8)):
                refuse()
            with m.Elif(count[:3] == len(expected) - 1):
                enter("settings")
        with m.If(phase.settings & valid):
            m.d.sync += [settings.eq(Cat(settings[8:], byte)), slot.eq(0), turn.eq(0), second.eq(0)]
            with m.If(count[:3] == SETTINGS.size // 8 - 1):
                enter("entries")
        with m.If(phase.entries & valid & (count[:3] == entry_bytes(grid) - 1)):
            m.d.sync += [count.eq(0), second.eq(~second)]
            m.d.sync += [writes.write_control.eq(~second), writes.write_constants.eq(second)]
            with m.If(second):
                m.d.sync += slot.eq(slot + 1)
                with m.If(last_slot):
                    m.d.sync += [slot.eq(0), turn.eq(turn + 1)]
                    with m.If(last_turn):
                        enter("checksum")
        # A damaged header must not write over the exp and ln tables, which follow the last slot.
        with m.If(phase.entries & register(m, "too_long", phase.entries & (self.settings.last_slot >= SLOTS))):
            refuse()
        with m.If(phase.checksum & valid & (count[:3] == _CHECKSUM_BYTES - 1)):
            enter("verdict")
        matched = register(m, "matched", crc.match_detected)
        with m.If(register(m, "judges", phase.verdict) & phase.verdict):
            with m.If(matched):
                enter("settling")
                m.d.sync += self.runs.eq(1)
            with m.Else():
                refuse()
        with m.If(phase.settling):
            m.d.sync += count.eq(count + 1)
            with m.If(count == grid.tiles + RESULT_DELAY):
                enter(None)
                m.d.sync += self.loaded.eq(1)
        with m.If(starts):
            enter("signature")
            m.d.sync += [count.eq(1), self.runs.eq(0), self.loaded.eq(0), self.refused.eq(0)]
            with m.If(byte != expected[0]):
                refuse()
        return m
