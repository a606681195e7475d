"""scikit-learn estimators, whose predictions are those of a circuit."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sheffer.cells.kinds import Array
from sheffer.data.columns import Column
from sheffer.data.dataset import dataset_of
from sheffer.flow import stages, steps
from sheffer.flow.tables import trained_on
from sheffer.options import validated
from sheffer.project import Hardware, Project, overridden
from sheffer.workspace import Workspace

_FEWEST_ROWS = 5


class _Estimator(BaseEstimator):
    """After `fit`, ``design_`` is the circuit, and ``report_`` has its formula and laws, or its rules."""

    def _fit(self, x: Array, y: Array, targets: list[Column], groups: Any) -> Self:
        options = self.get_params()
        state = options.pop("random_state")
        seed = state if isinstance(state, int) else int(check_random_state(state).randint(2**31))
        given = {key: value for key, value in options.items() if value is not None}
        self._project = validated(Project, {"data": (), "target": targets[0].name, "seed": seed, **given})
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(x.shape[1])])
        data = dataset_of(x, y, list(names), targets, None if groups is None else np.asarray(groups), seed)
        self._trained = trained_on(data, data.validation, self._project, {}, [])[0]
        self._columns = [list(names).index(port.name) for port in self._trained.design.inputs]
        self.design_, self.report_ = self._trained.design, self._trained.facts
        return self

    def _outputs(self, x: Any) -> Array:
        check_is_fitted(self)
        return self.design_.predict(validate_data(self, x, reset=False, dtype=float)[:, self._columns])

    def export(self, out: Any, **options: Any) -> steps.Result:
        """Write the folder that `simulate`, `synth` and `predict` take. No rows were kept for a score."""
        check_is_fitted(self)
        space = Workspace(Path(out))
        kept = self._project.model_dump(include={"seed", "max_luts", "max_latency_ns"})
        hardware = validated(Hardware, overridden(kept, options))
        facts = {key: value for key, value in self.report_.items() if key != "front"}
        stages.adopt(space, replace(self._trained, y=None, files={}, facts=facts), hardware)
        return steps.exported(space, hardware)


class CircuitRegressor(RegressorMixin, _Estimator):
    """`sheffer train` for one or several quantities. 15% of the rows, or of the ``groups``, choose among designs."""

    def __init__(
        self,
        max_luts: int | None = None,
        max_latency_ns: float | None = None,
        max_nrmse: float | None = None,
        effort: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.max_luts, self.max_latency_ns, self.max_nrmse = max_luts, max_latency_ns, max_nrmse
        self.effort, self.random_state = effort, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        x, y = validate_data(
            self, X, y, dtype=float, y_numeric=True, multi_output=True, ensure_min_samples=_FEWEST_ROWS
        )
        self._shape, y = y.shape[1:], np.asarray(y, float).reshape(len(y), -1)
        names = ["y"] if y.shape[1] == 1 else [f"y{k}" for k in range(y.shape[1])]
        return self._fit(x, y[:, 0] if len(names) == 1 else y, list(map(Column, names)), groups)

    def predict(self, X: Any) -> Array:
        return self._outputs(X).reshape(-1, *self._shape)


class CircuitClassifier(ClassifierMixin, _Estimator):
    """`sheffer train` for classes. 15% of the rows, or of the ``groups``, choose among designs."""

    def __init__(
        self,
        max_luts: int | None = None,
        max_latency_ns: float | None = None,
        metric: str = "accuracy",
        random_state: Any = 0,
    ) -> None:
        self.max_luts, self.max_latency_ns = max_luts, max_latency_ns
        self.metric, self.random_state = metric, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=float, ensure_min_samples=_FEWEST_ROWS)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        return self._fit(x, codes, [Column("class", tuple(map(str, self.classes_)))], groups)

    def predict(self, X: Any) -> Array:
        places = self._outputs(X)[:, 0].astype(int)
        return self.classes_[places]
