"""How large the images, the network, the search and the race are for a given time. No timing happens here."""

import math
from random import Random
from typing import Any

from lonas.data.dataset import ImageData
from lonas.spaces.base import Space
from lonas.training.recipe import TrainingSettings, recipe_for

# Shares of the time that is left once the data is read.
SEARCH_SHARE, RACE_SHARE, CHECK_SHARE = 0.06, 0.12, 0.1
# On a machine that has slowed down, the search, and then the race, are cut off after these shares.
SEARCH_ENDS, RACE_ENDS = 0.12, 0.33
# A network that would get under this share of the foreseen epochs is made smaller, by at most this factor.
STARVED_SHARE, MOST_SHRINKING = 0.6, 4
SIDES = (8, 12, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 224)
# Only RAM makes images smaller than this, and not time.
SMALLEST_SIDE_FOR_TIME = 32
# The image and its normalised copy are both in the arena, beside what the operators keep there.
IMAGES_SHARE_OF_RAM = 0.7
MACS_PER_PIXEL = 2_500
# The size of network at which more time goes equally to more size and more epochs, for each pixel of a side.
BALANCED_MACS_PER_SIDE = 250_000
PARAMS_PER_IMAGE, FEWEST_PARAMS = 100, 50_000
# Short of RAM, the fitness can settle on very thin early blocks, which train far worse than it expects.
LEAST_WIDTHS, TRIAL_GENOMES = (16, 12, 8), 20
# A heat shorter than this mostly shows who starts fastest.
FEWEST_HEAT_EPOCHS, ENOUGH_HEAT_IMAGES = 4, 40_000
# A deep network may still trail after twice that, so longer heats come before more than two rivals.
LONGER_HEATS_FACTOR = 4
MOST_SCORINGS, FEWEST_SCORINGS = 400, 8
# Of the data's usual epochs. After a heat that left nothing to learn, the usual ones are the most.
MOST_EPOCHS_FACTOR, PERFECT = 6, 99.5
FEWEST_LONG_EPOCHS, SMALLEST_LONG_SIDE = 60, 32
# Zooming needs images with this many times the side that the network takes.
FEWEST_ZOOMED_EPOCHS, SPARE_DETAIL = 30, 1.4


def good_epochs(data: ImageData) -> float:
    return 1.5 * recipe_for(TrainingSettings(recipe="fast"), data.epochs, len(data.train)).epochs


def image_size_for(data: ImageData, ram: int | None, affordable_macs: float) -> tuple[int, int]:
    """The largest that suits the arena and the time, up to the images' own."""
    native = data.native_size
    sides = sorted({*(side for side in SIDES if side < max(native)), min(max(native), SIDES[-1])})
    sizes = [
        (max(4, round(native[0] * side / max(native))), max(4, round(native[1] * side / max(native))))
        for side in sides
    ]
    suitable = [
        size
        for size in sizes
        if (not ram or 2 * data.channels * math.prod(size) <= IMAGES_SHARE_OF_RAM * ram)
        and (max(size) <= SMALLEST_SIDE_FOR_TIME or MACS_PER_PIXEL * math.prod(size) <= affordable_macs)
    ]
    return (suitable or sizes[:1])[-1]


def macs_for(size: tuple[int, int], affordable_macs: float) -> int:
    return int(
        float(f"{math.sqrt(affordable_macs * BALANCED_MACS_PER_SIDE * math.sqrt(math.prod(size))):.2g}")
    )


def params_for(images: int) -> int:
    return max(FEWEST_PARAMS, PARAMS_PER_IMAGE * images)


def narrowest_for(space: Space) -> int | None:
    """The largest of the least widths that leaves half of all random genomes within the budget."""
    for width in LEAST_WIDTHS:
        ruled = type(space)(space.spec, space.budget, space.rules.model_copy(update={"narrowest": width}))
        genomes = [ruled.random_genome(Random(seed)) for seed in range(TRIAL_GENOMES)]
        if 2 * sum(not ruled.excess(genome) for genome in genomes) >= TRIAL_GENOMES:
            return width
    return None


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


def fair_race_epochs(affordable: dict[str, float], data: ImageData) -> dict[str, int]:
    """A quicker rival gets more, but only as far as its final training would stay within the usual epochs.

    Past those, more epochs add little to the final training, though they would decide a short heat.
    """
    most = max(min(affordable.values()), data.epochs * RACE_SHARE / (1 - RACE_SHARE))
    return {genome: max(1, round(min(epochs, most))) for genome, epochs in affordable.items()}


def most_epochs(data: ImageData, best_heat: float) -> int:
    return data.epochs * (1 if best_heat >= PERFECT else MOST_EPOCHS_FACTOR)


def can_zoom(data: ImageData) -> bool:
    sides = zip(data.native_size, data.image_size, strict=True)
    return min(data.image_size) >= SMALLEST_LONG_SIDE and all(
        own >= SPARE_DETAIL * side for own, side in sides
    )


def recipe_name(epochs: float, data: ImageData) -> str:
    if epochs >= FEWEST_ZOOMED_EPOCHS and can_zoom(data):
        return "photos"
    return "long" if epochs >= FEWEST_LONG_EPOCHS and min(data.image_size) >= SMALLEST_LONG_SIDE else "fast"
