import numpy as np
import pytest
from support import formula_on_words, on_fabric

from sheffer import CheckError
from sheffer.cells import Builder, Port, kinds
from sheffer.cells.words import Word
from sheffer.fabric import Grid
from sheffer.quantise import Variable, word_design

GRID = Grid(2, 2)


def uniform(ranges, count=3000):
    return np.random.default_rng(1).uniform(*np.array(list(ranges.values())).T, (count, len(ranges)))


def in_rtl(design, rows):
    """The outputs' values and `saturated`, once the fabric is known to match the integer model."""
    codes = design.encode(np.array(rows, float))
    results = on_fabric(design, GRID, codes)
    assert np.array_equal(results, design.circuit.evaluate(codes))
    return design.decode(results), results[:, -1]


@pytest.mark.parametrize(
    ("text", "ranges", "truth"),
    [
        ("a*b/(4*pi*c*d**2)", dict.fromkeys("abcd", (1, 5)), lambda a, b, c, d: a * b / (4 * np.pi * c * d**2)),
        ("a*b - 3*a**3", {"a": (-2, 3), "b": (-1, 1)}, lambda a, b: a * b - 3 * a**3),
        ("exp(-exp(a))", {"a": (-6, 12)}, lambda a: np.exp(-np.exp(a))),
        ("sqrt(a)*b", {"a": (0, 4), "b": (1, 2)}, lambda a, b: np.sqrt(a) * b),
        ("log(1 + a**2 - a)", {"a": (-1, 2)}, lambda a: np.log(1 + a**2 - a)),
        ("1e6/a + 1e9", {"a": (-3e-6, -1e-6)}, lambda a: 1e6 / a + 1e9),
        ("a**b", {"a": (0.5, 3), "b": (-1, 2)}, lambda a, b: a**b),
        ("eml(a, b)", {"a": (-3, 2), "b": (-9, -0.5)}, lambda a, b: np.exp(a) - np.log(-b)),
    ],
)
def test_formulas_meet_their_target_on_sixteen_bits(text, ranges, truth):
    rows = uniform(ranges)
    values, saturated = in_rtl(formula_on_words(text, ranges, GRID.word), rows)
    assert np.sqrt(np.mean((values[:, 0] - truth(*rows.T)) ** 2)) < 1e-3 * truth(*rows.T).std()
    assert not saturated.any()


def test_a_target_beyond_the_word_names_a_word_that_meets_it():
    job = "a/b", {"a": (1, 5), "b": (1, 5)}
    with pytest.raises(CheckError, match=r"--word-bits (\d+)") as refusal:
        formula_on_words(*job, Word(16), max_nrmse=2e-5)
    rows = uniform(job[1])
    design = formula_on_words(*job, Word(int(str(refusal.value).split()[-1][:-1])), max_nrmse=2e-5)
    assert np.std(design.predict(rows)[:, 0] - rows[:, 0] / rows[:, 1]) < 2e-5 * np.std(rows[:, 0] / rows[:, 1])


def test_ports_that_the_user_fixed():
    ports = {
        "volts": Port(name="volts", bits=16, offset=0, step=1e-4),
        "ohms": Port(name="ohms", bits=12, mantissa_bits=8, offset=0, step=1e-4),
    }
    output = Port(name="y", bits=16, signed=True, offset=0, step=2**-9)
    ranges = {"volts": (0.5, 4), "ohms": (0.05, 700)}
    design = formula_on_words("volts*log(ohms)", ranges, GRID.word, ports, output, 2e-3)
    assert design.inputs + design.outputs == (*ports.values(), output)
    values, saturated = in_rtl(design, [[1, 0.05], [4, 700], [2.5, 3], [6, 3], [0.1, 3]])
    assert values[:, 0] == pytest.approx(np.array([1, 4, 2.5, 4, 0.5]) * np.log([0.05, 700, 3, 3, 3]), abs=0.02)
    assert saturated.tolist() == [0, 0, 0, 1, 1]


def test_a_bare_eml_cell_clamps_and_says_so():
    u, v, y = (
        Port(name=name, bits=bits, signed=True, offset=0, step=2**-8)
        for name, bits in (("u", 14), ("v", 12), ("y", 16))
    )
    builder = Builder()
    graph = builder.graph([builder.add(kinds.Eml((builder.input(0), builder.input(1))))])
    variables = [Variable(port.name, *port.value_at(np.array(port.code_range)), port) for port in (u, v)]
    design = word_design(graph, variables, uniform({v.name: (v.low, v.high) for v in variables}), [y], GRID.word)
    values, saturated = in_rtl(design, [[20, 1], [0, 0], [0, -1], [-30, 0], [2, 3]])
    assert values[:, 0] == pytest.approx([32767 / 256, 32767 / 256, 1, 32767 / 256, np.exp(2) - np.log(3)], abs=0.03)
    assert saturated.tolist() == [1, 1, 0, 1, 0]


def test_predicates_and_eml_cells_in_one_design():
    builder = Builder()
    x, z, kind = (builder.input(port) for port in range(3))
    z = builder.add(kinds.Fill((z,), 2.0))
    cell = builder.add(kinds.Eml((x, z)))
    hot = builder.gate("and", builder.compare(cell, 1.0), builder.table(kind, [0, 1, 1, 0]))
    piece = builder.select(hot, cell, builder.sum([(x, -2.0), (builder.table(kind, [0.5, 1.25, -3.0, 0.0]), 1.0)]))
    graph = builder.graph([piece, builder.add(kinds.Argmax((x, builder.const(0.3), builder.sum([(z, 0.2)]))))])
    variables = [
        Variable("x", -1, 2),
        Variable("z", 0.5, 4, gaps=True),
        Variable("kind", 0, 3, Port.category("kind", "abc", gaps=True)),
    ]
    rows = uniform({"x": (-1, 2), "z": (0.5, 4), "kind": (0, 3)})
    rows[:, 2], rows[::7, 1], rows[::11, 2] = np.floor(rows[:, 2]), np.nan, np.nan
    design = word_design(graph, variables, rows, ["y", Port.category("best", "pqr")], GRID.word)

    x, z, kind = rows[:, 0], np.nan_to_num(rows[:, 1], nan=2), rows[:, 2]
    cell, scores = np.exp(x) - np.log(z), np.array([x, 0 * x + 0.3, 0.2 * z])
    piece = np.where(
        (cell >= 1) & (kind >= 1), cell, -2 * x + np.select([kind == 0, kind == 1, kind == 2], [0.5, 1.25, -3])
    )
    clear = (abs(cell - 1) > 0.005) & (np.diff(np.sort(scores, axis=0), axis=0)[-1] > 0.001)
    values, _ = in_rtl(design, rows)
    assert values[clear] == pytest.approx(np.column_stack([piece, scores.argmax(axis=0)])[clear], abs=0.005)
