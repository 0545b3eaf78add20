"""Images of none of the classes, for outlier exposure (Hendrycks et al., 2019). Values are in 0 to 1.

They are noise, and the user's own images bent and recoloured past recognition, so they need no other photos.
"""

import math

import torch
from torch import Generator, Tensor
from torch.nn import functional

from lonas.data.augment.crops import sampling_grid


class _Draws:
    """Random tensors with a row for each of some images."""

    def __init__(self, images: Tensor, generator: Generator) -> None:
        self._images, self._generator = images, generator
        self._count, self._channels, *self._size = images.shape

    def _uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return torch.empty(self._count, channels, 1, 1).uniform_(low, high, generator=self._generator)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(self._count, *shape, generator=self._generator)

    def _smooth(self, channels: int, cells: int) -> Tensor:
        return functional.interpolate(self._normal(channels, cells, cells), self._size, mode="bicubic")

    def _fractal(self, channels: int) -> Tensor:
        """Noise of unit variance, from fine to cloudy, with a grain that runs down or across."""
        down, across = torch.fft.fftfreq(self._size[0])[:, None], torch.fft.rfftfreq(self._size[1])
        frequencies = (down.square() * self._uniform(-1.5, 1.5).exp() + across.square()).sqrt()
        frequencies[..., 0, 0] = torch.inf
        spectrum = torch.fft.rfft2(self._normal(channels, *self._size)) * frequencies ** -self._uniform(
            0.3, 2.8
        )
        noise = torch.fft.irfft2(spectrum, self._size)
        return noise / noise.std((1, 2, 3), keepdim=True)

    def _colour(self) -> Tensor:
        return self._uniform().lerp(self._uniform(channels=self._channels), self._uniform())

    def blank(self) -> Tensor:
        """Flat, and often black. Some have a sensor's noise, from faint to overwhelming."""
        flat = self._colour() * self._uniform(-0.2, 1.3).clamp(0, 1)
        mottling = 0.3 * self._uniform() ** 4 * self._fractal(self._channels)
        return flat + mottling + 0.4 * self._uniform() ** 6 * self._normal(self._channels, *self._size)

    def texture(self) -> Tensor:
        tint = 1 + 0.5 * self._normal(self._channels, 1, 1)
        return self._colour() + 0.25 * self._uniform() ** 2 * tint * self._fractal(1)

    def _warped(self, images: Tensor, bending: float, sides: tuple[float, float]) -> Tensor:
        """A turned and bent box of each image, with sides between those shares of the image's."""
        angle = self._uniform(0, 2 * math.pi).flatten()
        turns = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        scales = self._uniform(math.log(sides[0]), math.log(sides[1]), 2).exp().view(-1, 1, 2)
        matrices = torch.cat([turns * scales, self._uniform(-1, 1, 2).view(-1, 2, 1)], 2)
        grid = sampling_grid(matrices, images.shape[2:])
        grid += (bending * self._uniform() * self._smooth(2, 4)).movedim(1, 3)
        return functional.grid_sample(images, grid, "bilinear", "reflection", False)

    def _recoloured(self, images: Tensor) -> Tensor:
        mixing = 0.7 * self._uniform()[:, 0] * self._normal(self._channels, self._channels)
        mixing += 0.6 * self._normal(1, self._channels)
        return self._colour() + torch.einsum("nij,njhw->nihw", mixing, images - images.mean((2, 3), True))

    def _on_a_ground(self, thing: Tensor, ground: Tensor) -> Tensor:
        down, across = (torch.linspace(-1, 1, side).square() for side in self._size)
        inside = self._uniform(0.4, 0.9) - (down[:, None] + across).sqrt() + 0.25 * self._smooth(1, 6)
        return ground.lerp(thing, (30 * inside).sigmoid())

    def _shaded(self) -> Tensor:
        """One colour, with the light and shade of a real image."""
        shading = self._warped(self._images.mean(1, True), 0.3, (0.15, 1.5))
        return self._colour() + 0.7 * self._uniform() * (shading - shading.mean((2, 3), True))

    def distorted(self) -> Tensor:
        return self._recoloured(self._warped(self._images, 0.5, (0.3, 2.5)))

    def patterned_thing(self) -> Tensor:
        ground = torch.where(self._uniform() < 0.5, self.texture(), self.distorted().roll(1, 0))
        return self._on_a_ground(self.distorted(), ground)

    def plain_thing(self) -> Tensor:
        return self._on_a_ground(self._shaded(), self._shaded())

    def collage(self) -> Tensor:
        first, second, third = (self._warped(self._images.roll(by, 0), 0.1, (0.3, 3)) for by in range(3))
        pasted = torch.where(self._smooth(1, 3) > 0.2, second, first)
        return self._recoloured(torch.where(self._smooth(1, 3) > 0.2, third, pasted))


_KINDS = (
    _Draws.blank,
    _Draws.texture,
    _Draws.distorted,
    _Draws.patterned_thing,
    *[_Draws.collage] * 2,
    *[_Draws.plain_thing] * 3,
)


def drawn_outliers(images: Tensor, generator: Generator) -> Tensor:
    """As many as there are images, which are on the CPU, with their kinds in a random order."""
    kinds = [_KINDS[each] for each in torch.randperm(len(_KINDS), generator=generator)]
    parts = zip(kinds, images.tensor_split(len(_KINDS)), strict=True)
    drawn = torch.cat([kind(_Draws(part, generator)) for kind, part in parts if len(part)])
    return drawn.clamp_(0, 1)[torch.randperm(len(drawn), generator=generator)]


def empty_frames(channels: int, size: tuple[int, int]) -> Tensor:
    """For a test: black, white, greys, flat colours and noise, as a covered or broken camera gives."""
    generator = torch.Generator().manual_seed(0)
    greys = torch.linspace(0, 1, 10).view(-1, 1, 1, 1).expand(-1, channels, *size)
    colours = torch.rand(10, channels, 1, 1, generator=generator).expand(-1, -1, *size)
    noise = torch.rand(10, channels, *size, generator=generator)
    return torch.cat([greys, colours, noise * torch.linspace(0.1, 1, 10).view(-1, 1, 1, 1)])
