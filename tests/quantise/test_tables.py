import mpmath
import numpy as np
import pytest

from sheffer.cells import Port
from sheffer.quantise import eml_cell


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
