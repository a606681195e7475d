"""Using a folder that the steps have made. None of this changes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from sheffer.boards import Client, flash_bitstream
from sheffer.boards.client import PATIENCE_S
from sheffer.errors import InputError
from sheffer.flow import simulating, stages
from sheffer.flow.steps import Folder, opened
from sheffer.progress import step
from sheffer.sim import rtl_engine
from sheffer.tools import scratch
from sheffer.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

# A simulated board is thousands of times slower than a real one. Its device's name tells `predict` to wait.
_EMULATED, _EMULATED_PATIENCE_S = "emulated-board", 120


def explain(out: Folder, rows: Any) -> list[dict[str, Any]]:
    """For each row of a CSV file or a DataFrame: its votes or terms, its overrides, the rules' truth, and a flip."""
    from sheffer.flow.explaining import explanations

    return explanations(Workspace(Path(out)).design, rows)


def query(out: Folder, formula: str, *, everything: bool = False) -> pd.DataFrame:
    """A formula's truth in a trained knowledge base, and whether it holds once each atom is taken as true or false.

    With free variables it has a row for each choice of constants that it holds for, or with ``everything`` for all.
    """
    from sheffer.flow.relating import answers

    return answers(Workspace(Path(out)).design, formula, everything)


def predict(
    out: Folder, rows: Any, *, engine: str | None = None, port: str | None = None, baud: int | None = None
) -> pd.DataFrame:
    """A design's outputs for a CSV file or a DataFrame, whose columns are matched by name.

    The engine is ``float`` for the real model, ``integer`` (the default) for the circuit's model, or ``rtl`` for
    its Verilog. With ``port``, the board at that serial device answers instead; a fabric is first given its program.
    """
    from sheffer.prediction import predictions

    if engine not in (None, "float", "integer", "rtl"):
        raise InputError(f"--engine is float, integer or rtl, not {engine!r}.")
    if (port and engine) or (baud is not None and not port):
        raise InputError("Give either --port or --engine." if port else "--baud is for --port.")
    space = Workspace(Path(out))
    design = space.design
    if not port and engine != "rtl":
        return predictions(design, rows, "float" if engine == "float" else "integer")
    verilog, ports = space.rtl()
    if not port:
        return predictions(design, rows, rtl_engine(verilog, ports, space.program(ports)))
    baud = ports.get("baud") if baud is None else baud
    if baud is None or baud < 1:
        raise InputError(f"Give the port's speed with a positive --baud, or export {space.folder} with --board.")
    patience_s = _EMULATED_PATIENCE_S if Path(port).name == _EMULATED else PATIENCE_S
    with Client(str(port), baud, verilog, ports, space.program(ports), patience_s=patience_s) as client:
        return predictions(design, rows, client)


def flash(out: Folder, *, permanent: bool = False) -> None:
    """Send the bitstream to the board with openFPGALoader: to the FPGA, or with ``permanent`` to its flash memory."""
    space, options = opened(out)
    stages.drop_stale(space)
    name = space.report.get("board", {}).get("bitstream", "")
    if not options.board or not space.is_intact(name):
        raise InputError(
            f"{space.folder} holds no bitstream of its present Verilog. Run `sheffer synth --board NAME` on it."
        )
    with step("flash"):
        flash_bitstream(options.board, space.folder / name, permanent=permanent)


@contextmanager
def serve(out: Folder, rows: Any = None, *, port: int = 0) -> Iterator[str]:
    """Inside ``with``, the address on this machine of the report with its "try it" panel.

    The panel can start from any of ``rows``. With no ``port`` it takes a free one.
    """
    from sheffer.flow.serving import ReportServer

    space, _ = opened(out)
    stages.drop_stale(space)
    with ReportServer(space, rows, port) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


@contextmanager
def emulate(out: Folder) -> Iterator[str]:
    """Inside ``with``, the serial device of a simulated board that holds the folder's circuit, for `predict`."""
    with simulating.board_of(*opened(out)) as board, scratch({}) as folder:
        (folder / _EMULATED).symlink_to(board.device)
        yield str(folder / _EMULATED)
