import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_iris
from support import on_pipeline
from torch import nn
from torch.nn import functional

import sheffer
from sheffer.cells import kinds
from sheffer.model import (
    LogicCore,
    MaximalPredicateLayer,
    MinimalPredicateLayer,
    PredicateNeuron,
    fine_tune,
    harden,
    quantised,
)


class Wrapped(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(modules)

    def forward(self, x):
        return self.function(x, **self.parts)


def in_place(x, first, second):
    hidden = first(x)
    seen = hidden[:, :2]
    hidden += 1
    hidden *= x[:, :1]
    functional.relu(hidden, inplace=True)
    return second(hidden) + seen.sum(1, keepdim=True)


def running_total(x):
    total = torch.zeros(len(x), 2)
    for half in x.chunk(2, 1):
        total += half
    return torch.flatten(input=torch.stack(tensors=[total, -total], dim=1), start_dim=1)


def mlp(activation):
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), activation, nn.Dropout(), nn.Linear(5, 2))


MODELS = {
    **{
        str(each): lambda each=each: mlp(each)
        for each in (nn.ReLU(), nn.ELU(0.7), nn.GELU(), nn.GELU("tanh"), nn.Sigmoid(), nn.Tanh())
    },
    "norm first": lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Tanh(), nn.BatchNorm1d(4), nn.Linear(4, 1, bias=False)),
    "soft core": lambda: Wrapped(lambda x, core: x * (core(x) + 0.5), core=LogicCore(4, 3, 4)),
    "hard core": lambda: LogicCore(4, 5, 2, layer="minimal", hard_forward=True),
    "hard gates": lambda: nn.Sequential(nn.Sigmoid(), MaximalPredicateLayer(4, hard_forward=True)),
    "one neuron": lambda: Wrapped(
        lambda x, gate: gate(x[:, :2].sigmoid(), 1 - x[:, 2:].sigmoid()), gate=PredicateNeuron()
    ),
    "joins": lambda: Wrapped(
        lambda x, layer: (torch.cat([x, layer(x), torch.ones_like(x[:, :1])], 1).mean(1), -x.prod(-1) / 3 - x[:, 0]),
        layer=nn.Linear(4, 2),
    ),
    "axes": lambda: Wrapped(
        lambda x, layer: layer(x.view(x.size(0), 2, 2)).transpose(1, 2).flatten(1), layer=nn.Linear(2, 3)
    ),
    "in place": lambda: Wrapped(in_place, first=nn.Linear(4, 3), second=nn.Linear(3, 1)),
    "running total, and keywords": lambda: Wrapped(running_total),
}


def made(name):
    torch.manual_seed(1)
    model, rows = MODELS[name](), torch.randn(400, 4) * torch.tensor([1, 2, 0.5, 1]) + torch.tensor([0, 1, -2, 0])
    for module in model.modules():
        if isinstance(module, PredicateNeuron):
            module.theta.data.uniform_()
        if isinstance(module, nn.BatchNorm1d):
            module.momentum = 1.0
            module.weight.data.normal_()
    model(rows)
    return model.eval(), rows


def outputs(model, rows):
    found = model(rows)
    return torch.column_stack(found if isinstance(found, tuple) else [found]).detach().double().numpy()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_its_real_graph_and_its_quantised_form_is_its_circuit(name):
    model, rows = made(name)
    wanted, design = outputs(model, rows), sheffer.export(model, rows, max_error=0.003)
    assert design.real.evaluate(rows.double().numpy()) == pytest.approx(wanted, abs=3e-5)
    assert (
        np.sqrt(np.mean((design.predict(rows.double().numpy()) - wanted) ** 2, axis=0))
        <= 0.003 * wanted.std(axis=0, ddof=1)
    ).all()
    assert not design.circuit.evaluate(design.encode(rows.numpy()))[:, -1].any()
    wild = torch.cat([rows, 5 * torch.randn(400, 4)]).double()
    for bits in (3, 6, 11):
        network = quantised(model, rows, bits=bits)
        assert (network(wild).detach().numpy() == network.design().predict(wild.numpy())).all()


def test_the_verilog_of_fuzzy_gates_is_the_module():
    model, rows = made("hard core")
    network = quantised(model, rows, bits=5)
    design = sheffer.export(network)
    codes = on_pipeline(design, design.encode(rows.numpy()))
    assert (design.decode(codes) == network(rows).detach().numpy()).all()


def test_gates_on_bits_are_gates_and_exact():
    layer = MaximalPredicateLayer(3, hard_forward=True)
    layer.theta.data = torch.tensor([0.1, 0.4, 0.9])
    model = Wrapped(
        lambda x, layer, last: last(1 - layer(x)), layer=layer, last=MinimalPredicateLayer(3, hard_forward=True)
    )
    a, b, c = bits = np.indices((2, 2, 2)).reshape(3, -1)
    design = sheffer.export(model, bits.T, inputs=["a", "b", "c"], outputs=["u", "v"])
    assert design.predict(bits.T).T.tolist() == [((1 - (a & b)) | (1 - (a | c))).tolist(), (1 - (b ^ c)).tolist()]
    assert {port.bits for port in design.inputs + design.outputs} == {1}
    assert not any(isinstance(cell, kinds.Mul | kinds.Clamp) for cell in design.integer.cells)


def test_fine_tuning_wins_back_what_few_bits_lose_and_the_folder_predicts(tmp_path):
    torch.manual_seed(0)
    iris = load_iris(as_frame=True)
    x, y = torch.tensor(iris.data.to_numpy(), dtype=torch.float32), torch.tensor(iris.target)
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    before = [weights.clone() for weights in model.parameters()]
    network = quantised(model, iris.data, bits=3, weight_bits=2, labels=iris.target_names)
    rough = functional.cross_entropy(network(x), y).item()
    assert fine_tune(network, x, y, steps=150, rate=0.02) < 0.7 * rough
    assert model.training and all(map(torch.equal, before, model.parameters()))
    sheffer.export(network, out=tmp_path, name="iris")
    answers = sheffer.predict(tmp_path, iris.data)["class"]
    assert (answers == iris.target_names[network(torch.tensor(iris.data.to_numpy())).argmax(1)]).all()
    assert (answers == iris.target_names[y]).mean() > 0.9
    report = sheffer.report(sheffer.simulate(tmp_path)).report
    assert report["simulation"]["mismatches"] == 0 and "score" not in report


@pytest.mark.parametrize("on_bits", [False, True])
def test_hardening_a_quantised_network_changes_its_circuit_with_it(on_bits):
    model, rows = made("soft core")
    if on_bits:
        model, rows = Wrapped(lambda x, layer: layer(x.float()), layer=MaximalPredicateLayer(4)), rows > rows.mean(0)
    network = quantised(model, rows, bits=6)
    soft = network(rows)
    harden(network)
    assert not torch.equal(network(rows), soft)
    assert (network(rows).detach().numpy() == network.design().predict(rows.double().numpy())).all()


def test_a_fixed_port_and_a_row_beyond_the_calibration():
    rows = pd.DataFrame({"volts": np.linspace(1, 2, 50)})
    model = Wrapped(lambda x: x * x)
    design = sheffer.export(model, rows, bits=8, ports={"volts": {"bits": 12, "step": 0.003}})
    assert (design.inputs[0].bits, design.inputs[0].step) == (12, 0.003)
    codes = design.circuit.evaluate(design.encode(np.array([[1.5], [12.0]])))
    assert design.decode(codes)[0, 0] == pytest.approx(2.25, abs=0.03) and codes[:, -1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Linear(4, 3), nn.Sequential(nn.ReLU(), nn.Softplus())), r"`softplus`, in 1\.1 \(Softplus\)"),
        (Wrapped(lambda x: x.sin()), r"`sin`, in the model \(Wrapped\), at line \d+ of test_importing.py"),
        (Wrapped(lambda x: x - x.mean(0)), "across the rows"),
        (Wrapped(lambda x: x.flip(0)), "across the rows"),
        (Wrapped(lambda x: x if x[0, 0] > 0 else -x), "`gt`"),
        (Wrapped(lambda x: x / x[:, :1]), "a division"),
        (Wrapped(lambda x: x.to(torch.int64)), "`to`"),
        (Wrapped(lambda x: functional.dropout(x, training=True)), "dropout"),
        (Wrapped(lambda x: torch.dropout(x, 0.5, True)), "dropout"),
        (Wrapped(lambda x: x.type_as(torch.tensor([1]))), "`type_as`"),
        (Wrapped(lambda x: x.view(8, 4)), r"traced on two rows, in the model \(Wrapped\), at line \d+"),
        (Wrapped(lambda x: x - x[5]), "traced on two rows"),
        (Wrapped(lambda x: x[:, 7]), r"does not run on rows of shape \(4,\)"),
        (nn.BatchNorm1d(4, track_running_stats=False), "no running statistics"),
        (nn.Linear(3, 1), r"does not run on rows of shape \(4,\)"),
        ([1, 2], "a folder or a torch module"),
    ],
)
def test_what_cannot_be_exported_is_named_with_its_place(model, message):
    with pytest.raises(sheffer.InputError, match=message):
        sheffer.export(model, torch.rand(8, 4) + 1)


def test_bad_options_are_named():
    model, rows = nn.Linear(2, 1), torch.rand(9, 2)
    for options, message in [
        ({"bits": 40}, "`bits`"),
        ({"inputs": ["a"]}, "2 different name"),
        ({"labels": ["a", "b"]}, "1 different name"),
        ({"bitz": 3}, "bitz"),
    ]:
        with pytest.raises(sheffer.InputError, match=message):
            sheffer.export(model, rows, **options)
    with pytest.raises(sheffer.InputError, match="missing or infinite value, in row 1"):
        sheffer.export(model, [[1, 2], [np.nan, 1]])
    with pytest.raises(sheffer.CheckError, match="cannot be met: at 3 bits"):
        sheffer.export(model, rows, bits=3, max_error=1e-4)
