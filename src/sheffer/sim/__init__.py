"""Simulation in Verilator: the cocotb testbench, its vectors, the fast engine, and a board's shell. And proofs."""

from sheffer.sim.bench import MismatchError, run_testbench, testbench_source, waves_of
from sheffer.sim.engine import rtl_engine
from sheffer.sim.proof import rejected_row
from sheffer.sim.vectors import checked_vectors, input_vectors, vectors_text

__all__ = [
    "MismatchError",
    "checked_vectors",
    "input_vectors",
    "rejected_row",
    "rtl_engine",
    "run_testbench",
    "testbench_source",
    "vectors_text",
    "waves_of",
]
