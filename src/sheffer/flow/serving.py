"""report.html on the loopback interface, with a "try it" panel that the integer model answers."""

import json
import math
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from sheffer.cells import Design, Port
from sheffer.cells.ports import described
from sheffer.data.table import MISSING, NUMBER, Table
from sheffer.errors import InputError, ShefferError
from sheffer.flow import pages
from sheffer.flow.explaining import explanations, port_rows, read_rows
from sheffer.reporting.explained import reasons
from sheffer.reporting.rendering import rendered
from sheffer.reporting.text import range_text
from sheffer.workspace import Workspace

_HOST = "127.0.0.1"
_MOST_REQUEST_BYTES = 4 << 20
_TEXTS = TypeAdapter(list[str])


class ReportServer(ThreadingHTTPServer):
    """It holds the folder as it was at the start, and serves no file of it."""

    def __init__(self, space: Workspace, rows: Any, port: int) -> None:
        self.design, self.report = space.design, space.report
        self.rows = np.zeros((0, 0)) if rows is None else port_rows(self.design, read_rows(self.design, rows))
        self.page = pages.html(space, is_served=True, row_count=len(self.rows))
        try:
            super().__init__((_HOST, port), _Handler)
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", None) or "There is no such port"
            raise InputError(f"Cannot serve on port {port}: {reason}. Give another --port, or none.") from error

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.server_port}/"

    def typed_row(self, place: int) -> list[str]:
        values = described(self.design.inputs, self.rows[place]).values()
        return ["" if own is None else own if isinstance(own, str) else repr(own).removesuffix(".0") for own in values]

    def answer(self, typed: list[str]) -> str:
        try:
            found = _tried(self.design, typed)
        except ShefferError as error:
            found = {"problem": str(error)}
        return rendered("answer.html", self.report, self.design, **found)


def _tried(design: Design, typed: list[str]) -> dict[str, Any]:
    pairs = list(zip(design.inputs, typed, strict=True))
    row = np.array([[_value(port, text.strip()) for port, text in pairs]])
    frame = pd.DataFrame(
        {port.name: [text if port.labels else own] for (port, text), own in zip(pairs, row[0], strict=True)}, index=[0]
    )
    codes = design.encode(row)
    *outputs, saturated = design.circuit.evaluate(codes)[0].tolist()
    (explanation,) = explanations(design, frame)
    warnings = [
        f"{port.name} is outside {range_text(port)}, so its code is clipped."
        for port, own in zip(design.inputs, row[0], strict=True)
        if not port.labels and port.clipped(own) and own not in (port.missing_values or ())
    ]
    warnings += ["saturated is high: this row was clamped inside the circuit."] * saturated
    shown = [
        (name, f"{value:.15g}" if isinstance(value, float) else value, code)
        for (name, value), code in zip(explanation["outputs"].items(), outputs, strict=True)
    ]
    return {"outputs": shown, "warnings": warnings, "codes": codes[0].tolist(), "reasons": reasons(explanation)}


def _value(port: Port, text: str) -> float:
    if port.labels and text in port.labels:
        return port.labels.index(text)
    if text in MISSING:
        if port.missing_code is None:
            raise InputError(f"{port.name} needs a value.")
        return np.nan
    if not port.labels and re.fullmatch(NUMBER, text) and math.isfinite(float(text)):
        return float(text)  # Typed here, a point is never a thousands separator.
    values, bad = Table(pd.DataFrame({port.name: [text]}), "The form", "row").parse(port.name)
    if port.labels or bad[0]:
        raise InputError(f"{port.name}: {text!r} is not {'one of its labels' if port.labels else 'a number'}.")
    return float(values[0])


class _Handler(BaseHTTPRequestHandler):
    server: ReportServer
    timeout = 30

    def parse_request(self) -> bool:
        """Another site could reach this port under a name of its own, so only loopback's names are answered."""
        if not super().parse_request():
            return False
        if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN)
            return False
        return True

    def do_GET(self) -> None:
        row = re.fullmatch(r"/rows/(\d{1,9})", self.path)
        if self.path == "/":
            self._send("text/html", self.server.page)
        elif self.path == "/try.js":
            self._send("text/javascript", (files("sheffer.reporting") / "templates/try.js").read_text("utf-8"))
        elif row and 1 <= int(row[1]) <= len(self.server.rows):
            self._send("application/json", json.dumps(self.server.typed_row(int(row[1]) - 1)))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self.path != "/explain":
            return self.send_error(HTTPStatus.NOT_FOUND)
        if (typed := self._typed()) is None:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain="Send a JSON list with a text for each input")
        return self._send("text/html", self.server.answer(typed))

    def _typed(self) -> list[str] | None:
        """A browser asks before it sends JSON to another site, so no other page can send this."""
        try:
            size = int(self.headers.get("Content-Length", ""))
            if self.headers.get_content_type() != "application/json" or not 0 < size <= _MOST_REQUEST_BYTES:
                return None
            typed = _TEXTS.validate_json(self.rfile.read(size))
        except ValueError:
            return None
        return typed if len(typed) == len(self.server.design.inputs) else None

    def _send(self, kind: str, text: str) -> None:
        content = text.encode(errors="replace")
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *arguments: Any) -> None:
        """A line for each keystroke would bury the address."""
