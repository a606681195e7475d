"""What lets a module give its circuit's exact values, which come from NumPy, and still train."""

from torch import Tensor

from sheffer.cells.kinds import Array


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """Exactly the value of ``hard``, with the gradient of ``soft``."""
    return hard.detach() + (soft - soft.detach())


def as_doubles(values: Tensor) -> Array:
    return values.detach().cpu().double().numpy()


def as_rows(values: Tensor) -> Array:
    """[..., column] as [row, column]."""
    return as_doubles(values).reshape(-1, values.shape[-1])
