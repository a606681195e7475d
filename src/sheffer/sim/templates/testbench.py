"""A cocotb testbench for the core in ../rtl. It needs cocotb 2 and Verilator, and nothing of sheffer.

    python testbench.py [RESULT.json]

Each row of vectors.csv holds a code for every input port, then the codes that must come out. The exit
status is 0 only if every row matches and the latency is the one in ports.json. A fabric is first given ../program.bin.
With SIM=icarus it runs in Icarus Verilog, where an X in a result is a fault too. With WAVES=1 it also writes every
signal to waves.vcd in the current folder, or in Icarus to waves.fst.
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
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge, Timer
from cocotb_tools.runner import get_runner

HERE = Path(__file__).resolve().parent
RTL = HERE.parent / "rtl"
CLOCK_STEPS = 2
REFUSED = "the fabric did not take program.bin"


def signed(code: int, port: dict[str, Any]) -> int:
    return code - ((code >> port["bits"] - 1 & port["signed"]) << port["bits"])


class Bench:
    def __init__(self, dut: Any, ports: dict[str, Any]) -> None:
        self.dut, self.ports, self.falling = dut, ports, FallingEdge(dut.clk)
        with open(HERE / "vectors.csv", newline="", encoding="utf-8") as file:
            self.rows = [[int(cell) for cell in row] for row in list(csv.reader(file))[1:] if row]

    def faults(self, number: int, got: list[int] | str) -> list[str]:
        wanted, names = self.rows[number][len(self.ports["inputs"]) :], [port["name"] for port in self.ports["outputs"]]
        if got == wanted:
            return []
        return [f"row {number + 1} of vectors.csv: {[*names, 'saturated']} should be {wanted}, and the RTL gives {got}"]


class PipelineBench(Bench):
    """Outputs are read as a rising edge finds them, with the next row at the inputs, so a missing register shows."""

    def __init__(self, dut: Any, ports: dict[str, Any]) -> None:
        super().__init__(dut, ports)
        self.rising = RisingEdge(dut.clk)
        self.inputs = [(getattr(dut, port["port"]), (1 << port["bits"]) - 1) for port in ports["inputs"]]
        self.outputs = [(getattr(dut, port["port"]), port) for port in ports["outputs"]]

    def present(self, row: list[int], valid: bool) -> None:
        self.dut.valid_in.value = valid
        for (handle, mask), code in zip(self.inputs, row, strict=False):
            handle.value = code & mask

    def results(self) -> list[int] | str:
        try:
            return [*(signed(int(handle.value), port) for handle, port in self.outputs), int(self.dut.saturated.value)]
        except ValueError:
            return "X"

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
        """Drive every row, and describe each that comes out wrong."""
        gaps, faults, slots = random.Random(0), [], with_gaps(len(self.rows))
        in_flight: deque[int | None] = deque([None] * self.ports["latency_cycles"])
        for slot in slots + list(in_flight):
            self.present(gaps.choice(self.rows) if slot is None else self.rows[slot], slot is not None)
            await self.rising
            due, valid = in_flight.popleft(), bool(int(self.dut.valid_out.value))
            if due is None and valid:
                faults.append("valid_out is high for a row that was not valid")
            elif due is not None:
                faults += self.faults(due, self.results() if valid else "no valid_out")
            in_flight.append(slot)
        return faults


class FabricBench(Bench):
    """It works on the falling edge. Lanes that hold no value, and periods that hold no row, carry noise."""

    def __init__(self, dut: Any, ports: dict[str, Any]) -> None:
        super().__init__(dut, ports)
        self.shape, self.noise = ports["fabric"], random.Random(0)
        self.mask = (1 << self.shape["word_bits"]) - 1

    async def clocks(self, count: int) -> None:
        if count:
            await Timer(CLOCK_STEPS * count - 1)
            await self.falling

    async def load(self) -> bool:
        """Send the program, and wait for the first clock on which a row can start."""
        self.dut.valid_in.value = self.dut.rst.value = 0
        for place, byte in enumerate((HERE.parent / "program.bin").read_bytes()):
            self.dut.config_data.value, self.dut.config_valid.value, self.dut.config_start.value = byte, 1, place == 0
            await self.falling
        self.dut.config_valid.value = 0
        for _ in range(1000):
            await self.falling
            if self.dut.ready_in.value:
                return True
        return False

    async def present(self, row: list[int], valid: bool) -> None:
        """Drive one whole period."""
        bits = self.shape["word_bits"]
        beats = [self.noise.getrandbits(bits * self.shape["lanes"]) for _ in range(self.shape["beats_in"])]
        for port, code in zip(self.ports["inputs"], row, strict=False):
            beats[port["slot"]] ^= ((beats[port["slot"]] >> bits * port["lane"] ^ code) & self.mask) << bits * port[
                "lane"
            ]
        self.dut.valid_in.value = valid and self.dut.ready_in.value
        for beat in beats:
            self.dut.lanes_in.value = beat
            await self.falling
        await self.clocks(self.ports["interval_cycles"] - len(beats))

    async def collect(self, results: list[tuple[int, list[int] | str]]) -> None:
        """Note each result, with the time of its last beat."""
        beats = []
        while True:
            if not self.dut.valid_out.value:
                await RisingEdge(self.dut.valid_out)
                await self.falling
            beats.append(self.dut.lanes_out.value)
            if self.dut.last_out.value:
                results.append(
                    (
                        get_sim_time(),
                        self.decoded(beats) if len(beats) == self.shape["beats_out"] else f"{len(beats)} beats",
                    )
                )
                beats = []
            await self.falling

    def decoded(self, beats: list[Any]) -> list[int] | str:
        bits, outputs = self.shape["word_bits"], self.ports["outputs"]
        if not all(value.is_resolvable for value in (*beats, self.dut.saturated.value)):
            return "X"
        words = [int(beats[port["slot"]]) >> bits * port["lane"] & self.mask for port in outputs]
        return [
            *(signed(word, port | {"bits": bits}) for word, port in zip(words, outputs, strict=True)),
            int(self.dut.saturated.value),
        ]

    async def run(self, numbers: list[int | None]) -> list[tuple[int, list[int] | str]]:
        """Each result of those rows and gaps, with the clocks from the first period to its last beat."""
        results: list[tuple[int, list[int] | str]] = []
        collector, start = cocotb.start_soon(self.collect(results)), get_sim_time()
        for number in numbers + [None] * (self.ports["latency_cycles"] // self.ports["interval_cycles"] + 3):
            await self.present(self.rows[number or 0], number is not None)
        collector.cancel()
        return [((time - start) // CLOCK_STEPS, result) for time, result in results]

    async def latency(self) -> list[int]:
        """The rising edges after which last_out is high, for one row that follows a reset in mid-stream."""
        if await self.load():
            for _ in range(3):
                await self.present(self.rows[0], True)
        self.dut.rst.value = 1
        await self.falling
        return [edge for edge, _ in await self.run([0])] if await self.load() else []

    async def stream(self) -> list[str]:
        if not self.dut.loaded.value:
            return [REFUSED]
        numbers = with_gaps(len(self.rows))
        results, faults = dict(await self.run(numbers)), []
        for period, number in enumerate(numbers):
            if number is not None:
                due = period * self.ports["interval_cycles"] + self.ports["latency_cycles"]
                faults += self.faults(number, results.pop(due, "no valid_out"))
        return faults + ["valid_out is high for a row that was not valid"] * len(results)


def with_gaps(rows: int) -> list[int | None]:
    """The rows' numbers, mostly back to back."""
    gaps = random.Random(0)
    return [entry for number in range(rows) for entry in ([None, number] if gaps.random() < 0.03 else [number])]


@cocotb.test()
async def matches_the_vectors(dut: Any) -> None:
    ports = json.loads((RTL / "ports.json").read_bytes())
    bench = FabricBench(dut, ports) if "fabric" in ports else PipelineBench(dut, ports)
    faults, edges, wrong = ["vectors.csv holds no rows"], [], []
    if bench.rows:
        Clock(dut.clk, CLOCK_STEPS, impl="gpi").start()
        await bench.falling
        stated = bench.ports["latency_cycles"]
        try:
            edges = await bench.latency()
            wrong = await bench.stream()
        except ValueError:
            edges, wrong = [stated], ["an output is X after a reset"]
        late = f"valid_out came after edge(s) {edges}, and the stated latency is {stated}"
        faults = [late] * (edges != [stated] and wrong != [REFUSED]) + wrong
    result = {
        "vectors": len(bench.rows),
        "mismatches": len(wrong),
        "latency_cycles": edges[0] if edges else None,
        "first_fault": faults[0] if faults else None,
    }
    Path(os.environ["TESTBENCH_RESULT"]).write_text(json.dumps(result), encoding="utf-8")
    assert not faults, faults[0]


def main() -> int:
    top, simulator = json.loads((RTL / "ports.json").read_bytes())["top"], os.environ.get("SIM", "verilator")
    # Verilator's make rules cannot take a path with spaces, so it builds from a copy.
    with tempfile.TemporaryDirectory(
        prefix="testbench-", dir="/tmp" if " " in tempfile.gettempdir() else None
    ) as folder:
        result, source = Path(folder, "result.json"), shutil.copy(RTL / f"{top}.v", folder)
        if not (HERE.parent / "program.bin").exists() and Path(source).stat().st_size < 200_000:
            # Python takes most of each clock, so a small pipeline is best compiled quickly, in one piece.
            os.environ["MAKEFLAGS"] = "OPT_FAST=-O0 VM_PARALLEL_BUILDS=0"
        runner = get_runner(simulator)
        runner.build(
            sources=[source],
            hdl_toplevel=top,
            build_dir=Path(folder, "build"),
            build_args=["-Wno-fatal", "-Wno-lint"] if simulator == "verilator" else ["-g2005"],
        )
        settings = {"TESTBENCH_RESULT": str(result), "PYTHONDONTWRITEBYTECODE": "1"}
        runner.test(test_module=Path(__file__).stem, hdl_toplevel=top, extra_env=settings)
        for dump in (*Path(folder).glob("build/*.vcd"), *Path(folder).glob("build/*.fst")):
            shutil.copy(dump, f"waves{dump.suffix}")
        text = result.read_text(encoding="utf-8")
    print(text)
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(text, encoding="utf-8")
    return 1 if json.loads(text)["first_fault"] else 0


if __name__ == "__main__":
    sys.exit(main())
