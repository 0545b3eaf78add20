"""A whole search space in one file: stacks of 3×3 convolutions, written like stack:16-32-32."""

import re

import lonas


class Stacks(lonas.Space):
    name = "stack"

    class Rules(lonas.Space.Rules):
        deepest: int = 4
        widths: tuple[int, ...] = (8, 16, 24, 32)

    def parse(self, text):
        if not re.fullmatch(r"stack:[1-9]\d*(-[1-9]\d*)*", genome := text.strip().lower()):
            raise lonas.LonasError(f"'{text}' is not a stack, such as stack:16-32.")
        return genome

    def count(self, genome):
        height, width = self.spec.image_size
        weights = sum(9 * inputs * outputs for inputs, outputs in self._layers(genome))
        head = _widths(genome)[-1] * self.spec.num_classes
        biases_and_scales = 2 * sum(_widths(genome)) + self.spec.num_classes
        return {"params": weights + head + biases_and_scales, "macs": weights * height * width + head}

    def network(self, genome):
        from torch import nn  # Not at the top, so that `show` stays quick.

        blocks = [
            nn.Sequential(nn.Conv2d(*sizes, 3, padding=1, bias=False), nn.BatchNorm2d(sizes[1]), nn.ReLU())
            for sizes in self._layers(genome)
        ]
        head = nn.Linear(_widths(genome)[-1], self.spec.num_classes)
        return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), head)

    def blocks_of(self, network):
        return list(network)[:-4]

    def random_genome(self, rng):
        return _genome(rng.choices(self.rules.widths, k=rng.randint(1, self.rules.deepest)))

    def random_child(self, genome, rng):
        widths = _widths(genome)
        at = rng.randrange(len(widths))
        widths[at : at + 1] = rng.choices(self.rules.widths, k=rng.randint(0, 2))
        return _genome(widths) if 1 <= len(widths) <= self.rules.deepest else None

    def describe(self, genome):
        boxes = [lonas.Box("3×3", (width, *self.spec.image_size)) for width in _widths(genome)]
        return lonas.Description([{"width": width} for width in _widths(genome)], boxes=boxes)

    def _layers(self, genome):
        return list(zip([self.spec.channels, *_widths(genome)], _widths(genome), strict=False))


def _widths(genome):
    return [int(width) for width in genome.removeprefix("stack:").split("-")]


def _genome(widths):
    return "stack:" + "-".join(map(str, widths))
