"""Training with rules on the Pima table, and the time that proofs take.

Usage: python benchmarks/rules.py DATA_FOLDER [ablation] [few_labels] [circuit] [proofs]
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import measuring
import numpy as np
import pandas as pd
import yaml
from measuring import Targets, print_head, print_row, report_in, verdicts
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sheffer

PROJECT = Path(__file__).with_name("pima.yaml")
AXIOMS = yaml.safe_load(PROJECT.read_text())
PAPER = {"alpha": 0.5, "lambda_": 0.4}
SEED, DRAWS = 42, 4

Fit = Callable[[pd.DataFrame, pd.Series], Any]


def pima(data: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(data / "tabular/pima.csv")
    table = table.mask((table == 0) & table.columns.isin(AXIOMS["missing"]))
    return table.drop(columns="outcome"), table.outcome


def folds(y: pd.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return StratifiedKFold(5, shuffle=True, random_state=SEED).split(y, y)


def peer(model: Any) -> Fit:
    return lambda x, y: make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model).fit(
        x[y.notna()], y.dropna()
    )


def ruled(**options: Any) -> Fit:
    return lambda x, y: sheffer.RuleClassifier(**options).fit(x, y)


def proposed(x: pd.DataFrame, y: pd.Series) -> Any:
    return ruled(**yaml.safe_load(sheffer.propose(x.assign(outcome=y), target="outcome")), **PAPER)(x, y)


FIXED = {name: own["when"] for name, own in AXIOMS["predicates"].items()}
FITS = {
    "Logistic regression": peer(LogisticRegression(max_iter=500)),
    "Random forest": peer(RandomForestClassifier(100, random_state=SEED)),
    "No axioms": ruled(**PAPER),
    "Fixed thresholds": ruled(**AXIOMS | {"predicates": FIXED}, **PAPER),
    "Trainable thresholds": ruled(**AXIOMS, **PAPER),
    "Proposed rules": proposed,
    "Trainable thresholds, default weights": ruled(**AXIOMS),
}


def spread(values: Any) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def ablation(data: Path) -> Targets:
    x, y = pima(data)
    print_head("Model", "AUC", "Accuracy", "F1", "Seconds a fold")
    for name, fit in FITS.items():
        scores, start = [], time.perf_counter()
        for train, test in folds(y):
            model, truth = fit(x.iloc[train], y.iloc[train]), y.iloc[test]
            chances, answers = model.predict_proba(x.iloc[test])[:, 1], model.predict(x.iloc[test])
            scores.append((roc_auc_score(truth, chances), accuracy_score(truth, answers), f1_score(truth, answers)))
        print_row(name, *map(spread, np.transpose(scores)), f"{(time.perf_counter() - start) / 5:.1f}")
        if name.startswith("Trainable"):
            yield f"{name}: AUC of 0.84", np.mean(scores, axis=0)[0] >= 0.84


def few_labels(data: Path) -> Targets:
    """The fold's other training rows stay, without their labels."""
    x, y = pima(data)
    aucs: dict[str, list[float]] = {name: [] for name in FITS if name != "Proposed rules"}
    for draw in range(DRAWS):
        for train, test in folds(y):
            few = train_test_split(train, train_size=50, stratify=y.iloc[train], random_state=SEED + draw)[0]
            for name, own in aucs.items():
                model = FITS[name](x.iloc[train], y.iloc[train].where(np.isin(train, few)))
                own.append(roc_auc_score(y.iloc[test], model.predict_proba(x.iloc[test])[:, 1]))
    print_head("Model", "AUC with 50 labels", "Gain over no axioms")
    for name, own in aucs.items():
        print_row(name, spread(own), spread(gains := np.subtract(own, aucs["No axioms"])))
    yield "Rules help with 50 labels", gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5


def circuit(data: Path) -> Targets:
    with TemporaryDirectory() as folder:
        project, out = Path(folder, "pima.yaml"), Path(folder, "out")
        project.write_text(PROJECT.read_text() + f"data: {json.dumps(str(data.resolve() / 'tabular/pima.csv'))}\n")
        options = ("--must", "glucose >= 180 -> outcome", "--max-luts", 150, "--folds", 5, "--seed", SEED)
        run = measuring.sheffer("build", project, *options, "-o", out)
        report = report_in(out)
    scores, luts, verdict = report["folds"]["circuit"], report["area"]["lut4"], report["proofs"][0]["verdict"]
    print_head("AUC", "Accuracy", "LUT4", "ns", "Must-rule", "Seconds")
    figures = (spread(scores[name]["folds"]) for name in ("auc", "accuracy"))
    print_row(*figures, luts, f"{report['timing']['latency_ns']:.1f}", verdict, f"{run.seconds:.0f}")
    yield "Pima's circuit has at most 150 LUT4, and a proved must-rule", luts <= 150 and verdict == "proved"


def _stick_top_bit(out: Path, port: str) -> None:
    """A wrapper takes the core's name, and holds that input's highest bit low."""
    ports = json.loads((out / "rtl/ports.json").read_bytes())
    top, path = ports["top"], out / f"rtl/{ports['top']}.v"
    wires = dict.fromkeys(("clk", "rst", "valid_in"), "input") | dict.fromkeys(("valid_out", "saturated"), "output")
    wires |= {own["port"]: f"{side} [{own['bits'] - 1}:0]" for side in ("input", "output") for own in ports[f"{side}s"]}
    bits = next(own["bits"] for own in ports["inputs"] if own["port"] == port)
    links = ", ".join(f".{name}({name}{f'[{bits - 2}:0]' * (name == port)})" for name in wires)
    header = ", ".join(f"{kind} {name}" for name, kind in wires.items())
    sound = path.read_text().replace(f"module {top}(", "module sound(")
    path.write_text(f"{sound}\nmodule {top}({header});\n  sound core({links});\nendmodule\n")


def proofs(data: Path) -> Targets:
    with TemporaryDirectory() as out:
        must = "fAlpha >= 60 and fLength >= 100 -> h"
        sheffer.build(data / "tabular/magic.csv", out, target="class", must=must, max_luts=560)
        luts = report_in(Path(out))["area"]["lut4"]
        print_head(f"Property of MAGIC in {luts} LUT4", "Verdict", "Seconds")

        def timed(title: str, **asked: Any) -> tuple[str, float]:
            start = time.perf_counter()
            try:
                verdict = sheffer.prove(out, **asked).report["proofs"][-1]["verdict"]
            except sheffer.ProofError as error:
                verdict = error.proofs[-1]["verdict"]
            print_row(title, verdict, f"{(seconds := time.perf_counter() - start):.1f}")
            return verdict, seconds

        verdict, seconds = timed("The must-rule")
        yield "A must-rule on 500 LUT4 is proved in 30 s", luts >= 500 and verdict == "proved" and seconds <= 30
        timed("It, and a rule that was not built in", rule="fAlpha >= 60 and fLength >= 50 -> h")
        timed("It, and monotonicity in `fAlpha`", increasing="fAlpha")
        _stick_top_bit(Path(out), "in_falpha")
        yield "A broken circuit gives a counterexample", timed("The must-rule, with a stuck bit")[0] == "counterexample"


if __name__ == "__main__":
    parts = [part for part in (ablation, few_labels, circuit, proofs) if part.__name__ in sys.argv or len(sys.argv) < 3]
    sys.exit(verdicts(partial(part, Path(sys.argv[1])) for part in parts))
