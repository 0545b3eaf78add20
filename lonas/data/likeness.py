"""How alike two images are, from their grey thumbnails."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from lonas.data.scale import Array

SIDE = 32
# The longest way that aligning may move a corner, as a share of the side.
FURTHEST_MOVE = 0.12
ALIGNING_STEPS = ((SIDE // 2, 3), (SIDE, 2))
# A plain shape on a plain ground matches every other such shape once it is moved, so it is never aligned,
# and has to match more closely.
TEXTURED_SHARE, TEXTURED_SLOPE, PLAIN_PENALTY = 0.4, 0.08, 2
# Re-encoding and a sensor's noise stay below this mismatch.
BY_NOISE, FAINT_WEIGHT = 0.15, 0.8
# A sharp photo's squared second differences are at least this share of its first.
SHARP = 0.9
AT_ONCE = 256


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


def _aligned_mismatch(first: Tensor, second: Tensor) -> Tensor:
    """Lucas and Kanade's steps, for a shift, zoom and turn beside a change of brightness and contrast."""
    moves = torch.zeros(len(first), 2, 3)
    for side, steps in ALIGNING_STEPS:
        ours, theirs = (functional.avg_pool2d(each, SIDE // side) for each in (first, second))
        down, across = (_inside(each).flatten(1) * side / 2 for each in torch.gradient(ours, dim=(2, 3)))
        target, places = _inside(ours).flatten(1), _grid(side).flatten(0, 1).T
        effects = [across[:, None] * places, down[:, None] * places, target[:, None]]
        basis = torch.cat([*effects, torch.ones_like(target)[:, None]], 1)
        solver = torch.linalg.solve(basis @ basis.mT + 0.01 * torch.eye(8), basis)
        for _ in range(steps):
            found = (solver @ _moved(theirs, moves).flatten(1)[..., None])[..., 0]
            moves = moves - (found[:, :6] / found[:, 6:7].clamp(min=0.5)).view(-1, 2, 3)
    is_slight = moves.abs().sum(2).amax(1) <= 2 * FURTHEST_MOVE
    return _mismatch(_inside(first), _moved(second, moves, "bicubic")).where(is_slight, math.inf)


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
