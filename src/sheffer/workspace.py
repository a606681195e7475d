"""The output folder. Steps change it in memory, and it is written only when they have all succeeded.

report.json lists the files that sheffer wrote, with their hashes. No other file is replaced or removed.

A commit writes its files to a staging folder, renames that to say that it is whole, and then moves them into place.
Whoever next opens the folder finishes a move that was cut short. The next commit clears any other staging folder.
"""

import fcntl
import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

from sheffer.cells import Design
from sheffer.errors import InputError
from sheffer.fabric import Program

REPORT = "report.json"
DESIGN = "design.json"
PORTS = "rtl/ports.json"
PROGRAM = "program.bin"
COUNTEREXAMPLES = "counterexamples.csv"
_STAGING, _WHOLE, _MOVES = ".sheffer-staging", ".sheffer-whole", "moves.json"


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


class Workspace:
    """A folder's files as they will be. ``report`` is the contents of report.json."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if (self.folder / _WHOLE).is_dir():
            with self._locked():
                self._finish_move()
        self.report = self._stored_report()
        self._opened: dict[str, Any] | None = deepcopy(self.report)
        self._kept: dict[str, str] = self.report.pop("files", {})
        self._pending: dict[str, bytes] = {}

    def _stored_report(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            report = json.loads((self.folder / REPORT).read_bytes())
            if (
                isinstance(report, dict)
                and report.get("generator") == "sheffer"
                and isinstance(report.get("files"), dict)
            ):
                return report
        return {}

    @cached_property
    def design(self) -> Design:
        if not (self.folder / DESIGN).is_file():
            raise InputError(f"{self.folder} holds no {DESIGN}. Run `sheffer train` or `sheffer build` first.")
        return Design.load(self.folder / DESIGN)

    def restart(self, design: Design, report: dict[str, Any]) -> None:
        """Begin again with a new design. All that was made from the old one goes."""
        self._kept, self._pending, self._opened, self.report = {}, {}, None, report
        self.replace_design(design)

    def replace_design(self, design: Design) -> None:
        self.design = design
        self.write(DESIGN, design.to_json())
        self.report["design_sha256"] = self.design_digest()

    def design_digest(self) -> str:
        return digest(self.read(DESIGN))

    def has(self, name: str) -> bool:
        return name in self._pending or (name in self._kept and (self.folder / name).is_file())

    def is_intact(self, name: str) -> bool:
        """Whether a file is there as sheffer wrote it."""
        return self.has(name) and (name in self._pending or digest(self.read(name)) == self._kept[name])

    def are_intact(self, *prefixes: str) -> bool:
        """The same for every file that it wrote under those names."""
        return all(self.is_intact(name) for name in self._kept if name.startswith(prefixes))

    def is_changed(self) -> bool:
        """Whether a commit would change the folder."""
        return bool(self._pending) or self._opened != json.loads(json.dumps(self.report)) | {"files": self._kept}

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in {*self._kept, *self._pending} if name.startswith(prefix) and self.has(name))

    def read(self, name: str) -> bytes:
        try:
            return self._pending[name] if name in self._pending else (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(
                f"Cannot read {self.folder / name}: {error.strerror}. Run `sheffer export` first."
            ) from error

    def text(self, name: str) -> str:
        return self.read(name).decode(errors="replace")

    def rtl(self) -> tuple[str, dict[str, Any]]:
        """The core's Verilog, and the contents of its ports.json."""
        text = self.text(PORTS)
        if self.has(PORTS) and not self.is_intact(PORTS):
            raise InputError(f"{self.folder / PORTS} has been changed. Run `sheffer export` again.")
        if not self.has(PORTS) or self.report["export"]["design_sha256"] != self.design_digest():
            raise InputError(f"The RTL in {self.folder} was not made from its {DESIGN}. Run `sheffer export` again.")
        ports = json.loads(text)
        return self.text(f"rtl/{ports['top']}.v"), ports

    def program(self, ports: dict[str, Any]) -> bytes:
        """The program that goes with those ports, checked. A pipeline has none."""
        if "fabric" not in ports:
            return b""
        content, path = self.read(PROGRAM), self.folder / PROGRAM
        grid, fabric = Program.from_bytes(content, str(path)).grid, ports["fabric"]
        if (grid.size, grid.word_bits) != (fabric["tiles"], fabric["word_bits"]):
            raise InputError(
                f"{path} is for {grid.size} tiles of {grid.word_bits} bits, and the fabric beside it has "
                f"{fabric['tiles']} of {fabric['word_bits']}. Run `sheffer export` again."
            )
        if digest(content) != fabric["program_sha256"]:
            raise InputError(f"{path} was not made from the {DESIGN} beside it. Run `sheffer export` again.")
        return content

    def write(self, name: str, content: bytes | str) -> None:
        self._pending[name] = content.encode() if isinstance(content, str) else content

    def discard(self, prefix: str) -> None:
        self._kept = {name: known for name, known in self._kept.items() if not name.startswith(prefix)}
        self._pending = {name: content for name, content in self._pending.items() if not name.startswith(prefix)}

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now if one of those files could not be written, or is someone else's."""
        stored = self._stored_report()
        for name in names:
            path = self.folder / name
            nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(f"Cannot write {path}: {nearest} is not a folder that can be written to.")
            ours = bool(stored) and (name == REPORT or name in stored["files"]) and path.is_file()
            same = name in self._pending and path.is_file() and path.read_bytes() == self._pending[name]
            if os.path.lexists(path) and not (ours or same):
                raise InputError(
                    f"{path} is not a file that sheffer wrote, so it stays. Move it, or choose another folder."
                )

    def commit(self) -> None:
        files = dict(sorted((self._kept | {name: digest(content) for name, content in self._pending.items()}).items()))
        self.report = {"generator": "sheffer", **self.report}
        self.write(REPORT, json.dumps(self.report | {"files": files}, indent=1, allow_nan=False) + "\n")
        with self._locked():
            self._finish_move()
            stored = self._stored_report()
            if self._opened not in (None, stored):
                raise InputError(
                    f"Another command changed {self.folder} meanwhile, and its results stay. Run this again."
                )
            self.claim(self._pending)
            outdated = {name: known for name, known in stored.get("files", {}).items() if name not in files}
            self._stage(json.dumps({"names": list(self._pending), "outdated": outdated}).encode())
            self._opened = self._stored_report()
        self._kept, self._pending = files, {}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The lock is the folder itself, so it needs no file, and holds for every user."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            handle = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX)
                yield
            finally:
                os.close(handle)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}.") from error

    def _stage(self, moves: bytes) -> None:
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            for name, content in [*enumerate(self._pending.values()), (_MOVES, moves)]:
                with open(staging / str(name), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            with _uninterrupted():
                staging.rename(self.folder / _WHOLE)
                self._finish_move()
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _finish_move(self) -> None:
        whole, root = self.folder / _WHOLE, self.folder.resolve()
        if whole.is_symlink() or not whole.is_dir():
            return
        if (whole / _MOVES).exists():  # The list is the last thing to go.
            moves = json.loads((whole / _MOVES).read_bytes())
            for number, name in enumerate(moves["names"]):
                if (whole / str(number)).is_file() and _stays_inside(name):
                    (self.folder / name).parent.mkdir(exist_ok=True)
                    (whole / str(number)).replace(self.folder / name)
            for name, known in moves["outdated"].items():
                path = self.folder / name
                # A file that someone has edited since is no longer only sheffer's.
                if path.resolve().is_relative_to(root) and path.is_file() and digest(path.read_bytes()) == known:
                    path.unlink()
                    if path.parent != self.folder and not any(path.parent.iterdir()):
                        path.parent.rmdir()
        shutil.rmtree(whole)


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block ends."""
    held: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {stop: signal.signal(stop, lambda number, _: held.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in held:
            signal.raise_signal(number)
