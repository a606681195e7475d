"""One running fabric, one program after another. cocotb runs this inside the simulator."""

import json
import os
import random
import zlib
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge

CASE = json.loads(Path(os.environ["CASE"]).read_text())
MODELS = CASE["models"]
PROGRAMS = [bytes.fromhex(model["program"]) for model in MODELS]
chance = random.Random(0)


async def start(dut):
    Clock(dut.clk, 2, "ns", impl="gpi").start()
    dut.rst.value, dut.valid_in.value, dut.config_valid.value = 1, 0, 0
    await ClockCycles(dut.clk, 2, rising=False)
    dut.rst.value = 0


async def send(dut, program):
    for place, byte in enumerate(program):
        while chance.random() < 0.1:
            dut.config_valid.value, dut.config_data.value, dut.config_start.value = 0, chance.getrandbits(8), 1
            await FallingEdge(dut.clk)
        dut.config_valid.value, dut.config_data.value, dut.config_start.value = 1, byte, place == 0
        await FallingEdge(dut.clk)
    dut.config_valid.value = 0
    await ClockCycles(dut.clk, 40, rising=False)


async def answers(dut, model):
    """The result of each of the model's rows, from ports.json alone."""
    ports, bits = model["ports"], model["ports"]["fabric"]["word_bits"]
    rows, beats_in, beats_out, results = list(model["rows"]), [], [], []
    for _ in range((len(rows) + 2) * ports["interval_cycles"] + ports["latency_cycles"] + 50):
        if dut.valid_out.value:
            beats_out.append(int(dut.lanes_out.value))
        if dut.last_out.value:
            words = [beats_out[p["slot"]] >> bits * p["lane"] & (1 << bits) - 1 for p in ports["outputs"]]
            codes = [w - (w >> bits - 1 << bits) * p["signed"] for w, p in zip(words, ports["outputs"], strict=True)]
            results, beats_out = [*results, [*codes, int(dut.saturated.value)]], []
        dut.valid_in.value = bool(rows)
        if dut.ready_in.value and rows:
            beats_in = [0] * ports["fabric"]["beats_in"]
            for port, code in zip(ports["inputs"], rows.pop(0), strict=True):
                beats_in[port["slot"]] |= code % (1 << bits) << bits * port["lane"]
        dut.lanes_in.value = beats_in.pop(0) if beats_in else chance.getrandbits(len(dut.lanes_in))
        await FallingEdge(dut.clk)
    return results


async def stays_silent(dut):
    dut.valid_in.value = 1
    for _ in range(200):
        assert not (dut.loaded.value or dut.ready_in.value or dut.valid_out.value)
        await FallingEdge(dut.clk)
    dut.valid_in.value = 0


@cocotb.test()
async def three_models_in_turn(dut):
    await start(dut)
    await stays_silent(dut)
    for number in (0, 1, 2, 0):
        await send(dut, PROGRAMS[number])
        assert dut.loaded.value and not dut.refused.value
        assert await answers(dut, MODELS[number]) == MODELS[number]["results"]
        # Rows of the old model are in flight when the next one comes.
        dut.valid_in.value = 1
        await ClockCycles(dut.clk, 25, rising=False)
        dut.valid_in.value = 0


@cocotb.test()
async def a_program_that_is_cut_short_never_runs(dut):
    await start(dut)
    for length in (1, 7, 12, 16, len(PROGRAMS[0]) // 2, len(PROGRAMS[0]) - 4, len(PROGRAMS[0]) - 1):
        await send(dut, PROGRAMS[1])
        await send(dut, PROGRAMS[0][:length])
        await stays_silent(dut)
    await send(dut, PROGRAMS[0])
    assert await answers(dut, MODELS[0]) == MODELS[0]["results"]


@cocotb.test()
async def a_damaged_program_never_runs(dut):
    await start(dut)
    program = PROGRAMS[2]
    for place in [*range(15), *chance.sample(range(15, len(program)), 25), *range(len(program) - 4, len(program))]:
        await send(dut, program[:place] + bytes([program[place] ^ 1 << chance.randrange(8)]) + program[place + 1 :])
        await stays_silent(dut)
        # A header that asks for more slots leaves the fabric waiting for them.
        assert dut.refused.value or place == 8


@cocotb.test()
async def a_sound_program_for_another_fabric_is_refused(dut):
    await start(dut)
    for place in (4, 5, 6, 7):  # the format, rows, columns and word
        content = PROGRAMS[0][:place] + bytes([PROGRAMS[0][place] + 1]) + PROGRAMS[0][place + 1 : -4]
        await send(dut, content + zlib.crc32(content).to_bytes(4, "little"))
        assert dut.refused.value
        await stays_silent(dut)


@cocotb.test()
async def too_many_slots_cannot_spoil_the_exp_and_ln_tables(dut):
    await start(dut)
    content = PROGRAMS[0][:8] + bytes([255]) + PROGRAMS[0][9:15] + chance.randbytes(256 * 10 * CASE["tiles"])
    await send(dut, content + zlib.crc32(content).to_bytes(4, "little"))
    assert dut.refused.value
    await send(dut, PROGRAMS[0])
    assert await answers(dut, MODELS[0]) == MODELS[0]["results"]
