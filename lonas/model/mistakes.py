"""A few wrongly classified images, small enough to keep with the results."""

import base64
import io

import torch
from PIL import Image
from torch import Tensor

from lonas.data.dataset import ImageData
from lonas.runs.summary import Mistake

MISTAKES_KEPT = 24
THUMBNAIL_SIDE = 96


def some_mistakes(data: ImageData, predicted: Tensor) -> list[Mistake]:
    wrong = (predicted != data.test.labels).nonzero().flatten()
    # Evenly spaced, since a folder's images come class by class.
    chosen = wrong[torch.linspace(0, len(wrong) - 1, min(len(wrong), MISTAKES_KEPT)).long()]
    return [
        Mistake(
            file=data.files[data.test.rows[position]] if data.files else None,
            true=data.classes[data.test.labels[position]],
            predicted=data.classes[predicted[position]],
            png=_thumbnail(image),
        )
        for position, image in zip(chosen.tolist(), data.test.images(chosen), strict=True)
    ]


def _thumbnail(pixels: Tensor) -> str:
    image = Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy())
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
