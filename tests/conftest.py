import shutil

import pytest
from hypothesis import settings
from support import cli, rule_table

import sheffer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", deadline=None, max_examples=14_000, database=None, print_blob=True)
settings.register_profile("medium", deadline=None, max_examples=1500, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def built_classifier(tmp_path_factory):
    """A table, the folder that the command line built from it, and what it printed. Do not change them."""
    folder = tmp_path_factory.mktemp("classifier")
    rule_table().to_csv(folder / "pump.csv", index=False)
    done = cli("build", "pump.csv", "--target", "state", "-o", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "pump.csv", folder / "out", done


@pytest.fixture(scope="session")
def _exported_formula(tmp_path_factory):
    out = tmp_path_factory.mktemp("formula") / "out"
    return sheffer.export(
        sheffer.train(formula="a*sqrt(b)/c", ranges="a=1:4 b=1:9 c=2:5", max_nrmse=0.03, out=out)
    ).folder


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
def little_refining(monkeypatch):
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_REFINEMENTS", 6)
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_RIVALS", 2)
    monkeypatch.setattr("sheffer.flow.jobs._FORMULA_TEST_ROWS", 200_000)
