"""Yosys and nextpnr: Verilog in, area and timing out. This room knows no model."""

from sheffer.synthesis.gates import gate_level
from sheffer.synthesis.mapping import Area, Netlist, synthesize
from sheffer.synthesis.routing import Timing, best_netlist, place_and_route
from sheffer.synthesis.vivado import vivado_files

__all__ = ["Area", "Netlist", "Timing", "best_netlist", "gate_level", "place_and_route", "synthesize", "vivado_files"]
