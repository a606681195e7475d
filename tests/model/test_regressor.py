from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from support import in_verilator, random_codes

import sheffer
from sheffer.model.regressor.fitting import random_net


def measurements(law, noise=0.0, rows=500):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(1, 5, (rows, 3)), columns=["flow rate", "I", "spare"])
    y = law(frame["flow rate"], frame["I"])
    return frame.assign(y=y + noise * y.std() * generator.normal(size=rows))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    frame = measurements(lambda a, b: 3 * a**2 / b - 4 * np.log(a + b), noise=0.02)
    return frame, sheffer.train(frame, target="y", out=tmp_path_factory.mktemp("regressor"))


def test_a_noisy_law_is_fitted_and_its_formula_is_the_float_model(fitted):
    frame, result = fitted
    assert result.report["score"]["metric"] == "nrmse" and result.report["score"]["fixed"] < 0.035
    formula = sympy.sympify(result.report["formula"])
    symbols = sorted(formula.free_symbols, key=str)
    by_sympy = sympy.lambdify(symbols, formula, "numpy")(*(frame[symbol.name].to_numpy() for symbol in symbols))
    assert sheffer.predict(result, frame, engine="float").y.to_numpy() == pytest.approx(by_sympy, rel=1e-9, abs=1e-9)


def test_torch_integer_and_rtl_agree_bit_for_bit(fitted):
    frame, result = fitted
    rows = pd.concat([frame, frame * 3, -frame])
    by_torch = result.module(torch.tensor(rows[list(result.columns)].to_numpy()))
    assert (by_torch.detach().numpy() == sheffer.predict(result, rows).y.to_numpy()).all()
    codes = random_codes(result.design.inputs, 5000)
    assert (in_verilator(result.design, codes) == result.design.circuit.evaluate(codes)).all()


def test_training_through_the_tables_repairs_a_spoilt_weight(fitted):
    frame, result = fitted
    network, x, y = (
        deepcopy(result.module),
        torch.tensor(frame[list(result.columns)].to_numpy()),
        torch.tensor(frame.y.to_numpy()),
    )
    bias = network.layers[-1].affine.bias
    bias.data += 0.3
    optimiser, losses = torch.optim.Adam([bias], 0.03), []
    for _ in range(10):
        optimiser.zero_grad()
        loss = (network(x) - y).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
    assert (network(x).detach().numpy() == network.design().predict(x.numpy())[:, 0]).all()


def test_an_exact_monomial_comes_back_without_the_spare_column(tmp_path):
    result = sheffer.train(measurements(lambda a, b: a**2 / np.sqrt(b)), target="y", out=tmp_path)
    assert result.report["score"]["float"] < 1e-5 and result.report["score"]["fixed"] < 1.5e-3
    assert [port.name for port in result.design.inputs] == ["flow rate", "I"]
    assert "**2.0" in result.report["formula"] and "**-0.5" in result.report["formula"]


def test_categories_gaps_and_a_budget(tmp_path):
    frame = measurements(lambda a, b: 2 * a - b).assign(grade=np.resize(["low", "high", "mid"], 500))
    frame["y"] += frame.grade.map({"low": 0, "mid": 2, "high": 7})
    frame.loc[::50, "flow rate"] = np.nan
    result = sheffer.build(frame, target="y", max_luts=60, out=tmp_path)
    assert result.report["score"]["r2"] > 0.97 and result.report["area"]["lut4"] <= 60
    rows = pd.DataFrame({"flow rate": [2, np.nan], "I": [3, 3], "spare": 2, "grade": ["high", "low"]})
    assert sheffer.predict(result, rows, engine="rtl").y.tolist() == pytest.approx([8, 3], abs=0.6)


def test_an_error_target_below_the_noise_fails(tmp_path):
    with pytest.raises(sheffer.CheckError, match=r"error target of 0\.01 was not met"):
        sheffer.train(measurements(lambda a, b: a + b, noise=0.3, rows=100), target="y", max_nrmse=0.01, out=tmp_path)


def test_bends_of_single_columns_cost_few_luts(tmp_path):
    frame = measurements(lambda a, b: np.sin(3 * a) + np.abs(b - 3), noise=0.05, rows=800)
    report = sheffer.train(frame, target="y", max_luts=200, out=tmp_path).report
    assert report["score"]["r2"] > 0.99 and report["estimate"]["lut4"] <= 200


def test_the_jacobian_matches_finite_differences():
    generator = np.random.default_rng(0)
    leaves = generator.normal(size=(3, 20))
    net = random_net(
        ((1, 1), (1, 1), (1, 0)), leaves, np.ones((5, 3), bool), np.exp(leaves[0] * leaves[1] / 9), generator
    )
    jacobian, before = net.jacobian(*net.trace(leaves)), net.predict(leaves)
    for row, place in zip(jacobian, zip(*np.nonzero(net.mask), strict=True), strict=True):
        net.weights[place] += 1e-7
        assert (net.predict(leaves) - before) / 1e-7 == pytest.approx(row, rel=1e-3, abs=1e-5)
        net.weights[place] -= 1e-7
