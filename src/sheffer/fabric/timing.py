"""Modulo scheduling: the clock at which each node is made, and the words that it takes in the stores.

A word crosses its whole route without a stop, and then waits in a store. So only a node's phase in the period can
clash with another's, and its time is the first with that phase after its operands have come.
"""

import random
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sheffer.fabric.instructions import Dataflow
from sheffer.fabric.machine import RESULT_DELAY, STORE_WORDS, Grid
from sheffer.fabric.placing import Links, Route

Store = tuple[int, int]
_STEPS_PER_NODE = 10


class Write(NamedTuple):
    clock: int
    word: int
    node: int | None


@dataclass(frozen=True)
class Schedule:
    """A dataflow on a grid. Times are for a row whose first beat comes at clock 0."""

    dataflow: Dataflow
    grid: Grid
    interval: int
    routes: Sequence[Route]
    times: Sequence[int]

    def arrival(self, result: int) -> int:
        """The clock in which a result is on the fabric's ports. `saturated` passes one more register."""
        route = self.routes[result]
        assert route.exit is not None
        return self.times[result] + route.links[route.exit][1] + 1 + (result == self.dataflow.flag)


def schedule(
    dataflow: Dataflow, routes: Sequence[Route], grid: Grid, interval: int, chance: random.Random
) -> Schedule | None:
    times = [0] * len(routes)
    plan = Schedule(dataflow, grid, interval, routes, times)
    reads = [list(node.reads()) for node in dataflow.nodes]

    def ready(node: int) -> int:
        tile = routes[node].tile
        if tile is None:
            return 0
        waits = (times[source] + routes[source].stores[tile, store] - clock for source, store, clock in reads[node])
        return max(waits, default=len(dataflow.nodes[node].run)) + RESULT_DELAY

    def results_ready() -> int:
        return max(ready(result) + plan.arrival(result) - times[result] for result in dataflow.results)

    needs = [_needs(len(node.run), route, grid) for node, route in zip(dataflow.nodes, routes, strict=True)]
    owners = np.full((3 * grid.tiles + len(Links(grid).following), interval), -1)
    evictions, phases = np.zeros(len(routes) + 1), np.arange(interval)
    results = set(dataflow.results)
    queue = deque(sorted(range(len(routes)), key=results.__contains__))
    # Each node takes the first free phase. If there is none it turns others out, and those that were turned
    # out before cost more, so that the search does not go round in circles.
    for _ in range(_STEPS_PER_NODE * len(routes)):
        if not queue:
            break
        node = queue.popleft()
        resources, delays = needs[node]
        start = results_ready() - plan.arrival(node) + times[node] if node in results else ready(node)
        rivals = owners[resources[:, None], (start + delays[:, None] + phases) % interval]
        prices = ((rivals >= 0) * (1 + evictions[rivals])).sum(axis=0)
        wait = (
            int(prices.argmin())
            if prices.min() == 0
            else chance.choice(np.flatnonzero(prices == prices.min()).tolist())
        )
        for rival in sorted(set(rivals[:, wait].tolist()) - {-1}):
            owners[needs[rival][0], (times[rival] + needs[rival][1]) % interval] = -1
            evictions[rival] += 1
            queue.append(rival)
        times[node] = start + wait
        owners[resources, (times[node] + delays) % interval] = node
    if queue:
        return None
    for node in range(len(routes)):
        times[node] = (earliest := ready(node)) + (times[node] - earliest) % interval
    _gather_results(plan, times)
    return plan


def _needs(length: int, route: Route, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The tile, stores and links that a node uses, and the delay of each use."""
    uses = [(route.tile, -RESULT_DELAY - earlier) for earlier in range(length)]
    uses += [((1 + store) * grid.tiles + tile, delay) for (tile, store), delay in route.stores.items()]
    uses += [(3 * grid.tiles + link, delay) for link, (_, delay) in route.links.items()]
    resources, delays = np.array(uses).T
    return resources, delays


def _gather_results(plan: Schedule, times: list[int]) -> None:
    """Hold results back by whole periods, until they all leave within one."""
    arrivals, interval = {result: plan.arrival(result) for result in plan.dataflow.results}, plan.interval
    latest = max(arrivals.values())

    def span(first: int) -> int:
        return max((arrival - first) % interval for arrival in arrivals.values())

    first = min(range(latest - interval + 1, latest + interval), key=lambda first: (first + 3 * span(first), -first))
    for result, arrival in arrivals.items():
        times[result] += first + (arrival - first) % interval - arrival


def allocate(plan: Schedule) -> dict[Store, list[Write]] | None:
    """For each store that is read, a write in every phase. None if a store overflows."""
    last_reads: dict[Store, dict[int, int]] = defaultdict(dict)
    for node, route, time in zip(plan.dataflow.nodes, plan.routes, plan.times, strict=True):
        for source, side, clock in node.reads():
            assert route.tile is not None
            known = last_reads[route.tile, side]
            known[source] = max(known.get(source, 0), time - RESULT_DELAY + clock + 1)
    writes = {}
    for store, ends in last_reads.items():
        waits = {node: (plan.times[node] + plan.routes[node].stores[store], end) for node, end in ends.items()}
        writes[store] = _words_for(waits, plan.interval)
    return writes if all(writes.values()) else None


def _words_for(waits: dict[int, tuple[int, int]], interval: int) -> list[Write]:
    """Words for nodes that wait in one store between those clocks, or nothing if it is too small.

    Addresses move on by one in each period, so the store's words and phases form one circle, of which a waiting
    word takes an arc. A phase that has nothing to write still needs a free word to write to.
    """
    waiting = {start % interval: node for node, (start, _) in waits.items()}
    idle, circle = sorted(set(range(interval)) - set(waiting)), STORE_WORDS * interval
    taken, writes = np.zeros(circle + interval, bool), []
    origin = position = min(waiting)
    while waiting:
        while position % interval not in waiting:
            position += 1
        start, end = waits[node := waiting.pop(position % interval)]
        writes.append(Write(start, (start - position) // interval, node))
        taken[position : position + end - start + 1] = True
        position += end - start + 1
    taken[:interval] |= taken[circle:]
    free = ~taken[:circle].reshape(STORE_WORDS, interval)
    if position > origin + circle or not free[:, idle].any(axis=0).all():
        return []
    return writes + [Write(phase, -int(free[:, phase].argmax()), None) for phase in idle]
