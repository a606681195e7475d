"""Simulation in Verilator: the cocotb testbench, its vectors, and the fast engine."""

from sheffer.sim.bench import run_testbench, testbench_source
from sheffer.sim.engine import run_rtl
from sheffer.sim.vectors import checked_vectors, input_vectors, vectors_text

__all__ = ["checked_vectors", "input_vectors", "run_rtl", "run_testbench", "testbench_source", "vectors_text"]
