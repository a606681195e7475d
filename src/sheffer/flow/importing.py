"""Exporting a user's torch model: its Design, and the folder that the later steps start from."""

from dataclasses import replace
from typing import Any

from sheffer.errors import InputError
from sheffer.flow.stages import Trained
from sheffer.model import QuantisedNetwork, quantised
from sheffer.model.importing.precision import is_model, rows_of
from sheffer.options import validated
from sheffer.project import Hardware, PortFormat

_QUANTISING = ("bits", "weight_bits", "max_error", "inputs", "outputs", "labels", "ports")


def imported(model: Any, rows: Any, options: dict[str, Any]) -> tuple[Trained, Hardware]:
    """The rows choose the formats, so they drive the testbench but give no score."""
    if not is_model(model):
        raise InputError(f"`export` takes a folder or a torch module, not a {type(model).__name__}.")
    given = {key: value for key, value in options.items() if value is not None}
    own = {key: given.pop(key) for key in _QUANTISING if key in given}
    hardware = validated(Hardware, given)
    if isinstance(model, QuantisedNetwork):
        if own:
            raise InputError(f"The network is already quantised, so `{next(iter(own))}` belongs to `quantised`.")
        network = model
    elif rows is None:
        raise InputError(
            "Give typical rows of the model's input, which choose its number formats: export(model, rows)."
        )
    else:
        ports = {name: validated(PortFormat, fixed).port(name) for name, fixed in own.pop("ports", {}).items()}
        network = quantised(model, rows, ports=ports, **own)
    columns = tuple(port.name for port in network.inputs)
    x = network.rows if rows is None else rows_of(rows)
    if x[0].size != len(columns):
        raise InputError(f"The network has {len(columns)} inputs, and each of the rows {x[0].size}.")
    design = replace(network.design().without_unused_inputs(), name=hardware.name or "model")
    job = {"kind": "module", "bits": network.precision.bits, "weight_bits": network.precision.weight_bits}
    return Trained(design, {"job": job}, columns, x.reshape(len(x), -1), None, network), hardware
