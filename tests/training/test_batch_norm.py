"""Whatever is validated or saved has statistics that suit its weights."""

from pathlib import Path

import torch
from torch import nn

from lonas.data.augment.transforms import normalise
from lonas.data.sources import load_data
from lonas.training.batch_norm import refresh_statistics
from lonas.training.loop import Trainer
from tests.support import job_for, write_classes

CPU = torch.device("cpu")


def test_the_statistics_are_those_of_the_batches_without_dropout(precision):
    network = nn.Sequential(nn.Dropout(), norm := nn.BatchNorm2d(2, momentum=0.01))
    batches = 3 + 2 * torch.randn(4, 50, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    refresh_statistics(network, batches, CPU)
    torch.testing.assert_close(norm.running_mean, batches.mean((0, 1, 3, 4)), atol=0.01, rtol=0)
    torch.testing.assert_close(norm.running_var, batches.var((0, 1, 3, 4)), atol=0.01, rtol=0)
    assert norm.momentum == 0.01 and not norm.training


def test_a_training_of_one_step_an_epoch_validates_and_saves_what_it_learnt(precision):
    write_classes(Path("set/train"), 20)
    write_classes(Path("set/val"), 5, seed=1)
    data = load_data("set")
    trainer = Trainer(job_for(data, "lean:conv8_conv8_conv8", recipe="fast", epochs=8), data, CPU)
    for norm in (each for each in trainer.network.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.running_mean.fill_(50)  # As inherited ones are, once the weights have moved.
    network = trainer.train(Path(), pace=lambda done: 0.3)
    predicted = network(normalise(next(data.test.chunks()), data.mean, data.std)).argmax(1)
    assert trainer.curve[-1].validation_accuracy == 100 and predicted.equal(data.test.labels)
