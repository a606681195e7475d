"""Verilog to paste: wires for a core's ports, and an instance of it. It holds none of the user's text."""

from collections.abc import Mapping
from typing import Any

from sheffer.core_wires import core_wires


def instantiation(ports: Mapping[str, Any]) -> str:
    """From the contents of ports.json."""
    sides, lines = core_wires(ports), []
    signed = {own["port"] for own in ports["inputs"] + ports["outputs"] if own["signed"] and "fabric" not in ports}
    for remark, wires in zip(("Drive these from registers.", "These come from the core."), sides, strict=True):
        lines.append(f"// {remark}")
        for name, bits in wires.items():
            lines.append(f"wire {'signed ' * (name in signed)}{f'[{bits - 1}:0] ' * (bits > 1)}{name};")
    names = ["clk", "rst", *sides[0], *sides[1]]
    connections = ",\n".join(f"    .{name}({name})" for name in names)
    return "\n".join([*lines, "", f"{ports['top']} u_{ports['top']} (", connections, ");"])
