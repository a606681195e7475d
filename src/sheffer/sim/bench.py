"""Running a design's cocotb testbench in Verilator or Icarus."""

import json
import re
import sys
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from sheffer.errors import CheckError, ToolError
from sheffer.progress import working
from sheffer.tools import icarus_environment, run, scratch, verilator_environment


def testbench_source() -> str:
    return (files("sheffer.sim") / "templates" / "testbench.py").read_text(encoding="utf-8")


class MismatchError(CheckError):
    """``row`` is the first wrong one of vectors.csv, counted from 1, if the fault was in a row."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


def run_testbench(
    verilog: str, ports: Mapping[str, Any], vectors: str, program: bytes = b"", simulator: str = "verilator"
) -> dict[str, Any]:
    """Counts of vectors and mismatches, and the measured latency. Any fault is an error that names its row."""
    working(f"simulate: building the core with {simulator.title()}, and driving it from cocotb")
    result: dict[str, Any] = json.loads(_written("result.json", verilog, ports, vectors, program, SIM=simulator))
    if fault := result.pop("first_fault"):
        row = re.match(r"row (\d+)", fault)
        raise MismatchError(
            f"The simulation failed, with {result['mismatches']} mismatch(es) in {result['vectors']} vectors. "
            f"First: {fault}.",
            int(row[1]) if row else None,
        )
    return result


def waves_of(verilog: str, ports: Mapping[str, Any], vectors: str, program: bytes) -> bytes:
    """Every signal as a VCD file, whether or not the vectors match."""
    working("simulate: recording the waves")
    return _written("waves.vcd", verilog, ports, vectors, program, SIM="verilator", WAVES="1")


def _written(name: str, verilog: str, ports: Mapping[str, Any], vectors: str, program: bytes, **settings: str) -> bytes:
    """A file that the testbench writes, even when it finds a fault."""
    tools = verilator_environment() if settings["SIM"] == "verilator" else icarus_environment()
    # Under pytest, cocotb's runner changes how it reports.
    environment = {key: own for key, own in tools.items() if not key.startswith(("PYTEST_", "COCOTB_", "WAVES"))}
    contents: Mapping[str, str | bytes] = {
        f"rtl/{ports['top']}.v": verilog,
        "rtl/ports.json": json.dumps(ports),
        "tb/vectors.csv": vectors,
        "tb/testbench.py": testbench_source(),
    } | ({"program.bin": program} if program else {})
    with scratch(contents) as folder:
        try:
            command = [sys.executable, "tb/testbench.py", "result.json"]
            run(settings["SIM"], command, folder, environment | settings | {"TMPDIR": str(folder)})
        except ToolError:
            if not (folder / name).exists():
                raise
        return (folder / name).read_bytes()
