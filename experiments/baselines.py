"""The other ways to get a kernel, and the training step that is their floor."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional


def stock_loop(network: nn.Module, images: Tensor, rows: int | None = None) -> Tensor:
    """The way LoNAS and TE-NAS get `exact`: call backward once for each image. `rows` stops it early."""
    weights = [value for name, value in network.named_parameters() if name.endswith("weight")]
    jacobian = []
    for logits in network.train()(images)[:rows]:
        network.zero_grad()
        logits.sum().backward(retain_graph=True)
        jacobian.append(torch.cat([each.grad.flatten() for each in weights if each.grad is not None]))
    stacked = torch.stack(jacobian)
    return stacked @ stacked.T


def torch_func(network: nn.Module, images: Tensor) -> Tensor:
    """The one-pass kernel by vmap of grad, after a forward pass that fixes BN's statistics."""
    statistics: dict[str, Tensor] = {}
    names = {layer: name for name, layer in network.named_modules() if isinstance(layer, nn.BatchNorm2d)}

    def keep(layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
        assert isinstance(layer, nn.BatchNorm2d)
        assert layer.running_mean is not None and layer.running_var is not None
        count = inputs[0].numel() // layer.num_features
        statistics[f"{names[layer]}.running_mean"] = layer.running_mean
        statistics[f"{names[layer]}.running_var"] = layer.running_var * (count - 1) / count

    hooks = [layer.register_forward_hook(keep) for layer in names]
    for layer in names:
        layer.momentum = 1.0
    with torch.no_grad():
        network.train()(images)
    for hook in hooks:
        hook.remove()
    values = {name: value.detach() for name, value in network.eval().named_parameters()}
    weights = {name: values.pop(name) for name in list(values) if name.endswith("weight")}

    def logit_sum(chosen: dict[str, Tensor], image: Tensor) -> Tensor:
        return functional_call(network, (chosen, values, statistics), image[None]).sum()

    gradients = [each.flatten(1) for each in vmap(grad(logit_sum), (None, 0))(weights, images).values()]
    return torch.stack([each @ each.T for each in gradients]).sum(0)


def training_step(network: nn.Module, images: Tensor) -> Callable[[], None]:
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-6, momentum=0.9, foreach=True)
    labels = torch.arange(len(images), device=images.device) % 10

    def step() -> None:
        optimiser.zero_grad()
        functional.cross_entropy(network.train()(images), labels).backward()
        optimiser.step()

    return step
