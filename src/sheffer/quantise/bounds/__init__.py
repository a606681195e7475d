"""Guaranteed bounds on a circuit's error."""

from sheffer.quantise.bounds.exhaustion import exhausted
from sheffer.quantise.bounds.prover import Prover
from sheffer.quantise.bounds.tolerance import Tolerance

__all__ = ["Prover", "Tolerance", "exhausted"]
