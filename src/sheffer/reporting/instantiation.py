"""Verilog to paste: wires for a core's ports, and an instance of it. It holds none of the user's text."""

from collections.abc import Mapping
from typing import Any


def instantiation(ports: Mapping[str, Any]) -> str:
    """From the contents of ports.json."""
    if fabric := ports.get("fabric"):
        sides = [[(name, bits, False) for name, bits in fabric[key].items()] for key in ("ports_in", "ports_out")]
    else:
        sides = [[(own["port"], own["bits"], own["signed"]) for own in ports[key]] for key in ("inputs", "outputs")]
        sides = [[("valid_in", 1, False), *sides[0]], [("valid_out", 1, False), ("saturated", 1, False), *sides[1]]]
    lines = []
    for remark, wires in zip(("Drive these from registers.", "These come from the core."), sides, strict=True):
        lines.append(f"// {remark}")
        lines += [f"wire {'signed ' * signed}{f'[{bits - 1}:0] ' * (bits > 1)}{name};" for name, bits, signed in wires]
    names = ["clk", "rst", *(name for wires in sides for name, _, _ in wires)]
    connections = ",\n".join(f"    .{name}({name})" for name in names)
    return "\n".join([*lines, "", f"{ports['top']} u_{ports['top']} (", connections, ");"])
