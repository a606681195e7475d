import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import parametrize_with_checks

import sheffer


@parametrize_with_checks([sheffer.CircuitRegressor(effort=0), sheffer.CircuitClassifier(max_luts=40)])
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    monkeypatch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 4)
    monkeypatch.setattr("sheffer.model.classifier.teacher._BOOSTING_WORK", 0)
    check(estimator)


def test_an_estimator_exports_the_circuit_that_it_predicts_with(tmp_path):
    x = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (100, 3)), columns=["idle", "volts", "ohms"])
    model = sheffer.CircuitRegressor(max_nrmse=0.03).fit(x, x.volts**2 / x.ohms)
    assert model.report_["formula"] == "volts**2/ohms"
    assert (sheffer.predict(model.export(tmp_path), x, engine="rtl").y == model.predict(x)).all()
