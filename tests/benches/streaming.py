"""The AXI4-Stream wrapper under cocotbext-axi. cocotb runs this inside the simulator."""

import json
import logging
import os
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

MODELS = json.loads(Path(os.environ["CASE"]).read_text())
chance = random.Random(0)


def stalls(share):
    """Mostly single clocks, and now and then long enough to fill every buffer."""
    while True:
        yield from [chance.random() < share] * (700 if chance.random() < 0.002 else 1)


class Streams:
    def __init__(self, dut):
        self.dut = dut
        Clock(dut.clk, 2, "ns", impl="gpi").start()
        self.rows = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
        self.results = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
        self.ends = [self.rows, self.results]
        if MODELS[0]["program"]:
            self.ends.append(AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis_config"), dut.clk, dut.rst))
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)

    async def reset(self):
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 2)
        for end in self.ends:
            end.clear()
        self.dut.rst.value = 0
        await ClockCycles(self.dut.clk, 1)

    def stall(self, *shares):
        for end, share in zip(self.ends, shares, strict=False):
            end.set_pause_generator(stalls(share))

    async def load(self, model):
        if model["program"]:
            await self.ends[2].send(bytes.fromhex(model["program"]))
            await self.ends[2].wait()

    def offer(self, model):
        """Queue the model's rows as packets of several, and return the rows' numbers in each."""
        ports, packets, left = model["ports"], [], list(range(len(model["rows"])))
        while left:
            count = chance.randint(1, 9)
            packets, left, data = [*packets, left[:count]], left[count:], b""
            for number in packets[-1]:
                row = bytearray(ports["beat_bytes_in"] * ports.get("fabric", {}).get("beats_in", 1))
                for port, code in zip(ports["inputs"], model["rows"][number], strict=True):
                    row[port["byte"] : port["byte"] + port["bytes"]] = code.to_bytes(
                        port["bytes"], "little", signed=port["signed"]
                    )
                data += row
            self.rows.send_nowait(data)
        return packets

    async def check(self, model, packets):
        ports = model["ports"]
        size = ports["beat_bytes_out"] * ports.get("fabric", {}).get("beats_out", 1)
        for packet in packets:
            frame = await with_timeout(self.results.recv(compact=False), 100, "us")
            assert len(frame.tdata) == size * len(packet)
            for start, number in zip(range(0, len(frame.tdata), size), packet, strict=True):
                row = frame.tdata[start : start + size]
                codes = [
                    int.from_bytes(row[p["byte"] :][: p["bytes"]], "little", signed=p["signed"])
                    for p in ports["outputs"]
                ]
                assert [*codes, frame.tuser[start + size - 1]] == model["results"][number]

    async def nothing_is_left(self):
        self.results.clear_pause_generator()
        self.results.pause = False
        await ClockCycles(self.dut.clk, 300)
        assert self.results.empty() and self.results.idle()


@cocotb.test()
async def takes_rows_as_fast_as_the_core(dut):
    streams, model = Streams(dut), MODELS[0]
    await streams.reset()
    await streams.load(model)
    start, ports = get_sim_time("ns"), model["ports"]
    await streams.check(model, streams.offer(model))
    assert (get_sim_time("ns") - start) / 2 <= len(model["rows"]) * ports["interval_cycles"] + ports[
        "latency_cycles"
    ] + 50


@cocotb.test()
@cocotb.parametrize(shares=[(0.1, 0.8), (0.7, 0.1), (0.5, 0.5)])
async def no_row_is_lost_or_doubled_under_stalls(dut, shares):
    streams = Streams(dut)
    await streams.reset()
    streams.stall(*shares, 0.3)
    offered = []

    async def feed():
        for model in MODELS:
            await streams.load(model)
            offered.append(streams.offer(model))
            await streams.rows.wait()

    cocotb.start_soon(feed())
    for number, model in enumerate(MODELS):
        while len(offered) <= number:
            await ClockCycles(dut.clk, 10)
        await streams.check(model, offered[number])
    await streams.nothing_is_left()


@cocotb.test()
async def no_row_is_left_over_after_a_reset_in_mid_stream(dut):
    streams, model = Streams(dut), MODELS[0]
    await streams.reset()
    streams.stall(0.3, 0.6)
    for clocks in (3, 41, 150, 333):
        await streams.load(model)
        streams.offer(model)
        await ClockCycles(dut.clk, clocks)
        await streams.reset()
    await streams.load(model)
    await streams.check(model, streams.offer(model))
    await streams.nothing_is_left()
