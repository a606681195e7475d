"""Turn a table or a formula into a small, fast, verified FPGA circuit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sheffer.errors import CheckError, InputError, ShefferError, ToolError

if TYPE_CHECKING:
    from sheffer.cells import Design
    from sheffer.flow.estimators import CircuitClassifier, CircuitRegressor
    from sheffer.flow.steps import Result, build, export, flash, pick, predict, report, simulate, synth, train
    from sheffer.health import doctor

__all__ = [
    "CheckError",
    "CircuitClassifier",
    "CircuitRegressor",
    "Design",
    "InputError",
    "Result",
    "ShefferError",
    "ToolError",
    "build",
    "doctor",
    "export",
    "flash",
    "pick",
    "predict",
    "report",
    "simulate",
    "synth",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `sheffer --help` loads none of the heavy libraries."""
    if name in ("cells", "fabric", "hdl", "laws", "model", "quantise"):
        return import_module(f"sheffer.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'sheffer' has no attribute {name!r}")
    homes = {"Design": "cells", "doctor": "health"}
    homes |= dict.fromkeys(("CircuitClassifier", "CircuitRegressor"), "flow.estimators")
    return getattr(import_module(f"sheffer.{homes.get(name, 'flow.steps')}"), name)


def __dir__() -> list[str]:
    return __all__
