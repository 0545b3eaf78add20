"""The one-pass NTK of many images, a few at a time, so that its memory does not grow with their number.

Each image's gradient is folded into a vector of fixed length, with random signs: a count sketch. Products of
those vectors are the kernel's entries, give or take a percent of its diagonal.
"""

import copy
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lonas.runtime.hardware import in_fast_precision
from lonas.scoring import per_image
from lonas.scoring.foreign import as_batch
from lonas.scoring.forward import StandIn, channels_last, is_own_network, scoring_mode
from lonas.scoring.ntk import blaming_the_module
from lonas.scoring.one_pass import Tape, taped_pass
from lonas.scoring.rows import jacobian_rows

LENGTH = 2**13
# Enough for steady statistics in BN.
IMAGES_AT_ONCE = 32
GRAM_ROWS = 64


class _Folding:
    """Where each weight's gradient goes. Weights are known by their place among the module's."""

    def __init__(self, weights: list[Tensor]) -> None:
        sizes, generator = [each.numel() for each in weights], torch.Generator().manual_seed(0)
        signs = torch.randint(2, (sum(sizes),), generator=generator, dtype=torch.int8).mul_(2).sub_(1)
        self._signs = signs.to(weights[0]).split(sizes)
        self._starts = [sum(sizes[:place]) % LENGTH for place in range(len(sizes))]
        self.length = min(LENGTH, sum(sizes))

    def add(self, sketches: Tensor, place: int, gradients: Tensor) -> None:
        gradients, signs, start, done = gradients.flatten(1), self._signs[place], self._starts[place], 0
        while done < len(signs):
            count = min(LENGTH - start, len(signs) - done)
            part = slice(done, done + count)
            sketches[:, start : start + count].addcmul_(gradients[:, part], signs[part])
            start, done = 0, done + count


class _SketchingTape(Tape):
    def __init__(self, stand_in: StandIn, weights: Iterable[Tensor], folding: _Folding) -> None:
        super().__init__(stand_in, weights)
        self._places = {id(weight): place for place, weight in enumerate(stand_in.weights)}
        self._folding = folding
        self.sketches = stand_in.weights[0].new_zeros(len(stand_in.images), folding.length)

    def add(self, weight: Tensor, gradients: Tensor) -> None:
        self._folding.add(self.sketches, self._places[id(weight)], gradients)

    def add_dense(self, weight: Tensor, inputs: Tensor, cotangents: Tensor) -> None:
        self.add(weight, per_image.dense_gradients(inputs, cotangents))

    def add_scale(self, weight: Tensor, gradients: Tensor) -> None:
        self.add(weight, gradients)


def _sketches(stand_in: StandIn, folding: _Folding) -> Tensor:
    tape, outputs, general = taped_pass(stand_in, nullcontext, partial(_SketchingTape, folding=folding))
    rows = jacobian_rows(outputs, general).split([each.numel() for each in general], 1) if general else ()
    for weight, gradients in zip(general, rows, strict=True):
        tape.add(weight, gradients)
    tape.record(outputs)
    return tape.sketches.detach()


def _gram_by_halves(rows: Tensor) -> Tensor:
    """It is symmetric, so only the lower half is multiplied out."""
    lower = rows.new_zeros(len(rows), len(rows))
    for start in range(0, len(rows), GRAM_ROWS):
        end = start + GRAM_ROWS
        lower[start:end, :end] = rows[start:end] @ rows[:end].T
    return lower.tril() + lower.tril(-1).T


def _in_batches(rows: Tensor) -> tuple[Tensor, ...]:
    return rows.tensor_split(max(1, len(rows) // IMAGES_AT_ONCE))


def _last_block_and_its_inputs(module: Any, images: Tensor, order: Tensor) -> tuple[nn.Module, Tensor]:
    """The layers before it take most of a backward pass, and their gradients add nothing to a ranking."""
    rest, last = copy.deepcopy(module.blocks[:-1]).train(), copy.copy(module)
    last._modules = module._modules | {"blocks": module.blocks[-1:]}
    weight = module.head.weight
    # Only on a CPU, where the rounding moves a score by under 0.01.
    with torch.no_grad(), in_fast_precision(torch.device("cpu")):
        parts = [rest(channels_last(images[rows].to(weight))) for rows in _in_batches(order)]
    return last, torch.cat(parts).to(weight)


def sketched_kernel(module: nn.Module, images: Tensor) -> Tensor:
    """BN takes its statistics from each few images, so they are dealt out in a fixed, shuffled order.

    Of a lean or a pruned network, only the last block and the head count.
    """
    images, folding, parts = as_batch(images), None, []
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    with scoring_mode():
        if is_own_network(module) and getattr(module, "is_a_chain", False):
            module, images = _last_block_and_its_inputs(module, images, order)
        else:
            images = images[order]
        for some in _in_batches(images):
            stand_in = StandIn(module, some)
            folding = folding or _Folding(stand_in.weights)
            with blaming_the_module(stand_in):
                parts.append(_sketches(stand_in, folding))
        places = order.argsort().to(parts[0].device)
        return _gram_by_halves(torch.cat(parts))[places][:, places]
