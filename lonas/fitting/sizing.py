"""How large the images, the network, the search and the race are for a given time. No timing happens here."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from lonas.budget import Budget
from lonas.costs import BOARD_TIME
from lonas.data.dataset import ImageData
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings, recipe_for
from lonas.spaces.spec import NetworkSpec
from lonas.spaces.work import WorkModel

# Of the time that is left once the data is read. On a machine that has slowed down, the search is cut off.
SEARCH_SHARE, SEARCH_OVERRUN = 0.06, 0.06
# Inherited weights train soon, and their genome matters more than anything else.
INHERITING_SEARCH_SHARE = 0.2
# A network that would get under this share of the foreseen epochs is made smaller, by at most this factor.
STARVED_SHARE, MOST_SHRINKING = 0.6, 4
SIDES = (8, 12, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 224)
# Only RAM makes images smaller than this, and not time.
SMALLEST_SIDE_FOR_TIME = 32
# The first layer's output needs the rest of the arena. A centred image has a copy there too.
IMAGE_SHARE_OF_RAM, CENTRED_IMAGE_SHARE_OF_RAM = 0.4, 0.35
MACS_PER_PIXEL = 2_500
# The flowers' winners take about this many instructions for each MAC.
INSTRUCTIONS_PER_MAC = 3
# The size of network at which more time goes equally to more size and more epochs, for each pixel of a side.
BALANCED_MACS_PER_SIDE = 250_000
PARAMS_PER_IMAGE, FEWEST_PARAMS = 100, 50_000
# A heat shorter than this mostly shows who starts fastest.
FEWEST_HEAT_EPOCHS, ENOUGH_HEAT_IMAGES = 4, 40_000
# A deep network may still trail after twice that, so longer heats come before more than two rivals.
LONGER_HEATS_FACTOR = 4
MOST_SCORINGS, FEWEST_SCORINGS = 400, 8
WORK_FILE = Path(__file__).with_name("work.json")


@cache
def work_model() -> WorkModel:
    """Of the machine that trained our table of networks. experiments/learned_fit.py writes it."""
    return WorkModel.model_validate_json(WORK_FILE.read_bytes())


def inherits(settings: Settings) -> bool:
    return getattr(settings.space_type, "inherits", False)


def search_share(settings: Settings) -> float:
    return INHERITING_SEARCH_SHARE if inherits(settings) else SEARCH_SHARE


def good_epochs(data: ImageData) -> float:
    return 1.5 * recipe_for(TrainingSettings(recipe="fast"), data.epochs, len(data.train)).epochs


def sizes_of(data: ImageData) -> list[tuple[int, int]]:
    """In the images' shape, from the least up to their own."""
    native = data.native_size
    sides = sorted({*(side for side in SIDES if side < max(native)), min(max(native), SIDES[-1])})
    return [
        (max(4, round(native[0] * side / max(native))), max(4, round(native[1] * side / max(native))))
        for side in sides
    ]


def image_size_for(
    data: ImageData, spec: NetworkSpec, budget: Budget, affordable_macs: float
) -> tuple[int, int]:
    """The largest that suits the arena and the time, up to the images' own."""
    sizes, ram = sizes_of(data), dict(budget.most).get("ram")
    share = CENTRED_IMAGE_SHARE_OF_RAM if spec.centred else IMAGE_SHARE_OF_RAM
    if microseconds := dict(budget.most).get(BOARD_TIME):
        affordable_macs = min(affordable_macs, microseconds * spec.megahertz / INSTRUCTIONS_PER_MAC)
    suitable = [
        size
        for size in sizes
        if (not ram or data.channels * math.prod(size) <= share * ram)
        and (max(size) <= SMALLEST_SIDE_FOR_TIME or MACS_PER_PIXEL * math.prod(size) <= affordable_macs)
    ]
    return (suitable or sizes[:1])[-1]


def rounded(macs: float) -> int:
    return int(float(f"{macs:.2g}"))


def macs_for(size: tuple[int, int], affordable_macs: float) -> int:
    return rounded(math.sqrt(affordable_macs * BALANCED_MACS_PER_SIDE * math.sqrt(math.prod(size))))


def params_for(images: int) -> int:
    return max(FEWEST_PARAMS, PARAMS_PER_IMAGE * images)


def search_of(scorings: float) -> dict[str, Any]:
    """A round has 2.4 children on average."""
    scorings = min(MOST_SCORINGS, max(FEWEST_SCORINGS, scorings))
    population = round(min(40, max(5, scorings / 5)))
    return {"population": population, "generations": round((scorings - population) / 2.4)}


def rivals_for(race_epochs: float, images: int) -> int:
    """The most that leave the first heats long enough."""
    fewest = min(FEWEST_HEAT_EPOCHS, math.ceil(ENOUGH_HEAT_IMAGES / images))
    needed = {8: LONGER_HEATS_FACTOR * fewest, 4: LONGER_HEATS_FACTOR * fewest, 2: fewest}
    return next((count for count in needed if race_epochs / (count * math.log2(count)) >= needed[count]), 1)
