from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from support import in_verilator, random_codes

import sheffer
from sheffer.cells import Port
from sheffer.data.columns import Column
from sheffer.data.dataset import Rows
from sheffer.model.front import Wishes
from sheffer.model.regressor.fitting import stepped_net
from sheffer.model.regressor.hybrids import hybrids
from sheffer.model.regressor.leaves import plain_leaves
from sheffer.quantise import Variable


def measurements(law, noise=0.0, rows=500):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(1, 5, (rows, 3)), columns=["flow rate", "I", "spare"])
    y = law(frame["flow rate"], frame["I"])
    return frame.assign(y=y + noise * y.std() * generator.normal(size=rows))


@pytest.fixture(scope="module", autouse=True)
def few_models():
    """The time goes on a circuit for each shape at each precision, and these tables are easy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sheffer.model.regressor.shapes._STEPS", ((0, 0), (4, 0), (0, 2)))
        patch.setattr("sheffer.model.regressor.training._SHARES", (0.012,))
        patch.setattr("sheffer.model.regressor.training._BUDGET_SHARES", (0.03, 0.5))
        yield


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    frame = measurements(lambda a, b: 3 * a**2 / b - 4 * np.log(a + b), noise=0.02)
    return frame, sheffer.train(frame, target="y", effort=0.09, out=tmp_path_factory.mktemp("regressor"))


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
    network.changes.data[-1] += 0.3
    network.changes.register_hook(lambda slopes: slopes * (torch.arange(len(slopes)) == len(slopes) - 1))
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.03), []
    for _ in range(10):
        optimiser.zero_grad()
        loss = (network(x) - y).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
    assert (network(x).detach().numpy() == network.design().predict(x.numpy())[:, 0]).all()


def test_an_exact_monomial_comes_back_without_the_spare_column(tmp_path):
    result = sheffer.train(measurements(lambda a, b: a**2 / np.sqrt(b)), target="y", effort=0.1, out=tmp_path)
    assert result.report["score"]["float"] < 1e-5 and result.report["score"]["fixed"] < 1.5e-3
    assert [port.name for port in result.design.inputs] == ["flow rate", "I"]
    (law,) = result.report["laws"]
    assert law["formula"] == result.report["formula"] == "Symbol('flow rate')**2/sqrt(Symbol('I'))"
    assert law["latex"] == r"\frac{\text{flow rate}^{2}}{\sqrt{I}}" and law["fit"] == "exact"
    assert "an exact fit" in (sheffer.report(result).folder / "report.md").read_text()


def test_several_targets_with_signs_pieces_and_outliers(tmp_path):
    frame = measurements(lambda a, b: (a - 3) * (b - 3), rows=700)
    frame["flow rate"], frame["I"] = frame["flow rate"] - 3, frame["I"] - 3
    frame["z"] = np.where(frame.spare >= 2, frame["I"] ** 2, 3 * frame["flow rate"])
    test, train = frame[:100], frame[100:].copy()
    train.loc[::40, "y"] += 50
    result = sheffer.train(train, test=test, target=["y", "z"], max_nrmse=0.02, effort=0.2, out=tmp_path)
    assert result.report["models"] == ["law", "pieces"] and result.report["estimate"]["lut4"] < 400
    assert [(law["fit"], law["outliers"]) for law in result.report["laws"]] == [("exact", 15), ("exact", 0)]
    assert sheffer.predict(sheffer.export(result), test, engine="rtl").to_numpy() == pytest.approx(
        test[["y", "z"]].to_numpy(), abs=0.15
    )


def test_a_hybrid_reads_labels_and_gaps_and_is_its_circuit():
    random = np.random.default_rng(0)
    x = np.column_stack([random.uniform(10, 20, 400), random.integers(3, size=400)])
    y = np.abs(x[:, :1] - 15) + 4 * (x[:, 1:] == 2) + 100
    x[::20, 0] = np.nan
    features = Column("a", gaps=True), Column("grade", ("p", "q", "r"))
    variables = [Variable("a", 10, 20, gaps=True), Variable("grade", 0, 3, Port.category("grade", "pqr"))]
    model = next(hybrids(plain_leaves(features, x), variables, ["y"], Rows(x, y), Rows(x, y), Wishes(effort=0.2)))
    design = model.design()
    for answers in (design.real.evaluate(x), design.predict(x)):
        assert np.median(np.abs(answers - y)) < 0.3
    soft = model.network(torch.tensor(model.codes(x))).detach().numpy() * y.std() + y.mean()
    assert design.decode(in_verilator(design, design.encode(x))) == pytest.approx(soft, abs=1e-9)


def test_a_latency_budget_is_met_or_refused(tmp_path):
    frame = measurements(lambda a, b: a * b, rows=200)
    report = sheffer.build(frame, target="y", max_latency_ns=8, effort=0.09, out=tmp_path).report
    assert report["timing"]["latency_ns"] <= 8 and report["score"]["r2"] > 0.8
    with pytest.raises(sheffer.CheckError, match=r"budget of 0\.1 ns cannot be met"):
        sheffer.train(frame, target="y", max_latency_ns=0.1, effort=0, out=tmp_path)


def test_categories_gaps_and_a_budget(tmp_path):
    frame = measurements(lambda a, b: 2 * a - b).assign(grade=np.resize(["low", "high", "mid"], 500))
    frame["y"] += frame.grade.map({"low": 0, "mid": 2, "high": 7})
    frame.loc[::50, "flow rate"] = np.nan
    result = sheffer.build(frame, target="y", max_luts=60, effort=0.09, out=tmp_path)
    assert result.report["score"]["r2"] > 0.97 and result.report["area"]["lut4"] <= 60
    rows = pd.DataFrame({"flow rate": [2, np.nan], "I": [3, 3], "spare": 2, "grade": ["high", "low"]})
    assert sheffer.predict(result, rows, engine="rtl").y.tolist() == pytest.approx([8, 3], abs=0.6)


def test_an_error_target_below_the_noise_fails(tmp_path):
    with pytest.raises(sheffer.CheckError, match=r"error target of 0\.01 was not met"):
        sheffer.train(
            measurements(lambda a, b: a + b, noise=0.3, rows=100), target="y", max_nrmse=0.01, effort=0, out=tmp_path
        )


def test_bends_of_single_columns_cost_few_luts(tmp_path):
    frame = measurements(lambda a, b: np.sin(3 * a) + np.abs(b - 3), noise=0.05, rows=800)
    report = sheffer.train(frame, target="y", max_luts=200, effort=0.09, out=tmp_path).report
    assert report["score"]["r2"] > 0.99 and report["estimate"]["lut4"] <= 200


def test_the_jacobian_matches_finite_differences():
    generator = np.random.default_rng(0)
    leaves = generator.normal(size=(3, 20))
    net = stepped_net("exp", leaves, generator.normal(size=(2, 3)), [0.3, 0.6], np.exp(leaves[0] * leaves[1] / 9))
    jacobian, before = net.jacobian(*net.trace(leaves)), net.trace(leaves)[0][-1]
    for row, place in zip(jacobian, zip(*np.nonzero(net.mask), strict=True), strict=True):
        net.weights[place] += 1e-7
        assert (net.trace(leaves)[0][-1] - before) / 1e-7 == pytest.approx(row, rel=1e-3, abs=1e-5)
        net.weights[place] -= 1e-7
