"""The training images whose labels the other images speak most against. Nothing is relabelled."""

import torch
from torch import nn
from torch.nn import functional

from lonas.data.augment.choice import IMAGES, shrunken_images
from lonas.data.batches import labelled_sample
from lonas.data.dataset import ImageData
from lonas.data.kernel import PatchFeatures, block_weights, leave_one_out_residuals
from lonas.model.mistakes import MISTAKES_KEPT, as_mistakes
from lonas.runs.assessment import Mistake
from lonas.training.distillation.teacher import Teacher

MOST_IMAGES, FEWEST_PER_CLASS = 2_000, 5
# Heavy, so that a wrong label sways its neighbours little.
PENALTY = 0.3


def doubtful_labels(data: ImageData, donor: nn.Module | None, device: torch.device) -> list[Mistake]:
    """The most doubtful first. A donor's features join the kernel's own."""
    split = data.train.subset(labelled_sample(data.train, MOST_IMAGES, 0, fewest_per_class=FEWEST_PER_CLASS))
    classes, labels = split.labels.unique(return_inverse=True)
    if not 1 < len(classes) < len(labels):
        return []
    images = shrunken_images(split) / 255
    features = PatchFeatures(images)(images)
    if donor:
        pooled = [each.cpu() for each, _ in Teacher(donor, data.image_size, device).outputs(split)]
        features.append(torch.cat(pooled).clamp(min=0).sqrt())
    some = labels.argsort(stable=True)[: 2 * IMAGES]
    weights = block_weights([block[some] for block in features], labels[some])
    predictions = functional.one_hot(labels) - leave_one_out_residuals([features], labels, weights, PENALTY)
    best, own = predictions.max(1), predictions.gather(1, labels[:, None])[:, 0]
    # An image that is alone in its class has none to speak for it.
    doubts = (best.values - own) * (labels.bincount()[labels] > 1)
    chosen = doubts.argsort(descending=True)[: min(MISTAKES_KEPT, int((doubts > 0).sum()))]
    return as_mistakes(data, split.subset(chosen), classes[best.indices[chosen]])
