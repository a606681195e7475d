"""Telling whether a folder already holds the design that a job would train."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from sheffer.cache import fingerprint
from sheffer.files import split_sheet
from sheffer.flow.stages import FRONT, PURE_FILES, TEST_ROWS, TEST_TARGETS
from sheffer.project import Project
from sheffer.workspace import DESIGN, Workspace, digest

SOURCES = ("data", "test", "facts")
AFTER_TRAINING = ("clock_mhz", "axi", "placements", "board", "out")
_MOST_HASHED_BYTES = 1 << 31  # A larger table is refused, and that should not wait.


def frame_bytes(frame: Any) -> bytes:
    """A DataFrame as a Parquet file. Columns that Parquet cannot hold raise a ValueError or a TypeError."""
    stored = io.BytesIO()
    frame.rename(columns=str).to_parquet(stored, index=False)
    return stored.getvalue()


def job_print(project: Project, *, synthesizes: bool) -> str | None:
    """A fingerprint of all that training depends on. There is none if a source can be read only once, as a pipe can."""
    sources = [_source_print(getattr(project, key)) for key in SOURCES]
    options = project.model_dump(exclude={*SOURCES, *AFTER_TRAINING})
    is_formula = project.data is None and project.facts is None
    given = "forall" in project.model_fields_set  # Its default depends on the job.
    return None if None in sources else fingerprint(sources, options, given, synthesizes and is_formula)


def _source_print(source: Any) -> str | None:
    with suppress(OSError, ValueError, TypeError, NotImplementedError, OverflowError):
        if isinstance(source, str | Path):
            return (found := source_digest(source)) and Path(source).name + found
        return digest(frame_bytes(source)) if hasattr(source, "to_parquet") else repr(source)
    return None


def source_digest(source: str | Path) -> str | None:
    path = Path(split_sheet(source)[0])
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MOST_HASHED_BYTES:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def record(space: Workspace, job: str | None, project: Project, columns: tuple[str, ...], *, fell_back: bool) -> None:
    """A design that `build` fell back on is the job's only for the same clock and board."""
    if job:
        made = {"job": _narrowed(job, project) if fell_back else job, "design_sha256": space.design_digest()}
        space.report["made"] = made | {"columns": list(columns)}


def is_trained(space: Workspace, job: str | None, project: Project, *, may_fall_back: bool) -> bool:
    made = space.report.get("made", {})
    return (
        job is not None
        and made.get("job") in (job, *[_narrowed(job, project)] * may_fall_back)
        and space.are_intact(DESIGN, TEST_ROWS, TEST_TARGETS, FRONT, *PURE_FILES)
        and made["design_sha256"] == space.design_digest()
    )


def _narrowed(job: str, project: Project) -> str:
    return fingerprint(job, project.clock_mhz, project.placements, project.board)
