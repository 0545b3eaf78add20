"""The shape of a feature map."""

from typing import NamedTuple


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.height * self.width

    def then(self, channels: int, stride: int) -> "Shape":
        return Shape(channels, -(-self.height // stride), -(-self.width // stride))


def size_in_words(size: tuple[int, int]) -> str:
    """Cameras give the width first and tensors the height, so an oblong says which is which."""
    height, width = size
    return f"{height}×{width}" + " (height×width)" * (height != width)
