"""A trained module behind its rules, which is still the same function as its design."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells import Design
from sheffer.cells.ports import with_gaps
from sheffer.model.exact import as_rows, straight_through


class RuledNetwork(nn.Module):
    """``network`` reads the first ``features`` columns, and ``finish`` adds the rules to its design.

    A class that a must-rule chooses gets the highest score. Gradients pass as if there were no override.
    """

    def __init__(self, network: nn.Module, features: int, finish: Callable[[Design], Design]) -> None:
        super().__init__()
        self.network, self.features, self.finish = network, features, finish
        self._made: tuple[Design, Design] | None = None

    def design(self) -> Design:
        own: Design = self.network.design()  # type: ignore[operator]
        if self._made is None or self._made[0] != own:
            self._made = own, self.finish(own)
        return self._made[1]

    def forward(self, values: Tensor) -> Tensor:
        design, columns = self.design(), as_rows(values).T
        rows = np.column_stack([with_gaps(port, own) for port, own in zip(design.inputs, columns, strict=True)])
        outputs = self.network(torch.from_numpy(rows[:, : self.features]).reshape(*values.shape[:-1], -1))
        if not design.unruled:
            return outputs
        answers = outputs.new_tensor(design.predict(rows))
        if not design.outputs[0].labels:
            return straight_through(answers.reshape(outputs.shape), outputs)
        chosen = answers[:, 0].long().reshape(*outputs.shape[:-1], 1)
        lift = (outputs.amax(-1, True) + 1 - outputs.gather(-1, chosen)) * (outputs.argmax(-1, True) != chosen)
        return outputs.scatter_add(-1, chosen, lift.detach())
