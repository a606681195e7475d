"""The fixed-point graph: cells, their evaluation, ranges, rewrites, costs, and design.json."""

from sheffer.cells.builder import Builder, IntegerBuilder
from sheffer.cells.design import Design
from sheffer.cells.graph import Graph
from sheffer.cells.ports import Port

__all__ = ["Builder", "Design", "Graph", "IntegerBuilder", "Port"]
