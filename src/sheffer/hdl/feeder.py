"""Either core behind one interface of byte-aligned beats, on which the AXI wrapper and the serial shell build."""

from amaranth import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sheffer.beats import whole_bytes
from sheffer.hdl.fabric import Fabric
from sheffer.hdl.pipeline import Pipeline
from sheffer.hdl.registers import register

Core = Pipeline | Fabric


class Feeder(wiring.Component):
    """Raise ``offer`` when a whole row is at hand. A beat goes in on every clock with ``takes``, with no gap in a row.

    With ``module``, the core is not built again: it is an instance of the Verilog module of that name.
    """

    def __init__(self, core: Core, module: str | None = None) -> None:
        self.core, self._module = core, module
        if isinstance(core, Fabric):
            bits = core.grid.word_bits
            self._sides = [
                [lanes.word_select(k, bits).as_signed() for k in range(core.grid.rows)]
                for lanes in (core.lanes_in, core.lanes_out)
            ]
        else:
            self._sides = [[getattr(core, name) for name in names] for names in (core.input_names, core.output_names)]
        self.bytes_in, self.bytes_out = (max(sum(whole_bytes(len(value)) for value in side), 1) for side in self._sides)
        super().__init__(
            {"offer": In(1), "data_in": In(8 * self.bytes_in), "starts": Out(1), "takes": Out(1), "takes_last": Out(1)}
            | {"valid_out": Out(1), "last_out": Out(1), "data_out": Out(8 * self.bytes_out), "saturated": Out(1)}
            | {"loaded": Out(1), "last_beat_in": Out(8), "last_beat_out": Out(8)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core, (inputs, outputs) = self.core, self._sides
        m.submodules.core = _instance(core, self._module) if self._module else core
        if isinstance(core, Fabric):
            data, beat, under_way = self.data_in, Signal(8), Signal()
            m.d.comb += [
                core.valid_in.eq(self.offer),
                self.starts.eq(self.offer & core.ready_in),
                self.takes.eq(self.starts | under_way),
                self.takes_last.eq(self.takes & (beat == core.last_beat_in)),
            ]
            m.d.comb += [
                getattr(self, name).eq(getattr(core, name))
                for name in ("last_out", "loaded", "last_beat_in", "last_beat_out")
            ]
            m.d.sync += under_way.eq(self.takes & ~self.takes_last)
            m.d.sync += beat.eq(Mux(self.takes_last, 0, beat + self.takes))
        else:
            data = register(m, "row", self.data_in)
            m.d.sync += core.valid_in.eq(self.offer)
            m.d.comb += [flag.eq(self.offer) for flag in (self.starts, self.takes, self.takes_last)]
            m.d.comb += [self.last_out.eq(core.valid_out), self.loaded.eq(1)]
        for value in inputs:
            m.d.comb += value.eq(data)
            data = data[8 * whole_bytes(len(value)) :]
        m.d.comb += [
            self.data_out.eq(Cat(map(_padded, outputs))),
            self.valid_out.eq(core.valid_out),
            self.saturated.eq(core.saturated),
        ]
        return m


def _padded(value: Value) -> Value:
    spare = -len(value) % 8
    return Cat(value, (value[-1] & value.shape().signed).replicate(spare))


def _instance(core: Core, module: str) -> Instance:
    ports = {
        f"{'i' if member.flow == In else 'o'}_{name}": getattr(core, name)
        for name, member in core.signature.members.items()
    }
    return Instance(module, i_clk=ClockSignal(), i_rst=ResetSignal(), **ports)
