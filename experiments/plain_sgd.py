"""A user's own loop: a network straight from `build_network`, by SGD in float32, on other images."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional

import lonas
from experiments.rows import Row
from experiments.trials import CPU, Trial
from lonas.data.augment.crops import shifted
from lonas.data.augment.transforms import normalise
from lonas.data.sources import load_data
from lonas.model.evaluation import loss_and_accuracy

SIDE, BATCH, PEAK_RATE = 32, 64, 0.1


def _train(trial: Trial, flowers: Path) -> Row:
    data, began = load_data(str(flowers), image_size=(SIDE, SIDE)), time.process_time()
    generator = torch.manual_seed(trial.seed)
    network = lonas.build_network(trial.network, len(data.classes))
    network.to(memory_format=torch.channels_last)
    steps = len(data.train) // BATCH
    optimiser = torch.optim.SGD(network.parameters(), PEAK_RATE, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, trial.epochs * steps)
    for _ in range(trial.epochs):
        for positions in torch.randperm(len(data.train)).split(BATCH)[:steps]:
            images = shifted(data.train.images(positions), True, generator)
            logits = network(normalise(images, data.mean, data.std))
            optimiser.zero_grad()
            functional.cross_entropy(logits, data.train.labels[positions]).backward()
            optimiser.step()
            schedule.step()
    accuracy = loss_and_accuracy(network.eval(), data.test, data, data.image_size, CPU)[1]
    return {"accuracy": round(accuracy, 2), "cpu_seconds": round(time.process_time() - began)}


def plain_sgd(trial: Trial, flowers: Path) -> tuple[Row, Callable[[], Row]]:
    """A row's key, and how to measure it."""
    recipe = {"name": trial.recipe, "epochs": trial.epochs}
    key = {
        "network": trial.network,
        "data": f"flowers at {SIDE} pixels",
        "seed": trial.seed,
        "recipe": recipe,
    }
    return key, lambda: _train(trial, flowers)
