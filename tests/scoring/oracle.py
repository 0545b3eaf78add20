"""The NTK by the definition, sharing no code with lonas."""

import copy

import torch
from torch import nn

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def _with_constant_statistics(layer):
    def forward(inputs):
        axes = [0, *range(2, inputs.dim())]
        mean = inputs.mean(axes, keepdim=True).detach()
        variance = inputs.var(axes, keepdim=True, unbiased=False).detach()
        outputs = (inputs - mean) / (variance + layer.eps).sqrt()
        if not layer.affine:
            return outputs
        return outputs * layer.weight.view(mean.shape) + layer.bias.view(mean.shape)

    return forward


def oracle_kernel(module, images, method):
    module = copy.deepcopy(module).eval().requires_grad_()
    for layer in module.modules():
        if isinstance(layer, NORMS):
            layer.train()
            if method == "one-pass":
                layer.forward = _with_constant_statistics(layer)
    weights = [value for name, value in module.named_parameters() if "weight" in name]
    rows = []
    for logits in module(images.clone()):
        gradients = torch.autograd.grad(
            logits.sum(), weights, retain_graph=True, allow_unused=True, materialize_grads=True
        )
        rows.append(torch.cat([gradient.flatten() for gradient in gradients]))
    jacobian = torch.stack(rows)
    return jacobian @ jacobian.T


def relative_error(found, expected):
    return ((found - expected).abs().max() / expected.abs().max()).item()
