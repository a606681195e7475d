"""Finding, installing and running the external tools."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from sheffer.errors import TimeLimitError, ToolError
from sheffer.progress import log

OLDEST_VERILATOR = "5.036"  # cocotb 2.1 needs it
_CONDA_PACKAGES = ("verilator >=5.036,<6", "ccache")
_TIME_LIMIT_S = 4 * 3600


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, which XDG_CACHE_HOME moves."""
    folder = user_cache_path("sheffer") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run(
    name: str,
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str] | None = None,
    limit_s: float = _TIME_LIMIT_S,
) -> str:
    """Run a tool in ``folder`` and return what it printed. A failure keeps the log and shows its end."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=limit_s,
        )
    except subprocess.TimeoutExpired as error:
        raise TimeLimitError(f"{name} was stopped after {limit_s:g} s.") from error
    except OSError as error:
        raise ToolError(f"{name} could not be run: {error}") from error
    if done.returncode:
        path = cache_folder("logs") / f"{name}.log"
        path.write_text(done.stdout, encoding="utf-8")
        lines = done.stdout.strip().splitlines()
        telling = [line for line in lines if re.search(r"\berror\b", line, re.IGNORECASE)] or lines
        raise ToolError(f"{name} failed. Its log is {path}, and says:\n" + "\n".join(telling[-6:]), done.stdout)
    return done.stdout


def run_yowasp(
    tool: str, arguments: Sequence[str], folder: Path, companion: str | None = None, limit_s: float = _TIME_LIMIT_S
) -> str:
    """Run Yosys or nextpnr from its pip package, or a companion in that. It sees only paths relative to ``folder``."""
    name = tool.replace("-", "_")
    launcher = f"import sys, yowasp_{name} as tool; sys.exit(tool.run_{companion or name}(sys.argv[1:]))"
    return run(companion or tool, [sys.executable, "-P", "-c", launcher, *arguments], folder, limit_s=limit_s)


@cache
def yowasp_version(tool: str) -> str:
    """The tool's version. Its first run on a machine also compiles it, which takes about a minute."""
    folder = cache_folder("locks")
    with FileLock(folder / tool):
        printed = run_yowasp(tool, ["--version"], folder)
    found = re.search(r"(?:Yosys |Version (?:nextpnr-)?)([^\s)]+)", printed)
    return found[1] if found else printed.strip()


def verilator_version(environment: Mapping[str, str]) -> str | None:
    """The version of the Verilator on that PATH, if it runs and is new enough."""
    try:
        printed = run("verilator", ["verilator", "--version"], cache_folder("locks"), environment)
    except ToolError:
        return None
    found = re.search(r"Verilator (\d+\.\d{3})", printed)
    return found[1] if found and float(found[1]) >= float(OLDEST_VERILATOR) else None


@cache
def verilator_environment() -> dict[str, str]:
    """An environment with a usable Verilator on its PATH, which is installed if there is none."""
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MFLAGS")}
    if not verilator_version(environment):
        prefix = cache_folder("verilator")
        # The prefix holds a Python too, which must not shadow the running one.
        path = [str(Path(sys.executable).parent), str(prefix / "bin"), environment.get("PATH", os.defpath)]
        environment["PATH"] = os.pathsep.join(path)
        environment.pop("VERILATOR_ROOT", None)
        with FileLock(cache_folder("locks") / "verilator"):
            if not (prefix / "complete").exists():
                _install_verilator(prefix)
    if shutil.which("ccache", path=environment["PATH"]):
        # Verilator's runtime library is most of every build, and is the same each time.
        environment.setdefault("OBJCACHE", "ccache")
        environment.setdefault("CCACHE_DIR", str(cache_folder("objects")))
    return environment


def _install_verilator(prefix: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], _CONDA_PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, target_prefix=prefix, show_progress=False)

    log.warning(f"No Verilator {OLDEST_VERILATOR} or newer is on PATH: installing conda-forge's in {prefix}")
    try:
        # A thread of its own, because a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, install()).result()
    except Exception as error:
        raise ToolError(
            f"Verilator could not be installed ({error}). Put Verilator {OLDEST_VERILATOR} or newer on PATH."
        ) from error
    (prefix / "complete").touch()
