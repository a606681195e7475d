"""Running a design's cocotb testbench in Verilator or Icarus."""

import json
import sys
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from sheffer.errors import CheckError, ToolError
from sheffer.progress import working
from sheffer.tools import icarus_environment, run, scratch, verilator_environment


def testbench_source() -> str:
    return (files("sheffer.sim") / "templates" / "testbench.py").read_text(encoding="utf-8")


def run_testbench(
    verilog: str, ports: Mapping[str, Any], vectors: str, program: bytes = b"", simulator: str = "verilator"
) -> dict[str, Any]:
    """Counts of vectors and mismatches, and the measured latency. Any fault is an error that names its row."""
    tools = verilator_environment() if simulator == "verilator" else icarus_environment()
    # Under pytest, cocotb's runner changes how it reports.
    environment = {key: value for key, value in tools.items() if not key.startswith(("PYTEST_", "COCOTB_"))}
    working(f"simulate: building the core with {simulator.title()}, and driving it from cocotb")
    contents: Mapping[str, str | bytes] = {
        f"rtl/{ports['top']}.v": verilog,
        "rtl/ports.json": json.dumps(ports),
        "tb/vectors.csv": vectors,
        "tb/testbench.py": testbench_source(),
    } | ({"program.bin": program} if program else {})
    with scratch(contents) as folder:
        try:
            command = [sys.executable, "tb/testbench.py", "result.json"]
            run(simulator, command, folder, environment | {"SIM": simulator, "TMPDIR": str(folder)})
        except ToolError:
            if not (folder / "result.json").exists():
                raise
        result: dict[str, Any] = json.loads((folder / "result.json").read_bytes())
    if fault := result.pop("first_fault"):
        raise CheckError(
            f"The simulation failed, with {result['mismatches']} mismatch(es) in {result['vectors']} vectors. "
            f"First: {fault}."
        )
    return result
