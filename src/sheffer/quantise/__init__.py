"""From a real graph to an integer one: word lengths and tables for the pipeline, and words for the fabric."""

from sheffer.quantise.cell import eml_cell
from sheffer.quantise.circuit import build_design, parts_of
from sheffer.quantise.datapath import Datapath, Variable
from sheffer.quantise.search import Candidate, Search
from sheffer.quantise.words import word_design

__all__ = ["Candidate", "Datapath", "Search", "Variable", "build_design", "eml_cell", "parts_of", "word_design"]
