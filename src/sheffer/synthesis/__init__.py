"""Yosys and nextpnr: Verilog in, area and timing out. This room knows no model."""

from sheffer.synthesis.gates import gate_level
from sheffer.synthesis.measure import SEEDS, Area, Netlist, Timing, place_and_route, synthesize
from sheffer.synthesis.vivado import vivado_files

__all__ = ["SEEDS", "Area", "Netlist", "Timing", "gate_level", "place_and_route", "synthesize", "vivado_files"]
