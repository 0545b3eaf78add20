"""Small sets of images that are drawn, and not photographed, as folders of classes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from experiments.common import WORK

Labelled = Iterator[tuple[str, Image.Image]]
# The blur of each texture's grain, down and across, in pixels of 192.
GRAINS = {
    "fine": (0.7, 0.7),
    "medium": (1.3, 1.3),
    "coarse": (2.4, 2.4),
    "brushed": (0.8, 2.4),
    "rolled": (2.4, 0.8),
}


def digits() -> Labelled:
    source = load_digits()
    for label, image in zip(source.target, source.images, strict=True):
        yield str(label), Image.fromarray((image * 255 / 16).round().astype(np.uint8))


def textures() -> Labelled:
    """Grains of five kinds, in varying contrast, under uneven light and a sensor's noise."""
    rng, shape = np.random.default_rng(0), (192, 192)
    for name, blur in GRAINS.items():
        for _ in range(400):
            grain = gaussian_filter(rng.normal(size=shape), np.array(blur) * rng.uniform(0.9, 1.1))
            light = gaussian_filter(rng.normal(size=shape), 30)
            values = (
                rng.uniform(22, 30) * grain / grain.std()
                + 8 * light / light.std()
                + rng.normal(128, 5, shape)
            )
            yield name, Image.fromarray(values.clip(0, 255).astype(np.uint8))


def solar_cells() -> Labelled:
    """Distinct cells of two makes under a fixed camera, with a faint grain. Some have a crack."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:150, :150]
    glow = 150 * np.exp(-(((x - 75) / 85) ** 6) - ((y - 75) / 85) ** 6)
    for number in range(900):
        bars = np.array([(40, 110), (25, 75, 125)][number % 2]) + rng.normal(0, 0.7)
        values = glow * (1 - 0.6 * np.exp(-(((y[..., None] - bars) / 2) ** 2)).sum(2))
        values += gaussian_filter(rng.normal(size=y.shape), 4) * rng.uniform(10, 60) + rng.normal(
            0, 3, y.shape
        )
        image = Image.fromarray((values * rng.uniform(0.8, 1.2)).clip(0, 255).astype(np.uint8))
        if is_cracked := rng.random() < 0.3:
            start = rng.uniform(10, 140, 2)
            ends = [*start.tolist(), *(start + rng.normal(0, 35, 2)).tolist()]
            ImageDraw.Draw(image).line(ends, int(rng.integers(20, 90)), int(rng.integers(1, 7)))
        yield "cracked" if is_cracked else "good", image


def _bench(rng: np.random.Generator) -> Image.Image:
    """A mottled ground of a random tint."""
    mottling = gaussian_filter(rng.normal(size=(128, 128, 3)), (5, 5, 1))
    values = rng.uniform(60, 110) + rng.normal(0, 6, 3) + 14 * mottling / mottling.std()
    return Image.fromarray((values + rng.normal(0, 3, values.shape)).clip(0, 255).astype(np.uint8))


def _some_colour(rng: np.random.Generator, darkest: int, lightest: int) -> tuple[int, ...]:
    return tuple(rng.integers(darkest, lightest, 3).tolist())


def levels() -> Labelled:
    """A sight glass that is taller than the frame, filled to one of three heights."""
    rng = np.random.default_rng(0)
    for name, height in {"low": 84, "right": 64, "high": 44}.items():
        for _ in range(150):
            pen, left = ImageDraw.Draw(image := _bench(rng)), rng.uniform(25, 70)
            pen.rectangle((left, 0, left + 32, 128), _some_colour(rng, 190, 230))
            pen.rectangle((left + 2, height + rng.uniform(-5, 5), left + 30, 128), _some_colour(rng, 20, 130))
            yield name, image


def positions() -> Labelled:
    """A part on a belt, which lies to the left, in the middle or to the right."""
    rng = np.random.default_rng(0)
    for name, across in {"left": 36, "middle": 64, "right": 92}.items():
        for _ in range(150):
            place = across + rng.uniform(-7, 7), rng.uniform(25, 103), rng.uniform(12, 20)
            ImageDraw.Draw(image := _bench(rng)).regular_polygon(
                place, int(rng.integers(3, 8)), rng.uniform(0, 360), _some_colour(rng, 140, 255)
            )
            yield name, image


def chipped_tiles() -> Labelled:
    """A speckled tile that nearly fills the frame. Half of them lack a piece of an edge."""
    rng = np.random.default_rng(0)
    for number in range(400):
        pen, glaze = ImageDraw.Draw(image := _bench(rng)), int(rng.integers(170, 220))
        ground, (left, top) = image.getpixel((1, 1)), rng.uniform(5, 11, 2)
        pen.rectangle((left, top, left + 112, top + 112), _some_colour(rng, glaze, glaze + 25))
        for x, y in rng.uniform(18, 110, (12, 2)).tolist():
            pen.circle((x, y), rng.uniform(1, 4), _some_colour(rng, 90, 150))
        if number % 2:
            x, y = rng.permutation([rng.uniform(8, 104), rng.choice([0, 112])])
            pen.regular_polygon((left + x, top + y, rng.uniform(7, 12)), 5, rng.uniform(0, 360), ground)
        yield ("whole", "chipped")[number % 2], image


def shades() -> Labelled:
    """The crust of a loaf fills the frame, under a fixed light. Its lightness is its class."""
    rng = np.random.default_rng(0)
    for name, lightness in {"pale": 1, "baked": 0.82, "burnt": 0.66}.items():
        for _ in range(150):
            crust = gaussian_filter(rng.normal(size=(128, 128)), rng.uniform(1, 4))[..., None]
            colour = np.array([215, 170, 110]) * lightness * rng.uniform(0.95, 1.05)
            values = colour * (1 + rng.uniform(0.04, 0.1) * crust / crust.std())
            yield name, Image.fromarray(values.clip(0, 255).astype(np.uint8))


DRAWN = {each.__name__: each for each in (digits, textures, levels, positions, chipped_tiles, shades)}


def drawn_folder(name: str) -> Path:
    folder = WORK / "drawn" / name
    if not (done := folder / ".done").exists():
        for number, (label, image) in enumerate(DRAWN[name]()):
            (folder / label).mkdir(parents=True, exist_ok=True)
            image.save(folder / label / f"{number}.png")
        done.touch()
    return folder.absolute()
