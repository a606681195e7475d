"""The guide network on its own, as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sheffer.cells.kinds import Array
from sheffer.data.columns import label_codes, real_rows
from sheffer.data.reading import read_table
from sheffer.flow.ruling import rulebook_for, thresholds_of
from sheffer.flow.tables import split_for, tables_of
from sheffer.logic.rows import satisfaction
from sheffer.metrics import best_threshold
from sheffer.model.logic.guide import fit_guide
from sheffer.project import load_project


class RuleClassifier(ClassifierMixin, BaseEstimator):
    """A dense network, trained on a DataFrame's labels and on rules. It is no circuit, so a must-rule is only soft.

    The options are those of a project file, and ``logic`` holds `tnorm`, `forall`, `exists` and `p`. Rules call the
    labels by ``target``, or by the name of y. A row whose label is missing teaches through the rules alone.
    After `fit` it has ``network_``, ``satisfaction_`` on the training rows, ``thresholds_`` and, for two classes,
    the ``decision_threshold_`` that is best for ``metric`` there.
    """

    def __init__(
        self,
        rules: Any = (),
        predicates: Any = None,
        functions: Any = None,
        *,
        target: str | None = None,
        missing: Any = None,
        alpha: float = 0.2,
        lambda_: float = 3.0,
        logic: dict[str, Any] | None = None,
        metric: str = "accuracy",
        random_state: int = 0,
    ) -> None:
        self.rules, self.predicates, self.functions, self.target = rules, predicates, functions, target
        self.missing, self.alpha, self.lambda_, self.logic = missing, alpha, lambda_, logic
        self.metric, self.random_state = metric, random_state

    def fit(self, X: Any, y: Any) -> Self:
        options, labels = self.get_params(), pd.Series(np.asarray(y))
        options |= (options.pop("logic") or {}) | {"seed": options.pop("random_state"), "task": "classify"}
        options["target"] = target = self.target or str(getattr(y, "name", None) or "y")
        project = load_project(_frame(X).assign(**{target: labels.to_numpy()}), **options)
        table = tables_of(project)[0]
        data = split_for(project, table, table)[0]
        rows = data.known_rows()
        data = replace(data, train=rows)  # Nothing is chosen, so no rows are kept for that.
        self._guide = guide = fit_guide(data, rulebook_for(data, project), project.seed)
        codes = label_codes(table, target, data.target.labels or ())[0]
        self._labels = labels.to_numpy()[[np.argmax(codes == k) for k in range(len(data.target.labels or ()))]]
        self.classes_, self.network_, self.thresholds_ = np.sort(self._labels), guide.network, thresholds_of(guide.book)
        values = guide.values(rows.x, guide(rows.x))
        formulas = zip(project.rules, guide.book.formulas, strict=True)
        self.satisfaction_ = {rule.title: satisfaction(guide.book, formula, values) for rule, formula in formulas}
        if len(self.classes_) == 2:
            truth = (self._labels[rows.y] == self.classes_[1]).astype(int)
            self.decision_threshold_ = best_threshold(project.metric or "accuracy", self._chances(rows.x)[:, 1], truth)
        return self

    def _chances(self, rows: Array) -> Array:
        return self._guide(rows)[:, np.argsort(self._labels)]

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        columns = self._guide.data.features
        table = read_table(_frame(X)).with_missing({own.name: own.missing for own in columns if own.missing})
        return self._chances(real_rows(table, columns))

    def predict(self, X: Any) -> Array:
        chances = self.predict_proba(X)
        two = len(self.classes_) == 2
        return self.classes_[(chances[:, 1] >= self.decision_threshold_).astype(int) if two else chances.argmax(axis=1)]


def _frame(x: Any) -> pd.DataFrame:
    return x if isinstance(x, pd.DataFrame) else pd.DataFrame(x).add_prefix("x")
