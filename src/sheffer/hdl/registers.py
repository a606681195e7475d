"""Registers and RAM settings that the fabric and the shells share."""

from amaranth import Module, Signal, Value

# Nothing uses a word that is read while it is written, so synthesis need not add logic for that.
NO_COLLISIONS = {"no_rw_check": 1}


def register(m: Module, name: str, value: Value, clocks: int = 1) -> Value:
    """The value, that many clocks later."""
    for clock in range(clocks):
        held = Signal(
            Value.cast(value).shape(), name=f"{name}_{clock}" if clock < clocks - 1 else name, reset_less=True
        )
        m.d.sync += held.eq(value)
        value = held
    return value
