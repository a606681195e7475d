"""Yosys and nextpnr: Verilog in, area and timing out. This room knows no model."""

from sheffer.synthesis.measure import SEEDS, Area, Netlist, Timing, place_and_route, synthesize

__all__ = ["SEEDS", "Area", "Netlist", "Timing", "place_and_route", "synthesize"]
