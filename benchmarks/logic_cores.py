"""A Logic Core inside a CNN, an LSTM and a Transformer, each beside its plain twin, at a size for two cores.

python benchmarks/logic_cores.py DATA_FOLDER [--seeds N] [PART ...]

The parts are cnn, lstm and transformer. DATA_FOLDER holds mnist.npz. The text is Python's own reference topics.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from logic_tasks import drawn_from, fit
from measuring import print_head, print_row
from torch import Tensor, nn
from torch.nn import functional

from sheffer.model import LogicCore, MinimalPredicateLayer

CONTEXT, WIDTH = 32, 48


class Cnn(nn.Module):
    """The core scales the logits by a half more than its output."""

    def __init__(self, logic: bool) -> None:
        super().__init__()
        stages = [part for a, b in ((1, 8), (8, 16)) for part in (nn.Conv2d(a, b, 3), nn.MaxPool2d(2), nn.ReLU())]
        self.features = nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *stages, nn.Flatten())
        self.classifier = nn.Sequential(nn.Linear(400, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 10))
        self.core = nn.Sequential(LogicCore(400, 10, 10), nn.Sigmoid()) if logic else None

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(x)
        return self.classifier(features) * (self.core(features) + 0.5 if self.core else 1)


class Lstm(nn.Module):
    """It reads the permuted pixels 28 at a time. Gates on its state scale that state."""

    def __init__(self, logic: bool) -> None:
        super().__init__()
        self.order = torch.randperm(784, generator=torch.Generator().manual_seed(0))
        self.lstm, self.last = nn.LSTM(28, WIDTH, batch_first=True), nn.Linear(WIDTH, 10)
        self.core = nn.Sequential(MinimalPredicateLayer(WIDTH), nn.Linear(WIDTH // 2, WIDTH)) if logic else None

    def forward(self, x: Tensor) -> Tensor:
        state = self.lstm(x[:, self.order].view(-1, 28, 28))[0][:, -1]
        return self.last(state * self.core((state + 1) / 2) if self.core else state)


class Transformer(nn.Module):
    """One block, on bytes. The core scales the output of its feed-forward part."""

    def __init__(self, logic: bool) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(128, WIDTH), nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH))
        self.norms, self.last = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2)), nn.Linear(WIDTH, 128)
        self.core, self.after = (
            (LogicCore(WIDTH, WIDTH, WIDTH, layer="minimal"), nn.Linear(WIDTH, WIDTH)) if logic else (None, None)
        )

    def forward(self, text: Tensor) -> Tensor:
        x, later = self.tokens(text) + self.places, torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1)
        x = self.norms[0](x + self.attention(x, x, x, attn_mask=later, need_weights=False)[0])
        fed = self.feed(x)
        return self.last(self.norms[1](x + (self.after(fed * self.core(fed)) if self.core else fed))).transpose(1, 2)


def pictures(data: Path) -> list[Tensor]:
    arrays = np.load(data / "mnist.npz")
    parts = [(arrays[f"x_{part}"].reshape(-1, 784), arrays[f"y_{part}"]) for part in ("train", "test")]
    return [tensor for x, y in parts for tensor in (torch.tensor(x) / 255, torch.tensor(y).long())]


def text(_: Path) -> list[Tensor]:
    """Every tenth topic is held out. Some topics quote others, so the held-out loss flatters both twins alike."""
    parts, pages = [], sorted(set(topics.values()))
    for held_out in (False, True):
        joined = " ".join(" ".join(page.split()) for k, page in enumerate(pages) if (k % 10 == 0) == held_out)
        runs = torch.tensor(list(joined.encode("ascii", "ignore"))).unfold(0, CONTEXT + 1, CONTEXT if held_out else 1)
        parts += [runs[:, :-1], runs[:, 1:]]
    return parts


def compare(
    title: str, make: Callable[[bool], nn.Module], rows: list[Tensor], steps: int, batch: int, seeds: int
) -> None:
    x, y, test_x, test_y = rows
    for logic in (False, True):
        results = []
        for seed in range(seeds):
            torch.manual_seed(seed)
            model = fit(make(logic), drawn_from(x, y, batch), functional.cross_entropy, steps, 0.01).eval()
            with torch.no_grad():
                logits = torch.cat([model(part) for part in test_x.split(500)])
            results.append([functional.cross_entropy(logits, test_y), (logits.argmax(1) == test_y).float().mean()])
        (loss, accuracy), (loss_spread, spread) = np.mean(results, axis=0), np.std(results, axis=0, ddof=1)
        print_row(
            *(title, "Logic Core" if logic else "plain", f"{sum(map(torch.numel, model.parameters())):,}"),
            *(f"{steps:,} × {batch}", f"{loss:.3f} ± {loss_spread:.3f}", f"{accuracy:.1%} ± {100 * spread:.1f}"),
        )


def main() -> None:
    parts = {
        "cnn": (Cnn, pictures, 1000, 64),
        "lstm": (Lstm, pictures, 1500, 64),
        "transformer": (Transformer, text, 1000, 16),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    print_head("Network", "Twin", "Parameters", "Steps × batch", "Test loss", "Test accuracy")
    for name in arguments.parts:
        make, rows, steps, batch = parts[name]
        compare(name, make, rows(arguments.data), steps, batch, arguments.seeds)


if __name__ == "__main__":
    main()
