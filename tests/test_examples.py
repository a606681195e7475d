"""The scripts in examples/, as a user runs them. Two of them run from installed copies of the package."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

from sheffer.tools import icarus_environment

ROOT = Path(__file__).parents[1]


def shell(script, folder, programs=Path(sys.executable).parent):
    environment = {key: own for key, own in icarus_environment().items() if key != "PYTHONPATH"}
    environment |= {"PATH": f"{programs}{os.pathsep}{environment['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def example(name, folder, *programs):
    return shell(f'"{ROOT}/examples/{name}/run.sh"', folder, *programs)


def installed(way, folder):
    """The programs of a new environment outside the checkout. It borrows this one's libraries, but not its sheffer."""
    source, environment = folder / "source", folder / "new env"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    shell("git init -q && git add . && git -c user.name=t -c user.email=t@t.invalid commit -qm all", source)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (libraries,) = environment.glob("lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip, package = "python -m pip --quiet {} --no-index --no-deps --no-build-isolation", f"git+file://{source}"
    if way == "wheel":
        shell(f"{pip.format('wheel')} ./source", folder)
        package = "./*.whl"
    shell(f"{pip.format('install')} --ignore-installed --no-compile {package}", folder, environment / "bin")

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*") if path.is_file()}

    assert files(libraries / "sheffer") == files(source / "src/sheffer") > {Path("py.typed")}
    shutil.rmtree(source)
    assert str(libraries) in shell("python -c 'import sheffer; print(sheffer.__file__)'", folder, environment / "bin")
    return environment / "bin"


def test_a_table_becomes_a_bitstream_and_the_tutorial_goes_on_from_it(tmp_path):
    example("table_to_bitstream", tmp_path)
    assert b"\x7e\xaa\x99\x7e" in (tmp_path / "out/cancer/bitstream/cancer.bin").read_bytes()[:400]
    answers, table = (pd.read_csv(tmp_path / name).diagnosis for name in ("out/answers.csv", "cancer.csv"))
    assert (answers == table).mean() > 0.9 and "on the iCEBreaker" in (tmp_path / "out/cancer/report.html").read_text()

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    assert "Row 1: diagnosis = malignant" in shell("".join(blocks), tmp_path)
    assert (tmp_path / "project.yaml").is_file() and (tmp_path / "out/cancer/waves.vcd").is_file()


def test_a_formula_goes_into_a_verilog_project_from_the_wheel(tmp_path):
    assert "505 samples, all within 0." in example("formula_in_verilog", tmp_path, installed("wheel", tmp_path))
    assert "Bit for bit" in (tmp_path / "out/celsius/report.html").read_text()


def test_a_running_fabric_takes_a_new_model_from_a_git_install(tmp_path):
    printed = example("fabric_reload", tmp_path, installed("git", tmp_path))
    answers = [pd.read_csv(io.StringIO(own)).y.tolist() for own in re.findall(r"(?m)^y\n.*\n.*\n", printed)]
    assert answers == [pytest.approx([6, 4.5], abs=0.02), pytest.approx([2 / 3, 2], abs=0.02)]


def test_a_torch_model_becomes_verilog(tmp_path):
    assert float(re.search(r"circuit ([\d.]+)", example("torch_to_rtl", tmp_path))[1]) > 0.85
    assert json.loads((tmp_path / "out/iris/report.json").read_text())["simulation"]["vectors"] > 112


def test_rules_become_a_proof(tmp_path):
    assert "diagnosis\nmalignant\n" in example("rules_to_proof", tmp_path)
    proofs = json.loads((tmp_path / "out/guarded/report.json").read_text())["proofs"]
    assert [own["verdict"] for own in proofs] == ["proved", "counterexample"]
    assert "1 of 2 properties proved" in (tmp_path / "out/guarded/report.html").read_text()
