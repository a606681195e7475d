import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import builder_for, plain_port, random_design

import sheffer
from sheffer import CheckError, InputError
from sheffer.cells import Graph, kinds
from sheffer.formula.compiler import FormulaCompiler
from sheffer.formula.syntax import parse
from sheffer.quantise import Goal, Tolerance
from sheffer.quantise.bounds import Prover, exhausted
from sheffer.quantise.bounds.blocks import CODE, forms_of

pytestmark = pytest.mark.usefixtures("little_refining")

TARGETS = [
    ("sin(x)", {"x": (0, 60)}, np.sin, 1e-5, 0),
    ("tanh(x)", {"x": (-8, 8)}, np.tanh, 6e-8, 0),
    ("x**3 - 2*x", {"x": (-2, 2)}, lambda x: x**3 - 2 * x, 0.5, 0),
    ("exp(x)", {"x": (-4, 4)}, np.exp, 0, 1e-4),
    ("1/x", {"x": (0.01, 100)}, lambda x: 1 / x, 0, 1e-3),
    ("sqrt(x)", {"x": (0, 1)}, np.sqrt, 1e-3, 0),
    ("1 - cos(x)", {"x": (1e-3, 0.1)}, lambda x: 2 * np.sin(x / 2) ** 2, 0, 1e-3),
    ("sin(x)/x", {"x": (-10, 10)}, lambda x: np.sinc(x / np.pi), 1e-3, 0),
    ("x - y", {"x": (1000, 1001), "y": (1000, 1001)}, np.subtract, 1e-6, 1e-3),
    ("x*y/z**2", dict.fromkeys("xyz", (1, 3)), lambda x, y, z: x * y / z**2, 0, 1e-2),
    ("x*y - z", {"x": (-1, 1), "y": (-2, 3), "z": (0, 1)}, lambda x, y, z: x * y - z, 1e-3, 1e-3),
    ("max(x, y) + abs(x)", {"x": (-1, 1), "y": (-2, 3)}, lambda x, y: np.maximum(x, y) + abs(x), 1e-3, 0),
    ("x < y ? x*x : x*y", {"x": (0, 1), "y": (0, 1)}, lambda x, y: x * np.minimum(x, y), 1e-2, 0),
    ("sqrt(x) if x >= 0 else 0", {"x": (-1, 1)}, lambda x: np.sqrt(np.maximum(x, 0)), 1e-2, 0),
    (
        "x < -0.2 ? -1 : x <= 0.3 ? x*x : 2",
        {"x": (-1, 1)},
        lambda x: np.select([x < -0.2, x <= 0.3], [-1, x * x], 2),
        1e-3,
        0,
    ),
]


def hard_rows(design, ranges):
    """Random rows, rows on the edges between codes, corners, and round numbers such as thresholds."""
    random, (low, high) = np.random.default_rng(2), np.array(list(ranges.values()), float).T
    rows = low + (high - low) * random.beta(0.3, 0.3, (50_000, len(low)))
    steps = np.array([port.step for port in design.inputs])
    centres = np.column_stack(
        [port.value_at(column) for port, column in zip(design.inputs, design.encode(rows).T, strict=True)]
    )
    edges = centres + random.choice([-0.4999, 0.4999], rows.shape) * steps
    rows = np.vstack([rows, edges, rows.round(1), list(itertools.product(*ranges.values()))]).clip(low, high)
    return rows, centres[((centres >= low) & (centres <= high)).all(axis=1)]


def check_bounds(result, ranges, function, absolute, relative):
    design, (error,) = result.design, result.report["error"]
    rows, centres = hard_rows(design, ranges)
    errors, on_codes = (np.abs(design.predict(x)[:, 0] - function(*x.T)) for x in (rows, centres))
    assert (errors <= error["bound"]["share_of_target"] * (absolute + relative * np.abs(function(*rows.T)))).all()
    assert error["bound"]["share_of_target"] <= 1
    assert errors.max() <= error["bound"]["abs_error"] <= 8 * error["worst"]["abs_error"]
    assert on_codes.max() <= error["bound_on_codes"]["abs_error"] + 1e-12 <= error["bound"]["abs_error"] + 1e-12
    worst = np.array([list(error["worst"]["at"].values())])
    assert abs(design.predict(worst) - function(*worst.T)).item() == pytest.approx(
        error["worst"]["abs_error"], rel=1e-4
    )
    assert not design.circuit.evaluate(design.encode(rows))[:, -1].any()


@pytest.mark.parametrize(("text", "ranges", "function", "absolute", "relative"), TARGETS, ids=[t[0] for t in TARGETS])
def test_a_target_holds_for_all_real_inputs(text, ranges, function, absolute, relative, tmp_path):
    result = sheffer.train(formula=text, ranges=ranges, max_abs_error=absolute, max_rel_error=relative, out=tmp_path)
    check_bounds(result, ranges, function, absolute, relative)


def test_bounds_with_fixed_ports_and_after_a_move_to_the_fabric(tmp_path):
    ranges, job = {"x": (0.5, 4), "z": (0.05, 700)}, {"formula": "x*log(z) + cos(x)", "max_abs_error": 0.05}
    ports = {"x": {"bits": 12, "step": 0.001}, "z": {"bits": 13, "mantissa_bits": 9, "step": 5e-5}}
    ports["y"] = {"bits": 14, "signed": True, "step": 1 / 128}
    trained = sheffer.train(**job, ranges=ranges, ports=ports, out=tmp_path)
    for result in (trained, sheffer.export(tmp_path, tiles="2x2")):
        check_bounds(result, ranges, lambda x, z: x * np.log(z) + np.cos(x), 0.05, 0)
    assert result.report["error"] != trained.report["error"]
    assert sheffer.export(tmp_path, backend="pipeline").report["error"] == trained.report["error"]


def test_a_move_to_the_fabric_that_loses_the_target_fails(tmp_path):
    sheffer.train(
        formula="1/x", ranges="x=1:30", ports={"x": {"bits": 16, "step": 5e-4}}, max_rel_error=4e-4, out=tmp_path
    )
    with pytest.raises(CheckError, match=r"cannot be proved for y.*--word-bits"):
        sheffer.export(tmp_path, tiles="1x1")


def test_the_report_says_how_it_bounded_and_what_it_measured(tmp_path):
    few = sheffer.train(formula="exp(x)", ranges="x=0:5", max_nrmse=0.01, out=tmp_path)
    x = np.random.default_rng(9).uniform(0, 5, (300_000, 1))
    relative, (error,) = np.abs(few.design.predict(x) / np.exp(x) - 1), few.report["error"]
    assert [error["median_rel_error"], error["p99_rel_error"]] == pytest.approx(
        np.quantile(relative, [0.5, 0.99]), rel=0.05
    )
    assert error["bound"]["method"] == "exhaustion" and few.report["score"]["rows"] == 200_000
    assert error["bound"]["abs_error"] == pytest.approx(error["worst"]["abs_error"], rel=0.02)
    many = sheffer.train(formula="x + y + z", ranges="x=0:1 y=0:1 z=0:1", max_abs_error=1e-3, out=tmp_path)
    assert many.report["error"][0]["bound"]["method"] == "interval arithmetic"


@pytest.mark.parametrize(
    ("job", "fault", "message"),
    [
        (
            {"formula": "x - y", "ranges": "x=1:2 y=1:2", "max_rel_error": 0.01},
            CheckError,
            "reaches zero.*--max-abs-error",
        ),
        ({"formula": "x**2", "ranges": "x=-1:2", "max_rel_error": 0.01}, CheckError, "reaches zero"),
        ({"formula": "x < y ? 1 : x*y", "ranges": "x=0:1 y=0:1", "max_abs_error": 0.1}, CheckError, "jumps"),
        ({"formula": "1 - cos(x)", "ranges": "x=-1e-7:1e-7"}, CheckError, "terms cancel"),
        ({"formula": "x", "ranges": "x=0:1", "max_abs_error": 0}, InputError, "no error at all"),
        ({"formula": "x", "ranges": "x=0:1", "max_abs_error": -1}, InputError, "--max-abs-error"),
        ({"formula": "x", "ranges": "x=0:1", "dsp": True, "tiles": "1x1"}, InputError, "for the pipeline"),
        ({"data": "a.csv", "target": "y", "max_rel_error": 0.1}, InputError, "--max-rel-error is for a formula"),
    ],
)
def test_a_target_that_cannot_hold_fails_and_says_why(job, fault, message, tmp_path):
    with pytest.raises(fault, match=message):
        sheffer.train(**job, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_wrong_table_entry_breaks_each_kind_of_bound():
    tolerance = Tolerance(1e-4)
    compiler = FormulaCompiler(parse("atan(x)"), {"x": (0, 3)}, {}, Goal(None, tolerance), np.random.default_rng(0))
    circuit = compiler.for_pipeline()[0].circuit

    def spoilt(graph):
        """The table with the widest range is the main one, whichever form the search chose."""
        cells = list(graph.cells)
        table = max((cell for cell in cells if isinstance(cell, kinds.Table)), key=lambda cell: np.ptp(cell.entries))
        cells[cells.index(table)] = replace(table, entries=(*table.entries[:3], table.entries[4], *table.entries[4:]))
        return replace(graph, cells=tuple(cells))

    assert (
        exhausted(circuit, [tolerance], 22).item() <= 1
        and Prover(circuit.box, tolerance).bound(circuit, 30).item() < 1.5
    )
    circuit.design = replace(circuit.design, integer=spoilt(circuit.design.integer))
    circuit.stages = {part: replace(stage, graph=spoilt(stage.graph)) for part, stage in circuit.stages.items()}
    assert 10 < exhausted(circuit, [tolerance], 22).item() <= Prover(circuit.box, tolerance).bound(circuit, 30).item()


@pytest.mark.parametrize("seed", range(25))
def test_affine_forms_hold_every_code_of_their_blocks(seed):
    design = random_design(seed, 14)
    builder, (code,) = builder_for([plain_port("x", 13)])

    def rule(_, cell):
        port = design.inputs[cell.port] if isinstance(cell, kinds.Input) else None
        return port and builder.sum([(builder.slice(code, 13 - port.bits), 1)], port.code_range[0])

    graph, size = builder.graph(builder.copy(design.integer, rule)), 1 << 2 + seed % 6
    codes = np.arange(1 << 13).reshape(-1, size)
    for output, values in zip(graph.outputs, graph.evaluate(codes.reshape(-1, 1)).T, strict=True):
        form, values = (
            forms_of(Graph.pruned(graph.cells, [output]), codes[:, 0], codes[:, -1]),
            values.reshape(codes.shape).T,
        )
        along = form.radii.get(CODE, 0)
        assert ((form.low <= values) & (values <= form.high)).all()
        assert (
            np.abs(values - form.centre - np.linspace(-1, 1, size)[:, None] * along)
            <= form.radius - np.abs(along) + 1e-6
        ).all()


def test_a_bound_on_the_widest_words_holds_to_its_last_digits(tmp_path):
    result = sheffer.train(formula="asinh(x)", ranges="x=-0.1:4", tiles="1x1", word_bits=24, out=tmp_path)
    rows = np.array([[0.625019761959987]])
    assert abs(result.design.predict(rows) - np.arcsinh(rows)) <= result.report["error"][0]["bound"]["abs_error"] < 4e-6
