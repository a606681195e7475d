import json
import os
import shutil
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings
from support import cli, rule_table

import sheffer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", deadline=None, max_examples=14_000, database=None, print_blob=True)
settings.register_profile("medium", deadline=None, max_examples=1500, database=None)
settings.load_profile("quick")


def made_once(tmp_path_factory, name, make):
    """A folder that one of the test processes fills for all of them."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "made").exists():
            folder.mkdir(exist_ok=True)
            make(folder)
            (folder / "made").touch()
    return folder


@pytest.fixture(scope="session")
def built_classifier(tmp_path_factory):
    """A table, the folder that the command line built from it, and what it printed. Do not change them."""

    def build(folder):
        rule_table().to_csv(folder / "pump.csv", index=False)
        done = cli("build", "pump.csv", "--target", "state", "-o", "out", cwd=folder)
        assert done.returncode == 0, done.stderr
        (folder / "printed.json").write_text(json.dumps({"stdout": done.stdout, "stderr": done.stderr}))

    folder = made_once(tmp_path_factory, "classifier", build)
    return folder / "pump.csv", folder / "out", SimpleNamespace(**json.loads((folder / "printed.json").read_text()))


@pytest.fixture(scope="session")
def _exported_formula(tmp_path_factory):
    def export(folder):
        job = {"formula": "a*sqrt(b)/c", "ranges": "a=1:4 b=1:9 c=2:5", "max_nrmse": 0.03}
        sheffer.export(sheffer.train(**job, out=folder / "out"))

    return made_once(tmp_path_factory, "formula", export) / "out"


@pytest.fixture
def exported_formula(_exported_formula, tmp_path):
    """A folder of the test's own, with a trained and exported formula."""
    return shutil.copytree(_exported_formula, tmp_path / "out")


@pytest.fixture(autouse=True)
def few_sweeps(monkeypatch):
    """The tests' tables are easy. The command line, in its own process, still searches in full."""
    monkeypatch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 30)
    monkeypatch.setattr("sheffer.laws.finding.SECONDS", 10)


@pytest.fixture(autouse=True)
def one_placement(monkeypatch):
    monkeypatch.setattr("sheffer.synthesis.routing.PLACEMENTS", 1)
    monkeypatch.setattr("sheffer.synthesis.mapping.MAPPERS", ())


@pytest.fixture
def few_vectors(monkeypatch):
    """For tests of what surrounds a simulation. The command line still drives them all."""
    monkeypatch.setattr("sheffer.flow.exporting._FABRIC_CLOCKS", 5000)
    monkeypatch.setattr("sheffer.flow.simulating._SERIAL_CLOCKS", 1_000_000)
    monkeypatch.setattr("sheffer.sim.vectors._RANDOM_ROWS", 1000)
    monkeypatch.setitem(sheffer.flow.stages.MOST_TEST_ROWS, "formula", 1000)


@pytest.fixture
def little_refining(monkeypatch):
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_REFINEMENTS", 6)
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_RIVALS", 2)
    monkeypatch.setattr("sheffer.flow.jobs._FORMULA_TEST_ROWS", 200_000)
