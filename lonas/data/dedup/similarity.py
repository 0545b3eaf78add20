"""The similarity of two images, from their aligned grey thumbnails."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from lonas.data.readers.scale import Array

SIDE = 32
# The longest way that aligning may move a corner, as a share of the side.
FURTHEST_MOVE = 0.12
ALIGNING_STEPS = ((SIDE // 2, 3), (SIDE, 2))
# On a plain ground, raising the faint slopes raises only noise, so `mismatches` does not align such images.
TEXTURED_SHARE, TEXTURED_SLOPE, PLAIN_PENALTY = 0.4, 0.08, 2
# Re-encoding and a sensor's noise stay below this mismatch.
BY_NOISE, FAINT_WEIGHT = 0.15, 0.8
# A sharp photo's squared second differences are at least this share of its first.
SHARP = 0.9
AT_ONCE, PATCH = 256, 3


def thumbnail_of(image: Image.Image) -> bytes:
    return image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def thumbnail_of_values(values: Array) -> bytes:
    """Of (height, width, bands) in any type. Deep ones are stretched, so the set's range plays no part."""
    grey = (
        values[..., 0]
        if values.shape[2] < 3
        else values[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
    )
    plane = Image.fromarray(np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0))
    small = np.asarray(plane.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float64)
    if values.dtype != np.uint8:
        small = (small - small.min()) * (255 / (np.ptp(small) or 1))
    return small.round().astype(np.uint8).tobytes()


def _slopes(images: Tensor) -> Tensor:
    """Across and down, between each four pixels."""
    rising, falling = images[..., 1:, 1:] - images[..., :-1, :-1], images[..., :-1, 1:] - images[..., 1:, :-1]
    return torch.cat([rising + falling, rising - falling], 1) / 2


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return (2 - 2 * functional.cosine_similarity(first.flatten(1), second.flatten(1))).clamp(min=0).sqrt()


def _mismatch(first: Tensor, second: Tensor) -> Tensor:
    """Of the slopes, since smooth lighting is what distinct images most often share.

    Distinct images may also share strong edges or a fine grid, which would hide the rest. So it is the worst
    of three looks: plain, from afar, and with faint slopes raised.
    """
    ours, theirs = _slopes(first), _slopes(second)
    result = _apart(ours, theirs)
    from_afar = _apart(*(_slopes(functional.avg_pool2d(each, 4)) for each in (first, second)))
    if (doubtful := result > BY_NOISE).any():
        faint = _apart(*(each[doubtful].sign() * each[doubtful].abs().sqrt() for each in (ours, theirs)))
        result[doubtful] = result[doubtful].maximum(FAINT_WEIGHT * faint)
    return result.maximum(from_afar)


def _is_textured(images: Tensor) -> Tensor:
    slopes = _slopes(functional.avg_pool2d(images, 2)).square().sum(1).sqrt().flatten(1)
    return (slopes > TEXTURED_SLOPE * slopes.amax(1, keepdim=True)).float().mean(1) > TEXTURED_SHARE


def _softened(images: Tensor) -> Tensor:
    """A thumbnail's finest detail is partly aliasing, which does not move with the image."""
    kernel = torch.tensor([1.0, 4.0, 1.0])
    return functional.conv2d(functional.pad(images, [1] * 4, "replicate"), kernel.outer(kernel)[None, None])


def _detail(images: Tensor) -> Tensor:
    """1 for a sharp photo. Tiny or blurred images have so little to differ in that they match by chance."""
    bends, slopes = (
        torch.add(*(images.diff(order, axis).flatten(1).square().sum(1) for axis in (2, 3)))
        for order in (2, 1)
    )
    return (bends / slopes / SHARP).clamp(0.42, 1)


def _inside(images: Tensor) -> Tensor:
    edge = round(FURTHEST_MOVE * images.shape[-1])
    return images[..., edge:-edge, edge:-edge]


def _grid(side: int) -> Tensor:
    """(x, y, 1) for each pixel that no allowed move takes outside."""
    line = (torch.arange(side) + 0.5) * (2 / side) - 1
    places = torch.stack([*torch.meshgrid(line, line, indexing="xy"), torch.ones(side, side)])
    return _inside(places).movedim(0, 2)


def _moved(images: Tensor, moves: Tensor, mode: str = "bilinear") -> Tensor:
    grid = torch.einsum("yxk,nck->nyxc", _grid(images.shape[-1]), moves + torch.eye(2, 3))
    return functional.grid_sample(images, grid, mode, "border", align_corners=False)


def _aligned(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inside of the second, moved onto the first, and whether that move is slight.

    These are Lucas and Kanade's steps, for a shift, zoom and turn beside a change of brightness and contrast.
    """
    moves = torch.zeros(len(first), 2, 3)
    for side, steps in ALIGNING_STEPS:
        ours, theirs = (functional.avg_pool2d(each, SIDE // side) for each in (first, second))
        down, across = (_inside(each).flatten(1) * side / 2 for each in torch.gradient(ours, dim=(2, 3)))
        target, places = _inside(ours).flatten(1), _grid(side).flatten(0, 1).T
        effects = [across[:, None] * places, down[:, None] * places, target[:, None]]
        basis = torch.cat([*effects, torch.ones_like(target)[:, None]], 1)
        # Diagonal stripes make this singular. The moves are then not finite, and so not slight.
        solver = torch.linalg.solve_ex(basis @ basis.mT + 0.01 * torch.eye(8), basis).result
        for _ in range(steps):
            found = (solver @ _moved(theirs, moves).flatten(1)[..., None])[..., 0]
            moves = moves - (found[:, :6] / found[:, 6:7].clamp(min=0.5)).view(-1, 2, 3)
    is_slight = moves.abs().sum(2).amax(1) <= 2 * FURTHEST_MOVE
    return _moved(second, moves.where(is_slight[:, None, None], 0), "bicubic"), is_slight


def _aligned_mismatch(first: Tensor, second: Tensor) -> Tensor:
    moved, is_slight = _aligned(first, second)
    return _mismatch(_inside(first), moved).where(is_slight, math.inf)


def mismatches(thumbnails: Array, pairs: Tensor, mirrored: Tensor) -> Tensor:
    """0 for equal images, and 1.4 or more for unrelated ones."""
    results = [torch.empty(0)]
    for start in range(0, len(pairs), AT_ONCE):
        rows, flips = pairs[start : start + AT_ONCE], mirrored[start : start + AT_ONCE]
        first, second = (torch.from_numpy(thumbnails[each.numpy()])[:, None].float() for each in rows.T)
        second[flips] = second[flips].flip(3)
        result = _mismatch(first, second)
        if len(far := (result > BY_NOISE).nonzero().flatten()):
            is_textured = _is_textured(first[far])
            result[far[~is_textured]] *= PLAIN_PENALTY
            if len(far := far[is_textured]):
                ours, theirs = (functional.instance_norm(_softened(each[far])) for each in (first, second))
                result[far] = result[far].fmin(_aligned_mismatch(ours, theirs))
        results.append(result / _detail(first))
    return torch.cat(results)


class Patches:
    """Some images, to compare with others patch by patch. An error is a share of all that an image shows."""

    def __init__(self, thumbnails: Array, rows: Tensor) -> None:
        self._thumbnails = thumbnails
        self._images = self._prepared(rows)
        self._slopes = _slopes(_inside(self._images))
        raw = torch.from_numpy(thumbnails[rows.numpy()])[:, None].float()
        self.are_plain, self.detail = ~_is_textured(raw), _detail(raw)

    def _prepared(self, rows: Tensor) -> Tensor:
        return functional.instance_norm(
            _softened(torch.from_numpy(self._thumbnails[rows.numpy()])[:, None].float())
        )

    def errors(self, others: Tensor, mirrored: bool = False) -> Tensor:
        """The squared differences of the slopes, as the images lie or aligned, whichever is less in all."""
        theirs = self._prepared(others).flip(3) if mirrored else self._prepared(others)
        still, moved = (
            functional.avg_pool2d(
                (self._slopes - _slopes(each)).square().sum(1), PATCH, 1, PATCH // 2
            ).flatten(1)
            for each in (_inside(theirs), _aligned(self._images, theirs)[0])
        )
        return (
            still.where(still.sum(1, True) <= moved.sum(1, True), moved)
            / self._slopes.square().sum((1, 2, 3))[:, None]
        )

    def collage_errors(self, others: Tensor) -> Tensor:
        """Each patch is compared with the one that suits it best, among a row of other images."""
        return torch.stack([self.errors(each) for each in others.T]).amin(0)
