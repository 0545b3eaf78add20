"""Contact sheets: training images of each class, and groups of duplicates, as the network gets them."""

import io
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from lonas.data.dataset import ImageData
from lonas.errors import LonasError, visible
from lonas.quantities.shape import size_in_words
from lonas.storage.files import write_atomically

ROWS_SHOWN, IMAGES_OF_EACH = 30, 10
LONGEST_NAME = 30


def write_sheet(data: ImageData, path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise LonasError(f"--out must end in .png, and {path} does not.")
    names = data.classes[:ROWS_SHOWN]
    rows = [(name, data.train.rows[data.train.labels == label].tolist()) for label, name in enumerate(names)]
    _write(
        data, rows, f"{len(names)} of {len(data.classes)} classes, at {size_in_words(data.image_size)}", path
    )


def write_groups(data: ImageData, path: Path) -> bool:
    """With the test images that were left out as duplicates. Return whether there are any groups."""
    if not (manifest := data.manifest):
        return False
    members = defaultdict(list)
    for row, group in enumerate(manifest.groups):
        members[group].append(row)
    sizes = Counter({group: len(rows) for group, rows in members.items() if len(rows) > 1})
    rows = [
        (f"{size} of {manifest.classes[manifest.labels[members[group][0]]]}", members[group])
        for group, size in sizes.most_common(ROWS_SHOWN)
    ]
    if rows:
        _write(data, rows, f"The largest {len(rows)} of {len(sizes)} groups of duplicates or relatives", path)
    return bool(rows)


def _write(data: ImageData, rows: list[tuple[str, list[int]]], title: str, path: Path) -> None:
    """Each row has its name, and its images' rows in the pixels."""
    height, width = data.image_size
    step_y, step_x = height + max(1, height // 16), width + max(1, width // 16)
    sheet = np.full((len(rows) * step_y, IMAGES_OF_EACH * step_x, 3), (190, 205, 220), np.uint8)
    for row, (_, members) in enumerate(rows):
        places = torch.linspace(0, len(members) - 1, min(len(members), IMAGES_OF_EACH)).long().tolist()
        for column, place in enumerate(places):
            image = data.train.pixels[members[place]].permute(1, 2, 0).numpy()
            sheet[row * step_y :, column * step_x :][:height, :width] = image
    figure = Figure((10, min(40, 0.6 + 8.5 * sheet.shape[0] / sheet.shape[1])), layout="constrained")
    axes = figure.subplots()
    axes.imshow(sheet, interpolation="nearest")
    labels = [visible(name)[:LONGEST_NAME] for name, _ in rows]
    axes.set_yticks([(row + 0.5) * step_y for row in range(len(rows))], labels, parse_math=False)
    axes.set_xticks([])
    axes.set_title(title)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts.
        figure.savefig(content, format="png", dpi=110)
    write_atomically(path, content.getvalue())
