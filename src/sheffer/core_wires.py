"""The wires of a core, from its ports.json."""

from collections.abc import Mapping
from typing import Any


def core_wires(ports: Mapping[str, Any]) -> tuple[dict[str, int], dict[str, int]]:
    """The bits of each input but `clk` and `rst`, and of each output."""
    if fabric := ports.get("fabric"):
        inputs, outputs = fabric["ports_in"], fabric["ports_out"]
    else:
        inputs, outputs = ({own["port"]: own["bits"] for own in ports[side]} for side in ("inputs", "outputs"))
    return {"valid_in": 1} | inputs, {"valid_out": 1, "saturated": 1} | outputs
