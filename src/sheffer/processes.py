"""Running a command so that none of its processes outlives the wait for it, even if sheffer is killed."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic

from sheffer.threads import is_stopping

# A watcher kills the command's whole process group once the pipe from sheffer closes, for whatever reason.
_GUARDED = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) & exec "$@" 3<&-'


def finished(
    command: Sequence[str], folder: Path, environment: Mapping[str, str] | None, limit_s: float
) -> tuple[int | None, str]:
    """The exit status, which is None if the command was stopped, and all that it printed."""
    end = monotonic() + limit_s
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as printed:
        words = ["/bin/sh", "-c", _GUARDED, "sh", *command]
        with subprocess.Popen(
            words, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=printed, stderr=printed, process_group=0
        ) as process:
            while process.returncode is None and monotonic() < end and not is_stopping():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(end - monotonic(), 0.02))
            status = process.returncode
        printed.seek(0)
        return status, printed.read()
