"""Time one kernel at batch 32 in float32, every way, on four logged genomes."""

import copy
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import fmean, geometric_mean, median
from typing import Any

import torch
from torch import Tensor, nn

import lonas
from experiments.baselines import stock_loop, torch_func, training_step
from experiments.common import parser, seconds_for, write_result
from lonas.evolution.spaces import sample_distinct
from lonas.runtime.hardware import keep_freed_memory
from lonas.scoring.catalogue import SIGNALS
from lonas.scoring.forward import channels_last, scoring_mode
from lonas.settings.config import configuration_of, merge_sources
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec

# From the run logs of gemaymini/LoNAS, with 26M, 119M, 404M and 870M MACs.
GENOMES = (
    "8-4-2-1_8-8-1-1_8-4-1-1+16-4-2-0_8-4-1-1_16-4-1-1_8-16-1-1",
    "16-4-2-1_16-16-1-0_8-8-1-1_16-4-1-0+8-8-2-0_8-8-1-1_8-8-1-0+4-8-1-0_8-4-1-1_4-8-1-0_16-2-1-0",
    "8-16-1-0_64-2-1-0_16-8-1-0_8-16-1-0"
    "+16-4-2-0_16-8-1-1_16-8-1-0_8-8-1-1"
    "+4-16-2-0_8-8-1-1_16-4-1-1_4-16-1-1",
    "8-8-1-1_8-16-1-0_16-16-1-0_8-16-1-1"
    "+4-16-2-1_32-2-1-0_16-4-1-1_8-8-1-1"
    "+8-32-2-1_32-8-1-1_16-16-1-0_8-8-1-0",
)
BATCH = 32
ROUNDS = 5
PAPER_SAMPLE = 8
PAPER_ROWS = {"cpu": 2, "cuda": BATCH}


def macs_of(genome: str) -> int:
    return space_of(genome).cost(genome)["macs"]


def _batch(device: torch.device) -> Tensor:
    return torch.randn(BATCH, 3, 32, 32, generator=torch.Generator().manual_seed(0)).to(device)


def _network(genome: str, device: torch.device, **options: Any) -> nn.Module:
    torch.manual_seed(0)
    return lonas.build_network(genome, **options).to(device)


def _medians(ways: dict[str, Callable[[], object]], device: torch.device, rounds: int) -> dict[str, float]:
    """Take turns, so that a slow moment of the machine hits every way alike."""
    timings = [{name: seconds_for(way, device) for name, way in ways.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in timings) for name in ways}


def _loop_rounds(device: torch.device) -> int:
    return 3 if device.type == "cuda" else 1


def _stock_seconds(genome: str, device: torch.device) -> float:
    network, images = _network(genome, device), _batch(device)
    stock_loop(network, images, rows=1)
    return _medians({"": partial(stock_loop, network, images)}, device, _loop_rounds(device))[""]


def _tuned_seconds(genome: str, device: torch.device) -> dict[str, float]:
    plain, images = _network(genome, device), _batch(device)
    tuned = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    signals = partial(lonas.score_network, tuned, images)
    ways: dict[str, Callable[[], object]] = {
        "one_pass": partial(lonas.ntk_kernel, tuned, images),
        "with_naswot_and_expressivity": partial(signals, ("ntk_condition", "naswot", "expressivity")),
        "with_all_signals": partial(signals, list(SIGNALS)),
        "step_nchw": training_step(copy.deepcopy(plain), images),
        "step_nhwc": training_step(copy.deepcopy(tuned), channels_last(images)),
        "func_nchw": partial(torch_func, copy.deepcopy(plain), images),
        "func_nhwc": partial(torch_func, copy.deepcopy(tuned), channels_last(images)),
    }
    warm_up = {name: way() for name, way in ways.items()}
    ours, theirs = warm_up["one_pass"], warm_up["func_nchw"]
    assert isinstance(ours, Tensor) and isinstance(theirs, Tensor)
    if (ours - theirs).norm() > 0.05 * theirs.norm():
        raise SystemExit(f"torch.func and one-pass give different kernels for {genome}.")
    seconds = _medians(ways, device, ROUNDS)
    # Each baseline gets the memory layout that suits it.
    seconds["training_step"] = min(seconds.pop("step_nchw"), seconds.pop("step_nhwc"))
    seconds["torch_func"] = min(seconds.pop("func_nchw"), seconds.pop("func_nhwc"))
    exact = partial(lonas.ntk_kernel, tuned, images, "exact")
    return seconds | _medians({"exact": exact}, device, _loop_rounds(device))


def _paper_protocol(device: torch.device) -> dict[str, float]:
    """Time some rows of a sample of the LoNAS paper's first population, and extrapolate."""
    settings, rows = configuration_of(merge_sources("paper", {}, {})).search, PAPER_ROWS[device.type]
    seconds = []
    for genome in sample_distinct(
        settings.space_for(NetworkSpec(downsample="pool")), PAPER_SAMPLE, Random(0)
    ):
        loop = partial(stock_loop, _network(genome, device, downsample="pool"), _batch(device))
        loop(rows=1)
        one, more = (seconds_for(partial(loop, rows=count), device) for count in (1, rows))
        seconds.append(one + (more - one) / (rows - 1) * (BATCH - 1))
    total = fmean(seconds) * settings.draws * settings.plan.scorings
    return {"genomes_timed": PAPER_SAMPLE, "rows_timed": rows, "extrapolated_seconds": total}


def _profile(genome: str, device: torch.device) -> dict[str, float]:
    """Each operator's share of one-pass's time on the CPU, which on a GPU is the time to launch it."""
    network, images = _network(genome, device), _batch(device)
    network.to(memory_format=torch.channels_last)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(2 * ROUNDS):
            lonas.ntk_kernel(network, images)
    times = Counter({event.key: event.self_cpu_time_total for event in profile.key_averages()})
    return {name: time / times.total() for name, time in times.most_common(8)}


def benchmark(device: torch.device) -> dict[str, Any]:
    with scoring_mode():  # True float32 for every way.
        # The stock loop goes first, because the allocator setting is part of our tuning and cannot be undone.
        stock = [_stock_seconds(genome, device) for genome in GENOMES]
        paper = _paper_protocol(device)
        keep_freed_memory()
        timings = [
            {"stock_loop": seconds, **_tuned_seconds(genome, device)}
            for genome, seconds in zip(GENOMES, stock, strict=True)
        ]
    pairs = [(name, "one_pass") for name in timings[0] if name not in ("one_pass", "training_step")]
    pairs += [("one_pass", "training_step"), ("stock_loop", "exact")]
    ratios = {f"{a} / {b}": geometric_mean(each[a] / each[b] for each in timings) for a, b in pairs}
    for name in timings[0]:
        print(f"{name:30}" + "".join(f"{each[name]:10.4f} s" for each in timings))
    for name, ratio in ratios.items():
        print(f"{name:42}{ratio:6.2f}")
    print("one-pass holds BN's statistics constant, so it is a different kernel from the loop's.")
    genomes = [
        {"genome": genome, "macs": macs_of(genome), "seconds": seconds}
        for genome, seconds in zip(GENOMES, timings, strict=True)
    ]
    return {
        "genomes": genomes,
        "geometric_mean_ratios": ratios,
        "paper_protocol_by_stock_loop": paper,
        "one_pass_profile_of_second_genome": _profile(GENOMES[1], device),
    }


def main() -> None:
    given = parser(__doc__).parse_args()
    write_result(f"bench-{given.device.type}", given.device, benchmark(given.device))


if __name__ == "__main__":
    main()
