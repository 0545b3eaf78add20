"""Which device to use, and how to get the most from it."""

import ctypes
import logging
import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from lonas.errors import LonasError
from lonas.runtime.contention import sharing_the_cores

logger = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# The CPU's allocator, the driver, cuBLAS, cuDNN and cuSOLVER each raise a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|can(no|')t allocate memory|alloc(ation)?_failed|bad_alloc",
    re.IGNORECASE,
)


def _lack_of_kernels(index: int | None) -> str | None:
    """Machine code runs on later minor versions of its architecture, and PTX on any later one."""
    # ROCm names its architectures otherwise, and so has none here.
    built = [re.match(r"(sm|compute)_(\d+)", name) for name in torch.cuda.get_arch_list()]
    if not (kinds := [(each[1], divmod(int(each[2]), 10)) for each in built if each]):
        return None
    own = torch.cuda.get_device_capability(index)
    if any(version <= own and (kind == "compute" or version[0] == own[0]) for kind, version in kinds):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, whose "
        f"compute capability is {own[0]}.{own[1]}. Install a build for that card to use it."
    )


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def choose_device(name: str = "auto") -> torch.device:
    name = name.strip().lower()
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if cause := _lack_of_kernels(None):
            _warn_once(f"Using the CPU: {cause}")
        return torch.device("cpu" if cause else "cuda")
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or not (name == kind or index.isdecimal()):
        raise LonasError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if not torch.cuda.is_available():
        raise LonasError(f"--device {name} needs a CUDA GPU, and PyTorch finds none. Use --device cpu.")
    if index and int(index) >= torch.cuda.device_count():
        raise LonasError(f"There is no GPU {index}: PyTorch finds {torch.cuda.device_count()}.")
    if cause := _lack_of_kernels(int(index) if index else None):
        raise LonasError(f"{cause} Or use --device cpu.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # Older releases have only private ways to ask.
        return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_tile")))


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, not unmap them: faulting them in again takes much of a CPU pass.

    This lasts for the whole process, so only processes that lonas owns call it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        with sharing_the_cores():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, for code that takes no other, and put them back afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def with_own_torch_state() -> Iterator[None]:
    """Gradients on and autocast off, whatever the caller is inside."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


def store_in_fast_precision(model: torch.nn.Module, device: torch.device) -> None:
    """Autocast would otherwise convert its weights each time that it is run."""
    for weight in model.parameters() if has_fast_bfloat16(device) else ():
        weight.data = weight.data.bfloat16()


def in_fast_precision(device: torch.device) -> AbstractContextManager[object]:
    """For a model that is only run."""
    return torch.autocast(device.type, torch.bfloat16) if has_fast_bfloat16(device) else nullcontext()
