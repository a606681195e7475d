import struct
import zlib

import numpy as np
import pytest
from amaranth.sim import Simulator
from support import (
    builder_for,
    by_hand,
    design_of,
    fabric_verilog,
    formula_on_words,
    plain_port,
    random_codes,
    rule_design,
    run_cocotb,
)

import sheffer
from sheffer.fabric import Grid, compile_design
from sheffer.hdl import AxiStream, Fabric, Pipeline, SerialShell, describe_program, to_verilog
from sheffer.workspace import Workspace

GRID = Grid(2, 2)


def three_designs():
    law = formula_on_words("a*sqrt(b)/c", {"a": (1, 4), "b": (1, 9), "c": (2, 5)}, GRID.word)
    ports = [plain_port("x", 8, signed=True)]
    builder, (x,) = builder_for(ports)
    return [law, rule_design(), design_of(builder, ports, [builder.sum([(x, 7)], 3)])]


def model(design, ports, program, count):
    rows = random_codes(design.inputs, count)
    return {
        "ports": ports,
        "program": program.hex(),
        "rows": rows.tolist(),
        "results": design.circuit.evaluate(rows).tolist(),
    }


def test_one_fabric_runs_three_models_and_no_bad_program(tmp_path):
    compiled = [compile_design(design, GRID) for design in three_designs()]
    assert len({one.program.interval for one in compiled}) > 1
    models = [model(one.design, describe_program(one), one.program.to_bytes(), 60) for one in compiled]
    run_cocotb(tmp_path, fabric_verilog(GRID), GRID.name, "reloading", {"models": models, "tiles": GRID.tiles})


@pytest.mark.parametrize("options", [{"clock_mhz": 400}, {"tiles": "2x2", "word_bits": 18}], ids=["pipeline", "fabric"])
def test_axi_stream_under_stalls_and_reset(tmp_path, options):
    models = []
    for number, design in enumerate([rule_design(), *three_designs()[2:] * ("tiles" in options), rule_design()]):
        out = tmp_path / str(number)
        out.mkdir()
        (out / "design.json").write_text(design.to_json())
        space = Workspace(sheffer.export(out, axi=True, **options).folder)
        verilog, ports = space.rtl()
        models.append(model(space.design, ports, space.program(ports), 400))
    assert 0 < np.mean([result[-1] for result in models[0]["results"]]) < 1
    top = f"{ports['top']}_axi"
    run_cocotb(tmp_path, verilog + (out / "rtl" / f"{top}.v").read_text(), top, "streaming", models)


def test_the_shell_speaks_to_another_uart(tmp_path):
    def slip(content):
        content += struct.pack("<I", zlib.crc32(content))
        return "c0" + "".join({0xC0: "dbdc", 0xDB: "dbdd"}.get(byte, f"{byte:02x}") for byte in content) + "c0"

    design, rows = rule_design(), [(100, -64, 0xDB), (3, 200, 0xFC0)]
    results = [by_hand(design.integer, row) for row in rows]
    assert [result[2] for result in results] == [0, 1]
    case = {
        "clocks_per_bit": 16,
        "request": slip(bytes([0xC0, 1, 2]) + b"".join(struct.pack("<BhH", *row) for row in rows)),
        "reply": slip(
            struct.pack("<BBII", 0xC0, 3, 0xDB00C012, 0b01) + b"".join(struct.pack("<Bh", *r[:2]) for r in results)
        ),
    }
    shell = SerialShell(Pipeline(design), clocks_per_bit=16, identity=0xDB00C012)
    run_cocotb(tmp_path, to_verilog(shell, "shell"), "shell", "serial_line", case)


def test_the_components_run_in_amaranths_own_simulator():

    design = rule_design()
    compiled = compile_design(design, Grid(1, 1))
    top, row, beats = AxiStream(Fabric(Grid(1, 1))), [50, -100, 2000], []

    async def send(context, stream, words):
        for place, word in enumerate(words):
            context.set(getattr(top, f"{stream}_tdata"), word)
            context.set(getattr(top, f"{stream}_tlast"), place == len(words) - 1)
            context.set(getattr(top, f"{stream}_tvalid"), 1)
            await context.tick().until(getattr(top, f"{stream}_tready"))
        context.set(getattr(top, f"{stream}_tvalid"), 0)

    async def bench(context):
        await send(context, "s_axis_config", compiled.program.to_bytes())
        by_slot = {slot: code for (_, slot), code in zip(compiled.input_places, row, strict=True)}
        await send(context, "s_axis", [by_slot.get(slot, 0) for slot in range(compiled.program.beats_in)])
        context.set(top.m_axis_tready, 1)
        for _ in range(compiled.program.beats_out):
            beats.extend(await context.tick().sample(top.m_axis_tdata).until(top.m_axis_tvalid))

    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run_until(1e-3)
    assert [beats[slot] for _, slot in compiled.output_places] == by_hand(design.integer, row)[:2]
