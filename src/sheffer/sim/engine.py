"""The fast RTL engine: a C++ loop around the Verilated core, called through ctypes."""

import ctypes
import hashlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock
from jinja2 import Environment, PackageLoader

from sheffer.cells.kinds import Array
from sheffer.errors import CheckError
from sheffer.progress import working
from sheffer.tools import cache_folder, run, verilator_environment

_FLAGS = (
    *(
        "--cc",
        "--exe",
        "--build",
        "-j",
        str(os.cpu_count()),
        "-O3",
        "--prefix",
        "Vcore",
        "-Wno-fatal",
        "-Wno-lint",
    ),
    *("-CFLAGS", "-fPIC -fvisibility=hidden", "-MAKEFLAGS", "OPT_FAST=-O2", "-o", "engine.so"),
    *("-LDFLAGS", "-shared -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"),
)


def rtl_engine(verilog: str, ports: Mapping[str, Any]) -> Callable[[Array], Array]:
    """A function from rows of input codes to the output codes and `saturated` that the Verilog gives."""
    stream = ctypes.CDLL(str(_compiled(verilog, ports))).run
    stream.argtypes, stream.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64], ctypes.c_int64

    def run_rows(codes: Array) -> Array:
        inputs = np.asfortranarray(codes, np.int64)
        results = np.zeros((len(codes), len(ports["outputs"]) + 1), np.int64, order="F")
        if (done := stream(inputs.ctypes.data, results.ctypes.data, len(codes))) != len(codes):
            raise CheckError(f"The RTL answered {done} of {len(codes)} rows.")
        for column, port in enumerate(ports["outputs"]):
            if port["signed"]:
                results[:, column] -= results[:, column] >> (port["bits"] - 1) << port["bits"]
        return results

    return run_rows


def _compiled(verilog: str, ports: Mapping[str, Any]) -> Path:
    harness = Environment(loader=PackageLoader("sheffer.sim")).get_template("engine.cpp.j2").render(ports)
    library = cache_folder("engines") / f"{hashlib.sha256((verilog + harness).encode()).hexdigest()}.so"
    with FileLock(cache_folder("locks") / "engines"):
        if not library.exists():
            environment = verilator_environment()
            working("predict: compiling the RTL with Verilator")
            with TemporaryDirectory(prefix="sheffer-") as name:
                folder = Path(name)
                (folder / "core.v").write_text(verilog, encoding="utf-8")
                (folder / "engine.cpp").write_text(harness, encoding="utf-8")
                command = ["verilator", *_FLAGS, "--top-module", ports["top"], "core.v", "engine.cpp"]
                run("verilator", command, folder, environment)
                Path(shutil.copy(folder / "obj_dir" / "engine.so", library.with_suffix(".part"))).replace(library)
    return library
