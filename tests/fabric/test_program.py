import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import fabric_verilog, rule_design

from sheffer import Design, InputError
from sheffer.fabric import Grid, Program, compile_design
from sheffer.sim import rtl_engine

FIXTURES = Path(__file__).parents[1] / "fixtures"


def sealed(content):
    return content + zlib.crc32(content).to_bytes(4, "little")


@pytest.mark.parametrize("grid", [Grid(1, 1), Grid(3, 2, 24), Grid(4, 4)])
def test_a_program_reads_back(grid):
    program = compile_design(rule_design(), grid).program
    assert Program.from_bytes(program.to_bytes()) == program


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda content: b"", "not a fabric program"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:40] + bytes([content[40] ^ 4]) + content[41:], "checksum"),
        (lambda content: sealed(content[:4] + b"\2" + content[5:-4]), "format 2"),
        (lambda content: sealed(content[:5] + b"\0" + content[6:-4]), "rows and columns"),
        (lambda content: sealed(content[:-14]), "length"),
    ],
)
def test_a_damaged_program_is_refused_with_the_reason(spoil, words):
    with pytest.raises(InputError, match=words):
        Program.from_bytes(spoil(compile_design(rule_design(), Grid(1, 1)).program.to_bytes()))


def test_a_stored_program_of_format_1_still_runs():
    content, design = (FIXTURES / "fabric-1.bin").read_bytes(), Design.load(FIXTURES / "fabric-1.json")
    ports = json.loads((FIXTURES / "fabric-1.ports.json").read_bytes())
    x, z = rows = np.random.default_rng(0).uniform([-1, 0.5], [2, 4], (500, 2)).T
    codes = design.encode(rows.T)
    results = rtl_engine(fabric_verilog(Program.from_bytes(content).grid), ports, content)(codes)
    assert np.array_equal(results, design.circuit.evaluate(codes))
    exact = np.exp(x) - np.log(z) + x * z
    assert design.decode(results)[:, 0] == pytest.approx(np.minimum(exact, 8.19), abs=0.005)
    assert np.array_equal(results[abs(exact - 8.19) > 0.01, 1], exact[abs(exact - 8.19) > 0.01] > 8.19)
