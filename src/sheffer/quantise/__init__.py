"""From a real graph to an integer one: word lengths and tables for the pipeline, and words for the fabric."""

from sheffer.quantise.assessment import assessed
from sheffer.quantise.bounds import Tolerance
from sheffer.quantise.cell import complex_eml_cell, eml_cell, exp_cell, ln_cell
from sheffer.quantise.circuit import build_circuit, parts_of
from sheffer.quantise.compiler import Compiled, Compiler
from sheffer.quantise.datapath import Datapath
from sheffer.quantise.goals import Goal
from sheffer.quantise.record import Circuit
from sheffer.quantise.search import Candidate, Search
from sheffer.quantise.wires import Variable
from sheffer.quantise.word_record import word_circuit
from sheffer.quantise.words import word_design

__all__ = [
    "Candidate",
    "Circuit",
    "Compiled",
    "Compiler",
    "Datapath",
    "Goal",
    "Search",
    "Tolerance",
    "Variable",
    "assessed",
    "build_circuit",
    "complex_eml_cell",
    "eml_cell",
    "exp_cell",
    "ln_cell",
    "parts_of",
    "word_circuit",
    "word_design",
]
