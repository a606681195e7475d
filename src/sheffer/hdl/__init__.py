"""Amaranth: the hardware of the cells, the scheduler and the pipeline."""

from sheffer.hdl.export import describe_ports, to_verilog
from sheffer.hdl.pipeline import DEFAULT_CLOCK_MHZ, Pipeline

__all__ = ["DEFAULT_CLOCK_MHZ", "Pipeline", "describe_ports", "to_verilog"]
