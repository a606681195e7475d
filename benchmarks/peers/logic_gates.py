"""Two torchlogix runs on a classification table, through to Verilog. It runs in the peer's own environment.

python logic_gates.py ROWS.npz FOLDER

Each size keeps its best checkpoint on the validation rows, in a folder with its result.json.
"""

import copy
import json
import re
import sys
from pathlib import Path

import numpy as np
import torch
from torchlogix import Circuit
from torchlogix.layers import GroupSum, LogicDense
from torchlogix.utils import set_export_mode

BITS, THRESHOLDS, EPOCHS, FEWEST_STEPS = 7, 12, 43, 1000


def trained(bits: dict[str, torch.Tensor], y: dict[str, torch.Tensor], classes: int, votes: int) -> torch.nn.Module:
    wiring = {"connections": "learnable", "connections_kwargs": {"temperature": 0.1, "num_candidates": 16}}
    inputs, rows = bits["train"].shape[1], len(y["train"])
    width = max(2 * votes * classes, inputs // 2 + 1)  # it must have a pin for each input
    model = torch.nn.Sequential(
        LogicDense(inputs, width, **wiring),
        LogicDense(width, votes * classes),
        GroupSum(classes, tau=5 * (votes / 64) ** 0.5 / np.log2(classes) ** 0.5),
    )
    optimiser, best = torch.optim.Adam(model.parameters(), 0.03), (0.0, None)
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


def main() -> None:
    rows, folder = np.load(sys.argv[1]), Path(sys.argv[2])
    torch.manual_seed(0)
    parts = ("train", "validation", "test")
    codes = {part: np.floor((rows[f"x_{part}"] + 4) * 2**BITS / 8).clip(0, 2**BITS - 1) for part in parts}
    quantiles = np.quantile(codes["train"], (np.arange(THRESHOLDS) + 1) / (THRESHOLDS + 1), axis=0, method="lower")
    tests = [(column, int(k) + 1) for column, ks in enumerate(quantiles.T) for k in np.unique(ks) if k < 2**BITS - 1]
    bits = {part: torch.tensor(np.column_stack([c[:, j] >= k for j, k in tests])).float() for part, c in codes.items()}
    y = {part: torch.tensor(rows[f"y_{part}"]) for part in parts}
    classes = int(y["train"].max()) + 1
    fewest = -(-(len(tests) // 2 + 1) // (2 * classes))
    for votes in sorted({max(32 // classes, 6, fewest), max(128 // classes, 16, fewest)}):
        model, point = trained(bits, y, classes, votes), folder / str(votes)
        result = {part: accuracy(model, bits[part], y[part]) for part in parts[1:]}
        model[-1].tau = 1
        set_export_mode(model)
        circuit = Circuit.from_model(model, [len(tests)])
        circuit.simplify()
        (point / "src").mkdir(parents=True, exist_ok=True)
        (point / "src/circuit.v").write_text(verilog := circuit.get_verilog_code())
        (point / "src/peer.v").write_text(wrapper(verilog, tests, codes["train"].shape[1], classes, votes))
        (point / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
