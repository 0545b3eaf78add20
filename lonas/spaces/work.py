"""A rough model of how long a network takes to train, from its layers."""

import math

from pydantic import FiniteFloat, RootModel

from lonas.spaces.base import Space
from lonas.spaces.layers import placed_blocks


def work_of(space: Space, genome: str) -> dict[str, float]:
    """Plain counts, to which a CPU's time to train on one image is about proportional."""
    convs = [
        each
        for block in placed_blocks(space.layers(genome), space.spec)
        for each in block.branch + block.shortcut
    ]
    return {
        "dense_macs": sum(each.macs for each in convs if each.conv.groups == 1),
        "grouped_macs": sum(each.macs for each in convs if each.conv.groups > 1),
        "outputs": sum(each.convolved.channels * each.convolved.pixels for each in convs),
        "positions": sum(each.convolved.pixels for each in convs),
        "layers": len(convs),
        "weights": sum(each.conv.weights for each in convs),
        # Augmentation works on every pixel, and so does a donor that teaches.
        "pixels": (pixels := math.prod(space.spec.image_size)),
        "donor_pixels": pixels * bool(space.spec.donor),
    }


class WorkModel(RootModel[dict[str, FiniteFloat]]):
    """Seconds for each count of `work_of`, on one machine."""

    def seconds_per_image(self, space: Space, genome: str) -> float:
        return sum(self.root.get(name, 0) * count for name, count in work_of(space, genome).items())
