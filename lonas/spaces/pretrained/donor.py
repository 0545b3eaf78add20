"""A pretrained MobileNetV4 from timm, as plain convolutions with BN folded in."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lonas.errors import LonasError
from lonas.network.hub import pretrained_model
from lonas.network.origin import Origin
from lonas.spaces.pretrained.genome import KERNELS, Block, Blocks

IMAGENET_CAUTION = "timm advises that ImageNet's non-commercial terms may apply to weights trained on it"


class Folded(NamedTuple):
    weight: Tensor
    bias: Tensor
    stride: int
    groups: int
    activated: bool


@dataclass(frozen=True, eq=False)
class Donor:
    blocks: Blocks
    convs: tuple[tuple[Folded, ...], ...]
    """Those of each block."""
    mean: Tensor
    std: Tensor
    origin: Origin


class _Unsupported(Exception):
    pass


def _folded(name: str, conv: Any, norm: Any) -> Folded:
    """timm's BN has the activation inside it."""
    if type(conv) is not nn.Conv2d or conv.kernel_size not in [(each, each) for each in KERNELS]:
        raise _Unsupported(name, conv)
    if (
        conv.dilation != (1, 1)
        or conv.stride[0] > 2
        or conv.groups not in (1, conv.out_channels)
        or conv.bias is not None
    ):
        raise _Unsupported(name, conv)
    if not isinstance(norm, nn.BatchNorm2d) or norm.running_var is None or norm.running_mean is None:
        raise _Unsupported(name, norm)
    if type(activation := getattr(norm, "act", nn.Identity())) not in (nn.ReLU, nn.Identity):
        raise _Unsupported(name, activation)
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    weight, bias = conv.weight * scale[:, None, None, None], norm.bias - scale * norm.running_mean
    return Folded(weight, bias, conv.stride[0], conv.groups, isinstance(activation, nn.ReLU))


def _require_only(name: str, module: nn.Module, *known: str) -> None:
    for part, child in module.named_children():
        if part not in known and not isinstance(child, nn.Identity):
            raise _Unsupported(f"{name}.{part}", child)


def _convs_of(name: str, block: Any) -> Iterator[tuple[Folded, ...]]:
    kind = type(block).__name__
    if kind == "UniversalInvertedResidual" and block.has_skip != any(
        each.stride[0] > 1 for each in block.modules() if isinstance(each, nn.Conv2d)
    ):
        _require_only(name, block, *(names := ("dw_start", "pw_exp", "dw_mid", "pw_proj")))
        parts = {f"{name}.{each}": getattr(block, each) for each in names}
        parts = {path: part for path, part in parts.items() if not isinstance(part, nn.Identity)}
        for path, part in parts.items():
            _require_only(path, part, "conv", "bn")
        yield tuple(_folded(path, part.conv, part.bn) for path, part in parts.items())
    elif kind in ("ConvBnAct", "EdgeResidual") and not block.has_skip:
        pairs = [("conv", "bn1")] if kind == "ConvBnAct" else [("conv_exp", "bn1"), ("conv_pwl", "bn2")]
        _require_only(name, block, *(each for pair in pairs for each in pair))
        for conv, norm in pairs:
            yield (_folded(f"{name}.{conv}", getattr(block, conv), getattr(block, norm)),)
    else:
        raise _Unsupported(name, block)


def _block(number: int, convs: tuple[Folded, ...]) -> Block:
    width, stride = len(convs[-1].weight), any(each.stride > 1 for each in convs)
    if len(convs) == 1:
        return Block(number, width, 0, 1, convs[0].weight.shape[3], stride, not convs[0].activated)
    first, middle = (each.weight.shape[3] if each.groups > 1 else 1 for each in (convs[0], convs[-2]))
    return Block(number, width, convs[-1].weight.shape[1], first, middle, stride)


def _all_convs(model: Any) -> list[tuple[Folded, ...]]:
    if not all(hasattr(model, each) for each in ("conv_stem", "bn1", "blocks")):
        raise _Unsupported(*next(model.named_children()))
    convs: list[tuple[Folded, ...]] = [(_folded("conv_stem", model.conv_stem, model.bn1),)]
    for stage, blocks in model.blocks.named_children():
        for place, block in blocks.named_children():
            convs += _convs_of(f"blocks.{stage}.{place}", block)
    return convs


@lru_cache(maxsize=2)
@torch.inference_mode(False)
@torch.no_grad()
def _donor(name: str, stamp: object) -> Donor:
    model = pretrained_model(name, "donor", caution=IMAGENET_CAUTION)
    try:
        convs = _all_convs(model)
    except _Unsupported as error:
        path, layer = error.args
        raise LonasError(
            f"lonas cannot prune the donor {name}: its layer {path} is a {type(layer).__name__} "
            "that it does not know. A donor is timm's mobilenetv4_conv_small, _medium or _large, but none of "
            "their aa or blur variants."
        ) from None
    # Of the weights as stored, since folding rounds differently on other machines.
    digest = hashlib.sha256(b"".join(each.numpy().tobytes() for each in model.state_dict().values()))
    if not all(
        each.weight.isfinite().all() and each.bias.isfinite().all() for block in convs for each in block
    ):
        raise LonasError(f"The donor {name} is damaged: some of its weights are not finite.")
    about = model.pretrained_cfg
    licence = f"{about.get('license') or 'an unknown licence'}; {IMAGENET_CAUTION}"
    origin = Origin(kind="donor", digest=digest.hexdigest()[:16], name=Path(name).name, licence=licence)
    blocks = tuple(_block(*each) for each in enumerate(convs))
    return Donor(blocks, tuple(convs), torch.tensor(about["mean"]), torch.tensor(about["std"]), origin)


def donor_named(name: str) -> Donor:
    """A folder is read again once its files have changed."""
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    return _donor(name, tuple(each.stat().st_mtime_ns for each in files if each.is_file()))
