"""Turn a table or a formula into a small, fast, verified FPGA circuit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sheffer.errors import CheckError, InputError, ProofError, ShefferError, ToolError

if TYPE_CHECKING:
    from sheffer.cells import Design
    from sheffer.flow.estimators import CircuitClassifier, CircuitRegressor
    from sheffer.flow.rule_classifier import RuleClassifier
    from sheffer.flow.starting import init, propose
    from sheffer.flow.steps import Result, build, export, pick, prove, report, simulate, synth, train
    from sheffer.flow.sweeping import Sweep, sweep
    from sheffer.flow.using import emulate, explain, flash, predict, query, serve
    from sheffer.health import doctor

__all__ = [
    "CheckError",
    "CircuitClassifier",
    "CircuitRegressor",
    "Design",
    "InputError",
    "ProofError",
    "Result",
    "RuleClassifier",
    "ShefferError",
    "Sweep",
    "ToolError",
    "build",
    "doctor",
    "emulate",
    "explain",
    "export",
    "flash",
    "init",
    "pick",
    "predict",
    "propose",
    "prove",
    "query",
    "report",
    "serve",
    "simulate",
    "sweep",
    "synth",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `sheffer --help` loads none of the heavy libraries."""
    if name in ("cells", "fabric", "hdl", "laws", "model", "quantise"):
        return import_module(f"sheffer.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'sheffer' has no attribute {name!r}")
    homes = {"Design": "cells", "doctor": "health", "RuleClassifier": "flow.rule_classifier"}
    homes |= dict.fromkeys(("CircuitClassifier", "CircuitRegressor"), "flow.estimators")
    homes |= dict.fromkeys(("Sweep", "sweep"), "flow.sweeping")
    homes |= dict.fromkeys(("init", "propose"), "flow.starting")
    homes |= dict.fromkeys(("emulate", "explain", "flash", "predict", "query", "serve"), "flow.using")
    return getattr(import_module(f"sheffer.{homes.get(name, 'flow.steps')}"), name)


def __dir__() -> list[str]:
    return __all__
