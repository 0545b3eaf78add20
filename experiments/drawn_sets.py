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


def arrows() -> Labelled:
    """Pointing four ways, on noise."""
    rng = np.random.default_rng(0)
    outline = np.array([1, 0.2 + 0.6j, 0.2 + 0.2j, -1 + 0.2j, -1 - 0.2j, 0.2 - 0.2j, 0.2 - 0.6j])
    for name, direction in {"right": 1, "down": 1j, "left": -1, "up": -1j}.items():
        for _ in range(200):
            image = Image.fromarray(rng.integers(0, 120, (32, 32, 3), np.uint8))
            points = outline * direction * np.exp(0.4j * rng.uniform(-1, 1)) * rng.uniform(7, 12)
            points += complex(*rng.uniform(12, 20, 2))
            colour = tuple(rng.integers(140, 256, 3).tolist())
            ImageDraw.Draw(image).polygon([(each.real, each.imag) for each in points], colour)
            yield name, image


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


DRAWN = {"arrows": arrows, "digits": digits, "textures": textures}


def drawn_folder(name: str) -> Path:
    folder = WORK / "drawn" / name
    if not (done := folder / ".done").exists():
        for number, (label, image) in enumerate(DRAWN[name]()):
            (folder / label).mkdir(parents=True, exist_ok=True)
            image.save(folder / label / f"{number}.png")
        done.touch()
    return folder.absolute()
