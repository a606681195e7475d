import mpmath
import numpy as np
import pytest
from support import on_fabric, on_pipeline

from sheffer.cells import Port
from sheffer.fabric import Grid
from sheffer.quantise import complex_eml_cell, eml_cell, exp_cell, ln_cell


@pytest.mark.parametrize("bits", [2, 3, 5, 8, 12, 16])
def test_the_eml_cell_is_within_one_step_of_mpmath(bits):
    u = Port(name="u", bits=bits, signed=True, offset=0.0, step=8 / 2**bits)
    v = Port(name="v", bits=bits, signed=True, offset=0.0, step=16 / 2**bits)
    design = eml_cell(u, v, Port(name="y", bits=14, signed=True, offset=0.0, step=1 / 128))
    codes = np.random.default_rng(1).integers(*u.code_range, (1500, 2), endpoint=True)
    codes[:8, 1] = np.arange(-4, 4).clip(*v.code_range)
    codes = codes[codes[:, 1] != 0]
    exact = [128 * (mpmath.exp(a * u.step) - mpmath.log(abs(b * v.step))) for a, b in codes.tolist()]
    got = design.circuit.evaluate(codes)
    assert np.abs(got[:, 0] - np.array(exact, float)).max() < 1
    assert not got[:, 1].any()
    assert max(len(cell.entries) for cell in design.integer.cells if cell.kind == "table") <= 2**bits


def port(name, bits, span, signed=True):
    return Port(name=name, bits=bits, signed=signed, offset=0.0, step=span / 2**bits)


@pytest.mark.parametrize("bits", [2, 4, 8, 12, 18, 24])
@pytest.mark.parametrize("function", ["exp", "ln"])
def test_exp_and_ln_are_faithful(function, bits, monkeypatch):
    if bits > 16:  # Refining only saves area, and here each of its tries takes a long proof.
        monkeypatch.setattr("sheffer.quantise.cell._REFINING_TRIES", 0)
    x, y = (
        port("x", bits, 4, signed=function == "exp"),
        port("y", bits, 8 if function == "exp" else 32, signed=function == "ln"),
    )
    design = {"exp": exp_cell, "ln": ln_cell}[function](x, y)
    low, high = x.code_range
    codes = np.unique([*np.random.default_rng(0).integers(low, high, 3000), *range(low, min(low + 300, high)), high])
    exact = np.array([float(getattr(mpmath, function)(mpmath.mpf(code) * x.step) / y.step) for code in codes.tolist()])
    got = design.circuit.evaluate(codes[:, None])
    assert np.abs(got[:, 0] - exact.clip(*y.code_range)).max() < 1
    assert (
        got[np.isinf(exact), 1].all()
        and not got[(exact > y.code_range[0] + 1) & (exact < y.code_range[1] - 1), 1].any()
    )
    sizes = [len(cell.entries) for cell in design.integer.cells if cell.kind == "table"]
    assert max(sizes) <= 2 ** min(bits, 12)
    assert bits != 24 or "product" in {cell.kind for cell in design.integer.cells}
    assert bits > 4 or len(sizes) == 1


@pytest.mark.parametrize("back_end", ["pipeline", "fabric"])
def test_the_complex_cell_takes_the_principal_branch(back_end, monkeypatch):
    monkeypatch.setattr("sheffer.quantise.cell._REFINING_TRIES", 0)
    inputs = [port("u_re", 6, 4), port("u_im", 6, 8), port("v_re", 6, 8), port("v_im", 6, 8)]
    outputs = [port("y_re", 9, 32), port("y_im", 9, 32)]
    codes = np.random.default_rng(0).integers(-32, 32, (700, 4))
    codes[:300, 2:] = np.column_stack([-1 - np.arange(300) % 32, np.arange(300) % 3 - 1])  # on the cut, and either side
    codes[300], codes[301] = [0, 0, -8, 0], [0, 0, -8, -1]
    codes = codes[codes[:, 2:].any(axis=1)]
    if back_end == "pipeline":
        design = complex_eml_cell(inputs[:2], inputs[2:], outputs)
        got = on_pipeline(design, codes)
    else:
        design = complex_eml_cell(inputs[:2], inputs[2:], outputs, word_bits=18)
        got = on_fabric(design, Grid(2, 2, 18), codes)
    assert np.array_equal(got, design.circuit.evaluate(codes)) and not got[:, 2].any()
    rows = (codes * [each.step for each in inputs]).tolist()
    exact = np.array([complex(mpmath.exp(mpmath.mpc(*row[:2])) - mpmath.log(mpmath.mpc(*row[2:]))) for row in rows])
    assert design.real.evaluate(np.array(rows)) @ [1, 1j] == pytest.approx(exact)
    assert np.abs(got[:, :2] - np.column_stack([exact.real, exact.imag]) * 16).max() < 1
    assert exact[300] == pytest.approx(1 - np.pi * 1j) and exact[301].imag > 3
