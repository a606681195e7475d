"""The host's end of the serial link, whose frames sheffer/protocol.py describes."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import serial
from numpy.typing import NDArray

from sheffer import protocol
from sheffer.beats import Beats
from sheffer.errors import CheckError, InputError, ToolError
from sheffer.protocol import CHECKSUM_BYTES, END, MOST_ROWS, REPLY, REQUEST, Command, Status

PATIENCE_S = 0.5
_TRIES = 5
_POLL_S = 0.01
_STUCK_WRITE_S = 600


class Client:
    """Runs rows of codes on a board that holds the core ``verilog``, and gives a fabric its ``program``.

    A request that gets no sound reply within ``patience_s``, after the time that its bytes take, is sent again.
    ``now`` gives the time, which for a simulated board is its own.
    """

    def __init__(
        self,
        device: str,
        baud: int,
        verilog: str,
        ports: Mapping[str, Any],
        program: bytes = b"",
        *,
        patience_s: float = PATIENCE_S,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._device, self._baud, self._patience_s, self._now = device, baud, patience_s, now
        self._identity, self._program = protocol.identity(verilog), program
        self._in, self._out = Beats.of(ports, "in"), Beats.of(ports, "out")
        # The shell stores the request's checksum as if it were rows.
        room = protocol.buffer_beats(max(self._in.size, self._out.size), fabric="fabric" in ports) - CHECKSUM_BYTES
        self._rows_at_once = min(max(room // (self._in.count + self._out.count), 1), MOST_ROWS)
        self._sequence, self._one_at_a_time = secrets.randbelow(256), threading.Lock()
        self.retries = 0

    def __enter__(self) -> Self:
        try:
            self._line = serial.Serial(
                self._device, self._baud, timeout=_POLL_S, write_timeout=_STUCK_WRITE_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot open the serial port {self._device}: {error}") from error
        try:
            self._ask(Command.ROWS)
            # The board may hold another model's program, and cannot say whose.
            if self._program:
                self._load()
        except BaseException:
            self._line.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()

    def __call__(self, codes: NDArray[Any]) -> NDArray[np.int64]:
        """The output codes and `saturated`, for each row of input codes."""
        packed, results = self._in.pack(codes), np.empty((len(codes), len(self._out.entries) + 1), np.int64)
        with self._one_at_a_time:
            for start in range(0, len(codes), self._rows_at_once):
                results[start : start + self._rows_at_once] = self._run(packed[start : start + self._rows_at_once])
        return results

    def _run(self, rows: NDArray[np.uint8]) -> NDArray[np.int64]:
        size = self._out.count * self._out.size
        for _ in range(_TRIES):
            status, flags, results = self._ask(Command.ROWS, len(rows), rows.tobytes(), len(rows) * size)
            if Status.LOADED in status:
                codes = self._out.unpack(np.frombuffer(results, np.uint8).reshape(len(rows), size))
                return np.column_stack([codes, flags >> np.arange(len(rows))[::-1] & 1])
            self._load()
        raise ToolError(f"The fabric on {self._device} keeps losing its program. Check the board's power.")

    def _load(self) -> None:
        if Status.LOADED not in self._ask(Command.PROGRAM, payload=self._program)[0]:
            raise CheckError(f"The fabric on {self._device} refused the program: it is damaged, or for another grid.")

    def _ask(
        self, command: Command, rows: int = 0, payload: bytes = b"", expected: int = 0
    ) -> tuple[Status, int, bytes]:
        heard = False
        for attempt in range(_TRIES):
            self._sequence = (self._sequence + 1) % 256
            request = protocol.framed(REQUEST.pack(self._sequence, command, rows) + payload)
            try:
                if attempt:
                    self.retries += 1
                    self._drain()
                received = self._exchange(request, expected)
            except OSError as error:
                raise ToolError(f"The serial port {self._device} failed: {error}") from error
            heard |= bool(received)
            reply = protocol.unframed(received.strip(bytes([END])).rpartition(bytes([END]))[2]) or b""
            if len(reply) >= REPLY.size:
                sequence, status, identity, flags = REPLY.unpack_from(reply)
                if identity != self._identity:
                    raise InputError(f"The board on {self._device} holds another circuit. Run `sheffer flash` first.")
                whole = len(reply) - REPLY.size == expected * (Status.LOADED in Status(status))
                if sequence == self._sequence and Status.INTACT in Status(status) and whole:
                    return Status(status), flags, reply[REPLY.size :]
        problem = "gave no sound reply" if heard else "did not answer"
        raise ToolError(
            f"The board on {self._device} {problem} in {_TRIES} tries at {self._baud} baud. Check the cable and the "
            "port, and that `sheffer flash` has run."
        )

    def _exchange(self, request: bytes, expected: int) -> bytes:
        """What comes back, up to the end of a frame or of the time allowed."""
        self._line.write(request)
        longest = 2 * (expected + REPLY.size + CHECKSUM_BYTES + 1)
        deadline, received = self._now() + self._patience_s + 12 * (len(request) + longest) / self._baud, b""
        while not received.lstrip(bytes([END])).endswith(bytes([END])) and len(received) <= longest:
            late, chunk = self._now() > deadline, self._read()
            if late and not chunk:
                break
            received += chunk
        return received

    def _drain(self) -> None:
        """Close a frame whose END was lost, and let the shell finish: it hears nothing while it replies."""
        self._line.write(bytes([END]))
        start = last_heard = self._now()
        while (
            self._now() - last_heard < self._patience_s / 8 + 30 / self._baud
            and last_heard - start < 4 * self._patience_s
        ):
            last_heard = self._now() if self._read() else last_heard

    def _read(self) -> bytes:
        return self._line.read(max(self._line.in_waiting, 1))
