"""Running a design's cocotb testbench in Verilator."""

import json
import sys
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sheffer.errors import CheckError, ToolError
from sheffer.progress import working
from sheffer.tools import run, verilator_environment


def testbench_source() -> str:
    return (files("sheffer.sim") / "templates" / "testbench.py").read_text(encoding="utf-8")


def run_testbench(verilog: str, ports: Mapping[str, Any], vectors: str, program: bytes = b"") -> dict[str, Any]:
    """Counts of vectors and mismatches, and the measured latency. Any fault is an error that names its row."""
    # Under pytest, cocotb's runner changes how it reports.
    environment = {
        key: value for key, value in verilator_environment().items() if not key.startswith(("PYTEST_", "COCOTB_"))
    }
    working("simulate: building the core with Verilator, and driving it from cocotb")
    contents = {
        f"rtl/{ports['top']}.v": verilog,
        "rtl/ports.json": json.dumps(ports),
        "tb/vectors.csv": vectors,
        "tb/testbench.py": testbench_source(),
    }
    with TemporaryDirectory(prefix="sheffer-") as name:
        folder = Path(name)
        for path, text in contents.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        (folder / "program.bin").write_bytes(program)
        try:
            run("verilator", [sys.executable, "tb/testbench.py", "result.json"], folder, environment)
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
