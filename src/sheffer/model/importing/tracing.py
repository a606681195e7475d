"""Tracing a torch model into steps, by running it on tensors that hold the numbers of its values.

Whatever only moves values about, such as `cat` or a slice, then works by itself, and so do loops and shape arithmetic.
"""

import traceback
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from sheffer.errors import InputError
from sheffer.model.eml import EmlNode, EmlTree
from sheffer.model.importing.eml import traced_node, traced_tree
from sheffer.model.importing.operations import call
from sheffer.model.importing.recording import Recorder, Unsupported
from sheffer.model.importing.steps import Step
from sheffer.model.predicates import PredicateNeuron

RUNNING_ERRORS = (RuntimeError, TypeError, ValueError, AttributeError, LookupError, AssertionError)
"""What a model raises on rows that do not suit it."""


def trace(model: nn.Module, shape: Sequence[int], gains: Tensor, offsets: Tensor) -> tuple[list[Step], Tensor]:
    """A model's steps, and the numbers of its outputs.

    The inputs are the first values, as codes: each stands for ``gain · code + offset``.
    """
    recorder, within = Recorder(len(gains), call), list[str]()
    model = _instrumented(model, recorder, within)
    try:
        with torch.no_grad():
            results = tree_leaves(model(recorder.aliased(torch.arange(len(gains)).view(*shape), gains, offsets)))
        with torch._C.DisableTorchFunctionSubclass():
            outputs = recorder.values(torch.cat([recorder.traced(result).reshape(2, -1) for result in results], 1))
    except Unsupported as error:
        raise InputError(f"Cannot export {error}, in {_place(error, within)}.") from None
    except RUNNING_ERRORS as error:
        raise InputError(
            f"Cannot export a model that fails when it is traced on two rows, in {_place(error, within)}: {error}"
        ) from error
    return recorder.steps, outputs


def _instrumented(model: nn.Module, recorder: Recorder, within: list[str]) -> nn.Module:
    """A copy whose own kinds of layer record themselves. ``within`` follows the modules that are running."""
    model = deepcopy(model).cpu().eval()
    for name, module in model.named_modules():
        place = f"{name or 'the model'} ({type(module).__name__})"
        module.register_forward_pre_hook(lambda *_, place=place: within.append(place))
        module.register_forward_hook(lambda *_: within.__delitem__(-1))
        if isinstance(module, PredicateNeuron):
            module.gates = partial(recorder.gates, module)  # type: ignore[method-assign]
        elif isinstance(module, EmlNode | EmlTree):
            module.forward = partial(traced_tree if isinstance(module, EmlTree) else traced_node, recorder, module)  # type: ignore[method-assign, arg-type]
    return model


def _place(error: Exception, within: Sequence[str]) -> str:
    """The module in which it arose, and the last line of the user's own code."""
    libraries = str(Path(torch.__file__).parent), str(Path(__file__).parents[1])
    lines = [line for line in traceback.extract_tb(error.__traceback__) if not line.filename.startswith(libraries)]
    module = within[-1] if within else "the result"
    return f"{module}, at line {lines[-1].lineno} of {Path(lines[-1].filename).name}" if lines else module
