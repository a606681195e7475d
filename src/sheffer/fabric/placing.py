"""Giving each node a tile, and a tree of links to the stores that read it. Time comes later.

A tile, a link and a store each serve one word in a clock, so each has ``interval`` places to give.
"""

import heapq
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sheffer.fabric.instructions import Dataflow, Instruction, Node
from sheffer.fabric.machine import STORE_WORDS, Grid

_OVERFILL = 30.0  # in free links


class Links:
    """The registers between tiles: each tile's to the east, then each one's to the south, then each row's entry."""

    def __init__(self, grid: Grid) -> None:
        tiles, columns = grid.tiles, grid.columns
        self.entries = range(2 * tiles, 2 * tiles + grid.rows)
        self.exits = range(columns - 1, tiles, columns)
        self.flag = 2 * tiles - 1
        self.leaving = [(tile, tiles + tile) for tile in range(tiles)]
        self.feeding = [
            (tile - 1 if tile % columns else self.entries[tile // columns], tiles + (tile - columns) % tiles)
            for tile in range(tiles)
        ]
        """For each tile, the links that its stores a and b take words from."""
        following: dict[int, tuple[int, ...]] = {
            link: (entry,) for link, entry in zip(self.exits, self.entries, strict=True)
        }
        following |= {link: self.leaving[tile] for tile in range(tiles) for link in self.feeding[tile]}
        self.following = [following[link] for link in range(len(following))]


@dataclass
class Route:
    """Where a node is made and where it goes. Delays count from the clock in which it is made."""

    tile: int | None = None
    links: dict[int, tuple[int | None, int]] = field(default_factory=dict)
    """For each link, the link before it, and the delay until it takes the word."""
    stores: dict[tuple[int, int], int] = field(default_factory=dict)
    """For each tile and store, the delay until it is written. A tile's own result has none."""
    exit: int | None = None


class Placer:
    """Takes the nodes in order, and puts each where its operands get most cheaply.

    A link may be overfilled. That try fails, and the link costs more in the later ones, so that early nodes
    learn to leave it to those that need it.
    """

    def __init__(self, dataflow: Dataflow, grid: Grid, interval: int, chance: random.Random) -> None:
        self.dataflow, self.grid, self.interval, self.chance = dataflow, grid, interval, chance
        self.links = Links(grid)
        self.tolls = [0.0] * len(self.links.following)

    def attempt(self, spread: float) -> tuple[Dataflow, list[Route]] | None:
        """The nodes, with operands turned to suit their tiles, and their routes.

        A greater ``spread`` takes longer routes to leave each tile more room.
        """
        dataflow, tiles = self.dataflow, self.grid.tiles
        self.slots_used, self.writes = [0] * tiles, [[0, 0] for _ in range(tiles)]
        self.link_use = [0] * len(self.tolls)
        self.link_cost = [1 + toll + self.chance.random() / 4 for toll in self.tolls]
        self.routes, nodes, results = [Route() for _ in dataflow.nodes], [], set(dataflow.results)
        for number, (node, route) in enumerate(zip(dataflow.nodes, self.routes, strict=True)):
            if not (placed := self._place(node, route, spread) if node.run else node):
                return None
            nodes.append(placed)
            if number in results:
                route.exit = self._extend(route, [self.links.flag] if number == dataflow.flag else self.links.exits)
        for route in self.routes:
            if route.tile is None and not route.links:
                self._extend(route, self.links.entries)
        self.tolls = [0.9 * toll + (use > self.interval) for toll, use in zip(self.tolls, self.link_use, strict=True)]
        return None if max(self.link_use) > self.interval else (replace(dataflow, nodes=tuple(nodes)), self.routes)

    def _place(self, node: Node, route: Route, spread: float) -> Node | None:
        length = len(node.run)
        forms = [[(form, form.operands) for form in dict.fromkeys((one, one.swapped()))] for one in node.run]
        reach = {source: self._search(self.routes[source])[0] for source in {source for source, _, _ in node.reads()}}

        def fitted(tile: int) -> tuple[float, int, list[Instruction]]:
            total = spread * (
                length * ((self.slots_used[tile] + length) / self.interval) ** 2 + self.chance.random() / 2
            )
            writes, feeding, run = self.writes[tile].copy(), self.links.feeding[tile], []
            brought: set[tuple[int, int]] = set()
            for choices in forms:
                least = math.inf
                for form, operands in choices:
                    cost, needed = 0.0, []
                    for source, store in operands:
                        made = self.routes[source]
                        if (tile, store) not in made.stores and (source, store) not in brought:
                            needed.append((source, store))
                            cost += (
                                0.5
                                + spread * (writes[store] / STORE_WORDS) ** 4
                                + _OVERFILL * (writes[store] >= self.interval)
                            )
                            cost += 0 if made.tile == tile else reach[source][feeding[store]]
                    if cost < least:
                        least, best, new = cost, form, needed
                for _, store in new:
                    writes[store] += 1
                brought.update(new)
                total += least
                run.append(best)
            return total if max(writes) <= self.interval else math.inf, tile, run

        fits = (fitted(tile) for tile, used in enumerate(self.slots_used) if used + length <= self.interval)
        least, tile, run = min(fits, default=(math.inf, 0, []))
        if least == math.inf:
            return None
        route.tile, node = tile, Node(tuple(run))
        self.slots_used[tile] += length
        for source, store, _ in node.reads():
            made = self.routes[source]
            if (tile, store) not in made.stores:
                self.writes[tile][store] += 1
                last = None if made.tile == tile else self._extend(made, [self.links.feeding[tile][store]])
                made.stores[tile, store] = 0 if last is None else made.links[last][1] + 1
        return node

    def _search(self, route: Route, ends: Iterable[int] = ()) -> tuple[list[float], dict[int, int | None], int | None]:
        """Dijkstra's search from all that a word has reached: costs, the links before, and the first end found."""
        link_cost, following, wanted = self.link_cost, self.links.following, set(ends)
        starts = self.links.leaving[route.tile] if route.tile is not None else () if route.links else self.links.entries
        queue = [(0.0, link) for link in route.links] + [
            (link_cost[link], link) for link in starts if link not in route.links
        ]
        costs, before = [math.inf] * len(link_cost), dict.fromkeys(starts)
        for cost, link in queue:
            costs[link] = cost
        heapq.heapify(queue)
        while queue:
            cost, link = heapq.heappop(queue)
            if link in wanted:
                return costs, before, link
            for onward in following[link]:
                if (further := cost + link_cost[onward]) < costs[onward]:
                    costs[onward], before[onward] = further, link
                    heapq.heappush(queue, (further, onward))
        return costs, before, None

    def _extend(self, route: Route, ends: Iterable[int]) -> int:
        """Grow a route to the nearest of those links, and return that one."""
        _, before, end = self._search(route, ends)
        assert end is not None  # on a torus, every link reaches every other
        path: list[int] = []
        back: int | None = end
        while back is not None and back not in route.links:
            path.append(back)
            back = before[back]
        for link in reversed(path):
            earlier = before[link]
            route.links[link] = earlier, 0 if earlier is None else route.links[earlier][1] + 1
            self.link_use[link] += 1
            # A crowded link leaves few clocks in which a whole route is free.
            crowding = (self.link_use[link] / self.interval) ** 2
            self.link_cost[link] = 1 + self.tolls[link] + 6 * crowding + _OVERFILL * (crowding >= 1)
        return end
