"""Verilog and a C++ harness as a shared library, compiled once and kept in the cache."""

import ctypes
import hashlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from jinja2 import Environment, PackageLoader

from sheffer.cache import prune
from sheffer.progress import working
from sheffer.threads import cores
from sheffer.tools import cache_folder, run, scratch, verilator_environment

_FLAGS = (
    *("--cc", "--exe", "--build", "-j", str(cores()), "-O3", "--prefix", "Vcore", "-Wno-fatal", "-Wno-lint"),
    *("-CFLAGS", "-fPIC -fvisibility=hidden", "-MAKEFLAGS", "OPT_FAST=-O2", "-o", "engine.so"),
    *("-LDFLAGS", "-shared -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"),
)


def verilated(verilog: str, top: str, template: str, values: Mapping[str, Any]) -> ctypes.CDLL:
    harness = Environment(loader=PackageLoader("sheffer.sim")).get_template(template).render(values)
    library = cache_folder("engines") / f"{hashlib.sha256((verilog + harness).encode()).hexdigest()}.so"
    with FileLock(cache_folder("locks") / f"engine-{library.stem[:1]}"):
        if not library.exists():
            environment = verilator_environment()
            working("compiling the RTL with Verilator")
            with scratch({"core.v": verilog, "engine.cpp": harness}) as folder:
                run(
                    "verilator",
                    ["verilator", *_FLAGS, "--top-module", top, "core.v", "engine.cpp"],
                    folder,
                    environment,
                )
                Path(shutil.copy(folder / "obj_dir" / "engine.so", library.with_suffix(".part"))).replace(library)
            with suppress(OSError):
                prune(library.parent)
        library.touch()
        return ctypes.CDLL(str(library))
