"""Hybrid heads of several depths and variants beside a plain network, on 20 Feynman equations.

python benchmarks/heads.py DATA_FOLDER

Each has one hidden layer of 16 ReLUs. A head reads 3 features, and the plain network has a second layer of 8 instead.
The circuit has 9-bit values and 6-bit weights, with no fine-tuning. Its cost is the cost model's estimate.
"""

import argparse
import time
import timeit
from pathlib import Path

import numpy as np
import torch
from equations import Equation, drawn
from measuring import print_head, print_row

from sheffer.cells.estimate import estimate
from sheffer.model import HybridNetwork, quantised
from sheffer.model.regressor.hybrids import fitted

_MODELS = {
    "plain network": {"hidden": (16, 8), "depth": 0},
    **{f"EML, depth {depth}": {"depth": depth} for depth in (2, 3, 4)},
    "EDL, depth 2": {"variant": "edl"},
    "swapped, depth 2": {"variant": "swapped"},
}
_STEPS = 1500


def measured(equation: Equation, options: dict) -> list[float]:
    rows = equation.measurements()
    x, tests = (
        torch.tensor((rows[k] - rows["x"].mean(axis=0)) / rows["x"].std(axis=0)).float() for k in ("x", "x_test")
    )
    y, truth = (torch.tensor((rows[k] - rows["y"].mean()) / rows["y"].std()).float()[:, None] for k in ("y", "y_test"))
    torch.manual_seed(0)
    start, model = time.process_time(), HybridNetwork(x.shape[1], **options)
    fitted(model, x, y, _STEPS)
    seconds = time.process_time() - start
    with torch.no_grad():
        each = min(timeit.repeat(lambda: model(tests), number=1, repeat=5)) / len(tests)
        network = quantised(model, x, bits=9, weight_bits=6)
        errors = [float((own(tests) - truth).square().mean().sqrt() / truth.std()) for own in (model, network)]
    cost = estimate(network.design())
    return [*errors, seconds, 1e9 * each, cost.luts, cost.delay_ns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    equations = drawn(parser.parse_args().data, 20)
    torch.set_num_threads(1)
    print_head("Model, medians of 20", "NRMSE", "As a circuit", "Training", "CPU, a row", "LUT4", "ns")
    for name, options in _MODELS.items():
        medians = np.median([measured(equation, options) for equation in equations], axis=0)
        print_row(name, *map(str.format, ("{:.3f}", "{:.3f}", "{:.1f} s", "{:.0f} ns", "{:,.0f}", "{:.0f}"), medians))


if __name__ == "__main__":
    main()
