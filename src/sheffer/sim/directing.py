"""Breeding rows until each fault of a graph shows at an output on one of them."""

import numpy as np

from sheffer.cells import kinds
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import CodeRanges
from sheffer.sim.faults import Faults

_MOST_ROUNDS, _PATIENCE = 60, 6
_MOST_WORK = 200_000  # cells times rounds
_VALUES_AT_ONCE, _MOST_ROWS = 1 << 24, 8192
_TRIALS, _MOST_TRIALS_EACH = 150_000, 256
_MOST_TRIED_VALUES = 400_000_000
_SUPPORT = 32
_UNSEEN = 63


class Director:
    """For each fault, the row of ``pool`` that ``shows`` it or that last ``met`` its case, or else -1.

    ``levels`` has the smallest error that has shown, as a power of two. Rounding can hide a small one.
    """

    def __init__(self, faults: Faults, code_ranges: CodeRanges, random: np.random.Generator) -> None:
        self.faults, self.random, cells = faults, random, faults.graph.cells
        self.lows, self.highs = np.array(code_ranges).T
        self.pool = np.zeros((0, len(code_ranges)), np.int64)
        self.shows, self.met, self.levels = (np.full(len(faults.places), start) for start in (-1, -1, _UNSEEN))
        self.levels[~faults.possible] = 0
        self.bits = np.array([(high - low).bit_length() for low, high in faults.ranges])
        self.support, self.reader = np.zeros((len(cells), _SUPPORT), int), np.arange(len(cells))
        self.edge = np.full((len(faults.places), 2), -1)
        """The port and code that meet a fault of a cell that compares an input."""
        for place, cell in enumerate(cells):
            if isinstance(cell, kinds.Input):
                self.support[place] = cell.port
            elif sources := [source for source in cell.sources if self.bits[source]]:
                self.support[place] = np.resize(random.permutation(np.unique(self.support[sources])), _SUPPORT)
                self.reader[sources] = place
            if isinstance(cell, kinds.Compare) and isinstance(read := cells[cell.sources[0]], kinds.Input):
                self.edge[faults.first[place] : faults.first[place + 1]] = [
                    (read.port, code) for code in faults.telling_codes(cell)
                ]

    def search(self, starts: Array) -> None:
        cells = len(self.faults.graph.cells)
        count = int(np.clip(_VALUES_AT_ONCE // (cells + len(self.lows)), 256, _MOST_ROWS))
        first = starts[self.random.permutation(len(starts))[:count]]
        self._try(first, np.full(len(first), -1))
        idle = 0
        for _ in range(min(_MOST_ROUNDS, max(_MOST_WORK // cells, 4))):
            if idle == _PATIENCE or not self.levels.any() or self.faults.work > _MOST_TRIED_VALUES:
                break
            before = self.levels.sum()
            self._try(*self._bred(count, starts))
            idle = (idle + 1) * (self.levels.sum() == before)

    def _try(self, codes: Array, aims: Array) -> None:
        """Each row is tried for the cell that it ``aims`` at, and for a sample of the other faults that it meets."""
        faults, random, values = self.faults, self.random, self.faults.graph.trace(codes)
        waiting, start, parts = np.flatnonzero(self.levels), len(self.pool), []
        each = np.clip(_TRIALS // max(len(waiting), 1), 4, _MOST_TRIALS_EACH)
        for place in np.unique(faults.places[waiting]).tolist():
            rows, found, rising = faults.met(place, values, random)
            kept = np.flatnonzero(self.levels[found])
            self.met[found[kept]] = start + rows[kept]
            cases = found[kept] - faults.first[place]
            kept = kept[(random.random(len(kept)) * np.bincount(cases)[cases] < each) | (aims[rows[kept]] == place)]
            parts.append((rows[kept], found[kept], rising[kept]))
        if not parts:
            return
        rows, found, rising = map(np.concatenate, zip(*parts, strict=True))
        most = np.minimum(self.levels[found], self.bits[faults.places[found]])
        levels = (most * random.random(len(rows)) ** 2).astype(int)
        hits = np.flatnonzero(faults.shown(values, rows, found, np.where(rising, 1, -1) << levels))
        # The last wins: the smallest error, and then the row that shows the most, so that few rows are kept.
        hits = hits[np.lexsort((rows[hits], np.bincount(rows[hits])[rows[hits]], -levels[hits]))][::-1]
        best = hits[np.unique(found[hits], return_index=True)[1]]
        self.shows[found[best]], self.levels[found[best]] = start + rows[best], levels[best]
        self.met[self.levels == 0] = -1
        used, new = np.unique(np.concatenate([[-1], self.shows, self.met]), return_inverse=True)
        self.pool = np.concatenate([self.pool, codes])[used[1:]]
        self.shows, self.met = np.split(new[1:] - 1, 2)

    def _bred(self, count: int, starts: Array) -> tuple[Array, Array]:
        """Each aims at a waiting fault. Its parent met that or a near case, or showed a fault further on."""
        faults, random, everyone = self.faults, self.random, np.arange(count)
        wanted = random.choice(np.flatnonzero(self.levels), count)
        aims = faults.places[wanted]
        near = (wanted + random.choice([-1, 1], count) * random.geometric(0.3, count)).clip(
            faults.first[aims], faults.first[aims + 1] - 1
        )
        onward = np.full(len(self.reader), -1)
        shown = random.permutation(np.flatnonzero(self.shows >= 0))
        onward[faults.places[shown]] = self.shows[shown]
        for place in reversed(np.flatnonzero(onward < 0).tolist()):
            onward[place] = onward[self.reader[place]]
        choices = np.array([self.met[wanted], self.met[near], self.shows[near], onward[self.reader[aims]]])
        parents = choices[(random.random(choices.shape) * (choices >= 0)).argmax(axis=0), everyone]
        codes, known = starts[random.integers(len(starts), size=count)], (parents >= 0) & (random.random(count) < 0.9)
        codes[known] = self.pool[parents[known]]
        changes, around = random.geometric(0.4, count), aims
        for change in range(6):
            rows = np.flatnonzero(changes > change)
            around = np.where(random.random(count) < 0.4, self.reader[self.reader[around]], around)
            ports = self.support[around[rows], random.integers(_SUPPORT, size=len(rows))]
            ports = np.where(random.random(len(rows)) < 0.15, random.integers(len(self.lows), size=len(rows)), ports)
            codes[rows, ports] = self._changed(codes[rows, ports], ports)
        rows = np.flatnonzero(self.edge[wanted, 0] >= 0)
        codes[rows, self.edge[wanted[rows], 0]] = self.edge[wanted[rows], 1]
        return codes, aims

    def _changed(self, codes: Array, ports: Array) -> Array:
        """A step of any size, or any code."""
        random, lows, highs = self.random, self.lows[ports], self.highs[ports]
        steps = ((highs - lows + 1.0) ** random.random(len(codes))).astype(np.int64) * random.choice(
            [-1, 1], len(codes)
        )
        fresh = random.integers(lows, highs, endpoint=True)
        return np.where(random.random(len(codes)) < 0.7, (codes + steps).clip(lows, highs), fresh)
