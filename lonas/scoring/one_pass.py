"""The NTK with BN's batch statistics held constant, from one backward pass.

With those statistics constant the images decouple, so one backward pass gives every image's cotangent
at every layer. Each layer adds G Gᵀ of its per-image weight gradients G to the kernel, and drops G.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lonas.scoring import per_image
from lonas.scoring.forward import StandIn
from lonas.scoring.rows import kernel_from_rows

Watch = Callable[[], AbstractContextManager[object]]
OnCotangent = Callable[[Tensor], None]


class _ConstantStatisticsNorm(torch.autograd.Function):
    """Normalises with the batch's statistics. Its backward pass is a plain scale."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, scale: Tensor | None, shift: Tensor | None, eps: float) -> Any:
        outputs, mean, inverse_deviation = torch.native_batch_norm(
            inputs, scale, shift, None, None, True, 0.0, eps
        )
        slope = inverse_deviation if scale is None else scale * inverse_deviation
        ctx.slope = slope.view(-1, *[1] * (inputs.dim() - 2))
        ctx.mark_non_differentiable(mean, inverse_deviation)
        ctx.set_materialize_grads(False)
        return outputs, mean, inverse_deviation

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor | None, *_: None) -> Any:
        return None if cotangents is None else cotangents * ctx.slope, None, None, None


def _pair(value: int | Iterable[int]) -> per_image.Pair:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values[0], values[-1]


class Tape(TorchFunctionMode):
    """Takes over convolution, linear and BN calls on the given weights, and sums their kernels.

    Working on calls, not modules, covers functional code, subclasses and tied weights alike.
    """

    def __init__(self, stand_in: StandIn, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._count = len(stand_in.images)
        self._own = {id(weight) for weight in weights}
        self._uses: Counter[int] = Counter()
        self._shared_gradients: dict[int, Tensor] = {}
        self._scale_gradients: list[Tensor] = []
        self._kernel = stand_in.empty_kernel()
        # Gives the first layer's output a gradient, without one for any weight or image.
        self.anchor = self._kernel.new_zeros(()).requires_grad_()
        self._recording = False
        self._silent_images: Tensor | None = None
        self._mixing: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.conv2d:
            return self._convolution(*args, **kwargs)
        if func is functional.linear:
            return self._linear(*args, **kwargs)
        if func is functional.batch_norm:
            return self._batch_norm(*args, **kwargs)
        return func(*args, **kwargs)

    def _handles(self, inputs: Tensor, weight: Tensor | None) -> bool:
        return id(weight) in self._own and inputs.dim() > 1 and len(inputs) == self._count

    def _convolution(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        size = _pair(weight.shape[2:])
        if isinstance(padding, str):
            spans = [
                step * (side - 1) * (padding == "same")
                for step, side in zip(_pair(dilation), size, strict=True)
            ]
            if all(span % 2 == 0 for span in spans):
                padding = [span // 2 for span in spans]
        if not self._handles(input, weight) or input.dim() != 4 or isinstance(padding, str):
            return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)
        geometry = per_image.ConvGeometry(size, _pair(stride), _pair(padding), _pair(dilation), groups)
        inputs, merged = input.detach(), per_image.groups_to_merge(weight, groups)

        def record(cotangents: Tensor) -> None:
            if geometry.is_pointwise:
                read = inputs[:, :, :: geometry.stride[0], :: geometry.stride[1]]
                self.add_dense(weight, per_image.by_position(read), per_image.by_position(cotangents))
            else:
                self.add(weight, per_image.conv_gradients(inputs, cotangents, geometry, merged))

        wide = per_image.block_diagonal(weight.detach(), merged)
        outputs = functional.conv2d(input, wide, bias, stride, padding, dilation, groups // merged)
        return self._watch(outputs, weight, record)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not self._handles(input, weight) or weight.dim() != 2:
            return functional.linear(input, weight, bias)
        fan_out, fan_in = weight.shape
        inputs = input.detach().reshape(self._count, -1, fan_in)

        def record(cotangents: Tensor) -> None:
            self.add_dense(weight, inputs, cotangents.reshape(self._count, -1, fan_out))

        # The hook goes on the flat result: a hook on a view is lost when the view is changed in place.
        flat = functional.linear(input.reshape(-1, fan_in), weight.detach(), bias)
        flat = self._watch(flat, weight, record)
        return flat if input.dim() == 2 else flat.view(*input.shape[:-1], fan_out)

    def _batch_norm(
        self,
        input: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        inputs = input.detach()
        if not training:
            return functional.batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
        derived_shift = bias is not None and bias.requires_grad
        if weight is None or derived_shift or not self._handles(input, weight):
            variance, mean = torch.var_mean(inputs, [0, *range(2, input.dim())], correction=0)
            return functional.batch_norm(input, mean, variance, weight, bias, eps=eps)
        outputs, mean, inverse_deviation = _ConstantStatisticsNorm.apply(input, weight.detach(), bias, eps)

        def record(cotangents: Tensor) -> None:
            self.add_scale(weight, per_image.scale_gradients(inputs, cotangents, mean, inverse_deviation))

        return self._watch(outputs, weight, record)

    def _watch(self, outputs: Tensor, weight: Tensor, record: OnCotangent) -> Tensor:
        if not torch.is_grad_enabled():
            return outputs
        self._uses[id(weight)] += 1
        pending = [record]

        def on_cotangent(cotangents: Tensor | None) -> None:
            if cotangents is None:
                return
            if self._recording:
                pending.pop()(cotangents)  # Popping frees the layer's input as the pass goes.
            elif (
                self._silent_images is not None
                and cotangents.reshape(self._count, -1)[self._silent_images].any()
            ):
                self._mixing.add(id(weight))

        if not outputs.requires_grad:
            outputs = outputs + self.anchor
        outputs.register_hook(on_cotangent)
        return outputs

    def add_scale(self, weight: Tensor, gradients: Tensor) -> None:
        if self._uses[id(weight)] == 1:
            self._scale_gradients.append(gradients)  # Tiny, so one product at the end serves them all.
        else:
            self.add(weight, gradients)

    def add_dense(self, weight: Tensor, inputs: Tensor, cotangents: Tensor) -> None:
        if self._uses[id(weight)] == 1:
            self._kernel += per_image.dense_kernel(inputs, cotangents)
        else:
            self.add(weight, per_image.dense_gradients(inputs, cotangents))

    def add(self, weight: Tensor, gradients: Tensor) -> None:
        key = id(weight)
        if self._uses[key] == 1:
            self._kernel += per_image.gram(gradients)
        else:  # A shared weight's gradient is the sum over its uses, which must come before the product.
            self._shared_gradients[key] = gradients.flatten(1) + self._shared_gradients.get(key, 0)

    def weights_beyond_reach(self, outputs: Tensor, weights: list[Tensor]) -> list[Tensor]:
        """Find the weights that other operations use, or whose layers do not keep a row for each image."""
        odd = torch.arange(self._count, device=outputs.device) % 2 == 1
        used_elsewhere: set[int] = set()
        for silent in (odd, ~odd):
            self._silent_images = silent
            _, *gradients = torch.autograd.grad(
                outputs[~silent].sum(), [self.anchor, *weights], retain_graph=True, allow_unused=True
            )
            used_elsewhere |= {
                id(weight) for weight, found in zip(weights, gradients, strict=True) if found is not None
            }
        self._silent_images = None
        return [weight for weight in weights if id(weight) in used_elsewhere | self._mixing]

    def record(self, outputs: Tensor) -> None:
        self._recording = True
        outputs.sum().backward()

    def kernel(self, outputs: Tensor) -> Tensor:
        self.record(outputs)
        leftovers = list(self._shared_gradients.values())
        if self._scale_gradients:
            leftovers.append(torch.cat(self._scale_gradients, dim=1))
        return sum(map(per_image.gram, leftovers), start=self._kernel)


AnyTape = TypeVar("AnyTape", bound=Tape)


def taped_pass(
    stand_in: StandIn, watch: Watch, tape_of: Callable[[StandIn, list[Tensor]], AnyTape]
) -> tuple[AnyTape, Tensor, list[Tensor]]:
    """Return the tape, the outputs, and the weights that no tape can follow."""
    general: list[Tensor] = []
    if not stand_in.is_own_network:
        with Tape(stand_in, stand_in.weights) as probe:
            outputs = stand_in.logit_sums()
        general = probe.weights_beyond_reach(outputs, stand_in.weights)
    general_ids = set(map(id, general))
    tape = tape_of(stand_in, [weight for weight in stand_in.weights if id(weight) not in general_ids])
    with watch(), tape:
        outputs = stand_in.logit_sums()
    return tape, outputs, general


def one_pass_kernel(stand_in: StandIn, watch: Watch) -> Tensor:
    tape, outputs, general = taped_pass(stand_in, watch, Tape)
    general_part = kernel_from_rows(outputs, general) if general else 0
    return tape.kernel(outputs) + general_part
