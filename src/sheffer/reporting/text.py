"""The report for people: report.md, and the few lines that the terminal shows."""

import re
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader

from sheffer.cells import Design
from sheffer.cells.names import wire_names

Report = Mapping[str, Any]


def _figure(number: float | None, spec: str = ".3g") -> str:
    return "undefined" if number is None else format(number, spec)


def summary(report: Report) -> dict[str, str]:
    """One line for each step that has run."""
    lines = {}
    if score := report.get("score"):
        if score["metric"] == "accuracy":
            lines["Score"] = f"accuracy {score['fixed']:.2%} (float model {score['float']:.2%})"
        else:
            lines["Score"] = (
                f"NRMSE {_figure(score['fixed'])} (float model {_figure(score['float'])}), "
                f"R² {_figure(score['r2'], '.6g')}"
            )
        lines["Score"] += f" on {score['rows']:,} test rows"
    if simulation := report.get("simulation"):
        lines["Simulation"] = f"{simulation['mismatches']} mismatches in {simulation['vectors']:,} vectors"
    if area := report.get("area"):
        timing = report["timing"]
        lines["Area"] = (
            f"{area['lut4']} LUT4, {area['ff']} FF, {area['bram']} block RAM, {area['dsp']} DSP on {area['part']}"
        )
        lines["Latency"] = (
            f"{timing['latency_ns']:.2f} ns: {timing['latency_cycles']} cycle(s) at {timing['fmax_mhz']:.1f} MHz"
        )
        lines["Area x latency"] = f"{area['lut4'] * timing['latency_ns']:,.0f} LUT4·ns"
    elif estimate := report.get("estimate"):
        lines["Area"] = f"about {estimate['lut4']} LUT4 (estimated)"
    return lines


def printable(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def _escaped(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#!$])", r"\\\1", printable(text))


def markdown(report: Report, design: Design) -> str:
    environment = Environment(loader=PackageLoader("sheffer.reporting"), trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": _escaped, "code": printable, "figure": _figure}
    ports = zip(
        wire_names("in", design.inputs) + wire_names("out", design.outputs),
        design.inputs + design.outputs,
        strict=True,
    )
    return environment.get_template("report.md.j2").render(
        report, name=design.name, summary=summary(report), ports=ports
    )
