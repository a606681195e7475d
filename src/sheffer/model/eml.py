"""The EML cell as torch modules: a node, a tree of nodes, and a dense trunk with such trees as its head."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from sheffer.errors import InputError

Variant = Literal["eml", "edl", "swapped"]
Leaves = Literal["affine", "softmax", "gumbel"]
MOST_DEPTH = 10


class EmlNode(nn.Module):
    """``exp(u) - ln(v)``; as "edl", ``exp(u) / ln(v)``; as "swapped", ``ln(u) - exp(v)``.

    It is complex, with the principal logarithm, unless ``real``, which takes ``ln|v|``. The exp stops rising at
    ``limit``, and a magnitude under ``floor`` counts as that, so the result and its gradient are always finite.
    """

    def __init__(
        self, variant: Variant = "eml", *, real: bool = False, limit: float = 20.0, floor: float = 1e-6
    ) -> None:
        super().__init__()
        if variant not in ("eml", "edl", "swapped"):
            raise InputError(f"`variant` is eml, edl or swapped, not {variant!r}.")
        self.variant, self.real, self.limit, self.floor = variant, real, limit, floor

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        if not self.real:
            u, v = (side.to(torch.promote_types(side.dtype, torch.complex64)) for side in (u, v))
        u, v = (v, u) if self.variant == "swapped" else (u, v)
        if self.real:
            rising, logarithm = u.clamp(max=self.limit).exp(), v.abs().clamp(min=self.floor).log()
        else:
            # Adding zero turns -0 into 0, so that the negative axis has the angle π.
            rising, logarithm = torch.complex(u.real.clamp(max=self.limit), u.imag).exp(), self._clear(v + 0j).log()
        if self.variant == "edl":
            return rising / self._clear(logarithm)
        return rising - logarithm if self.variant == "eml" else logarithm - rising

    def _clear(self, values: Tensor) -> Tensor:
        return torch.where(values.abs() < self.floor, self.floor, values)


class _FiniteGradient(torch.autograd.Function):
    """Slopes multiply from level to level, and would overflow in a deep tree although each is finite."""

    @staticmethod
    def forward(_: object, values: Tensor) -> Tensor:
        return values.view_as(values)

    @staticmethod
    def backward(_: object, gradient: Tensor) -> Tensor:
        parts = torch.view_as_real(gradient.resolve_conj()) if gradient.is_complex() else gradient
        parts = parts.nan_to_num().clamp(-1e12, 1e12)
        return torch.view_as_complex(parts) if gradient.is_complex() else parts


class EmlTree(nn.Module):
    """A full tree of ``depth`` levels of nodes, from [..., features] to the real part of its root, [..., 1].

    Each input of a node is ``α + β · z + γ · child``, with no child on the lowest level. ``weights[level]`` has a
    row of (α, β, γ) for each, left inputs first, and the root's level is the last. With "softmax" or "gumbel" leaves
    they are logits, at the ``temperature``, and `snap` leaves each with its one choice. ``node`` are EmlNode's options.
    """

    def __init__(
        self, features: int, depth: int, leaves: Leaves = "affine", variant: Variant = "eml", **node: float
    ) -> None:
        super().__init__()
        if not 1 <= depth <= MOST_DEPTH or leaves not in ("affine", "softmax", "gumbel"):
            raise InputError(f"A tree has a depth of 1 to {MOST_DEPTH}, and affine, softmax or gumbel leaves.")
        self.node, self.leaves, self.features = EmlNode(variant, **node), leaves, features  # type: ignore[arg-type]
        self.temperature, self.snapped = nn.Buffer(torch.tensor(1.0)), nn.Buffer(torch.tensor(False))
        self.weights = nn.ParameterList(
            torch.randn(2 ** (depth - level), features + 1 + bool(level)) for level in range(depth)
        )
        for level in self.weights if leaves == "affine" else ():
            # Each node starts on a gentle slope, well clear of its logarithm's pole.
            level.data *= 0.3 / math.sqrt(features + 1)
            level.data[:, 0].chunk(2)[variant != "swapped"].add_(5.0 if variant == "edl" else 3.0)

    def mixes(self) -> list[Tensor]:
        """Each level's (α, β, γ), as they now act."""
        if self.leaves == "affine":
            return list(self.weights)
        if self.snapped:
            return [nn.functional.one_hot(level.argmax(1), level.shape[1]).to(level.dtype) for level in self.weights]
        if self.leaves == "gumbel" and self.training:
            return [nn.functional.gumbel_softmax(level, float(self.temperature)) for level in self.weights]
        return [(level / self.temperature).softmax(1) for level in self.weights]

    def forward(self, z: Tensor) -> Tensor:
        children = None
        for mix in self.mixes():
            sums = nn.functional.linear(z, mix[:, 1 : 1 + self.features], mix[:, 0])
            sums = sums if children is None else sums + mix[:, -1] * children
            children = self.node(*_FiniteGradient.apply(sums).chunk(2, -1))
        assert children is not None
        return children.real

    def anneal(self, progress: float, coldest: float = 0.02) -> None:
        """The hardening schedule: the temperature holds at 1 for half of training, and then falls geometrically."""
        self.temperature.fill_(coldest ** min(max(2 * progress - 1, 0), 1))

    def snap(self) -> None:
        if self.leaves == "affine":
            raise InputError("Only softmax and gumbel leaves snap.")
        self.snapped.fill_(True)

    def formula(self, names: Sequence[str] | None = None) -> str:
        """Its likeliest tree, as `--formula` reads it. Unless the node is real, build that with `--pure`."""
        if self.leaves == "affine":
            raise InputError("Only softmax and gumbel leaves make a pure formula.")
        pattern = {"eml": "eml({}, {})", "edl": "(exp({})/ln({}))", "swapped": "(-eml({1}, {0}))"}[self.node.variant]
        words, children = ["1", *(names or (f"x{k}" for k in range(self.features)))], list[str]()
        for level in self.weights:
            inputs = [words[k] if k < len(words) else children[row] for row, k in enumerate(level.argmax(1).tolist())]
            children = list(map(pattern.format, inputs, inputs[len(inputs) // 2 :]))
        return children[0]


class HybridNetwork(nn.Module):
    """A dense trunk of the ``hidden`` widths makes ``features`` values, and each output is a line of a tree of them.

    The trees are real unless ``real=False``; ``tree`` holds their other options. At a depth of 0 it is a plain network.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int] = (16,),
        depth: int = 2,
        features: int = 3,
        outputs: int = 1,
        activation: Callable[[], nn.Module] = nn.ReLU,
        **tree: object,
    ) -> None:
        super().__init__()
        layers = [nn.Linear(*sizes) for sizes in pairwise((inputs, *hidden, features if depth else outputs))]
        self.trunk = nn.Sequential(*(part for layer in layers[:-1] for part in (layer, activation())), layers[-1])
        options = {"real": True, "limit": 5.0, "floor": 0.05} | tree
        self.heads = nn.ModuleList(EmlTree(features, depth, **options) for _ in range(outputs if depth else 0))  # type: ignore[arg-type]
        self.gains, self.biases = (nn.Parameter(torch.full((len(self.heads),), start)) for start in (1.0, 0.0))

    def forward(self, rows: Tensor) -> Tensor:
        z = self.trunk(rows)
        return torch.cat([head(z) for head in self.heads], -1) * self.gains + self.biases if self.heads else z
