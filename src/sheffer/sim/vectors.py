"""The vectors that a core is checked on: test rows, corner codes, and random codes."""

import io
from collections.abc import Sequence

import numpy as np

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.kinds import Array
from sheffer.cells.names import wire_names
from sheffer.errors import CheckError

_EXHAUSTIVE_BITS = 14
_RANDOM_ROWS = 8000
_SIFTED_CODES = 2_000_000


def input_vectors(design: Design, test_codes: Array, seed: int, most: int | None = None) -> Array:
    """Rows of input codes: the test rows, then directed and random ones, of which an even share if over ``most``."""
    codes = _all_vectors(design, test_codes, seed)
    others = codes[len(test_codes) :]
    return np.concatenate([test_codes, others[:: -(-len(others) // most)]]) if most and len(others) > most else codes


def _all_vectors(design: Design, test_codes: Array, seed: int) -> Array:
    """A core with few input bits gets every code."""
    if not design.inputs:
        return np.zeros((max(len(test_codes), 1), 0), np.int64)
    lows, highs = np.array(design.code_ranges).T
    if sum(port.bits for port in design.inputs) <= _EXHAUSTIVE_BITS:
        return np.concatenate([test_codes, np.indices(highs - lows + 1).reshape(len(lows), -1).T + lows])
    random = np.random.default_rng(seed)

    def drawn(count: int, lean: float) -> Array:
        """Uniform codes for a ``lean`` of 1, and mostly end codes as it nears 0."""
        fractions = random.beta(lean, lean, (count, len(lows)))
        return np.minimum(lows + (fractions * (highs - lows + 1)).astype(np.int64), highs)

    count = min(_RANDOM_ROWS, _SIFTED_CODES // len(lows))
    corners = np.concatenate([[lows, highs], np.where(random.random((min(count, 1024), len(lows))) < 0.5, lows, highs)])
    plain = drawn(count, 1)
    spare = np.concatenate([drawn(min(_SIFTED_CODES // len(lows), 100_000) // 2, lean) for lean in (1, 0.3)])
    edges = _at_thresholds(design, np.concatenate([test_codes, plain]), random)
    return np.concatenate([test_codes, np.unique(corners, axis=0), edges, _reaching_new_entries(design, spare), plain])


def _at_thresholds(design: Design, backgrounds: Array, random: np.random.Generator) -> Array:
    """Each input on every threshold that it meets and one code either side, with the others at random."""
    cells, blocks = design.integer.cells, [backgrounds[:0]]
    compares = [(cell, cells[cell.sources[0]]) for cell in cells if isinstance(cell, kinds.Compare)]
    repeats = int(np.clip(2000 // max(len(compares), 1), 1, 16))
    for compare, source in compares:
        if isinstance(source, kinds.Input):
            block = np.repeat(backgrounds[random.integers(len(backgrounds), size=repeats)], 3, axis=0)
            codes = int(compare.threshold) + np.tile([-1, 0, 1], repeats)
            block[:, source.port] = codes.clip(*design.code_ranges[source.port])
            blocks.append(block)
    return np.concatenate(blocks)


def _reaching_new_entries(design: Design, rows: Array) -> Array:
    """Those of the rows that are among the first to read some entry of some table."""
    addresses = tuple({cell.sources[0]: None for cell in design.integer.cells if isinstance(cell, kinds.Table)})
    if not addresses:
        return rows[:0]
    read = Graph(design.integer.cells, addresses).evaluate(rows)
    # A few rows for each entry, because rounding further on can hide a wrong one from a single row.
    firsts = [part + 4 * np.unique(column[part::4], return_index=True)[1] for column in read.T for part in range(4)]
    return rows[np.unique(np.concatenate(firsts))]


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
