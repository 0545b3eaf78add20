"""A contact sheet: some training images of each class, as the network gets them."""

import io
import warnings
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from lonas.data.dataset import ImageData
from lonas.errors import LonasError, visible
from lonas.files import write_atomically

CLASSES_SHOWN, IMAGES_OF_EACH = 30, 10
LONGEST_NAME = 30


def write_sheet(data: ImageData, path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise LonasError(f"--out must end in .png, and {path} does not.")
    names, (height, width) = data.classes[:CLASSES_SHOWN], data.image_size
    step_y, step_x = height + max(1, height // 16), width + max(1, width // 16)
    sheet = np.full((len(names) * step_y, IMAGES_OF_EACH * step_x, 3), (190, 205, 220), np.uint8)
    for label in range(len(names)):
        members = (data.train.labels == label).nonzero().flatten()
        chosen = (
            members[torch.linspace(0, len(members) - 1, min(len(members), IMAGES_OF_EACH)).long()]
            if len(members)
            else members
        )
        for column, image in enumerate(data.train.images(chosen).permute(0, 2, 3, 1).numpy()):
            sheet[label * step_y :, column * step_x :][:height, :width] = image
    figure = Figure((10, min(40, 0.6 + 8.5 * sheet.shape[0] / sheet.shape[1])), layout="constrained")
    axes = figure.subplots()
    axes.imshow(sheet, interpolation="nearest")
    labels = [visible(name)[:LONGEST_NAME] for name in names]
    axes.set_yticks([(label + 0.5) * step_y for label in range(len(names))], labels, parse_math=False)
    axes.set_xticks([])
    axes.set_title(f"{len(names)} of {len(data.classes)} classes, at {height}×{width}")
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts.
        figure.savefig(content, format="png", dpi=110)
    write_atomically(path, content.getvalue())
