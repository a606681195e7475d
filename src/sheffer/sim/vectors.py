"""The vectors that a core is checked on: test rows, corner codes, rows that show faults, and random codes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from sheffer.cells import Design, Graph
from sheffer.cells.kinds import Array
from sheffer.cells.names import wire_names
from sheffer.errors import CheckError
from sheffer.sim.directing import Director
from sheffer.sim.faults import Faults

_EXHAUSTIVE_BITS = 14
_RANDOM_ROWS, _RANDOM_CODES = 8000, 2_000_000


def input_vectors(
    design: Design, built: Graph, test_codes: Array, seed: int, most: int | None = None
) -> tuple[Array, dict[str, Any]]:
    """Rows of input codes, and their coverage of the faults of the graph that is ``built``.

    The test rows come first, and at ``most`` so many others. A core with few input bits gets every code.
    """
    if not design.inputs:
        return np.zeros((max(len(test_codes), 1), 0), np.int64), {"exhaustive": True}
    (lows, highs), bits = np.array(design.code_ranges).T, sum(port.bits for port in design.inputs)
    if bits <= _EXHAUSTIVE_BITS and (most is None or 1 << bits <= most):
        every = np.indices(highs - lows + 1).reshape(len(lows), -1).T + lows
        return np.concatenate([test_codes, every]), {"exhaustive": True}
    random, count = np.random.default_rng(seed), min(_RANDOM_ROWS, _RANDOM_CODES // len(lows))
    corners = np.unique(np.where(random.random((min(count, 1024), len(lows))) < 0.5, lows, highs), axis=0)
    others = np.concatenate([corners, random.integers(lows, highs, (count, len(lows)), endpoint=True)])
    faults = Faults(built, design.code_ranges)
    director = Director(faults, design.code_ranges, random)
    director.search(np.concatenate([test_codes[: len(others)], others]))
    showing = random.permutation(np.unique(director.shows[director.shows >= 0]))[: most and most * 3 // 4]
    # Unlike neighbours, so that a missing register shows.
    rest = np.concatenate([[lows, highs], director.pool[showing], random.permutation(others)])[:most]
    coverage = {"exhaustive": False, **faults.coverage(np.isin(director.shows, showing))}
    return np.concatenate([test_codes, rest]), coverage


def _header(design: Design) -> str:
    return ",".join([*wire_names("in", design.inputs), *wire_names("out", design.outputs), "saturated"])


def vectors_text(design: Design, codes: Array) -> str:
    """The contents of vectors.csv: input codes, and what the integer model gives for them."""
    rows: Sequence[Sequence[int]] = np.hstack([codes, design.circuit.evaluate(codes)]).tolist()
    return "\n".join([_header(design), *(",".join(map(str, row)) for row in rows)]) + "\n"


def checked_vectors(design: Design, text: str) -> Array:
    """The rows of vectors.csv, once they are known to say what the integer model says."""
    header, _, body = text.partition("\n")
    if not body.strip():
        raise CheckError("tb/vectors.csv holds no rows, so nothing would be checked. Run `sheffer export` again.")
    try:
        rows = np.loadtxt(io.StringIO(body), np.int64, delimiter=",", ndmin=2)
    except ValueError as error:
        raise CheckError(f"tb/vectors.csv is damaged: {str(error).split(';')[0]}") from error
    if header.strip() != _header(design) or rows.shape[1] != header.count(",") + 1:
        raise CheckError("tb/vectors.csv does not have this design's ports. Run `sheffer export` again.")
    codes, expected = np.hsplit(rows, [len(design.inputs)])
    lows, highs = np.array(design.code_ranges, np.int64).reshape(-1, 2).T
    if (outside := ((codes < lows) | (codes > highs)).any(axis=1)).any():
        raise CheckError(f"Row {outside.argmax() + 1} of tb/vectors.csv holds a code that does not fit its port.")
    modelled = design.circuit.evaluate(codes)
    if (wrong := (modelled != expected).any(axis=1)).any():
        row = int(wrong.argmax())
        raise CheckError(
            f"Mismatch at row {row + 1} of tb/vectors.csv: it expects {expected[row].tolist()}, and the integer "
            f"model gives {modelled[row].tolist()}."
        )
    return rows
