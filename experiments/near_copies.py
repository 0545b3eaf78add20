"""Which duplicates of real photos lonas finds, and what duplicates do to a printed accuracy."""

import io
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps

import lonas
from experiments.common import parser, write_result
from experiments.drawn_sets import Labelled, solar_cells
from experiments.suiting import GENOME
from experiments.trials import CPU
from lonas.data.older import reading_by
from lonas.data.reading import RULES
from lonas.data.sources import load_data
from lonas.data.splits import seen_in
from lonas.loading import quietly_read, with_other_resolutions
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.training.task import Task
from lonas.training.train import train_and_save

Change = Callable[[Image.Image], Image.Image]
SETS = "flowers-60", "clothing-50", "grocery-15", "signs-20"


def _compressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


def _shifted(share: float) -> Change:
    return lambda image: image.rotate(
        0, translate=(round(share * image.width), round(share * image.width / 2))
    )


CHANGES: dict[str, Change] = {
    "JPEG at quality 40": _compressed,
    "half the size": lambda image: image.reduce(2),
    "mirrored": ImageOps.mirror,
    "15% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "shifted by 2%": _shifted(0.02),
    "shifted by 4%": _shifted(0.04),
    "shifted by 7%": _shifted(0.07),
    "turned by 5 degrees": lambda image: image.rotate(5, Image.Resampling.BILINEAR),
}


def write_versions(source: Path, target: Path, changes: list[Change]) -> str:
    """Each training photo and then its changed versions, in an order of names that show no relatives."""
    for number, path in enumerate(sorted(source.glob("train/*/*.jpg"))):
        (folder := target / path.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as photo:
            for version, image in enumerate([photo, *(change(photo) for change in changes)]):
                image.save(folder / f"{10 * number + version:06}.jpg", quality=92)
    return str(target)


def found_shares(source: Path, change: Change, work: Path) -> tuple[float, float]:
    """The percentages that are grouped with their original, and that a model of the originals knows again."""
    data = load_data(write_versions(source, work / "both", [change]), str(work), flips=False)
    groups = torch.empty(len(data.train.pixels), dtype=torch.long)
    for split in data.splits.values():
        assert split.groups is not None
        groups[split.rows] = split.groups
    known = load_data(write_versions(source, work / "originals", []), str(work), flips=False)
    traces = np.concatenate([each.hashes for each in known.splits.values() if each.hashes is not None])
    # Each copy is judged alone, as if its original were not beside it.
    duplicates = [each.subset(each.rows % 2 == 1) for each in data.splits.values()]
    recognised = torch.cat([seen_in(each, traces) for each in duplicates])
    return 100 * (groups[::2] == groups[1::2]).float().mean().item(), 100 * recognised.float().mean().item()


def groups_among(images: Iterable[tuple[str, Image.Image]], work: Path) -> dict[str, int | None]:
    for number, (label, image) in enumerate(images):
        (work / "set" / label).mkdir(parents=True, exist_ok=True)
        image.save(work / "set" / label / f"{number}.jpg", quality=92)
    return {
        f"by rules {rules}": load_data(
            str(work / "set"), str(work), flips=False, reading=reading_by(rules)
        ).groups
        for rules in (3, RULES)
    }


def bursts(photos: Path) -> Labelled:
    """Five frames of each of 60 things on a plain ground, up to two pixels apart."""
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(photos.glob("train/*/*.jpg"))[:480:8]):
        with Image.open(path) as photo:
            thing, corner = photo.resize((64, 64)), rng.integers(10, 86, 2)
        for _ in range(5):
            frame = Image.new("RGB", (160, 160), "silver")
            frame.paste(thing, tuple((corner + rng.integers(0, 3, 2)).tolist()))
            noisy = np.asarray(frame) * rng.uniform(0.95, 1.05) + rng.normal(0, 3, (160, 160, 3))
            yield "ab"[number % 2], Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def printed_and_fresh(source: Path, rules: int, work: Path) -> dict[str, Any]:
    changes = [CHANGES[name] for name in ("mirrored", "15% brighter", "shifted by 2%")]
    settings = Settings(
        dataset=write_versions(source, work / "set", changes), data_dir=str(work), image_size=(48, 48)
    )
    data = with_other_resolutions(quietly_read(settings, reading_by(rules)), zooms=False)
    task = Task(data, settings, TrainingSettings(recipe="fast", epochs=30, compile=False), work)
    printed = train_and_save(task, task.job(GENOME)).test
    return {"printed": printed.in_words, "on fresh photos": lonas.evaluate(work, source / "test").in_words}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    photos = arguments.parse_args().photos.absolute()
    figures: dict[str, Any] = {"groups and images": {}, "grouped and known again": {}}
    with tempfile.TemporaryDirectory() as folder:
        for name in SETS:
            data = load_data(str(photos / name), folder)
            figures["groups and images"][name] = data.groups, sum(map(len, data.splits.values()))
        figures["groups among 60 bursts of five"] = groups_among(
            bursts(photos / SETS[1]), Path(folder, "bursts")
        )
        figures["groups among 900 distinct cells"] = groups_among(solar_cells(), Path(folder, "cells"))
        for title, change in CHANGES.items():
            shares = [found_shares(photos / name, change, Path(folder, name)) for name in SETS]
            figures["grouped and known again"][title] = np.mean(shares, 0).tolist()
        for rules in (2, RULES):
            figures[f"four versions of each flower, by rules {rules}"] = printed_and_fresh(
                photos / SETS[0], rules, Path(folder, str(rules))
            )
    write_result("near-copies", CPU, figures)


if __name__ == "__main__":
    main()
