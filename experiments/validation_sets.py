"""The four sets of photos with validation images in the place of their test images, to tune on."""

import shutil
from pathlib import Path

from filelock import FileLock

from experiments.common import WORK

# Further training images of a set, beside its folder.
FURTHER = {"clothing-50": "clothing-more", "flowers-60": "../flowers/train"}
VALIDATION_IMAGES = 750


def for_validation(photos: Path) -> Path:
    """A set with no further images gives every third of its training images."""
    (folder := WORK / "validation" / photos.name).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        for source in (sources := [*(photos / "train").iterdir()]):
            train = sorted(source.iterdir())
            if photos.name in FURTHER:
                further = (photos.parent / FURTHER[photos.name] / source.name).iterdir()
                fresh = (each for each in further if not (source / each.name).exists())
                validation = sorted(fresh)[: VALIDATION_IMAGES // len(sources)]
            else:
                validation = train[2::3]
            for split, files in (("train", {*train} - {*validation}), ("test", validation)):
                (target := folder / split / source.name).mkdir(parents=True, exist_ok=True)
                for each in files:
                    if not (target / each.name).exists():
                        shutil.copy(each, target)
    return folder
