"""Each image's weight gradient at one layer, from the layer's inputs and cotangents."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lonas.scoring.forward import channels_last

Pair = tuple[int, int]
VECTOR_WIDTH = 8
CACHED_ELEMENTS = 2**21
# oneDNN has no fast gradient for a wider kernel.
WIDEST_FAST_DEPTHWISE = 3


@dataclass(frozen=True, slots=True)
class ConvGeometry:
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int

    @property
    def is_pointwise(self) -> bool:
        return self.kernel == (1, 1) and self.padding == (0, 0) and self.groups == 1


def gram(rows: Tensor) -> Tensor:
    rows = rows.reshape(len(rows), -1)
    return rows @ rows.T


def by_position(features: Tensor) -> Tensor:
    """(images, channels, ...) as (images, positions, channels): no copy if channels come last."""
    return features.movedim(1, -1).reshape(len(features), -1, features.shape[1])


def dense_gradients(inputs: Tensor, cotangents: Tensor) -> Tensor:
    """For a weight applied at every position. Both arguments are (images, positions, channels)."""
    return torch.bmm(cotangents.transpose(1, 2), inputs)


def dense_kernel(inputs: Tensor, cotangents: Tensor) -> Tensor:
    """G Gᵀ of `dense_gradients`, without forming G where few positions make that cheaper."""
    images, positions, fan_in = inputs.shape
    fan_out = cotangents.shape[2]
    if images * positions**2 * (fan_in + fan_out) >= (positions + images) * fan_in * fan_out:
        return gram(dense_gradients(inputs, cotangents))
    products = gram(inputs.flatten(0, 1)).mul_(gram(cotangents.flatten(0, 1)))
    return products.view(images, positions, images, positions).sum((1, 3))


def groups_to_merge(weight: Tensor, groups: int) -> int:
    """How many narrow groups a CPU runs faster as one, filled out with zeros to a vector's width."""
    width = weight.shape[1]
    narrow = weight.is_cpu and width in (2, 4) and len(weight) == groups * width
    return VECTOR_WIDTH // width if narrow and groups * width % VECTOR_WIDTH == 0 else 1


def block_diagonal(weight: Tensor, merged: int) -> Tensor:
    """Return the weight of the same convolution with every `merged` groups made into one."""
    if merged == 1:
        return weight
    fan_out, width, *kernel = weight.shape
    identity = torch.eye(merged, dtype=weight.dtype, device=weight.device).view(merged, 1, merged, 1, 1)
    blocks = weight.reshape(-1, merged, width, 1, width, kernel[0] * kernel[1]) * identity
    return channels_last(blocks.reshape(fan_out, merged * width, *kernel))


def conv_gradients(inputs: Tensor, cotangents: Tensor, geometry: ConvGeometry, merged: int) -> Tensor:
    """Return (images, *weight's shape)."""
    images, fan_out, height, width = cotangents.shape
    has_few_patches = height * width <= 4 or (geometry.groups == 1 and min(geometry.stride) > 1)
    if not inputs.is_cpu or has_few_patches:
        return _gradients_from_patches(inputs, cotangents, geometry)
    if geometry.groups == inputs.shape[1] == fan_out and max(geometry.kernel) > WIDEST_FAST_DEPTHWISE:
        return _depthwise_gradients(inputs, cotangents, geometry)
    groups = geometry.groups // merged
    shape = (inputs.shape[1] // groups, *geometry.kernel)

    def weight_gradient(image: Tensor, cotangent: Tensor, groups: int) -> Tensor:
        weight = image.new_empty(cotangent.shape[1], *shape)
        settings = (geometry.stride, geometry.padding, geometry.dilation, False, (0, 0), groups)
        return torch.ops.aten.convolution_backward(
            cotangent, image, weight, None, *settings, (False, True, False)
        )[1]

    if inputs.numel() <= CACHED_ELEMENTS:
        # The batch as one image with a set of groups for each: a transposing copy, but a single call.
        folded = (tensor.flatten(0, 1)[None] for tensor in (inputs, cotangents))
        gradients = weight_gradient(next(folded), next(folded), images * groups)
    else:
        pairs = zip(inputs.split(1), cotangents.split(1), strict=True)
        gradients = torch.stack([weight_gradient(image, cotangent, groups) for image, cotangent in pairs])
    if merged > 1:
        side = VECTOR_WIDTH // merged
        blocks = gradients.reshape(-1, merged, side, merged, side, *geometry.kernel)
        gradients = blocks.diagonal(dim1=1, dim2=3).movedim(-1, 1)
    return gradients.reshape(images, fan_out, -1, *geometry.kernel)


def _depthwise_gradients(inputs: Tensor, cotangents: Tensor, geometry: ConvGeometry) -> Tensor:
    """Each map is convolved with its own cotangents, so the stride and the dilation change places."""
    (height, width), (images, channels) = geometry.kernel, inputs.shape[:2]
    maps, filters = inputs.flatten(0, 1)[None], cotangents.flatten(0, 1)[:, None]
    sums = functional.conv2d(
        maps, filters, None, geometry.dilation, geometry.padding, geometry.stride, len(filters)
    )
    return sums[0, :, :height, :width].reshape(images, channels, 1, height, width)


def _gradients_from_patches(inputs: Tensor, cotangents: Tensor, geometry: ConvGeometry) -> Tensor:
    images, fan_out, height, width = cotangents.shape
    groups, (pad_y, pad_x) = geometry.groups, geometry.padding
    padded = functional.pad(inputs, (pad_x, pad_x, pad_y, pad_y)) if pad_x or pad_y else inputs
    image_step, channel_step, y_step, x_step = padded.stride()
    group_width = inputs.shape[1] // groups
    patches = padded.as_strided(
        (images, groups, height, width, *geometry.kernel, group_width),
        (
            image_step,
            channel_step * group_width,
            y_step * geometry.stride[0],
            x_step * geometry.stride[1],
            y_step * geometry.dilation[0],
            x_step * geometry.dilation[1],
            channel_step,
        ),
    ).reshape(images * groups, height * width, -1)
    gradients = torch.bmm(cotangents.reshape(images * groups, fan_out // groups, -1), patches)
    return gradients.view(images, fan_out, *geometry.kernel, group_width).movedim(-1, 2)


def scale_gradients(inputs: Tensor, cotangents: Tensor, mean: Tensor, inverse_deviation: Tensor) -> Tensor:
    """For a BN scale: the sum over positions of cotangent × normalised input."""
    inputs, cotangents = by_position(inputs), by_position(cotangents)
    return ((inputs * cotangents).sum(1) - mean * cotangents.sum(1)) * inverse_deviation
