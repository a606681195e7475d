"""torchlogix's sweep on a classification table, through to Verilog. Each run keeps its best validation checkpoint."""

import copy
import re
from itertools import pairwise

import numpy as np
import torch
from sweeping import Checkpoint, Sweep, chosen
from torchlogix import Circuit
from torchlogix.layers import GroupSum, LogicDense
from torchlogix.utils import set_export_mode

BITS, EPOCHS, FEWEST_STEPS = 7, 43, 1000
# Thresholds a column, votes in all, the fewest for a class, and layers.
SETTINGS = ((6, 12, 3, 2), (12, 32, 6, 2), (12, 128, 16, 2), (20, 24, 6, 3), (20, 128, 12, 3))
GAPS = (0.0025, 0.015, 0.04)


def trained(
    bits: dict[str, torch.Tensor], y: dict[str, torch.Tensor], classes: int, votes: int, layers: int
) -> torch.nn.Module:
    inputs, rows = bits["train"].shape[1], len(y["train"])
    wiring = {"temperature": 0.1, "num_candidates": min(16 if layers == 2 else 8, inputs // 2)}
    widths = [votes * classes << layer for layer in reversed(range(layers))]
    model = torch.nn.Sequential(
        LogicDense(inputs, widths[0], connections="learnable", connections_kwargs=wiring),
        *(LogicDense(*sides) for sides in pairwise(widths)),
        GroupSum(classes, tau=5 * (votes / 64) ** 0.5 / np.log2(classes) ** 0.5),
    )
    optimiser, best = torch.optim.Adam(model.parameters(), 0.03 if layers == 2 else 0.05), (0.0, None)
    for step, batch in enumerate(torch.randint(rows, (max(EPOCHS * rows // 256, FEWEST_STEPS), 256))):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(bits["train"][batch]), y["train"][batch]).backward()
        optimiser.step()
        if step % 50 == 49 and (score := accuracy(model, bits["validation"], y["validation"])) > best[0]:
            best = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best[1])
    return model


def accuracy(model: torch.nn.Module, bits: torch.Tensor, y: torch.Tensor) -> float:
    with torch.no_grad():
        return float((model.eval()(bits).argmax(1) == y).double().mean())


def at_least(column: int, threshold: int) -> str:
    """As gates, since `>=` would take a carry chain."""
    text = "1'b1"
    for bit in range(BITS):
        text = f"(model_inp[{column * BITS + bit}] {'&' if threshold >> bit & 1 else '|'} {text})"
    return text


def wrapper(circuit: str, tests: list[tuple[int, int]], columns: int, classes: int, votes: int) -> str:
    """The comparators before the peer's module, and a tournament after it."""
    slot = (int(re.search(r"\[(\d+):0\] scores_flat", circuit)[1]) + 1) // classes
    score_bits, index_bits = votes.bit_length(), (classes - 1).bit_length()
    lines = [f"module peer(input wire [{columns * BITS - 1}:0] model_inp, output wire [{index_bits - 1}:0] model_out);"]
    lines += [f"wire [{len(tests) - 1}:0] bits; wire [{slot * classes - 1}:0] scores; circuit gates(bits, scores);"]
    lines += [f"assign bits[{place}] = {at_least(*test)};" for place, test in enumerate(tests)]
    entrants = [(f"scores[{k * slot} +: {score_bits}]", f"{index_bits}'d{k}") for k in range(classes)]
    while len(entrants) > 1:
        winners = []
        for (a, i), (b, j) in zip(entrants[::2], entrants[1::2], strict=False):
            n = len(lines)
            lines += [f"wire w{n} = {a} >= {b}; wire [{score_bits - 1}:0] s{n} = w{n} ? {a} : {b};"]
            winners.append((f"s{n}", f"(w{n} ? {i} : {j})"))
        entrants = winners + entrants[2 * len(winners) :]
    return "\n".join([*lines, f"assign model_out = {entrants[0][1]};", "endmodule"])


def run(rows: dict[str, np.ndarray], thresholds: int, total: int, fewest: int, layers: int, seed: int) -> Checkpoint:
    torch.manual_seed(seed)
    parts, classes = ("train", "validation", "test"), int(rows["y_train"].max()) + 1
    codes = {part: np.floor((rows[f"x_{part}"] + 4) * 2**BITS / 8).clip(0, 2**BITS - 1) for part in parts}
    quantiles = np.quantile(codes["train"], (np.arange(thresholds) + 1) / (thresholds + 1), axis=0, method="lower")
    tests = [(column, int(k) + 1) for column, ks in enumerate(quantiles.T) for k in np.unique(ks) if k < 2**BITS - 1]
    bits = {part: torch.tensor(np.column_stack([c[:, j] >= k for j, k in tests])).float() for part, c in codes.items()}
    y = {part: torch.tensor(rows[f"y_{part}"]) for part in parts}
    # The first layer must have a pin for each input.
    votes = max(total // classes, fewest, len(tests) // (classes << layers) + 1)
    model = trained(bits, y, classes, votes, layers)
    scores = {part: accuracy(model, bits[part], y[part]) for part in parts[1:]}
    settings = f"{thresholds} thresholds, {votes} votes, {layers} layers, seed {seed}"
    return Checkpoint(votes * (layers + 1), scores["validation"], settings, (model, tests, votes, scores))


def main() -> None:
    sweep = Sweep()
    columns, classes = sweep.rows["x_train"].shape[1], int(sweep.rows["y_train"].max()) + 1
    checkpoints = [run(sweep.rows, *settings, seed) for settings, seed in sweep.runs(SETTINGS)]
    for point in chosen(checkpoints, GAPS):
        model, tests, votes, scores = point.model
        model[-1].tau = 1
        set_export_mode(model)
        circuit, source = Circuit.from_model(model, [len(tests)]), sweep.next_folder() / "src"
        circuit.simplify()
        source.mkdir(parents=True, exist_ok=True)
        (source / "circuit.v").write_text(verilog := circuit.get_verilog_code())
        (source / "peer.v").write_text(wrapper(verilog, tests, columns, classes, votes))
        sweep.record(point, scores)
    sweep.finish(checkpoints)


if __name__ == "__main__":
    main()
