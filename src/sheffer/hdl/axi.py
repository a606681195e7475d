"""AXI4-Stream around either core, with back-pressure."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from sheffer.hdl.fabric import Fabric
from sheffer.hdl.feeder import Core, Feeder

_FABRIC_BEATS = 256  # more than the longest row
_ROUND_TRIP = 6  # clocks that the wrapper adds to the loop from a row's start to its freed place


class AxiStream(wiring.Component):
    """Rows come in on ``s_axis`` and results leave on ``m_axis``, in the `sync` domain. Either side may stall.

    The core never stalls: a row starts only once there is room for its result. ``tlast`` on a row's last beat
    comes out on its result's last beat, where ``tuser`` is `saturated`. A fabric also takes each program as one
    packet on ``s_axis_config``, after the rows before it have left the grid.
    """

    def __init__(self, core: Core, *, module: str | None = None) -> None:
        self._feeder = feeder = Feeder(core, module)
        members = {"m_axis_tuser": Out(1)}
        streams = [("s_axis", In, Out, feeder.bytes_in), ("m_axis", Out, In, feeder.bytes_out)]
        if isinstance(core, Fabric):
            streams.append(("s_axis_config", In, Out, 1))
            members |= {"loaded": Out(1), "refused": Out(1)}
        for name, forward, backward, size in streams:
            members |= {f"{name}_tdata": forward(8 * size), f"{name}_tvalid": forward(1)}
            members |= {f"{name}_tlast": forward(1), f"{name}_tready": backward(1)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.feeder = feeder = self._feeder
        core = feeder.core
        depth = _FABRIC_BEATS if isinstance(core, Fabric) else core.latency + _ROUND_TRIP
        m.submodules.results = results = SyncFIFOBuffered(width=len(feeder.data_out) + 2, depth=depth)
        m.submodules.ends = ends = SyncFIFOBuffered(width=1, depth=depth)
        free = Signal(range(depth + 1), init=depth)
        has_room = free > feeder.last_beat_out
        m.d.sync += free.eq(free + (results.r_rdy & results.r_en) - Mux(feeder.starts, feeder.last_beat_out + 1, 0))
        m.d.comb += [
            ends.w_en.eq(feeder.takes_last),
            ends.r_en.eq(feeder.last_out),
            results.w_en.eq(feeder.valid_out),
            results.w_data.eq(Cat(feeder.data_out, feeder.last_out & ends.r_data, feeder.last_out & feeder.saturated)),
            Cat(self.m_axis_tdata, self.m_axis_tlast, self.m_axis_tuser).eq(results.r_data),
            self.m_axis_tvalid.eq(results.r_rdy),
            results.r_en.eq(self.m_axis_tready),
        ]
        beat, fed = Cat(self.s_axis_tdata, self.s_axis_tlast), Cat(feeder.data_in, ends.w_data)
        if isinstance(core, Fabric):
            m.d.comb += fed.eq(self._gathered(m, core, beat, has_room, in_flight=ends.level != 0))
        else:
            m.d.comb += [fed.eq(beat), self.s_axis_tready.eq(has_room), feeder.offer.eq(self.s_axis_tvalid & has_room)]
        return m

    def _gathered(self, m: Module, core: Fabric, beat: Value, has_room: Value, in_flight: Value) -> Value:
        """The next beat from a buffer, which a row leaves only once all of it has come."""
        feeder = self._feeder
        m.submodules.rows = rows = SyncFIFOBuffered(width=len(beat), depth=_FABRIC_BEATS)
        count, mid_program, just_written = Signal(8), Signal(), Signal(2)
        # `loaded` takes two clocks to fall, and a waiting program goes before the next row.
        open_for_rows = core.loaded & ~just_written.any() & (count.any() | ~self.s_axis_config_tvalid)
        m.d.comb += [
            self.s_axis_tready.eq(rows.w_rdy & open_for_rows),
            rows.w_en.eq(self.s_axis_tvalid & open_for_rows),
            rows.w_data.eq(beat),
            rows.r_en.eq(feeder.takes),
            feeder.offer.eq(rows.r_rdy & (rows.level > core.last_beat_in) & has_room),
            self.s_axis_config_tready.eq(~(count.any() | rows.level.any() | in_flight)),
            core.config_valid.eq(self.s_axis_config_tvalid & self.s_axis_config_tready),
            core.config_data.eq(self.s_axis_config_tdata),
            core.config_start.eq(~mid_program),
            self.loaded.eq(core.loaded),
            self.refused.eq(core.refused),
        ]
        m.d.sync += just_written.eq(Cat(core.config_valid, just_written))
        with m.If(core.config_valid):
            m.d.sync += mid_program.eq(~self.s_axis_config_tlast)
        with m.If(self.s_axis_tvalid & self.s_axis_tready):
            m.d.sync += count.eq(Mux(count == core.last_beat_in, 0, count + 1))
        return rows.r_data
