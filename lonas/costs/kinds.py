"""What a network costs. A cost declared here is a limit, a --pareto-cost, a --fitness and a column."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lonas.boards.arena import arena_bytes, least_arena_bytes
from lonas.boards.flash import flash_bytes
from lonas.boards.instructions import instructions
from lonas.boards.targets import targets_of
from lonas.quantities.units import format_count, format_size, parse_count, parse_size

if TYPE_CHECKING:
    from lonas.spaces.base import Space

Costs = Mapping[str, int]
BOARD_TIME = "microseconds"
# The bytes of a class's name, where there is no data to tell.
USUAL_LABEL = 12


@dataclass(frozen=True)
class Cost:
    name: str
    """Its JSON key. Its limit is the setting max_NAME."""
    noun: str
    """What follows a number of it."""
    meaning: str
    measure: "Callable[[Space, str], int] | None" = None
    """From a genome and its space. None for those that every space counts itself."""
    title: str = ""
    has_minimum: bool = False
    default_limit: int | None = None
    build_limit: int | None = None
    """Past this, a genome is refused whatever the budget."""
    of_a_device: bool = False
    """Only a search that limits it measures it, and then aims at a microcontroller."""
    least: "Callable[[Space, str], int] | None" = None
    """A quick lower bound, if `measure` is slow."""
    stands_for: str | None = None
    """The setting that limits it, if it has none of its own."""
    example: str = "30M"
    parse: Callable[[str], int] = parse_count
    format: Callable[[int], str] = format_count


def _flash(space: "Space", genome: str) -> int:
    return flash_bytes(
        space.operators(genome), space.spec.label_bytes or USUAL_LABEL * space.spec.num_classes
    )


def _ram(space: "Space", genome: str) -> int:
    return max(arena_bytes(space.operators(genome), each.name) for each in targets_of(space.spec.target))


def _least_ram(space: "Space", genome: str) -> int:
    return least_arena_bytes(space.operators(genome), space.spec.target)


def _microseconds(space: "Space", genome: str) -> int:
    return math.ceil(instructions(space.operators(genome)) / space.spec.megahertz)


_OF_BYTES: dict[str, Any] = {"of_a_device": True, "parse": parse_size, "format": format_size}
COSTS = {
    cost.name: cost
    for cost in (
        Cost(
            "params",
            "parameters",
            "parameters",
            has_minimum=True,
            default_limit=2_000_000,
            build_limit=200_000_000,
        ),
        Cost("macs", "MACs", "multiply-adds for one image", title="MACs", build_limit=100_000_000_000),
        Cost("flash", "bytes of flash", "bytes of the int8 file", _flash, example="120KiB", **_OF_BYTES),
        Cost(
            "ram",
            "bytes of RAM",
            "bytes of its tensor arena",
            _ram,
            "RAM",
            least=_least_ram,
            example="48KiB",
            **_OF_BYTES,
        ),
        Cost(
            BOARD_TIME,
            "µs on the board",
            "microseconds for one image",
            _microseconds,
            "ms on the board",
            of_a_device=True,
            stands_for="max_latency",
            parse=lambda text: round(1000 * float(text)),
            format=lambda amount: f"{amount / 1000:g}",
        ),
    )
}


def in_words(costs: Costs) -> str:
    return ", ".join(f"{amount:,} {COSTS[name].noun}" for name, amount in costs.items())
