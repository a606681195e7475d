"""The wrapper that registers every input of a core, so that no logic escapes timing."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, ClockSignal, Instance, Module, Signal
from amaranth.back import rtlil

from sheffer.core_wires import core_wires

TOP = "sheffer_timing_wrapper"
REGISTER = "wrapper_inputs"


def wrapper_rtlil(ports: Mapping[str, Any], *, few_pins: bool) -> str:
    """The wrapper for the core that ports.json describes.

    With ``few_pins``, for a part that cannot be placed out of context, the inputs come through a shift
    register and the outputs end in kept wires. Neither costs a LUT.
    """
    inputs, outputs = core_wires(ports)
    inputs = {"rst": 1} | inputs
    m = Module()
    held = Signal(sum(inputs.values()), name=REGISTER, reset_less=True)
    pins = Signal(1 if few_pins else len(held))
    results = Signal(sum(outputs.values()))
    kept = Signal.like(results, attrs={"keep": 1})
    m.d.comb += kept.eq(results)
    m.d.sync += held.eq(Cat(pins, held))
    connections = {"i_clk": ClockSignal()}
    for direction, widths, bus in (("i", inputs, held), ("o", outputs, results)):
        start = 0
        for name, bits in widths.items():
            connections[f"{direction}_{name}"] = bus[start : start + bits]
            start += bits
    m.submodules.core = Instance(ports["top"], **connections)
    return rtlil.convert(m, name=TOP, ports=[pins] if few_pins else [pins, kept], emit_src=False)
