"""From a real graph to an integer one: word lengths, and exp and ln as look-up tables."""

from sheffer.quantise.cell import eml_cell
from sheffer.quantise.circuit import build_design, parts_of
from sheffer.quantise.datapath import Datapath, Variable
from sheffer.quantise.search import Candidate, Search

__all__ = ["Candidate", "Datapath", "Search", "Variable", "build_design", "eml_cell", "parts_of"]
