"""A board's shell in Verilator, behind a pseudo-terminal, so that the real client can talk to it."""

import ctypes
import os
import select
import threading
import tty
from ctypes import c_char_p, c_int64, c_void_p
from typing import Self

from sheffer.errors import ToolError
from sheffer.sim.verilated import verilated

_BYTES_AT_ONCE = 16
_IDLE_ROUNDS = 5000  # of two bytes' time each, which is far longer than any reply takes to start


class SimulatedBoard:
    """Inside ``with``, ``device`` is its serial port."""

    def __init__(self, verilog: str, top: str, clock_mhz: float, baud: int) -> None:
        self._baud, self._bytes_run, clocks_per_bit = baud, 0, 1e6 * clock_mhz / baud
        self._library = library = verilated(verilog, top, "board.cpp.j2", {"clocks_per_bit": clocks_per_bit})
        library.power_up.restype, library.power_down.argtypes = c_void_p, [c_void_p]
        library.exchange.argtypes, library.exchange.restype = (
            [c_void_p, c_char_p, c_int64, c_char_p, c_int64, c_int64],
            c_int64,
        )
        self._stopping, self._resetting = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self.device = os.ttyname(self._far)
        self.reset()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        os.close(self._near)
        os.close(self._far)

    def now(self) -> float:
        """The simulated time in seconds, by which a client should measure its patience."""
        if not self._thread.is_alive():
            raise ToolError("The simulated board has stopped.")
        return 10 * self._bytes_run / self._baud

    def reset(self) -> None:
        """As when the power dips."""
        self._resetting.set()

    def carry(self, content: bytes, *, to_board: bool) -> bytes:
        """What the wire delivers. A subclass can lose or change bytes."""
        return content

    def _serve(self) -> None:
        board, reply = self._library.power_up(), ctypes.create_string_buffer(2 * _BYTES_AT_ONCE)
        idle = 0
        while not self._stopping.is_set():
            if self._resetting.is_set():
                self._resetting.clear()
                self._library.exchange(board, b"", 0, reply, 1, True)
            waiting = select.select([self._near], [], [], 0)[0]
            request = self.carry(os.read(self._near, _BYTES_AT_ONCE), to_board=True) if waiting else b""
            count = self._library.exchange(board, request, len(request), reply, len(request) or 2, False)
            self._bytes_run += len(request) or 2
            idle = 0 if request or count else idle + 1
            if idle > _IDLE_ROUNDS:  # An idle board should not keep a core busy.
                select.select([self._near], [], [], 0.001)
            if count:
                os.write(self._near, self.carry(reply.raw[:count], to_board=False))
        self._library.power_down(board)
