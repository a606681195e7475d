"""The fabric's compiler: from a Design to a program for a grid of tiles. The hardware is in `sheffer.hdl`."""

from sheffer.fabric.compiler import Compiled, compile_design, fits
from sheffer.fabric.listing import listing
from sheffer.fabric.machine import Grid
from sheffer.fabric.program import Program

__all__ = ["Compiled", "Grid", "Program", "compile_design", "fits", "listing"]
