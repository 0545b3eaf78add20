"""A few wrongly classified images, small enough to keep with the results."""

import base64
import io

import torch
from PIL import Image
from torch import Tensor

from lonas.data.dataset import ImageData, Split
from lonas.runs.assessment import Mistake

MISTAKES_KEPT = 24
THUMBNAIL_SIDE = 96


def some_mistakes(data: ImageData, predicted: Tensor) -> list[Mistake]:
    wrong = (predicted != data.test.labels).nonzero().flatten()
    # Evenly spaced, since a folder's images come class by class.
    chosen = wrong[torch.linspace(0, len(wrong) - 1, min(len(wrong), MISTAKES_KEPT)).long()]
    return as_mistakes(data, data.test.subset(chosen), predicted[chosen])


def as_mistakes(data: ImageData, split: Split, predicted: Tensor) -> list[Mistake]:
    images = split.images(torch.arange(len(split)))
    return [
        Mistake(
            file=data.files[row] if data.files else None,
            true=data.classes[label],
            predicted=data.classes[other],
            png=thumbnail(image),
        )
        for row, label, other, image in zip(split.rows, split.labels, predicted, images, strict=True)
    ]


def thumbnail(pixels: Tensor) -> str:
    image = Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy())
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
