"""The fast RTL engine: a C++ loop around the Verilated core, called through ctypes."""

from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_int64, c_void_p
from typing import Any

import numpy as np

from sheffer.beats import Beats
from sheffer.cells.kinds import Array
from sheffer.errors import CheckError
from sheffer.sim.verilated import verilated

Engine = Callable[[Array], Array]


def rtl_engine(verilog: str, ports: Mapping[str, Any], program: bytes = b"") -> Engine:
    """A function from rows of input codes to the output codes and `saturated` that the Verilog gives."""
    return _fabric_engine(verilog, ports, program) if "fabric" in ports else _pipeline_engine(verilog, ports)


def _pipeline_engine(verilog: str, ports: Mapping[str, Any]) -> Engine:
    stream = verilated(verilog, ports["top"], "pipeline.cpp.j2", ports).run
    stream.argtypes, stream.restype = [c_void_p, c_void_p, c_int64], c_int64

    def run_rows(codes: Array) -> Array:
        inputs = np.asfortranarray(codes, np.int64)
        results = np.zeros((len(codes), len(ports["outputs"]) + 1), np.int64, order="F")
        _check_count(stream(inputs.ctypes.data, results.ctypes.data, len(codes)), len(codes))
        for column, port in enumerate(ports["outputs"]):
            if port["signed"]:
                results[:, column] -= results[:, column] >> (port["bits"] - 1) << port["bits"]
        return results

    return run_rows


def _fabric_engine(verilog: str, ports: Mapping[str, Any], program: bytes) -> Engine:
    """The library holds no program, so one build serves every model on a grid."""
    stream = verilated(verilog, ports["top"], "fabric.cpp.j2", ports["fabric"]).run
    stream.argtypes, stream.restype = (
        [c_char_p, c_int64, c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_int64],
        c_int64,
    )
    rows_in, rows_out = Beats.of(ports, "in"), Beats.of(ports, "out")

    def run_rows(codes: Array) -> Array:
        inputs, flags = rows_in.pack(codes), np.zeros(len(codes), np.uint8)
        results = np.zeros((len(codes), rows_out.count * rows_out.size), np.uint8)
        arrays = (array.ctypes.data for array in (inputs, results, flags))
        _check_count(stream(program, len(program), *arrays, len(codes), rows_in.count, rows_out.count), len(codes))
        return np.column_stack([rows_out.unpack(results), flags])

    return run_rows


def _check_count(done: int, rows: int) -> None:
    if done != rows:
        raise CheckError(
            "The fabric did not take its program." if done < 0 else f"The RTL answered {done} of {rows} rows."
        )
