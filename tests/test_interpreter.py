import numpy as np
import pandas as pd
import pytest
from support import by_hand, random_codes, random_design, rule_design

from sheffer import InputError
from sheffer.interpreter import Interpreter
from sheffer.prediction import predictions


def test_random_designs_in_each_width_of_integer():
    kinds = set()
    for seed in range(40):
        design = random_design(seed, cells=3 + seed, word=24 if seed % 4 == 0 else None)
        codes, interpreter = random_codes(design.inputs, 1100 if seed == 9 else 40, seed), Interpreter(design)
        found = interpreter(np.ascontiguousarray(codes.T, interpreter.kind))
        assert found.T.tolist() == [by_hand(design.integer, row) for row in codes], seed
        kinds.add(interpreter.kind)
    assert len(kinds) == 3


def test_many_rows_give_the_answers_warnings_and_errors_of_few(monkeypatch, caplog):
    design, random = rule_design(), np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.integers(-9, 300, 70_000) / 2, "b": random.integers(-300, 300, 70_000)})
    frame["C"] = random.integers(4096, size=70_000).astype(str)
    wanted, warnings = predictions(design, frame, "integer"), set(caplog.messages)
    caplog.clear()
    monkeypatch.setattr("sheffer.prediction._INTERPRETED_WORK", 0)
    monkeypatch.setattr("sheffer.prediction._evaluated", None)
    assert predictions(design, frame, "integer").equals(wanted)
    assert set(caplog.messages) == warnings and len(warnings) == 3
    for value, words in ((np.nan, "the value is missing"), (np.inf, "not a finite number")):
        frame.loc[69_000, "a"] = value
        with pytest.raises(InputError, match=f"row 69000, column 'a'.*{words}"):
            predictions(design, frame, "integer")
