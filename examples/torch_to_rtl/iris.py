"""Train a small network on scikit-learn's bundled iris table (Fisher), and export it to the folder that is named."""

import sys

import torch
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from torch import nn

import sheffer

iris = load_iris()
split = train_test_split(iris.data.astype("float32"), iris.target, stratify=iris.target, random_state=0)
x, test_x, y, test_y = map(torch.from_numpy, split)

torch.manual_seed(0)
model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
optimiser = torch.optim.Adam(model.parameters(), 0.03, weight_decay=0.01)
for _ in range(200):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimiser.step()

names = {"inputs": iris.feature_names, "labels": iris.target_names.tolist()}
design = sheffer.export(model, x, name="iris", out=sys.argv[1], **names)

by_torch = (model.eval()(test_x).argmax(1) == test_y).float().mean()
by_circuit = (design.predict(test_x.numpy())[:, 0] == test_y.numpy()).mean()
print(f"Accuracy on held-out rows: torch {by_torch:.3f}, circuit {by_circuit:.3f}")
