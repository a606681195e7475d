"""A cocotb testbench for the core in ../rtl. It needs cocotb 2 and Verilator, and nothing of sheffer.

    python testbench.py [RESULT.json]

Each row of vectors.csv holds a code for every input port, then the codes that must come out. The exit
status is 0 only if every row matches and the latency is the one in ports.json.
"""

import csv
import json
import os
import random
import shutil
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge
from cocotb_tools.runner import get_runner

HERE = Path(__file__).resolve().parent
RTL = HERE.parent / "rtl"


class Bench:
    """Inputs change, and outputs are read, on the falling edge."""

    def __init__(self, dut: Any) -> None:
        self.dut, self.ports = dut, json.loads((RTL / "ports.json").read_bytes())
        self.falling = FallingEdge(dut.clk)
        self.inputs = [(getattr(dut, p["port"]), (1 << p["bits"]) - 1) for p in self.ports["inputs"]]
        self.outputs: list[Any] = [*self.ports["outputs"], {"port": "saturated", "bits": 1, "signed": False}]
        self.handles = [getattr(dut, port["port"]) for port in self.outputs]
        with open(HERE / "vectors.csv", newline="", encoding="utf-8") as file:
            self.rows = [[int(cell) for cell in row] for row in list(csv.reader(file))[1:] if row]

    def present(self, row: list[int], valid: bool) -> None:
        self.dut.valid_in.value = valid
        for (handle, mask), code in zip(self.inputs, row, strict=False):
            handle.value = code & mask

    def results(self) -> list[int]:
        codes = [int(handle.value) for handle in self.handles]
        return [c - ((c >> p["bits"] - 1 & p["signed"]) << p["bits"]) for c, p in zip(codes, self.outputs, strict=True)]

    async def latency(self) -> list[int]:
        """The rising edges after which valid_out is high, for one row that follows a reset in mid-stream."""
        self.dut.rst.value = 0
        self.present(self.rows[0], True)
        for _ in range(self.ports["latency_cycles"] + 2):
            await self.falling
        self.dut.rst.value = 1
        await self.falling
        self.dut.rst.value = 0
        edges = []
        for edge in range(2 * self.ports["latency_cycles"] + 8):
            edges += [edge] * int(self.dut.valid_out.value)
            self.present(self.rows[0], edge == 0)
            await self.falling
        return edges

    async def stream(self) -> list[str]:
        """Drive every row, mostly back to back, and describe each that comes out wrong."""
        gaps, faults = random.Random(0), []
        slots: list[int | None] = []
        for number in range(len(self.rows)):
            slots += [None, number] if gaps.random() < 0.03 else [number]
        in_flight: deque[int | None] = deque([None] * self.ports["latency_cycles"])
        for slot in slots + list(in_flight):
            due, valid = in_flight.popleft(), bool(int(self.dut.valid_out.value))
            if due is None and valid:
                faults.append("valid_out is high for a row that was not valid")
            elif due is not None:
                wanted = self.rows[due][len(self.inputs) :]
                got = self.results() if valid else "no valid_out"
                if got != wanted:
                    names = ", ".join(port["port"] for port in self.outputs)
                    faults.append(
                        f"row {due + 1} of vectors.csv: ({names}) should be {wanted}, and the RTL gives {got}"
                    )
            self.present(gaps.choice(self.rows) if slot is None else self.rows[slot], slot is not None)
            in_flight.append(slot)
            await self.falling
        return faults


@cocotb.test()
async def matches_the_vectors(dut: Any) -> None:
    bench = Bench(dut)
    faults, edges, wrong = ["vectors.csv holds no rows"], [], []
    if bench.rows:
        Clock(dut.clk, 2, impl="gpi").start()
        await bench.falling
        edges, stated = await bench.latency(), bench.ports["latency_cycles"]
        wrong = await bench.stream()
        faults = [f"valid_out came after edge(s) {edges}, and the stated latency is {stated}"] * (
            edges != [stated]
        ) + wrong
    result = {
        "vectors": len(bench.rows),
        "mismatches": len(wrong),
        "latency_cycles": edges[0] if edges else None,
        "first_fault": faults[0] if faults else None,
    }
    Path(os.environ["TESTBENCH_RESULT"]).write_text(json.dumps(result), encoding="utf-8")
    assert not faults, faults[0]


def main() -> int:
    top = json.loads((RTL / "ports.json").read_bytes())["top"]
    # Verilator's make rules cannot take a path with spaces, so it builds from a copy.
    with tempfile.TemporaryDirectory(prefix="testbench-") as folder:
        result, source = Path(folder, "result.json"), shutil.copy(RTL / f"{top}.v", folder)
        runner = get_runner("verilator")
        runner.build(
            sources=[source],
            hdl_toplevel=top,
            build_dir=Path(folder, "build"),
            build_args=["-Wno-fatal", "-Wno-lint"],
        )
        settings = {"TESTBENCH_RESULT": str(result), "PYTHONDONTWRITEBYTECODE": "1"}
        runner.test(test_module=Path(__file__).stem, hdl_toplevel=top, extra_env=settings)
        text = result.read_text(encoding="utf-8")
    print(text)
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(text, encoding="utf-8")
    return 1 if json.loads(text)["first_fault"] else 0


if __name__ == "__main__":
    sys.exit(main())
