"""What several test files share. The expected values here never come from the code under test."""

import json
import math
import os
import random
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from typer.testing import CliRunner

from sheffer.cells import Builder, Design, IntegerBuilder, Port, kinds
from sheffer.cells.intervals import width
from sheffer.cli import app
from sheffer.fabric import Grid, compile_design
from sheffer.formula.compiler import FormulaCompiler
from sheffer.formula.syntax import parse
from sheffer.hdl import Fabric, Pipeline, describe_ports, describe_program, to_verilog
from sheffer.quantise import Goal
from sheffer.quantise.fixed import product
from sheffer.sim import rtl_engine
from sheffer.tools import icarus_environment, run, scratch, verilator_environment

WIDE = Grid(2, 3, 24)


def cli(*words, cwd=None):
    command = [sys.executable, "-m", "sheffer", *map(str, words)]
    bare = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, cwd=cwd, env=bare, capture_output=True, text=True)


def in_process(*words):
    """What a command prints, without the seconds that a new Python takes. It must succeed."""
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plain_port(name, bits, signed=False):
    return Port(name=name, bits=bits, signed=signed, offset=0.0, step=1.0)


def builder_for(ports):
    builder = IntegerBuilder([port.code_range for port in ports])
    return builder, [builder.input(number) for number in range(len(ports))]


def design_of(builder, ports, outputs):
    """A Design around an integer graph, with outputs just wide enough."""
    ranges = [builder.ranges[output] for output in outputs]
    real = Builder()
    return Design(
        inputs=tuple(ports),
        outputs=tuple(plain_port(f"y{k}", width(*ends), ends[0] < 0) for k, ends in enumerate(ranges)),
        real=real.graph([real.const(0.0)] * len(outputs)),
        integer=builder.graph(outputs),
    )


def in_verilator(design, codes, period_ns=20.0):
    """The outputs and `saturated` that the design's Verilog gives."""
    core = Pipeline(design, period_ns=period_ns)
    return rtl_engine(to_verilog(core), describe_ports(core))(np.array(codes, np.int64))


def in_icarus(verilog, ports, codes):
    """The same from a Verilog testbench that knows only ports.json. An X after one clock of reset is an error."""
    inputs, outputs = ports["inputs"], [*ports["outputs"], {"port": "saturated", "bits": 1, "signed": False}]
    wires = ["clk", "rst", "valid_in", "valid_out", *(own["port"] for own in inputs + outputs)]
    lines = ["module bench; reg clk = 0, rst = 1, valid_in = 0; wire valid_out;"]
    lines += [f"reg [{own['bits'] - 1}:0] {own['port']};" for own in inputs]
    lines += [f"wire {'signed' * own['signed']} [{own['bits'] - 1}:0] {own['port']};" for own in outputs]
    lines += [f"{ports['top']} core({', '.join(f'.{wire}({wire})' for wire in wires)});"]
    shown = f'"{" %0d" * len(outputs)}", {", ".join(own["port"] for own in outputs)}'
    lines += [f"task tick; begin #1 if (!rst && valid_out !== 0) $display({shown}); clk = 1; #1 clk = 0; end endtask"]
    lines += ["initial begin tick; rst = 0; tick; valid_in = 1;"]
    for row in np.asarray(codes).tolist():
        lines += [*(f"{own['port']} = {code};" for own, code in zip(inputs, row, strict=True)), "tick;"]
    lines += [f"valid_in = 0; repeat ({ports['latency_cycles'] + 3}) tick; end endmodule"]
    with scratch({"core.v": verilog, "bench.v": "\n".join(lines)}) as folder:
        command = ["sh", "-c", "iverilog -g2005 -o sim core.v bench.v && vvp sim"]
        printed = run("icarus", command, folder, icarus_environment())
    return [[int(word) for word in line.split()] for line in printed.splitlines()]


def on_pipeline(design, codes, period_ns=20.0):
    """For a few rows, Icarus has finished long before Verilator has compiled."""
    core = Pipeline(design, period_ns=period_ns)
    return np.array(in_icarus(to_verilog(core), describe_ports(core), codes))


def lint(*sources):
    """Verilator's every warning is an error."""
    with scratch({f"{k}.v": text for k, text in enumerate(sources)}) as folder:
        files = [f"{k}.v" for k in range(len(sources))]
        run("verilator", ["verilator", "--lint-only", "-Wall", *files], folder, verilator_environment())


@cache
def fabric_verilog(grid):
    return to_verilog(Fabric(grid))


def on_fabric(design, grid, codes):
    """The outputs and `saturated` that a fabric's Verilog gives, with the design's program."""
    compiled = compile_design(design, grid)
    engine = rtl_engine(fabric_verilog(grid), describe_program(compiled), compiled.program.to_bytes())
    return engine(np.array(codes, np.int64))


def on_both(design, codes, period_ns=20.0, grid=WIDE):
    """What the pipeline gives in Icarus, once the fabric and the integer model are seen to give the same."""
    found = on_pipeline(design, codes, period_ns).tolist()
    assert on_fabric(design, grid, codes).tolist() == design.circuit.evaluate(np.array(codes)).tolist() == found
    return found


def formula_on_words(text, ranges, word, ports=None, output=None, max_nrmse=1e-3):
    ports = (ports or {}) | ({output.name: output} if output else {})
    compiler = FormulaCompiler(parse(text), ranges, ports, Goal(max_nrmse), np.random.default_rng(0))
    return compiler.for_fabric(word).circuit.design


def run_cocotb(folder, verilog, top, bench, case):
    """Run every test of tests/benches/BENCH.py, which reads ``case`` from a JSON file."""
    (folder / "top.v").write_text(verilog)
    (folder / "case.json").write_text(json.dumps(case))
    benches = str(Path(__file__).parent / "benches")
    with (
        mock.patch.dict(os.environ, verilator_environment(), MAKEFLAGS="OPT_FAST=-O0 VM_PARALLEL_BUILDS=0"),
        mock.patch.object(sys, "path", [benches, *sys.path]),
    ):
        runner = get_runner("verilator")
        flags = ["-Wno-fatal", "-Wno-lint"]
        runner.build(
            sources=[folder / "top.v"],
            hdl_toplevel=top,
            build_dir=folder / "build",
            build_args=flags,
            timescale=("1ns", "1ps"),
        )
        results = runner.test(test_module=bench, hdl_toplevel=top, extra_env={"CASE": str(folder / "case.json")})
    tests, failures = get_results(results)
    assert tests and not failures


def rule_design(threshold=40):
    """Two classes from three thresholds, with a sum that can be clamped as a second output."""
    ports = [plain_port("a", 7), plain_port("b", 9, signed=True), plain_port("c", 12)]
    builder, (a, b, c) = builder_for(ports)
    either = builder.gate("or", builder.compare(a, threshold), builder.compare(b, -17), (False, True))
    total = builder.clamp(builder.sum([(b, 3), (c, 1)], -500), -900, 3000)
    return design_of(builder, ports, [builder.gate("xor", either, builder.compare(c, 1000)), total])


def random_codes(ports, count, seed=0):
    generator = np.random.default_rng(seed)
    ends = np.array([port.code_range for port in ports]).T
    return np.vstack([ends, generator.integers(*ends, (count, len(ports)), endpoint=True)])


def by_hand(graph, row):
    """An integer graph's outputs and `saturated` for one row, in Python's own integers."""
    values, flags = [], []
    for cell in graph.cells:
        v, flag = [values[s] for s in cell.sources], any(flags[s] for s in cell.sources)
        match cell.kind:
            case "input":
                value = int(row[cell.port])
            case "const":
                value = cell.value
            case "sum":
                value = cell.bias + sum(w * x for w, x in zip(cell.weights, v, strict=True))
            case "mul":
                value = v[0] * v[1]
            case "product":
                value, rest = 0, v[1]
                for k in range(cell.digits):
                    digit = (rest + 1) % 4 - 1
                    factor, rest = v[0] * 2 ** (2 * k + 1) // 2**cell.drop, (rest - digit) // 4
                    value += -(factor // 2) - 1 if digit < 0 else digit * factor // 2
            case "compare":
                value = int(v[0] >= cell.threshold)
            case "gate":
                ones = sum(1 - x if invert else x for x, invert in zip(v, cell.invert, strict=True))
                value = int(ones in {"and": (2,), "or": (1, 2), "xor": (1,)}[cell.op])
            case "select":
                taken = cell.sources[1 if v[0] else 2]
                value, flag = values[taken], flags[cell.sources[0]] or flags[taken]
            case "argmax":
                value = v.index(max(v))
            case "table":
                value = cell.entries[v[0]]
            case "clamp":
                value = sorted([cell.low, v[0], cell.high])[1]
                flag = flag or (cell.flagged and value != v[0])
            case "slice":
                value = v[0] // 2**cell.low if cell.width is None else v[0] // 2**cell.low % 2**cell.width
            case "exp2" | "log2":  # tests/cells/test_words.py holds these to mpmath
                value = int(cell.apply(np.array(v))[0])
            case "shift":
                value = v[0] // 2 ** v[1]
        values.append(value)
        flags.append(flag)
    return [values[output] for output in graph.outputs] + [int(any(flags[output] for output in graph.outputs))]


def random_design(seed, cells=40, for_fabric=False, word=None):
    """Every kind of integer cell, on odd widths and both signs, with shared cells. A ``word`` adds its exp and log."""
    pick = seed if isinstance(seed, random.Random) else random.Random(seed)
    ports = [plain_port(f"x{k}", pick.randint(1, 13), pick.random() < 0.5) for k in range(4)]
    builder, pool = builder_for(ports)

    def number():
        place = pick.choice(pool[-8:] if pick.random() < 0.6 else pool)
        return builder.slice(place, max(width(*builder.ranges[place]) - 14, 0))

    def inside(place):
        return pick.randint(*builder.ranges[place])

    def truth():
        truths = [place for place in pool if builder.ranges[place] == (0, 1)]
        source = number()
        return pick.choice(truths) if truths and pick.random() < 0.4 else builder.compare(source, inside(source))

    def votes():
        total = builder.sum(
            [(truth(), pick.choice([-4, -2, -1, 1, 1, 2, 3])) for _ in range(pick.randint(1, 9))],
            pick.randint(-5, 5),
        )
        return builder.compare(total, inside(total)) if pick.random() < 0.5 else total

    def table():
        address = builder.slice(number(), pick.randint(0, 2), pick.randint(1, 6))
        least = pick.choice([0, -20])
        return builder.table(address, [pick.randint(least, 40) for _ in range(builder.ranges[address][1] + 1)])

    def clamp():
        source = number()
        return builder.clamp(source, *sorted([inside(source), inside(source)]), flagged=pick.random() < 0.7)

    makers = [
        lambda: builder.sum(
            [(number(), pick.randint(-9, 9)) for _ in range(pick.randint(1, 5))], pick.choice([0, 1, -7, 64])
        ),
        lambda: builder.add(kinds.Mul((number(), number()))),
        lambda: builder.gate(
            pick.choice(["and", "or", "xor"]), truth(), truth(), (pick.random() < 0.5, pick.random() < 0.5)
        ),
        lambda: builder.select(truth(), number(), number()),
        lambda: builder.add(kinds.Argmax(tuple(number() for _ in range(pick.randint(1, 5))))),
        lambda: builder.slice(number(), pick.randint(0, 5), pick.choice([None, 1, 4, 9])),
        lambda: builder.add(kinds.Shift((number(), builder.slice(number(), 0, 3)))),
        lambda: builder.round(number(), pick.randint(1, 3)),
        votes,
        table,
        clamp,
    ]
    if not for_fabric:
        makers += [lambda: product(builder, number(), number(), pick.randint(2, 14), dsp=pick.random() < 0.2)[0].place]
    if word:
        top = 2 ** (word - 1) - 1
        makers += [
            lambda: builder.add(kinds.Exp2((builder.sum([(number(), pick.choice([1, 64, 511]))]),), word)),
            lambda: builder.add(kinds.Log2((builder.clamp(number(), 1, top, flagged=pick.random() < 0.5),), word)),
            lambda: builder.const(pick.choice([0, 1, -1, 255])),
            lambda: builder.add(
                kinds.Table((builder.slice(number(), 0, 3),), (3, -1, 4, 1, -5, 9, 2, 6), not for_fabric)
            ),
        ]
    for _ in range(cells):
        made = pick.choice(makers)()
        pool += [made] * (builder.constant_value(made) is None)
    return design_of(builder, ports, pool[-3:] + pick.sample(pool, math.ceil(len(pool) / 5)))


def rule_table(rows=600, seed=0):
    """A table whose class is a known rule of two of its three columns."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({name: generator.uniform(0, 10, rows).round(2) for name in ("heat", "load", "noise")})
    return frame.assign(state=np.where((frame.heat > 4) & (frame.load < 7), "alarm", "fine"))


def by_the_printed_rules(rules, row):
    """The class that a reader of the rules would give. They never mix and, or and xor without brackets."""
    scores = {}
    for line in rules:
        if start := re.fullmatch(r"(.*): start at (-?\d+)", line):
            label, scores[start[1]] = start[1], int(start[2])
        else:
            vote, condition = line.split(" if ")
            condition = re.sub(r"\w+ (>=|<) [-\d.e]+", r"(\g<0>)", condition)
            scores[label] += int(vote) * bool(eval(condition.replace(" xor ", " ^ "), {}, dict(row)))
    return max(scores, key=scores.get)
