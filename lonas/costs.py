"""What a network costs. A cost declared here is a limit, a --pareto-cost, a --fitness and a column."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lonas.counts import format_count, format_size, parse_count, parse_size

if TYPE_CHECKING:
    from lonas.spaces.base import Space

Costs = Mapping[str, int]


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
    example: str = "30M"
    parse: Callable[[str], int] = parse_count
    format: Callable[[int], str] = format_count


def _device_cost(name: str, noun: str, meaning: str, example: str, title: str = "") -> Cost:
    def measure(space: "Space", genome: str) -> int:
        return space.footprint(genome)[name]

    return Cost(
        name,
        noun,
        meaning,
        measure,
        title,
        of_a_device=True,
        example=example,
        parse=parse_size,
        format=format_size,
    )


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
        _device_cost("flash", "bytes of flash", "bytes of the int8 file", "120KiB"),
        _device_cost("ram", "bytes of RAM", "bytes of its tensor arena", "48KiB", "RAM"),
    )
}


def in_words(costs: Costs) -> str:
    return ", ".join(
        f"{amount:,} {COSTS[name].noun}{' (estimated)' * COSTS[name].of_a_device}"
        for name, amount in costs.items()
    )
