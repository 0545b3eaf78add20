"""Quantisation-aware training (QAT): a copy of a model learns to give its logits under int8's rounding."""

import copy
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from lonas.data.augment.crops import shifted
from lonas.data.dataset import Split
from lonas.deploy.lowering import Lowering
from lonas.model.file import Classifier
from lonas.network.channels import equalise_ranges
from lonas.network.rounding import rounding_step
from lonas.runtime.hardware import with_own_torch_state
from lonas.runtime.progress import report_progress

STEPS, BATCH, EQUALISING_IMAGES = 60, 16, 128
# Of each tensor's own size, at the first step.
RATE = 0.0003
ACTIVATION_STEPS = 255


def _on_steps(values: Tensor, step: Tensor) -> Tensor:
    """The gradient passes through the rounding, and reaches the step too, so a wide range is felt."""
    counts = values / (step := step.clamp(min=1e-12))
    return values + (counts.round() - counts).detach() * step


class _Rounded(fx.Interpreter):
    """Rounds the weights, and just those values that the file's operators put out."""

    def __init__(self, classifier: Classifier, weight_steps: int) -> None:
        lowering = Lowering(classifier)
        super().__init__(classifier.network, graph=lowering.graph)
        self._results, self._weight_steps = lowering.results, weight_steps

    def run_node(self, node: fx.Node) -> Any:
        values = super().run_node(node)
        if node not in self._results:
            return values
        return _on_steps(values, (values.max().clamp(min=0) - values.min().clamp(max=0)) / ACTIVATION_STEPS)

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        if not isinstance(layer := self.fetch_attr(target), nn.Conv2d | nn.Linear):
            return super().call_module(target, args, kwargs)
        weight = _on_steps(layer.weight, rounding_step(layer, layer.weight, self._weight_steps))
        return torch.func.functional_call(layer, {"weight": weight}, args, kwargs)


@with_own_torch_state()
def after_qat(classifier: Classifier, train: Split, flips: bool, weight_steps: int) -> Classifier:
    """Cross-layer equalisation comes first. `weight_steps` is the largest number stored for a weight."""
    learner = copy.deepcopy(classifier).requires_grad_()
    rounded, generator = _Rounded(learner, weight_steps), torch.Generator().manual_seed(0)
    some = train.images(torch.arange(min(len(train), EQUALISING_IMAGES))) / 255
    equalise_ranges(learner.network, (some - learner.mean) / learner.std)
    optimiser = torch.optim.Adam(
        {"params": each, "lr": RATE * each.detach().square().mean().sqrt().item()}
        for each in learner.parameters()
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for step in range(STEPS):
        positions = torch.randint(len(train), (BATCH,), generator=generator)
        images = shifted(train.images(positions), flips, generator) / 255
        # A model is too sure of its training images for rounding to show, and less so of their blends.
        images = images.lerp(images.roll(1, 0), torch.rand(BATCH, 1, 1, 1, generator=generator) ** 2 / 2)
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.no_grad():
            wanted = classifier(images)
        optimiser.zero_grad()
        functional.mse_loss(rounded.run((images - learner.mean) / learner.std), wanted).backward()
        optimiser.step()
        schedule.step()
        report_progress("QAT", step + 1, STEPS)
    return learner.requires_grad_(False)
