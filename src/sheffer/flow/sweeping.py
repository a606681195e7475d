"""The sweep: a build for every combination of some options, and the front of what they measure."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any

import pandas as pd
from pydantic_core import to_json

from sheffer.cache import fingerprint
from sheffer.errors import InputError
from sheffer.files import limited_bytes, split_sheet
from sheffer.flow import points, reuse
from sheffer.flow.points import Files, Outcome, Task
from sheffer.options import flag, validated
from sheffer.progress import log, working
from sheffer.project import Project, given_options
from sheffer.reporting.fronts import figures_of, on_front, sweep_plot
from sheffer.threads import in_parallel, is_stopping
from sheffer.workspace import DESIGN, REPORT, Workspace, digest

AXES = (
    *("max_luts", "max_nrmse", "max_abs_error", "max_rel_error", "word_bits", "tiles"),
    *("clock_mhz", "seed", "part", "board"),
)
TABLE, PLOT = "sweep.csv", "sweep.png"
_MOST_POINTS, _MOST_MB = 10_000, 2000


@dataclass(frozen=True)
class Sweep:
    """Each point has its name, which is that of its folder, its options, and its figures or its ``error``."""

    folder: Path
    points: list[dict[str, Any]] = field(repr=False)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.points).convert_dtypes()

    def _repr_html_(self) -> str:
        return str(self.table().to_html(index=False))


@dataclass(frozen=True)
class _Point:
    name: str
    settings: dict[str, Any]
    job: bytes
    training: str
    """The same for points that differ only in what comes after training."""


def sweep(
    source: Any = None,
    out: str | Path | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    force: bool | None = False,
    **options: Any,
) -> Sweep:
    """`build` for each combination of the options in ``AXES``, each of which may be a list.

    It runs in ``workers`` local processes, or on the Dask cluster at ``scheduler``. Each point is stored as it ends,
    and is not built again. One that fails has an ``error``, and stops no other.
    """
    if workers is not None and (scheduler or workers < 1):
        raise InputError("--workers is 1 or more, and is for a sweep with no --scheduler.")
    given = given_options(source, out=out, **options)
    folder = Path(given.pop("out", "out"))
    projects = _combinations(given)
    sources, travelling = _sources(projects[0][1])
    planned = [_point(settings, project, given | travelling) for settings, project in projects]
    if len({point.name for point in planned}) < len(planned):
        raise InputError("Two boards' files have the same name. Rename one.")
    store = _Store(folder, planned, fingerprint({name: digest(content) for name, content in sources.items()}))
    waiting = [point for point in planned if force or not store.has(point)]
    log.info(f"sweep: {len(planned)} point(s), of which {len(planned) - len(waiting)} are done")

    def run(wave: Sequence[_Point], start: Callable[[_Point], Files]) -> None:
        if not scheduler:
            in_parallel(
                lambda own: store.keep(own, points.built(Task(own.job, start(own)), sources)), wave, most=workers
            )
        elif wave:
            for place, outcome in points.on_cluster(scheduler, [Task(own.job, start(own)) for own in wave], sources):
                store.keep(wave[place], outcome)

    try:
        # One point trains, and those that differ from it only in their clock start from its folder.
        leaders = {point.training: point for point in reversed(waiting)}
        leaders |= {} if force else {point.training: point for point in planned if store.has(point)}
        run([point for point in waiting if leaders[point.training] is point], lambda _: {})
        run(
            [own for own in waiting if leaders[own.training] is not own], lambda own: store.files(leaders[own.training])
        )
    finally:
        result = store.summarise()
    return result


def _listed(value: Any) -> list[Any]:
    """A list, or texts with commas."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    parts = [part.strip() for own in values for part in (own.split(",") if isinstance(own, str) else ())]
    return [*filter(None, parts), *(own for own in values if not isinstance(own, str))]


def _combinations(given: dict[str, Any]) -> list[tuple[dict[str, Any], Project]]:
    """Each one's options that vary, and its whole job."""
    axes = {name: _listed(given[name]) for name in AXES if name in given}
    if empty := [name for name, values in axes.items() if not values]:
        raise InputError(f"{flag(empty[0])} needs at least one value.")
    if (count := math.prod(map(len, axes.values()))) > _MOST_POINTS:
        raise InputError(f"That is {count:,} points, and the limit is {_MOST_POINTS:,}.")
    found = {}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        project = validated(Project, given | chosen)
        settings = {name: getattr(project, name) for name in axes}
        settings |= {"board": Path(str(chosen["board"])).stem} if "board" in axes else {}
        found[repr([settings, project.board])] = settings, project
    return list(found.values())


def _sources(project: Project) -> tuple[dict[str, bytes], dict[str, str]]:
    """The job's files by where they go beside a point, and the options that name them there."""
    files, options = {}, {}
    for key in reuse.SOURCES:
        if isinstance(source := getattr(project, key), str | Path):
            path, sheet = split_sheet(source)
            files[name := f"{key}/{Path(path).name}"] = limited_bytes(path, _MOST_MB)
            options[key] = name + (f"#{sheet}" if sheet else "")
        elif isinstance(source, pd.DataFrame):
            options[key] = f"{key}/model.parquet"
            try:
                files[options[key]] = reuse.frame_bytes(source)
            except (ValueError, TypeError, NotImplementedError) as error:
                raise InputError(f"The DataFrame cannot be sent as Parquet ({error}). Save it as CSV.") from error
        elif source is not None and key != "facts":
            raise InputError(f"A table is the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    return files, options


def _point(settings: dict[str, Any], project: Project, given: dict[str, Any]) -> _Point:
    options = given | {name: getattr(project, name) for name in settings}
    job = to_json(options, fallback=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    words = (f"{name}={str(value).removesuffix('.0')}" for name, value in settings.items())
    name = re.sub(r"[^\w=.+-]", "_", "+".join(words), flags=re.ASCII) or "point"
    return _Point(name, settings, job, repr({key: own for key, own in settings.items() if key != "clock_mhz"}))


class _Store:
    """The sweep's folder. A point is done once its own folder is whole, so there is no other record to lose."""

    def __init__(self, folder: Path, planned: list[_Point], sources: str) -> None:
        self._folder, self._planned, self._sources = folder, planned, sources
        self._errors, self._refused, self._lock = dict[str, str](), set[str](), Lock()
        if Workspace(folder).has(DESIGN):
            raise InputError(f"{folder} holds a design. Give the sweep a folder of its own, with -o.")
        Workspace(folder).claim([REPORT, TABLE, PLOT])
        for point in planned:
            Workspace(folder / point.name).claim([REPORT, DESIGN])

    def _mark(self, point: _Point) -> str:
        return fingerprint(self._sources, sorted(json.loads(point.job).items()))

    def has(self, point: _Point) -> bool:
        space = Workspace(self._folder / point.name)
        marked = space.report.get("sweep", {})
        return marked == {"job": self._mark(point), "made": _made(space.report)} and space.are_intact("")

    def files(self, point: _Point) -> Files:
        space = Workspace(self._folder / point.name)
        return {name: space.read(name) for name in (REPORT, *space.names(""))} if self.has(point) else {}

    def keep(self, point: _Point, outcome: Outcome) -> None:
        if outcome.error and is_stopping():
            return
        with self._lock:
            error = outcome.error or self._write(point, dict(outcome.files))
            self._errors |= {point.name: error} if error else {}
            self._refused |= {point.name} if outcome.is_bad_input else set()
        log.info(f"sweep: {point.name} {'failed' if error else 'is done'}")

    def _write(self, point: _Point, files: dict[str, bytes]) -> str | None:
        space, report = Workspace(self._folder / point.name), json.loads(files.pop(REPORT))
        del report["files"]
        space.discard("")
        space.report = report | {"sweep": {"job": self._mark(point), "made": _made(report)}}
        for name, content in files.items():
            space.write(name, content)
        try:
            space.commit()
        except InputError as error:
            return str(error)
        return None

    def summarise(self) -> Sweep:
        from sheffer.prediction import csv_text

        if len(self._refused) == len(self._planned):
            raise InputError(self._errors[self._planned[0].name])
        working("sweep: writing the table and the plot")
        rows = []
        for point in self._planned:
            error = self._errors.get(point.name) or (None if self.has(point) else "It has not been built yet.")
            figures = {} if error else figures_of(Workspace(self._folder / point.name).report)
            rows.append({"point": point.name, **point.settings, **figures, "error": error})
        for row, is_on in zip(rows, on_front(rows), strict=True):
            row |= {"front": is_on, "error": row.pop("error")}
        result, space = Sweep(self._folder, rows), Workspace(self._folder)
        if self._errors or any(not row["error"] for row in rows):
            space.report = {"points": rows}
            space.write(TABLE, csv_text(result.table().astype(object).fillna("").astype(str)))
            space.write(PLOT, sweep_plot(rows))
            space.commit()
        return result


def _made(report: Mapping[str, Any]) -> str:
    """This changes if a later command changes the point."""
    return digest(json.dumps([report.get(key) for key in ("design_sha256", "settings", "area", "timing")]))
