"""A network's costs on boards, in words."""

import math
from collections.abc import Mapping

from lonas.boards.instructions import resizing_instructions
from lonas.boards.targets import ANY, TARGETS, TIMED
from lonas.data.readers.shapes import centre_crop
from lonas.data.reading import Aspects
from lonas.quantities.shape import Shape
from lonas.quantities.units import format_count, format_size

FRAME = 240, 320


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


def arenas_in_words(arenas: Mapping[str, int], target: str | None) -> str:
    """Nothing for a named target, whose arena is its RAM."""
    if target not in (None, ANY) or not arenas:
        return ""
    sizes = (f"{format_size(arenas[name])} on {name}" for name in sorted(TARGETS) if name in arenas)
    return f"Its arena is {', '.join(sizes)}."


def frame_in_words(image: Shape, aspects: Aspects | None, megahertz: float | None, target: str | None) -> str:
    """What the header makes of a common camera's frame."""
    (height, width), sentences = FRAME, []
    left, top, right, bottom = centre_crop(FRAME, aspects)
    kept = bottom - top, right - left
    count = resizing_instructions(kept, image)
    if time := milliseconds(count, megahertz, target):
        sentences.append(
            f"Resizing a frame of {width}×{height} (width×height) adds about {format_count(count)} "
            f"instructions, or {float(f'{time:.2g}'):g} ms."
        )
    if kept != FRAME:
        side, shapes = ("width", "narrower") if kept[1] < width else ("height", "wider")
        lost = 100 * (1 - math.prod(kept) / math.prod(FRAME))
        sentences.append(
            f"The photos are {shapes} than a landscape frame of 4:3, so such a frame is cropped to its "
            f"centre, and loses {lost:.0f}% of its {side}."
        )
    return " ".join(sentences)
