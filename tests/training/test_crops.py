"""Zooms, the sharper copy that they come from, and a teacher's maps that follow them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

import lonas
from lonas.data.augment.crops import cropped, shifted_crops, zoomed_crops
from lonas.data.dataset import Split, assemble
from lonas.loading import data_of, with_other_resolutions
from lonas.runs.job import TrainingJob
from lonas.settings.fields import DataSettings
from lonas.settings.recipe import RECIPES, Recipe
from lonas.spaces.spec import NetworkSpec
from lonas.training.batches import epoch_batches
from lonas.training.loop import Trainer
from tests.support import same_weights, stop_at

CPU = torch.device("cpu")


def recipe_named(name, epochs=1):
    return Recipe(name=name, epochs=epochs, **RECIPES[name] | {"batch_size": 16})


def blotches(count=64):
    """Smooth images, each with a coarse copy of itself as its map."""
    noise = torch.rand(count, 3, 3, 4, generator=torch.Generator().manual_seed(0))
    pixels = (255 * functional.interpolate(noise, (24, 32), mode="bilinear")).byte()
    split = Split.whole(pixels, torch.arange(count) % 2)
    maps = functional.avg_pool2d(pixels / 50 - 2.5, 4).half()
    return assemble("blotches", ["a", "b"], replace(split, feature_maps=maps), split)


def test_zoomed_boxes_stay_inside_and_are_not_too_small():
    ramp = torch.linspace(0, 1, 64).expand(200, 1, 48, 64)
    views = zoomed_crops(torch.zeros(200, dtype=bool), 0.5, torch.Generator().manual_seed(0))
    boxes = cropped(views, ramp, (12, 16))[:, 0, 0]
    spans = boxes[:, -1] - boxes[:, 0]
    assert (boxes.diff() > 0).all() and 0.4 < spans.min() < 0.5 and spans.max() > 0.9


def test_shifts_blur_nothing_and_reach_as_far_as_asked():
    dot = torch.zeros(200, 1, 8, 16)
    dot[:, :, 4, 5] = 1
    mirrored = torch.arange(200) < 100
    seen = cropped(shifted_crops(mirrored, 1 / 8, (8, 16), torch.Generator().manual_seed(0)), dot, (8, 16))
    _, _, rows, columns = (seen > 0.999).nonzero().T
    assert len(rows) == 200 and set(rows.tolist()) == {3, 4, 5}
    assert set(columns[~mirrored].tolist()) == {3, 4, 5, 6, 7}
    assert set(columns[mirrored].tolist()) == {8, 9, 10, 11, 12}


@pytest.mark.parametrize("name", RECIPES)
def test_maps_follow_their_images(name):
    images, _, maps = map(
        torch.cat, zip(*epoch_batches(blotches(), recipe_named(name), 0, 0, CPU), strict=True)
    )
    is_mapped = maps.flatten(1).any(1)  # A warped image has a map of zeros.
    images, maps = images[is_mapped], maps[is_mapped]
    assert len(maps) >= 40
    seen, maps = (each - each.mean((2, 3), keepdim=True) for each in (functional.avg_pool2d(images, 4), maps))
    assert torch.cosine_similarity(seen.flatten(1), maps.flatten(1)).quantile(0.25) > 0.8


@pytest.mark.parametrize("genome", ["lean:conv8-pool_res16-pool", "2-4-2-0"])
def test_a_student_learns_the_maps(genome):
    data = blotches()
    job = TrainingJob(
        genome=genome,
        network=NetworkSpec(3, (24, 32), 2),
        recipe=recipe_named("fast", 15),
        seed=0,
        flips=True,
        data_fingerprint="",
    )

    def unexplained(data):
        """The share of the maps' variance that no linear function of the network's last map gives."""
        trainer = Trainer(job, data, CPU, False)
        for _ in range(job.recipe.epochs):
            trainer.run_epoch()
        last = trainer.network.last_map(data.train.pixels / 50 - 2.5).detach()
        wanted = functional.adaptive_avg_pool2d(maps, last.shape[2:]).movedim(1, 3).flatten(0, 2)
        known = functional.pad(last.movedim(1, 3).flatten(0, 2), (0, 1), value=1)
        return (known @ torch.linalg.pinv(known) @ wanted - wanted).var() / wanted.var()

    # Not the colours, which any network keeps, but whether they are middling.
    maps = data.train.feature_maps.float().abs()
    maps = (maps - maps.mean()) / maps.std()
    taught, alone = (replace(data, train=replace(data.train, feature_maps=each)) for each in (maps, None))
    assert unexplained(taught) < 0.7 * unexplained(alone)


@pytest.fixture
def speckles(tmp_path):
    """Detail that is lost at half the size, over a brightness that gives the class."""
    random = np.random.default_rng(0)
    for number in range(40):
        (folder := tmp_path / "speckles" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = 128 * (number % 2) + random.integers(128, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "speckles"


def test_zooms_come_from_the_same_images_with_more_detail(speckles):
    settings = DataSettings(dataset=str(speckles), image_size=(16, 16))
    plain = data_of(settings)
    sharper = with_other_resolutions(plain, zooms=True)
    (blurred, labels), (sharp, same) = (
        next(epoch_batches(data, recipe_named("photos"), 0, 0, CPU)) for data in (plain, sharper)
    )
    assert torch.equal(labels, same) and torch.equal(sharp.mean((1, 2, 3)) > 0, labels[:, 1] == 1)
    assert sharp.diff().std() > 2 * blurred.diff().std()
    whole = settings.model_copy(update={"image_size": (32, 32)})
    assert with_other_resolutions(data_of(whole), zooms=True).train.sharper is None


def test_photos_resumes_to_the_same_weights(speckles):
    options = {"dataset": speckles, "recipe": "photos", "image_size": 16, "validation": 0.2}
    whole = lonas.retrain("lean:conv8-pool_res8", 4, "whole", **options)
    with stop_at("Train", 8), pytest.raises(KeyboardInterrupt):
        lonas.retrain("lean:conv8-pool_res8", 4, "broken", **options)
    assert same_weights(
        whole.model_path, lonas.retrain("lean:conv8-pool_res8", 4, "broken", **options).model_path
    )
