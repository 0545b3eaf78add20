"""NAS-Bench-201 (Dong and Yang, 2020): four nodes, with an operation on each of the six edges."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Self

from lonas.costs.kinds import Costs
from lonas.errors import LonasError, unknown
from lonas.spaces.spec import NetworkSpec

OPERATIONS = ("skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3", "none")
KERNELS = {"nor_conv_1x1": 1, "nor_conv_3x3": 3}
# (from, to), in the order of the architecture string.
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
STAGE_CHANNELS = (16, 32, 64)
CELLS_PER_STAGE = 5
_TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_PATTERN = re.compile(re.escape(_TEMPLATE).replace(r"\{\}", r"(\w+)"))


@dataclass(frozen=True, slots=True)
class Cell201:
    operations: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _PATTERN.fullmatch("".join(text.lower().split()))
        if not match:
            form = _TEMPLATE.replace("{}", "OP")
            raise LonasError(f"Malformed NAS-Bench-201 cell '{text[:120]}': the form is {form}.")
        for operation in match.groups():
            if operation not in OPERATIONS:
                raise unknown("operation", operation, OPERATIONS)
        return cls(match.groups())

    @property
    def edges(self) -> dict[tuple[int, int], str]:
        return dict(zip(EDGES, self.operations, strict=True))

    def paths(self) -> list[tuple[tuple[int, int], ...]]:
        """The routes from input to output that cross no `none`, shortest first."""
        routes = (((0, 3),), ((0, 1), (1, 3)), ((0, 2), (2, 3)), ((0, 1), (1, 2), (2, 3)))
        edges = self.edges
        return [route for route in routes if all(edges[edge] != "none" for edge in route)]

    def neighbours(self) -> list["Cell201"]:
        return [
            Cell201((*self.operations[:index], operation, *self.operations[index + 1 :]))
            for index, current in enumerate(self.operations)
            for operation in OPERATIONS
            if operation != current
        ]

    def __str__(self) -> str:
        return _TEMPLATE.format(*self.operations)


@lru_cache(maxsize=1024)
def _network_cost(
    kernels: tuple[int, ...], channels: int, image_size: tuple[int, int], classes: int
) -> Costs:
    height, width = image_size
    # (weights, BN channels, positions) of each convolution.
    layers = [(9 * channels * STAGE_CHANNELS[0], STAGE_CHANNELS[0], height * width)]
    for stage, size in enumerate(STAGE_CHANNELS):
        if stage:
            height, width = -(-height // 2), -(-width // 2)
            reduction = ((9 * size * size // 2, size), (9 * size * size, size), (size * size // 2, 0))
            layers += [(weights, normalised, height * width) for weights, normalised in reduction]
        layers += [(kernel**2 * size * size, size, height * width) for kernel in kernels] * CELLS_PER_STAGE
    last = STAGE_CHANNELS[-1]
    params = (
        sum(weights + 2 * normalised for weights, normalised, _ in layers) + 2 * last + (last + 1) * classes
    )
    macs = sum(weights * positions for weights, _, positions in layers) + last * classes
    return {"params": params, "macs": macs}


@lru_cache(maxsize=1)
def all_cells() -> list[Cell201]:
    return [Cell201(operations) for operations in product(OPERATIONS, repeat=len(EDGES))]


def count_cost(cell: Cell201, spec: NetworkSpec) -> Costs:
    kernels = tuple(sorted(KERNELS[operation] for operation in cell.operations if operation in KERNELS))
    return _network_cost(kernels, spec.channels, spec.image_size, spec.num_classes)
