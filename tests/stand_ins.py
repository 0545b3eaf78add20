"""Stand-ins for what only a GPU has. They check our side of each contract, not the GPU's."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


@contextmanager
def cudnn_batch_norm():
    """Send BN through cuDNN's operator and its autograd formula, with the CPU's arithmetic behind them."""

    def forward(inputs, weight, bias, mean, variance, training, momentum, eps):
        results = torch.native_batch_norm(inputs, weight, bias, mean, variance, training, momentum, eps)
        return *results, torch.empty(0, dtype=torch.uint8)

    def backward(inputs, gradient, weight, mean, variance, saved_mean, saved_scale, eps, reserve):
        statistics = mean, variance, saved_mean, saved_scale
        return aten.native_batch_norm_backward(gradient, inputs, weight, *statistics, True, eps, [True] * 3)

    def batch_norm(inputs, mean, variance, weight, bias, training, momentum, eps):
        return aten.cudnn_batch_norm(inputs, weight, bias, mean, variance, training, momentum, eps)[0]

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("cudnn_batch_norm", forward, "CPU")
        library.impl("cudnn_batch_norm_backward", backward, "CPU")
        with mock.patch("torch.nn.functional.batch_norm", batch_norm):
            yield


class OneDevice(TorchDispatchMode):
    """Makes `meta` as strict as CUDA about mixing devices. Reading from it gives made-up numbers."""

    def __init__(self):
        super().__init__()
        self.on_meta = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is aten._to_copy.default and args[0].is_meta and str(kwargs.get("device")) == "cpu":
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        if func is aten._unique2.default and args[0].is_meta:
            return args[0], args[0], args[0]
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if func in (aten.index.Tensor, aten.index_put_.default) and args[0].is_meta:
            tensors = [each for each in tensors if not any(each is index for index in args[1])]
        devices = {each.device.type for each in tensors if each.dim() or each.is_meta}
        assert len(devices) < 2 or func is aten.copy_.default, f"{func} mixes devices"
        self.on_meta += "meta" in devices
        return func(*args, **kwargs)


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the recorded operators on the same tensors, and runs no Python again."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func is not aten._local_scalar_dense.default, "a graph cannot read a value"
        result = func(*args, **(kwargs or {}))
        # Autograd must not see a second owner of a gradient, or it would copy what it otherwise keeps.
        self.calls.append(
            torch.utils._pytree.tree_map_only(Tensor, Tensor.detach, (func, args, kwargs or {}, result))
        )
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            if not func.is_view:
                for old, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                    if isinstance(old, Tensor):
                        old.copy_(new)


@contextmanager
def cuda_graphs(graph_class=RecordedGraph):
    with (
        mock.patch("lonas.training.step.has_cuda_graphs", lambda device: True),
        mock.patch.multiple(
            "torch.cuda",
            CUDAGraph=graph_class,
            graph=lambda graph, stream: graph,
            device=nullcontext,
            stream=nullcontext,
            Stream=mock.Mock,
            current_stream=mock.Mock,
        ),
    ):
        yield
