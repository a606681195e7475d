"""The fabric back end: a grid of identical tiles, which runs whatever program it was last given."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sheffer.fabric.machine import Grid
from sheffer.hdl.loader import Loader
from sheffer.hdl.registers import register
from sheffer.hdl.tile import Tile, chain_layout

_TAP_BITS = 4


class Fabric(wiring.Component):
    """A torus of tiles in the `sync` domain, with a word lane into and out of each row of them. It never stalls.

    A row starts on a clock with ``ready_in`` and ``valid_in`` high, and its other beats follow with no gap. Its
    result's beats come with ``valid_out``, the last with ``last_out`` and ``saturated``. Reset, or the first byte
    of a new program, drops the program and the rows in flight.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        members = {name: In(bits) for name, bits in grid.ports_in.items()}
        super().__init__(members | {name: Out(bits) for name, bits in grid.ports_out.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grid = self.grid
        m.submodules.loader = loader = Loader(grid)
        settings = loader.settings
        m.d.comb += [
            loader.data.eq(self.config_data),
            loader.valid.eq(self.config_valid),
            loader.start.eq(self.config_start),
            self.loaded.eq(loader.loaded),
            self.refused.eq(loader.refused),
            self.last_beat_in.eq(settings.last_beat_in),
            self.last_beat_out.eq(settings.last_beat_out),
        ]

        chain = Signal(chain_layout(grid), reset_less=True)
        slot, period = (Signal.like(like, reset_less=True) for like in (chain.slot, chain.period))
        wraps = slot == settings.last_slot
        # The period could start anywhere, but a 4-state simulator would never get an X out of it.
        m.d.sync += [slot.eq(Mux(wraps | ~loader.runs, 0, slot + 1)), period.eq(Mux(loader.runs, period + wraps, 0))]
        m.d.sync += [chain.eq(loader.writes), chain.period.eq(period), self.ready_in.eq(wraps & loader.loaded)]
        with m.If(loader.runs):
            m.d.sync += chain.slot.eq(slot)

        tiles = [Tile(grid, grid.turn(number)) for number in range(grid.tiles)]
        for number in sorted(range(grid.tiles), key=grid.turn):
            tile, (row, column) = tiles[number], divmod(number, grid.columns)
            m.submodules[f"tile_{row}_{column}"] = tile
            west = tiles[row * grid.columns + (column - 1) % grid.columns].east
            if column == 0:
                m.d.comb += self.lanes_out.word_select(row, grid.word_bits).eq(west)
                west = register(m, f"entry{row}", Mux(tile.takes_lane, self.lanes_in.word_select(row, len(west)), west))
            m.d.comb += [tile.west.eq(west), tile.north.eq(tiles[number - grid.columns].south), tile.chain_in.eq(chain)]
            chain = tile.chain_out
        self._mark_results(m, loader, slot, tiles[-1].south[0])
        return m

    def _mark_results(self, m: Module, loader: Loader, slot: Value, flag: Value) -> None:
        """The grid computes in every period, so a record of the periods that held a row says which results count."""
        settings = loader.settings
        history = Signal(self.grid.rows_in_flight)
        groups, due, begins, coming = Signal(len(history) >> _TAP_BITS), Signal(), Signal(), Signal()
        beat = Signal(8, reset_less=True)
        ends = beat == settings.last_beat_out
        with m.If(self.ready_in):
            m.d.sync += history.eq(Cat(self.valid_in, history))
        taps = (history.word_select(group, 1 << _TAP_BITS) for group in range(len(groups)))
        m.d.sync += [
            groups.eq(Cat(tap.bit_select(settings.out_periods[:_TAP_BITS], 1) for tap in taps)),
            due.eq(groups.bit_select(settings.out_periods[_TAP_BITS:][: (len(groups) - 1).bit_length()], 1)),
            begins.eq(due & (slot == settings.out_slot)),
            coming.eq(begins | coming & ~ends),
            beat.eq(Mux(begins, 0, beat + 1)),
            self.valid_out.eq(coming),
            self.last_out.eq(coming & ends),
            self.saturated.eq(coming & ((beat == settings.flag_beat) & flag | self.saturated & ~self.last_out)),
        ]
        with m.If(~loader.loaded):
            m.d.sync += Cat(history, groups, due, begins, coming, self.valid_out, self.last_out).eq(0)
