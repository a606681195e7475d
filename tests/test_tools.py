"""Tools that are missing, crash or hang."""

import os
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sheffer import ToolError
from sheffer.threads import in_parallel
from sheffer.tools import run

HANGS = ["sh", "-c", "exec 9>alive; sleep 600 & echo up >&9; echo still thinking; sleep 600"]


@contextmanager
def leaves_no_process(folder):
    """A pipe ends only when every process that holds it has gone."""
    os.mkfifo(folder / "alive")
    with open(os.open(folder / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:

        def heard():
            return select.select([pipe], [], [], 60)[0] and pipe.read()

        yield heard
        assert heard() == b""


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-tool"], r"could not be run\. Its log is \S+router.log, and says:\n.*no-such-tool.*not found"),
        (
            ["sh", "-c", "seq 50; kill -SEGV $$"],
            r"crashed \(Segmentation fault\)\. Its log is \S+router.log.*\n48\n49\n50",
        ),
        (["sh", "-c", "echo ERROR: no room; seq 50; exit 3"], r"failed\..*\nERROR: no room\n48"),
    ],
)
def test_a_failure_gives_the_name_the_log_and_the_last_lines(command, message, tmp_path):
    with pytest.raises(ToolError, match="router " + message):
        run("router", command, tmp_path)


def test_a_tool_that_hangs_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setenv("SHEFFER_TOOL_SECONDS", "1")
    with leaves_no_process(tmp_path) as heard:
        with pytest.raises(ToolError, match=r"router was stopped after 1 s.*router.log, and says:\nstill thinking"):
            run("router", HANGS, tmp_path)
        assert heard() == b"up\n"


def test_killing_sheffer_kills_its_tools(tmp_path):
    script = f"from sheffer.tools import run; run('router', {HANGS}, '.')"
    with (
        leaves_no_process(tmp_path) as heard,
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process,
    ):
        assert heard() == b"up\n"
        process.kill()


def test_one_failure_stops_the_tools_beside_it(tmp_path):
    with leaves_no_process(tmp_path) as heard, pytest.raises(ZeroDivisionError):
        in_parallel(lambda hangs: run("router", HANGS, tmp_path) if hangs else heard() and 1 / 0, [False, True], most=2)
