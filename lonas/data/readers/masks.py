"""Segmentation masks that lie beside their photos."""

import os
import re
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

from PIL import Image

from lonas.data.readers.images import readable_formats
from lonas.data.readers.split_names import words_of
from lonas.data.readers.tree import Entry
from lonas.errors import LonasError

_WORDS = {"mask", "masks", "segmentation", "segmentations", "annotation", "annotations", "groundtruth", "gt"}
_ENDING = re.compile(rf"[-_. ]?({'|'.join(_WORDS)}|seg|label)[-_ ]?\d*$", re.IGNORECASE)
# A mask has few levels, or if it was saved as a JPEG, next to nothing but black and white.
MOST_LEVELS, RINGING, BLACK_OR_WHITE = 32, 24, 0.98


def is_of_masks(name: str) -> bool:
    return bool(_WORDS & {*words_of(name), re.sub(r"[\W_]", "", name.lower())})


def _looks_like_a_mask(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=readable_formats()) as image:
            image.draft("L", (256, 256))
            if image.mode[0] in "IF":
                return image.convert("F").getcolors(MOST_LEVELS) is not None
            counts = image.convert("L").histogram()
    except Exception:  # Decoding reports it.
        return False
    extremes = sum(counts[:RINGING]) + sum(counts[-RINGING:])
    return sum(map(bool, counts)) <= MOST_LEVELS or extremes >= BLACK_OR_WHITE * sum(counts)


def without_masks(entries: list[Entry], notices: list[str]) -> list[Entry]:
    """A mask is named after a photo. It lies in that photo's folder, or in one that is named for masks."""
    holds_masks, namesakes = cache(is_of_masks), defaultdict(list)
    for entry in entries:
        folder, _, name = str(entry.path).rpartition(os.sep)
        namesakes[folder, _ENDING.sub("", name.rpartition(".")[0])].append(entry)
    masks: dict[Path, None] = {}
    for group in (each for each in namesakes.values() if len(each) > 1):
        if len(found := [entry.path for entry in group if _looks_like_a_mask(entry.path)]) < len(group):
            masks |= dict.fromkeys(found)
    apart = {key: group for key, group in namesakes.items() if holds_masks(key[0].rpartition(os.sep)[2])}
    photos = (
        {(key[1], group[0].label) for key, group in namesakes.items() if key not in apart} if apart else ()
    )
    for (_, stem), group in apart.items():
        if (stem, group[0].label) in photos:
            masks |= dict.fromkeys(entry.path for entry in group)
    _refuse_masks_as_a_class(
        [entry for group in apart.values() for entry in group if entry.path not in masks], entries
    )
    if masks:
        notices.append(f"Leaving out masks of the photos: {len(masks):,}, such as {next(iter(masks))}.")
    return [entry for entry in entries if entry.path not in masks] if masks else entries


def _refuse_masks_as_a_class(suspects: list[Entry], entries: list[Entry]) -> None:
    """A class may be about masks, as with_mask is."""
    sample = suspects[:: max(1, len(suspects) // 8)]
    if sample and all(_looks_like_a_mask(entry.path) for entry in sample):
        others = [entry for entry in entries if entry.label != sample[0].label]
        if others and not _looks_like_a_mask(others[0].path):
            raise LonasError(
                f"{sample[0].path.parent} holds masks, which lonas cannot learn from: it classifies whole "
                "images. Move them away, and give each class a folder."
            )
