"""The serial shell against another UART than sheffer's own simulated one. cocotb runs this inside the simulator."""

import json
import os
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.uart import UartSink, UartSource

CASE = json.loads(Path(os.environ["CASE"]).read_text())


@cocotb.test()
@cocotb.parametrize(mistuned=[0.98, 1, 1.02])
async def answers_a_request(dut, mistuned):
    Clock(dut.clk, 100, "ns", impl="gpi").start()
    baud = round(1e7 / CASE["clocks_per_bit"] * mistuned)
    source, sink = UartSource(dut.rx, baud), UartSink(dut.tx, baud)
    dut.rst.value = 1
    await ClockCycles(dut.clk, 3)
    dut.rst.value = 0
    await source.write(bytes.fromhex(CASE["request"]))
    reply = b""
    while len(reply) < len(CASE["reply"]) // 2:
        reply += await with_timeout(sink.read(), 5, "ms")
    assert reply.hex() == CASE["reply"]
