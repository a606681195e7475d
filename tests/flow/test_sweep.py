import json
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import pytest
from distributed import Client
from support import cli, snapshot

import sheffer
from sheffer.flow.points import Outcome
from sheffer.reporting.fronts import on_front

JOB = {"formula": "x + 1", "ranges": "x=0:1", "placements": 1}


def test_a_failed_point_stops_no_other_and_a_finished_one_is_not_built_again(tmp_path, monkeypatch):
    (tmp_path / "job.yaml").write_text("formula: x*x\nranges: x=0:1\nmax_nrmse: 0.05\nmax_luts: [1, 50]\n")
    done = cli("sweep", "job.yaml", "--placements", "1", "--seed", "3", "-o", "out", cwd=tmp_path)
    assert (
        done.returncode == 1
        and "max_luts=1+max_nrmse=0.05+seed=3 failed: The budget of 1 LUT4 cannot be met" in done.stdout
    )
    table, folder = pd.read_csv(tmp_path / "out/sweep.csv"), tmp_path / "out/max_luts=50+max_nrmse=0.05+seed=3"
    report = json.loads((folder / "report.json").read_bytes())
    assert table.front.tolist() == [False, True] and table.lut4[1] == report["area"]["lut4"]
    assert table.score[1] <= 0.05 and report["simulation"]["mismatches"] == 0
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert sheffer.predict(folder, pd.DataFrame({"x": [0.5]})).y[0] == pytest.approx(0.25, abs=0.05)

    asked = []
    monkeypatch.setattr(
        "sheffer.flow.points.built", lambda task, _: asked.append(json.loads(task.job)) or Outcome(error="no")
    )
    again = sheffer.sweep(tmp_path / "job.yaml", placements=1, seed=3, out=tmp_path / "out")
    assert [job["max_luts"] for job in asked] == [1] and [point["error"] for point in again.points] == ["no", None]
    sheffer.sweep(tmp_path / "job.yaml", placements=1, seed=3, ranges="x=0:2", out=tmp_path / "out")
    assert len(asked) == 3


@pytest.fixture
def instant_points(built_classifier, monkeypatch):
    """Each point gives a finished folder at once, until the list of allowed ones runs out. Then comes Ctrl-C."""
    files, tasks, allowed = snapshot(built_classifier[1]), [], [99]

    def built(task, sources):
        if len(tasks) >= allowed[0]:
            raise KeyboardInterrupt
        tasks.append((task, sources))
        return Outcome(files)

    monkeypatch.setattr("sheffer.flow.points.built", built)
    return tasks, allowed


def test_an_interrupted_sweep_keeps_its_points_and_clocks_share_their_training(
    built_classifier, instant_points, tmp_path
):
    (tasks, allowed), frame = instant_points, pd.read_csv(built_classifier[0])
    job = {"target": "state", "seed": range(2), "clock_mhz": "100, 200,100", "workers": 1, "out": tmp_path}
    allowed[0] = 3
    with pytest.raises(KeyboardInterrupt):
        sheffer.sweep(frame, **job)
    assert pd.read_csv(tmp_path / "sweep.csv").lut4.notna().tolist() == [True, True, True, False]
    allowed[0] = 4
    assert sheffer.sweep(frame, **job).table().error.isna().all()
    assert ["design.json" in task.start for task, _ in tasks] == [False, False, True, True]
    assert list(tasks[0][1]) == ["data/model.parquet"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seed": "1,x"}, "--seed: Input should be a valid integer"),
        ({"clock_mhz": []}, "--clock-mhz needs at least one value"),
        ({"seed": range(200), "max_luts": range(1, 200)}, "39,800 points, and the limit is 10,000"),
        ({"formula": "x +", "seed": "1,2"}, "formula"),
        ({"workers": 0}, "--workers is 1 or more"),
        ({"scheduler": "nonsense://here"}, "No Dask scheduler answers at nonsense://here"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, options, words):
    with pytest.raises(sheffer.InputError, match=words):
        sheffer.sweep(**JOB | options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sweep_replaces_no_design_and_no_file_of_the_user(exported_formula, tmp_path):
    (tmp_path / "sweep.csv").write_text("mine")
    before = snapshot(tmp_path)
    for out, words in ((exported_formula, "holds a design"), (tmp_path, "not a file that sheffer wrote")):
        with pytest.raises(sheffer.InputError, match=words):
            sheffer.sweep(**JOB, out=out)
    assert snapshot(tmp_path) == before


def test_the_front_goes_by_validation_rows_and_by_fpga():
    def row(validation, score, lut4, ns, fpga="a", error=None):
        named = {"validation": validation, "score": score, "lut4": lut4, "latency_ns": ns, "fpga": fpga}
        return named | {"metric": "accuracy", "error": error}

    rows = [
        row(0.9, 0.8, 50, 5),
        row(0.85, 0.99, 60, 5),
        row(0.85, 0.8, 60, 4),
        row(0.5, 0.5, 99, 9, "b"),
        row(1, 1, 1, 1, error="x"),
    ]
    assert on_front(rows) == [True, False, True, True, False]


def test_a_cluster_with_no_shared_folder_outlives_a_killed_worker(tmp_path):
    home, far = tmp_path / "home", tmp_path / "far"
    home.mkdir(), far.mkdir()
    (home / "family.txt").write_text("likes(Ann, Bob)\nlikes(Bob, Cy)\n")
    with ExitStack() as stack:

        def started(*words, cwd=far, **more):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *words], cwd=cwd, **more))
            stack.callback(process.kill)
            return process

        quiet = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            "address.json",
        )
        started("distributed.cli.dask_scheduler", "--port", "0", *quiet)
        workers = {
            name: started("distributed.cli.dask_worker", *quiet, "--no-nanny", "--nthreads", "1", "--name", name)
            for name in "ab"
        }
        client = stack.enter_context(Client(scheduler_file=str(far / "address.json"), timeout=120))
        client.wait_for_workers(2, timeout=120)
        words = (
            "--facts",
            "family.txt",
            "--effort",
            "0.2",
            "--seed",
            "1,2",
            "--placements",
            "1",
            "--scheduler",
            client.scheduler.address,
        )
        sweep = started("sheffer", "sweep", *words, cwd=home, stdout=subprocess.PIPE, text=True)
        while sum(any(key.startswith("built") for key in keys) for keys in client.processing().values()) < 2:
            assert sweep.poll() is None
            time.sleep(0.05)
        workers["a"].kill()
        assert sweep.wait() == 0 and len(client.nthreads()) == 1
    assert pd.read_csv(home / "out/sweep.csv").latency_ns.gt(0).tolist() == [True, True]
    for seed in (1, 2):
        assert sheffer.query(home / f"out/seed={seed}", "likes(Ann, x)").x.tolist() == ["Bob"]
