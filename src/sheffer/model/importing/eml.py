"""Tracing EML nodes and trees. A complex value is a pair of real ones, and each function of one value is a table."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sheffer.model.eml import EmlNode, EmlTree
from sheffer.model.importing.activations import Activation
from sheffer.model.importing.recording import Recorder


class _Pair(NamedTuple):
    real: Tensor
    imaginary: Tensor | None = None


def traced_node(recorder: Recorder, node: EmlNode, u: Tensor, v: Tensor) -> Tensor:
    """Of real inputs. A complex node gives its real part."""
    return _node(recorder, node, _Pair(u), _Pair(v), whole=False).real


def traced_tree(recorder: Recorder, tree: EmlTree, z: Tensor) -> Tensor:
    children, mixes = None, tree.mixes()
    for level, mix in enumerate(mixes):
        weight, read = mix[:, 1 : 1 + tree.features], z
        if children:
            weight, read = torch.cat([weight, mix[:, -1].diag()], 1), torch.cat([z, children.real], -1)
        with torch._C.DisableTorchFunctionSubclass():
            sums = recorder.affine(read, weight[None], mix[None, :, 0], trains=tree.leaves == "affine")
        turns = (
            (children.imaginary * mix[:, -1]).chunk(2, -1)
            if children and children.imaginary is not None
            else (None, None)
        )
        u, v = map(_Pair, sums.chunk(2, -1), turns)
        children = _node(recorder, tree.node, u, v, whole=not tree.node.real and level < len(mixes) - 1)
    assert children
    return children.real


def _node(recorder: Recorder, node: EmlNode, u: _Pair, v: _Pair, *, whole: bool) -> _Pair:
    """Unless ``whole``, only the real part."""

    def curve(name: str, values: Tensor, alpha: float = 1.0) -> Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return recorder.curve(values, Activation(name, alpha))

    u, v = (v, u) if node.variant == "swapped" else (u, v)
    size = curve("exp", u.real, node.limit)
    rising = (
        _Pair(size)
        if u.imaginary is None
        else _Pair(size * curve("cos", u.imaginary), size * curve("sin", u.imaginary))
    )
    angle = None
    if v.imaginary is None:
        modulus = curve("ln", v.real, node.floor)
        if whole or (node.variant == "edl" and not node.real):
            angle = math.pi - math.pi * curve("step", v.real)
    else:
        across, up = curve("ln", v.real, node.floor), curve("ln", v.imaginary, node.floor / 100)
        modulus = across + curve("modulus", up - across)
        if whole or node.variant == "edl":
            from_axis = curve("gd", up - across) / 2 - math.pi / 4
            angle = (2 * curve("step", v.imaginary) - 1) * (math.pi / 2 + (2 * curve("step", v.real) - 1) * from_axis)
    turned = 0 * size if rising.imaginary is None else rising.imaginary
    if node.variant != "edl":
        sign = 1 if node.variant == "eml" else -1
        return _Pair(sign * (rising.real - modulus), sign * (turned - angle) if whole and angle is not None else None)
    if angle is None:
        return _Pair(rising.real * curve("inverse", modulus, node.floor))
    inverse = curve("inverse", modulus * modulus + angle * angle, node.floor**2)
    imaginary = (turned * modulus - rising.real * angle) * inverse if whole else None
    return _Pair((rising.real * modulus + turned * angle) * inverse, imaginary)
