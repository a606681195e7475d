"""Amaranth: the pipeline and the fabric, and the AXI4-Stream wrapper and the serial shell around either."""

from sheffer.hdl.axi import AxiStream
from sheffer.hdl.export import describe_ports, describe_program, to_verilog
from sheffer.hdl.fabric import Fabric
from sheffer.hdl.pipeline import DEFAULT_CLOCK_MHZ, Pipeline
from sheffer.hdl.shell import SerialShell

__all__ = [
    "DEFAULT_CLOCK_MHZ",
    "AxiStream",
    "Fabric",
    "Pipeline",
    "SerialShell",
    "describe_ports",
    "describe_program",
    "to_verilog",
]
