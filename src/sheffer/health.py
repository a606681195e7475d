"""Checking that this machine can run every step."""

import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from sheffer.errors import ToolError
from sheffer.progress import working
from sheffer.tools import verilator_environment, verilator_version, yowasp_version


@dataclass(frozen=True)
class Finding:
    """A tool, whether it works, and its version or what is wrong with it."""

    name: str
    ok: bool
    detail: str


def _verilator() -> str:
    environment = verilator_environment()
    found = verilator_version(environment)
    if not found or not shutil.which("make", path=environment["PATH"]):
        raise ToolError("it needs make on PATH" if found else "the installed copy does not run")
    return f"{found} at {shutil.which('verilator', path=environment['PATH'])}"


def _cocotb() -> str:
    from find_libpython import find_libpython

    if not find_libpython():
        raise ToolError("it needs a Python with a shared libpython; on Debian or Ubuntu, install python3-dev")
    return version("cocotb")


def doctor() -> list[Finding]:
    """Try each tool. This also does their one-time set-up: it installs Verilator and compiles Yosys and nextpnr."""
    checks: dict[str, Callable[[], str]] = {"python": platform.python_version}
    checks |= {package: partial(version, package) for package in ("sheffer", "torch", "numba", "amaranth")}
    checks |= {"cocotb": _cocotb, "verilator": _verilator}
    checks |= {tool: partial(yowasp_version, tool) for tool in ("yosys", "nextpnr-ecp5", "nextpnr-ice40")}
    findings = []
    for name, check in checks.items():
        working(f"doctor: trying {name} (a first run can take a minute)")
        try:
            findings.append(Finding(name, True, check()))
        except (ToolError, PackageNotFoundError) as error:
            findings.append(Finding(name, False, str(error)))
    return findings
