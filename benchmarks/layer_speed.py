"""The predicate layers beside the paper's package, `predicateneuron`. The exit status is 1 if one is not twice as fast.

python benchmarks/layer_speed.py
"""

import time
import timeit

import torch
from measuring import Targets, print_head, print_row, verdicts
from predicateneuron import torch as package

from sheffer.model import MaximalPredicateLayer, MinimalPredicateLayer

CASES = [("maximal", 32, 3), ("maximal", 256, 20), ("maximal", 256, 128), ("minimal", 32, 20), ("minimal", 2048, 128)]
LAYERS = {
    "maximal": (MaximalPredicateLayer, package.PredicateLayer),
    "minimal": (MinimalPredicateLayer, package.MinimalPredicateLayer),
}


def microseconds(layer: torch.nn.Module, truths: torch.Tensor) -> list[float]:
    """Of a forward pass that records its graph, and of a backward pass."""
    y = layer(truths)
    gradient, repeats = torch.rand_like(y), max(100_000 // (y.numel() + 2000), 1)
    passes = lambda: layer(truths), lambda: torch.autograd.grad(y, [truths, layer.theta], gradient, retain_graph=True)
    return [
        1e6 * min(timeit.repeat(run, timer=time.process_time, number=repeats, repeat=7)) / repeats for run in passes
    ]


def layers() -> Targets:
    print_head("Layer", "Batch × inputs", "Forward, µs", "Package", "Ratio", "Backward, µs", "Package", "Ratio")
    for kind, *shape in CASES:
        truths = torch.rand(shape, requires_grad=True)
        times = list(zip(*(microseconds(layer(shape[1]), truths) for layer in LAYERS[kind]), strict=True))
        cells = [cell for ours, theirs in times for cell in (f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.1f}")]
        print_row(kind, f"{shape[0]:,} × {shape[1]}", *cells)
        yield f"{kind} {shape}: twice as fast", all(theirs >= 2 * ours for ours, theirs in times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    raise SystemExit(verdicts([layers]))
