"""The pipeline back end: a core specialised to one Design."""

from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sheffer.cells import Design, kinds
from sheffer.cells.intervals import integer_ranges
from sheffer.cells.names import wire_names
from sheffer.errors import CheckError
from sheffer.hdl.cells import build_cell, shape_of
from sheffer.hdl.schedule import Schedule, is_clocked, schedule

DEFAULT_CLOCK_MHZ = 50.0
MAX_TABLE_ENTRIES = 1 << 15


class Pipeline(wiring.Component):
    """Computes a Design on one row each clock, in the `sync` domain. It never stalls.

    A row that is presented with ``valid_in`` comes out ``latency`` clocks later with ``valid_out`` and
    ``saturated``, straight from registers. Reset clears the valid flags alone. The stages are cut for ``period_ns``
    on the default part, unless a ``cut`` is given.
    """

    def __init__(
        self, design: Design, *, period_ns: float = 1000 / DEFAULT_CLOCK_MHZ, cut: Schedule | None = None
    ) -> None:
        self.design = design
        largest = max(
            (len(c.entries) for c in design.integer.cells if isinstance(c, kinds.Table) and not c.block), default=0
        )
        if largest > MAX_TABLE_ENTRIES:
            raise CheckError(
                f"A table has {largest:,} entries, and the limit in LUTs is {MAX_TABLE_ENTRIES:,}. Give its input "
                "fewer bits, or allow block RAM with --bram."
            )
        self.schedule = cut or schedule(design, period_ns)
        self.latency = self.schedule.latency
        self.input_names = wire_names("in", design.inputs)
        self.output_names = wire_names("out", design.outputs)
        members = {"valid_in": In(1), "valid_out": Out(1), "saturated": Out(1)}
        for name, port in zip(self.input_names, design.inputs, strict=True):
            members[name] = In(Shape(port.bits, port.signed))
        for name, port in zip(self.output_names, design.outputs, strict=True):
            members[name] = Out(Shape(port.bits, port.signed))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        graph, stages = self.schedule.graph, self.schedule.stages
        ranges = integer_ranges(graph, self.design.code_ranges)
        copies: list[list[Value]] = []  # each cell's value, then its copy in each later stage

        def at_stage(place: int, stage: int) -> Value:
            chain = copies[place]
            if isinstance(chain[0], Const):
                return chain[0]
            while len(chain) <= stage - stages[place]:
                name = f"stage{stages[place] + len(chain)}_{chain[0].name}"
                chain.append(Signal(chain[0].shape(), name=name, reset_less=True))
                m.d.sync += chain[-1].eq(chain[-2])
            return chain[stage - stages[place]]

        for place, cell in enumerate(graph.cells):
            if isinstance(cell, kinds.Input):
                value = getattr(self, self.input_names[cell.port])
            elif isinstance(cell, kinds.Const):
                value = Const(int(cell.value), shape_of(ranges[place]))
            else:
                value = Signal(shape_of(ranges[place]), name=f"{cell.kind}{place}")
                read_in = stages[place] - is_clocked(cell)
                build_cell(
                    m,
                    cell,
                    [at_stage(source, read_in) for source in cell.sources],
                    value,
                    ranges,
                    self.schedule.mapped.widths[place],
                )
            copies.append([value])

        for name, place in zip([*self.output_names, "saturated"], graph.outputs, strict=True):
            m.d.comb += getattr(self, name).eq(at_stage(place, self.latency))
        valid = self.valid_in
        for stage in range(1, self.latency + 1):
            earlier, valid = valid, Signal(name=f"stage{stage}_valid")
            m.d.sync += valid.eq(earlier)
        m.d.comb += self.valid_out.eq(valid)
        return m
