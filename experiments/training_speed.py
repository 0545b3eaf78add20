"""Training images per second on CIFAR-10, beside a plain float32 torchvision DataLoader loop."""

import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import lonas
from experiments.bench import GENOMES, macs_of
from experiments.common import parser, write_result
from lonas.data.dataset import ImageData
from lonas.data.names import data_folder
from lonas.data.sources import load_data
from lonas.runs.job import TrainingJob
from lonas.runtime.hardware import keep_freed_memory, synchronize
from lonas.runtime.progress import listening
from lonas.settings.recipe import Recipe
from lonas.spaces.spec import NetworkSpec
from lonas.training.loop import Trainer

BATCH = 128
WARM_UP_STEPS = 8
TIMED_STEPS = {"cpu": 30, "cuda": 300}
OnStep = Callable[[], None]


def images_per_second(loop: Callable[[OnStep], None], device: torch.device) -> float:
    times: list[float] = []
    last = WARM_UP_STEPS + TIMED_STEPS[device.type]

    def on_step() -> None:
        if len(times) in (WARM_UP_STEPS, last):
            synchronize(device)
        times.append(time.perf_counter())
        if len(times) > last:
            raise TimeoutError

    with suppress(TimeoutError):
        loop(on_step)
    return BATCH * TIMED_STEPS[device.type] / (times[last] - times[WARM_UP_STEPS])


def plain_loop(genome: str, data: ImageData, device: torch.device) -> Callable[[OnStep], None]:
    steps = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    steps += [transforms.Normalize(data.mean, data.std), transforms.RandomErasing(1)]
    images = datasets.CIFAR10(str(data_folder(None)), transform=transforms.Compose(steps))
    network = lonas.build_network(genome).to(device)
    optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)

    def loop(on_step: OnStep) -> None:
        for batch, labels in DataLoader(
            images, BATCH, shuffle=True, num_workers=torch.get_num_threads() // 2
        ):
            optimiser.zero_grad()
            functional.cross_entropy(network(batch.to(device)), labels.to(device)).backward()
            optimiser.step()
            on_step()

    return loop


def our_loop(genome: str, data: ImageData, device: torch.device, compiled: bool) -> Callable[[OnStep], None]:
    recipe = Recipe(name="standard", epochs=300, batch_size=BATCH, cutout=True)
    job = TrainingJob(
        genome=genome, network=NetworkSpec(), recipe=recipe, seed=0, flips=True, data_fingerprint=""
    )

    def loop(on_step: OnStep) -> None:
        with listening(lambda progress: on_step()):
            Trainer(job, data, device, compiled).run_epoch()

    return loop


def main() -> None:
    given = parser(__doc__).parse_args()
    data, device = load_data("cifar10"), given.device
    speeds = {
        macs_of(genome): {"plain": images_per_second(plain_loop(genome, data, device), device)}
        for genome in GENOMES[:2]
    }
    keep_freed_memory()
    for genome in GENOMES[:2]:
        for name, compiled in (("lonas", False), ("lonas_compiled", True)):
            began = time.perf_counter()
            speeds[macs_of(genome)][name] = images_per_second(
                our_loop(genome, data, device, compiled), device
            )
            speeds[macs_of(genome)][f"{name}_seconds_in_all"] = time.perf_counter() - began
            print(speeds, flush=True)
    write_result(f"training-speed-{device.type}", device, {"images_per_second_by_macs": speeds})


if __name__ == "__main__":
    main()
