"""A network's costs on boards, in words."""

from collections.abc import Mapping

from lonas.boards.targets import ANY, TIMED
from lonas.counts import format_count, format_size


def milliseconds(instructions: int | None, megahertz: float | None, target: str | None) -> float | None:
    """None where the target has no estimate."""
    return instructions / megahertz / 1000 if instructions and megahertz and target in (ANY, TIMED) else None


def speed_in_words(instructions: int | None, megahertz: float | None, target: str | None) -> str:
    if not instructions:
        return ""
    if not (time := milliseconds(instructions, megahertz, target)):
        return f"There is no estimate of its speed on {target}."
    return (
        f"As int8 on a {TIMED}, one image takes about {format_count(instructions)} instructions, or "
        f"{float(f'{time:.3g}'):g} ms at {megahertz:g} MHz. "
        "That counts instructions, not cycles, so a board is slower."
    )


def arenas_in_words(arenas: Mapping[str, int]) -> str:
    sizes = (f"{format_size(arenas[name])} on {name}" for name in sorted(arenas))
    return f"Its arena is {', '.join(sizes)}."
