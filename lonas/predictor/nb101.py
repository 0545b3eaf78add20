"""NAS-Bench-101 (Ying et al., 2019): a small acyclic graph with an operation on each node."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations
from random import Random
from typing import Self

from lonas.errors import LonasError, unknown

OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
MAX_NODES = 7
MAX_EDGES = 9
Order = tuple[int, ...]


def edges_of(adjacency: str) -> list[tuple[int, int]]:
    return [divmod(index, math.isqrt(len(adjacency))) for index, bit in enumerate(adjacency) if bit == "1"]


@lru_cache(maxsize=2**16)
def routes(adjacency: str, first: int, last: int) -> tuple[Order, ...]:
    """The inner nodes of each path from `first` to `last`: shortest first, then by their numbers."""
    edges = edges_of(adjacency)
    found, open_routes = [], [(first,)]
    for route in open_routes:
        if route[-1] == last:
            found.append(route[1:-1])
        open_routes += [(*route, target) for source, target in edges if source == route[-1]]  # type: ignore[misc]
    return tuple(found)


def _require_acyclic(adjacency: str) -> None:
    edges = edges_of(adjacency)
    while edges:
        targets = {target for _, target in edges}
        fed = [edge for edge in edges if edge[0] in targets]
        if len(fed) == len(edges):
            raise LonasError("The cell has a cycle.")
        edges = fed


@lru_cache(maxsize=2**16)
def _canonical_orders(adjacency: str, first: int, last: int) -> tuple[str, list[Order]]:
    """Prune nodes on no path. Return the smallest topologically ordered matrix, and its orders."""
    _require_acyclic(adjacency)
    paths = routes(adjacency, first, last)
    if not paths:
        raise LonasError("The cell has no path from input to output.")
    inner, size = {node for path in paths for node in path}, math.isqrt(len(adjacency))
    edges = [edge for edge in edges_of(adjacency) if set(edge) <= {first, last, *inner}]
    if len(edges) > MAX_EDGES:
        raise LonasError(f"The cell has {len(edges)} edges, and the limit is {MAX_EDGES}.")
    by_matrix: dict[str, list[Order]] = {}
    for middle in permutations(inner):
        order = (first, *middle, last)
        if all(order.index(source) < order.index(target) for source, target in edges):
            matrix = "".join(adjacency[row * size + column] for row in order for column in order)
            by_matrix.setdefault(matrix, []).append(order)
    return min(by_matrix.items())


@dataclass(frozen=True, slots=True)
class Cell101:
    """A pruned cell in its canonical labelling. Its text is `adjacency:operation;operation;...`."""

    adjacency: str
    operations: tuple[str, ...]

    @classmethod
    def canonical(cls, adjacency: str, operations: list[str]) -> Self:
        matrix, orders = _canonical_orders(adjacency, operations.index("input"), operations.index("output"))
        return cls(matrix, min(tuple(map(operations.__getitem__, order)) for order in orders))

    @classmethod
    def parse(cls, text: str) -> Self:
        adjacency, _, listed = "".join(text.lower().split()).partition(":")
        operations = listed.split(";")
        for operation in operations:
            if operation not in OPERATIONS and operation not in ("input", "output"):
                raise unknown("operation", operation[:40], (*OPERATIONS, "input", "output"))
        if operations.count("input") != 1 or operations.count("output") != 1 or len(operations) > MAX_NODES:
            raise LonasError(f"A cell has one input, one output, and at most {MAX_NODES} nodes in all.")
        if len(adjacency) != len(operations) ** 2 or adjacency.strip("01"):
            raise LonasError(
                f"The adjacency of {len(operations)} nodes is {len(operations) ** 2} digits, each 0 or 1, "
                f"not '{adjacency[:60]}'. In a spreadsheet, keep it as text: it has leading zeros."
            )
        return cls.canonical(adjacency, operations)

    def paths(self) -> tuple[Order, ...]:
        return routes(self.adjacency, 0, len(self.operations) - 1)

    def mutated(self, rng: Random) -> "Cell101":
        """Flip about one edge and change about one operation, until the cell is valid. It may be the same."""
        pairs = list(combinations(range(MAX_NODES), 2))
        while True:
            # Unused nodes fill the cell out, so that it can grow.
            places = [
                0,
                *sorted(rng.sample(range(1, MAX_NODES - 1), len(self.operations) - 2)),
                MAX_NODES - 1,
            ]
            operations = rng.choices(OPERATIONS, k=MAX_NODES)
            for place, operation in zip(places, self.operations, strict=True):
                operations[place] = operation
            for place in range(1, MAX_NODES - 1):
                if rng.random() < 1 / (MAX_NODES - 2):
                    operations[place] = rng.choice([each for each in OPERATIONS if each != operations[place]])
            edges = {(places[source], places[target]) for source, target in edges_of(self.adjacency)}
            edges ^= {pair for pair in pairs if rng.random() < 1 / len(pairs)}
            bits = ("01"[divmod(index, MAX_NODES) in edges] for index in range(MAX_NODES**2))
            try:
                return self.canonical("".join(bits), operations)
            except LonasError:
                continue

    def __str__(self) -> str:
        return f"{self.adjacency}:{';'.join(self.operations)}"
